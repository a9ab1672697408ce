package harness;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.LocalResource;
import org.apache.hadoop.yarn.api.records.LocalResourceType;
import org.apache.hadoop.yarn.api.records.LocalResourceVisibility;
import org.apache.hadoop.yarn.api.records.URL;

/** Cases that run shell scripts in containers on real NodeManagers. */
public abstract class ContainerSuite extends Suite {
  private ApplicationMaster sharedAm;

  /**
   * The registered ApplicationMaster of an application that lasts as long as the case. It is
   * unmanaged, except under Kerberos, where Apache YARN gives the submitter no token for one.
   */
  protected final ApplicationMaster am() throws Exception {
    if (sharedAm == null) {
      boolean isSecure = UserGroupInformation.isSecurityEnabled();
      sharedAm = isSecure ? application().submit().awaitAm(1) : application().submitUnmanaged();
      sharedAm.register();
    }
    return sharedAm;
  }

  /** A granted container that will run {@code script} in bash, once it is started. */
  protected final Task task(String script) throws Exception {
    return new Task(am(), script);
  }

  protected static LocalResource resource(
      Path source, LocalResourceType type, LocalResourceVisibility visibility) throws IOException {
    URL url = URL.newInstance("file", null, -1, source.toString());
    long modified = Files.getLastModifiedTime(source).toMillis();
    return LocalResource.newInstance(url, type, visibility, Files.size(source), modified);
  }

  /** Whether a process exists and is no zombie. */
  protected static boolean isAlive(String pid) throws IOException {
    try {
      return !Files.readString(Path.of("/proc", pid.strip(), "stat")).contains(") Z ");
    } catch (NoSuchFileException gone) {
      return false;
    } catch (IOException failure) {
      // Reading fails in another way when the process ends just then.
      return Files.exists(Path.of("/proc", pid.strip()));
    }
  }

  /** A container and its script. */
  public final class Task {
    public final ApplicationMaster am;
    public final Container container;
    public final Map<String, LocalResource> resources = new HashMap<>();
    public final Map<String, String> environment = new HashMap<>();
    public final ContainerLaunchContext launch;
    private final Path output;

    public Task(ApplicationMaster am, String script) throws Exception {
      this(am, am.obtain(), script);
    }

    public Task(ApplicationMaster am, Container container, String script) throws Exception {
      this.am = am;
      this.container = container;
      output = scratch.resolve(container.getId() + ".out");
      Path file = Files.writeString(scratch.resolve(container.getId() + ".sh"), script + "\n");
      launch =
          Records.launchContext("exec bash", file.toString(), ">" + output, "2><LOG_DIR>/stderr");
    }

    public Task with(String name, LocalResource resource) {
      resources.put(name, resource);
      return this;
    }

    public Task start() throws Exception {
      launch.setLocalResources(resources);
      launch.setEnvironment(environment);
      node().start(container.getContainerToken(), launch);
      return this;
    }

    public NodeClient node() {
      return am.nodeOf(container);
    }

    public ContainerStatus awaitEnd() throws Exception {
      return am.awaitEnd(container.getId());
    }

    /** What the script has printed so far. */
    public String output() throws IOException {
      return Files.exists(output) ? Files.readString(output) : "";
    }

    /** Waits for the script's first complete line. */
    public String awaitLine() throws Exception {
      return Wait.until("output", this::output, text -> text.contains("\n")).split("\n")[0];
    }

    /**
     * Waits until the node has reported this container as running. No client call shows that, but
     * the heartbeat that reports a later container's end on the same node lists this one too.
     */
    public void awaitReported() throws Exception {
      Task later;
      do {
        later = new Task(am, "true");
      } while (!later.container.getNodeId().equals(container.getNodeId()));
      later.start().awaitEnd();
    }

    /** Runs the script to its end. Returns its output, followed by its status if that is not 0. */
    public String run() throws Exception {
      ContainerStatus end = start().awaitEnd();
      String failure = "exit status " + end.getExitStatus() + ": " + end.getDiagnostics();
      return output() + (end.getExitStatus() == 0 ? "" : failure);
    }
  }
}
