package harness;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.net.InetAddress;
import java.net.Socket;
import java.nio.file.Files;
import org.apache.hadoop.fs.Path;

/**
 * Makes the suite's HDFS fail, for a case that runs alone. Closing it repairs everything.
 *
 * <p>The daemons are in another JVM, where {@link HdfsFaultServer} carries each command out.
 */
public final class HdfsFaults implements AutoCloseable {
  static final String PORT_FILE = "faults-port.txt";

  private final int port;

  public HdfsFaults(Cluster cluster) throws IOException {
    port = Integer.parseInt(Files.readString(cluster.root.resolve("hdfs").resolve(PORT_FILE)));
  }

  /** The address of a DataNode, by the order in which the running ones were started. */
  public String dataNode(int number) throws IOException {
    return send("data-node " + number);
  }

  /** The address of a DataNode that a file is being written to, by its place in the pipeline. */
  public String receiver(Path file, int position) throws IOException {
    return send("receiver " + position + " " + file.toUri().getPath());
  }

  /** The NameNode goes on counting a stopped DataNode as alive. */
  public void stop(String dataNode) throws IOException {
    send("stop " + dataNode);
  }

  /** Once the DataNodes together have stored this many more packets, they pause. */
  public void pauseAfterPackets(int packets) throws IOException {
    send("pause-after " + packets);
  }

  /** A DataNode that has finalized a block pauses before it acknowledges the last packet. */
  public void pauseAtEndOfBlock() throws IOException {
    send("pause-at-end");
  }

  public void awaitPause() throws Exception {
    Wait.until("a DataNode to pause", () -> Boolean.parseBoolean(send("is-paused")));
  }

  public void resume() throws IOException {
    send("resume");
  }

  /** Leaves one DataNode silent in the middle of its block. */
  public void resumeAllBut(String dataNode) throws IOException {
    send("resume " + dataNode);
  }

  /** The active NameNode stops answering through {@link HdfsDaemons#RELAYED_SERVICE}. */
  public void silenceActive() throws IOException {
    send("silence");
  }

  /** The same, once it has received a call of this method. */
  public void silenceActiveAfter(String method) throws IOException {
    send("silence " + method);
  }

  public void awaitSilence() throws Exception {
    Wait.until("the NameNode to fall silent", () -> Boolean.parseBoolean(send("is-silent")));
  }

  /** The standby becomes active. The other stays silent, if it is. */
  public void failOver() throws IOException {
    send("fail-over");
  }

  @Override
  public void close() throws IOException {
    send("repair");
  }

  private String send(String command) throws IOException {
    try (Socket socket = new Socket(InetAddress.getLoopbackAddress(), port)) {
      socket.setSoTimeout((int) Wait.LIMIT.toMillis());
      socket.getOutputStream().write((command + "\n").getBytes(UTF_8));
      String reply = new String(socket.getInputStream().readAllBytes(), UTF_8);
      if (!reply.startsWith("ok ")) {
        throw new IOException(command + " failed: " + reply);
      }
      return reply.substring("ok ".length());
    }
  }
}
