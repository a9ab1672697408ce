package recovery;

import harness.SparkSuite;
import harness.Wait;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import org.apache.hadoop.yarn.api.records.ApplicationReport;

/** A Spark job on a case's own cluster, which waits halfway through its shuffle. */
public abstract class GatedSpark extends SparkSuite {
  protected Deployment site;

  protected final void deploy() throws Exception {
    site = closedAtEnd(new Deployment(cluster, scratch));
    variables.put("HADOOP_CONF_DIR", site.directory.toString());
  }

  protected final void sumSquares(String name, Action halfway) throws Exception {
    Path directory = Files.createDirectory(scratch.resolve(name));
    List<String> arguments =
        List.of(jarsOnEveryNode(), job("gated_sum.py"), directory.toString(), "1");
    Process submit = start(name, "cluster", arguments);
    Wait.until(
        "the shuffle",
        Duration.ofMinutes(6),
        () -> Files.exists(directory.resolve("waiting-0")) || !submit.isAlive(),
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
