package recovery;

import harness.Application;
import harness.Cluster;
import harness.Records;
import harness.Wait;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.PrivilegedExceptionAction;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.client.api.NMClient;
import org.apache.hadoop.yarn.client.api.NMTokenCache;

/**
 * An ApplicationMaster on Hadoop's own {@code AMRMClient}, which retries, fails over and
 * resynchronizes.
 */
public final class RetryingAm {
  private final UserGroupInformation identity;
  private final AMRMClient<ContainerRequest> scheduler = AMRMClient.createAMRMClient();
  private final NMClient nodes = NMClient.createNMClient();
  private final Deque<Container> granted = new ArrayDeque<>();
  private final Map<ContainerId, ContainerStatus> completed = new HashMap<>();
  private final Path scratch;
  private int lastPriority;

  /** A container that runs until it reads its exit code from a pipe. */
  public record Worker(Container container, String pid, Path exitPipe) {
    public void exit(int code) throws Exception {
      Files.writeString(exitPipe, code + "\n");
    }

    public boolean isAlive() {
      return ProcessHandle.of(Long.parseLong(pid)).isPresent();
    }
  }

  /** Registers as the first attempt of {@code application}, once that has been launched. */
  public RetryingAm(Cluster cluster, Application application, Path scratch) throws Exception {
    this.scratch = scratch;
    identity = UserGroupInformation.createRemoteUser(application.attempt(1).toString());
    identity.addToken(application.awaitAm(1).token);
    NMTokenCache tokens = new NMTokenCache();
    scheduler.setNMTokenCache(tokens);
    nodes.setNMTokenCache(tokens);
    nodes.init(cluster.configuration);
    nodes.start();
    as(
        () -> {
          scheduler.init(cluster.configuration);
          scheduler.start();
          return scheduler.registerApplicationMaster("localhost", 4242, "");
        });
  }

  private <T> T as(PrivilegedExceptionAction<T> action) throws Exception {
    return identity.doAs(action);
  }

  public boolean heartbeat() throws Exception {
    var response = as(() -> scheduler.allocate(0.5f));
    granted.addAll(response.getAllocatedContainers());
    response
        .getCompletedContainersStatuses()
        .forEach(end -> completed.put(end.getContainerId(), end));
    return true;
  }

  public Worker startWorker() throws Exception {
    return startWorker(launch -> {});
  }

  public Worker startWorker(Consumer<ContainerLaunchContext> adjustment) throws Exception {
    ContainerRequest request =
        new ContainerRequest(
            Records.resource(128, 1), null, null, Priority.newInstance(++lastPriority));
    scheduler.addContainerRequest(request);
    Wait.until("a container", () -> heartbeat() && !granted.isEmpty());
    scheduler.removeContainerRequest(request);
    Container container = granted.pop();
    Path exitPipe = scratch.resolve(container.getId() + ".exit");
    Path pid = scratch.resolve(container.getId() + ".pid");
    String script = "mkfifo %s; echo $$ > %s; read -r code < %1$s; exit $code\n";
    Path file =
        Files.writeString(
            scratch.resolve(container.getId() + ".sh"), script.formatted(exitPipe, pid));
    ContainerLaunchContext launch = Records.launchContext("exec bash", file.toString());
    adjustment.accept(launch);
    nodes.startContainer(container, launch);
    String line =
        Wait.until(
            "it to run",
            () -> Files.exists(pid) ? Files.readString(pid) : "",
            text -> text.endsWith("\n"));
    return new Worker(container, line.strip(), exitPipe);
  }

  public void release(Worker worker) {
    scheduler.releaseAssignedContainer(worker.container().getId());
  }

  public int awaitExitStatus(Worker worker) throws Exception {
    ContainerId id = worker.container().getId();
    Wait.until(id + " to end", () -> heartbeat() && completed.containsKey(id));
    return completed.get(id).getExitStatus();
  }

  public void finish() throws Exception {
    as(
        () -> {
          scheduler.unregisterApplicationMaster(FinalApplicationStatus.SUCCEEDED, "all spun", "");
          return null;
        });
  }
}
