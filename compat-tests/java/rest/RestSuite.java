package rest;

import harness.Browser;
import harness.Cluster;
import harness.LogSuite;
import harness.SimulatedNode;
import harness.Wait;
import java.net.http.HttpResponse;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.hadoop.shaded.com.fasterxml.jackson.databind.JsonNode;
import org.apache.hadoop.yarn.api.records.ResourceUtilization;

/** Cases that call the REST API. */
public abstract class RestSuite extends LogSuite {
  protected static final String JSON = "application/json";
  protected static final String XML = "application/xml";
  protected static final String KILL = "{\"state\": \"KILLED\"}";

  protected final String resourceManagerUrl() {
    return "http://" + cluster.configuration.get("yarn.resourcemanager.webapp.address");
  }

  protected final String anonymously(String path) {
    return resourceManagerUrl() + "/ws/v1/cluster" + path;
  }

  /** A route of the ResourceManager, for the usual user. */
  protected final String api(String path) {
    return as(Cluster.USER, anonymously(path));
  }

  protected static String as(String user, String url) {
    return url + (url.contains("?") ? "&" : "?") + "user.name=" + user;
  }

  protected static JsonNode json(String url) throws Exception {
    return Fields.json(Browser.get(url, "Accept", JSON).body());
  }

  protected static String fetchXml(String url) throws Exception {
    return Browser.get(url, "Accept", XML).body();
  }

  protected static JsonNode await(String url, Predicate<JsonNode> condition) throws Exception {
    return Wait.until(url, () -> json(url), condition);
  }

  /** Waits until the value at a JSON pointer is {@code wanted}. */
  protected static void await(String url, String pointer, Object wanted) throws Exception {
    await(url, reply -> reply.at(pointer).asText().equals(wanted.toString()));
  }

  /** Apache YARN cannot describe a node that reports no utilization. */
  protected final SimulatedNode measuredNode(String host, int memoryMb, int vcores)
      throws Exception {
    SimulatedNode node = node(host, memoryMb, vcores);
    node.setUtilization(ResourceUtilization.newInstance(512, 768, 0.5f));
    await(
        api("/nodes/" + node.id),
        reply -> reply.at("/node/memUtilization").asDouble() == 51200.0 / memoryMb);
    return node;
  }

  /** Records each field of the JSON, and whatever the XML says otherwise. */
  protected final void seeReply(String label, String url) throws Exception {
    HttpResponse<String> json = Browser.get(url, "Accept", JSON);
    HttpResponse<String> xml = Browser.get(url, "Accept", XML);
    JsonNode fields = Fields.json(json.body());
    String inXml = xml.statusCode() + " " + Fields.compare(fields, Fields.xml(xml.body()));
    Fields.table(fields)
        .forEach(
            (field, values) ->
                see(
                    (label + " " + field).strip(),
                    field.isEmpty() ? json.statusCode() + " " + values + ", " + inXml : values));
  }

  /** Sends a body in the format that it seems to have, and asks for the same. */
  protected static HttpResponse<String> send(String method, String url, String body)
      throws Exception {
    String type = body != null && body.startsWith("<") ? XML : JSON;
    return Browser.send(method, url, body, "Accept", type, "Content-Type", type);
  }

  /** Records the status, and the body if it is a success. */
  protected final void seeChange(String label, String method, String url, String body)
      throws Exception {
    HttpResponse<String> reply = send(method, url, body);
    String text = reply.statusCode() / 100 == 2 ? reply.body() : "";
    see(
        label,
        reply.statusCode()
            + " "
            + (text.startsWith("{")
                ? Fields.table(Fields.json(text)).get("")
                : text.replaceAll("<\\?.*\\?>", "")));
  }

  /** Records the status, the exception and its message, which must be the same in XML. */
  protected final void seeRefusal(String label, String url) throws Exception {
    HttpResponse<String> reply = Browser.get(url, "Accept", JSON);
    JsonNode fields = Fields.json(reply.body());
    JsonNode exception = fields.path("RemoteException");
    String inXml = Fields.compare(fields, Fields.xml(fetchXml(url)));
    String shown =
        Stream.of("exception", "javaClassName", "message")
            .map(field -> exception.path(field).toString())
            .collect(Collectors.joining(" "));
    see(label, reply.statusCode() + " " + shown + inXml.replace("<RemoteException>", ""));
  }
}
