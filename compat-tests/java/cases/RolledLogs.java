package cases;

import harness.Application;
import harness.ApplicationMaster;
import harness.Case;
import harness.LogSuite;
import harness.Wait;
import java.nio.file.Files;
import java.util.Comparator;
import java.util.List;
import java.util.stream.Collectors;
import org.apache.hadoop.yarn.api.records.LogAggregationContext;
import org.apache.hadoop.yarn.api.records.LogAggregationStatus;

/** Uncompressed logs in a shared directory, on a site that allows uploads while a job runs. */
public final class RolledLogs extends LogSuite {
  private Application application;
  private ApplicationMaster am;
  private List<String> seen = List.of();

  @Case(alone = true)
  public void byteForByte() throws Exception {
    seeAwkwardLogs();
  }

  @Case
  public void oldestUploadsAreDeleted() throws Exception {
    Task task =
        start(
            """
            touch stays not.rolled
            for n in 1 2 3 4; do echo part $n > next; mv next $n.rolled; step $n; done""");
    for (int step = 1; step <= 4; step++) {
      awaitUploadThen(step);
    }
    await(application, LogAggregationStatus.RUNNING);
    task.awaitEnd();
    finish(application, am);
    see("files", remoteFiles(application).size());
    see(
        "named by node and time",
        uploads().stream().allMatch(name -> name.matches(".+_\\d+_\\d{13}")));
    var logs = yarnLogs(application).stream().filter(Log::isFromTheJob);
    logs.forEach(log -> see(log.name(), log.digest() + " " + log.start()));
  }

  @Case
  public void uploadedFilesLeaveTheNode() throws Exception {
    start("echo 1 > next; mv next a.rolled; while [ -e a.rolled ]; do sleep 0.1; done").awaitEnd();
    finish(application, am);
    see("names", namesOfJobLogs(yarnLogs(application)));
  }

  /** Apache's NodeManager deletes a file that is still open, and loses the rest of it. */
  @Case(spinneryOnly = true)
  public void anOpenFileIsUploadedInPieces() throws Exception {
    Task task =
        start(
            """
            exec 3>next; echo first >&3; mv next a.rolled; step 1
            echo tick > next; mv next tick.rolled; step 2
            echo second >&3; mv a.rolled b.rolled""");
    awaitUploadThen(1);
    awaitUploadThen(2);
    task.awaitEnd();
    finish(application, am);
    var pieces = yarnLogs(application).stream().filter(log -> log.name().matches("[ab].rolled"));
    var inOrder = pieces.sorted(Comparator.comparing(Log::node)).map(Log::start);
    see("pieces", inOrder.collect(Collectors.joining("+ ")));
  }

  /**
   * Runs a script in its log directory, where {@code step N} waits for {@link #awaitUploadThen}.
   */
  private Task start(String script) throws Exception {
    application = application();
    application.context.setLogAggregationContext(
        LogAggregationContext.newInstance(null, null, "\\.rolled$", "^not"));
    am = application.submitUnmanaged().registered();
    String step = "step() { until [ -e " + scratch + "/$1 ]; do sleep 0.1; done; }\n";
    return new Task(am, step + "cd $LOG_DIRS\n" + script).start();
  }

  private void awaitUploadThen(int step) throws Exception {
    List<String> before = seen;
    seen = Wait.until("upload " + step, this::uploads, now -> !before.containsAll(now));
    Files.createFile(scratch.resolve(String.valueOf(step)));
  }

  /** The uploaded files. Only their names are read, since a file may be deleted at any moment. */
  private List<String> uploads() throws Exception {
    var directory = new java.io.File(remoteDirectory(application).toUri().getPath());
    String[] names = directory.list((in, name) -> !name.endsWith(".tmp") && !name.endsWith(".crc"));
    return names == null ? List.of() : List.of(names);
  }
}
