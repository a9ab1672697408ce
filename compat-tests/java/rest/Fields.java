package rest;

import static java.util.stream.Collectors.joining;

import java.io.IOException;
import java.io.StringReader;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import javax.xml.XMLConstants;
import javax.xml.parsers.DocumentBuilderFactory;
import javax.xml.parsers.ParserConfigurationException;
import org.apache.hadoop.shaded.com.fasterxml.jackson.databind.JsonNode;
import org.apache.hadoop.shaded.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.hadoop.shaded.com.fasterxml.jackson.databind.node.JsonNodeFactory;
import org.apache.hadoop.shaded.com.fasterxml.jackson.databind.node.ObjectNode;
import org.w3c.dom.Element;
import org.w3c.dom.Node;
import org.xml.sax.InputSource;
import org.xml.sax.SAXException;

/**
 * A reply as a table with a line for each field, and a column for each application, queue or node.
 *
 * <p>An absent field is {@code -}. An amount of resources is {@code <MB,vcores>}, where a type that
 * has limits is followed by {@code (MINIMUM..MAXIMUM)}. A text that differs from run to run is
 * {@code #text}. {@link Measurements} has by then replaced the measured numbers by their units,
 * such as {@code #ms}.
 */
public final class Fields {
  private static final JsonNodeFactory NODES = JsonNodeFactory.instance;
  private static final String LOOPBACK = "127.0.0.1";
  private static final int MOST_FIELDS_IN_A_CELL = 3;
  private static final List<String> KEYS =
      List.of("id", "queueName", "containerId", "fileName", "name", "key", "partitionName");

  /** The fields that describe the build or the user who runs the tests. */
  private static final Pattern DIFFERS_BY_RUN =
      Pattern.compile(".*(BuildVersion|BuiltOn|rmLoginUser)");

  private static final String RESOURCE_TYPE =
      "{maximumAllocation=%s minimumAllocation=%s name=\"%s\""
          + " resourceType=\"COUNTABLE\" units=\"%s\" value=%s}";

  private final Map<String, String> lines = new LinkedHashMap<>();

  private Fields() {}

  public static JsonNode json(String text) throws IOException {
    return new ObjectMapper().readTree(text);
  }

  /** Converts XML to JSON that names its root. Every child becomes a list, and every value text. */
  public static JsonNode xml(String text)
      throws IOException, SAXException, ParserConfigurationException {
    var parser = DocumentBuilderFactory.newDefaultNSInstance().newDocumentBuilder();
    Element root = parser.parse(new InputSource(new StringReader(text))).getDocumentElement();
    return NODES.objectNode().set(root.getTagName(), convert(root));
  }

  private static JsonNode convert(Element element) {
    ObjectNode object = NODES.objectNode();
    String subclass = element.getAttributeNS(XMLConstants.W3C_XML_SCHEMA_INSTANCE_NS_URI, "type");
    if (!subclass.isEmpty()) {
      object.put("type", subclass);
    }
    for (Node child = element.getFirstChild(); child != null; child = child.getNextSibling()) {
      if (child instanceof Element inner) {
        object.withArrayProperty(inner.getTagName()).add(convert(inner));
      }
    }
    return object.isEmpty() ? NODES.textNode(element.getTextContent()) : object;
  }

  /**
   * Returns the lines of the table by field. The line with the empty name has the path of the
   * objects that enclose the fields, or else the whole of a small reply.
   */
  static Map<String, String> table(JsonNode reply) {
    Fields table = new Fields();
    JsonNode content = normalized("", reply);
    StringBuilder within = new StringBuilder();
    while (!fitsInACell(content) && content.isObject() && content.size() == 1) {
      within.append(content.fieldNames().next()).append('.');
      content = content.elements().next();
    }
    if (fitsInACell(content)) {
      return Map.of("", cell(content));
    }
    table.lines.put("", within + (content.isArray() ? "[]" : "{}"));
    table.addObjects("", content.isArray() ? sorted(content) : List.of(content));
    return table.lines;
  }

  /** Returns the root element of the XML, and each value that only the JSON or the XML has. */
  static String compare(JsonNode json, JsonNode xml) {
    String root = xml.fieldNames().next();
    boolean isNamed = json.size() == 1 && json.path(root).isObject();
    Map<String, Integer> surplus = new TreeMap<>();
    count("", normalized("", isNamed ? json.get(root) : json), 1, surplus);
    count("", normalized("", xml.get(root)), -1, surplus);
    surplus.values().removeIf(count -> count == 0);
    return "<" + root + ">" + (surplus.isEmpty() ? "" : " but for " + surplus.keySet());
  }

  private static void count(String path, JsonNode node, int sign, Map<String, Integer> counts) {
    if (node.isArray()) {
      node.forEach(item -> count(path, item, sign, counts));
    } else if (!node.isEmpty()) {
      node.properties()
          .forEach(field -> count(path + "." + field.getKey(), field.getValue(), sign, counts));
    } else {
      counts.merge(path + "=" + node.asText().replaceAll("^#.*", "#"), sign, Integer::sum);
    }
  }

  /** Returns a copy without the text that differs from run to run. */
  private static JsonNode normalized(String path, JsonNode node) {
    if (node.isArray()) {
      var items = NODES.arrayNode();
      // Apache YARN lists an empty partition of this name for some applications.
      items(node)
          .filter(item -> !item.path("partitionName").toString().contains("*"))
          .forEach(item -> items.add(normalized(path, item)));
      return items;
    } else if (node.isObject()) {
      ObjectNode object = NODES.objectNode();
      for (var field : node.properties()) {
        object.set(field.getKey(), normalized(path + "." + field.getKey(), field.getValue()));
      }
      // This field holds the scheduler's last steps, which differ in every run.
      return object.without("health");
    } else if (DIFFERS_BY_RUN.matcher(path).matches() && node.isTextual()) {
      return NODES.textNode("#text");
    } else if (path.endsWith("diagnostics")) {
      return NODES.textNode(node.asText().replaceAll("(?s)^\\[.*?] |( exited|\\. ).*", ""));
    }
    return node.isTextual() ? NODES.textNode(node.asText().replace("localhost", LOOPBACK)) : node;
  }

  private void addObjects(String path, List<JsonNode> given) {
    List<JsonNode> objects = new ArrayList<>();
    given.forEach(object -> addWithQueuesBeneath(object, objects));
    var names = new TreeSet<String>();
    objects.forEach(object -> object.fieldNames().forEachRemaining(names::add));
    for (String name : names) {
      List<JsonNode> column = objects.stream().map(object -> object.path(name)).toList();
      if (column.stream().allMatch(Fields::fitsInACell)) {
        addLine(path + name, column.stream().map(Fields::cell));
      } else if (column.stream().anyMatch(JsonNode::isArray)) {
        addLine(
            path + name,
            column.stream().map(list -> list.isArray() ? list.size() + " items" : "-"));
        var items = column.stream().flatMap(list -> sorted(list).stream());
        addObjects(path + name + ".", items.toList());
      } else {
        addObjects(path + name + ".", column);
      }
    }
  }

  /** A tree of queues becomes columns, in each of which the children are only named. */
  private static void addWithQueuesBeneath(JsonNode object, List<JsonNode> objects) {
    objects.add(object);
    for (String field : List.of("queues", "childQueues")) {
      if (object.path(field).path("queue").isArray()) {
        List<JsonNode> children = sorted(object.get(field).get("queue"));
        var names = ((ObjectNode) object).putArray(field);
        children.forEach(child -> names.add(child.get("queueName")));
        children.forEach(child -> addWithQueuesBeneath(child, objects));
      }
    }
  }

  private void addLine(String name, Stream<String> column) {
    List<String> cells = column.toList();
    boolean isUniform = cells.stream().distinct().count() == 1;
    lines.put(name, isUniform ? cells.get(0) : String.join(" | ", cells));
  }

  private static boolean fitsInACell(JsonNode node) {
    boolean fits = node.isArray() || node.size() <= MOST_FIELDS_IN_A_CELL;
    return isAmount(node) || fits && items(node).allMatch(Fields::fitsInACell);
  }

  /** Whether {@code node} is Hadoop's long form of an amount of memory and vcores, and no more. */
  private static boolean isAmount(JsonNode node) {
    List<JsonNode> types = resourceTypes(node);
    return node.size() == 3
        && types.size() == 2
        && isResourceType(types.get(0), "memory-mb", "Mi", node.get("memory"))
        && isResourceType(types.get(1), "vcores", "", node.get("vCores"));
  }

  private static List<JsonNode> resourceTypes(JsonNode amount) {
    return sorted(amount.at("/resourceInformations/resourceInformation"));
  }

  private static boolean isResourceType(JsonNode type, String name, String units, JsonNode value) {
    JsonNode maximum = type.get("maximumAllocation");
    JsonNode minimum = type.get("minimumAllocation");
    return cell(type).equals(RESOURCE_TYPE.formatted(maximum, minimum, name, units, value));
  }

  /** One type's value in an amount, with its limits unless they are the widest possible. */
  private static String valueAndLimits(JsonNode type) {
    String limits = type.get("minimumAllocation") + ".." + type.get("maximumAllocation");
    return type.get("value") + (limits.equals("0.." + Long.MAX_VALUE) ? "" : "(" + limits + ")");
  }

  private static String cell(JsonNode node) {
    if (node.isMissingNode()) {
      return "-";
    } else if (isAmount(node)) {
      return resourceTypes(node).stream()
          .map(Fields::valueAndLimits)
          .collect(joining(",", "<", ">"));
    } else if (node.isArray()) {
      return sorted(node).stream().map(Fields::cell).collect(joining(" ", "[", "]"));
    } else if (node.isObject()) {
      var fields =
          node.properties().stream().map(field -> field.getKey() + "=" + cell(field.getValue()));
      return fields.sorted().collect(joining(" ", "{", "}"));
    }
    return node.asText().startsWith("#") ? node.asText() : node.toString();
  }

  /** Hadoop lists most things in the order of a hash table. */
  private static List<JsonNode> sorted(JsonNode list) {
    return items(list).sorted(Comparator.comparing(Fields::key)).toList();
  }

  private static String key(JsonNode item) {
    return cell(KEYS.stream().filter(item::has).map(item::get).findFirst().orElse(item));
  }

  private static Stream<JsonNode> items(JsonNode node) {
    List<JsonNode> items = new ArrayList<>();
    node.forEach(items::add);
    return items.stream();
  }
}
