package harness;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Set;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.GetApplicationAttemptReportRequest;
import org.apache.hadoop.yarn.api.protocolrecords.GetApplicationReportRequest;
import org.apache.hadoop.yarn.api.protocolrecords.GetNewApplicationRequest;
import org.apache.hadoop.yarn.api.protocolrecords.KillApplicationRequest;
import org.apache.hadoop.yarn.api.protocolrecords.SubmitApplicationRequest;
import org.apache.hadoop.yarn.api.records.ApplicationAttemptId;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.YarnApplicationAttemptState;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import org.apache.hadoop.yarn.exceptions.ApplicationNotFoundException;
import org.apache.hadoop.yarn.util.ConverterUtils;

/**
 * An application for which the case itself acts as the ApplicationMaster (AM).
 *
 * <p>A managed AM's container runs a short shell script, which copies its tokens to a file and then
 * reads its exit code from a pipe. So an AM costs no JVM, and the case controls its every call.
 */
public final class Application {
  private static final Set<YarnApplicationState> ENDED =
      Set.of(
          YarnApplicationState.FINISHED, YarnApplicationState.FAILED, YarnApplicationState.KILLED);

  private static final String AM_SCRIPT =
      """
      attempt=${CONTAINER_ID%_*}
      prefix=$1_$((10#${attempt##*_}))
      mkfifo "$prefix.exit"
      env > "$prefix.env"
      echo $$ > "$prefix.pid"
      cp "$HADOOP_TOKEN_FILE_LOCATION" "$prefix.part" && mv "$prefix.part" "$prefix.tokens"
      read -r code < "$prefix.exit"
      exit "$code"
      """;

  public final ApplicationId id;

  /** What will be submitted. Change it before {@link #submit}. */
  public final ApplicationSubmissionContext context =
      org.apache.hadoop.yarn.util.Records.newRecord(ApplicationSubmissionContext.class);

  public final ApplicationClientProtocol protocol;
  private final Cluster cluster;
  private final Path scratch;

  Application(Cluster cluster, ApplicationClientProtocol protocol, String name, Path scratch)
      throws Exception {
    this.cluster = cluster;
    this.scratch = scratch;
    this.protocol = protocol;
    id = protocol.getNewApplication(GetNewApplicationRequest.newInstance()).getApplicationId();
    Path script = Files.writeString(scratch.resolve(id + ".sh"), AM_SCRIPT);
    context.setApplicationId(id);
    context.setApplicationName(name);
    context.setResource(Records.resource(128, 1));
    context.setAMContainerSpec(
        Records.launchContext("bash " + script + " " + scratch.resolve(id.toString())));
  }

  public Application submit() throws Exception {
    protocol.submitApplication(SubmitApplicationRequest.newInstance(context));
    return this;
  }

  /** Submits this application as unmanaged, and returns its AM, not yet registered. */
  public ApplicationMaster submitUnmanaged() throws Exception {
    context.setUnmanagedAM(true);
    submit();
    ApplicationReport report =
        Wait.until(
            "the AM's token",
            this::report,
            seen -> seen.getAMRMToken() != null || ENDED.contains(seen.getYarnApplicationState()));
    if (report.getAMRMToken() == null) {
      throw new IllegalStateException(id + " ended: " + report.getDiagnostics());
    }
    return am(1, ConverterUtils.convertFromYarn(report.getAMRMToken(), (Text) null));
  }

  /** Waits for the container of a managed attempt to run, and returns its unregistered AM. */
  public ApplicationMaster awaitAm(int attempt) throws Exception {
    for (Token<?> token : amCredentials(attempt).getAllTokens()) {
      if (token.getKind().toString().equals("YARN_AM_RM_TOKEN")) {
        return am(attempt, token);
      }
    }
    throw new IllegalStateException("the AM's credentials hold no YARN_AM_RM_TOKEN");
  }

  public Credentials amCredentials(int attempt) throws Exception {
    Path tokens = amFile(attempt, "tokens");
    Wait.until("attempt " + attempt + " of " + id + " to start", () -> Files.exists(tokens));
    return Credentials.readTokenStorageFile(tokens.toFile(), cluster.configuration);
  }

  private ApplicationMaster am(int attempt, Token<?> token) throws Exception {
    // Apache YARN mishandles an AM that registers before its launch has been noted.
    Wait.until(
        "attempt " + attempt + " to be launched",
        () ->
            protocol
                .getApplicationAttemptReport(
                    GetApplicationAttemptReportRequest.newInstance(attempt(attempt)))
                .getApplicationAttemptReport()
                .getYarnApplicationAttemptState(),
        state -> state.compareTo(YarnApplicationAttemptState.LAUNCHED) >= 0);
    return new ApplicationMaster(cluster, attempt(attempt), token);
  }

  /**
   * A file through which a managed AM's script and the case communicate, such as {@code env} or
   * {@code pid}.
   */
  public Path amFile(int attempt, String suffix) {
    return scratch.resolve(id + "_" + attempt + "." + suffix);
  }

  /** Has the container of a managed AM exit with {@code code}. */
  public void exitAm(int attempt, int code) throws IOException {
    Files.writeString(amFile(attempt, "exit"), code + "\n");
  }

  public ApplicationAttemptId attempt(int number) {
    return ApplicationAttemptId.newInstance(id, number);
  }

  public ApplicationReport report() throws Exception {
    return protocol
        .getApplicationReport(GetApplicationReportRequest.newInstance(id))
        .getApplicationReport();
  }

  public ApplicationReport await(YarnApplicationState state) throws Exception {
    Wait.until(id + " to be " + state, () -> report().getYarnApplicationState(), state::equals);
    return report();
  }

  public ApplicationReport awaitEnd() throws Exception {
    Wait.until(id + " to end", () -> report().getYarnApplicationState(), ENDED::contains);
    return report();
  }

  public void kill() throws Exception {
    KillApplicationRequest request = KillApplicationRequest.newInstance(id);
    Wait.until("the kill", () -> protocol.forceKillApplication(request).getIsKillCompleted());
  }

  void discard() throws Exception {
    try {
      kill();
    } catch (ApplicationNotFoundException neverAccepted) {
      // An application that was never accepted needs no clean-up.
    }
  }
}
