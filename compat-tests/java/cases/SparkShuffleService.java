package cases;

import harness.Case;
import harness.SparkSuite;
import harness.Wait;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.hadoop.yarn.api.records.ApplicationReport;

/** Spark with dynamic allocation, whose own shuffle service runs in the NodeManager's JVM host. */
public class SparkShuffleService extends SparkSuite {
  private static final Duration LIMIT = Duration.ofMinutes(8);
  private static final Pattern HOST_STARTED =
      Pattern.compile("spark_shuffle.*has started.*pid=(\\d+)");

  @Case(alone = true, spinneryOnly = true)
  public void spark43() throws Exception {
    readShuffleAfterItsExecutorAndItsHost("4.3");
  }

  @Case(alone = true, spinneryOnly = true)
  public void spark35() throws Exception {
    readShuffleAfterItsExecutorAndItsHost("3.5");
  }

  private void readShuffleAfterItsExecutorAndItsHost(String release) throws Exception {
    useSpark(release);
    String text = "the wool and the wheel\nthe wheel spins wool\nwool is yarn\n";
    List<String> arguments =
        List.of(
            jarsOnEveryNode(),
            "--conf=spark.authenticate=true",
            "--conf=spark.shuffle.service.enabled=true",
            "--conf=spark.shuffle.registration.timeout=120s",
            // Otherwise an executor would read another's files from the disk that they share.
            "--conf=spark.shuffle.readHostLocalDisk=false",
            "--conf=spark.dynamicAllocation.enabled=true",
            "--conf=spark.dynamicAllocation.shuffleTracking.enabled=false",
            "--conf=spark.dynamicAllocation.maxExecutors=1",
            "--conf=spark.dynamicAllocation.executorIdleTimeout=2s",
            job("idle_shuffle.py"),
            hdfs().write("text", text).toString(),
            hdfs().path("counts").toString(),
            scratch.toString());
    Process submit = start(applicationName(), "cluster", arguments);
    Path idle = scratch.resolve("idle");
    Wait.until(
        "no executor", LIMIT, () -> Files.exists(idle) || !submit.isAlive(), Boolean::booleanValue);
    ApplicationReport report = applicationNamed(applicationName());
    var attempt = report.getCurrentApplicationAttemptId();
    Wait.until(
        "the AM alone",
        () -> cluster.client.getContainers(attempt),
        containers -> containers.size() == 1);

    long host = host();
    see("the host is killed", ProcessHandle.of(host).orElseThrow().destroyForcibly());
    Wait.until("another host", LIMIT, this::host, found -> found != host);
    Files.createFile(scratch.resolve("open"));
    see("spark-submit", "exit " + submit.waitFor());
    see("answer", hdfs().linesOf("counts/part-*"));
    try (Stream<Path> files = Files.list(scratch)) {
      see("runs of the map", files.filter(file -> file.toString().contains("/map-")).count());
    }
  }

  private long host() throws IOException {
    var starts =
        HOST_STARTED.matcher(Files.readString(cluster.root.resolve("node1.log"))).results();
    return Long.parseLong(starts.reduce((earlier, later) -> later).orElseThrow().group(1));
  }
}
