package cases;

import harness.Case;
import harness.SparkSuite;
import java.util.List;

/** Spark against a ResourceManager and two NodeManagers, each a process of its own. */
public final class SparkOnDaemons extends SparkSuite {
  @Case(alone = true)
  public void clusterModeShuffleSurvivesAKilledExecutor() throws Exception {
    List<String> options = List.of(jarsOnEveryNode(), "--num-executors=2");
    countWords("cluster", options, scratch.resolve("killed").toString());
  }

  @Case(alone = true, slow = true)
  public void clientModeShuffleWithUploadedJars() throws Exception {
    countWords("client", List.of());
  }

  @Case(alone = true, slow = true)
  public void clientModeFailure() throws Exception {
    String output = submit("client", List.of(jarsOnEveryNode(), job("failing.py")));
    seePhrases("cause", output, "ValueError: the input has no such column");
  }
}
