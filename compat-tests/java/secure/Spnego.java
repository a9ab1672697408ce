package secure;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpServer;
import harness.Case;
import harness.Realm;
import harness.Wait;
import java.net.HttpURLConnection;
import java.net.Socket;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.PrivilegedExceptionAction;
import java.util.Base64;
import java.util.List;
import java.util.Properties;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.authentication.client.AuthenticatedURL;
import org.apache.hadoop.security.authentication.client.KerberosAuthenticator;
import org.apache.hadoop.security.authentication.util.FileSignerSecretProvider;
import org.apache.hadoop.security.authentication.util.Signer;
import org.apache.hadoop.security.ssl.SSLFactory;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.yarn.api.protocolrecords.FinishApplicationMasterRequest;
import org.apache.hadoop.yarn.api.protocolrecords.RegisterApplicationMasterRequest;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import org.ietf.jgss.GSSContext;
import org.ietf.jgss.GSSManager;
import org.ietf.jgss.GSSName;
import org.ietf.jgss.Oid;
import secure.Curl.Reply;

/** Both daemons' web ports with SPNEGO and HTTPS. */
public final class Spnego extends WebPortSuite {
  /** The suite trusts this server. Nothing listens there, and nothing calls it. */
  private static final String HISTORY = "https://localhost:1/history";

  private static final String LOGIN_HEADER = "X-Hadoop-Delegation-Token: ";
  private static final String SUBJECT_HEADER = "Hadoop-YARN-RM-Delegation-Token: ";

  @Case
  public void withoutCredentials() throws Exception {
    for (String path :
        List.of("/ws/v1/cluster/info", "/ws/v1/cluster/apps", "/cluster", "/jmx", "/conf", "/x")) {
      Reply reply = withoutTicket(home() + path + "?user.name=alice");
      see(path, reply.status() + " " + reply.header("WWW-Authenticate"));
    }
    see("a path on the whitelist", withoutTicket(home() + "/prom").status() != 401);
  }

  @Case
  public void ticketFromCurl() throws Exception {
    Reply reply = as("bob", rest("/userinfo?user.name=alice"));
    see("user", userIn(reply));
    see("the server proves itself", reply.header("WWW-Authenticate").matches("Negotiate .{40,}"));
    String cookie = reply.header("Set-Cookie");
    see("cookie", cookie.replaceAll("&s=[^\"]+", "&s=SIGNATURE"));
    String value = Curl.find(cookie, "\"(.*)\"");
    seeOutcome("Hadoop verifies it", () -> signer().verifyAndExtract(value));
    see("with the cookie alone", userWithCookie(value));
    for (String path : List.of("/cluster", "/jmx?qry=a:b=c", "/conf")) {
      see(path.replace(":", ""), as("bob", home() + path).status());
    }
  }

  @Case
  public void ticketFromHadoopsClient() throws Exception {
    SSLFactory tls = new SSLFactory(SSLFactory.Mode.CLIENT, cluster.configuration);
    tls.init();
    for (String path : List.of("/ws/v1/cluster/userinfo", "/conf", "/cluster")) {
      PrivilegedExceptionAction<String> call =
          () -> {
            AuthenticatedURL.Token session = new AuthenticatedURL.Token();
            HttpURLConnection connection =
                new AuthenticatedURL(new KerberosAuthenticator(), tls)
                    .openConnection(URI.create(home() + path).toURL(), session);
            return connection.getResponseCode() + " " + Curl.find(session + "", "(u=.*?)&e=");
          };
      see(path, cluster.realm.login("bob").doAs(call));
    }
    tls.destroy();
  }

  @Case
  public void bareAndBadTickets() throws Exception {
    String ticket = bareTicket("HTTP/localhost");
    see("bare", userWithTicket(ticket));
    see("replayed", userWithTicket(ticket));
    awaitAudit("replay");
    see("for another service", userWithTicket(bareTicket("hdfs/localhost")));
    see("for another host", userWithTicket(bareTicket("HTTP/127.0.0.1")));
    see("garbage", userWithTicket("YWJjZGVm"));
    awaitAudit("The ticket is not valid");
  }

  @Case
  public void cookies() throws Exception {
    long now = System.currentTimeMillis();
    String bobs = "u=bob&p=bob@EXAMPLE.COM&t=kerberos-dt&e=";
    String valid = signer().sign(bobs + (now + 600_000));
    see("signed by Hadoop", userWithCookie(valid));
    see("with another name", userWithCookie(valid.replace("bob", "alice")));
    awaitAudit("signature is not valid");
    see("unsigned", userWithCookie(bobs + (now + 600_000)));
    see("expired", userWithCookie(signer().sign(bobs + (now - 1000))));
    awaitAudit("cookie of bob has expired");
    String simple = bobs.replace("kerberos-dt", "simple") + (now + 600_000);
    see("of simple authentication", userWithCookie(signer().sign(simple)));
    see("invalid, but with a ticket", userIn(as("bob", rest("/userinfo"), "-b", "hadoop.auth=x")));
  }

  @Case
  public void proxyUsers() throws Exception {
    see("allowed", userIn(as("oozie", rest("/userinfo?doAs=bob"))));
    see("in lower case", userIn(as("oozie", rest("/userinfo?doas=bob"))));
    see("for another user", userIn(as("oozie", rest("/userinfo?doAs=alice"))));
    see("by another user", userIn(as("eve", rest("/userinfo?doAs=bob"))));
    awaitAudit("eve@EXAMPLE.COM is not allowed to impersonate bob");
  }

  @Case
  public void delegationTokens() throws Exception {
    Reply issued = issueToken("alice", "");
    see("issued", issued.status());
    for (String field : List.of("renewer", "owner", "kind", "expiration-time", "max-validity")) {
      see(field, issued.field(field));
    }
    String token = issued.field("token");
    Reply login = withoutTicket(rest("/userinfo"), "-H", LOGIN_HEADER + token);
    see("by header", userIn(login) + ", cookie " + login.header("Set-Cookie"));
    String older = "Hadoop-YARN-Auth-Delegation-Token: " + token;
    see("by the older header", userIn(withoutTicket(rest("/userinfo"), "-H", older)));
    see("by parameter", userIn(withoutTicket(rest("/userinfo?delegation=" + token))));
    see("with doAs", userIn(withoutTicket(rest("/userinfo?doAs=bob&delegation=" + token))));
    see("another token by it", issueToken(null, "?delegation=" + token).status());

    Token<?> forged = new Token<>();
    forged.decodeFromUrlString(token);
    forged.getPassword()[0] ^= 1;
    see("forged", userWithToken(forged.encodeToUrlString()));
    see("garbage", userWithToken("abc"));

    see("renewed by its owner", renew("alice", token).status());
    Reply renewed = renew("bob", token);
    see("renewed by its renewer", renewed.status() + " " + renewed.body());
    see("renewing garbage", renew("bob", "abc").status());
    see("cancelled by another", cancel("eve", token));
    see("cancelled by its owner", cancel("alice", token));
    see("login afterwards", userWithToken(token));
    see("cancelled again", cancel("alice", token));
    see("renewed afterwards", renew("bob", token).status());

    Reply forAnother = issueToken("oozie", "?doAs=bob");
    see("fetched by a proxy user", userWithToken(forAnother.field("token")));
    String log = Files.readString(cluster.root.resolve("resourcemanager.log"));
    see("in the log", log.contains(token));
  }

  @Case
  public void submissionWithCredentials() throws Exception {
    String id = as("bob", rest("/apps/new-application"), "-X", "POST").field("application-id");
    Path copy = scratch.resolve("tokens");
    Token<?> token = new Token<>(new byte[] {1}, new byte[] {2}, new Text("OWN"), new Text("s"));
    String submission =
        """
        {"application-id": "%s", "application-name": "rest", "max-app-attempts": 1,
         "resource": {"memory": 128, "vCores": 1},
         "am-container-spec": {
           "commands": {"command": "cp $HADOOP_TOKEN_FILE_LOCATION %s"},
           "credentials": {"tokens": {"entry": [{"key": "own", "value": "%s"}]},
                           "secrets": {"entry": [{"key": "word", "value": "d29vbA"}]}}}}
        """
            .formatted(id, copy, token.encodeToUrlString());
    see("without a ticket", withoutTicket(rest("/apps"), "-H", JSON, "-d", submission).status());
    Reply accepted = as("bob", rest("/apps"), "-H", JSON, "-d", submission);
    see("submitted", accepted.status() + " " + accepted.header("Location"));
    Wait.until("its end", () -> as("bob", rest("/apps/" + id)).field("state").equals("FAILED"));
    see("user", as("bob", rest("/apps/" + id)).field("user"));
    Credentials received = Credentials.readTokenStorageFile(copy.toFile(), cluster.configuration);
    see("the AM has the token", token.equals(received.getToken(new Text("own"))));
    see("and the secret", new String(received.getSecretKey(new Text("word")), UTF_8));
  }

  @Case
  public void accessLists() throws Exception {
    see("tracking URL", runWithPages());
    see("log link", amContainer().getLogUrl());
    String link = as("alice", rest("/apps/" + application.id)).field("amContainerLogs");
    see("in REST", link.replace("\\", ""));
    String log = amLogs() + "/prelaunch.out";
    see("log without a ticket", withoutTicket(log + "?user.name=alice").status());
    Reply owners = as("alice", log);
    see("log for its owner", owners.status() + " " + owners.body().contains("LogType"));
    see("the node's cookie", Curl.find(owners.header("Set-Cookie"), "(u=.*?)&e="));
    see("log for another", as("eve", log + "?user.name=alice").body().contains("LogType"));
    see("kill without a ticket", kill(null, "?user.name=alice").status());
    see("kill by another", kill("eve", "?user.name=alice").status());
    String token = issueToken("alice", "").field("token");
    see("log by token", withoutTicket(log, "-H", LOGIN_HEADER + token).status());
    see("kill by token", kill(null, "", "-H", LOGIN_HEADER + token).status() / 100);
    application.await(YarnApplicationState.KILLED);
  }

  @Case
  public void proxy() throws Exception {
    String pages = runWithPages();
    see("without a ticket", withoutTicket(pages + "?user.name=alice").status());
    Reply first = as("alice", pages + "jobs?id=1");
    see("the AM gets", first.body());
    String cookie = first.header("Set-Cookie").split(";")[0];
    see("with a cookie", withoutTicket(pages, "-b", cookie).body());
  }

  @Case(spinneryOnly = true)
  public void tokensStayAtTheProxy() throws Exception {
    HttpServer server = pagesWithHtml();
    server.createContext(
        "/away", exchange -> answer(exchange, 302, "", "Location", urlOf(pages()) + "/"));
    String pages = runManaged(urlOf(server));
    String token = issueToken("alice", "").field("token");
    see("the AM gets", withoutTicket(pages + "?a=1&delegation=" + token).body());
    String browser = "Accept: text/html,application/xhtml+xml";
    see("in a browser", withoutTicket(pages + "?delegation=" + token, "-H", browser).status());
    see("a redirect", withoutTicket(pages + "away", "-H", LOGIN_HEADER + token).status());
    String[] ignored = {"-H", "Hadoop-YARN-Auth-Delegation-Token: " + token};
    String pass = passIn(as("alice", pages + "page", "-H", "Accept: text/html"));
    see("a redirect, logged in otherwise", withoutTicket(pages + "away" + pass, ignored).status());
    Reply page = withoutTicket(home() + "/cluster/apps?delegation=" + token, "-H", browser);
    see("our own page", page.status() + ", with the token " + page.body().contains(token));
    see("for another user", as("oozie", pages + "?doAs=bob").body());
    see("for a user who is not allowed", as("oozie", pages + "?doAs=alice").status());
  }

  @Case(spinneryOnly = true)
  public void redirectsThatTheJobChooses() throws Exception {
    HttpServer server = pages();
    String away = urlOf(pages()) + "/";
    server.createContext("/away", exchange -> answer(exchange, 302, "", "Location", away));
    server.createContext("/home", exchange -> answer(exchange, 302, "", "Location", home()));
    server.createContext("/history", exchange -> answer(exchange, 302, "", "Location", HISTORY));
    String pages = runManaged(urlOf(server));
    for (String path : List.of("away", "home", "history")) {
      seeWhereItLeads(path, as("bob", pages + path));
    }
    var end =
        FinishApplicationMasterRequest.newInstance(FinalApplicationStatus.SUCCEEDED, "", away);
    Wait.until(
        "unregistration", () -> am.protocol.finishApplicationMaster(end).getIsUnregistered());
    application.exitAm(1, 0);
    application.await(YarnApplicationState.FINISHED);
    seeWhereItLeads("after the end", as("bob", pages));
  }

  @Case(spinneryOnly = true)
  public void passAfterTheAddressHasChanged() throws Exception {
    application = application();
    application.context.setMaxAppAttempts(2);
    String pages = register(application.submit(), urlOf(pagesWithHtml()));
    String pass = passIn(as("bob", pages + "page", "-H", "Accept: text/html"));
    see("before", withoutTicket(pages + "api" + pass).body());
    application.exitAm(1, 1);
    var elsewhere = RegisterApplicationMasterRequest.newInstance("localhost", 1, urlOf(pages()));
    application.awaitAm(2).protocol.registerApplicationMaster(elsewhere);
    application.await(YarnApplicationState.RUNNING);
    see("after", withoutTicket(pages + "api" + pass).status());
    see("with a ticket", as("bob", pages + "api").status());
  }

  @Case(spinneryOnly = true)
  public void passAfterAnotherUserRegistersTheAddress() throws Exception {
    HttpServer server = pagesWithHtml();
    seePassesOnceBobRegisters(server, runManaged(urlOf(server)));
  }

  @Case(spinneryOnly = true)
  public void proxyUsersAtTheNode() throws Exception {
    application = applicationOf("bob").submit();
    application.amCredentials(1);
    String logs =
        Wait.until(
            "the link to the logs",
            () -> as("bob", rest("/apps/" + application.id)).field("amContainerLogs"),
            link -> link.startsWith("https"));
    see("as itself", as("oozie", logs).status());
    see("as the owner", as("oozie", logs + "?doAs=bob").status());
    see("by another user", as("eve", logs + "?doAs=bob").status());
  }

  @Case(spinneryOnly = true)
  public void stalledHandshakesAndPlainHttp() throws Exception {
    for (int count = 0; count < 50; count++) {
      Socket stalled = closedAtEnd(new Socket("localhost", URI.create(home()).getPort()));
      stalled.getOutputStream().write(new byte[] {0x16, 3, 1, 1, 0});
    }
    see("health", withoutTicket(home() + "/health", "--max-time", "15").status());
    seeOutcome("plain HTTP", () -> withoutTicket(home().replace("https", "http")), "curl failed");
    String shown = as("alice", home() + "/conf").body();
    see("/conf has a password", shown.contains("store-password"));
  }

  private void seeWhereItLeads(String label, Reply reply) {
    String link = Curl.find(reply.body(), "href=\"(.*?)\"");
    see(label, reply.status() + ", location " + reply.header("Location") + ", link " + link);
  }

  private Signer signer() throws Exception {
    Properties settings = new Properties();
    String file = cluster.configuration.get("hadoop.http.authentication.signature.secret.file");
    settings.put("signature.secret.file", file);
    FileSignerSecretProvider secret = new FileSignerSecretProvider();
    secret.init(settings, null, 0);
    return new Signer(secret);
  }

  /** A Kerberos token of bob's without SPNEGO around it, as Hadoop's client sends. */
  private String bareTicket(String service) throws Exception {
    PrivilegedExceptionAction<byte[]> initiate =
        () -> {
          GSSManager manager = GSSManager.getInstance();
          GSSName server =
              manager.createName(service + "@" + Realm.NAME, new Oid("1.2.840.113554.1.2.2.1"));
          Oid kerberos = new Oid("1.2.840.113554.1.2.2");
          return manager
              .createContext(server, kerberos, null, GSSContext.DEFAULT_LIFETIME)
              .initSecContext(new byte[0], 0, 0);
        };
    return Base64.getEncoder().encodeToString(cluster.realm.login("bob").doAs(initiate));
  }

  private String userWithTicket(String ticket) throws Exception {
    return userIn(withoutTicket(rest("/userinfo"), "-H", "Authorization: Negotiate " + ticket));
  }

  private String userWithCookie(String value) throws Exception {
    return userIn(withoutTicket(rest("/userinfo"), "-b", "hadoop.auth=\"" + value + "\""));
  }

  private String userWithToken(String token) throws Exception {
    return userIn(withoutTicket(rest("/userinfo"), "-H", LOGIN_HEADER + token));
  }

  private Reply issueToken(String user, String query) throws Exception {
    return as(user, rest("/delegation-token" + query), "-H", JSON, "-d", "{\"renewer\":\"bob\"}");
  }

  private Reply renew(String user, String token) throws Exception {
    String url = rest("/delegation-token/expiration");
    return as(user, url, "-X", "POST", "-H", JSON, "-H", SUBJECT_HEADER + token);
  }

  private int cancel(String user, String token) throws Exception {
    String url = rest("/delegation-token");
    return as(user, url, "-X", "DELETE", "-H", SUBJECT_HEADER + token).status();
  }
}
