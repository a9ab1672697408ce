package cases;

import harness.Case;
import harness.Wait;
import java.util.Set;
import java.util.stream.Collectors;
import org.apache.hadoop.yarn.api.records.ApplicationAttemptId;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerReport;
import recovery.Daemon;
import recovery.GatedSpark;

/** Spark through {@code kill -9} of a ResourceManager or a NodeManager. */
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
    Daemon resourceManager = site.resourceManager();
    site.nodeManager();
    sumSquares(
        "restarted",
        () -> {
          resourceManager.kill();
          resourceManager.start();
          awaitBothContainers("restarted");
        });
  }

  @Case(alone = true, spinneryOnly = true)
  public void nodeRestart() throws Exception {
    deploy();
    cluster = site.enter();
    site.resourceManager();
    Daemon node = site.nodeManager();
    sumSquares(
        "node-restarted",
        () -> {
          var attempt = applicationNamed("node-restarted").getCurrentApplicationAttemptId();
          Set<ContainerId> before = containersOf(attempt);
          node.kill();
          long killed = System.currentTimeMillis();
          node.start();
          Wait.until(
              "the node to report again",
              () -> cluster.client.getNodeReports().get(0).getLastHealthReportTime() > killed);
          see("containers", before.size() + ", the same " + before.equals(containersOf(attempt)));
          see("nodes", cluster.client.getNodeReports().size());
        });
  }

  private Set<ContainerId> containersOf(ApplicationAttemptId attempt) throws Exception {
    return cluster.client.getContainers(attempt).stream()
        .map(ContainerReport::getContainerId)
        .collect(Collectors.toSet());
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
