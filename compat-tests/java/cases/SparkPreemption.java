package cases;

import harness.Case;
import harness.SparkSuite;
import harness.Wait;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.hadoop.yarn.api.records.ApplicationReport;

/** Two Spark applications in two queues, each guaranteed two of the cluster's four containers. */
public final class SparkPreemption extends SparkSuite {
  private static final Duration TIMEOUT = Duration.ofMinutes(4);

  @Case(alone = true)
  public void borrowedExecutorsAreTakenBack() throws Exception {
    Process borrower = runUntilTheGate("borrower", 3);
    see("containers of the borrower, alone", containersOf("borrower"));

    Process owner = runUntilTheGate("owner", 1);
    see("containers of the borrower, beside the owner", containersOf("borrower"));
    see("containers of the owner", containersOf("owner"));

    Files.createFile(scratch.resolve("borrower/open"));
    seeEnd("borrower", borrower);
    Files.createFile(scratch.resolve("owner/open"));
    seeEnd("owner", owner);
    seePhrases("the borrower's log", Files.readString(logOf("borrower")), "was preempted");
  }

  /** Starts an application in the queue of its name, and returns once each executor has a task. */
  private Process runUntilTheGate(String name, int executors) throws Exception {
    Path directory = Files.createDirectory(scratch.resolve(name));
    Process submit =
        start(
            name,
            "client",
            List.of(
                jarsOnEveryNode(),
                "--queue=" + name,
                "--num-executors=" + executors,
                "--executor-memory=512m",
                job("gated_sum.py"),
                directory.toString(),
                String.valueOf(executors)));
    Wait.until(
        "the tasks of " + name,
        TIMEOUT,
        () ->
            IntStream.range(0, executors)
                .filter(task -> Files.exists(directory.resolve("waiting-" + task)))
                .count(),
        waiting -> waiting == executors || !submit.isAlive());
    return submit;
  }

  private int containersOf(String name) throws Exception {
    return applicationNamed(name).getApplicationResourceUsageReport().getNumUsedContainers();
  }

  private void seeEnd(String name, Process submit) throws Exception {
    int status = submit.waitFor();
    ApplicationReport report =
        Wait.until(
            name + " to end", () -> applicationNamed(name), found -> found.getFinishTime() > 0);
    see("end of the " + name, "exit " + status + ", " + report.getFinalApplicationStatus());
    see("answer of the " + name, Files.readString(scratch.resolve(name).resolve("answer")));
  }
}
