package harness;

import java.util.List;
import java.util.Map;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.ContainerUpdateType;
import org.apache.hadoop.yarn.api.records.ExecutionType;
import org.apache.hadoop.yarn.api.records.ExecutionTypeRequest;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.api.records.UpdateContainerRequest;

/** Short ways to create and print Hadoop's records. */
public final class Records {
  private Records() {}

  public static Resource resource(long memoryMb, int vcores) {
    return Resource.newInstance(memoryMb, vcores);
  }

  public static String show(Resource resource) {
    return resource == null
        ? "none"
        : resource.getMemorySize() + " MB, " + resource.getVirtualCores() + " vcores";
  }

  /** A request for containers of one vcore on a host, on a rack, or anywhere ({@code *}). */
  public static ResourceRequest ask(int priority, String location, int memoryMb, int count) {
    return ResourceRequest.newInstance(
        Priority.newInstance(priority), location, resource(memoryMb, 1), count);
  }

  /** A request for small containers anywhere, which insists that they are opportunistic. */
  public static ResourceRequest opportunisticAsk(int priority, int count) {
    ResourceRequest ask = ask(priority, ResourceRequest.ANY, 128, count);
    ask.setExecutionTypeRequest(
        ExecutionTypeRequest.newInstance(ExecutionType.OPPORTUNISTIC, true));
    return ask;
  }

  /** A request to promote or demote a container to {@code target}. */
  public static UpdateContainerRequest changeTo(ExecutionType target, Container container) {
    ContainerUpdateType update =
        target == ExecutionType.GUARANTEED
            ? ContainerUpdateType.PROMOTE_EXECUTION_TYPE
            : ContainerUpdateType.DEMOTE_EXECUTION_TYPE;
    return UpdateContainerRequest.newInstance(
        container.getVersion(), container.getId(), update, null, target);
  }

  public static ContainerLaunchContext launchContext(String... commands) {
    return ContainerLaunchContext.newInstance(
        Map.of(), Map.of(), List.of(commands), Map.of(), null, Map.of());
  }
}
