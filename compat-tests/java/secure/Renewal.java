package secure;

import static org.apache.hadoop.yarn.api.records.YarnApplicationAttemptState.LAUNCHED;
import static org.apache.hadoop.yarn.api.records.YarnApplicationState.ACCEPTED;
import static org.apache.hadoop.yarn.api.records.YarnApplicationState.FAILED;

import harness.Application;
import harness.Case;
import harness.Suite;
import harness.Wait;
import java.nio.ByteBuffer;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider;
import org.apache.hadoop.io.DataOutputBuffer;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.token.Token;

/**
 * Which of a job's tokens the ResourceManager renews and cancels. There is no node, so an accepted
 * application stays until it is killed.
 */
public final class Renewal extends Suite {
  private static final String ABROAD = "abroad";

  @Case
  public void cancelledAfterTheLastApplication() throws Exception {
    Token<?> token = JobTokens.forHdfs(cluster);
    Application first = accepted(application(), token);
    Application second = accepted(application(), token);
    first.kill();
    see("valid after the first", isValidAfterCancellations(token));
    second.kill();
    awaitCancellation(token);
  }

  @Case
  public void keptIfTheApplicationAsks() throws Exception {
    Token<?> token = JobTokens.forHdfs(cluster);
    Application application = application();
    application.context.setCancelTokensWhenComplete(false);
    accepted(application, token).kill();
    see("valid", isValidAfterCancellations(token));
  }

  @Case
  public void leftAlone() throws Exception {
    Token<?> token = FileSystem.get(cluster.configuration).getDelegationToken("");
    accepted(application(), token).kill();
    see("valid without a renewer", isValidAfterCancellations(token));
    Token<?> unknown = new Token<>(new byte[1], new byte[1], new Text("WOOL"), new Text("sheep"));
    seeSubmission("unknown kind", application(), unknown);
  }

  @Case
  public void refused() throws Exception {
    Token<?> bobs = FileSystem.get(cluster.configuration).getDelegationToken("bob");
    seeSubmission("another renewer", application(), bobs);

    Token<?> real = JobTokens.forHdfs(cluster);
    Token<?> mistaken = real.copyToken();
    mistaken.setPassword(new byte[20]);
    seeSubmission("wrong password", application(), mistaken);
    see("the real one is valid", isValidAfterCancellations(real));
  }

  @Case
  public void unmanaged() throws Exception {
    Token<?> bobs = FileSystem.get(cluster.configuration).getDelegationToken("bob");
    seeSubmission("another renewer", unmanagedApplication(), bobs);

    Token<?> token = JobTokens.forHdfs(cluster);
    Application application = accepted(unmanagedApplication(), token);
    Wait.until("the AM to be awaited", () -> hasLaunchedAttempt(application));
    see("unmanaged", application.report().isUnmanagedApp());
    application.kill();
    awaitCancellation(token);
  }

  private boolean hasLaunchedAttempt(Application application) throws Exception {
    return cluster.client.getApplicationAttempts(application.id).stream()
        .anyMatch(attempt -> attempt.getYarnApplicationAttemptState() == LAUNCHED);
  }

  private Application unmanagedApplication() throws Exception {
    Application application = application();
    application.context.setUnmanagedAM(true);
    return application;
  }

  @Case
  public void nameServiceThatOnlyTheJobKnows() throws Exception {
    Token<?> token = JobTokens.forHdfs(cluster);
    Token<?> foreign = token.copyToken();
    foreign.setService(new Text("ha-hdfs:" + ABROAD));
    seeSubmission("without settings", application(), foreign);

    Application application = application();
    application.context.getAMContainerSpec().setTokensConf(settingsOfAbroad());
    seeSubmission("with them", application, foreign);
    application.kill();
    awaitCancellation(token);
  }

  /** The suite's NameNode as a name service. Apache YARN uses these in place of all its own. */
  private ByteBuffer settingsOfAbroad() throws Exception {
    Configuration settings = new Configuration(false);
    settings.set("dfs.nameservices", ABROAD);
    settings.set("dfs.ha.namenodes." + ABROAD, "a,b");
    String address = FileSystem.getDefaultUri(cluster.configuration).getAuthority();
    settings.set("dfs.namenode.rpc-address." + ABROAD + ".a", address);
    settings.set("dfs.namenode.rpc-address." + ABROAD + ".b", address);
    settings.set(
        "dfs.client.failover.proxy.provider." + ABROAD,
        ConfiguredFailoverProxyProvider.class.getName());
    for (String key : new String[] {"dfs.namenode.kerberos.principal", "hadoop.rpc.protection"}) {
      settings.set(key, cluster.configuration.get(key));
    }
    DataOutputBuffer bytes = new DataOutputBuffer();
    settings.write(bytes);
    return ByteBuffer.wrap(bytes.getData(), 0, bytes.getLength());
  }

  private void seeSubmission(String label, Application application, Token<?> token)
      throws Exception {
    JobTokens.submit(application, token);
    var report =
        Wait.until(
            "the first renewal",
            application::report,
            seen ->
                seen.getYarnApplicationState() == ACCEPTED
                    || seen.getYarnApplicationState() == FAILED);
    see(label, report.getYarnApplicationState());
    if (report.getYarnApplicationState() == FAILED) {
      seePhrases(label + ", why", report.getDiagnostics(), "Failed to renew token: Kind: \\w+");
    }
  }

  private static Application accepted(Application application, Token<?> token) throws Exception {
    JobTokens.submit(application, token).await(ACCEPTED);
    return application;
  }

  /** Looks at a token once a later application's has been cancelled, which gives it time. */
  private boolean isValidAfterCancellations(Token<?> token) throws Exception {
    Token<?> later = JobTokens.forHdfs(cluster);
    accepted(application(), later).kill();
    awaitCancellation(later);
    return JobTokens.opensHdfs(cluster, token);
  }

  private void awaitCancellation(Token<?> token) throws Exception {
    Wait.until("the token to be cancelled", () -> !JobTokens.opensHdfs(cluster, token));
  }
}
