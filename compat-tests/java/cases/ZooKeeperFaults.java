package cases;

import harness.Application;
import harness.Case;
import harness.Wait;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.ha.HAServiceProtocol.RequestSource;
import org.apache.hadoop.ha.HAServiceProtocol.StateChangeRequestInfo;
import org.apache.hadoop.ha.protocolPB.HAServiceProtocolClientSideTranslatorPB;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import recovery.Daemon;
import recovery.Deployment;
import recovery.RecoverySuite;
import recovery.ZooKeeperServer;
import recovery.ZooKeeperTree;

/** ZooKeeper servers that freeze, are old or are open to anyone, and submissions too large. */
public final class ZooKeeperFaults extends RecoverySuite {
  private static final String MANUAL = "yarn.resourcemanager.ha.automatic-failover.enabled = false";
  private static final String LARGER = "yarn.resourcemanager.zk-max-znode-size.bytes = 2000000";
  private static final String LOGIN = "hadoop.zk.auth = digest:yarn:wool";

  private Deployment site;

  private Daemon startActive(String... settings) throws Exception {
    site.set(settings);
    cluster = site.enter();
    Daemon resourceManager = site.resourceManager("rm1");
    if (List.of(settings).contains(MANUAL)) {
      transitionToActive("rm1");
    }
    site.awaitRole("rm1", "active");
    return resourceManager;
  }

  /**
   * Calls the HA protocol directly, because rmadmin would first wait for the other ResourceManager.
   */
  private void transitionToActive(String id) throws Exception {
    InetSocketAddress admin = site.address("admin.address", id);
    try (var service = new HAServiceProtocolClientSideTranslatorPB(admin, cluster.configuration)) {
      service.transitionToActive(new StateChangeRequestInfo(RequestSource.REQUEST_BY_USER));
    }
  }

  private Application applicationOfBytes(int hundredsOfThousands) throws Exception {
    Application application = application();
    Map<String, String> environment = new HashMap<>();
    for (int number = 0; number < hundredsOfThousands; number++) {
      environment.put("V" + number, "x".repeat(100_000));
    }
    application.context.getAMContainerSpec().setEnvironment(environment);
    return application;
  }

  @Case(spinneryOnly = true)
  public void frozenFollowerDeposesNobody() throws Exception {
    freezeFollowers(1, false);
  }

  /** In some rounds the client tries the frozen server a second time. */
  @Case(spinneryOnly = true, slow = true)
  public void eightFrozenFollowersDeposeNobody() throws Exception {
    freezeFollowers(8, false);
  }

  @Case(spinneryOnly = true, slow = true)
  public void eightOldFrozenFollowersDeposeNobody() throws Exception {
    freezeFollowers(8, true);
  }

  private void freezeFollowers(int rounds, boolean isOld) throws Exception {
    site = deployment();
    List<ZooKeeperServer> followers = new ArrayList<>();
    for (ZooKeeperServer server : site.ensemble(isOld)) {
      if (server.awaitMode().equals("follower")) {
        followers.add(server);
      }
    }
    site.useFailover(followers);
    // The servers grant 20 seconds.
    Daemon resourceManager = startActive(MANUAL, "hadoop.zk.timeout-ms = 60000");
    for (int round = 0; round < rounds; round++) {
      Wait.until(
          "one session", () -> followers.get(0).hasSession() != followers.get(1).hasSession());
      int index = followers.get(0).hasSession() ? 0 : 1;
      followers.get(index).process().freeze();
      Application application = application();
      if (round % 2 == 0) {
        application.submit();
      }
      Wait.until("the session to move", followers.get(1 - index)::hasSession);
      application.submit().kill();
      followers.get(index).process().thaw();
      followers.get(index).awaitMode();
      // The server that thaws may have claimed the session.
      application().submit().kill();
    }
    see("its state", site.rmadmin("-getServiceState", "rm1"));
    see("it was deposed", resourceManager.log().contains("not active"));
  }

  @Case(spinneryOnly = true)
  public void manuallyNamedOneResumesUnlessAnotherWasNamed() throws Exception {
    site = deployment();
    Daemon zooKeeper = site.useFailover();
    Daemon first = startActive(MANUAL, "hadoop.zk.timeout-ms = 6000");
    Application application = application().submit();
    zooKeeper.kill();
    site.awaitRole("rm1", "standby");
    zooKeeper.start();
    seeOutcome("after an outage, it resumes", () -> site.awaitRole("rm1", "active"));

    site.resourceManager("rm2");
    site.awaitRole("rm2", "standby");
    first.freeze();
    transitionToActive("rm2");
    // This is longer than its lease, so that it thaws without knowing that the other is active.
    Thread.sleep(4500);
    first.thaw();
    Wait.until("it to yield", () -> first.log().contains("has taken the store"));
    Thread.sleep(2000);
    see("the first", site.rmadmin("-getServiceState", "rm1"));
    see("the second", site.rmadmin("-getServiceState", "rm2"));
    see("the application", application.report().getYarnApplicationState());
  }

  /** The fence is left as by a session that expired before it could read its own write. */
  @Case(spinneryOnly = true)
  public void manuallyNamedOneResumesAfterItsOwnUnconfirmedWrite() throws Exception {
    site = deployment();
    site.useFailover();
    Daemon resourceManager = startActive(MANUAL, "hadoop.zk.timeout-ms = 6000");
    ZooKeeperTree tree = closedAtEnd(site.zooKeeperTree());
    String fence = "/rmstore/SpinneryRoot/fence";
    resourceManager.freeze();
    Wait.until("its session to expire", () -> tree.countChildren(fence) == 0);
    tree.write(fence, tree.read(fence).replaceFirst("[0-9]+$", "1"));
    resourceManager.thaw();
    Wait.until("it to step down", () -> resourceManager.log().contains("not active"));
    seeOutcome("it resumes", () -> site.awaitRole("rm1", "active"));
  }

  @Case(spinneryOnly = true)
  public void aclReachesAnExistingStore() throws Exception {
    site = deployment();
    site.useFailover();
    Daemon resourceManager = startActive(LARGER);
    Application large = applicationOfBytes(12).submit();
    application().submit().kill();
    resourceManager.stop();
    ZooKeeperTree anonymous = closedAtEnd(site.zooKeeperTree());
    String keys = "/rmstore/SpinneryRoot/cluster/keys";
    List<String> nodes = anonymous.paths("/rmstore/SpinneryRoot");
    nodes.add("/yarn-leader-election/loom");
    see("at first anyone reads the keys", anonymous.canRead(keys));

    site.set("hadoop.zk.acl = digest:nobody:AAAAAAAAAAAAAAAAAAAAAAAAAAA=:rwcda");
    seeOutcome(
        "an ACL that excludes the daemon",
        () -> resourceManager.start().awaitFailure(),
        "would not let this daemon read and write");
    see("it locks nothing", anonymous.canRead(keys));

    site.set(LOGIN, "hadoop.zk.acl = auth::rwcda");
    resourceManager.start();
    site.awaitRole("rm1", "active");
    see("nodes that anyone reads", nodes.stream().filter(anonymous::canRead).toList());
    see("the application", large.report().getYarnApplicationState());
    resourceManager.stop();

    site.set("hadoop.zk.acl = world:anyone:rwcda");
    resourceManager.start();
    site.awaitRole("rm1", "active");
    see("the default opens it again", anonymous.canRead(keys));
  }

  @Case
  public void oversizedSubmissionHarmsNobodyElse() throws Exception {
    site = deployment();
    site.useFailover();
    startActive();
    Application fitting = applicationOfBytes(9).submit();
    seeOutcome(
        "submitting 1.1 MB",
        () -> cluster.client.submitApplication(applicationOfBytes(11).context),
        "exceeds the maximum allowed size for application data",
        "See yarn.resourcemanager.zk-max-znode-size.bytes");
    see("0.9 MB", fitting.await(YarnApplicationState.ACCEPTED).getYarnApplicationState());
    see("the next", application().submit().await(YarnApplicationState.ACCEPTED).getName());
    see("the daemon", site.rmadmin("-getServiceState", "rm1"));
  }

  @Case(spinneryOnly = true)
  public void versionThreeFourWorks() throws Exception {
    site = deployment();
    site.useFailover(List.of(site.oldZooKeeper()));
    Daemon first = startActive(LARGER, LOGIN, "hadoop.zk.acl = auth::rwcda");
    Application killed = applicationOfBytes(12).submit();
    killed.kill();
    Application large = applicationOfBytes(12).submit();
    site.resourceManager("rm2");
    first.stop();
    site.awaitRole("rm2", "active");
    site.nodeManager();
    large.awaitAm(1);
    see("the environment is whole", Files.size(large.amFile(1, "env")) > 1_200_000);
    see("the killed one", killed.report().getYarnApplicationState());
    seePhrases("verify", site.store("verify"), "^0", "sound: 1 unfinished and 1 ended");
  }
}
