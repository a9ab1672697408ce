package recovery;

import static java.nio.charset.StandardCharsets.UTF_8;

import harness.Wait;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import org.apache.hadoop.net.NetUtils;

/** A ZooKeeper server's process, and the {@code host:port} at which it serves clients. */
public record ZooKeeperServer(Daemon process, String address) {
  /** Returns "leader", "follower" or "standalone". The port listens some time before. */
  public String awaitMode() throws Exception {
    String status =
        Wait.until("ZooKeeper to serve", () -> send("srvr"), reply -> reply.contains("Mode:"));
    return status.replaceAll("(?s).*Mode: (\\w+).*", "$1");
  }

  /** Whether some client has its session here. */
  public boolean hasSession() {
    return send("cons").contains("sid=");
  }

  private String send(String command) {
    InetSocketAddress port = NetUtils.createSocketAddr(address);
    try (Socket socket = new Socket(port.getAddress(), port.getPort())) {
      socket.setSoTimeout(2000);
      socket.getOutputStream().write(command.getBytes(UTF_8));
      return new String(socket.getInputStream().readAllBytes(), UTF_8);
    } catch (IOException notYet) {
      return "";
    }
  }
}
