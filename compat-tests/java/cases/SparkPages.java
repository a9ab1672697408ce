package cases;

import harness.Case;
import harness.Chromium;
import harness.SparkSuite;
import harness.SparkUi;
import harness.Wait;
import java.nio.file.Files;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** The pages of a running Spark job, in Chromium. */
public final class SparkPages extends SparkSuite {
  @Case(spinneryOnly = true)
  public void fromTheOverviewToItsTimeline() throws Exception {
    List<String> arguments = new ArrayList<>(SparkUi.OPTIONS);
    arguments.addAll(List.of(jarsOnEveryNode(), job("gated_sum.py"), scratch.toString(), "1"));
    Process submit = start("sums", "cluster", arguments);
    Wait.until(
        "a task",
        Duration.ofMinutes(6),
        () -> Files.exists(scratch.resolve("waiting-0")),
        waiting -> waiting || !submit.isAlive());
    Chromium.run(cluster, "spark.mjs", Map.of(), this::see);
    Files.createFile(scratch.resolve("open"));
    see("spark-submit", "exit " + submit.waitFor());
  }
}
