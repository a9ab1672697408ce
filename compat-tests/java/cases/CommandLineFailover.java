package cases;

import static harness.YarnCommand.SPINNERYS;

import harness.Case;
import harness.CommandSuite;
import java.nio.file.Path;
import recovery.Daemon;
import recovery.Deployment;

/** Spinnery's {@code yarn} command before two ResourceManagers. */
public final class CommandLineFailover extends CommandSuite {
  private Deployment site;

  @Override
  protected Path configuration() {
    return site.folder;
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
    change(SPINNERYS, "rm1 to active", "rmadmin -transitionToActive rm1");
    change(SPINNERYS, "rm2 too", "rmadmin -transitionToActive rm2");
    yarn("state", "rmadmin -getServiceState rm1");
    agree("all states", "rmadmin -getAllServiceState", it -> it.replace("localhost", "127.0.0.1"));
    yarn("health", "rmadmin -checkHealth rm2");
    yarn("an unknown id", "rmadmin -getServiceState rm3");
    change(SPINNERYS, "rm1 to standby", "rmadmin -transitionToStandby rm1");
    change(SPINNERYS, "rm2 to active", "rmadmin -transitionToActive --forceactive rm2");
    yarn("past the standby", "node -list");
    first.kill();
    yarn("past the dead one", "rmadmin -refreshQueues");
    change(SPINNERYS, "its health", "rmadmin -checkHealth rm1");
  }
}
