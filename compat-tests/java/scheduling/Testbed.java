package scheduling;

import harness.ApplicationMaster;
import harness.Cluster;
import harness.SimulatedNode;
import harness.Wait;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeoutException;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.yarn.api.protocolrecords.GetApplicationAttemptReportRequest;
import org.apache.hadoop.yarn.api.records.ApplicationAttemptId;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.YarnApplicationAttemptState;

/**
 * A ResourceManager with the nodes and applications of one scenario.
 *
 * <p>One thread drives them all, in rounds: every node heartbeats, then every ApplicationMaster
 * (AM). Settling is counted in rounds in which nothing changes, so a busy machine makes it slower
 * but not less reliable.
 */
final class Testbed implements AutoCloseable {
  /**
   * A node reports its reaction to one round in the next, and the AMs learn of it in the one after.
   */
  private static final int ROUNDS_TO_DRAIN = 3;

  /**
   * This exceeds the offers that a request may decline for locality, which are as many as there are
   * nodes.
   */
  private static final int ROUNDS_TO_SETTLE = 12;

  final Cluster cluster;
  final Clients clients;

  /** The applications by their name in the scenario. Copies share one name. */
  final Map<String, List<Job>> jobs = new LinkedHashMap<>();

  final Map<NodeId, SimulatedNode> nodes = new LinkedHashMap<>();

  /** How long nothing must have happened. It has to exceed the timers that the scenario uses. */
  Duration quiet = Duration.ofMillis(150);

  boolean nodesHeartbeat = true;

  private final Daemon daemon;
  private final List<Launcher> launchers = new ArrayList<>();

  Testbed(Site site) throws Exception {
    cluster = site.enter();
    if (site.hasResourceTypes()) {
      Daemon.declareResourceTypes(cluster.configuration);
    }
    clients = new Clients(cluster);
    daemon = Daemon.start(cluster, site);
  }

  List<Job> named(String name) {
    if (!jobs.containsKey(name)) {
      throw new IllegalArgumentException("no application is named " + name);
    }
    return jobs.get(name);
  }

  List<Job> allJobs() {
    return jobs.values().stream().flatMap(List::stream).toList();
  }

  void addNode(NodeId id, Resource capacity) throws Exception {
    nodes.put(id, new SimulatedNode(cluster, id, capacity));
    nodes.get(id).register();
  }

  /** Adds a node on which managed AMs can be launched. */
  void addLaunchingNode(Resource capacity) throws Exception {
    Launcher launcher = new Launcher(cluster);
    launchers.add(launcher);
    SimulatedNode node = new SimulatedNode(cluster, launcher.node, capacity);
    nodes.put(node.id, node);
    launcher.start(node.register().getNMTokenMasterKey());
  }

  void catchUp() throws Exception {
    daemon.catchUp();
  }

  void register(Job job, Token<?> token) throws Exception {
    ApplicationAttemptId attempt = ApplicationAttemptId.newInstance(job.id, 1);
    var request = GetApplicationAttemptReportRequest.newInstance(attempt);
    // Apache YARN mishandles an AM that registers before its launch has been noted.
    Wait.until(
        attempt + " to be launched",
        () ->
            job.owner
                .getApplicationAttemptReport(request)
                .getApplicationAttemptReport()
                .getYarnApplicationAttemptState(),
        state -> state.compareTo(YarnApplicationAttemptState.LAUNCHED) >= 0);
    job.am = new ApplicationMaster(cluster, attempt, token).registered();
  }

  void start(List<Container> containers) {
    containers.forEach(container -> nodes.get(container.getNodeId()).run(container));
  }

  void heartbeatNodes() throws Exception {
    for (SimulatedNode node : nodes.values()) {
      node.heartbeat(0);
      daemon.catchUp();
    }
  }

  /** Returns a number that stays the same for as long as nothing happens. */
  private long round() throws Exception {
    daemon.catchUp();
    if (nodesHeartbeat) {
      heartbeatNodes();
    }
    long progress = 0;
    for (Job job : allJobs()) {
      if (job.managed && job.am == null) {
        noteLaunch(job);
      }
      if (job.am != null) {
        start(job.heartbeat());
      }
      progress += job.progress();
    }
    return progress;
  }

  /** Notes an AM's container once it is granted, and registers if there is anything to ask for. */
  private void noteLaunch(Job job) throws Exception {
    if (job.granted == 0
        && job.report().getApplicationResourceUsageReport().getNumUsedContainers() > 0) {
      job.granted = 1;
      if (!job.unsentAsks.isEmpty()) {
        register(
            job,
            Wait.until(
                "the launch of " + job.id, () -> launchedToken(job), token -> token != null));
      }
    }
  }

  private Token<?> launchedToken(Job job) {
    for (Launcher launcher : launchers) {
      if (launcher.amTokens.containsKey(job.id)) {
        return launcher.amTokens.get(job.id);
      }
    }
    return null;
  }

  /** Lets the scheduler do what it can without waiting for a timer. */
  void drain() throws Exception {
    runUntilQuiet(nodes.isEmpty() ? 0 : ROUNDS_TO_DRAIN, Duration.ZERO);
  }

  void settle() throws Exception {
    runUntilQuiet(ROUNDS_TO_SETTLE, quiet);
  }

  void runUntilQuiet(int rounds, Duration time) throws Exception {
    long start = System.nanoTime();
    long lastChange = start;
    long progress = round();
    for (int quietRounds = 0;
        quietRounds < rounds || System.nanoTime() - lastChange < time.toNanos(); ) {
      if (quietRounds > 0) {
        Thread.sleep(time.toMillis() / (2 * ROUNDS_TO_SETTLE));
      }
      long now = round();
      if (now == progress) {
        quietRounds++;
      } else {
        progress = now;
        quietRounds = 0;
        lastChange = System.nanoTime();
        if (lastChange - start > Wait.LIMIT.toNanos()) {
          throw new TimeoutException("the allocations do not settle");
        }
      }
    }
  }

  @Override
  public void close() throws IOException {
    daemon.close();
    launchers.forEach(Launcher::close);
  }
}
