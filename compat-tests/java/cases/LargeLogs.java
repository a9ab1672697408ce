package cases;

import harness.Application;
import harness.Case;
import harness.Master;
import harness.Wait;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.stream.Stream;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.LogAggregationStatus;

/** The setuid executor's cases again, on HDFS, and what a large upload costs. */
public final class LargeLogs extends LogsOfOtherUsers {
  @Case(alone = true, spinneryOnly = true)
  public void aGigabyte() throws Exception {
    openScratch();
    Application application = application();
    Master master = application.submitUnmanaged().registered();
    String script = "head -c 999983 /dev/urandom > r; while cat r; do :; done | head -c 1G";
    Task task = new Task(master, script + " > $LOG_DIRS/large").start();
    Path log = Path.of(task.container.getId().toString(), "large");
    Wait.until(
        "the log",
        Duration.ofMinutes(5),
        () -> master.heartbeat() != null && master.completed.containsKey(task.container.getId()),
        Boolean::booleanValue);
    String written = digest(localFolders(application).get(0).resolve(log));

    ProcessHandle daemon = nodeManager();
    long before = kilobytes(daemon, "VmRSS");
    long most = before;
    boolean sawHelper = false;
    master.finish(FinalApplicationStatus.SUCCEEDED, "");
    while (application.report().getLogAggregationStatus() != LogAggregationStatus.SUCCEEDED) {
      // Each process's own peak, so that none is missed between two looks.
      long helpers = daemon.descendants().mapToLong(it -> kilobytes(it, "VmHWM")).sum();
      most = Math.max(most, kilobytes(daemon, "VmHWM") + helpers);
      sawHelper |= helpers > 0;
      Thread.sleep(50);
    }
    System.err.printf("The upload added %.1f MB%n", (most - before) / 1024.0);
    see("the helper was measured", sawHelper);
    see("adds under 64 MB", most - before < 64 * 1024);
    Log printed = yarnLogs(application, "-log_files", "large").get(0);
    see("printed", printed.digest().split(",")[0] + ", as written " + printed.digest().equals(written));
  }

  private ProcessHandle nodeManager() {
    String arguments = "nodemanager --config " + cluster.root;
    return ProcessHandle.allProcesses()
        .filter(process -> process.info().commandLine().orElse("").contains(arguments))
        .findFirst()
        .orElseThrow();
  }

  private static long kilobytes(ProcessHandle process, String figure) {
    try {
      Stream<String> lines = Files.readAllLines(Path.of("/proc/" + process.pid(), "status")).stream();
      return lines
          .filter(line -> line.startsWith(figure))
          .mapToLong(line -> Long.parseLong(line.replaceAll("\\D", "")))
          .sum();
    } catch (IOException ended) {
      return 0;
    }
  }
}
