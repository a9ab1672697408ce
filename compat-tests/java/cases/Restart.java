package cases;

import harness.Application;
import harness.Case;
import harness.Wait;
import java.util.Set;
import java.util.TreeSet;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import recovery.Daemon;
import recovery.Deployment;
import recovery.RecoverySuite;

/** One ResourceManager with a store on its own disk, killed and started again. */
public final class Restart extends RecoverySuite {
  private Deployment site;

  private Daemon start(String... settings) throws Exception {
    site = deployment();
    site.set(settings);
    cluster = site.enter();
    return site.resourceManager();
  }

  @Case
  public void runningWorkGoesOn() throws Exception {
    Daemon manager = start();
    site.nodeManager();
    runThrough(manager::kill, manager::start);
  }

  @Case
  public void waitingApplicationIsKeptAsItWasChanged() throws Exception {
    Daemon manager = start("yarn.cluster.max-application-priority = 9");
    Application application = application();
    application.context.setApplicationTags(Set.of("nightly", "etl"));
    application.context.setApplicationType("LOOM");
    ApplicationReport before = application.submit().await(YarnApplicationState.ACCEPTED);
    cluster.client.updateApplicationPriority(application.id, Priority.newInstance(4));
    manager.kill();
    manager.start();
    ApplicationReport after = application.await(YarnApplicationState.ACCEPTED);
    see(
        "name, type, user",
        after.getName() + ", " + after.getApplicationType() + ", " + after.getUser());
    see("queue and priority", after.getQueue() + ", " + after.getPriority());
    see("tags", new TreeSet<>(after.getApplicationTags()));
    see("has the same start", after.getStartTime() == before.getStartTime());
    see(
        "a new id is of a later run",
        application().id.getClusterTimestamp() > application.id.getClusterTimestamp());
    site.nodeManager();
    int attempt = application.report().getCurrentApplicationAttemptId().getAttemptId();
    see("its master starts, in attempt", application.awaitMaster(attempt).attempt.getAttemptId());
  }

  @Case
  public void labelsAreKept() throws Exception {
    Daemon manager = start("yarn.node-labels.enabled = true");
    see("adding", site.rmadmin("-addToClusterNodeLabels", "gpu(exclusive=false),ssd"));
    see("labelling", site.rmadmin("-replaceLabelsOnNode", "127.0.1.1:8041=gpu"));
    manager.stop();
    manager.start();
    see(
        "labels",
        cluster.client.getClusterNodeLabels().stream().map(Object::toString).sorted().toList());
    see("nodes", cluster.client.getNodeToLabels().values());
  }

  @Case
  public void endedApplicationsStayReadableById() throws Exception {
    start("yarn.resourcemanager.max-completed-applications = 1");
    Application oldest = application().submit();
    oldest.kill();
    application().submit().kill();
    application().submit().kill();
    Wait.until("one to be listed", () -> cluster.client.getApplications().size() == 1);
    seeResult("the oldest", () -> oldest.report().getYarnApplicationState());
    seeResult("its attempts", () -> cluster.client.getApplicationAttempts(oldest.id).size());
    seeResult("submitted again", () -> oldest.submit().report().getFinishTime() > 0);
  }

  @Case(spinneryOnly = true)
  public void fiveKillsDuringSubmissions() throws Exception {
    killDuringSubmissions(5);
  }

  @Case(spinneryOnly = true, slow = true)
  public void fiftyKillsDuringSubmissions() throws Exception {
    killDuringSubmissions(50);
  }

  private void killDuringSubmissions(int rounds) throws Exception {
    Daemon manager = start("yarn.resourcemanager.max-completed-applications = 20");
    streamThrough(
        rounds,
        () -> {
          manager.kill();
          manager.start();
        });
  }
}
