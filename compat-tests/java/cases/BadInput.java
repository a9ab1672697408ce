package cases;

import static harness.RawConnection.PREAMBLE;
import static harness.RawConnection.call;
import static harness.RawConnection.frame;
import static java.nio.charset.StandardCharsets.US_ASCII;

import harness.ApplicationMaster;
import harness.Case;
import harness.ContainerSuite;
import harness.NodeClient;
import harness.RawConnection;
import harness.Records;
import harness.Wait;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import org.apache.hadoop.security.token.SecretManager.InvalidToken;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.yarn.api.ApplicationMasterProtocol;
import org.apache.hadoop.yarn.api.ContainerManagementProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateRequest;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.proto.YarnSecurityTokenProtos.AMRMTokenIdentifierProto;
import org.apache.hadoop.yarn.proto.YarnSecurityTokenProtos.ContainerTokenIdentifierProto;

/**
 * Malformed bytes and forged tokens, which must harm only their sender. Each case ends by running a
 * container.
 */
public final class BadInput extends ContainerSuite {
  private static final String CLIENT = "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB";
  private static final byte[] EMPTY_REQUEST = {0};
  private static final byte[] SASL_PREAMBLE = {'h', 'r', 'p', 'c', 9, 0, -33};

  /** Sends something on a fresh connection, and returns the server's answer. */
  private interface Exchange {
    String with(RawConnection connection) throws Exception;
  }

  private InetSocketAddress nodeAddress() throws Exception {
    NodeId node = cluster.client.getNodeReports(NodeState.RUNNING).get(0).getNodeId();
    return new InetSocketAddress(node.getHost(), node.getPort());
  }

  private Map<String, InetSocketAddress> ports() throws Exception {
    Map<String, InetSocketAddress> ports = new LinkedHashMap<>();
    ports.put("client", cluster.address("address"));
    ports.put("scheduler", cluster.address("scheduler.address"));
    ports.put("tracker", cluster.address("resource-tracker.address"));
    ports.put("node", nodeAddress());
    return ports;
  }

  private RawConnection open(InetSocketAddress address) throws Exception {
    return closedAtEnd(new RawConnection(address));
  }

  private RawConnection client() throws Exception {
    return open(cluster.address("address")).logIn(CLIENT);
  }

  /** Records each different answer once, with the ports that gave it. */
  private void onEveryPort(String label, Exchange exchange) throws Exception {
    Map<String, Set<String>> portsByAnswer = new TreeMap<>();
    for (var port : ports().entrySet()) {
      String answer = exchange.with(open(port.getValue()));
      portsByAnswer.computeIfAbsent(answer, first -> new TreeSet<>()).add(port.getKey());
    }
    see(
        label,
        portsByAnswer.size() == 1 ? portsByAnswer.keySet().iterator().next() : portsByAnswer);
  }

  private void seeOthersServed() throws Exception {
    see("a healthy application", task("echo is served").run());
  }

  private static byte[] randomBytes(int length) {
    byte[] bytes = new byte[length];
    new Random(1).nextBytes(bytes);
    return bytes;
  }

  private static byte[] length(int claimed) {
    return ByteBuffer.allocate(4).putInt(claimed).array();
  }

  @Case
  public void wrongPreamble() throws Exception {
    onEveryPort("garbage", port -> port.send(randomBytes(7)).repliesToTheEnd());
    onEveryPort(
        "a later version",
        port -> port.send(new byte[] {'h', 'r', 'p', 'c', 10, 0, 0}).repliesToTheEnd());
    onEveryPort(
        "an unknown login method",
        port -> port.send(new byte[] {'h', 'r', 'p', 'c', 9, 0, 7}).repliesToTheEnd());
    onEveryPort("HTTP", port -> port.send("GET / HTTP/1.1\r\n\r\n".getBytes(US_ASCII)).line());
    seeOthersServed();
  }

  @Case
  public void badFrames() throws Exception {
    see("garbage", client().send(frame(randomBytes(100))).repliesToTheEnd());
    see("empty", client().send(length(0)).stopSending().repliesToTheEnd());
    see(
        "truncated",
        client().send(length(100)).send(randomBytes(10)).stopSending().repliesToTheEnd());
    see("oversized", client().send(length((128 << 20) + 1)).repliesToTheEnd());
    see("negative length", client().send(length(-2)).repliesToTheEnd());
    onEveryPort(
        "oversized before logging in",
        port -> port.send(SASL_PREAMBLE).send(length(Integer.MAX_VALUE)).repliesToTheEnd());
    byte[] early = call(CLIENT, 1, "getClusterMetrics", EMPTY_REQUEST);
    see(
        "a call before the context",
        open(cluster.address("address")).send(PREAMBLE).send(early).repliesToTheEnd());
    seeOthersServed();
  }

  @Case
  public void badCallsLeaveTheConnectionOpen() throws Exception {
    RawConnection connection = client();
    see(
        "unknown method",
        connection.send(call(CLIENT, 1, "spinStrawIntoGold", EMPTY_REQUEST)).reply());
    see(
        "unknown protocol",
        connection.send(call("org.example.Loom", 1, "weave", EMPTY_REQUEST)).reply());
    see(
        "unknown version",
        connection.send(call(CLIENT, 2, "getClusterMetrics", EMPTY_REQUEST)).reply());
    byte[] damaged = {3, (byte) 0xff, (byte) 0xff, (byte) 0xff};
    see(
        "damaged request",
        connection.send(call(CLIENT, 1, "getApplicationReport", damaged)).reply());
    see(
        "request without its id",
        connection.send(call(CLIENT, 1, "getApplicationReport", EMPTY_REQUEST)).reply());
    connection.send(frame(RawConnection.delimited(RawConnection.header(RawConnection.PING_CALL))));
    see(
        "a ping, then a good call",
        connection.send(call(CLIENT, 1, "getClusterMetrics", EMPTY_REQUEST)).reply());
    seeOthersServed();
  }

  @Case
  public void stallingClients() throws Exception {
    for (InetSocketAddress address : ports().values()) {
      for (int connection = 0; connection < 20; connection++) {
        open(address);
        open(address).send(Arrays.copyOf(PREAMBLE, 3));
        open(address).send(SASL_PREAMBLE).send(length(1000)).send(randomBytes(10));
      }
    }
    byte[] request = call(CLIENT, 1, "getClusterNodes", EMPTY_REQUEST);
    RawConnection neverReads = client();
    for (int sent = 0; sent < 200; sent++) {
      neverReads.send(request);
    }
    RawConnection slow = client().send(Arrays.copyOf(request, 9));
    seeOthersServed();
    see(
        "a slow call, once complete",
        slow.send(Arrays.copyOfRange(request, 9, request.length)).reply());
  }

  @Case
  public void amTokens() throws Exception {
    ApplicationMaster am = am();
    Token<?> real = am.token;
    AllocateRequest request = AllocateRequest.newBuilder().build();
    InetSocketAddress scheduler = cluster.address("scheduler.address");
    seeOutcome(
        "none",
        () ->
            cluster
                .connect(ApplicationMasterProtocol.class, scheduler, "mallory")
                .allocate(request),
        "SIMPLE authentication is not enabled");

    ApplicationMaster victim = application().submitUnmanaged().registered();
    var identifier = AMRMTokenIdentifierProto.parseFrom(real.getIdentifier());
    Map<String, Token<?>> forgeries = new LinkedHashMap<>();
    forgeries.put("wrong password", forged(real, real.getIdentifier(), randomBytes(20)));
    forgeries.put(
        "another attempt's name", forged(real, victim.token.getIdentifier(), real.getPassword()));
    byte[] unknownKey =
        identifier.toBuilder().setKeyId(identifier.getKeyId() + 99).build().toByteArray();
    forgeries.put("unknown key", forged(real, unknownKey, real.getPassword()));
    forgeries.forEach(
        (label, token) ->
            seeOutcome(label, () -> new ApplicationMaster(cluster, am.attempt, token).heartbeat()));

    var ended = application();
    ApplicationMaster gone = ended.submitUnmanaged();
    ended.kill();
    // Apache YARN revokes the token a moment after it has answered the kill.
    Wait.until("the token to be revoked", () -> isRevoked(gone));
    seeOutcome(
        "of an ended attempt",
        () -> new ApplicationMaster(cluster, gone.attempt, gone.token).register());
    seeOthersServed();
  }

  private boolean isRevoked(ApplicationMaster am) {
    try {
      new ApplicationMaster(cluster, am.attempt, am.token).heartbeat();
      return false;
    } catch (Exception refused) {
      return refused instanceof InvalidToken;
    }
  }

  private static Token<?> forged(Token<?> like, byte[] identifier, byte[] password) {
    return new Token<>(identifier, password, like.getKind(), like.getService());
  }

  @Case
  public void nodeAndContainerTokens() throws Exception {
    Task task = task("echo started");
    Container container = task.container;
    var anonymous =
        new NodeClient(
            cluster.connect(ContainerManagementProtocol.class, nodeAddress(), "mallory"));
    seeOutcome(
        "no node token",
        () -> anonymous.status(container.getId()),
        "SIMPLE authentication is not enabled");
    var nodeToken = am().nodeTokens.get(container.getNodeId());
    var wrongPassword = altered(nodeToken, bytes(nodeToken.getIdentifier()), randomBytes(20));
    seeOutcome(
        "node token with a wrong password",
        () -> am().connect(container.getNodeId(), wrongPassword).status(container.getId()));

    var real = container.getContainerToken();
    var identifier = ContainerTokenIdentifierProto.parseFrom(bytes(real.getIdentifier()));
    var larger =
        identifier.toBuilder()
            .setResource(identifier.getResource().toBuilder().setMemory(8192))
            .build();
    var launch = Records.launchContext("true");
    seeOutcome(
        "container token with a wrong password",
        () -> task.node().start(altered(real, identifier.toByteArray(), randomBytes(20)), launch));
    seeOutcome(
        "container token with more memory",
        () ->
            task.node()
                .start(altered(real, larger.toByteArray(), bytes(real.getPassword())), launch));
    see("the real tokens", task.run());
  }

  private static org.apache.hadoop.yarn.api.records.Token altered(
      org.apache.hadoop.yarn.api.records.Token like, byte[] identifier, byte[] password) {
    return org.apache.hadoop.yarn.api.records.Token.newInstance(
        identifier, like.getKind(), password, like.getService());
  }

  private static byte[] bytes(ByteBuffer buffer) {
    byte[] bytes = new byte[buffer.remaining()];
    buffer.duplicate().get(bytes);
    return bytes;
  }
}
