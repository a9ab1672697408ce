package secure;

import com.sun.net.httpserver.HttpServer;
import harness.Application;
import harness.ApplicationMaster;
import harness.Wait;
import harness.WebSuite;
import java.io.IOException;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.stream.Stream;
import org.apache.hadoop.yarn.api.protocolrecords.RegisterApplicationMasterRequest;
import org.apache.hadoop.yarn.api.records.ContainerReport;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import secure.Curl.Reply;

/** Cases about the web ports of a cluster with Kerberos. */
abstract class WebPortSuite extends WebSuite {
  static final String JSON = "Content-Type: application/json";

  /** The AM that was registered last. */
  ApplicationMaster am;

  final String home() {
    boolean isHttps = YarnConfiguration.useHttps(cluster.configuration);
    int port = cluster.address(isHttps ? "webapp.https.address" : "webapp.address").getPort();
    return (isHttps ? "https" : "http") + "://localhost:" + port;
  }

  final String rest(String path) {
    return home() + "/ws/v1/cluster" + path;
  }

  final Reply as(String user, String url, String... options) throws Exception {
    return Curl.send(cluster.realm, user, url, options);
  }

  final Reply withoutTicket(String url, String... options) throws Exception {
    return as(null, url, options);
  }

  /** The user whom the ResourceManager took the caller of {@code /userinfo} for, or the status. */
  static String userIn(Reply reply) {
    return reply.status() == 200 ? reply.field("requestedUser") : "refused with " + reply.status();
  }

  final Reply kill(String user, String query, String... options) throws Exception {
    String[] all = {"-X", "PUT", "-H", JSON, "-d", "{\"state\":\"KILLED\"}"};
    all = Stream.of(all, options).flatMap(Arrays::stream).toArray(String[]::new);
    return as(user, rest("/apps/" + application.id + "/state" + query), all);
  }

  /** Runs an application whose AM registers {@code url}, and returns its tracking URL. */
  final String runManaged(String url) throws Exception {
    application = application().submit();
    return register(application, url);
  }

  final String register(Application submitted, String url) throws Exception {
    am = submitted.awaitAm(1);
    am.protocol.registerApplicationMaster(
        RegisterApplicationMasterRequest.newInstance("localhost", 4242, url));
    return submitted.await(YarnApplicationState.RUNNING).getTrackingUrl();
  }

  final String runWithPages() throws Exception {
    HttpServer server = pages();
    return runManaged(urlOf(server));
  }

  final HttpServer pagesWithHtml() throws Exception {
    HttpServer server = pages();
    server.createContext("/page", call -> answer(call, 200, "<html>", "Content-Type", "text/html"));
    return server;
  }

  /** The query with which the page's scripts would call its AM. */
  static String passIn(Reply page) {
    return "?spinnery.pass=" + Curl.find(page.body(), "data-pass=\"(.*?)\"");
  }

  /** An AM of bob's registers the server of alice's {@code pages}, which must go on working. */
  final void seePassesOnceBobRegisters(HttpServer server, String pages) throws Exception {
    String pass = passIn(as("oozie", pages + "page", "-H", "Accept: text/html"));
    register(applicationOf("bob").submit(), urlOf(server));
    see("the AM gets", withoutTicket(pages + "api" + pass).body());
  }

  final ContainerReport amContainer() throws Exception {
    return cluster.client.getContainers(application.attempt(1)).get(0);
  }

  /** The REST address of the list of the AM's log files on its node. */
  final String amLogs() throws Exception {
    ContainerReport am = amContainer();
    return am.getNodeHttpAddress() + "/ws/v1/node/containers/" + am.getContainerId() + "/logs";
  }

  /** Waits for a refusal with this cause in the audit log, unless the daemon is Apache's. */
  final void awaitAudit(String cause) throws Exception {
    if (System.getenv("COMPAT_SPINNERY") != null) {
      Wait.until("an audit line with " + cause, () -> isAudited(cause));
    }
  }

  private boolean isAudited(String cause) throws IOException {
    return Files.readAllLines(cluster.root.resolve("resourcemanager.log")).stream()
        .anyMatch(line -> line.contains("outcome=refused") && line.contains(cause));
  }
}
