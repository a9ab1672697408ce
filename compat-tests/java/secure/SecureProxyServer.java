package secure;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpServer;
import harness.Case;
import harness.OwnDaemon;
import harness.Wait;
import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.time.Duration;
import java.util.Objects;

/** The proxy server, with a login, HTTPS, and SPNEGO for the principal {@code *}. */
public final class SecureProxyServer extends WebPortSuite {
  private static final String PAGE =
      """
      <!DOCTYPE html><html><head><link rel="stylesheet" href="style.css"></head><body>
      <script src="plain.js"></script>
      <script type="module">import { words } from "./words.js"; words.push("inline");</script>
      <script type="module" src="main.js"></script></body></html>
      """;
  private static final String MODULE =
      """
      import { words } from "./words.js";
      const request = new XMLHttpRequest();
      request.open("GET", "api", false);
      request.send();
      addEventListener("load", () => {
        const style = getComputedStyle(document.body).color;
        const parts = [style, window.plain, ...words, request.responseText];
        document.body.textContent = parts.join(" | ");
      });
      """;

  @Case(alone = true)
  public void pagesOfAnAm() throws Exception {
    String pages = startProxyFor(pages());
    see("tracking URL", pages);
    see("without a ticket", withoutTicket(pages + "?user.name=alice").status());
    see("the AM gets", as("alice", pages + "jobs?id=1").body());
  }

  @Case(alone = true, spinneryOnly = true)
  public void passAfterAnotherUserRegistersTheAddress() throws Exception {
    HttpServer server = pagesWithHtml();
    seePassesOnceBobRegisters(server, startProxyFor(server));
  }

  @Case
  public void everyHttpPrincipalAndNoOther() throws Exception {
    String byAddress = rest("/userinfo").replace("localhost", "127.0.0.1");
    see("by name", userIn(as("bob", rest("/userinfo"))));
    see("by address", userIn(as("bob", byAddress)));
    cluster.realm.addPrincipal("other", "other/localhost");
    String keytab = cluster.realm.keytab("HTTP").toString();
    cluster.realm.run("kadmin.local", "ktadd", "-k", keytab, "other/localhost");
    see("another service", userIn(as("bob", rest("/userinfo"), "--service-name", "other")));
  }

  /**
   * The sandbox keeps a page's requests from carrying the viewer's credentials. Debian's Chromium
   * has no SPNEGO, so it gets the cookie that curl has earned.
   */
  @Case(alone = true, spinneryOnly = true)
  public void scriptsInChromium() throws Exception {
    HttpServer server = pages();
    server.createContext("/page", call -> answer(call, 200, PAGE, "Content-Type", "text/html"));
    String[] script = {"Content-Type", "text/javascript"};
    server.createContext("/main.js", call -> answer(call, 200, MODULE, script));
    server.createContext("/words.js", call -> answer(call, 200, "export const words = []", script));
    server.createContext("/plain.js", call -> answer(call, 200, "plain = 'plain'", script));
    server.createContext(
        "/style.css", call -> answer(call, 200, "body { color: red }", "Content-Type", "text/css"));
    String pages = startProxyFor(server);
    String cookie = as("alice", pages).header("Set-Cookie");
    String[] entry = {"Set-Cookie", cookie, "Location", pages + "page"};
    server.createContext("/enter", call -> answer(call, 302, "", entry));
    Process browser =
        new ProcessBuilder(
                Objects.requireNonNullElse(System.getenv("CHROMIUM"), "chromium"),
                "--headless",
                "--no-sandbox",
                "--disable-gpu",
                "--disable-background-networking",
                "--disable-component-update",
                "--no-proxy-server",
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost",
                "--ignore-certificate-errors",
                "--user-data-dir=" + scratch.resolve("profile"),
                "--timeout=120000",
                "--dump-dom",
                urlOf(server).replace("127.0.0.1", "localhost") + "/enter")
            .redirectError(Redirect.to(scratch.resolve("chromium.log").toFile()))
            .start();
    String document = new String(browser.getInputStream().readAllBytes(), UTF_8);
    see("the page shows", Curl.find(document, "(?s)<body>(.*)</body>"));
  }

  private String startProxyFor(HttpServer server) throws Exception {
    closedAtEnd(OwnDaemon.start(cluster, "proxyserver", "proxy"));
    String pages = runManaged(urlOf(server));
    Wait.until("the proxy", Duration.ofMinutes(4), () -> listens(pages), Boolean::booleanValue);
    return pages;
  }

  private boolean listens(String url) throws Exception {
    try {
      return withoutTicket(url).status() == 401;
    } catch (IOException notYet) {
      return false;
    }
  }
}
