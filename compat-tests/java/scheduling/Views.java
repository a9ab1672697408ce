package scheduling;

import static java.util.stream.Collectors.joining;

import java.util.List;
import java.util.Map;
import java.util.SortedMap;
import java.util.SortedSet;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.function.BiFunction;
import org.apache.hadoop.yarn.api.protocolrecords.GetClusterNodeLabelsRequest;
import org.apache.hadoop.yarn.api.protocolrecords.GetClusterNodesRequest;
import org.apache.hadoop.yarn.api.protocolrecords.GetQueueInfoRequest;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.NodeReport;
import org.apache.hadoop.yarn.api.records.QueueInfo;

/**
 * What {@code see} can show of a settled cluster. A count written {@code ~60} may be off by one
 * container; none at all is always exact.
 */
final class Views {
  private final Testbed testbed;
  private final SortedMap<String, Long> counts = new TreeMap<>();

  private Views(Testbed testbed) {
    this.testbed = testbed;
  }

  static String show(Testbed testbed, String view) throws Exception {
    Views views = new Views(testbed);
    switch (view) {
      case "states" -> {
        return views.states();
      }
      case "labels" -> {
        return views.labels();
      }
      case "exits" -> {
        return views.ends((job, id) -> "with status " + job.ended.get(id));
      }
      case "warnings" -> {
        return views.ends(
            (job, id) -> job.warned.contains(id) ? "after a warning" : "without a warning");
      }
      case "steady-shares" -> views.steadyShares(views.queueTree());
      default -> {
        for (var named : testbed.jobs.entrySet()) {
          for (Job job : named.getValue()) {
            views.count(view, named.getKey(), job);
          }
        }
      }
    }
    return views.counts.isEmpty()
        ? "none"
        : views.counts.entrySet().stream()
            .map(count -> count.getKey() + (count.getValue() == 0 ? " 0" : " ~" + count.getValue()))
            .collect(joining(", "));
  }

  /**
   * The containers that the ResourceManager reports, which must be those that the ApplicationMaster
   * knows.
   */
  static int containersOf(Job job, ApplicationReport report) {
    if (report.getFinishTime() > 0) {
      return 0;
    }
    int reported = report.getApplicationResourceUsageReport().getNumUsedContainers();
    int known = job.held.size() + (job.managed ? Math.min(1, job.granted) : 0);
    if (reported != known) {
      throw new IllegalStateException(
          job.id + " is reported with " + reported + " containers, but has " + known);
    }
    return reported;
  }

  private void count(String view, String name, Job job) throws Exception {
    switch (view) {
      case "users" -> {
        ApplicationReport report = job.report();
        add(report.getQueue() + " " + report.getUser(), containersOf(job, report));
      }
      case "applications" -> add(name, containersOf(job, job.report()));
      case "sizes" -> job.held.values().forEach(container -> add(name + " " + size(container), 1));
      case "hosts" ->
          job.held
              .values()
              .forEach(container -> add(name + " on " + container.getNodeId().getHost(), 1));
      case "racks" -> {
        Map<NodeId, NodeReport> nodes = nodeReports();
        job.held
            .values()
            .forEach(
                container ->
                    add(name + " in " + nodes.get(container.getNodeId()).getRackName(), 1));
      }
      case "partitions" -> {
        Map<NodeId, NodeReport> nodes = nodeReports();
        job.held
            .values()
            .forEach(
                container ->
                    add(name + " on " + nodes.get(container.getNodeId()).getNodeLabels(), 1));
      }
      case "headroom" -> add(name, job.headroom.getMemorySize() / 1024);
      default -> throw new IllegalArgumentException("there is no view of " + view);
    }
  }

  private static String size(Container container) {
    return "of "
        + container.getResource().getMemorySize()
        + " MB and "
        + container.getResource().getVirtualCores()
        + " vcores";
  }

  private void add(String key, long count) {
    counts.merge(key, count, Long::sum);
  }

  private Map<NodeId, NodeReport> nodeReports() throws Exception {
    Map<NodeId, NodeReport> nodes = new TreeMap<>();
    testbed
        .clients
        .of(Clients.OPERATOR)
        .getClusterNodes(GetClusterNodesRequest.newInstance())
        .getNodeReports()
        .forEach(node -> nodes.put(node.getNodeId(), node));
    return nodes;
  }

  private QueueInfo queueTree() throws Exception {
    return testbed
        .clients
        .of(Clients.OPERATOR)
        .getQueueInfo(GetQueueInfoRequest.newInstance("root", false, true, true))
        .getQueueInfo();
  }

  private void steadyShares(QueueInfo queue) {
    add(queue.getQueueName(), queue.getSteadyFairShareMemory() / 1024);
    queue.getChildQueues().forEach(this::steadyShares);
  }

  /** How containers ended, but not how many: Apache YARN preempts more when it is short of CPU. */
  private String ends(BiFunction<Job, ContainerId, String> how) {
    SortedSet<String> ends = new TreeSet<>();
    testbed.jobs.forEach(
        (name, jobs) ->
            jobs.forEach(
                job ->
                    job.ended.keySet().forEach(id -> ends.add(name + " " + how.apply(job, id)))));
    return ends.toString();
  }

  private String states() throws Exception {
    SortedMap<String, Integer> states = new TreeMap<>();
    for (var named : testbed.jobs.entrySet()) {
      for (Job job : named.getValue()) {
        states.merge(
            named.getKey() + " " + job.report().getYarnApplicationState(), 1, Integer::sum);
      }
    }
    return states.toString();
  }

  private String labels() throws Exception {
    List<String> labels =
        testbed
            .clients
            .of(Clients.OPERATOR)
            .getClusterNodeLabels(GetClusterNodeLabelsRequest.newInstance())
            .getNodeLabelList()
            .stream()
            .map(label -> label.getName() + (label.isExclusive() ? "" : " (shared)"))
            .toList();
    Map<String, Object> hosts = new TreeMap<>();
    nodeReports().forEach((id, node) -> hosts.put(id.getHost(), node.getNodeLabels()));
    return new TreeSet<>(labels) + " on " + hosts;
  }
}
