package secure;

import harness.Case;
import harness.RawConnection;
import harness.Records;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import javax.security.auth.Subject;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocol;
import org.apache.hadoop.yarn.server.api.ResourceTracker;
import org.apache.hadoop.yarn.server.api.protocolrecords.RefreshServiceAclsRequest;
import org.apache.hadoop.yarn.server.api.protocolrecords.RegisterNodeManagerRequest;
import org.apache.hadoop.yarn.server.api.protocolrecords.UnRegisterNodeManagerRequest;
import org.apache.hadoop.yarn.server.api.protocolrecords.impl.pb.RegisterNodeManagerRequestPBImpl;
import recovery.Deployment;

/**
 * What a secure cluster's RPC ports accept and refuse. The cases about authorization are here, and
 * those about {@link Logins} and {@link Tokens} are inherited so that all share one cluster.
 */
public final class Rpc extends Tokens {
  private static final String TRACKER_PROTOCOL =
      "org.apache.hadoop.yarn.server.api.ResourceTrackerPB";
  private static final String NOT_AUTHORIZED = "is not authorized for protocol";
  private static final NodeId NODE = NodeId.newInstance("127.0.1.1", 8041);

  @Case(alone = true)
  public void whoRegistersANode() throws Exception {
    cluster.realm.addPrincipal("other-node", "nm/elsewhere.invalid");
    seeOutcome("a NodeManager", () -> registerAs("nm"));
    for (String name : List.of("alice", "rm", "other-node")) {
      seeRefusal(name, "nm/localhost", () -> registerAs(name), NOT_AUTHORIZED);
    }

    SaslConnection connection = closedAtEnd(new SaslConnection(trackerPort()));
    Subject eve = TicketCache.subjectOf(cluster.realm.ticketCache("eve"));
    connection.logIn(eve, RESOURCE_MANAGER, SaslConnection.PRIVACY);
    byte[] request =
        RawConnection.delimited(((RegisterNodeManagerRequestPBImpl) registration()).getProto());
    byte[] call = RawConnection.call(TRACKER_PROTOCOL, 1, "registerNodeManager", request);
    seeServed(
        "a user whose context names another protocol",
        "eve.*nm/localhost",
        () -> connection.open(CLIENT_PROTOCOL).isServed(connection.wrapped(call)));
    registerAs("nm");
  }

  @Case(alone = true, slow = true)
  public void whoRegistersANodeWithoutServiceAuthorization() throws Exception {
    Deployment site = closedAtEnd(new Deployment(cluster, scratch));
    site.set("hadoop.security.authorization = false");
    cluster = site.enter();
    site.resourceManager();
    // This call is retried until the ResourceManager serves.
    cluster.runningNodes();
    seeOutcome("a NodeManager", () -> registerAs("nm"));
    seeOutcome("eve", () -> registerAs("eve"));
  }

  /** Registers a node, and takes it away again. */
  private void registerAs(String name) throws Exception {
    ResourceTracker tracker = cluster.connect(ResourceTracker.class, trackerPort(), name);
    tracker.registerNodeManager(registration());
    tracker.unRegisterNodeManager(UnRegisterNodeManagerRequest.newInstance(NODE));
  }

  private static RegisterNodeManagerRequest registration() {
    return RegisterNodeManagerRequest.newInstance(
        NODE, 8042, Records.resource(1024, 1), "3.5.0", List.of(), List.of());
  }

  private InetSocketAddress trackerPort() {
    return cluster.address("resource-tracker.address");
  }

  @Case(alone = true)
  public void proxyUsers() throws Exception {
    see("without one", submitThrough(cluster.protocolFor("alice")).getUser());
    see("oozie for bob", submitThrough(clientOf(proxy("oozie", "bob"))).getUser());
    String phrase = "User: \\S+ is not allowed to impersonate \\w+";
    seeRefusal(
        "oozie for alice", "impersonate", () -> call(clientOf(proxy("oozie", "alice"))), phrase);
    seeRefusal("eve for bob", "impersonate", () -> call(clientOf(proxy("eve", "bob"))), phrase);
  }

  private UserGroupInformation proxy(String realUser, String user) {
    return UserGroupInformation.createProxyUser(user, cluster.realm.login(realUser));
  }

  @Case(alone = true)
  public void serviceAcls() throws Exception {
    String client = "security.applicationclient.protocol.";
    Action eve = () -> call(clientOf(cluster.realm.login("eve")));
    Action bob = () -> call(clientOf(cluster.realm.login("bob")));
    seeOutcome("eve at first", eve);
    closedAtEnd(() -> usePolicy(Map.of()));

    usePolicy(Map.of(client + "acl", "oozie users"));
    seeOutcome("a member of a listed group", bob);
    seeRefusal("eve, who is not listed", "eve", eve, NOT_AUTHORIZED);
    usePolicy(Map.of(client + "acl.blocked", "bob"));
    seeRefusal("a blocked user", "bob", bob, NOT_AUTHORIZED);
    seeOutcome("eve, who is not blocked", eve);
    usePolicy(Map.of(client + "hosts", "127.0.1.0/24"));
    seeRefusal("from a host that is not listed", "host", bob, "Host \\S+ " + NOT_AUTHORIZED);
    usePolicy(Map.of("security.service.authorization.default.acl", "yarn,alice"));
    seeRefusal("under the default ACL", "bob", bob, NOT_AUTHORIZED);
    seeRefusal("bob at the admin port", "bob", () -> refreshAs("bob"), NOT_AUTHORIZED);

    usePolicy(Map.of());
    seeOutcome("eve at last", eve);
    seeRefusal(
        "a refresh by no administrator", "eve", () -> refreshAs("eve"), "doesn't have permission");
  }

  private void usePolicy(Map<String, String> keys) throws Exception {
    StringBuilder xml = new StringBuilder("<configuration>");
    keys.forEach(
        (key, value) ->
            xml.append(
                "<property><name>%s</name><value>%s</value></property>".formatted(key, value)));
    Path file = cluster.root.resolve("conf/hadoop-policy.xml");
    Files.writeString(file, xml + "</configuration>");
    refreshAs("rm");
  }

  private void refreshAs(String name) throws Exception {
    InetSocketAddress port = cluster.address("admin.address");
    cluster
        .connect(ResourceManagerAdministrationProtocol.class, port, name)
        .refreshServiceAcls(RefreshServiceAclsRequest.newInstance());
  }
}
