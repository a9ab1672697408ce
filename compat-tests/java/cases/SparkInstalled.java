package cases;

import harness.Case;
import harness.SparkSuite;

/** Spark against a {@code spinnery} that cargo installed outside the checkout. */
public final class SparkInstalled extends SparkSuite {
  @Case(alone = true, spinneryOnly = true)
  public void pi() throws Exception {
    computePi();
  }
}
