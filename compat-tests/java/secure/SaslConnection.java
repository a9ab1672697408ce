package secure;

import static java.nio.charset.StandardCharsets.UTF_8;

import harness.RawConnection;
import java.io.ByteArrayInputStream;
import java.io.Closeable;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetSocketAddress;
import java.security.PrivilegedExceptionAction;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import javax.security.auth.Subject;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.NameCallback;
import javax.security.auth.callback.PasswordCallback;
import javax.security.sasl.RealmCallback;
import javax.security.sasl.Sasl;
import javax.security.sasl.SaslClient;
import org.apache.hadoop.ipc.protobuf.IpcConnectionContextProtos.IpcConnectionContextProto;
import org.apache.hadoop.ipc.protobuf.RpcHeaderProtos.RpcResponseHeaderProto;
import org.apache.hadoop.ipc.protobuf.RpcHeaderProtos.RpcSaslProto;
import org.apache.hadoop.ipc.protobuf.RpcHeaderProtos.RpcSaslProto.SaslAuth;
import org.apache.hadoop.ipc.protobuf.RpcHeaderProtos.RpcSaslProto.SaslState;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.thirdparty.protobuf.ByteString;
import org.ietf.jgss.GSSContext;
import org.ietf.jgss.GSSManager;
import org.ietf.jgss.GSSName;
import org.ietf.jgss.MessageProp;

/**
 * A connection that goes through SASL step by step with the JDK's mechanisms, so that a case can
 * make the mistakes that Hadoop's client never makes. A refused step throws the server's exception.
 */
final class SaslConnection implements Closeable {
  /** The bits with which GSSAPI's last step chooses a protection. */
  static final byte AUTHENTICATION = 1;

  static final byte INTEGRITY = 2;
  static final byte PRIVACY = 4;

  private static final int SASL_CALL = -33;
  private static final byte[] PREAMBLE = {'h', 'r', 'p', 'c', 9, 0, SASL_CALL};

  private interface Transform {
    byte[] apply(byte[] bytes) throws Exception;
  }

  final RawConnection raw;
  private final List<SaslAuth> offers;
  private Transform wrap;
  private Transform unwrap;

  SaslConnection(InetSocketAddress address) throws IOException {
    raw = new RawConnection(address).send(PREAMBLE);
    offers = exchange(RpcSaslProto.newBuilder().setState(SaslState.NEGOTIATE)).getAuthsList();
  }

  /** Each method that the server offers, with its mechanism and the server's name. */
  List<String> offers() {
    return offers.stream()
        .map(
            offer ->
                "%s %s %s/%s"
                    .formatted(
                        offer.getMethod(),
                        offer.getMechanism(),
                        offer.getProtocol(),
                        offer.getServerId()))
        .toList();
  }

  /** Logs in with a ticket for {@code service}, and returns the token that carried that ticket. */
  @SuppressWarnings("removal") // Java 17 has no Subject.callAs.
  byte[] logIn(Subject user, String service, byte protection) throws Exception {
    GSSManager manager = GSSManager.getInstance();
    GSSName server = manager.createName(service, GSSName.NT_USER_NAME);
    GSSContext context = manager.createContext(server, null, null, GSSContext.DEFAULT_LIFETIME);
    context.requestMutualAuth(true);
    PrivilegedExceptionAction<byte[]> firstStep = () -> context.initSecContext(new byte[0], 0, 0);
    byte[] ticket = Subject.doAs(user, firstStep);
    byte[] reply = initiate("KERBEROS", ticket);
    context.initSecContext(reply, 0, reply.length);
    byte[] offered = respond(new byte[0]);
    context.unwrap(offered, 0, offered.length, new MessageProp(false));
    byte[] choice = {protection, 1, 0, 0};
    respond(context.wrap(choice, 0, choice.length, new MessageProp(false)));
    wrap = bytes -> context.wrap(bytes, 0, bytes.length, new MessageProp(protection == PRIVACY));
    unwrap = bytes -> context.unwrap(bytes, 0, bytes.length, new MessageProp(false));
    return ticket;
  }

  /** Logs in with a token, and chooses {@code qop} whether the server offers it or not. */
  void logIn(Token<?> token, String qop) throws Exception {
    SaslAuth offer = offer("TOKEN");
    SaslClient client =
        Sasl.createSaslClient(
            new String[] {offer.getMechanism()},
            null,
            offer.getProtocol(),
            offer.getServerId(),
            Map.of(Sasl.QOP, qop),
            callbacks -> Arrays.stream(callbacks).forEach(callback -> answer(callback, token)));
    String challenge =
        offer.getChallenge().toStringUtf8().replaceFirst("qop=\"[^\"]*\"", "qop=\"" + qop + '"');
    client.evaluateChallenge(
        initiate("TOKEN", client.evaluateChallenge(challenge.getBytes(UTF_8))));
    wrap = bytes -> client.wrap(bytes, 0, bytes.length);
    unwrap = bytes -> client.unwrap(bytes, 0, bytes.length);
  }

  private static void answer(Callback callback, Token<?> token) {
    Base64.Encoder base64 = Base64.getEncoder();
    if (callback instanceof NameCallback name) {
      name.setName(base64.encodeToString(token.getIdentifier()));
    } else if (callback instanceof PasswordCallback password) {
      password.setPassword(base64.encodeToString(token.getPassword()).toCharArray());
    } else if (callback instanceof RealmCallback realm) {
      realm.setText(realm.getDefaultText());
    }
  }

  byte[] initiate(String method, byte[] token) throws IOException {
    var message = message(SaslState.INITIATE, token);
    message.addAuths(offer(method).toBuilder().clearChallenge());
    return exchange(message).getToken().toByteArray();
  }

  /** Sends the connection context, which names the protocol. */
  SaslConnection open(String protocol) throws Exception {
    var context = IpcConnectionContextProto.newBuilder().setProtocol(protocol).build();
    var header = RawConnection.header(RawConnection.CONTEXT_CALL);
    raw.send(wrapped(RawConnection.frame(RawConnection.delimited(header, context))));
    return this;
  }

  /** The frame that carries {@code frame} under the connection's protection. */
  byte[] wrapped(byte[] frame) throws Exception {
    return frameOf(message(SaslState.WRAP, wrap.apply(frame)));
  }

  /** Sends bytes as they are, and returns whether the reply is that of a successful call. */
  boolean isServed(byte[] bytes) throws Exception {
    byte[] frame = raw.send(bytes).frameOrNull();
    if (frame == null) {
      return false;
    }
    InputStream reply = new ByteArrayInputStream(frame);
    var header = RpcResponseHeaderProto.parseDelimitedFrom(reply);
    if (header.getCallId() == SASL_CALL && !header.hasExceptionClassName()) {
      byte[] inner = unwrap.apply(RpcSaslProto.parseDelimitedFrom(reply).getToken().toByteArray());
      reply = new ByteArrayInputStream(inner, Integer.BYTES, inner.length);
      header = RpcResponseHeaderProto.parseDelimitedFrom(reply);
    }
    System.err.println(header.getStatus() + " " + header.getErrorMsg());
    return !header.hasExceptionClassName();
  }

  private SaslAuth offer(String method) {
    return offers.stream().filter(offer -> offer.getMethod().equals(method)).findAny().get();
  }

  private byte[] respond(byte[] token) throws IOException {
    return exchange(message(SaslState.RESPONSE, token)).getToken().toByteArray();
  }

  private RpcSaslProto exchange(RpcSaslProto.Builder message) throws IOException {
    return RpcSaslProto.parseDelimitedFrom(raw.send(frameOf(message)).body());
  }

  private static RpcSaslProto.Builder message(SaslState state, byte[] token) {
    return RpcSaslProto.newBuilder().setState(state).setToken(ByteString.copyFrom(token));
  }

  private static byte[] frameOf(RpcSaslProto.Builder message) throws IOException {
    var header = RawConnection.header(SASL_CALL);
    return RawConnection.frame(RawConnection.delimited(header, message.build()));
  }

  @Override
  public void close() throws IOException {
    raw.close();
  }
}
