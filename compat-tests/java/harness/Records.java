package harness;

import java.util.List;
import java.util.Map;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceRequest;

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

  public static ContainerLaunchContext launchContext(String... commands) {
    return ContainerLaunchContext.newInstance(
        Map.of(), Map.of(), List.of(commands), Map.of(), null, Map.of());
  }
}
