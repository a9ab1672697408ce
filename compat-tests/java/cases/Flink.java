package cases;

import harness.Case;
import harness.Cluster;
import harness.Jobs;
import harness.Suite;
import harness.Wait;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.apache.hadoop.yarn.api.records.ApplicationReport;

/** Flink's own client, ApplicationMaster and workers, with their jars and their output on HDFS. */
public final class Flink extends Suite {
  private static final String JVM_OPTIONS =
      "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"
          + " --add-opens=java.base/java.lang=ALL-UNNAMED"
          + " --add-opens=java.base/java.util=ALL-UNNAMED";

  @Case(alone = true)
  public void applicationMode() throws Exception {
    Path libraries = libraries();
    Path jar = Jobs.jar(cluster, "FlinkSums", libraries, scratch);
    List<String> command = new ArrayList<>(List.of(System.getenv("JAVA_HOME") + "/bin/java"));
    command.addAll(List.of(JVM_OPTIONS.split(" ")));
    command.addAll(List.of("-cp", libraries + "/*:" + System.getenv("HADOOP_CONF_DIR")));
    // This is what `bin/flink` runs.
    command.addAll(List.of("org.apache.flink.client.cli.CliFrontend", "run"));
    command.addAll(List.of("--target", "yarn-application", jar.toString()));
    command.add(hdfs().path("sums").toString());

    ProcessBuilder client = new ProcessBuilder(command).directory(scratch.toFile());
    client.environment().put("FLINK_CONF_DIR", configuration().toString());
    client.environment().put("FLINK_LIB_DIR", libraries.toString());
    client.environment().put("HADOOP_USER_NAME", Cluster.USER);
    client.redirectErrorStream(true).redirectOutput(cluster.root.resolve("flink.log").toFile());
    Process running = client.start();
    closedAtEnd(running::destroyForcibly);
    see("flink run", "exit " + running.waitFor());

    ApplicationReport report =
        Wait.until(
            "the application to end",
            Duration.ofMinutes(8),
            () -> cluster.client.getApplications().get(0),
            found -> found.getFinishTime() > 0);
    see("type", report.getApplicationType());
    see("end", report.getYarnApplicationState() + ", " + report.getFinalApplicationStatus());
    see("attempts", report.getCurrentApplicationAttemptId().getAttemptId());
    see("sums", hdfs().linesOf("sums/*/part-*"));
  }

  /** Flink without its SQL and Scala parts, and with the Hadoop client that a site would add. */
  private Path libraries() throws IOException {
    Path directory = Files.createDirectory(scratch.resolve("lib"));
    String wanted = "(flink-(dist|connector)|log4j|hadoop-client-(api|runtime)|commons-logging).*";
    try (Stream<Path> flink = Files.list(Path.of(System.getenv("COMPAT_FLINK_HOME"), "lib"))) {
      Stream<Path> own = Stream.of(System.getProperty("java.class.path").split(":")).map(Path::of);
      for (Path jar : Stream.concat(flink, own).toList()) {
        if (jar.getFileName().toString().matches(wanted)) {
          Files.copy(jar, directory.resolve(jar.getFileName()));
        }
      }
    }
    return directory;
  }

  private Path configuration() throws IOException {
    Path directory = Files.createDirectory(scratch.resolve("conf"));
    Files.write(
        directory.resolve("config.yaml"),
        List.of(
            "env.java.opts.all: " + JVM_OPTIONS,
            "jobmanager.memory.process.size: 1024m",
            "taskmanager.memory.process.size: 1280m",
            "parallelism.default: 2",
            "jobmanager.bind-host: 127.0.0.1",
            "taskmanager.bind-host: 127.0.0.1",
            "rest.bind-address: 127.0.0.1",
            // A loaded machine must not be taken for a lost one.
            "pekko.ask.timeout: 5 min",
            "heartbeat.timeout: 5 min"));
    return directory;
  }
}
