package harness;

import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ScheduledFuture;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerExitStatus;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerState;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.NodeReport;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceUtilization;
import org.apache.hadoop.yarn.server.api.ResourceTracker;
import org.apache.hadoop.yarn.server.api.protocolrecords.NodeHeartbeatRequest;
import org.apache.hadoop.yarn.server.api.protocolrecords.NodeHeartbeatResponse;
import org.apache.hadoop.yarn.server.api.protocolrecords.RegisterNodeManagerRequest;
import org.apache.hadoop.yarn.server.api.protocolrecords.RegisterNodeManagerResponse;
import org.apache.hadoop.yarn.server.api.protocolrecords.UnRegisterNodeManagerRequest;
import org.apache.hadoop.yarn.server.api.records.MasterKey;
import org.apache.hadoop.yarn.server.api.records.NodeAction;
import org.apache.hadoop.yarn.server.api.records.NodeHealthStatus;
import org.apache.hadoop.yarn.server.api.records.NodeStatus;
import org.apache.hadoop.yarn.server.api.records.OpportunisticContainersStatus;

/**
 * A node that registers and heartbeats but runs nothing, so only unmanaged ApplicationMasters can
 * use it. Name it by a loopback address such as 127.0.1.1: then no name is ever resolved.
 */
public final class SimulatedNode {
  private static final int HEARTBEAT_MS = 100;
  private static final ScheduledExecutorService CLOCK = Executors.newScheduledThreadPool(2);

  public final NodeId id;
  private final Cluster cluster;
  private final Resource capacity;
  private final ResourceTracker tracker;
  private final Map<ContainerId, ContainerStatus> containers = new HashMap<>();
  private final Set<Object> cleanupRequests = new HashSet<>();
  private final Map<ContainerId, Container> updates = new HashMap<>();
  private NodeHealthStatus health = NodeHealthStatus.newInstance(true, "", 1);
  private Resource hardware;
  private ResourceUtilization containersUtilization;
  private ResourceUtilization nodeUtilization;
  private OpportunisticContainersStatus opportunisticStatus;
  private MasterKey containerKey;
  private MasterKey nodeKey;
  private int responseId;
  private volatile ScheduledFuture<?> heartbeats;

  public SimulatedNode(Cluster cluster, String host, Resource capacity) {
    this(cluster, NodeId.newInstance(host, 8041), capacity);
  }

  public SimulatedNode(Cluster cluster, NodeId id, Resource capacity) {
    this.cluster = cluster;
    this.capacity = capacity;
    this.id = id;
    InetSocketAddress address = cluster.address("resource-tracker.address");
    tracker = cluster.connect(ResourceTracker.class, address, Cluster.NODE_MANAGER);
  }

  /** Registers, keeps heartbeating, and returns once clients see the node. */
  public void join() throws Exception {
    register();
    heartbeats =
        CLOCK.scheduleWithFixedDelay(this::beat, HEARTBEAT_MS, HEARTBEAT_MS, TimeUnit.MILLISECONDS);
    await(NodeState.RUNNING);
  }

  public synchronized RegisterNodeManagerResponse register() throws Exception {
    responseId = 0;
    var request =
        RegisterNodeManagerRequest.newInstance(id, 8042, capacity, "3.5.0", List.of(), List.of());
    request.setNodeStatus(status(0));
    if (hardware != null) {
      request.setPhysicalResource(hardware);
    }
    RegisterNodeManagerResponse response = tracker.registerNodeManager(request);
    containerKey = response.getContainerTokenMasterKey();
    nodeKey = response.getNMTokenMasterKey();
    return response;
  }

  private synchronized void beat() {
    // A heartbeat that was already due must not consume a response that the case wants to read.
    if (heartbeats != null && heartbeats.isCancelled()) {
      return;
    }
    try {
      heartbeat(0);
    } catch (Exception failure) {
      failure.printStackTrace();
    }
  }

  /** One heartbeat, whose response id is {@code behind} less than it should be. */
  public synchronized NodeHeartbeatResponse heartbeat(int behind) throws Exception {
    var request =
        NodeHeartbeatRequest.newInstance(status(responseId - behind), containerKey, nodeKey, null);
    NodeHeartbeatResponse response = tracker.nodeHeartbeat(request);
    if (response.getNodeAction() == NodeAction.NORMAL) {
      responseId = response.getResponseId();
      containers.values().removeIf(sent -> sent.getState() == ContainerState.COMPLETE);
      cleanupRequests.addAll(response.getApplicationsToCleanup());
      response.getContainersToUpdate().forEach(update -> updates.put(update.getId(), update));
      for (ContainerId container : response.getContainersToCleanup()) {
        cleanupRequests.add(container);
        if (containers.containsKey(container)) {
          end(container, ContainerExitStatus.KILLED_BY_RESOURCEMANAGER, "");
        }
      }
    }
    return response;
  }

  private NodeStatus status(int lastResponseId) {
    NodeStatus status =
        NodeStatus.newInstance(
            id,
            lastResponseId,
            new ArrayList<>(containers.values()),
            List.of(),
            health,
            containersUtilization,
            nodeUtilization,
            null);
    if (opportunisticStatus != null) {
      status.setOpportunisticContainersStatus(opportunisticStatus);
    }
    return status;
  }

  /** Reports {@code container} as running from now on. */
  public synchronized void run(Container container) {
    ContainerId running = container.getId();
    var status =
        ContainerStatus.newInstance(
            running, ContainerState.RUNNING, "", ContainerExitStatus.INVALID);
    status.setCapability(container.getResource());
    status.setExecutionType(container.getExecutionType());
    containers.put(running, status);
  }

  public synchronized void end(ContainerId container, int exitStatus, String diagnostics) {
    var status =
        ContainerStatus.newInstance(container, ContainerState.COMPLETE, diagnostics, exitStatus);
    ContainerStatus running = containers.put(container, status);
    if (running != null) {
      status.setExecutionType(running.getExecutionType());
    }
  }

  public synchronized void setHealth(boolean healthy, String report) {
    health = NodeHealthStatus.newInstance(healthy, report, System.currentTimeMillis());
  }

  /** Sets the size of the machine, which the node reports when it registers. */
  public synchronized void setHardware(Resource size) {
    hardware = size;
  }

  /** Sets the use that the node reports for its containers, and for the whole machine. */
  public synchronized void setUtilization(
      ResourceUtilization ofContainers, ResourceUtilization ofNode) {
    containersUtilization = ofContainers;
    nodeUtilization = ofNode;
  }

  /** Reports an empty queue for this many opportunistic containers, as a real node does. */
  public synchronized void setOpportunisticQueueCapacity(int length) {
    opportunisticStatus = OpportunisticContainersStatus.newInstance();
    opportunisticStatus.setOpportQueueCapacity(length);
  }

  /** The latest update of a container that a heartbeat's response has brought, or null. */
  public synchronized Container updateOf(ContainerId container) {
    return updates.get(container);
  }

  public synchronized boolean wasAskedToStop(ContainerId container) {
    return cleanupRequests.contains(container);
  }

  public synchronized boolean wasAskedToCleanUp(ApplicationId application) {
    return cleanupRequests.contains(application);
  }

  /** Stops heartbeating, as a crashed node does. */
  public synchronized void stopHeartbeats() {
    if (heartbeats != null) {
      heartbeats.cancel(false);
    }
  }

  public void unregister() throws Exception {
    stopHeartbeats();
    tracker.unRegisterNodeManager(UnRegisterNodeManagerRequest.newInstance(id));
  }

  public NodeReport await(NodeState state) throws Exception {
    return Wait.until(id + " to be " + state, () -> reportIn(state), report -> report != null);
  }

  private NodeReport reportIn(NodeState... states) throws Exception {
    return cluster.client.getNodeReports(states).stream()
        .filter(report -> report.getNodeId().equals(id))
        .findAny()
        .orElse(null);
  }

  void discard() throws Exception {
    unregister();
    Wait.until(id + " to leave", () -> reportIn(NodeState.RUNNING, NodeState.UNHEALTHY) == null);
  }
}
