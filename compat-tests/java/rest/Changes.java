package rest;

import harness.Application;
import harness.Browser;
import harness.Wait;
import java.net.http.HttpResponse;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.TreeSet;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;

/** The steps of the cases about what can be changed over REST, and by whom. */
public abstract class Changes extends BusyCluster {
  private static final String IN_JSON =
      """
      {"application-id": "ID", "application-name": "from JSON", "application-type": "T",
       "queue": "etl", "priority": 2, "max-app-attempts": 1, "unmanaged-AM": false,
       "resource": {"memory": 256, "vCores": 1}, "application-tags": {"tag": ["X"]},
       "app-node-label-expression": "",
       "am-container-spec": {
         "commands": {"command": "COMMAND"},
         "environment": {"entry": [{"key": "WORD", "value": "<a & b>"}]},
         "application-acls": {"entry": [{"key": "VIEW_APP", "value": "carl"}]},
         "credentials": {"tokens": {"entry": [{"key": "t", "value": "TOKEN"}]},
                         "secrets": {"entry": [{"key": "s", "value": "c2VjcmV0"}]}},
         "local-resources": {"entry": [{"key": "data", "value": {"resource": "FILE",
           "type": "FILE", "visibility": "APPLICATION", "size": 4, "timestamp": STAMP}}]}}}
      """;

  private static final String IN_XML =
      """
      <application-submission-context>
        <application-id>ID</application-id><application-name>from XML</application-name>
        <application-type>T</application-type><priority>3</priority>
        <resource><memory>128</memory><vCores>1</vCores></resource>
        <application-tags><tag>y</tag></application-tags>
        <am-container-spec>
          <commands><command>COMMAND</command></commands>
          <environment><entry><key>WORD</key><value>&lt;a &amp; b></value></entry></environment>
          <application-acls><entry><key>VIEW_APP</key><value>carl</value></entry></application-acls>
          <credentials>
            <tokens><entry><key>t</key><value>TOKEN</value></entry></tokens>
            <secrets><entry><key>s</key><value>c2VjcmV0</value></entry></secrets>
          </credentials>
          <local-resources><entry><key>data</key><value><resource>FILE</resource><type>FILE</type>
            <visibility>APPLICATION</visibility><size>4</size><timestamp>STAMP</timestamp>
          </value></entry></local-resources>
        </am-container-spec>
      </application-submission-context>
      """;

  private static final String SCRIPT =
      """
      cp "$HADOOP_TOKEN_FILE_LOCATION" "$1.tokens"
      echo "$WORD $(cat data)" >"$1.part" && mv "$1.part" "$1"
      sleep 600
      """;

  protected final void seeApplicationChanged() throws Exception {
    Application application = application();
    application.submitUnmanaged().registered();
    application.await(YarnApplicationState.RUNNING);
    String own = clusterUrl("/apps/" + application.id);
    long expiry = Instant.parse("2090-01-01T00:00:00Z").toEpochMilli();
    measurements().expectExpiry(expiry, expiry);
    for (String user : List.of("eve", "alice")) {
      String who = user.equals("eve") ? " by another user" : "";
      seeChange("priority" + who, "PUT", as(user, own + "/priority"), "{\"priority\": 3}");
      seeChange("queue" + who, "PUT", as(user, own + "/queue"), "{\"queue\": \"adhoc\"}");
      String timeout = "{\"type\": \"LIFETIME\", \"expiryTime\": \"2090-01-01T00:00:00.000+0000\"}";
      seeChange(
          "timeout" + who, "PUT", as(user, own + "/timeout"), "{\"timeout\": " + timeout + "}");
    }
    see("over RPC", application.report().getQueue() + " " + application.report().getPriority());
    seeChange(
        "priority over the limit", "PUT", as("ops", own + "/priority"), "{\"priority\": \"30\"}");
    String inXml = "<applicationpriority><priority>5</priority></applicationpriority>";
    seeChange("priority in XML", "PUT", as("alice", own + "/priority"), inXml);
    seeChange("a parent queue", "PUT", as("alice", own + "/queue"), "{\"queue\": \"eng\"}");
    seeChange("an unknown queue", "PUT", as("alice", own + "/queue"), "{\"queue\": \"none\"}");
    seeChange("another state", "PUT", as("alice", own + "/state"), "{\"state\": \"FINISHED\"}");
    seeChange("a broken body", "PUT", as("alice", own + "/state"), "{\"state\":");
    seeChange("a kill by another user", "PUT", as("eve", own + "/state"), KILL);
    seeChange(
        "attempts, to another user",
        "GET",
        as("eve", own + "/appattempts/" + application.attempt(1)),
        null);
    see("their list", Browser.get(as("eve", own + "/appattempts")).statusCode());

    String kill = "{\"state\": \"KILLED\", \"diagnostics\": \"too slow\"}";
    Wait.until(
        "the kill",
        () -> send("PUT", as("alice", own + "/state"), kill).statusCode(),
        status -> status != 202);
    seePhrases(
        "diagnostics", application.awaitEnd().getDiagnostics(), "killed by user alice", "too slow");
    seeChange(
        "a second kill",
        "PUT",
        as("alice", own + "/state"),
        "<appstate><state>KILLED</state></appstate>");
    seeChange("a move after the end", "PUT", as("alice", own + "/queue"), "{\"queue\": \"etl\"}");
  }

  protected final void seeSubmissions() throws Exception {
    seeChange("a new id", "POST", api("/apps/new-application"), null);
    Path script = Files.writeString(scratch.resolve("am.sh"), SCRIPT);
    Path data = Files.writeString(scratch.resolve("a file"), "data");
    var token = new Token<>(new byte[] {1}, new byte[] {2}, new Text("kind"), new Text("service"));
    for (String format : List.of("JSON", "XML")) {
      Application application = application();
      Path output = scratch.resolve(format);
      String body =
          (format.equals("JSON") ? IN_JSON : IN_XML)
              .replace("TOKEN", token.encodeToUrlString())
              .replace("STAMP", "" + Files.getLastModifiedTime(data).toMillis())
              .replaceFirst("\\bID\\b", application.id.toString())
              .replaceFirst("\\bFILE\\b", data.toUri().toString())
              .replace("COMMAND", "bash " + script + " " + output);
      if (format.equals("JSON")) {
        seeChange("too large", "POST", api("/apps"), body.replace(": 256,", ": 99999,"));
        seeChange("no id", "POST", api("/apps"), body.replace(application.id.toString(), "x"));
        seeChange("a closed queue", "POST", as("eve", clusterUrl("/apps")), body);
      }
      HttpResponse<String> reply = send("POST", api("/apps"), body);
      see(format, reply.statusCode() + " " + Browser.header(reply, "Location") + reply.body());
      Wait.until("the AM to run", () -> Files.exists(output));
      see(format + " output", Files.readString(output));
      var given =
          Credentials.readTokenStorageFile(
              Path.of(output + ".tokens").toFile(), cluster.configuration);
      String secret = new String(given.getSecretKey(new Text("s")), StandardCharsets.UTF_8);
      see(format + " credentials", given.getToken(new Text("t")).equals(token) + " " + secret);
      var shown = json(as("carl", clusterUrl("/apps/" + application.id))).get("app");
      var fields =
          List.of(
              "user",
              "name",
              "applicationType",
              "applicationTags",
              "queue",
              "priority",
              "allocatedMB");
      see(format + " as a viewer sees it", fields.stream().map(shown::get).toList());
    }
  }

  protected final void seeLabelsAndSizesChanged() throws Exception {
    String node = clusterUrl("/nodes/" + measuredNode("127.0.1.4", 2048, 2).id);
    String labels =
        "{\"nodeLabelInfo\": [{\"name\": \"x\"}, {\"name\": \"y\", \"exclusivity\": false}]}";
    seeChange("add, by another user", "POST", as("eve", clusterUrl("/add-node-labels")), labels);
    seeChange("add", "POST", as("ops", clusterUrl("/add-node-labels")), labels);
    seeChange("assign", "POST", as("ops", node + "/replace-labels?labels=x"), null);
    seeReply("assigned", as("ops", node + "/get-labels"));
    seeChange("an unknown label", "POST", as("ops", node + "/replace-labels?labels=z"), null);
    String many = "{\"nodeToLabels\": [{\"nodeId\": \"127.0.1.4:8041\", \"labels\": [\"y\"]}]}";
    seeChange("assign many", "POST", as("ops", clusterUrl("/replace-node-to-labels")), many);
    seeReply("reassigned", as("ops", node + "/get-labels"));
    seeChange(
        "remove", "POST", as("ops", clusterUrl("/remove-node-labels?labels=x&labels=y")), null);
    seeReply("removed", as("ops", node + "/get-labels"));
    String size = "{\"resource\": {\"memory\": 1024, \"vCores\": 1}, \"overCommitTimeout\": -1}";
    see("resize", send("POST", as("ops", node + "/resource"), size).statusCode());
    await(as("ops", node), "/node/totalResource/memory", 1024);
  }

  protected final void seeGuards() throws Exception {
    Application application = application();
    String container = application.submitUnmanaged().registered().obtain().getId().toString();
    String own = "/apps/" + application.id;
    String signal = "/containers/" + container + "/signal/OUTPUT_THREAD_DUMP";
    var refusals = new TreeSet<String>();
    for (String name : List.of("", "?user.name=", "?user.name=dr.who")) {
      for (String route : List.of("/state", "/queue", "/priority", "/timeout")) {
        refusals.add(refusal(send("PUT", clusterUrl(own + route + name), KILL)));
      }
      for (String route :
          List.of("/apps", "/add-node-labels", "/replace-node-to-labels", "/nodes/a:1/resource")) {
        refusals.add(refusal(send("POST", clusterUrl(route + name), "{}")));
      }
      for (String route :
          List.of(
              signal,
              "/apps/new-application",
              "/remove-node-labels",
              "/nodes/a:1/replace-labels")) {
        refusals.add(refusal(send("POST", clusterUrl(route + name), null)));
      }
    }
    see("every change, without a name", refusals);
    List<Integer> byOrigin = new ArrayList<>();
    for (String origin : List.of("null", "http://127.0.0.1:1", resourceManagerUrl())) {
      byOrigin.add(Browser.send("POST", api(signal), null, "Origin", origin).statusCode());
    }
    see("from a sandbox, from elsewhere, and from here", byOrigin);
    var preflight = Browser.send("OPTIONS", api(own + "/state"), null, "Origin", "null");
    see("who may read", Browser.header(preflight, "Access-Control-Allow-Origin"));
    see(
        "acting for the owner",
        refusal(send("POST", as("eve", clusterUrl(signal + "?doAs=alice")), null)));

    String padded = KILL + " ".repeat((1 << 20) + 1 - KILL.length());
    see("a body over the limit", refusal(send("PUT", api(own + "/state"), padded)));
    String entity = "<!DOCTYPE a [<!ENTITY e 'KILLED'>]><appstate><state>&e;</state></appstate>";
    see("a body with entities", send("PUT", api(own + "/state"), entity).statusCode());
    see("the wrong method", refusal(send("DELETE", api(own), null)));
    for (String route : List.of("/scheduler-conf", "/scheduler/activities", "/reservation/list")) {
      see(route, refusal(send("GET", api(route), null)));
    }
    see("the application", application.report().getFinalApplicationStatus());
  }

  private static String refusal(HttpResponse<String> reply) throws Exception {
    return reply.statusCode() + " " + Fields.json(reply.body()).at("/RemoteException/message");
  }
}
