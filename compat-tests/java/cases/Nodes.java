package cases;

import static harness.Records.show;
import static java.nio.charset.StandardCharsets.UTF_8;

import harness.ApplicationMaster;
import harness.Case;
import harness.Cluster;
import harness.ContainerSuite;
import harness.OwnDaemon;
import harness.Records;
import harness.SimulatedNode;
import harness.Wait;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.FutureTask;
import org.apache.hadoop.util.ToolRunner;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.DecommissionType;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.NodeReport;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.api.records.PreemptionMessage;
import org.apache.hadoop.yarn.client.cli.RMAdminCLI;
import org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocol;
import org.apache.hadoop.yarn.server.api.protocolrecords.CheckForDecommissioningNodesRequest;
import org.apache.hadoop.yarn.server.api.protocolrecords.RefreshNodesRequest;
import org.apache.hadoop.yarn.server.api.protocolrecords.RefreshNodesResourcesRequest;

/** Node lists, decommissioning and node sizes, through Hadoop's own {@code rmadmin}. */
public final class Nodes extends ContainerSuite {
  private static final String NO_HOSTS = "<hosts/>";

  /** This case sorts first by name, so it runs before any other has changed the files. */
  @Case(alone = true)
  public void aHostExcludedAtTheStart() throws Exception {
    NodeReport listed =
        cluster.client.getNodeReports(NodeState.DECOMMISSIONED).stream()
            .filter(report -> report.getNodeId().getHost().equals("127.0.9.9"))
            .findAny()
            .orElseThrow();
    see("listed", listed.getNodeId() + " at " + listed.getHttpAddress());
    see("counted", cluster.client.getYarnClusterMetrics().getNumDecommissionedNodeManagers());
    var refusal = new SimulatedNode(cluster, "127.0.9.9", Records.resource(1024, 1)).register();
    see("registration", refusal.getNodeAction());
    seePhrases("why", refusal.getDiagnosticsMessage(), "Disallowed NodeManager from +127.0.9.9");

    exclude("");
    rmadmin("-refreshNodes");
    node("127.0.9.9", 1024, 1);
    see("listed once it is back", cluster.client.getNodeReports(NodeState.DECOMMISSIONED).size());
  }

  @Case(alone = true)
  public void atOnce() throws Exception {
    SimulatedNode node = node("127.0.1.1", 1024, 8);
    Container container = runOn(node);
    exclude("<host><name>127.0.1.1</name></host>");
    rmadmin("-refreshNodes");
    see("size", show(node.await(NodeState.DECOMMISSIONED).getCapability()));
    seeEnd("container", am().awaitEnd(container.getId()));
    seeNodeUpdate("AM", NodeState.DECOMMISSIONED);
    var response = node.heartbeat(0);
    see("heartbeat", response.getNodeAction() + " " + response.getDiagnosticsMessage());
  }

  @Case(alone = true)
  public void takenOffTheIncludeList() throws Exception {
    SimulatedNode kept = node("127.0.2.1", 1024, 8);
    SimulatedNode dropped = node("127.0.2.2", 1024, 8);
    write("include", "# Workers\n127.0.2.1\t127.0.2.3 # 127.0.2.2\n", "");
    rmadmin("-refreshNodes");
    seeNode("dropped", dropped.await(NodeState.SHUTDOWN));
    see("its heartbeat", dropped.heartbeat(0).getNodeAction());
    see("its registration", dropped.register().getNodeAction());
    see("the other's heartbeat", kept.heartbeat(0).getNodeAction());
  }

  @Case(alone = true)
  public void gracefulWaitsForContainersAndApplications() throws Exception {
    SimulatedNode node = node("127.0.3.1", 1024, 8);
    Container container = runOn(node);
    exclude("<host><name>127.0.3.1</name></host>");
    rmadmin("-refreshNodes -g 900 -server");
    seeNode("while it runs a container", awaitSize(node, NodeState.DECOMMISSIONING, 128));
    seeNodeUpdate("AM", NodeState.DECOMMISSIONING);
    see("draining", admin().checkForDecommissioningNodes(check()).getDecommissioningNodes());

    node.end(container.getId(), 0, "");
    seeEnd("container", am().awaitEnd(container.getId()));
    seeNode("while it may hold shuffle data", awaitSize(node, NodeState.DECOMMISSIONING, 0));
    SimulatedNode other = node("127.0.3.2", 1024, 8);
    see("next container", runOn(other).getNodeId());
    see("heartbeat", node.heartbeat(0).getNodeAction());

    am().finish(FinalApplicationStatus.SUCCEEDED, "");
    node.await(NodeState.DECOMMISSIONED);
    see("heartbeat at the end", node.heartbeat(0).getNodeAction());
  }

  @Case(alone = true)
  public void gracefulTimeouts() throws Exception {
    SimulatedNode node = node("127.0.4.1", 1024, 8);
    Container container = runOn(node);
    exclude("<host><name>127.0.4.1</name></host>");
    rmadmin("-refreshNodes -g -server");
    see(
        "with none on the command line",
        node.await(NodeState.DECOMMISSIONING).getDecommissioningTimeout());
    admin().refreshNodes(RefreshNodesRequest.newInstance(DecommissionType.GRACEFUL));
    awaitTimeout("with none in the call", node, null);
    exclude("<host><name>127.0.4.9, 127.0.4.1</name><timeout>700</timeout></host>");
    rmadmin("-refreshNodes -g 1 -server");
    awaitTimeout("with one in the file", node, 3600);

    exclude("<host><name>127.0.4.1</name></host>");
    rmadmin("-refreshNodes -graceful 2 -server");
    node.await(NodeState.DECOMMISSIONED);
    seeEnd("container", am().awaitEnd(container.getId()));
  }

  @Case(alone = true)
  public void gracefulWithTheClientWaiting() throws Exception {
    SimulatedNode node = node("127.0.5.1", 1024, 8);
    runOn(node);
    exclude("<host><name>127.0.5.1</name></host>");
    ByteArrayOutputStream output = new ByteArrayOutputStream();
    var command = new FutureTask<>(() -> run("-refreshNodes -g 600 -client", output));
    new Thread(command).start();
    Wait.until(
        "the command to report that it waits", () -> output.toString(UTF_8).contains("still"));
    am().finish(FinalApplicationStatus.SUCCEEDED, "");
    see("exit status", command.get());
    seePhrases(
        "output",
        output.toString(UTF_8),
        "Nodes '.*' are still decommissioning",
        "Graceful decommissioning completed");
    see("state", node.await(NodeState.DECOMMISSIONED).getNodeState());
  }

  @Case(alone = true)
  public void recommissionedAndThenForced() throws Exception {
    SimulatedNode node = node("127.0.6.1", 1024, 8);
    Container container = runOn(node);
    exclude("<host><name>127.0.6.1</name></host>");
    rmadmin("-refreshNodes -g -1 -server");
    awaitSize(node, NodeState.DECOMMISSIONING, 128);
    seeNodeUpdate("AM, at first", NodeState.DECOMMISSIONING);

    exclude("");
    rmadmin("-refreshNodes");
    see("size again", show(awaitSize(node, NodeState.RUNNING, 1024).getCapability()));
    seeNodeUpdate("AM, then", NodeState.RUNNING);
    see("next container", runOn(node).getNodeId());

    exclude("<host><name>127.0.6.1</name></host>");
    rmadmin("-refreshNodes -g -1 -server");
    node.await(NodeState.DECOMMISSIONING);
    admin().refreshNodes(RefreshNodesRequest.newInstance(DecommissionType.FORCEFUL));
    node.await(NodeState.DECOMMISSIONED);
    seeEnd("container", am().awaitEnd(container.getId()));
  }

  @Case(alone = true)
  public void aRealNodeManagerShutsDown() throws Exception {
    OwnDaemon daemon = closedAtEnd(OwnDaemon.start(cluster, "nodemanager", "node1"));
    Wait.until("the node", Duration.ofMinutes(4), cluster::runningNodes, count -> count == 1);
    Task task = task("echo $$; exec sleep 600").start();
    String process = task.awaitLine();
    exclude("<host><name>127.0.0.1</name></host>");
    rmadmin("-refreshNodes");
    see("exit status", daemon.awaitExit());
    see("its container outlives it", isAlive(process));

    OwnDaemon refused = closedAtEnd(OwnDaemon.start(cluster, "nodemanager", "node2"));
    see("fails to start again", refused.awaitExit() != 0);
    seePhrases("why", refused.log(), "Disallowed NodeManager from");
  }

  @Case(alone = true)
  public void updateNodeResource() throws Exception {
    SimulatedNode node = node("127.0.7.1", 1024, 8);
    Container older = runOn(node);
    Container newer = runOn(node);
    node.stopHeartbeats();
    rmadmin("-updateNodeResource " + node.id + " 128 2");
    seeNode("without a timeout", awaitSize(node, NodeState.RUNNING, 128));
    see("the node is notified", show(node.heartbeat(0).getResource()));
    see("the next heartbeat", show(node.heartbeat(0).getResource()));

    rmadmin("-updateNodeResource " + node.id + " 128 3 600000");
    PreemptionMessage warning =
        Wait.until(
            "a warning", () -> am().heartbeat().getPreemptionMessage(), sent -> sent != null);
    see(
        "warned",
        warning.getContract().getContainers().stream()
            .map(container -> container.getId())
            .toList());
    rmadmin("-updateNodeResource " + node.id + " 128 4 0");
    seeEnd("the newer container", am().awaitEnd(newer.getId()));
    see("the older has ended", am().completed.containsKey(older.getId()));
    ByteArrayOutputStream output = new ByteArrayOutputStream();
    see("an unknown node", run("-updateNodeResource 127.0.7.2:1 128 2", output));
    seePhrases("why", output.toString(UTF_8), "an unrecognized node: 127.0.7.2:1");
  }

  @Case(alone = true)
  public void refreshNodesResources() throws Exception {
    SimulatedNode node = node("127.0.8.1", 1024, 8);
    String property = "<property><name>yarn.resource.dynamic.%s</name><value>%s</value></property>";
    String sizes =
        property.formatted("nodes", node.id)
            + property.formatted(node.id + ".memory", 4096)
            + property.formatted(node.id + ".vcores", 3);
    String file = "<configuration>" + sizes + "</configuration>";
    write("dynamic-resources.xml", file, "<configuration/>");
    node.stopHeartbeats();
    rmadmin("-refreshNodesResources");
    seeNode("report", awaitSize(node, NodeState.RUNNING, 4096));
    see("the node is notified", show(node.heartbeat(0).getResource()));

    node.unregister();
    node.await(NodeState.SHUTDOWN);
    seeOutcome(
        "while it is away",
        () -> admin().refreshNodesResources(RefreshNodesResourcesRequest.newInstance()),
        "an unrecognized node");
    node.register();
    seeNode("once it is back", node.await(NodeState.RUNNING));
    see("the node is notified again", show(node.heartbeat(0).getResource()));
  }

  /** Obtains a container, and returns once the node has reported it as running. */
  private Container runOn(SimulatedNode node) throws Exception {
    ApplicationMaster am = am();
    Container container = am.obtain();
    node.run(container);
    Container later = am.obtain();
    node.end(later.getId(), 0, "");
    am.awaitEnd(later.getId());
    return container;
  }

  private void exclude(String hosts) throws Exception {
    write("exclude.xml", "<hosts>" + hosts + "</hosts>", NO_HOSTS);
  }

  /** Writes a file of the configuration directory, for as long as the case lasts. */
  private void write(String name, String text, String afterwards) throws Exception {
    Path file = cluster.root.resolve("conf").resolve(name);
    Files.writeString(file, text);
    AutoCloseable restore =
        () -> {
          Files.writeString(file, afterwards);
          admin().refreshNodes(RefreshNodesRequest.newInstance(DecommissionType.NORMAL));
        };
    closedAtEnd(restore);
  }

  private ResourceManagerAdministrationProtocol admin() {
    return cluster.connect(
        ResourceManagerAdministrationProtocol.class,
        cluster.address("admin.address"),
        Cluster.USER);
  }

  private static CheckForDecommissioningNodesRequest check() {
    return CheckForDecommissioningNodesRequest.newInstance();
  }

  private void rmadmin(String arguments) throws Exception {
    ByteArrayOutputStream output = new ByteArrayOutputStream();
    if (run(arguments, output) != 0) {
      throw new IllegalStateException("rmadmin " + arguments + ": " + output.toString(UTF_8));
    }
  }

  /**
   * Runs rmadmin. It prints to the JVM's standard streams, which only a case that runs alone may
   * replace.
   */
  private int run(String arguments, ByteArrayOutputStream output) throws Exception {
    List<PrintStream> own = List.of(System.out, System.err);
    System.setOut(new PrintStream(output, true, UTF_8));
    System.setErr(System.out);
    try {
      return ToolRunner.run(new RMAdminCLI(cluster.configuration), arguments.split(" "));
    } finally {
      System.setOut(own.get(0));
      System.setErr(own.get(1));
    }
  }

  private NodeReport awaitSize(SimulatedNode node, NodeState state, long memoryMb)
      throws Exception {
    return Wait.until(
        node.id + " to have " + memoryMb + " MB",
        () -> node.await(state),
        report -> report.getCapability().getMemorySize() == memoryMb);
  }

  private void awaitTimeout(String label, SimulatedNode node, Integer earlier) throws Exception {
    see(
        label,
        Wait.until(
            "another timeout",
            () -> node.await(NodeState.DECOMMISSIONING).getDecommissioningTimeout(),
            timeout -> timeout != null && !timeout.equals(earlier)));
  }

  private void seeNode(String label, NodeReport node) {
    see(
        label,
        "%s, %s, %d containers, timeout %s"
            .formatted(
                node.getNodeState(),
                show(node.getCapability()),
                node.getNumContainers(),
                node.getDecommissioningTimeout()));
  }

  private void seeEnd(String label, ContainerStatus end) {
    see(label, end.getExitStatus() + " " + end.getDiagnostics());
  }

  /** Waits until an allocate response reports a node in this state, and records it. */
  private void seeNodeUpdate(String label, NodeState state) throws Exception {
    ApplicationMaster am = am();
    am.heartbeatUntil(
        "the update of a node that is " + state,
        () -> {
          am.updatedNodes.removeIf(node -> node.getNodeState() != state);
          return !am.updatedNodes.isEmpty();
        });
    NodeReport node = am.updatedNodes.get(am.updatedNodes.size() - 1);
    am.updatedNodes.clear();
    see(label, node.getNodeId() + " " + node.getNodeUpdateType());
  }
}
