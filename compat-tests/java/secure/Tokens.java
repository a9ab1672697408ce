package secure;

import static java.nio.charset.StandardCharsets.UTF_8;

import harness.Application;
import harness.ApplicationMaster;
import harness.Case;
import harness.Range;
import harness.Wait;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.CancelDelegationTokenRequest;
import org.apache.hadoop.yarn.api.protocolrecords.GetApplicationReportRequest;
import org.apache.hadoop.yarn.api.protocolrecords.RenewDelegationTokenRequest;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.security.client.ClientToAMTokenIdentifier;
import org.apache.hadoop.yarn.security.client.ClientToAMTokenSecretManager;
import org.apache.hadoop.yarn.security.client.RMDelegationTokenIdentifier;
import org.apache.hadoop.yarn.util.ConverterUtils;

/** The cases about the tokens that the ResourceManager issues. */
public abstract class Tokens extends Logins {
  private static final long DAY_MS = Duration.ofDays(1).toMillis();

  @Case(alone = true)
  public void delegationTokenFields() throws Exception {
    Token<?> token = delegationToken(as("alice"), "rm/localhost@EXAMPLE.COM");
    var identifier = (RMDelegationTokenIdentifier) token.decodeIdentifier();
    see("kind and service", token.getKind() + " '" + token.getService() + "'");
    see("people", people(identifier));
    see("issued", cluster.timesSinceStart().describe(identifier.getIssueDate()));
    see("days to live", (identifier.getMaxDate() - identifier.getIssueDate()) / (double) DAY_MS);
    long before = System.currentTimeMillis();
    long expiry = renew(as("rm"), token);
    Range tomorrow = new Range(before + DAY_MS, System.currentTimeMillis() + DAY_MS, "tomorrow");
    see("renewed until", tomorrow.describe(expiry));

    var proxy = UserGroupInformation.createProxyUser("bob", cluster.realm.login("oozie"));
    Token<?> proxied = delegationToken(clientOf(proxy), "oozie");
    see("through a proxy", people((RMDelegationTokenIdentifier) proxied.decodeIdentifier()));
    see("alice's submits as", submitThrough(clientWith(token)).getUser());
    see("the proxy's submits as", submitThrough(clientWith(proxied)).getUser());
  }

  private static String people(RMDelegationTokenIdentifier identifier) {
    return "owner '%s', renewer '%s', real user '%s'"
        .formatted(identifier.getOwner(), identifier.getRenewer(), identifier.getRealUser());
  }

  @Case(alone = true)
  public void whoRenewsAndCancels() throws Exception {
    Token<?> token = delegationToken(as("alice"), "bob");
    seeOutcome("the renewer renews", () -> renew(as("bob"), token));
    String notRenewer = "tries to renew a token";
    seeRefusal("the owner renews", "renew", () -> renew(as("alice"), token), notRenewer);
    seeRefusal("another renews", "renew", () -> renew(as("eve"), token), notRenewer);
    seeRefusal(
        "another cancels", "cancel", () -> cancel(as("eve"), token), "not authorized to cancel");
    seeOutcome("the renewer cancels", () -> cancel(as("bob"), token));

    Token<?> unrenewable = delegationToken(as("alice"), "");
    seeRefusal(
        "without a renewer", "renew", () -> renew(as("alice"), unrenewable), "without a renewer");
    seeOutcome("the owner cancels", () -> cancel(as("alice"), unrenewable));
  }

  @Case(alone = true)
  public void aTokenManagesNoTokens() throws Exception {
    Token<?> token = delegationToken(as("alice"), "alice");
    ApplicationClientProtocol holder = clientWith(token);
    String phrase = "only with kerberos authentication";
    seeRefusal("get", "kerberos", () -> delegationToken(holder, "alice"), phrase);
    seeRefusal("renew", "kerberos", () -> renew(holder, token), phrase);
    seeRefusal("cancel", "kerberos", () -> cancel(holder, token), phrase);
  }

  @Case(alone = true)
  public void cancelledToken() throws Exception {
    Token<?> token = delegationToken(as("alice"), "alice");
    seeOutcome("before", () -> call(clientWith(token)));
    cancel(as("alice"), token);
    seeRefusal("a login", "token", () -> call(clientWith(token)), "can't be found in cache");
    seeRefusal("a renewal", "token", () -> renew(as("alice"), token), "unknown token");
    seeRefusal("cancelled again", "token", () -> cancel(as("alice"), token), "Token not found");
  }

  @Case(alone = true)
  public void forgedDelegationToken() throws Exception {
    Token<?> token = delegationToken(as("alice"), "alice");
    Token<?> wrongPassword = withWrongPassword(token);
    seeRefusal("a wrong password", "password", () -> call(clientWith(wrongPassword)));
    seeRefusal("renewed with it", "password", () -> renew(as("alice"), wrongPassword));

    var identifier = (RMDelegationTokenIdentifier) token.decodeIdentifier();
    identifier.setOwner(new Text("bob@EXAMPLE.COM"));
    Token<?> otherOwner =
        new Token<>(identifier.getBytes(), token.getPassword(), token.getKind(), new Text());
    seeRefusal("another owner", "token", () -> call(clientWith(otherOwner)));
    seeRefusal("cancelled by that owner", "token", () -> cancel(as("bob"), otherOwner));

    Token<?> garbage =
        new Token<>("garbage".getBytes(UTF_8), token.getPassword(), token.getKind(), new Text());
    seeRefusal("no identifier", "token", () -> call(clientWith(garbage)));
    seeOutcome("the real one afterwards", () -> call(clientWith(token)));
  }

  @Case(alone = true)
  public void forgedAmAndNodeTokens() throws Exception {
    Container container = am().obtain();
    var forger = new ApplicationMaster(cluster, am().attempt, withWrongPassword(am().token));
    seeRefusal("at the scheduler", "password", forger::heartbeat);
    Token<?> nodeToken =
        ConverterUtils.convertFromYarn(am().nodeTokens.get(container.getNodeId()), (Text) null);
    var node = am().connect(container.getNodeId(), toYarn(withWrongPassword(nodeToken)));
    seeRefusal("at the node", "password", () -> node.status(container.getId()));
    see("with the real ones", task("echo ran").run());
  }

  @Case(alone = true)
  public void clientToAmToken() throws Exception {
    Application application = application().submit();
    ApplicationMaster am = application.awaitAm(1);
    ByteBuffer key = am.register().getClientToAMTokenMasterKey();
    byte[] keyBytes = new byte[key.remaining()];
    key.get(keyBytes);
    var secrets = new ClientToAMTokenSecretManager(am.attempt, keyBytes);
    application.await(YarnApplicationState.RUNNING);
    for (String user : new String[] {"alice", "eve"}) {
      var request = GetApplicationReportRequest.newInstance(application.id);
      var sent = as(user).getApplicationReport(request).getApplicationReport().getClientToAMToken();
      if (sent == null) {
        see(user, "none");
        continue;
      }
      Token<ClientToAMTokenIdentifier> token = ConverterUtils.convertFromYarn(sent, (Text) null);
      ClientToAMTokenIdentifier identifier = token.decodeIdentifier();
      see(
          user,
          "%s for %s, %s"
              .formatted(
                  token.getKind(),
                  identifier.getClientName(),
                  identifier.getApplicationAttemptID()));
      see(
          "the AM accepts " + user + "'s",
          Arrays.equals(secrets.retrievePassword(identifier), token.getPassword()));
    }
    application.kill();
    see("after the end", application.report().getClientToAMToken());
  }

  @Case(alone = true)
  public void aJobsOwnDelegationToken() throws Exception {
    Token<?> token = delegationToken(as("alice"), "yarn");
    token.setService(ClientRMProxy.getRMDelegationTokenService(cluster.configuration));
    Application first = submitWith(token);
    Application second = submitWith(token);
    first.awaitAm(1);
    second.awaitAm(1);
    first.kill();
    // Nothing shows that a cancellation is not on its way.
    Thread.sleep(1500);
    see("valid while another job shares it", isValid(token));
    second.kill();
    Wait.until("the cancellation", () -> !isValid(token));
    ApplicationReport failed = submitWith(token).awaitEnd();
    see("a job with a cancelled one", failed.getYarnApplicationState());
    seePhrases("diagnostics", failed.getDiagnostics(), "Failed to renew token: Kind: \\w+");
  }

  private Application submitWith(Token<?> token) throws Exception {
    return JobTokens.submit(application(), token);
  }

  private boolean isValid(Token<?> token) {
    try {
      call(clientWith(token));
      return true;
    } catch (Exception refused) {
      return false;
    }
  }

  /** Submits an application that starts no container, and kills it. */
  protected final ApplicationReport submitThrough(ApplicationClientProtocol client)
      throws Exception {
    Application application = applicationThrough(client);
    application.context.setUnmanagedAM(true);
    application.submit().kill();
    return application.report();
  }

  private ApplicationClientProtocol as(String user) {
    return cluster.protocolFor(user);
  }

  static long renew(ApplicationClientProtocol client, Token<?> token) throws Exception {
    var request = RenewDelegationTokenRequest.newInstance(toYarn(token));
    return client.renewDelegationToken(request).getNextExpirationTime();
  }

  static void cancel(ApplicationClientProtocol client, Token<?> token) throws Exception {
    client.cancelDelegationToken(CancelDelegationTokenRequest.newInstance(toYarn(token)));
  }

  private static org.apache.hadoop.yarn.api.records.Token toYarn(Token<?> token) {
    return org.apache.hadoop.yarn.api.records.Token.newInstance(
        token.getIdentifier(),
        token.getKind().toString(),
        token.getPassword(),
        token.getService().toString());
  }
}
