package rest;

import harness.Browser;
import harness.Cluster;
import harness.LogSuite;
import harness.Records;
import harness.SimulatedNode;
import harness.Wait;
import java.net.http.HttpResponse;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.hadoop.shaded.com.fasterxml.jackson.databind.JsonNode;
import org.apache.hadoop.shaded.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.hadoop.yarn.api.records.ResourceUtilization;

/** Cases that call the REST API. */
public abstract class RestSuite extends LogSuite {
  protected static final String JSON = "application/json";
  protected static final String XML = "application/xml";
  protected static final String KILL = "{\"state\": \"KILLED\"}";

  /**
   * What a {@link #measuredNode} reports for its containers. It is neither {@link #NODE_USE} nor
   * half of it, so that a reply shows which of the two it is based on.
   */
  static final ResourceUtilization CONTAINERS_USE = ResourceUtilization.newInstance(200, 384, 2.5f);

  /** What a {@link #measuredNode} reports for its whole machine. */
  static final ResourceUtilization NODE_USE = ResourceUtilization.newInstance(512, 768, 3.0f);

  private Measurements measurements;

  protected final String resourceManagerUrl() {
    return "http://" + cluster.configuration.get("yarn.resourcemanager.webapp.address");
  }

  protected final String clusterUrl(String path) {
    return resourceManagerUrl() + "/ws/v1/cluster" + path;
  }

  /** A route of the ResourceManager, for the usual user. */
  protected final String api(String path) {
    return as(Cluster.USER, clusterUrl(path));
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

  /** The ranges for the measured numbers in this case's replies. */
  protected final Measurements measurements() {
    if (measurements == null) {
      measurements = new Measurements(cluster);
    }
    return measurements;
  }

  /**
   * Adds a simulated node that reports {@link #CONTAINERS_USE} and {@link #NODE_USE}, and whose
   * machine is twice as large as what it offers. Apache YARN cannot describe a running node that
   * reports no utilization.
   */
  protected final SimulatedNode measuredNode(String host, int memoryMb, int vcores)
      throws Exception {
    SimulatedNode node = new SimulatedNode(cluster, host, Records.resource(memoryMb, vcores));
    node.setHardware(Records.resource(2 * memoryMb, 2 * vcores));
    join(node).setUtilization(CONTAINERS_USE, NODE_USE);
    await(api("/nodes/" + node.id), reply -> reply.at("/node/memUtilization").asDouble() > 0);
    return node;
  }

  /** Waits until containers that were granted just now have been held long enough to measure. */
  protected static void holdContainers() throws InterruptedException {
    Thread.sleep(Measurements.MINIMUM_HOLD_MS);
  }

  /**
   * Records those of {@code fields} in which the comparison would miss a wrong unit. It multiplies
   * and divides each in a real reply by 1,000 and by 1,024, and expects each result to be out of
   * range.
   */
  protected final void seeMissedUnitErrors(String label, String url, String... fields)
      throws Exception {
    long requestedAt = System.currentTimeMillis();
    JsonNode reply = json(url);
    List<String> missed = new ArrayList<>();
    for (String field : fields) {
      for (double factor : new double[] {1000, 1024, 1.0 / 1000, 1.0 / 1024}) {
        JsonNode wrong = reply.deepCopy();
        ObjectNode parent = (ObjectNode) wrong.findParent(field);
        parent.put(field, parent.get(field).asDouble() * factor);
        if (!measurements()
            .check(wrong, requestedAt)
            .findValue(field)
            .asText()
            .contains("is not")) {
          missed.add(field + " times " + factor);
        }
      }
    }
    see(label, missed);
  }

  /** Records each field of the JSON, and where the XML differs from it. */
  protected final void seeReply(String label, String url) throws Exception {
    long requestedAt = System.currentTimeMillis();
    HttpResponse<String> json = Browser.get(url, "Accept", JSON);
    HttpResponse<String> xml = Browser.get(url, "Accept", XML);
    JsonNode fields = measurements().check(Fields.json(json.body()), requestedAt);
    JsonNode xmlFields = measurements().check(Fields.xml(xml.body()), requestedAt);
    String inXml = xml.statusCode() + " " + Fields.compare(fields, xmlFields);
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
    long requestedAt = System.currentTimeMillis();
    HttpResponse<String> reply = send(method, url, body);
    String text = reply.statusCode() / 100 == 2 ? reply.body() : "";
    see(
        label,
        reply.statusCode()
            + " "
            + (text.startsWith("{")
                ? Fields.table(measurements().check(Fields.json(text), requestedAt)).get("")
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
