package scheduling;

import harness.Cluster;
import harness.Wait;
import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.net.ConnectException;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;

/** {@code spinnery resourcemanager}, as a process of its own. */
public final class SpinneryDaemon implements Daemon {
  private static final String PROGRAM = System.getenv("COMPAT_SPINNERY");

  private final Process process;

  private SpinneryDaemon(Process process) {
    this.process = process;
  }

  public static boolean isUnderTest() {
    return PROGRAM != null;
  }

  public static ProcessBuilder command(Site site, String verb) {
    return new ProcessBuilder(PROGRAM, verb, "--config", site.directory.toString());
  }

  static Daemon start(Cluster cluster, Site site) throws Exception {
    Path log = site.directory.resolve("resourcemanager.log");
    Process process =
        command(site, "resourcemanager")
            .redirectErrorStream(true)
            .redirectOutput(Redirect.to(log.toFile()))
            .start();
    Wait.until("the ResourceManager to listen", () -> !process.isAlive() || listens(cluster));
    if (process.isAlive()) {
      return new SpinneryDaemon(process);
    }
    if (process.exitValue() == 1) {
      throw new Refusal(Files.readString(log));
    }
    throw new IOException(
        "the ResourceManager ended with " + process.exitValue() + ": " + Files.readString(log));
  }

  private static boolean listens(Cluster cluster) throws IOException {
    for (String address : Site.RPC_ADDRESSES) {
      try (Socket socket = new Socket()) {
        socket.connect(cluster.address(address));
      } catch (ConnectException notYet) {
        return false;
      }
    }
    return true;
  }

  /**
   * There is nothing to wait for, because the scheduler has acted on a call before it is answered.
   */
  @Override
  public void catchUp() throws IOException {
    if (!process.isAlive()) {
      throw new IOException("the ResourceManager ended with " + process.exitValue());
    }
  }

  @Override
  public void close() {
    process.destroyForcibly().onExit().join();
  }
}
