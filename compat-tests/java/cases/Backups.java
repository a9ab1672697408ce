package cases;

import harness.Application;
import harness.Case;
import harness.Wait;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import recovery.Daemon;
import recovery.Deployment;
import recovery.RecoverySuite;
import recovery.RetryingAm;
import recovery.RetryingAm.Worker;
import recovery.ZooKeeperTree;

/** {@code spinnery store} beside running jobs, as the manual tells an administrator to use it. */
public final class Backups extends RecoverySuite {
  private static final String COUNTS = "\\d+ unfinished and \\d+ ended";

  private Deployment site;

  private Path useEmbeddedStore() throws Exception {
    Path store = scratch.resolve("store");
    site = deployment();
    site.set("spinnery.resourcemanager.store.dir = " + store);
    cluster = site.enter();
    return store;
  }

  @Case(spinneryOnly = true)
  public void emptiedDatabaseIsRefusedAndRestored() throws Exception {
    Path store = useEmbeddedStore();
    Daemon resourceManager = site.resourceManager();
    restoreUnderRunningWork(
        resourceManager,
        () -> {
          Files.write(store.resolve("state.redb"), new byte[0]);
          seeOutcome(
              "a start", resourceManager::start, "the file is empty", "spinnery store restore");
        });
  }

  @Case(spinneryOnly = true)
  public void damagedZnodeIsReportedAndRestored() throws Exception {
    site = deployment();
    site.useFailover();
    site.set("hadoop.zk.timeout-ms = 6000");
    cluster = site.enter();
    Daemon resourceManager = site.resourceManager("rm1");
    site.awaitRole("rm1", "active");
    ZooKeeperTree tree = closedAtEnd(site.zooKeeperTree());
    restoreUnderRunningWork(
        resourceManager, () -> tree.write("/rmstore/SpinneryRoot/cluster/keys", "\0moth-eaten"));
  }

  @Case(spinneryOnly = true)
  public void interruptedRestoreOfZookeeperIsRepeated() throws Exception {
    site = deployment();
    site.useFailover();
    cluster = site.enter();
    Daemon resourceManager = site.resourceManager("rm1");
    site.awaitRole("rm1", "active");
    Application application = application().submit();
    String backup = scratch.resolve("backup").toString();
    site.store("backup", backup);
    resourceManager.stop();
    closedAtEnd(site.zooKeeperTree()).write("/rmstore/SpinneryRoot/fence", "restoring-1");
    resourceManager.start();
    Wait.until("it to refuse the store", () -> resourceManager.log().contains("has not finished"));
    see("meanwhile", site.rmadmin("-getServiceState", "rm1"));
    seePhrases("restore", site.store("restore", backup), "^0", COUNTS);
    site.awaitRole("rm1", "active");
    see("the application", application.report().getYarnApplicationState());
  }

  private void restoreUnderRunningWork(Daemon resourceManager, Action damage) throws Exception {
    site.nodeManager();
    Application running = application().submit();
    RetryingAm am = new RetryingAm(cluster, running, scratch);
    Application killed = application().submit();
    Application released = application().submit();
    killed.awaitAm(1);
    released.awaitAm(1);
    String backup = scratch.resolve("backup").toString();
    seePhrases("backup", site.store("backup", backup), "^0", COUNTS);
    seePhrases("restore too early", site.store("restore", backup), "^1", "stop .* first");

    Worker worker = am.startWorker();
    for (Application application : List.of(killed, released)) {
      long pid = Long.parseLong(Files.readString(application.amFile(1, "pid")).strip());
      application.kill();
      Wait.until("its end", () -> ProcessHandle.of(pid).isEmpty());
    }
    Wait.until(
        "the node to report those ends",
        () -> cluster.client.getNodeReports().get(0).getNumContainers() == 2);
    resourceManager.kill();
    damage.run();
    seePhrases("verify", site.store("verify"), "^1", "is damaged");
    seePhrases("verify the backup", site.store("verify", backup), "^0", "is sound");
    seePhrases("restore", site.store("restore", backup), "^0", COUNTS, "are held");
    resourceManager.start();

    Worker later = am.startWorker();
    see("the epoch has jumped", later.container().getId().getContainerId() >> 40 > 1000);
    see("the earlier worker runs on", worker.isAlive());
    see("the running one is held", isHeld(running));
    see("the killed ones are held", isHeld(killed) && isHeld(released));
    site.spinnery("rmadmin", "-releaseApplications", released.id.toString());
    see("the released one is held", isHeld(released));
    site.spinnery("applicationattempt", "-fail", released.attempt(1).toString());
    released.awaitAm(2);
    see("the other has started again", Files.exists(killed.amFile(2, "pid")));
    killed.kill();
    see("it can be killed", killed.report().getYarnApplicationState());
    am.finish();
    running.exitAm(1, 0);
    ApplicationReport end = running.awaitEnd();
    see("ended", end.getFinalApplicationStatus() + ", " + end.getCurrentApplicationAttemptId());
  }

  private static boolean isHeld(Application application) throws Exception {
    return application.report().getDiagnostics().contains("releaseApplications");
  }

  @Case(spinneryOnly = true)
  public void flippedBitIsSalvagedUnderRunningWork() throws Exception {
    Path store = useEmbeddedStore();
    Daemon resourceManager = site.resourceManager();
    site.nodeManager();
    Application running = application().submit();
    RetryingAm am = new RetryingAm(cluster, running, scratch);
    Worker worker = am.startWorker();
    Application ended = application().submit();
    ended.kill();
    resourceManager.kill();
    byte[] bytes = Files.readAllBytes(store.resolve("state.redb"));
    // The roots of both commits, from which all records are reached.
    bytes[72] ^= 8;
    bytes[200] ^= 8;
    Files.write(store.resolve("state.redb"), bytes);
    seeOutcome("a start", resourceManager::start, "it is damaged");
    seePhrases("restore", site.store("restore", store.toString()), "^0", "source is damaged");
    resourceManager.start();
    am.startWorker();
    see("the earlier worker runs on", worker.isAlive());
    see("the ended one", ended.await(YarnApplicationState.KILLED).getYarnApplicationState());
  }
}
