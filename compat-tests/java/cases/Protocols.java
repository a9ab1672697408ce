package cases;

import static harness.Records.ask;
import static harness.Records.show;

import harness.Application;
import harness.ApplicationMaster;
import harness.Case;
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

/**
 * The protocols by which ApplicationMasters and nodes talk to the ResourceManager, call by call, on
 * simulated nodes.
 */
public final class Protocols extends Suite {
  private static final String HOST = "127.0.1.1";

  private SimulatedNode node;
  private Application application;

  private ApplicationMaster unregistered() throws Exception {
    node = node(HOST, 8192, 8);
    application = application();
    return application.submitUnmanaged();
  }

  private static AllocateResponse allocateAs(
      ApplicationMaster am, int responseId, ResourceRequest... asks) throws Exception {
    return am.protocol.allocate(
        AllocateRequest.newBuilder().responseId(responseId).askList(List.of(asks)).build());
  }

  private Container running(ApplicationMaster am) throws Exception {
    Container container = am.obtain();
    node.run(container);
    node.heartbeat(0);
    return container;
  }

  private void seeEnd(String label, ContainerStatus end) {
    see(label, end.getState() + ", " + end.getExitStatus() + ", " + end.getDiagnostics());
  }

  @Case(alone = true)
  public void registration() throws Exception {
    ApplicationMaster am = unregistered();
    var response = am.register();
    see("maximum", show(response.getMaximumResourceCapability()));
    see("queue", response.getQueue());
    see("scheduled resources", response.getSchedulerResourceTypes());
    AllocateResponse first = am.heartbeat();
    see("first response id", first.getResponseId());
    see("nodes", first.getNumClusterNodes());
    see("priority", first.getApplicationPriority());
  }

  @Case(alone = true)
  public void opportunisticAskWhileDisabled() throws Exception {
    ApplicationMaster am = unregistered().registered();
    see("granted", am.obtain(1, Records.opportunisticAsk(1, 1)).get(0).getExecutionType());
  }

  @Case(alone = true)
  public void callsBeforeRegistration() throws Exception {
    ApplicationMaster am = unregistered();
    seeOutcome("allocate", am::heartbeat);
    seeOutcome("finish", () -> am.finish(FinalApplicationStatus.SUCCEEDED, ""));
    seeOutcome("register", am::register);
    seeOutcome("allocate again", am::heartbeat);
  }

  @Case(alone = true)
  public void doubleRegistration() throws Exception {
    ApplicationMaster am = unregistered().registered();
    seeOutcome("second", am::register, "Application Master is already registered");
    seeOutcome("allocate", am::heartbeat);
  }

  @Case(alone = true)
  public void unmanagedAmThatKeepsContainersRegistersAgain() throws Exception {
    node = node(HOST, 8192, 8);
    Application keeping = application();
    keeping.context.setKeepContainersAcrossApplicationAttempts(true);
    ApplicationMaster am = keeping.submitUnmanaged().registered();
    running(am);
    seeResult(
        "handed over",
        () ->
            am.register().getContainersFromPreviousAttempts().stream()
                .map(Container::getId)
                .toList());
  }

  @Case(alone = true)
  public void grant() throws Exception {
    ApplicationMaster am = unregistered().registered();
    ResourceRequest odd = ask(3, "*", 1000, 2);
    odd.setAllocationRequestId(42);
    odd.setCapability(Records.resource(1000, 3));
    List<Container> granted = am.obtain(2, odd);
    Container first = granted.get(0);
    see("ids", granted.stream().map(Container::getId).sorted().toList());
    see("size, rounded, with vcores not scheduled", show(first.getResource()));
    see("priority and request id", first.getPriority() + ", " + first.getAllocationRequestId());
    see("node", first.getNodeId().getHost() + " port " + first.getNodeId().getPort());
    see("web port", first.getNodeHttpAddress().split(":")[1]);
    see("execution type and version", first.getExecutionType() + ", " + first.getVersion());
    see(
        "token kinds",
        first.getContainerToken().getKind() + ", " + am.nodeTokens.get(node.id).getKind());
    am.nodeTokens.clear();
    see("a request for nothing gets", show(am.obtain(1, ask(4, "*", 0, 1)).get(0).getResource()));
    see("node tokens sent again", am.nodeTokens.size());
  }

  @Case(alone = true)
  public void replayedAllocate() throws Exception {
    ApplicationMaster am = unregistered().registered();
    Container container = am.obtain();
    for (String label : List.of("replay", "second replay")) {
      AllocateResponse replay = allocateAs(am, am.responseId - 1, ask(7, "*", 128, 5));
      see(label + " has the same id", replay.getResponseId() == am.responseId);
      see(
          label + " has the same grant",
          replay.getAllocatedContainers().equals(List.of(container)));
      see(label + " has node tokens", replay.getNMTokens().size());
    }
    Thread.sleep(1000);
    am.heartbeat();
    see("granted in all, since a replay's asks are ignored", am.granted.size());
  }

  @Case(alone = true)
  public void outOfOrderAllocate() throws Exception {
    ApplicationMaster am = unregistered().registered();
    for (int call = 0; call < 3; call++) {
      am.heartbeat();
    }
    seeOutcome(
        "two behind",
        () -> allocateAs(am, 1),
        "Invalid responseId",
        "expect responseId to be 3 but get 1");
    seeOutcome("ahead", () -> allocateAs(am, 4));
    see("the right id still works", am.heartbeat().getResponseId());
  }

  @Case(alone = true)
  public void requestsBeyondTheMaximum() throws Exception {
    ApplicationMaster am = unregistered().registered();
    ResourceRequest manyCores = ask(1, "*", 128, 1);
    manyCores.setCapability(Records.resource(128, 5));
    seeOutcome(
        "memory",
        () -> am.ask(ask(1, "*", 8193, 1)),
        "Invalid resource request",
        "greater than maximum allowed allocation");
    seeOutcome("vcores", () -> am.ask(manyCores), "Invalid resource request");
    seeOutcome("negative memory", () -> am.ask(ask(1, "*", -1, 1)), "Invalid resource request");
    see("a good request afterwards", show(am.obtain().getResource()));

    Application large = application();
    large.context.setResource(Records.resource(8193, 1));
    seeOutcome("an AM that large", large::submit, "Invalid resource request");
    seeOutcome("its report", large::report);
    Application unsized = application();
    unsized.context.setResource(null);
    seeOutcome("an AM of no size", unsized::submit, "no resources requested");
  }

  @Case(alone = true)
  public void release() throws Exception {
    ApplicationMaster am = unregistered().registered();
    ContainerId unlaunched = am.obtain().getId();
    ContainerId launched = running(am).getId();
    am.release(unlaunched, launched);
    seeEnd("unlaunched", am.awaitEnd(unlaunched));
    seeEnd("running", am.awaitEnd(launched));
    seeOutcome(
        "waiting for the node to be notified",
        () -> Wait.until("it", () -> node.wasAskedToStop(launched)));
    am.completed.clear();
    seeOutcome("releasing again", () -> am.release(launched));
    seeOutcome(
        "releasing one never granted",
        () -> am.release(ContainerId.newContainerId(am.attempt, 99)));
    Thread.sleep(500);
    am.heartbeat();
    see("ends reported again", am.completed.size());
  }

  @Case(alone = true)
  public void releaseOfAnotherApplicationsContainer() throws Exception {
    ContainerId others = running(unregistered().registered()).getId();
    ApplicationMaster intruder = applicationOf("mallory").submitUnmanaged().registered();
    seeOutcome("release", () -> intruder.release(others), "Cannot release container");
    see("the container", cluster.client.getContainerReport(others).getContainerState());
  }

  @Case(alone = true)
  public void callsAfterUnregistering() throws Exception {
    ApplicationMaster am = unregistered().registered();
    ContainerId left = running(am).getId();
    am.finish(FinalApplicationStatus.SUCCEEDED, "");
    application.awaitEnd();
    seeOutcome(
        "waiting for the node to be notified",
        () ->
            Wait.until(
                "it", () -> node.wasAskedToStop(left) && node.wasAskedToCleanUp(application.id)));
    seeOutcome("finish again", () -> am.finish(FinalApplicationStatus.FAILED, ""));
    seeOutcome("allocate", am::heartbeat);
    see("final status", application.report().getFinalApplicationStatus());
  }

  @Case(alone = true)
  public void nodeReportsAnEnd() throws Exception {
    ApplicationMaster am = unregistered().registered();
    ContainerId container = running(am).getId();
    see("node's use", show(node.await(NodeState.RUNNING).getUsed()));
    node.end(container, 3, "out of wool");
    seeEnd("end", am.awaitEnd(container));
    see("node's use afterwards", show(node.await(NodeState.RUNNING).getUsed()));
  }

  @Case(alone = true)
  public void nodeHeartbeatsOutOfOrder() throws Exception {
    node = node(HOST, 8192, 8);
    node.stopHeartbeats();
    node.heartbeat(0);
    int last = node.heartbeat(0).getResponseId();
    see("a replay has the same id", node.heartbeat(1).getResponseId() == last);
    see("interval", node.heartbeat(0).getNextHeartBeatInterval());
    see("two behind", node.heartbeat(2).getNodeAction());
    SimulatedNode unregistered = new SimulatedNode(cluster, "127.0.1.9", Records.resource(1024, 1));
    see("never registered", unregistered.heartbeat(0).getNodeAction());
    SimulatedNode tiny = new SimulatedNode(cluster, "127.0.1.8", Records.resource(64, 1));
    see("smaller than the minimum allocation", tiny.register().getNodeAction());
  }

  @Case(alone = true)
  public void nodeBecomesUnhealthyAndRecovers() throws Exception {
    ApplicationMaster am = unregistered().registered();
    ContainerId container = running(am).getId();
    node.setHealth(false, "disk on fire");
    see("report", node.await(NodeState.UNHEALTHY).getHealthReport());
    seeEnd("its container", am.awaitEnd(container));
    am.heartbeatUntil("the update of the node", () -> !am.updatedNodes.isEmpty());
    see(
        "the AM is notified",
        am.updatedNodes.get(0).getNodeState() + ", " + am.updatedNodes.get(0).getNodeUpdateType());
    node.setHealth(true, "");
    see("grants again on", am.obtain().getNodeId().getHost());
  }

  @Case(alone = true)
  public void nodeUnregisters() throws Exception {
    ApplicationMaster am = unregistered().registered();
    ContainerId container = running(am).getId();
    node.unregister();
    see("state", node.await(NodeState.SHUTDOWN).getNodeState());
    seeEnd("its container", am.awaitEnd(container));
    see("nodes", am.heartbeat().getNumClusterNodes());
  }
}
