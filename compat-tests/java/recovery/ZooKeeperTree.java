package recovery;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.zip.GZIPInputStream;
import java.util.zip.GZIPOutputStream;
import org.apache.hadoop.shaded.org.apache.zookeeper.CreateMode;
import org.apache.hadoop.shaded.org.apache.zookeeper.KeeperException;
import org.apache.hadoop.shaded.org.apache.zookeeper.ZooDefs;
import org.apache.hadoop.shaded.org.apache.zookeeper.ZooKeeper;

/** Reads and changes ZooKeeper's nodes. A saved tree is gzipped lines of a path and its data. */
public final class ZooKeeperTree implements AutoCloseable {
  private final ZooKeeper client;

  public ZooKeeperTree(String address) throws IOException {
    client = new ZooKeeper(address, 20_000, event -> {});
  }

  public void save(String top, Path file) throws Exception {
    try (OutputStream out = new GZIPOutputStream(Files.newOutputStream(file))) {
      write(top, out);
    }
  }

  private void write(String path, OutputStream out) throws Exception {
    byte[] data = client.getData(path, false, null);
    String text = data == null ? "" : Base64.getEncoder().encodeToString(data);
    out.write((path + " " + text + "\n").getBytes(UTF_8));
    for (String child : client.getChildren(path, false)) {
      write(path + "/" + child, out);
    }
  }

  public void load(Path file) throws Exception {
    try (InputStream in = new GZIPInputStream(Files.newInputStream(file))) {
      for (String line : new String(in.readAllBytes(), UTF_8).split("\n")) {
        String[] parts = line.split(" ", 2);
        byte[] data = Base64.getDecoder().decode(parts[1]);
        client.create(parts[0], data, ZooDefs.Ids.OPEN_ACL_UNSAFE, CreateMode.PERSISTENT);
      }
    }
  }

  /** The paths of a node and of all beneath it. */
  public List<String> paths(String top) throws KeeperException, InterruptedException {
    List<String> paths = new ArrayList<>(List.of(top));
    for (String child : client.getChildren(top, false)) {
      paths.addAll(paths(top + "/" + child));
    }
    return paths;
  }

  public boolean canRead(String path) {
    try {
      client.getData(path, false, null);
      return true;
    } catch (KeeperException.NoAuthException | KeeperException.NoNodeException refused) {
      return false;
    } catch (KeeperException | InterruptedException other) {
      throw new IllegalStateException(other);
    }
  }

  /** Unlike {@link #canRead}, it fails if there is no such node. */
  public boolean isReadable(String path) throws KeeperException, InterruptedException {
    try {
      client.getData(path, false, null);
      return true;
    } catch (KeeperException.NoAuthException refused) {
      return false;
    }
  }

  public String read(String path) throws KeeperException, InterruptedException {
    return new String(client.getData(path, false, null), UTF_8);
  }

  public void write(String path, String text) throws KeeperException, InterruptedException {
    client.setData(path, text.getBytes(UTF_8), -1);
  }

  public int countChildren(String path) throws KeeperException, InterruptedException {
    return client.getChildren(path, false).size();
  }

  @Override
  public void close() {
    try {
      client.close();
    } catch (InterruptedException interrupted) {
      Thread.currentThread().interrupt();
    }
  }
}
