package harness;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.http.HttpResponse;
import java.util.List;
import java.util.concurrent.Executors;
import org.apache.hadoop.yarn.api.protocolrecords.FinishApplicationMasterRequest;
import org.apache.hadoop.yarn.api.protocolrecords.RegisterApplicationMasterRequest;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;

/** Cases about the web proxy, in which the case itself serves its ApplicationMaster's pages. */
public abstract class WebSuite extends Suite {
  protected Application application;
  private ApplicationMaster am;

  /** A server on loopback that answers each request with a description of it. */
  protected final HttpServer pages() throws IOException {
    HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
    server.setExecutor(Executors.newCachedThreadPool());
    server.createContext("/", exchange -> answer(exchange, 200, echo(exchange)));
    server.start();
    AutoCloseable stop = () -> server.stop(0);
    closedAtEnd(stop);
    return server;
  }

  private static String echo(HttpExchange exchange) throws IOException {
    StringBuilder echo = new StringBuilder(exchange.getRequestMethod());
    echo.append(" ").append(exchange.getRequestURI());
    echo.append(" from ").append(exchange.getRemoteAddress().getAddress().getHostAddress());
    for (String name : List.of("Cookie", "Authorization", "X-Gateway-Token")) {
      List<String> values = exchange.getRequestHeaders().get(name);
      echo.append(values == null ? "" : ", " + name + " " + values);
    }
    return echo + " " + new String(exchange.getRequestBody().readAllBytes(), UTF_8);
  }

  /** Ends an exchange, with {@code headers} alternating names and values. */
  protected static void answer(HttpExchange exchange, int status, String body, String... headers)
      throws IOException {
    for (int name = 0; name < headers.length; name += 2) {
      exchange.getResponseHeaders().add(headers[name], headers[name + 1]);
    }
    byte[] bytes = body.getBytes(UTF_8);
    exchange.sendResponseHeaders(status, bytes.length == 0 ? -1 : bytes.length);
    exchange.getResponseBody().write(bytes);
    exchange.close();
  }

  protected static String urlOf(HttpServer server) {
    return "http://127.0.0.1:" + server.getAddress().getPort();
  }

  /** Starts an application whose AM registers {@code url}, and returns its tracking URL. */
  protected final String runWithPagesAt(String url) throws Exception {
    application = application();
    am = application.submitUnmanaged();
    am.protocol.registerApplicationMaster(
        RegisterApplicationMasterRequest.newInstance("localhost", 4242, url));
    application.await(YarnApplicationState.RUNNING);
    // Apache YARN gives an unmanaged AM's own URL as its tracking URL, but serves it too.
    String proxy =
        cluster.configuration.get(
            "yarn.web-proxy.address",
            cluster.configuration.get("yarn.resourcemanager.webapp.address"));
    return "http://" + proxy + "/proxy/" + application.id + "/";
  }

  protected final void finishWithHistoryAt(String url) throws Exception {
    var request =
        FinishApplicationMasterRequest.newInstance(FinalApplicationStatus.SUCCEEDED, "", url);
    Wait.until(
        "unregistration", () -> am.protocol.finishApplicationMaster(request).getIsUnregistered());
    application.await(YarnApplicationState.FINISHED);
  }

  /** Records the status, and where a redirect leads or what a success holds. */
  protected final void seeAnswer(String label, HttpResponse<String> response) {
    String detail =
        switch (response.statusCode() / 100) {
          case 2 -> response.body();
          case 3 -> response.uri().resolve(Browser.header(response, "Location")).toString();
          default -> "";
        };
    see(
        label,
        response.statusCode() + " " + detail.replaceAll("(127\\.0\\.0\\.2):\\d+", "$1:PORT"));
  }
}
