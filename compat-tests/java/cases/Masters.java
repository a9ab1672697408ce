package cases;

import static harness.Records.ask;
import static harness.Records.show;

import harness.Application;
import harness.Case;
import harness.Master;
import harness.Records;
import harness.SimulatedNode;
import harness.Suite;
import harness.Wait;
import java.util.List;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateRequest;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.api.records.ResourceRequest;

/** The master's and the node's protocols, call by call, on simulated nodes. */
public final class Masters extends Suite {
  private static final String HOST = "127.0.1.1";

  private SimulatedNode node;
  private Application application;

  private Master unregistered() throws Exception {
    node = node(HOST, 8192, 8);
    application = application();
    return application.submitUnmanaged();
  }

  private static AllocateResponse allocateAs(Master master, int responseId, ResourceRequest... asks)
      throws Exception {
    return master.protocol.allocate(
        AllocateRequest.newBuilder().responseId(responseId).askList(List.of(asks)).build());
  }

  private Container running(Master master) throws Exception {
    Container container = master.obtain();
    node.run(container);
    node.heartbeat(0);
    return container;
  }

  private void seeEnd(String label, ContainerStatus end) {
    see(label, end.getState() + ", " + end.getExitStatus() + ", " + end.getDiagnostics());
  }

  @Case(alone = true)
  public void registration() throws Exception {
    Master master = unregistered();
    var response = master.register();
    see("maximum", show(response.getMaximumResourceCapability()));
    see("queue", response.getQueue());
    see("scheduled resources", response.getSchedulerResourceTypes());
    AllocateResponse first = master.heartbeat();
    see("first response id", first.getResponseId());
    see("nodes", first.getNumClusterNodes());
    see("priority", first.getApplicationPriority());
  }

  @Case(alone = true)
  public void callsBeforeRegistration() throws Exception {
    Master master = unregistered();
    seeOutcome("allocate", master::heartbeat);
    seeOutcome("finish", () -> master.finish(FinalApplicationStatus.SUCCEEDED, ""));
    seeOutcome("register", master::register);
    seeOutcome("allocate again", master::heartbeat);
  }

  @Case(alone = true)
  public void doubleRegistration() throws Exception {
    Master master = unregistered().registered();
    seeOutcome("second", master::register, "Application Master is already registered");
    seeOutcome("allocate", master::heartbeat);
  }

  @Case(alone = true)
  public void unmanagedMasterThatKeepsContainersRegistersAgain() throws Exception {
    node = node(HOST, 8192, 8);
    Application keeping = application();
    keeping.context.setKeepContainersAcrossApplicationAttempts(true);
    Master master = keeping.submitUnmanaged().registered();
    running(master);
    seeResult(
        "handed over",
        () ->
            master.register().getContainersFromPreviousAttempts().stream()
                .map(Container::getId)
                .toList());
  }

  @Case(alone = true)
  public void grant() throws Exception {
    Master master = unregistered().registered();
    ResourceRequest odd = ask(3, "*", 1000, 2);
    odd.setAllocationRequestId(42);
    odd.setCapability(Records.resource(1000, 3));
    List<Container> granted = master.obtain(2, odd);
    Container first = granted.get(0);
    see("ids", granted.stream().map(Container::getId).sorted().toList());
    see("size, rounded, with vcores not scheduled", show(first.getResource()));
    see("priority and request id", first.getPriority() + ", " + first.getAllocationRequestId());
    see("node", first.getNodeId().getHost() + " port " + first.getNodeId().getPort());
    see("web port", first.getNodeHttpAddress().split(":")[1]);
    see("execution type and version", first.getExecutionType() + ", " + first.getVersion());
    see(
        "token kinds",
        first.getContainerToken().getKind() + ", " + master.nodeTokens.get(node.id).getKind());
    master.nodeTokens.clear();
    see(
        "a request for nothing gets",
        show(master.obtain(1, ask(4, "*", 0, 1)).get(0).getResource()));
    see("node tokens sent again", master.nodeTokens.size());
  }

  @Case(alone = true)
  public void replayedAllocate() throws Exception {
    Master master = unregistered().registered();
    Container container = master.obtain();
    for (String label : List.of("replay", "second replay")) {
      AllocateResponse replay = allocateAs(master, master.responseId - 1, ask(7, "*", 128, 5));
      see(label + " has the same id", replay.getResponseId() == master.responseId);
      see(
          label + " has the same grant",
          replay.getAllocatedContainers().equals(List.of(container)));
      see(label + " has node tokens", replay.getNMTokens().size());
    }
    Thread.sleep(1000);
    master.heartbeat();
    see("granted in all, since a replay's asks are ignored", master.granted.size());
  }

  @Case(alone = true)
  public void outOfOrderAllocate() throws Exception {
    Master master = unregistered().registered();
    for (int call = 0; call < 3; call++) {
      master.heartbeat();
    }
    seeOutcome(
        "two behind",
        () -> allocateAs(master, 1),
        "Invalid responseId",
        "expect responseId to be 3 but get 1");
    seeOutcome("ahead", () -> allocateAs(master, 4));
    see("the right id still works", master.heartbeat().getResponseId());
  }

  @Case(alone = true)
  public void requestsBeyondTheMaximum() throws Exception {
    Master master = unregistered().registered();
    ResourceRequest manyCores = ask(1, "*", 128, 1);
    manyCores.setCapability(Records.resource(128, 5));
    seeOutcome(
        "memory",
        () -> master.ask(ask(1, "*", 8193, 1)),
        "Invalid resource request",
        "greater than maximum allowed allocation");
    seeOutcome("vcores", () -> master.ask(manyCores), "Invalid resource request");
    seeOutcome("negative memory", () -> master.ask(ask(1, "*", -1, 1)), "Invalid resource request");
    see("a good request afterwards", show(master.obtain().getResource()));

    Application large = application();
    large.context.setResource(Records.resource(8193, 1));
    seeOutcome("a master that large", large::submit, "Invalid resource request");
    seeOutcome("its report", large::report);
    Application unsized = application();
    unsized.context.setResource(null);
    seeOutcome("a master of no size", unsized::submit, "no resources requested");
  }

  @Case(alone = true)
  public void release() throws Exception {
    Master master = unregistered().registered();
    ContainerId unlaunched = master.obtain().getId();
    ContainerId launched = running(master).getId();
    master.release(unlaunched, launched);
    seeEnd("unlaunched", master.awaitEnd(unlaunched));
    seeEnd("running", master.awaitEnd(launched));
    seeOutcome(
        "waiting for the node to be told",
        () -> Wait.until("it", () -> node.wasToldToStop(launched)));
    master.completed.clear();
    seeOutcome("releasing again", () -> master.release(launched));
    seeOutcome(
        "releasing one never granted",
        () -> master.release(ContainerId.newContainerId(master.attempt, 99)));
    Thread.sleep(500);
    master.heartbeat();
    see("ends reported again", master.completed.size());
  }

  @Case(alone = true)
  public void releaseOfAnotherApplicationsContainer() throws Exception {
    ContainerId others = running(unregistered().registered()).getId();
    Master intruder = applicationOf("mallory").submitUnmanaged().registered();
    seeOutcome("release", () -> intruder.release(others), "Cannot release container");
    see("the container", cluster.client.getContainerReport(others).getContainerState());
  }

  @Case(alone = true)
  public void callsAfterUnregistering() throws Exception {
    Master master = unregistered().registered();
    ContainerId left = running(master).getId();
    master.finish(FinalApplicationStatus.SUCCEEDED, "");
    application.awaitEnd();
    seeOutcome(
        "waiting for the node to be told",
        () ->
            Wait.until(
                "it", () -> node.wasToldToStop(left) && node.wasToldToForget(application.id)));
    seeOutcome("finish again", () -> master.finish(FinalApplicationStatus.FAILED, ""));
    seeOutcome("allocate", master::heartbeat);
    see("final status", application.report().getFinalApplicationStatus());
  }

  @Case(alone = true)
  public void nodeReportsAnEnd() throws Exception {
    Master master = unregistered().registered();
    ContainerId container = running(master).getId();
    see("node's use", show(node.await(NodeState.RUNNING).getUsed()));
    node.end(container, 3, "out of wool");
    seeEnd("end", master.awaitEnd(container));
    see("node's use afterwards", show(node.await(NodeState.RUNNING).getUsed()));
  }

  @Case(alone = true)
  public void nodeHeartbeatsOutOfOrder() throws Exception {
    node = node(HOST, 8192, 8);
    node.fallSilent();
    node.heartbeat(0);
    int last = node.heartbeat(0).getResponseId();
    see("a replay has the same id", node.heartbeat(1).getResponseId() == last);
    see("interval", node.heartbeat(0).getNextHeartBeatInterval());
    see("two behind", node.heartbeat(2).getNodeAction());
    SimulatedNode stranger = new SimulatedNode(cluster, "127.0.1.9", Records.resource(1024, 1));
    see("never registered", stranger.heartbeat(0).getNodeAction());
    SimulatedNode tiny = new SimulatedNode(cluster, "127.0.1.8", Records.resource(64, 1));
    see("smaller than the minimum allocation", tiny.register().getNodeAction());
  }

  @Case(alone = true)
  public void nodeTurnsUnhealthyAndRecovers() throws Exception {
    Master master = unregistered().registered();
    ContainerId container = running(master).getId();
    node.setHealth(false, "disk on fire");
    see("report", node.await(NodeState.UNHEALTHY).getHealthReport());
    seeEnd("its container", master.awaitEnd(container));
    master.heartbeatUntil("word of the node", () -> !master.updatedNodes.isEmpty());
    see(
        "the master is told",
        master.updatedNodes.get(0).getNodeState()
            + ", "
            + master.updatedNodes.get(0).getNodeUpdateType());
    node.setHealth(true, "");
    see("grants again on", master.obtain().getNodeId().getHost());
  }

  @Case(alone = true)
  public void nodeUnregisters() throws Exception {
    Master master = unregistered().registered();
    ContainerId container = running(master).getId();
    node.unregister();
    see("state", node.await(NodeState.SHUTDOWN).getNodeState());
    seeEnd("its container", master.awaitEnd(container));
    see("nodes", master.heartbeat().getNumClusterNodes());
  }
}
