package scheduling;

import harness.Cluster;
import java.io.IOException;
import java.io.OutputStream;
import java.net.BindException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler;

/** The configuration directory of one ResourceManager. It starts as a copy of the suite's. */
public final class Site {
  public static final String CAPACITY = "capacity-scheduler.xml";
  public static final String FAIR = "fair-scheduler.xml";
  public static final String RESOURCE_TYPES = "resource-types.xml";

  static final List<String> RPC_ADDRESSES =
      List.of("address", "scheduler.address", "resource-tracker.address", "admin.address");

  /**
   * The start of a range below the harness's ports and the kernel's ephemeral ones. The process id
   * spreads concurrent runs apart.
   */
  private static final int FIRST_PORT = 10_000;

  private static final int PORTS = 5_000;
  private static final AtomicLong NEXT_PORT = new AtomicLong(ProcessHandle.current().pid() * 1_009);

  final Path directory;
  private final Cluster suite;

  public Site(Cluster cluster, Path directory) throws IOException {
    suite = cluster;
    this.directory = Files.createDirectories(directory);
    try (Stream<Path> files = Files.list(cluster.root.resolve("conf"))) {
      for (Path file : files.toList()) {
        replace(file.getFileName().toString(), file);
      }
    }
    List<String> own =
        new ArrayList<>(
            List.of(
                "hadoop.tmp.dir = @SITE@/tmp",
                "yarn.node-labels.fs-store.root-dir = file://@SITE@/labels",
                "yarn.resourcemanager.webapp.address = " + freeAddress()));
    for (String key : RPC_ADDRESSES) {
      own.add(YarnConfiguration.RM_PREFIX + key + " = " + freeAddress());
    }
    edit("yarn-site.xml", own);
  }

  public static String freeAddress() throws IOException {
    for (int tries = 0; tries < PORTS; tries++) {
      int port = FIRST_PORT + (int) (NEXT_PORT.getAndIncrement() % PORTS);
      try (ServerSocket probe = new ServerSocket(port, 1, InetAddress.getLoopbackAddress())) {
        return "127.0.0.1:" + probe.getLocalPort();
      } catch (BindException taken) {
        // The next one may be free.
      }
    }
    throw new BindException("no port is free from " + FIRST_PORT + " up");
  }

  /** Makes Hadoop's classes read these files, in this thread and in those that it starts. */
  public Cluster enter() throws IOException {
    URL[] files = {directory.toUri().toURL()};
    Thread.currentThread().setContextClassLoader(new URLClassLoader(files));
    return suite.reread();
  }

  boolean hasResourceTypes() {
    return Files.exists(directory.resolve(RESOURCE_TYPES));
  }

  public void replace(String name, Path source) throws IOException {
    Path draft = Files.write(directory.resolve("draft"), Files.readAllBytes(source));
    Files.move(draft, directory.resolve(name), StandardCopyOption.ATOMIC_MOVE);
  }

  /**
   * Adds {@code key = value} lines to a file of properties, or replaces any other file. Keys of the
   * Capacity Scheduler leave out their prefix, and the Fair Scheduler's file its root element.
   */
  public void edit(String name, List<String> lines) throws IOException {
    List<String> expanded =
        lines.stream().map(line -> line.replace("@SITE@", directory.toString())).toList();
    Path file = directory.resolve(name);
    if (name.equals(FAIR)) {
      Files.writeString(
          file, "<allocations>\n" + String.join("\n", expanded) + "\n</allocations>\n");
      edit(
          "yarn-site.xml",
          List.of(
              YarnConfiguration.RM_SCHEDULER + " = " + FairScheduler.class.getName(),
              "yarn.scheduler.fair.allocation.file = " + file));
    } else if (name.endsWith(".xml")) {
      setProperties(file, name.equals(CAPACITY) ? "yarn.scheduler.capacity." : "", expanded);
    } else {
      Files.setPosixFilePermissions(
          Files.write(file, expanded), PosixFilePermissions.fromString("rwxr-xr-x"));
    }
  }

  private static void setProperties(Path file, String prefix, List<String> lines)
      throws IOException {
    Configuration properties = new Configuration(false);
    if (Files.exists(file)) {
      Configuration earlier = new Configuration(false);
      earlier.addResource(file.toUri().toURL());
      earlier.forEach(property -> properties.set(property.getKey(), property.getValue()));
    }
    for (String line : lines) {
      String[] pair = line.split("\\s*=\\s*", 2);
      // Quotes keep the spaces that matter in an ACL.
      properties.set(prefix + pair[0], pair[1].replaceAll("^\"(.*)\"$", "$1"));
    }
    try (OutputStream out = Files.newOutputStream(file)) {
      properties.writeXml(out);
    }
  }
}
