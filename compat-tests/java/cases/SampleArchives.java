package cases;

import static org.apache.hadoop.yarn.api.records.LocalResourceType.ARCHIVE;
import static org.apache.hadoop.yarn.api.records.LocalResourceType.PATTERN;
import static org.apache.hadoop.yarn.api.records.LocalResourceVisibility.PRIVATE;
import static org.apache.hadoop.yarn.api.records.LocalResourceVisibility.PUBLIC;

import harness.Case;
import harness.ContainerSuite;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import java.util.zip.CRC32;
import org.apache.hadoop.yarn.api.records.LocalResource;

/** Every name, type, mode, time and content in archives that real tools wrote. See make.sh. */
public final class SampleArchives extends ContainerSuite {
  @Case
  public void tars() throws Exception {
    seeSamples(".tar", ".tar.gz", ".tgz");
  }

  @Case
  public void zips() throws Exception {
    seeSamples(".zip");
  }

  @Case
  public void jars() throws Exception {
    seeSamples(".jar");
  }

  @Case
  public void privateCopies() throws Exception {
    seeUnpacked("tar", resource(copyOf("bsdtar-pipe.tgz"), ARCHIVE, PRIVATE));
    LocalResource jar = resource(copyOf("jar.jar"), PATTERN, PRIVATE);
    jar.setPattern("bin/.*|META-INF/.*");
    seeUnpacked("pattern", jar);
  }

  private void seeSamples(String... suffixes) throws Exception {
    try (Stream<Path> samples = Files.list(cluster.suiteDirectory.resolve("samples"))) {
      for (String name : samples.map(path -> path.getFileName().toString()).sorted().toList()) {
        if (Stream.of(suffixes).anyMatch(name::endsWith)) {
          seeUnpacked(name, resource(copyOf(name), ARCHIVE, PUBLIC));
        }
      }
    }
  }

  private Path copyOf(String sample) throws IOException {
    Path copy =
        Files.copy(
            cluster.suiteDirectory.resolve("samples").resolve(sample), scratch.resolve(sample));
    return Files.setPosixFilePermissions(copy, PosixFilePermissions.fromString("rw-r--r--"));
  }

  private void seeUnpacked(String label, LocalResource resource) throws Exception {
    Task task = task("readlink it").with("it", resource).start();
    int status = task.awaitEnd().getExitStatus();
    if (status != 0) {
      see(label, "exit status " + status);
      return;
    }
    Path top = Path.of(task.output().strip());
    List<String> lines = new ArrayList<>();
    try (Stream<Path> paths = Files.walk(top)) {
      for (Path path : paths.sorted().toList()) {
        String name = top.relativize(path).toString().replace("\n", "\\n");
        lines.add("./" + name + " " + describe(path));
      }
    }
    see(label, String.join("\n", lines).replaceAll("(long){20}", "LONG"));
  }

  private static String describe(Path path) throws IOException {
    Map<String, Object> status =
        Files.readAttributes(path, "unix:mode,nlink,lastModifiedTime", LinkOption.NOFOLLOW_LINKS);
    Instant modified = ((FileTime) status.get("lastModifiedTime")).toInstant();
    boolean isRecent = modified.isAfter(Instant.now().minus(Duration.ofHours(1)));
    String description = "%o %s".formatted(status.get("mode"), isRecent ? "now" : modified);
    if (Files.isSymbolicLink(path)) {
      return description + " -> " + Files.readSymbolicLink(path);
    } else if (!Files.isRegularFile(path)) {
      return description;
    }
    CRC32 checksum = new CRC32();
    checksum.update(Files.readAllBytes(path));
    String content = " %d bytes, CRC %08x".formatted(Files.size(path), checksum.getValue());
    int names = (int) status.get("nlink");
    return description + content + (names > 1 ? ", " + names + " names" : "");
  }
}
