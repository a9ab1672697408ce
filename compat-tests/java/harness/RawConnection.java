package harness;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.Closeable;
import java.io.DataInputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.net.SocketException;
import java.net.SocketTimeoutException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import org.apache.hadoop.ipc.RemoteException;
import org.apache.hadoop.ipc.protobuf.IpcConnectionContextProtos.IpcConnectionContextProto;
import org.apache.hadoop.ipc.protobuf.IpcConnectionContextProtos.UserInformationProto;
import org.apache.hadoop.ipc.protobuf.ProtobufRpcEngine2Protos.RequestHeaderProto;
import org.apache.hadoop.ipc.protobuf.RpcHeaderProtos.RpcKindProto;
import org.apache.hadoop.ipc.protobuf.RpcHeaderProtos.RpcRequestHeaderProto;
import org.apache.hadoop.ipc.protobuf.RpcHeaderProtos.RpcResponseHeaderProto;
import org.apache.hadoop.thirdparty.protobuf.ByteString;
import org.apache.hadoop.thirdparty.protobuf.MessageLite;

/** A connection on which a case writes Hadoop RPC byte by byte, to send what no client would. */
public final class RawConnection implements Closeable {
  public static final byte[] PREAMBLE = {'h', 'r', 'p', 'c', 9, 0, 0};
  public static final int CONTEXT_CALL = -3;
  public static final int PING_CALL = -4;

  /**
   * How long to wait for a reply. It is well short of the time after which a server drops a silent
   * peer anyway.
   */
  private static final int REPLY_LIMIT_MS = 30_000;

  private final Socket socket = new Socket();
  private final DataInputStream input;

  public RawConnection(InetSocketAddress address) throws IOException {
    socket.connect(address, REPLY_LIMIT_MS);
    socket.setSoTimeout(REPLY_LIMIT_MS);
    input = new DataInputStream(socket.getInputStream());
  }

  public RawConnection send(byte[] bytes) throws IOException {
    socket.getOutputStream().write(bytes);
    return this;
  }

  /** Sends the preamble and a context, without SASL. */
  public RawConnection logIn(String protocol) throws IOException {
    var user = UserInformationProto.newBuilder().setEffectiveUser(Cluster.USER);
    var context = IpcConnectionContextProto.newBuilder().setUserInfo(user).setProtocol(protocol);
    return send(PREAMBLE).send(frame(delimited(header(CONTEXT_CALL), context.build())));
  }

  public static RpcRequestHeaderProto header(int callId) {
    return RpcRequestHeaderProto.newBuilder()
        .setRpcKind(RpcKindProto.RPC_PROTOCOL_BUFFER)
        .setRpcOp(RpcRequestHeaderProto.OperationProto.RPC_FINAL_PACKET)
        .setCallId(callId)
        .setClientId(ByteString.copyFrom(new byte[16]))
        .build();
  }

  /** A call whose request is {@code body}, which should be a length and a message. */
  public static byte[] call(String protocol, int version, String method, byte... body)
      throws IOException {
    var named =
        RequestHeaderProto.newBuilder()
            .setDeclaringClassProtocolName(protocol)
            .setClientProtocolVersion(version)
            .setMethodName(method);
    byte[] headers = delimited(header(1), named.build());
    return frame(ByteBuffer.allocate(headers.length + body.length).put(headers).put(body).array());
  }

  public static byte[] delimited(MessageLite... messages) throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    for (MessageLite message : messages) {
      message.writeDelimitedTo(bytes);
    }
    return bytes.toByteArray();
  }

  public static byte[] frame(byte[] contents) {
    return ByteBuffer.allocate(4 + contents.length).putInt(contents.length).put(contents).array();
  }

  /** The next reply's status and exception, or that the server closed the connection instead. */
  public String reply() throws IOException {
    try {
      byte[] frame = input.readNBytes(input.readInt());
      var header = RpcResponseHeaderProto.parseDelimitedFrom(new ByteArrayInputStream(frame));
      return header.hasExceptionClassName()
          ? header.getStatus()
              + " "
              + header.getErrorDetail()
              + " "
              + header.getExceptionClassName()
          : header.getStatus().toString();
    } catch (EOFException | SocketException closed) {
      return "closed";
    } catch (SocketTimeoutException silent) {
      return "silence";
    }
  }

  /** The next frame's contents, or null if the server closes the connection or stays silent. */
  public byte[] frameOrNull() throws IOException {
    try {
      return input.readNBytes(input.readInt());
    } catch (EOFException | SocketException | SocketTimeoutException none) {
      return null;
    }
  }

  /** What follows the next reply's header. A refusal is thrown. */
  public InputStream body() throws IOException {
    InputStream reply = new ByteArrayInputStream(input.readNBytes(input.readInt()));
    var header = RpcResponseHeaderProto.parseDelimitedFrom(reply);
    if (header.hasExceptionClassName()) {
      throw new RemoteException(header.getExceptionClassName(), header.getErrorMsg());
    }
    return reply;
  }

  /** Every reply until the server closes the connection. */
  public String repliesToTheEnd() throws IOException {
    String reply = reply();
    return reply.equals("closed") || reply.equals("silence")
        ? reply
        : reply + ", then " + repliesToTheEnd();
  }

  /** The first line of a reply in plain text. */
  public String line() throws IOException {
    ByteArrayOutputStream line = new ByteArrayOutputStream();
    for (int next = input.read(); next >= ' '; next = input.read()) {
      line.write(next);
    }
    return line.toString(StandardCharsets.UTF_8);
  }

  public RawConnection stopSending() throws IOException {
    socket.shutdownOutput();
    return this;
  }

  @Override
  public void close() throws IOException {
    socket.close();
  }
}
