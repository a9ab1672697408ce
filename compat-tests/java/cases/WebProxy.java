package cases;

import static harness.Browser.PAGE;
import static harness.Browser.get;
import static harness.Browser.header;
import static harness.Browser.send;

import com.sun.net.httpserver.HttpServer;
import harness.Browser;
import harness.Case;
import harness.Wait;
import harness.WebSuite;
import java.io.IOException;
import java.io.InputStream;
import java.net.http.HttpResponse;
import java.util.List;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.regex.Pattern;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;

/** The web proxy within the ResourceManager. */
public final class WebProxy extends WebSuite {
  @Case
  public void requests() throws Exception {
    String home = runWithPagesAt(urlOf(pages()).replace("http://", "") + "/ui");
    seeAnswer("home", get(home));
    seeAnswer("without the slash", get(home.replaceAll("/$", "")));
    seeAnswer("a path and a query", get(home + "stages/stage/?id=1&attempt=0"));
    seeAnswer("put", send("PUT", home + "state", "KILLED"));
    seeAnswer("post", send("POST", home + "jars", "PK"));
    seeAnswer(
        "with credentials",
        get(home, "Cookie", "a=b; proxy-user=root", "Authorization", "x", "X-Gateway-Token", "y"));
    seeAnswer("with a name", get(home + "?user.name=bob"));
    seeAnswer("an unknown application", get(home.replaceAll("_\\d+/$", "_9999/")));
  }

  @Case
  public void afterTheEnd() throws Exception {
    String pages = urlOf(pages());
    String home = runWithPagesAt(pages);
    finishWithHistoryAt(pages + "/history/1");
    seeAnswer("home", get(home));
    seeAnswer("a page", get(home + "jobs/?id=2"));

    String killed = runWithPagesAt(pages);
    application.kill();
    application.await(YarnApplicationState.KILLED);
    seeAnswer("killed", get(killed));
    seeAnswer("running without pages", get(runWithPagesAt("")));
  }

  @Case
  public void redirects() throws Exception {
    HttpServer own = pages();
    HttpServer other = pages();
    AtomicInteger callsToOther = new AtomicInteger();
    other.createContext(
        "/secret", exchange -> answer(exchange, 200, "call " + callsToOther.incrementAndGet()));
    own.createContext(
        "/old", exchange -> answer(exchange, 302, "", "Location", urlOf(own) + "/new/?a=1"));
    own.createContext(
        "/away", exchange -> answer(exchange, 302, "", "Location", urlOf(other) + "/secret"));
    String home = runWithPagesAt(urlOf(own));
    seeAnswer("within its pages", get(home + "old"));
    seeAnswer("the same in a browser", get(home + "old", "Accept", PAGE));
    seeAnswer("to another port", get(home + "away"));
    see("calls to that port", callsToOther);
  }

  @Case(spinneryOnly = true)
  public void escapeAttempts() throws Exception {
    HttpServer own = pages();
    String home = runWithPagesAt(urlOf(own) + "/ui");
    String viaFilter = home.replace("/proxy/", "/proxy/redirect/");
    own.createContext("/ui/filtered", exchange -> answer(exchange, 302, "", "Location", viaFilter));
    own.createContext("/ui/circle", exchange -> answer(exchange, 302, "", "Location", "circle"));
    own.createContext("/ui/up", exchange -> answer(exchange, 307, "", "Location", "/admin"));
    for (String path : List.of("../admin", "%2e%2E/admin", "..%2fadmin", "..;/admin")) {
      seeAnswer(path, get(home + path));
    }
    seeAnswer("a path like a host", get(home + "/127.0.0.1/"));
    seeAnswer("a redirect above its pages", get(home + "up"));
    seeAnswer("the same for a change", send("PUT", home + "up", ""));
    seeAnswer("a circle", get(home + "circle"));
    seeAnswer("sent by the AM's filter", get(viaFilter + "jobs/?id=1"));
    seeAnswer("refused by the AM's filter", get(home + "filtered"));
    seeAnswer("registered at the proxy", get(runWithPagesAt(home)));
    finishWithHistoryAt(urlOf(own));
    seeAnswer(
        "a change afterwards", send("PUT", home.replaceAll("app.*", application.id + ""), ""));
  }

  @Case(spinneryOnly = true)
  public void sandbox() throws Exception {
    HttpServer own = pages();
    own.createContext(
        "/page",
        exchange -> {
          for (String name : List.of("Set-Cookie", "Service-Worker-Allowed", "Clear-Site-Data")) {
            exchange.getResponseHeaders().add(name, "a=b");
          }
          answer(exchange, 200, "<!DOCTYPE html><html>", "Content-Type", "text/html");
        });
    String home = runWithPagesAt(urlOf(own));
    HttpResponse<String> page = Browser.open(home + "page");
    see("headers", page.headers().map().keySet());
    see("policy", header(page, "Content-Security-Policy"));
    String pass = Pattern.compile("\\w{40}").matcher(page.body()).results().findAny().get().group();
    see("in a browser", page.body().replace(pass, "PASS"));
    seeAnswer("for a script", get(home + "page"));

    String query = "api?spinnery.pass=" + pass;
    String neighbour = runWithPagesAt(urlOf(own));
    String readers = "Access-Control-Allow-Origin";
    seeAnswer("the AM does not get the pass", get(home + query));
    see("who may read, with the pass", header(get(home + query, "Origin", "null"), readers));
    see("without it", header(get(home + "api", "Origin", "null"), readers));
    see("with another's", header(get(neighbour + query, "Origin", "null"), readers));
    see("who may put, with the pass", header(send("OPTIONS", home + query, null), readers));
    see("who may put, with another's", header(send("OPTIONS", neighbour + query, null), readers));
    seeAnswer("a service worker", get(home + "worker.js", "Service-Worker", "script"));
    String cluster = home.replaceAll("/proxy/.*", "/ws/v1/cluster/apps");
    seeAnswer("a change to the cluster", send("POST", cluster, "", "Origin", "null"));
  }

  /** This case runs alone, so that no other case is given the port that it closes. */
  @Case(alone = true, spinneryOnly = true)
  public void streaming() throws Exception {
    HttpServer own = pages();
    Semaphore seen = new Semaphore(0);
    own.createContext(
        "/slow",
        exchange -> {
          exchange.sendResponseHeaders(200, 0);
          exchange.getResponseBody().write('a');
          exchange.getResponseBody().flush();
          seen.acquireUninterruptibly();
          throw new IOException("the AM breaks off");
        });
    String home = runWithPagesAt(urlOf(own));
    InputStream body =
        send("GET", home + "slow", null, HttpResponse.BodyHandlers.ofInputStream()).body();
    see("before the AM has finished", (char) body.read());
    seen.release();
    seeOutcome("when it breaks off", body::readAllBytes);

    own.stop(0);
    seeAnswer(
        "when it is gone",
        Wait.until("its port to close", () -> get(home), answer -> answer.statusCode() != 200));
  }
}
