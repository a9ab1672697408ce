package cases;

import harness.Application;
import harness.ApplicationMaster;
import harness.Case;
import harness.NodeMemory;
import harness.Wait;
import java.time.Duration;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.LogAggregationStatus;

/** The cases of {@link LogsOfOtherUsers} on HDFS, and the memory that a large upload takes. */
public final class LargeLogs extends LogsOfOtherUsers {
  private static final String WRITE_A_GIGABYTE =
      "head -c 9999991 /dev/urandom > r; while cat r; do :; done | head -c 1G > $LOG_DIRS/large";

  @Case(alone = true, spinneryOnly = true)
  public void aGigabyte() throws Exception {
    // A cluster's first upload takes three helper processes, one after another, whose peaks would
    // be added up.
    Application first = application();
    ApplicationMaster firstAm = first.submitUnmanaged().registered();
    new Task(firstAm, "true").run();
    finish(first, firstAm);

    Application application = application();
    ApplicationMaster am = application.submitUnmanaged().registered();
    ContainerId id = new Task(am, WRITE_A_GIGABYTE).start().container.getId();
    Wait.until(
        "the log",
        Duration.ofMinutes(5),
        () -> am.heartbeat() != null && am.completed.containsKey(id),
        Boolean::booleanValue);
    String written = digest(localDirectories(application).get(0).resolve(id + "/large"));

    NodeMemory memory = new NodeMemory(cluster, "--helper=logs");
    am.finish(FinalApplicationStatus.SUCCEEDED, "");
    long megabytes =
        memory.growthInMegabytes(
            () -> application.report().getLogAggregationStatus() == LogAggregationStatus.SUCCEEDED);
    System.err.println("The upload added " + megabytes + " MB");
    see("adds under 64 MB", megabytes < 64);
    String printed = yarnLogs(application, "-log_files", "large").get(0).digest();
    see("printed", printed.split(",")[0] + ", as written " + printed.equals(written));
  }
}
