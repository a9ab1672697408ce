package recovery;

import harness.SparkSuite;
import harness.Wait;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.hadoop.yarn.api.records.ApplicationReport;

/** A Spark job on a case's own cluster, which waits halfway through its shuffle. */
public abstract class GatedSpark extends SparkSuite {
  protected Deployment site;

  /** More options for spark-submit. */
  protected final List<String> options = new ArrayList<>();

  protected final void deploy() throws Exception {
    site = closedAtEnd(new Deployment(cluster, scratch));
    variables.put("HADOOP_CONF_DIR", site.directory.toString());
  }

  protected final void sumSquares(String name, Action halfway) throws Exception {
    sumSquares(name, 1, halfway);
  }

  /** Runs the job, and {@code halfway} while a task waits on each executor. Records the result. */
  protected final void sumSquares(String name, int executors, Action halfway) throws Exception {
    Path directory = Files.createDirectory(scratch.resolve(name));
    List<String> arguments = new ArrayList<>(options);
    arguments.addAll(
        List.of(
            jarsOnEveryNode(),
            "--num-executors=" + executors,
            job("gated_sum.py"),
            directory.toString(),
            String.valueOf(executors)));
    Process submit = start(name, "cluster", arguments);
    Wait.until(
        "the shuffle",
        Duration.ofMinutes(6),
        () ->
            IntStream.range(0, executors)
                    .allMatch(task -> Files.exists(directory.resolve("waiting-" + task)))
                || !submit.isAlive(),
        Boolean::booleanValue);
    halfway.run();
    Files.createFile(directory.resolve("open"));
    int status = submit.waitFor();
    ApplicationReport end = applicationNamed(name);
    int attempt = end.getCurrentApplicationAttemptId().getAttemptId();
    see(
        "end of " + name,
        "exit %d, %s in attempt %d".formatted(status, end.getFinalApplicationStatus(), attempt));
    see("answer of " + name, Files.readString(directory.resolve("answer")));
  }
}
