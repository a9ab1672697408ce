package cases;

import harness.Case;
import harness.SparkSuite;
import java.util.List;

/** Spark against {@code spinnery local}, which needs no configuration. */
public final class SparkOnLocal extends SparkSuite {
  @Case(alone = true)
  public void clientModePi() throws Exception {
    computePi();
  }

  @Case(alone = true, slow = true)
  public void clusterModeFailure() throws Exception {
    String output = submit("cluster", List.of(jarsOnEveryNode(), job("failing.py")));
    seePhrases("cause", output, "Application diagnostics message: User application exited with.*");
  }

  @Case(alone = true, slow = true)
  public void clusterModeShuffle() throws Exception {
    countWords("cluster", List.of(jarsOnEveryNode()));
  }
}
