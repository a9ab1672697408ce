package harness;

import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import org.apache.hadoop.net.NetUtils;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.yarn.api.ApplicationMasterProtocol;
import org.apache.hadoop.yarn.api.ContainerManagementProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateRequest;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.protocolrecords.FinishApplicationMasterRequest;
import org.apache.hadoop.yarn.api.protocolrecords.RegisterApplicationMasterRequest;
import org.apache.hadoop.yarn.api.protocolrecords.RegisterApplicationMasterResponse;
import org.apache.hadoop.yarn.api.records.ApplicationAttemptId;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.NMToken;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.NodeReport;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.api.records.UpdateContainerError;
import org.apache.hadoop.yarn.api.records.UpdateContainerRequest;
import org.apache.hadoop.yarn.api.records.UpdatedContainer;
import org.apache.hadoop.yarn.util.ConverterUtils;

/**
 * An ApplicationMaster (AM) that a case drives one call at a time. It accumulates the contents of
 * the responses.
 */
public final class ApplicationMaster {
  public final ApplicationAttemptId attempt;
  public final Token<?> token;
  public final ApplicationMasterProtocol protocol;
  public final List<Container> granted = new ArrayList<>();
  public final Map<ContainerId, ContainerStatus> completed = new HashMap<>();
  public final Map<NodeId, org.apache.hadoop.yarn.api.records.Token> nodeTokens = new HashMap<>();
  public final List<NodeReport> updatedNodes = new ArrayList<>();
  public final List<UpdatedContainer> updated = new ArrayList<>();
  public final List<UpdateContainerError> updateErrors = new ArrayList<>();
  public int responseId;

  private final Cluster cluster;
  private final Map<NodeId, NodeClient> nodes = new HashMap<>();
  private int lastPriority = 100;

  public ApplicationMaster(Cluster cluster, ApplicationAttemptId attempt, Token<?> token) {
    this(cluster, attempt, token, cluster.address("scheduler.address"));
  }

  /** An AM that calls another address than the scheduler's, such as a node's proxy. */
  public ApplicationMaster(
      Cluster cluster, ApplicationAttemptId attempt, Token<?> token, InetSocketAddress scheduler) {
    this.cluster = cluster;
    this.attempt = attempt;
    this.token = token;
    protocol =
        cluster.connect(ApplicationMasterProtocol.class, scheduler, attempt.toString(), token);
  }

  public RegisterApplicationMasterResponse register() throws Exception {
    var response =
        protocol.registerApplicationMaster(
            RegisterApplicationMasterRequest.newInstance("localhost", 4242, ""));
    remember(response.getNMTokensFromPreviousAttempts());
    return response;
  }

  public ApplicationMaster registered() throws Exception {
    register();
    return this;
  }

  /** Sends {@code request} with the right response id. */
  public AllocateResponse allocate(AllocateRequest request) throws Exception {
    request.setResponseId(responseId);
    AllocateResponse response = protocol.allocate(request);
    responseId = response.getResponseId();
    granted.addAll(response.getAllocatedContainers());
    response
        .getCompletedContainersStatuses()
        .forEach(end -> completed.put(end.getContainerId(), end));
    updatedNodes.addAll(response.getUpdatedNodes());
    updated.addAll(response.getUpdatedContainers());
    updateErrors.addAll(response.getUpdateErrors());
    remember(response.getNMTokens());
    return response;
  }

  private void remember(List<NMToken> tokens) {
    tokens.forEach(sent -> nodeTokens.put(sent.getNodeId(), sent.getToken()));
  }

  public AllocateResponse ask(ResourceRequest... asks) throws Exception {
    return allocate(AllocateRequest.newBuilder().askList(List.of(asks)).build());
  }

  public AllocateResponse heartbeat() throws Exception {
    return ask();
  }

  public AllocateResponse release(ContainerId... containers) throws Exception {
    return allocate(AllocateRequest.newBuilder().releaseList(List.of(containers)).build());
  }

  public AllocateResponse update(UpdateContainerRequest... updates) throws Exception {
    return allocate(AllocateRequest.newBuilder().updateRequests(List.of(updates)).build());
  }

  /** Sends {@code update}, and returns the next container that the ResourceManager has updated. */
  public UpdatedContainer obtainUpdate(UpdateContainerRequest update) throws Exception {
    int before = updated.size();
    update(update);
    heartbeatUntil("an updated container", () -> updated.size() > before);
    return updated.get(before);
  }

  public void heartbeatUntil(String what, Callable<Boolean> condition) throws Exception {
    Wait.until(what, () -> condition.call() || heartbeat() != null && condition.call());
  }

  /** Sends {@code asks}, and returns the next {@code count} containers. */
  public List<Container> obtain(int count, ResourceRequest... asks) throws Exception {
    int before = granted.size();
    ask(asks);
    heartbeatUntil(count + " containers", () -> granted.size() >= before + count);
    return List.copyOf(granted.subList(before, granted.size()));
  }

  /** Asks for one small container on any node, and waits for it. */
  public Container obtain() throws Exception {
    return obtain(1, Records.ask(++lastPriority, ResourceRequest.ANY, 128, 1)).get(0);
  }

  /** Waits for a container's end, and returns the status that the ResourceManager reports. */
  public ContainerStatus awaitEnd(ContainerId container) throws Exception {
    heartbeatUntil(container + " to end", () -> completed.containsKey(container));
    return completed.get(container);
  }

  public void finish(FinalApplicationStatus status, String diagnostics) throws Exception {
    var request = FinishApplicationMasterRequest.newInstance(status, diagnostics, "");
    Wait.until(
        "unregistration", () -> protocol.finishApplicationMaster(request).getIsUnregistered());
  }

  /** The NodeManager that holds {@code container}, called with this AM's first token for it. */
  public NodeClient nodeOf(Container container) {
    return nodes.computeIfAbsent(
        container.getNodeId(), node -> connect(node, nodeTokens.get(node)));
  }

  /** A new connection to a NodeManager, with any token. */
  public NodeClient connect(NodeId node, org.apache.hadoop.yarn.api.records.Token nodeToken) {
    InetSocketAddress address = NetUtils.createSocketAddrForHost(node.getHost(), node.getPort());
    Token<?> login = ConverterUtils.convertFromYarn(nodeToken, address);
    return new NodeClient(
        cluster.connect(ContainerManagementProtocol.class, address, attempt.toString(), login));
  }
}
