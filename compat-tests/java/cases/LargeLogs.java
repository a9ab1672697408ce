package cases;

import harness.Application;
import harness.Case;
import harness.Master;
import harness.NodeMemory;
import harness.Wait;
import java.time.Duration;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.LogAggregationStatus;

/** The setuid executor's cases again, on HDFS, and what a large upload costs. */
public final class LargeLogs extends LogsOfOtherUsers {
  private static final String WRITE_A_GIGABYTE =
      "head -c 9999991 /dev/urandom > r; while cat r; do :; done | head -c 1G > $LOG_DIRS/large";

  @Case(alone = true, spinneryOnly = true)
  public void aGigabyte() throws Exception {
    // A cluster's first upload takes three helpers in turn, whose peaks would be added up.
    Application first = application();
    Master firstMaster = first.submitUnmanaged().registered();
    new Task(firstMaster, "true").run();
    finish(first, firstMaster);

    Application application = application();
    Master master = application.submitUnmanaged().registered();
    ContainerId id = new Task(master, WRITE_A_GIGABYTE).start().container.getId();
    Wait.until(
        "the log",
        Duration.ofMinutes(5),
        () -> master.heartbeat() != null && master.completed.containsKey(id),
        Boolean::booleanValue);
    String written = digest(localFolders(application).get(0).resolve(id + "/large"));

    NodeMemory memory = new NodeMemory(cluster, "--helper=logs");
    master.finish(FinalApplicationStatus.SUCCEEDED, "");
    long megabytes =
        memory.growthInMegabytes(
            () -> application.report().getLogAggregationStatus() == LogAggregationStatus.SUCCEEDED);
    System.err.println("The upload added " + megabytes + " MB");
    see("adds under 64 MB", megabytes < 64);
    String printed = yarnLogs(application, "-log_files", "large").get(0).digest();
    see("printed", printed.split(",")[0] + ", as written " + printed.equals(written));
  }
}
