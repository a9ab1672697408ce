package scheduling;

import harness.Cluster;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.List;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler;

/** The configuration directory of one ResourceManager. It starts as a copy of the suite's. */
public final class Site {
  public static final String CAPACITY = "capacity-scheduler.xml";
  public static final String FAIR = "fair-scheduler.xml";

  final Path folder;

  public Site(Cluster cluster, Path folder) throws IOException {
    this.folder = Files.createDirectories(folder);
    try (Stream<Path> files = Files.list(cluster.root.resolve("conf"))) {
      for (Path file : files.toList()) {
        replace(file.getFileName().toString(), file);
      }
    }
    edit("yarn-site.xml", List.of(
        "hadoop.tmp.dir = @SITE@/tmp", "yarn.node-labels.fs-store.root-dir = file://@SITE@/labels"));
  }

  public void replace(String name, Path source) throws IOException {
    Path draft = Files.write(folder.resolve("draft"), Files.readAllBytes(source));
    Files.move(draft, folder.resolve(name), StandardCopyOption.ATOMIC_MOVE);
  }

  /**
   * Adds {@code key = value} lines to a file of properties, or replaces any other file. Keys of the
   * Capacity Scheduler leave out their prefix, and the Fair Scheduler's file its root element.
   */
  public void edit(String name, List<String> lines) throws IOException {
    List<String> expanded = lines.stream().map(line -> line.replace("@SITE@", folder.toString())).toList();
    Path file = folder.resolve(name);
    if (name.equals(FAIR)) {
      Files.writeString(file, "<allocations>\n" + String.join("\n", expanded) + "\n</allocations>\n");
      edit("yarn-site.xml", List.of(
          YarnConfiguration.RM_SCHEDULER + " = " + FairScheduler.class.getName(),
          "yarn.scheduler.fair.allocation.file = " + file));
    } else if (name.endsWith(".xml")) {
      setProperties(file, name.equals(CAPACITY) ? "yarn.scheduler.capacity." : "", expanded);
    } else {
      Files.setPosixFilePermissions(Files.write(file, expanded), PosixFilePermissions.fromString("rwxr-xr-x"));
    }
  }

  private static void setProperties(Path file, String prefix, List<String> lines) throws IOException {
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
