package cases;

import static harness.Records.show;

import harness.Application;
import harness.ApplicationMaster;
import harness.Case;
import harness.Range;
import harness.Records;
import harness.Wait;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import org.apache.hadoop.io.DataOutputBuffer;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateRequest;
import org.apache.hadoop.yarn.api.protocolrecords.GetNewApplicationRequest;
import org.apache.hadoop.yarn.api.records.ApplicationAttemptId;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;

/** An application's lifecycle as its client sees it: submission, reports, and each way to end. */
public final class Applications extends LifecycleSuite {
  @Case
  public void managedAmSucceeds() throws Exception {
    Application application = application();
    application.context.setApplicationType("LOOM");
    application.context.setApplicationTags(Set.of("Nightly", "etl"));
    application.context.setResource(Records.resource(200, 1));
    long submittedAt = System.currentTimeMillis();
    ApplicationMaster am = application.submit().awaitAm(1);
    seeState("before registering", application.report());
    am.register();
    am.allocate(AllocateRequest.newBuilder().progress(0.25f).build());
    application.await(YarnApplicationState.RUNNING);
    ApplicationReport report =
        Wait.until("progress", application::report, seen -> seen.getProgress() > 0);
    seeState("running", report);
    see(
        "user, queue, type",
        List.of(report.getUser(), report.getQueue(), report.getApplicationType()));
    see("tags", new TreeSet<>(report.getApplicationTags()));
    see("AM", report.getHost() + " port " + report.getRpcPort());
    see("progress and priority", report.getProgress() + ", " + report.getPriority());
    see("tracking URL", report.getTrackingUrl());
    see("offers the AM's token", report.getAMRMToken() != null);
    var usage = report.getApplicationResourceUsageReport();
    see("uses", usage.getNumUsedContainers() + " container, " + show(usage.getUsedResources()));

    am.finish(FinalApplicationStatus.SUCCEEDED, "all spun");
    seeState("unregistered", application.report());
    Thread.sleep(1000);
    see("AM may clean up afterwards", isAlive(Files.readString(application.amFile(1, "pid"))));
    application.exitAm(1, 0);
    Wait.until(
        "the attempt to finish",
        () ->
            cluster
                .client
                .getApplicationAttemptReport(am.attempt)
                .getYarnApplicationAttemptState()
                .name(),
        "FINISHED"::equals);
    report = application.awaitEnd();
    seeState("ended", report);
    see("diagnostics", report.getDiagnostics());
    see("final progress", report.getProgress());
    see(
        "times are in order",
        0 < report.getStartTime()
            && report.getStartTime() <= report.getLaunchTime()
            && report.getLaunchTime() <= report.getFinishTime());
    // The ApplicationMaster's container has 256 MB. It has run for the second of the sleep, less
    // any rounding.
    double seconds = (System.currentTimeMillis() - submittedAt) / 1000.0;
    long memorySeconds = report.getApplicationResourceUsageReport().getMemorySeconds();
    see("memory seconds", new Range(128, 256 * seconds, "MB-seconds").describe(memorySeconds));
  }

  @Case
  public void amGetsItsEnvironmentAndTheClientsCredentials() throws Exception {
    Credentials sent = new Credentials();
    sent.addSecretKey(new Text("shuffle"), new byte[300]);
    sent.addToken(
        new Text("own"),
        new Token<>(new byte[] {1}, new byte[] {2}, new Text("OWN"), new Text("service")));
    DataOutputBuffer bytes = new DataOutputBuffer();
    sent.writeTokenStorageToStream(bytes);
    Application application = application();
    application
        .context
        .getAMContainerSpec()
        .setTokens(ByteBuffer.wrap(bytes.getData(), 0, bytes.getLength()));
    Credentials received = application.submit().amCredentials(1);
    see(
        "tokens",
        received.getAllTokens().stream()
            .map(token -> token.getKind().toString())
            .sorted()
            .toList());
    see("secret's length", received.getSecretKey(new Text("shuffle")).length);
    seePhrases(
        "environment",
        Files.readString(application.amFile(1, "env")),
        "CONTAINER_ID=.*",
        "APPLICATION_WEB_PROXY_BASE=.*",
        "APP_SUBMIT_TIME_ENV=.*");
  }

  @Case
  public void killEndsAmAndWorkers() throws Exception {
    Application application = application().submit();
    ApplicationMaster am = application.awaitAm(1).registered();
    String worker = new Task(am, WAIT_FOREVER).start().awaitLine();
    String amProcess = Files.readString(application.amFile(1, "pid"));
    cluster.client.killApplication(application.id, "over budget");
    ApplicationReport report = application.report();
    seeState("ended", report);
    seePhrases(
        "diagnostics",
        report.getDiagnostics(),
        "Application \\S+ was killed by user alice",
        "over budget");
    seeAttempts(application);
    seeOutcome(
        "waiting for the processes to end",
        () -> Wait.until("their end", () -> !isAlive(worker) && !isAlive(amProcess)));
    seeOutcome(
        "the AM allocates", am::heartbeat, "doesn't exist in ApplicationMasterService cache");
    seeOutcome("killing again", application::kill);
  }

  @Case
  public void killWhileWaitingForRoom() throws Exception {
    Application application = application();
    var nowhere = Records.ask(0, "127.0.9.9", 128, 1);
    var anywhere = Records.ask(0, "*", 128, 1);
    anywhere.setRelaxLocality(false);
    application.context.setAMContainerResourceRequests(List.of(anywhere, nowhere));
    seeState("waiting", application.submit().await(YarnApplicationState.ACCEPTED));
    application.kill();
    seeState("ended", application.report());
  }

  @Case
  public void unmanagedAm() throws Exception {
    Application application = application();
    ApplicationMaster am = application.submitUnmanaged();
    seeState("before registering", application.report());
    am.register();
    see("is unmanaged", application.await(YarnApplicationState.RUNNING).isUnmanagedApp());
    Task task = new Task(am, "echo $CONTAINER_ID");
    see("first container", task.run());
    am.finish(FinalApplicationStatus.SUCCEEDED, "");
    seeState("ended", application.awaitEnd());
  }

  @Case
  public void repeatedSubmitChangesNothing() throws Exception {
    Application application = application().submit();
    application.awaitAm(1);
    application.context.setApplicationName("another name");
    seeOutcome("while it runs", application::submit);
    see("name", application.report().getName());
    application.kill();
    seeOutcome("after it ended", application::submit);
    seeState("state", application.report());
    seeAttempts(application);
  }

  @Case
  public void defaultsOfASubmission() throws Exception {
    Application application = application();
    application.context.setApplicationName(null);
    ApplicationReport report = application.submit().await(YarnApplicationState.ACCEPTED);
    see(
        "name, queue, type",
        List.of(report.getName(), report.getQueue(), report.getApplicationType()));
    var offer = application.protocol.getNewApplication(GetNewApplicationRequest.newInstance());
    see("maximum", show(offer.getMaximumResourceCapability()));
  }

  @Case
  public void amSizeGivenAsARequest() throws Exception {
    Application application = application();
    application.context.setResource(null);
    application.context.setAMContainerResourceRequests(List.of(Records.ask(0, "*", 300, 1)));
    application.submit().awaitAm(1);
    var container = cluster.client.getContainers(application.attempt(1)).get(0);
    see(
        "container",
        show(container.getAllocatedResource()) + " at priority " + container.getPriority());
  }

  @Case
  public void unknownQueue() throws Exception {
    Application application = application();
    application.context.setQueue("nowhere");
    seeOutcome(
        "submitting",
        () -> cluster.client.submitApplication(application.context),
        "unknown queue: nowhere");
    seeState("state", application.report());
    see("its description", cluster.client.getQueueInfo("nowhere"));
  }

  @Case
  public void unknownApplication() throws Exception {
    ApplicationId unknown = ApplicationId.newInstance(1_500_000_000_000L, 7);
    ApplicationAttemptId attempt = ApplicationAttemptId.newInstance(unknown, 1);
    var client = cluster.client;
    seeOutcome(
        "report",
        () -> client.getApplicationReport(unknown),
        "Application with id '\\S+' doesn't exist in RM");
    seeOutcome("kill", () -> client.killApplication(unknown));
    seeOutcome("attempts", () -> client.getApplicationAttempts(unknown));
    seeOutcome("attempt", () -> client.getApplicationAttemptReport(attempt));
    seeOutcome("fail attempt", () -> client.failApplicationAttempt(attempt));
    seeOutcome("containers", () -> client.getContainers(attempt));
    seeOutcome(
        "container", () -> client.getContainerReport(ContainerId.newContainerId(attempt, 1)));

    Application known = application();
    known.submitUnmanaged();
    seeOutcome("unknown attempt", () -> client.getApplicationAttemptReport(known.attempt(5)));
    seeOutcome(
        "unknown container",
        () -> client.getContainerReport(ContainerId.newContainerId(known.attempt(1), 99)));
  }
}
