package cases;

import harness.Case;
import harness.Wait;
import recovery.Daemon;
import recovery.GatedSpark;

/** Spark through {@code kill -9} of a ResourceManager. */
public final class SparkThroughOutages extends GatedSpark {
  private void awaitBothContainers(String name) throws Exception {
    Wait.until(
        "the driver and the executor to be known again",
        () -> applicationNamed(name).getApplicationResourceUsageReport().getNumUsedContainers(),
        count -> count == 2);
  }

  @Case(alone = true, spinneryOnly = true)
  public void restart() throws Exception {
    deploy();
    cluster = site.enter();
    Daemon manager = site.resourceManager();
    site.nodeManager();
    sumSquares(
        "restarted",
        () -> {
          manager.kill();
          manager.start();
          awaitBothContainers("restarted");
        });
  }

  @Case(alone = true, spinneryOnly = true)
  public void failover() throws Exception {
    deploy();
    site.useFailover();
    cluster = site.enter();
    Daemon active = site.resourceManager("rm1");
    site.awaitRole("rm1", "active");
    site.resourceManager("rm2");
    site.nodeManager();
    sumSquares(
        "failed-over",
        () -> {
          active.kill();
          awaitBothContainers("failed-over");
        });
  }
}
