package opportunistic;

import static harness.Records.ask;
import static harness.Records.changeTo;
import static harness.Records.opportunisticAsk;
import static harness.Records.show;
import static org.apache.hadoop.yarn.api.records.ExecutionType.GUARANTEED;
import static org.apache.hadoop.yarn.api.records.ExecutionType.OPPORTUNISTIC;

import harness.Application;
import harness.ApplicationMaster;
import harness.Case;
import harness.Records;
import harness.SimulatedNode;
import harness.Suite;
import harness.Wait;
import java.util.List;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerExitStatus;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.api.records.UpdateContainerError;
import org.apache.hadoop.yarn.api.records.UpdateContainerRequest;
import org.apache.hadoop.yarn.api.records.UpdatedContainer;
import org.apache.hadoop.yarn.server.utils.BuilderUtils;

/**
 * Opportunistic requests, promotion and demotion in the ApplicationMaster's protocol, on one
 * simulated node with room for four containers.
 */
public final class Protocol extends Suite {
  private SimulatedNode node;
  private Application application;
  private ApplicationMaster am;

  private void start() throws Exception {
    node = new SimulatedNode(cluster, "127.0.1.1", Records.resource(512, 8));
    node.setOpportunisticQueueCapacity(10);
    join(node);
    application = application();
    am = application.submitUnmanaged().registered();
  }

  private List<Container> running(ResourceRequest ask) throws Exception {
    List<Container> containers = am.obtain(ask.getNumContainers(), ask);
    containers.forEach(node::run);
    node.heartbeat(0);
    return containers;
  }

  private static String describe(Container container) throws Exception {
    var token = BuilderUtils.newContainerTokenIdentifier(container.getContainerToken());
    return "%s, version %d, %s; its token says %s, version %d"
        .formatted(
            container.getExecutionType(),
            container.getVersion(),
            show(container.getResource()),
            token.getExecutionType(),
            token.getVersion());
  }

  private void seeUpdate(String label, UpdatedContainer update) throws Exception {
    see(label, update.getUpdateType() + " to " + describe(update.getContainer()));
  }

  private void seeReport(String label, Container container) throws Exception {
    see(label, cluster.client.getContainerReport(container.getId()).getExecutionType());
  }

  private void seeQueueUse(String label, int expectedMb) throws Exception {
    Wait.until(
        "the queue to use " + expectedMb + " MB",
        () -> cluster.client.getQueueInfo("default").getQueueStatistics().getAllocatedMemoryMB(),
        used -> used == expectedMb);
    see(label, expectedMb);
  }

  /** Records the errors that these updates bring within two calls. */
  private void seeErrors(String label, UpdateContainerRequest... updates) throws Exception {
    am.updateErrors.clear();
    am.update(updates);
    am.heartbeat();
    see(label, am.updateErrors.stream().map(Protocol::describe).toList());
  }

  private static String describe(UpdateContainerError error) {
    UpdateContainerRequest request = error.getUpdateContainerRequest();
    return "%s at version %d, for %s to %s"
        .formatted(
            error.getReason(),
            error.getCurrentContainerVersion(),
            request.getContainerUpdateType(),
            request.getExecutionType());
  }

  @Case(alone = true)
  public void grantAndEnd() throws Exception {
    start();
    List<Container> containers = running(opportunisticAsk(1, 2));
    Container killed = containers.get(0);
    see("granted", describe(killed));
    seeReport("report", killed);
    seeQueueUse("guaranteed MB of the queue", 0);

    node.end(killed.getId(), ContainerExitStatus.KILLED_BY_CONTAINER_SCHEDULER, "for room");
    ContainerStatus end = am.awaitEnd(killed.getId());
    String status = end.getExitStatus() + ", " + end.getDiagnostics();
    see("killed", end.getExecutionType() + ", " + status);
    see("application", application.report().getYarnApplicationState());

    ContainerId released = containers.get(1).getId();
    am.release(released);
    see("released", am.awaitEnd(released).getExitStatus());
  }

  @Case(alone = true)
  public void bothTypesUnderOnePriority() throws Exception {
    start();
    List<Container> granted = am.obtain(3, opportunisticAsk(1, 2), ask(1, "*", 128, 1));
    see("granted", granted.stream().map(Container::getExecutionType).sorted().toList());
  }

  @Case(alone = true)
  public void guaranteedRequestsIgnoreOpportunisticContainers() throws Exception {
    start();
    running(opportunisticAsk(1, 4));
    see("granted beside four", am.obtain(4, ask(2, "*", 128, 4)).size());
  }

  @Case(alone = true)
  public void promotionAndDemotion() throws Exception {
    start();
    Container container = running(opportunisticAsk(1, 1)).get(0);
    UpdatedContainer promoted = am.obtainUpdate(changeTo(GUARANTEED, container));
    seeUpdate("promoted", promoted);
    see("same container", promoted.getContainer().getId().equals(container.getId()));
    seeReport("report when promoted", container);
    seeQueueUse("guaranteed MB when promoted", 128);
    node.heartbeat(0);
    see("node is told of the promotion", node.updateOf(container.getId()) != null);

    seeUpdate("demoted", am.obtainUpdate(changeTo(OPPORTUNISTIC, promoted.getContainer())));
    seeReport("report when demoted", container);
    seeQueueUse("guaranteed MB when demoted", 0);
    node.heartbeat(0);
    see("node is told of the demotion", node.updateOf(container.getId()) != null);
  }

  @Case(alone = true)
  public void promotionWaitsForRoom() throws Exception {
    start();
    Container container = running(opportunisticAsk(1, 1)).get(0);
    List<Container> guaranteed = running(ask(2, "*", 128, 4));
    seeErrors("first request", changeTo(GUARANTEED, container));
    seeErrors("second request", changeTo(GUARANTEED, container));
    see("updated on a full node", am.updated.size());

    am.release(guaranteed.get(0).getId());
    am.heartbeatUntil("the promotion", () -> !am.updated.isEmpty());
    seeUpdate("after a release", am.updated.get(0));
  }

  @Case(alone = true)
  public void refusedUpdates() throws Exception {
    start();
    Container opportunistic = running(opportunisticAsk(1, 1)).get(0);
    Container guaranteed = running(ask(2, "*", 128, 1)).get(0);

    UpdateContainerRequest stale = changeTo(GUARANTEED, opportunistic);
    stale.setContainerVersion(7);
    seeErrors("wrong version", stale);
    UpdateContainerRequest unknown = changeTo(OPPORTUNISTIC, guaranteed);
    unknown.setContainerId(ContainerId.newContainerId(am.attempt, 99));
    seeErrors("unknown container", unknown);
    seeErrors("promotion of a guaranteed one", changeTo(GUARANTEED, guaranteed));
    seeErrors("demotion of an opportunistic one", changeTo(OPPORTUNISTIC, opportunistic));
    see("updated so far", am.updated.size());

    UpdateContainerRequest demotion = changeTo(OPPORTUNISTIC, guaranteed);
    seeErrors("two demotions in one call", demotion, demotion);
    UpdateContainerRequest promotion = changeTo(GUARANTEED, opportunistic);
    seeErrors("two promotions in one call", promotion, promotion);
    am.heartbeatUntil("both updates", () -> am.updated.size() >= 2);
    see("updated", am.updated.stream().map(UpdatedContainer::getUpdateType).sorted().toList());
  }
}
