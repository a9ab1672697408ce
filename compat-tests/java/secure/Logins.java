package secure;

import static secure.SaslConnection.AUTHENTICATION;
import static secure.SaslConnection.INTEGRITY;
import static secure.SaslConnection.PRIVACY;

import harness.Case;
import harness.Cluster;
import harness.RawConnection;
import harness.Realm;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import javax.security.auth.Subject;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.net.NetUtils;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;
import org.apache.hadoop.yarn.api.records.NodeState;

/** The cases about SASL: who may log in, and what may be sent afterwards. */
public abstract class Logins extends RefusalSuite {
  protected static final String CLIENT_PROTOCOL =
      "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB";
  protected static final String RESOURCE_MANAGER = Realm.principal("rm");

  @Case(alone = true)
  public void offersOfEachPort() throws Exception {
    for (var port : ports().entrySet()) {
      see(port.getKey(), closedAtEnd(new SaslConnection(port.getValue())).offers());
    }
  }

  @Case(alone = true)
  public void noTicket() throws Exception {
    seeRefusal(
        "Hadoop's client",
        "ticket",
        () -> call(clientOf(UserGroupInformation.createRemoteUser("alice"))),
        "Client cannot authenticate via:\\[.*?]");
    for (var port : ports().entrySet()) {
      RawConnection connection = closedAtEnd(new RawConnection(port.getValue()));
      seeRefusal(
          "without SASL at " + port.getKey(),
          "SIMPLE",
          () -> connection.logIn(CLIENT_PROTOCOL).body(),
          "SIMPLE authentication is not enabled.*");
    }
  }

  @Case(alone = true)
  public void expiredTicket() throws Exception {
    cluster.realm.addPrincipal("hourly", "hourly", "-maxlife", "1h");
    seeOutcome("a fresh one", callWithTickets(cacheWithServiceTicket("hourly", "fresh")));
    AutoCloseable present = cluster.realm.turnBackKdc(7200);
    Path expired;
    try (present) {
      expired = cacheWithServiceTicket("hourly", "expired");
    }
    seeRefusal("an hour late", "expired", callWithTickets(expired), "GSS initiate failed");
  }

  private Path cacheWithServiceTicket(String user, String name) throws Exception {
    Path cache = scratch.resolve(name);
    String keytab = cluster.realm.keytab(user).toString();
    cluster.realm.run("kinit", "-c", cache.toString(), "-kt", keytab, user);
    cluster.realm.run("kvno", "-c", cache.toString(), RESOURCE_MANAGER);
    return cache;
  }

  private Action callWithTickets(Path cache) {
    return () ->
        call(clientOf(UserGroupInformation.getUGIFromSubject(TicketCache.subjectOf(cache))));
  }

  @Case(alone = true)
  public void wrongServerPrincipal() throws Exception {
    String key = "yarn.resourcemanager.principal";
    seeOutcome(
        "the client expects another",
        callWith(key, "hdfs/_HOST@EXAMPLE.COM"),
        "Server has invalid Kerberos principal: [^,]*");
    seeOutcome("a pattern that matches", callWith(key + ".pattern", "rm/*"));
    seeOutcome(
        "one that does not",
        callWith(key + ".pattern", "hdfs/*"),
        "Server has invalid Kerberos principal: [^,]*");
    seeRefusal(
        "a ticket for another service",
        "hdfs/localhost",
        () -> connection().logIn(alice(), Realm.principal("hdfs"), PRIVACY),
        "GSS initiate failed");
  }

  @Case(alone = true)
  public void principalThatNoRuleMaps() throws Exception {
    cluster.realm.addPrincipal("unmapped", "three/part/name");
    // Hadoop's client would apply the rules itself, and never call.
    Subject login = TicketCache.subjectOf(cluster.realm.kinit("unmapped"));
    seeServed(
        "a call",
        "three/part/name",
        () -> {
          try {
            SaslConnection connection = connection();
            connection.logIn(login, RESOURCE_MANAGER, PRIVACY);
            return connection.open(CLIENT_PROTOCOL).isServed(connection.wrapped(plainCall()));
          } catch (IOException refused) {
            return false;
          }
        });
  }

  @Case(alone = true)
  public void rotatedKeys() throws Exception {
    Path before = cacheWithServiceTicket("bob", "before");
    cluster.realm.rotateKeys("rm");
    Path after = cacheWithServiceTicket("bob", "after");
    seeOutcome("a ticket for the new key", callWithTickets(after));
    seeOutcome("one for the old key", callWithTickets(before));
  }

  @Case(alone = true)
  public void weakerProtection() throws Exception {
    for (String protection : List.of("authentication", "integrity")) {
      seeRefusal(
          "Hadoop's client with " + protection,
          "protection",
          callWith("hadoop.rpc.protection", protection),
          "No common protection layer");
    }
    seeOutcome("with a list", callWith("hadoop.rpc.protection", "integrity,privacy"));
    for (byte choice : new byte[] {AUTHENTICATION, INTEGRITY}) {
      seeRefusal(
          "GSSAPI choosing " + choice,
          "protection",
          () -> connection().logIn(alice(), RESOURCE_MANAGER, choice));
    }
    Token<?> token = delegationToken(cluster.protocolFor(Cluster.USER), "");
    for (String qop : List.of("auth", "auth-int")) {
      seeRefusal("a token choosing " + qop, "protection", () -> connection().logIn(token, qop));
    }
  }

  @Case(alone = true)
  public void framesAfterKerberos() throws Exception {
    seeFrames(
        () -> {
          SaslConnection connection = connection();
          connection.logIn(alice(), RESOURCE_MANAGER, PRIVACY);
          return connection.open(CLIENT_PROTOCOL);
        });
    byte[] ticket = connection().logIn(alice(), RESOURCE_MANAGER, PRIVACY);
    seeRefusal(
        "the login replayed",
        "replay",
        () -> connection().initiate("KERBEROS", ticket),
        "GSS initiate failed");
  }

  @Case(alone = true)
  public void framesAfterAToken() throws Exception {
    Token<?> token = delegationToken(cluster.protocolFor(Cluster.USER), "");
    seeFrames(
        () -> {
          SaslConnection connection = connection();
          connection.logIn(token, "auth-conf");
          return connection.open(CLIENT_PROTOCOL);
        });
  }

  private void seeFrames(Callable<SaslConnection> connections) throws Exception {
    SaslConnection replaying = connections.call();
    byte[] frame = replaying.wrapped(plainCall());
    see("a wrapped call is served", replaying.isServed(frame));
    seeServed("replayed", "replayed|duplicate", () -> replaying.isServed(frame));

    SaslConnection altering = connections.call();
    byte[] altered = altering.wrapped(plainCall());
    altered[altered.length - 40] ^= 1;
    seeServed("altered", "damaged|integrity", () -> altering.isServed(altered));

    SaslConnection unwrapping = connections.call();
    seeServed("unwrapped", "wrap", () -> unwrapping.isServed(plainCall()));
  }

  private static byte[] plainCall() throws Exception {
    return RawConnection.call(CLIENT_PROTOCOL, 1, "getClusterMetrics", (byte) 0);
  }

  private SaslConnection connection() throws Exception {
    return closedAtEnd(new SaslConnection(clientPort()));
  }

  private Subject alice() throws IOException {
    return TicketCache.subjectOf(cluster.realm.ticketCache("alice"));
  }

  private Action callWith(String key, String value) {
    Configuration settings = new Configuration(cluster.configuration);
    settings.set(key, value);
    UserGroupInformation alice = cluster.realm.login("alice");
    return () ->
        call(Cluster.connect(ApplicationClientProtocol.class, clientPort(), alice, settings));
  }

  private Map<String, InetSocketAddress> ports() throws Exception {
    Map<String, InetSocketAddress> ports = new TreeMap<>();
    for (String key : List.of("", "scheduler.", "resource-tracker.", "admin.")) {
      ports.put(key + "address", cluster.address(key + "address"));
    }
    var node = cluster.client.getNodeReports(NodeState.RUNNING).get(0).getNodeId();
    ports.put("the node", NetUtils.createSocketAddr(node.toString()));
    return ports;
  }
}
