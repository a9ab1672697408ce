package cases;

import harness.Case;
import harness.SparkSuite;
import harness.SparkUi;
import harness.Wait;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;

/** Spark on one NodeManager of each implementation. Neither has room for both executors. */
public final class SparkMixed extends SparkSuite {
  @Case(alone = true, spinneryOnly = true)
  public void shuffleBetweenTheTwoImplementations() throws Exception {
    List<String> arguments = new ArrayList<>(SparkUi.OPTIONS);
    arguments.addAll(List.of(jarsOnEveryNode(), "--num-executors=2"));
    arguments.addAll(List.of("--driver-memory=512m", "--executor-memory=768m"));
    arguments.addAll(List.of(job("gated_sum.py"), scratch.toString(), "2"));
    Process submit = start("mixed", "cluster", arguments);
    Wait.until(
        "a task on each executor",
        Duration.ofMinutes(8),
        () ->
            Files.exists(scratch.resolve("waiting-0"))
                && Files.exists(scratch.resolve("waiting-1")),
        waiting -> waiting || !submit.isAlive());
    see("user interface", SparkUi.observe(applicationNamed("mixed")));
    Files.createFile(scratch.resolve("open"));
    see("spark-submit", "exit " + submit.waitFor());
    see("answer", Files.readString(scratch.resolve("answer")));
    see("tasks ran on Apache's node", ranTasks("node1"));
    see("tasks ran on Spinnery's node", ranTasks("node2"));
  }

  private boolean ranTasks(String node) throws IOException {
    try (var files = Files.walk(cluster.root.resolve(node).resolve("logs"))) {
      for (Path log : files.filter(file -> file.endsWith("stderr")).toList()) {
        if (Files.readString(log).contains("Executor: Finished task")) {
          return true;
        }
      }
    }
    return false;
  }
}
