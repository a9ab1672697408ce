package secure;

import static org.apache.hadoop.yarn.api.records.LocalResourceType.FILE;
import static org.apache.hadoop.yarn.api.records.LocalResourceVisibility.APPLICATION;

import harness.Application;
import harness.Case;
import harness.Cluster;
import harness.LogSuite;
import harness.Realm;
import harness.Wait;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.PrivilegedExceptionAction;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.SecretManager.InvalidToken;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.security.token.delegation.AbstractDelegationTokenIdentifier;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.LocalResource;
import org.apache.hadoop.yarn.api.records.LogAggregationStatus;
import recovery.Daemon;
import recovery.Deployment;
import recovery.RetryingAm;
import recovery.RetryingAm.Worker;

/**
 * Jobs that outlive their HDFS tokens, a ResourceManager or the KDC. Each case has daemons of its
 * own, on one HDFS whose tokens have short lives.
 */
public final class Outages extends LogSuite {
  private static final Duration DAEMON_TICKET_LIFE = Duration.ofSeconds(15);

  /** Less than any library waits for a KDC, and far more than a container's whole life needs. */
  private static final Duration PROMPTLY = Duration.ofSeconds(8);

  private int resources;

  @Case
  public void failover() throws Exception {
    Deployment site = closedAtEnd(new Deployment(cluster, scratch));
    site.useFailover();
    cluster = site.enter();
    Daemon first = site.resourceManager("rm1");
    site.awaitRole("rm1", "active");
    site.resourceManager("rm2");
    site.nodeManager();
    ApplicationClientProtocol alice = cluster.protocolFor(Cluster.USER);
    Token<?> kept = RefusalSuite.delegationToken(alice, "alice");
    Token<?> cancelled = RefusalSuite.delegationToken(alice, "alice");
    Tokens.cancel(alice, cancelled);

    Token<?> token = JobTokens.forHdfs(cluster);
    Token<?> neglected = JobTokens.forHdfs(cluster);
    Application application = submit(token);
    RetryingAm am = new RetryingAm(cluster, application, scratch);
    Worker staying = am.startWorker();
    awaitExpiry(neglected, am);
    see("after the renewal interval", readWith(am, token));

    first.kill();
    site.awaitRole("rm2", "active");
    awaitExpiry(JobTokens.forHdfs(cluster), am);
    see("an interval after the failover", readWith(am, token));
    see("the first container runs on", staying.isAlive());
    seeOutcome("a ResourceManager token logs in", () -> callWith(kept));
    seeOutcome("it is renewed", () -> Tokens.renew(alice, kept));
    seeOutcome("a cancelled one", () -> callWith(cancelled), "can't be found in cache");
    seeEnd(application, am);
    Wait.until("the token to be cancelled", () -> isCancelled(token));
  }

  private void callWith(Token<?> token) throws Exception {
    var active = cluster.configuration.getSocketAddr("yarn.resourcemanager.address.rm2", null, 0);
    RefusalSuite.call(cluster.connect(ApplicationClientProtocol.class, active, "nobody", token));
  }

  /** Only a cancelled token cannot be renewed before its maximum lifetime ends. */
  private boolean isCancelled(Token<?> token) throws Exception {
    UserGroupInformation renewer = cluster.realm.login("rm");
    try {
      renewer.doAs((PrivilegedExceptionAction<Long>) () -> token.renew(cluster.configuration));
      return false;
    } catch (InvalidToken refused) {
      return refused.getMessage().contains("unknown token");
    }
  }

  /** Apache's NodeManager cannot upload logs securely without Hadoop's native library. */
  @Case(spinneryOnly = true)
  public void maximumLifetime() throws Exception {
    outliveTheToken(Deployment::resourceManager);
  }

  @Case(spinneryOnly = true)
  public void maximumLifetimeUnderApachesResourceManager() throws Exception {
    outliveTheToken(Deployment::apacheResourceManager);
  }

  private interface Starter {
    Daemon start(Deployment site) throws Exception;
  }

  private void outliveTheToken(Starter resourceManager) throws Exception {
    Deployment site = closedAtEnd(new Deployment(cluster, scratch));
    site.set(
        "yarn.log-aggregation-enable = true",
        "yarn.nodemanager.remote-app-log-dir = /tmp/" + scratch.getFileName(),
        "yarn.resourcemanager.proxy-user-privileges.enabled = true");
    cluster = site.enter();
    resourceManager.start(site);
    site.nodeManager();
    Token<?> token = JobTokens.forHdfs(cluster);
    Application application = application();
    var launch = application.context.getAMContainerSpec();
    launch.setCommands(List.of("echo spun ><LOG_DIR>/stdout; " + launch.getCommands().get(0)));
    RetryingAm am = new RetryingAm(cluster, JobTokens.submit(application, token), scratch);
    long maxDate = ((AbstractDelegationTokenIdentifier) token.decodeIdentifier()).getMaxDate();
    while (System.currentTimeMillis() <= maxDate) {
      am.heartbeat();
      Thread.sleep(1000);
    }
    see("the job's own token is valid", JobTokens.opensHdfs(cluster, token));
    see("localization afterwards", readWith(am, token));
    seeEnd(application, am);
    await(application, LogAggregationStatus.SUCCEEDED);
    see("log", yarnLogs(application, "-log_files", "stdout").get(0).start());
  }

  @Case(alone = true)
  public void kdcFrozenAndStopped() throws Exception {
    setTicketLife(DAEMON_TICKET_LIFE);
    closedAtEnd(() -> setTicketLife(Duration.ofDays(1)));
    Deployment site = closedAtEnd(new Deployment(cluster, scratch));
    site.set("yarn.nm.liveness-monitor.expiry-interval-ms = 15000");
    cluster = site.enter();
    site.resourceManager();
    site.nodeManager();
    // Its renewal makes the ResourceManager ask the KDC during the outage.
    Application application = submit(JobTokens.forHdfs(cluster));
    RetryingAm am = new RetryingAm(cluster, application, scratch);
    Worker staying = am.startWorker();

    seeContainersDuring("frozen", cluster.realm::freezeKdc, am);
    seeContainersDuring("stopped", cluster.realm::stopKdc, am);
    see("the first container runs on", staying.isAlive());
    see("nodes", cluster.runningNodes());
    seeEnd(application, am);
    Token<?> token = JobTokens.forHdfs(cluster);
    see("a new job", readWith(new RetryingAm(cluster, submit(token), scratch), token));
  }

  /** A container's grant and the report of its end each wait for heartbeats of the AM and node. */
  private void seeContainersDuring(String label, Callable<AutoCloseable> outage, RetryingAm am)
      throws Exception {
    Duration slowest = Duration.ZERO;
    AutoCloseable recovery = outage.call();
    try (recovery) {
      Instant end = Instant.now().plus(DAEMON_TICKET_LIFE.multipliedBy(2));
      while (Instant.now().isBefore(end)) {
        Instant asked = Instant.now();
        Worker worker = am.startWorker();
        worker.exit(0);
        am.awaitExitStatus(worker);
        Duration taken = Duration.between(asked, Instant.now());
        slowest = taken.compareTo(slowest) > 0 ? taken : slowest;
      }
    }
    System.err.println("The slowest container took " + slowest);
    see("containers while it is " + label, slowest.compareTo(PROMPTLY) < 0 ? "prompt" : slowest);
  }

  private void setTicketLife(Duration life) throws Exception {
    for (String daemon : List.of("rm", "nm")) {
      String seconds = life.toSeconds() + "s";
      cluster.realm.run("kadmin.local", "modprinc", "-maxlife", seconds, Realm.principal(daemon));
    }
  }

  private Application submit(Token<?> token) throws Exception {
    Application application = application();
    application.context.setMaxAppAttempts(1);
    return JobTokens.submit(application, token);
  }

  private void awaitExpiry(Token<?> token, RetryingAm am) throws Exception {
    Wait.until(
        "a token to expire",
        () -> {
          am.heartbeat();
          Thread.sleep(1000);
          return JobTokens.opensHdfs(cluster, token);
        },
        isValid -> !isValid);
  }

  /** Runs a container whose resource only alice may read, and which the node has not cached. */
  private String readWith(RetryingAm am, Token<?> token) throws Exception {
    var file = hdfs().withMode(hdfs().write("resource" + ++resources, "wool"), 0600);
    LocalResource resource = hdfs().resource(file, FILE, APPLICATION);
    ByteBuffer tokens = JobTokens.bytesOf(token);
    Worker worker =
        am.startWorker(
            launch -> {
              launch.setLocalResources(Map.of("data", resource));
              launch.setTokens(tokens);
            });
    String content = Files.readString(Path.of("/proc", worker.pid(), "cwd/data"));
    worker.exit(0);
    am.awaitExitStatus(worker);
    return content;
  }

  private void seeEnd(Application application, RetryingAm am) throws Exception {
    am.finish();
    application.exitAm(1, 0);
    ApplicationReport end = application.awaitEnd();
    see("ended", end.getFinalApplicationStatus() + ", " + end.getCurrentApplicationAttemptId());
  }
}
