package scheduling;

import harness.ApplicationMaster;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateRequest;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.protocolrecords.GetApplicationReportRequest;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.PreemptionMessage;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.exceptions.ApplicationAttemptNotFoundException;

/**
 * One application of a scenario, and what the responses to its ApplicationMaster (AM) have
 * contained.
 */
final class Job {
  final ApplicationId id;
  final ApplicationClientProtocol owner;

  /** Whether the AM needs a container. If not, it is unmanaged. */
  final boolean managed;

  /** The AM's containers, as they are after any resizing. */
  final Map<ContainerId, Container> held = new HashMap<>();

  final Set<ContainerId> warned = new HashSet<>();
  final List<ResourceRequest> unsentAsks = new ArrayList<>();

  /** Null until the AM has registered, and again once the application has ended. */
  ApplicationMaster am;

  /** The exit status of each container that ended. */
  final Map<ContainerId, Integer> ended = new HashMap<>();

  Resource headroom;
  int asked;
  int granted;
  int resized;
  final List<String> resizeErrors = new ArrayList<>();

  /** Whether the AM gives containers back when it is warned. */
  boolean yields;

  Job(ApplicationId id, ApplicationClientProtocol owner, boolean managed) {
    this.id = id;
    this.owner = owner;
    this.managed = managed;
  }

  ApplicationReport report() throws Exception {
    return owner
        .getApplicationReport(GetApplicationReportRequest.newInstance(id))
        .getApplicationReport();
  }

  /** Makes one call, and returns the containers that it brought. */
  List<Container> call(AllocateRequest request) throws Exception {
    AllocateResponse response;
    try {
      response = am.allocate(request);
    } catch (ApplicationAttemptNotFoundException killed) {
      end();
      return List.of();
    }
    headroom = response.getAvailableResources();
    granted += response.getAllocatedContainers().size();
    response.getAllocatedContainers().forEach(container -> held.put(container.getId(), container));
    resized += response.getUpdatedContainers().size();
    response
        .getUpdatedContainers()
        .forEach(update -> held.put(update.getContainer().getId(), update.getContainer()));
    response.getUpdateErrors().forEach(error -> resizeErrors.add(error.getReason()));
    response
        .getCompletedContainersStatuses()
        .forEach(
            status -> {
              held.remove(status.getContainerId());
              ended.put(status.getContainerId(), status.getExitStatus());
            });
    noteWarnings(response.getPreemptionMessage());
    return response.getAllocatedContainers();
  }

  List<Container> heartbeat() throws Exception {
    List<ContainerId> givenBack =
        yields ? warned.stream().filter(held::containsKey).toList() : List.of();
    var request =
        AllocateRequest.newBuilder().askList(List.copyOf(unsentAsks)).releaseList(givenBack);
    unsentAsks.clear();
    return call(request.build());
  }

  private void noteWarnings(PreemptionMessage message) {
    if (message != null && message.getContract() != null) {
      message.getContract().getContainers().forEach(container -> warned.add(container.getId()));
    }
    if (message != null && message.getStrictContract() != null) {
      message
          .getStrictContract()
          .getContainers()
          .forEach(container -> warned.add(container.getId()));
    }
  }

  void end() {
    am = null;
    held.clear();
  }

  /** A number that grows whenever a response reports a change to the AM. */
  int progress() {
    return granted + ended.size() + warned.size() + resized;
  }
}
