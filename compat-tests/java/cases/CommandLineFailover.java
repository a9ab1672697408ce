package cases;

import static harness.YarnCommand.SPINNERYS;

import harness.Case;
import harness.CommandSuite;
import java.nio.file.Path;
import recovery.Daemon;
import recovery.Deployment;

/** Spinnery's {@code yarn} command on a cluster with two ResourceManagers. */
public final class CommandLineFailover extends CommandSuite {
  private Deployment site;

  @Override
  protected Path configuration() {
    return site.directory;
  }

  @Case(alone = true)
  public void administratorNamesTheActiveOne() throws Exception {
    site = closedAtEnd(new Deployment(cluster, scratch));
    site.useFailover();
    site.set("yarn.resourcemanager.ha.automatic-failover.enabled = false");
    cluster = site.enter();
    Daemon first = site.resourceManager("rm1");
    site.resourceManager("rm2");
    for (String id : Deployment.IDS) {
      site.awaitRole(id, "standby");
    }
    seeChangeBy(SPINNERYS, "rm1 to active", "rmadmin -transitionToActive rm1");
    seeChangeBy(SPINNERYS, "rm2 too", "rmadmin -transitionToActive rm2");
    seeOutputOf("state", "rmadmin -getServiceState rm1");
    seeStatusOf(
        "all states",
        "rmadmin -getAllServiceState",
        output -> output.replace("localhost", "127.0.0.1"));
    seeOutputOf("health", "rmadmin -checkHealth rm2");
    seeOutputOf("an unknown id", "rmadmin -getServiceState rm3");
    seeChangeBy(SPINNERYS, "rm1 to standby", "rmadmin -transitionToStandby rm1");
    seeChangeBy(SPINNERYS, "rm2 to active", "rmadmin -transitionToActive --forceactive rm2");
    seeOutputOf("past the standby", "node -list");
    first.kill();
    seeOutputOf("past the dead one", "rmadmin -refreshQueues");
    seeChangeBy(SPINNERYS, "its health", "rmadmin -checkHealth rm1");
  }
}
