package cases;

import harness.Application;
import harness.ApplicationMaster;
import harness.Browser;
import harness.Case;
import harness.ContainerSuite;
import harness.Machine;
import harness.Range;
import harness.Records;
import harness.Wait;
import java.io.File;
import java.net.URLEncoder;
import java.net.http.HttpResponse;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.regex.Pattern;
import org.apache.hadoop.shaded.com.fasterxml.jackson.databind.JsonNode;
import org.apache.hadoop.shaded.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/**
 * The JMX beans at /jmx, and their numbers under Hadoop's names at /prom, in one known state of the
 * cluster.
 */
public final class Beans extends ContainerSuite {
  private static final String RESOURCE_MANAGER = "Hadoop:service=ResourceManager,name=";
  private static final String NODE = "Hadoop:service=NodeManager,name=NodeManagerMetrics";

  /**
   * The attributes that describe parts of Hadoop which Spinnery lacks. Only their names are
   * recorded.
   */
  private static final Pattern INTERNALS =
      Pattern.compile(".*(EventProc|EventQueue|BytesDeleted|BeforeClean|CostTime|Gpu).*");

  private final ObjectMapper json = new ObjectMapper();

  /** How long it took to create the applications and containers. No mean delay can be longer. */
  private long setUpMs;

  @Case(alone = true)
  public void beans() throws Exception {
    long start = System.currentTimeMillis();
    createApplicationsAndContainers();
    setUpMs = System.currentTimeMillis() - start;
    for (JsonNode bean : byName(query(resourceManagerUrl(), RESOURCE_MANAGER + "QueueMetrics,*"))) {
      String name = bean.get("name").asText();
      seeBean(name.substring(name.indexOf("q0=")), bean);
    }
    seeBean("cluster", only(resourceManagerUrl(), RESOURCE_MANAGER + "ClusterMetrics"));
    seeBean("node", only(nodeUrl(), NODE));
    JsonNode nodes = only(resourceManagerUrl(), RESOURCE_MANAGER + "RMNMInfo");
    see("nodes modelerType", nodes.get("modelerType").asText());
    seeBean("nodes", json.readTree(nodes.get("LiveNodeManagers").asText()).get(0));
    see(
        "users' beans",
        query(resourceManagerUrl(), RESOURCE_MANAGER + "QueueMetrics,user=*,*").size());
    seeQueries();
    seeHadoopsMetrics();
  }

  /** Creates applications and containers that have ended in each way, and some that run or wait. */
  private void createApplicationsAndContainers() throws Exception {
    Application failed = application();
    failed.context.setMaxAppAttempts(1);
    failed.submit().awaitAm(1).register();
    failed.exitAm(1, 1);
    failed.awaitEnd();
    Application killed = application();
    killed.submitUnmanaged().register();
    killed.kill();
    application().submitUnmanaged().registered().finish(FinalApplicationStatus.SUCCEEDED, "");
    application().submitUnmanaged().register();

    task("true").run();
    task("exit 3").run();
    Task stopped = task("echo up; sleep 600").start();
    stopped.awaitLine();
    stopped.node().stop(stopped.container.getId());
    stopped.awaitEnd();
    task("echo up; sleep 600").start().awaitLine();
    ApplicationMaster am = am();
    am.obtain(1, Records.ask(1, ResourceRequest.ANY, 1024, 1));
    ResourceRequest nowhere = Records.ask(2, ResourceRequest.ANY, 512, 3);
    nowhere.setRelaxLocality(false);
    am.ask(nowhere);

    String root = RESOURCE_MANAGER + "QueueMetrics,q0=root";
    await(resourceManagerUrl(), root, "AppsCompleted", 1);
    await(resourceManagerUrl(), root, "PendingContainers", 3);
    await(nodeUrl(), NODE, "ContainersRunning", 1);
    await(nodeUrl(), NODE, "ContainersKilled", 1);
    if (System.getenv("COMPAT_SPINNERY") == null) {
      // Apache YARN serves each bean from a copy that is up to a second old.
      Thread.sleep(3000);
    } else {
      await(nodeUrl(), NODE, "ApplicationsRunning", 1);
    }
  }

  private void seeQueries() throws Exception {
    for (String pattern :
        List.of(
            "Hadoop:name=ClusterMetrics,service=ResourceManager",
            "Hadoop:service=ResourceManager,name=Cluster*",
            "Had?op:*,name=RMNMInfo",
            "*:name=ClusterMetrics,*",
            ":name=ClusterMetrics,*",
            "Hadoop:service=ResourceManager",
            "Hadoop:name=QueueMetrics,q1=*,*",
            "Hadoop:name=Absent,*")) {
      StringJoiner names = new StringJoiner(" ");
      byName(query(resourceManagerUrl(), pattern))
          .forEach(bean -> names.add(bean.get("name").asText()));
      see("qry " + pattern.replace(':', ';'), names);
    }
    String cluster = RESOURCE_MANAGER + "ClusterMetrics";
    for (String request :
        List.of(
            "get=" + cluster + "::NumActiveNMs",
            "get=" + cluster + "::Absent",
            "get=" + RESOURCE_MANAGER + "Absent::NumActiveNMs",
            "get=" + cluster,
            "qry=nonsense",
            "qry=Hadoop:name")) {
      HttpResponse<String> answer = Browser.get(resourceManagerUrl() + "/jmx?" + request);
      String body = answer.statusCode() == 200 ? " " + json.readTree(answer.body()) : "";
      see(request.replace(':', ';'), answer.statusCode() + body);
    }
    see(
        "type",
        Browser.header(Browser.get(resourceManagerUrl() + "/jmx?qry=" + cluster), "Content-Type"));
  }

  /**
   * Records the names and labels that hadoop.prometheus.endpoint.enabled gives these beans'
   * numbers.
   */
  private void seeHadoopsMetrics() throws Exception {
    Pattern wanted =
        Pattern.compile(
            "(queue_metrics_(apps_submitted|allocated_mb|allocated_v_cores|running_0)"
                + "|cluster_metrics_(num_active_n_ms|am_launch_delay_num_ops)"
                + "|node_manager_metrics_(containers_launched|available_gb))\\{.*");
    TreeSet<String> lines = new TreeSet<>();
    for (String url : List.of(resourceManagerUrl(), nodeUrl())) {
      for (String line : Browser.get(url + "/prom").body().split("\n")) {
        if (wanted.matcher(line).matches() && !line.contains("user=")) {
          String[] parts = line.replaceAll("hostname=\"[^\"]*\"", "hostname").split("[{}]");
          var labels = new TreeSet<>(List.of(parts[1].split(",")));
          lines.add(parts[0] + " " + labels + " " + Double.parseDouble(parts[2]));
        }
      }
    }
    see("prom", String.join("\n", lines));
  }

  private void seeBean(String label, JsonNode bean) {
    Map<String, JsonNode> fields = new TreeMap<>();
    bean.fieldNames().forEachRemaining(name -> fields.put(name, bean.get(name)));
    List<String> internals = fields.keySet().stream().filter(INTERNALS.asMatchPredicate()).toList();
    fields.keySet().removeAll(internals);
    fields.forEach((name, value) -> see(label + " " + name, describe(name, value)));
    see(label + " internals", internals);
  }

  /** Returns the value itself, or for one that is measured its type and whether it is in range. */
  private String describe(String name, JsonNode value) {
    String type =
        value.isIntegralNumber() ? "an integer" : value.isNumber() ? "a fraction" : "a text";
    if (name.equals("tag.Hostname")) {
      return type;
    }
    Range range = rangeOf(name);
    return range == null ? value.toString() : type + ", " + range.describe(value.asDouble());
  }

  /**
   * Returns null for an attribute that is compared exactly. Hadoop's CPU use is -1 until it has two
   * samples.
   */
  private Range rangeOf(String name) {
    if (name.endsWith("AvgTime")) {
      return new Range(0, setUpMs, "ms");
    }
    double processors = Machine.processors();
    double offeredVcores = cluster.configuration.getInt(YarnConfiguration.NM_VCORES, 0);
    return switch (name) {
      case "LastHealthUpdate" -> cluster.timesSinceStart();
      case "ContainerAssignedPerSecond" -> new Range(0, 20, "containers");
      case "UtilizedMB" ->
          new Range(0, cluster.configuration.getInt(YarnConfiguration.NM_PMEM_MB, 0), "MB");
      case "UtilizedVirtualCores" -> new Range(-offeredVcores, 2 * offeredVcores, "vcores");
      case "NodeUsedMemGB" -> inWholeGigabytes(Machine.usedMemoryMb());
      case "NodeUsedVMemGB" -> inWholeGigabytes(Machine.usedVirtualMemoryMb());
      case "NodeCpuUtilization" -> new Range(-1, 2 * processors, "cores");
      case "ContainerCpuUtilization" -> new Range(-1, 1, "of-the-machine");
      case "GoodLocalDirsDiskUtilizationPerc", "GoodLogDirsDiskUtilizationPerc" ->
          diskUtilization();
      default -> null;
    };
  }

  private static Range inWholeGigabytes(Range megabytes) {
    return new Range(Math.floor(megabytes.low() / 1024), Math.ceil(megabytes.high() / 1024), "GB");
  }

  /** The node's figure dates from its last check of the disks, so it may be some points off. */
  private Range diskUtilization() {
    File disk = cluster.root.toFile();
    double used = 100 - 100.0 * disk.getUsableSpace() / disk.getTotalSpace();
    return new Range(used - 10, used + 10, "percent");
  }

  private void await(String url, String bean, String attribute, int value) throws Exception {
    Wait.until(
        attribute + " to be " + value,
        () -> only(url, bean).path(attribute).asInt(-1),
        found -> found == value);
  }

  private JsonNode only(String url, String name) throws Exception {
    return query(url, name).path(0);
  }

  private JsonNode query(String url, String pattern) throws Exception {
    String query = URLEncoder.encode(pattern, StandardCharsets.UTF_8);
    return json.readTree(Browser.get(url + "/jmx?qry=" + query).body()).get("beans");
  }

  private static Iterable<JsonNode> byName(JsonNode beans) {
    Map<String, JsonNode> sorted = new TreeMap<>();
    beans.forEach(bean -> sorted.put(bean.get("name").asText(), bean));
    sorted.keySet().removeIf(name -> name.contains(",user="));
    return sorted.values();
  }

  private String resourceManagerUrl() {
    return "http://" + cluster.configuration.get("yarn.resourcemanager.webapp.address");
  }

  private String nodeUrl() throws Exception {
    return "http://" + cluster.client.getNodeReports(NodeState.RUNNING).get(0).getHttpAddress();
  }
}
