package cases;

import static harness.Records.launchContext;

import harness.Application;
import harness.ApplicationMaster;
import harness.Case;
import harness.Wait;
import org.apache.hadoop.yarn.api.protocolrecords.FailApplicationAttemptRequest;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;

/** When an ApplicationMaster gets another attempt, and what that attempt inherits. */
public final class Attempts extends LifecycleSuite {
  private Application failingAtOnce(int maxAttempts) throws Exception {
    Application application = application();
    application.context.setAMContainerSpec(launchContext("echo broken > <LOG_DIR>/stderr; exit 7"));
    application.context.setMaxAppAttempts(maxAttempts);
    return application;
  }

  @Case
  public void unregisteringAsFailedIsNotRetried() throws Exception {
    Application application = application().submit();
    application.awaitAm(1).registered().finish(FinalApplicationStatus.FAILED, "bad input");
    application.exitAm(1, 1);
    ApplicationReport report = application.awaitEnd();
    seeState("ended", report);
    see("diagnostics", report.getDiagnostics());
    see("last attempt", report.getCurrentApplicationAttemptId());
  }

  @Case
  public void attemptsStopAtTheDefaultLimit() throws Exception {
    Application application = failingAtOnce(0).submit();
    ApplicationReport report = application.awaitEnd();
    seeState("ended", report);
    seeAttempts(application);
    seePhrases(
        "diagnostics",
        report.getDiagnostics(),
        "Application \\S+ failed 2 times",
        "AM Container for \\S+ exited with  exitCode: 7",
        "broken",
        "Failing the application");
  }

  @Case
  public void attemptsStopAtTheApplicationsLimit() throws Exception {
    for (int limit : new int[] {1, 3, 9}) {
      ApplicationReport report = failingAtOnce(limit).submit().awaitEnd();
      see(
          "attempts when " + limit + " are asked for, and 4 allowed",
          report.getCurrentApplicationAttemptId().getAttemptId());
    }
  }

  @Case
  public void exitingWithoutUnregisteringIsAFailure() throws Exception {
    Application application = application().submit();
    ApplicationMaster first = application.awaitAm(1).registered();
    application.exitAm(1, 0);
    ApplicationMaster second = application.awaitAm(2);
    seeState("between attempts", application.report());
    seeOutcome("the first AM allocates", first::heartbeat);
    second.registered().finish(FinalApplicationStatus.SUCCEEDED, "");
    application.exitAm(2, 0);
    seeState("ended", application.awaitEnd());
    var failed = cluster.client.getApplicationAttemptReport(first.attempt);
    see(
        "first attempt",
        failed.getYarnApplicationAttemptState() + " in " + failed.getAMContainerId());
    seePhrases("its diagnostics", failed.getDiagnostics(), "exited with  exitCode: 0");
  }

  @Case
  public void oldFailuresAreForgotten() throws Exception {
    Application application = application();
    application.context.setMaxAppAttempts(2);
    application.context.setAttemptFailuresValidityInterval(1000);
    application.submit();
    for (int attempt = 1; attempt <= 3; attempt++) {
      application.awaitAm(attempt);
      Thread.sleep(1500);
      application.exitAm(attempt, 1);
    }
    see("attempt after three spaced failures, of 2 allowed", application.awaitAm(4).attempt);
  }

  @Case
  public void recentFailuresCount() throws Exception {
    Application application = failingAtOnce(2);
    application.context.setAttemptFailuresValidityInterval(600_000);
    seeState("ended", application.submit().awaitEnd());
    seeAttempts(application);
  }

  @Case
  public void containersEndWithTheirAttempt() throws Exception {
    Application application = application().submit();
    String worker = new Task(application.awaitAm(1).registered(), WAIT_FOREVER).start().awaitLine();
    application.exitAm(1, 1);
    see("handed over", application.awaitAm(2).register().getContainersFromPreviousAttempts());
    seeOutcome(
        "waiting for the worker to end", () -> Wait.until("its end", () -> !isAlive(worker)));
  }

  @Case
  public void containersAreKeptAcrossAttempts() throws Exception {
    Application application = application();
    application.context.setKeepContainersAcrossApplicationAttempts(true);
    ApplicationMaster first = application.submit().awaitAm(1).registered();
    Task kept = new Task(first, WAIT_FOREVER).start();
    String worker = kept.awaitLine();
    ContainerId id = kept.container.getId();
    kept.awaitReported();
    application.exitAm(1, 1);

    ApplicationMaster second = application.awaitAm(2);
    var handedOver = second.register();
    see(
        "handed over",
        handedOver.getContainersFromPreviousAttempts().stream().map(Container::getId).toList());
    see("node tokens", handedOver.getNMTokensFromPreviousAttempts().size());
    see("still runs", isAlive(worker));
    see("the new AM sees", second.nodeOf(kept.container).status(id).getState());
    second.nodeOf(kept.container).stop(id);
    see("exit status, stopped by the new AM", second.awaitEnd(id).getExitStatus());
  }

  @Case
  public void failApplicationAttempt() throws Exception {
    Application application = application().submit();
    ApplicationMaster first = application.awaitAm(1).registered();
    application.await(YarnApplicationState.RUNNING);
    application.protocol.failApplicationAttempt(
        FailApplicationAttemptRequest.newInstance(first.attempt));
    ApplicationMaster second = application.awaitAm(2).registered();
    application.await(YarnApplicationState.RUNNING);
    seeAttempts(application);
    seePhrases(
        "diagnostics",
        cluster.client.getApplicationAttemptReport(first.attempt).getDiagnostics(),
        "Attempt failed by user");
    cluster.client.failApplicationAttempt(second.attempt);
    seeState("after the last attempt is failed too", application.awaitEnd());
  }

  @Case
  public void unmanagedAmGetsOneAttempt() throws Exception {
    Application application = application();
    application.context.setMaxAppAttempts(3);
    ApplicationMaster am = application.submitUnmanaged().registered();
    application.await(YarnApplicationState.RUNNING);
    cluster.client.failApplicationAttempt(am.attempt);
    ApplicationReport report = application.awaitEnd();
    seeState("ended", report);
    seePhrases("diagnostics", report.getDiagnostics(), "Unmanaged application \\S+ failed");
    seeAttempts(application);
  }
}
