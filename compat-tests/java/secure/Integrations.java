package secure;

import static org.apache.hadoop.yarn.api.records.LocalResourceType.FILE;
import static org.apache.hadoop.yarn.api.records.LocalResourceVisibility.APPLICATION;

import harness.Application;
import harness.Case;
import harness.Cluster;
import harness.LogSuite;
import java.security.PrivilegedExceptionAction;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.hadoop.crypto.key.KeyProvider;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.yarn.api.records.ApplicationAccessType;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.LogAggregationStatus;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocol;
import org.apache.hadoop.yarn.server.api.protocolrecords.RefreshQueuesRequest;
import recovery.Daemon;
import recovery.Deployment;
import recovery.ZooKeeperTree;
import secure.Curl.Reply;

/**
 * The daemons with the other servers of a secure site: an LDAP directory, a KMS, ZooKeeper, and a
 * second ResourceManager. The web ports have SPNEGO and HTTPS.
 */
public final class Integrations extends LogSuite {
  /** It holds the aggregated logs too. */
  private static final Path ZONE = new Path("/zone");

  private static final String STORED_KEYS = "/rmstore/SpinneryRoot/cluster/keys";

  @Case(alone = true, spinneryOnly = true)
  public void encryptionZone() throws Exception {
    createZone();
    FileSystem files = hdfs().files;
    Path file = files.makeQualified(new Path(ZONE, "resource"));
    try (var out = files.create(file)) {
      out.writeBytes("wool\n");
    }
    Token<?>[] tokens = files.addDelegationTokens("yarn", new Credentials());
    see("tokens", Stream.of(tokens).map(token -> token.getKind() + "").sorted().toList());
    see("the resource is encrypted", files.getFileStatus(file).isEncrypted());

    Application application = submitReaderOf(file, tokens);
    application.awaitAm(1);
    application.kill();
    await(application, LogAggregationStatus.SUCCEEDED);
    see("the log is encrypted", remoteFiles(application).get(0).isEncrypted());
    cluster.trustItsCertificates();
    see("log", yarnLogs(application, "-log_files", "stdout").get(0).start().strip());

    ApplicationReport end = submitReaderOf(file, JobTokens.forHdfs(cluster)).awaitEnd();
    see("without the KMS's token", end.getYarnApplicationState());
    seePhrases("why", end.getDiagnostics(), "encryption zone", "no kms-dt");
  }

  private void createZone() throws Exception {
    PrivilegedExceptionAction<Void> create =
        () -> {
          var files = (DistributedFileSystem) FileSystem.get(cluster.configuration);
          KeyProvider.Options options = new KeyProvider.Options(cluster.configuration);
          files.getKeyProvider().createKey("zone-key", options);
          FileSystem.mkdirs(files, ZONE, new FsPermission((short) 01777));
          files.createEncryptionZone(ZONE, "zone-key");
          return null;
        };
    cluster.realm.login("hdfs").doAs(create);
  }

  /** Submits an application whose AM copies the file to its log. */
  private Application submitReaderOf(Path file, Token<?>... tokens) throws Exception {
    Application application = application();
    application.context.setMaxAppAttempts(1);
    var launch = application.context.getAMContainerSpec();
    launch.setLocalResources(Map.of("data", hdfs().resource(file, FILE, APPLICATION)));
    launch.setCommands(List.of("cat data ><LOG_DIR>/stdout; " + launch.getCommands().get(0)));
    return JobTokens.submit(application, tokens);
  }

  @Case(alone = true)
  public void ldapGroups() throws Exception {
    addUsers();
    for (String user : List.of("carol", "frank", "nobody-at-all")) {
      see("groups of " + user, List.of(adminAs("carol").getGroupsForUser(user)));
    }
    for (String user : List.of("carol", "frank")) {
      seeOutcome(
          "a refresh by " + user,
          () -> adminAs(user).refreshQueues(RefreshQueuesRequest.newInstance()),
          "doesn't have permission");
    }
    for (String user : List.of("frank", "dave")) {
      seeOutcome(
          "a call by " + user,
          () -> RefusalSuite.call(cluster.protocolFor(user)),
          "is not authorized for protocol");
    }
  }

  @Case(spinneryOnly = true)
  public void ldapGroupsAtTheNode() throws Exception {
    addUsers();
    Application application = application();
    var viewers = Map.of(ApplicationAccessType.VIEW_APP, " auditors");
    application.context.getAMContainerSpec().setApplicationACLs(viewers);
    application.submit().awaitAm(1);
    String logs = cluster.client.getContainers(application.attempt(1)).get(0).getLogUrl();
    for (String user : List.of("carol", "frank", "eve")) {
      see(user, Curl.send(cluster.realm, user, logs).status());
    }
  }

  /** Gives a principal and a ticket cache to each user of directory.ldif. */
  private void addUsers() throws Exception {
    for (String user : List.of("carol", "dave", "frank")) {
      if (!cluster.realm.keytab(user).toFile().exists()) {
        cluster.realm.addPrincipal(user, user);
        cluster.realm.kinit(user);
      }
    }
  }

  private ResourceManagerAdministrationProtocol adminAs(String user) {
    return cluster.connect(
        ResourceManagerAdministrationProtocol.class, cluster.address("admin.address"), user);
  }

  @Case
  public void standby() throws Exception {
    Deployment site = closedAtEnd(new Deployment(cluster, scratch));
    site.useFailover();
    Daemon first = startPair(site);
    String active = restOf(site, "rm1");
    String standby = restOf(site, "rm2");
    see("without a ticket", Curl.send(cluster.realm, null, standby + "/apps").status());
    see("its own state", Curl.send(cluster.realm, "bob", standby + "/info").field("haState"));
    Reply redirect = Curl.send(cluster.realm, "bob", standby + "/apps?user=bob");
    see("with a ticket", redirect.status());
    see("to the active one", redirect.header("Location").equals(active + "/apps?user=bob"));
    Reply followed = Curl.send(cluster.realm, "bob", standby + "/userinfo", "--location-trusted");
    see("followed", WebPortSuite.userIn(followed));

    String cookie = Curl.send(cluster.realm, "bob", active + "/info").header("Set-Cookie");
    String[] request = {"-H", WebPortSuite.JSON, "-d", "{\"renewer\":\"bob\"}"};
    Reply issued = Curl.send(cluster.realm, "bob", active + "/delegation-token", request);
    first.kill();
    site.awaitRole("rm2", "active");
    String userinfo = standby + "/userinfo";
    Reply byCookie = Curl.send(cluster.realm, null, userinfo, "-b", cookie.split(";")[0]);
    see("the other's cookie after a failover", WebPortSuite.userIn(byCookie));
    String query = "?delegation=" + issued.field("token");
    Reply byToken = Curl.send(cluster.realm, null, userinfo + query);
    see("the other's token", WebPortSuite.userIn(byToken));
  }

  @Case(spinneryOnly = true)
  public void zooKeeperWithSasl() throws Exception {
    cluster.realm.addPrincipal("zookeeper", "zookeeper/localhost");
    Deployment site = closedAtEnd(new Deployment(cluster, scratch));
    site.useFailoverWithSasl(cluster.realm.keytab("zookeeper"));
    site.set(
        "hadoop.zk.kerberos.principal = rm/localhost",
        "hadoop.zk.kerberos.keytab = " + cluster.realm.keytab("rm"),
        "hadoop.zk.acl = sasl:rm:rwcda");
    Daemon first = startPair(site);
    Application application = application().submit();
    application.await(YarnApplicationState.ACCEPTED);
    ZooKeeperTree stranger = closedAtEnd(site.zooKeeperTree());
    see("a stranger reads the store", stranger.isReadable(STORED_KEYS));
    String lock = "/yarn-leader-election/loom/ActiveStandbyElectorLock";
    see("a stranger reads the election", stranger.isReadable(lock));

    first.kill();
    site.awaitRole("rm2", "active");
    see("after the failover", application.report().getYarnApplicationState());
    see("a stranger reads the store then", stranger.isReadable(STORED_KEYS));
  }

  /** Returns the active one. */
  private Daemon startPair(Deployment site) throws Exception {
    site.set("yarn.admin.acl = yarn," + Cluster.USER);
    cluster = site.enter();
    Daemon first = site.resourceManager("rm1");
    site.awaitRole("rm1", "active");
    site.resourceManager("rm2");
    site.awaitRole("rm2", "standby");
    return first;
  }

  private static String restOf(Deployment site, String id) {
    int port = site.address("webapp.https.address", id).getPort();
    return "https://localhost:" + port + "/ws/v1/cluster";
  }
}
