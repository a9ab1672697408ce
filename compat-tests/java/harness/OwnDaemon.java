package harness;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** A daemon that a case starts itself, in order to see it end or to run it for a while only. */
public final class OwnDaemon implements AutoCloseable {
  private static final Map<String, String> APACHE_CLASSES =
      Map.of(
          "nodemanager", "org.apache.hadoop.yarn.server.nodemanager.NodeManager",
          "proxyserver", "org.apache.hadoop.yarn.server.webproxy.WebAppProxyServer");

  private final Process process;
  private final Path log;

  /** Starts a daemon of the implementation under test. */
  public static OwnDaemon start(Cluster cluster, String verb, String name) throws IOException {
    String spinnery = System.getenv("COMPAT_SPINNERY");
    return spinnery == null
        ? startApache(cluster, verb, name)
        : new OwnDaemon(cluster, name, List.of(spinnery, verb));
  }

  public static OwnDaemon startApache(Cluster cluster, String verb, String name)
      throws IOException {
    String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
    String classpath =
        cluster.root.resolve("conf") + File.pathSeparator + System.getProperty("java.class.path");
    return new OwnDaemon(
        cluster,
        name,
        List.of(
            java,
            "-XX:TieredStopAtLevel=1",
            "-XX:+UseSerialGC",
            "-Djava.net.preferIPv4Stack=true",
            "--add-opens=java.base/java.lang=ALL-UNNAMED",
            "-cp",
            classpath,
            APACHE_CLASSES.get(verb)));
  }

  private OwnDaemon(Cluster cluster, String name, List<String> command) throws IOException {
    log = cluster.root.resolve(name + ".log");
    ProcessBuilder builder = new ProcessBuilder(command).directory(cluster.root.toFile());
    builder.environment().put("COMPAT_NODE", name);
    process = builder.redirectErrorStream(true).redirectOutput(log.toFile()).start();
  }

  public int awaitExit() throws InterruptedException, TimeoutException {
    if (!process.waitFor(4, TimeUnit.MINUTES)) {
      throw new TimeoutException("the daemon of " + log + " goes on running");
    }
    return process.exitValue();
  }

  public String log() throws IOException {
    return Files.readString(log);
  }

  @Override
  public void close() {
    process.destroyForcibly().onExit().join();
  }
}
