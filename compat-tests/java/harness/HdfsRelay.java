package harness;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;

/**
 * Passes connections on to a NameNode, until it is silenced. It then takes connections and bytes
 * and answers nothing, as a frozen NameNode does.
 */
final class HdfsRelay {
  private final ServerSocket listener = new ServerSocket(0, 50, InetAddress.getLoopbackAddress());
  private volatile boolean isSilent;
  private volatile String lastMethod;

  HdfsRelay(int nameNodePort) throws IOException {
    inBackground(
        () -> {
          while (true) {
            Socket client = listener.accept();
            Socket server = new Socket(InetAddress.getLoopbackAddress(), nameNodePort);
            inBackground(() -> relay(client, server));
            inBackground(() -> relay(server, client));
          }
        });
  }

  String address() {
    return "127.0.0.1:" + listener.getLocalPort();
  }

  boolean isSilent() {
    return isSilent;
  }

  void setSilent(boolean silent) {
    lastMethod = null;
    isSilent = silent;
  }

  /** The next call of this method still reaches the NameNode, but its reply is lost. */
  void silenceAfter(String method) {
    lastMethod = method;
  }

  private void relay(Socket from, Socket to) throws IOException {
    try (from;
        to) {
      byte[] buffer = new byte[1 << 16];
      for (int count; (count = from.getInputStream().read(buffer)) > 0; ) {
        if (isSilent) {
          continue;
        }
        String method = lastMethod;
        if (method != null && new String(buffer, 0, count, ISO_8859_1).contains(method)) {
          setSilent(true);
        }
        to.getOutputStream().write(buffer, 0, count);
      }
    }
  }

  private static void inBackground(Suite.Action action) {
    Runnable untilClosed =
        () -> {
          try {
            action.run();
          } catch (Exception closed) {
            // One side has hung up.
          }
        };
    new Thread(untilClosed, "relay").start();
  }
}
