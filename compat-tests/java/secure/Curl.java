package secure;

import static java.nio.charset.StandardCharsets.UTF_8;

import harness.Realm;
import java.io.IOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** One request by curl, which brings MIT's SPNEGO and OpenSSL. No redirect is followed. */
final class Curl {
  /** The last response of the exchange. {@code head} holds its status line and headers. */
  record Reply(int status, String head, String body) {
    String header(String name) {
      return find(head, "(?im)^" + name + ": *(.*?)\\r?$");
    }

    /** A JSON field that holds text or a number. */
    String field(String name) {
      return find(body, "\"" + name + "\" *: *\"?([^\",}]*)");
    }
  }

  private Curl() {}

  /** Sends the ticket of {@code user}, or none if that is null. */
  static Reply send(Realm realm, String user, String url, String... options) throws Exception {
    List<String> command =
        new ArrayList<>(List.of("curl", "-qsSi", "--noproxy", "*", "--max-time", "90", url));
    if (Files.exists(realm.file("certificate.pem"))) {
      command.addAll(List.of("--cacert", realm.file("certificate.pem").toString()));
    }
    if (user != null) {
      command.addAll(List.of("--negotiate", "--user", ":"));
    }
    command.addAll(List.of(options));
    ProcessBuilder builder = new ProcessBuilder(command).redirectErrorStream(true);
    builder.environment().put("KRB5CCNAME", realm.ticketCache(String.valueOf(user)).toString());
    Process curl = builder.start();
    String rest = new String(curl.getInputStream().readAllBytes(), UTF_8);
    if (curl.waitFor() != 0) {
      throw new IOException("curl failed: " + rest);
    }
    String head = "";
    while (rest.startsWith("HTTP/1.1 ")) {
      String[] parts = rest.split("\r\n\r\n", 2);
      head = parts[0];
      rest = parts[1];
    }
    return new Reply(Integer.parseInt(head.substring(9, 12)), head, rest);
  }

  /** The first group of the first match, or {@code none}. */
  static String find(String text, String pattern) {
    Matcher match = Pattern.compile(pattern).matcher(text);
    return match.find() ? match.group(1) : "none";
  }
}
