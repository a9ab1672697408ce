package cases;

import harness.ApplicationMaster;
import harness.Case;
import harness.Records;
import harness.Suite;
import harness.Wait;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.shaded.com.fasterxml.jackson.databind.JsonNode;
import org.apache.hadoop.shaded.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateRequest;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import recovery.Daemon;
import recovery.Deployment;

/** Who gets containers under each policy, on live daemons and in {@code spinnery simulate}. */
public final class Policies extends Suite {
  private static final String JOB =
      """
      [[jobs]]
      queue = "%s"
      tasks = 300
      memory-mb = %d
      duration-s = 5
      submit-s = %d
      """;

  private Deployment site;
  private Daemon resourceManager;
  private String node;

  /** Starts a ResourceManager with two queues, a and b, which each may use all of one node. */
  private void start(int vcores, int gigabytes, String... ordering) throws Exception {
    site = closedAtEnd(new Deployment(cluster, scratch));
    site.set(
        "yarn.nodemanager.resource.cpu-vcores = " + vcores,
        "yarn.nodemanager.resource.memory-mb = " + gigabytes * 1024);
    node = "nodes = [{ vcores = %d, memory-mb = %d }]\n".formatted(vcores, gigabytes * 1024);
    site.setQueues(
        "resource-calculator = org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
        "root.queues = a,b",
        "root.a.capacity = 50",
        "root.b.capacity = 50",
        "root.a.user-limit-factor = -1",
        "root.b.user-limit-factor = -1");
    site.setQueues(ordering);
    cluster = site.enter();
    resourceManager = site.resourceManager();
  }

  private ApplicationMaster asking(String queue, int gigabytes) throws Exception {
    var application = application();
    application.context.setQueue(queue);
    ApplicationMaster am = application.submitUnmanaged().registered();
    am.ask(Records.ask(1, ResourceRequest.ANY, gigabytes * 1024, 300));
    return am;
  }

  /**
   * Counts the ApplicationMaster's containers. One call is enough, since the scheduler places all
   * it can before it answers.
   */
  private static int granted(ApplicationMaster am) throws Exception {
    am.heartbeat();
    return am.granted.size();
  }

  /** How many containers of each queue start at {@code second}, on the same queue files. */
  private String simulated(String jobs, int second) throws Exception {
    Path file =
        Files.writeString(scratch.resolve("scenario.toml"), "config = \"conf\"\n" + node + jobs);
    List<String> queues = new ArrayList<>();
    for (JsonNode container : json("simulate", file.toString(), "--json").get("containers")) {
      if (container.get("start_s").asDouble() == second) {
        queues.add(container.get("queue").asText());
      }
    }
    long first = queues.stream().filter("root.a"::equals).count();
    return first + " and " + (queues.size() - first);
  }

  private JsonNode json(String... arguments) throws Exception {
    return new ObjectMapper().readTree(site.spinnery(arguments));
  }

  /** Records how a job that needs much memory and one that needs little share an empty cluster. */
  private ApplicationMaster pack(String... ordering) throws Exception {
    start(200, 1000, ordering);
    ApplicationMaster a = asking("a", 6);
    ApplicationMaster b = asking("b", 2);
    site.nodeManager();
    // FLEX places nothing until its first dry runs, on other threads, have ended.
    int first = Wait.until("a grant", () -> granted(a), count -> count > 0);
    see("live", first + " and " + granted(b));
    see("simulated", simulated(JOB.formatted("a", 6144, 0) + JOB.formatted("b", 2048, 0), 0));
    return b;
  }

  @Case(spinneryOnly = true)
  public void packingWithoutAPolicy() throws Exception {
    pack();
    see("the command says", site.spinnery("policy"));
  }

  @Case(spinneryOnly = true)
  public void packingUnderQknober() throws Exception {
    pack("root.ordering-policy = qknober", "root.ordering-policy.qknober.knob = 0.75");
    seePhrases(
        "the command says",
        site.spinnery("policy", "root"),
        "at most \\S+ \\(theta\\)",
        "From a knob of \\S+");
  }

  @Case(spinneryOnly = true)
  public void packingUnderFlex() throws Exception {
    pack("root.ordering-policy = flex", "root.ordering-policy.flex.max-loss = 0.2");
    JsonNode decision = json("policy", "--json", "--decisions", "1000").get("decisions").get(0);
    see(
        "first decision",
        decision.get("chosen").asText() + ", of " + decision.get("predictions").size());
  }

  /** Records how the queues share the cluster after b has had it to itself for five seconds. */
  private ApplicationMaster lend(String... ordering) throws Exception {
    start(100, 100, ordering);
    site.nodeManager();
    ApplicationMaster b = asking("b", 1);
    int borrowed = granted(b);
    Thread.sleep(5000);
    ApplicationMaster a = asking("a", 1);
    var all = b.granted.stream().map(Container::getId).toList();
    b.allocate(AllocateRequest.newBuilder().releaseList(all).build());
    see("live", granted(a) + " and " + (granted(b) - borrowed));
    see("simulated", simulated(JOB.formatted("a", 1024, 5) + JOB.formatted("b", 1024, 0), 5));
    return b;
  }

  @Case(spinneryOnly = true)
  public void lendingWithoutAPolicy() throws Exception {
    lend();
  }

  @Case(spinneryOnly = true)
  public void lendingUnderMryarn() throws Exception {
    lend("root.ordering-policy = mryarn", "root.ordering-policy.mryarn.quantum = 1s");
  }

  @Case(spinneryOnly = true)
  public void ledgerOutlivesRefreshAndRestarts() throws Exception {
    start(100, 100, "root.ordering-policy = mryarn", "root.ordering-policy.mryarn.half-life = -1");
    site.nodeManager();
    ApplicationMaster b = asking("b", 1);
    Wait.until("b to borrow", this::usedByB, used -> used > 2);
    cluster.client.killApplication(b.attempt.getApplicationId());
    double used = usedByB();
    seePhrases("the command says", site.spinnery("policy"), "root: mryarn", "2.00  has borrowed");

    site.setQueues("root.ordering-policy.mryarn.floor = 0.5");
    see("refresh", site.rmadmin("-refreshQueues"));
    see("is the same after that", usedByB() == used);
    resourceManager.stop();
    resourceManager.start();
    see("after a stop", usedByB() == used);
    resourceManager.kill();
    resourceManager.start();
    see("after a crash", usedByB() == used);
  }

  private double usedByB() throws Exception {
    for (JsonNode line : json("policy", "--json", "root").get("queues").get(0).get("ledger")) {
      if (line.get("name").asText().equals("root.b")) {
        return line.get("used").asDouble();
      }
    }
    return 0;
  }
}
