package harness;

import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;

/** An HTTP client that sends requests as a user's browser or script would. */
public final class Browser {
  /** What a browser accepts when it is going to show the answer. */
  public static final String PAGE = "text/html,*/*;q=0.8";

  private static final HttpClient CLIENT =
      HttpClient.newBuilder()
          .version(HttpClient.Version.HTTP_1_1)
          .proxy(HttpClient.Builder.NO_PROXY)
          .build();

  private Browser() {}

  /** Sends one request. {@code headers} alternates names and values. No redirect is followed. */
  public static <T> HttpResponse<T> send(
      String method, String url, String body, HttpResponse.BodyHandler<T> reader, String... headers)
      throws IOException, InterruptedException {
    var content =
        body == null
            ? HttpRequest.BodyPublishers.noBody()
            : HttpRequest.BodyPublishers.ofString(body);
    var request = HttpRequest.newBuilder(URI.create(url)).method(method, content);
    if (headers.length > 0) {
      request.headers(headers);
    }
    return CLIENT.send(request.timeout(Wait.LIMIT).build(), reader);
  }

  public static HttpResponse<String> send(String method, String url, String body, String... headers)
      throws IOException, InterruptedException {
    return send(method, url, body, HttpResponse.BodyHandlers.ofString(), headers);
  }

  public static HttpResponse<String> get(String url, String... headers)
      throws IOException, InterruptedException {
    return send("GET", url, null, headers);
  }

  /** Opens a page, and follows redirects for as long as they stay beneath {@code url}. */
  public static HttpResponse<String> open(String url) throws IOException, InterruptedException {
    HttpResponse<String> page = get(url, "Accept", PAGE);
    for (int hops = 0; hops < 5 && page.statusCode() / 100 == 3; hops++) {
      String next = page.uri().resolve(header(page, "Location")).toString();
      if (!next.startsWith(url)) {
        break;
      }
      page = get(next, "Accept", PAGE);
    }
    return page;
  }

  public static String header(HttpResponse<?> response, String name) {
    return response.headers().firstValue(name).orElse("none");
  }
}
