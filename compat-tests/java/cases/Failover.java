package cases;

import harness.Application;
import harness.ApplicationMaster;
import harness.Case;
import harness.Records;
import harness.Wait;
import java.net.http.HttpResponse;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.GetNewApplicationRequest;
import org.apache.hadoop.yarn.api.protocolrecords.SubmitApplicationRequest;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import recovery.Daemon;
import recovery.Deployment;
import recovery.RecoverySuite;
import recovery.ZooKeeperTree;

/** Failover between two ResourceManagers that use a real ZooKeeper server. */
public final class Failover extends RecoverySuite {
  private static final String BY_HAND =
      "yarn.resourcemanager.ha.automatic-failover.enabled = false";
  private static final String LARGER = "yarn.resourcemanager.zk-max-znode-size.bytes = 2000000";

  private Deployment site;
  private Daemon zooKeeper;

  private void configure(String... settings) throws Exception {
    site = deployment();
    zooKeeper = site.useFailover();
    site.set(settings);
    cluster = site.enter();
  }

  /** Starts both ResourceManagers, and returns the active one, which is rm1. */
  private Daemon startPair(String... settings) throws Exception {
    configure(settings);
    Daemon first = site.resourceManager("rm1");
    site.awaitRole("rm1", "active");
    site.resourceManager("rm2");
    site.awaitRole("rm2", "standby");
    return first;
  }

  @Case
  public void standbyTakesOverRunningWork() throws Exception {
    Daemon active = startPair();
    see("health of the standby", site.rmadmin("-checkHealth", "rm2"));
    for (String id : Deployment.IDS) {
      String info = site.fetch(id, "/ws/v1/cluster/info").body();
      seePhrases("info of " + id, info, "\"haState\":\"\\w+\"");
    }
    HttpResponse<String> page = site.fetch("rm2", "/cluster/apps?state=RUNNING");
    String target = page.headers().firstValue("Location").orElse("");
    int activePort = site.address("webapp.address", "rm1").getPort();
    see("the standby redirects", page.statusCode());
    see("to the active one", target.endsWith(":" + activePort + "/cluster/apps?state=RUNNING"));
    seePhrases(
        "making it active by hand",
        site.rmadmin("-transitionToActive", "rm2"),
        "^-1",
        "Automatic failover is enabled");

    site.nodeManager();
    runThrough(active::kill, () -> site.awaitRole("rm2", "active"));
    active.start();
    see("the first, when it is back", site.rmadmin("-getServiceState", "rm1"));
    see("a refresh finds the active one", site.rmadmin("-refreshQueues"));
  }

  @Case
  public void administratorNamesTheActiveOne() throws Exception {
    configure(BY_HAND);
    for (String id : Deployment.IDS) {
      site.resourceManager(id);
      site.awaitRole(id, "standby");
    }
    see("rm1 to active", site.rmadmin("-transitionToActive", "rm1"));
    Application application = application().submit();
    seePhrases(
        "rm2 too", site.rmadmin("-transitionToActive", "rm2"), "^-1", "rm1 is already active");
    see("rm1 to standby", site.rmadmin("-transitionToStandby", "rm1"));
    see("rm2 to active", site.rmadmin("-transitionToActive", "rm2"));
    see("rm1", site.rmadmin("-getServiceState", "rm1"));
    see("the application", application.await(YarnApplicationState.ACCEPTED).getName());
  }

  @Case(spinneryOnly = true, slow = true)
  public void standbyAnswersMonitoringItself() throws Exception {
    startPair();
    for (String id : Deployment.IDS) {
      for (String route : List.of("/health", "/ready")) {
        HttpResponse<String> answer = site.fetch(id, route);
        see(id + route, answer.statusCode() + " " + answer.body());
      }
      String scrape = site.fetch(id, "/prom").body();
      seePhrases(id + " role", scrape, "(?m)^spinnery_resourcemanager_active .*");
      see(id + " has queue metrics", scrape.contains("spinnery_queue_"));
      see(id + " has beans", site.fetch(id, "/jmx").body().contains("Hadoop:"));
    }
  }

  @Case(spinneryOnly = true, slow = true)
  public void spinneryRunGoesOn() throws Exception {
    Daemon active = startPair("yarn.nodemanager.resource.memory-mb = 1024");
    site.nodeManager();
    String script =
        "cd \"$0\"; touch started; until [ -e gate ]; do sleep 0.1; done; echo $SPINNERY_RANK";
    FutureTask<String> run =
        new FutureTask<>(
            () -> site.spinnery("run", "-n2", "--", "sh", "-c", script, scratch.toString()));
    new Thread(run).start();
    Wait.until("the first to start", () -> Files.exists(scratch.resolve("started")));
    active.kill();
    site.awaitRole("rm2", "active");
    Files.createFile(scratch.resolve("gate"));
    see("ranks", run.get(4, TimeUnit.MINUTES).lines().sorted().toList());
    see("final status", cluster.client.getApplications().get(0).getFinalApplicationStatus());
  }

  @Case(spinneryOnly = true)
  public void frozenActiveCanWriteAndGrantNothing() throws Exception {
    Daemon frozen = startPair();
    site.nodeManager();
    ApplicationMaster am = application().submitUnmanaged().registered();
    am.obtain();
    Application late = application();
    ApplicationClientProtocol direct =
        cluster.connect(ApplicationClientProtocol.class, site.address("address", "rm1"), "bob");
    direct.getNewApplication(GetNewApplicationRequest.newInstance());

    // Both calls are waiting in its sockets when it thaws, before any news from ZooKeeper.
    frozen.freeze();
    var grant = inBackground(() -> am.ask(Records.ask(1, "*", 128, 1)));
    var write =
        inBackground(
            () -> direct.submitApplication(SubmitApplicationRequest.newInstance(late.context)));
    site.awaitRole("rm2", "active");
    frozen.thaw();
    see("it answers allocate", grant.get());
    see("it acknowledges a submission", write.get());
    site.awaitRole("rm1", "standby");
    seeOutcome("that application, at the new active one", late::report);
  }

  /** Starts a call on a thread of its own. The result is whether the call succeeded. */
  private static FutureTask<Boolean> inBackground(Action call) {
    FutureTask<Boolean> task =
        new FutureTask<>(
            () -> {
              try {
                call.run();
                return true;
              } catch (Exception refused) {
                refused.printStackTrace();
                return false;
              }
            });
    new Thread(task).start();
    return task;
  }

  @Case(spinneryOnly = true)
  public void restartOfZookeeperLosesNothing() throws Exception {
    startPair();
    site.nodeManager();
    runThrough(
        () -> {
          zooKeeper.kill();
          site.awaitRole("rm1", "standby");
        },
        zooKeeper::start);
  }

  @Case(spinneryOnly = true, slow = true)
  public void restartsOfZookeeperDuringSubmissions() throws Exception {
    startPair("yarn.resourcemanager.max-completed-applications = 20");
    streamThrough(
        3,
        () -> {
          zooKeeper.kill();
          zooKeeper.start();
        });
  }

  @Case(spinneryOnly = true, slow = true)
  public void launchContextLargerThanOneZnode() throws Exception {
    Daemon active =
        startPair(LARGER, "hadoop.zk.auth = digest:yarn:wool", "hadoop.zk.acl = auth::rwcda");
    Application application = withLargeEnvironment().submit();
    see("the active one's exit status", active.stop());
    site.awaitRole("rm2", "active");
    site.nodeManager();
    application.awaitAm(1);
    see("the AM's environment is whole", Files.size(application.amFile(1, "env")) > 1_200_000);
  }

  private Application withLargeEnvironment() throws Exception {
    Application application = application();
    Map<String, String> environment = new HashMap<>();
    for (int number = 0; number < 12; number++) {
      environment.put("V" + number, "x".repeat(100_000));
    }
    application.context.getAMContainerSpec().setEnvironment(environment);
    return application;
  }

  /**
   * {@code store-N.gz} was written in format N, and is never changed. The case writes a missing
   * one.
   */
  @Case(spinneryOnly = true)
  public void storeOfFormatOneOpensWhole() throws Exception {
    configure(LARGER, "yarn.node-labels.enabled = true");
    Path fixture = cluster.suiteDirectory.resolve("store-1.gz");
    ZooKeeperTree tree = closedAtEnd(site.zooKeeperTree());
    boolean isKept = Files.exists(fixture);
    if (isKept) {
      tree.load(fixture);
    }
    Daemon resourceManager = site.resourceManager("rm1");
    site.awaitRole("rm1", "active");
    if (!isKept) {
      site.rmadmin("-addToClusterNodeLabels", "gpu");
      application().submit().kill();
      Application large = withLargeEnvironment();
      large
          .context
          .getAMContainerSpec()
          .setCommands(List.of("exit $((${#V0} + ${#V11} - 199958))"));
      large.context.setMaxAppAttempts(1);
      large.submit();
      resourceManager.stop();
      tree.save("/rmstore", fixture);
      resourceManager.start();
      throw new AssertionError("commit " + fixture);
    }
    List<ApplicationReport> reports = cluster.client.getApplications();
    see("states", reports.stream().map(ApplicationReport::getYarnApplicationState).toList());
    see("labels", cluster.client.getClusterNodeLabels());
    site.nodeManager();
    ApplicationReport end =
        Wait.until(
            "the stored AM to run",
            () -> cluster.client.getApplicationReport(reports.get(1).getApplicationId()),
            report -> report.getFinishTime() > 0);
    seePhrases("it found its environment", end.getDiagnostics(), "exitCode: \\d+");
    see("records set aside", tree.countChildren("/rmstore/SpinneryRoot/damaged"));
  }

  @Case(spinneryOnly = true, slow = true)
  public void sharesTheElectionWithApache() throws Exception {
    configure();
    Daemon ours = site.resourceManager("rm1");
    site.awaitRole("rm1", "active");
    Daemon apache = site.apacheResourceManager("rm2");
    site.awaitRole("rm2", "standby");
    Wait.until(
        "Apache to lose the election", () -> apache.log().contains("Already in standby state"));
    ours.stop();
    site.awaitRole("rm2", "active");
    ours.start();
    Wait.until("ours to stand", () -> ours.log().split("standing for election").length > 2);
    see("ours, while Apache's is active", site.rmadmin("-getServiceState", "rm1"));
    see("it redirects", site.fetch("rm1", "/cluster").statusCode());
    apache.kill();
    seeOutcome("waiting for ours to take over", () -> site.awaitRole("rm1", "active"));
  }
}
