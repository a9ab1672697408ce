package harness;

import java.util.List;
import java.util.Map;
import org.apache.hadoop.yarn.api.ContainerManagementProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.ContainerUpdateRequest;
import org.apache.hadoop.yarn.api.protocolrecords.GetContainerStatusesRequest;
import org.apache.hadoop.yarn.api.protocolrecords.StartContainerRequest;
import org.apache.hadoop.yarn.api.protocolrecords.StartContainersRequest;
import org.apache.hadoop.yarn.api.protocolrecords.StopContainersRequest;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.SerializedException;
import org.apache.hadoop.yarn.api.records.Token;

/**
 * An ApplicationMaster's calls to a NodeManager. A refusal inside a reply is thrown, as NMClient
 * throws it.
 */
public record NodeClient(ContainerManagementProtocol protocol) {
  public void start(Token containerToken, ContainerLaunchContext launch) throws Exception {
    var request = StartContainerRequest.newInstance(launch, containerToken);
    var reply = protocol.startContainers(StartContainersRequest.newInstance(List.of(request)));
    throwAny(reply.getFailedRequests());
  }

  public void update(Token containerToken) throws Exception {
    var request = ContainerUpdateRequest.newInstance(List.of(containerToken));
    throwAny(protocol.updateContainer(request).getFailedRequests());
  }

  public void stop(ContainerId container) throws Exception {
    var reply = protocol.stopContainers(StopContainersRequest.newInstance(List.of(container)));
    throwAny(reply.getFailedRequests());
  }

  public ContainerStatus status(ContainerId container) throws Exception {
    var reply =
        protocol.getContainerStatuses(GetContainerStatusesRequest.newInstance(List.of(container)));
    throwAny(reply.getFailedRequests());
    return reply.getContainerStatuses().get(0);
  }

  private static void throwAny(Map<ContainerId, SerializedException> failures) throws Exception {
    for (SerializedException failure : failures.values()) {
      throw (Exception) failure.deSerialize();
    }
  }
}
