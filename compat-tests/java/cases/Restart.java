package cases;

import harness.Application;
import harness.Case;
import harness.Cluster;
import harness.Wait;
import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.SubmitApplicationRequest;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import recovery.Daemon;
import recovery.Deployment;
import recovery.RecoverySuite;

/** One ResourceManager with a store on its own disk, killed and started again. */
public final class Restart extends RecoverySuite {
  private static final String NO_SPACE = "No space left on device";

  private Deployment site;

  private Daemon start(String... settings) throws Exception {
    site = deployment();
    site.set(settings);
    cluster = site.enter();
    return site.resourceManager();
  }

  @Case
  public void runningWorkGoesOn() throws Exception {
    Daemon resourceManager = start();
    site.nodeManager();
    runThrough(resourceManager::kill, resourceManager::start);
  }

  /** One container ends while the ResourceManager is away, and the other has yet to be granted. */
  @Case(spinneryOnly = true)
  public void spinneryRunGoesOn() throws Exception {
    Daemon resourceManager = start("yarn.nodemanager.resource.memory-mb = 1024");
    site.nodeManager();
    String script =
        "cd \"$0\"; touch started; until [ -e gate ]; do sleep 0.1; done;"
            + " echo $SPINNERY_RANK; touch ended";
    FutureTask<String> run =
        new FutureTask<>(
            () -> site.spinnery("run", "-n2", "--", "sh", "-c", script, scratch.toString()));
    new Thread(run).start();
    Wait.until("the first to start", () -> Files.exists(scratch.resolve("started")));
    resourceManager.kill();
    Files.createFile(scratch.resolve("gate"));
    Wait.until("the first to end", () -> Files.exists(scratch.resolve("ended")));
    resourceManager.start();
    see("ranks", run.get(4, TimeUnit.MINUTES).lines().sorted().toList());
    see("final status", cluster.client.getApplications().get(0).getFinalApplicationStatus());
  }

  @Case
  public void waitingApplicationIsKeptAsItWasChanged() throws Exception {
    Daemon resourceManager = start("yarn.cluster.max-application-priority = 9");
    Application application = application();
    application.context.setApplicationTags(Set.of("nightly", "etl"));
    application.context.setApplicationType("LOOM");
    ApplicationReport before = application.submit().await(YarnApplicationState.ACCEPTED);
    cluster.client.updateApplicationPriority(application.id, Priority.newInstance(4));
    resourceManager.kill();
    resourceManager.start();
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
    see("its AM starts, in attempt", application.awaitAm(attempt).attempt.getAttemptId());
  }

  @Case
  public void labelsAreKept() throws Exception {
    Daemon resourceManager = start("yarn.node-labels.enabled = true");
    see("adding", site.rmadmin("-addToClusterNodeLabels", "gpu(exclusive=false),ssd"));
    see("labelling", site.rmadmin("-replaceLabelsOnNode", "127.0.1.1:8041=gpu"));
    resourceManager.stop();
    resourceManager.start();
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
  public void fullDiskRefusesNewWorkAndLosesNothing() throws Exception {
    Path disk = smallDisk();
    Daemon resourceManager = start("spinnery.resourcemanager.store.dir = " + disk.resolve("store"));
    List<Application> acknowledged = new ArrayList<>(List.of(application().submit()));
    Path filler = disk.resolve("filler");
    seeOutcome("filling the disk", () -> Files.write(filler, new byte[64 << 20]), NO_SPACE);
    Application refused = application();
    refused.context.getAMContainerSpec().setEnvironment(Map.of("V", "x".repeat(4 << 20)));
    seeOutcome("a submission", refused::submit, "cannot write its store", NO_SPACE);
    see("the earlier one", acknowledged.get(0).report().getYarnApplicationState());

    Files.delete(filler);
    Wait.until("the store to work", () -> resourceManager.log().contains("can be written again"));
    acknowledged.add(application().submit());
    resourceManager.kill();
    resourceManager.start();
    for (Application application : acknowledged) {
      see(
          "after a restart, " + application.id.getId(),
          application.report().getYarnApplicationState());
    }
    see("the refused one", refused.report().getYarnApplicationState());
  }

  /** A tmpfs of 32 MB, reached through the process in whose namespace it is mounted. */
  private Path smallDisk() throws Exception {
    Path directory = Files.createDirectory(scratch.resolve("disk"));
    String script = "mount -t tmpfs -o size=32m,mode=700 tmpfs \"$0\" && echo && exec cat";
    Process holder =
        new ProcessBuilder("unshare", "-rm", "sh", "-c", script, directory.toString())
            .redirectError(Redirect.INHERIT)
            .start();
    closedAtEnd(holder::destroyForcibly);
    if (holder.getInputStream().read() < 0) {
      throw new IOException("this case needs unshare and user namespaces");
    }
    return Path.of("/proc/" + holder.pid() + "/root" + directory);
  }

  @Case(spinneryOnly = true)
  public void userPastTheBacklogWaitsAndOthersDoNot() throws Exception {
    start("spinnery.resourcemanager.max-unended-applications = 2");
    Application first = application().submit();
    Application second = application();
    ApplicationClientProtocol direct =
        cluster.connect(ApplicationClientProtocol.class, cluster.address("address"), Cluster.USER);
    seeOutcome(
        "a second one, without retries",
        () -> direct.submitApplication(SubmitApplicationRequest.newInstance(second.context)),
        "One user may have 1 unended applications");
    FutureTask<Application> retrying = new FutureTask<>(second::submit);
    new Thread(retrying).start();
    seeOutcome("another user's", applicationOf("bob")::submit);
    Thread.sleep(500);
    see("Hadoop's client keeps trying", !retrying.isDone());
    first.kill();
    see("until the first has ended", retrying.get().report().getYarnApplicationState());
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
    Daemon resourceManager = start("yarn.resourcemanager.max-completed-applications = 20");
    streamThrough(
        rounds,
        () -> {
          resourceManager.kill();
          resourceManager.start();
        });
  }
}
