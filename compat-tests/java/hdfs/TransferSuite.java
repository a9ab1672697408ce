package hdfs;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.apache.hadoop.yarn.api.records.LocalResourceType.FILE;
import static org.apache.hadoop.yarn.api.records.LocalResourceVisibility.PRIVATE;

import harness.Application;
import harness.ApplicationMaster;
import harness.HdfsDaemons;
import harness.HdfsFaults;
import harness.LogSuite;
import harness.Wait;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.util.HashSet;
import java.util.List;
import java.util.Random;
import java.util.Set;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.protocol.DatanodeInfo;
import org.apache.hadoop.hdfs.protocol.LocatedBlock;
import org.apache.hadoop.hdfs.protocol.LocatedStripedBlock;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.LocalResource;
import org.apache.hadoop.yarn.api.records.LogAggregationStatus;

/**
 * Cases in which a NodeManager reads what Hadoop's client wrote to HDFS, by localizing it, or
 * writes what Hadoop's client reads, by uploading a log.
 */
public abstract class TransferSuite extends LogSuite {
  protected static final int MEGABYTE = 1 << 20;

  private int files;

  /** Returns the means to cause failures of HDFS, which is repaired when the case ends. */
  protected final HdfsFaults faults() throws IOException {
    return closedAtEnd(new HdfsFaults(cluster));
  }

  protected final DistributedFileSystem superuser() throws Exception {
    var url = FileSystem.getDefaultUri(cluster.configuration);
    var files = FileSystem.newInstance(url, cluster.configuration, HdfsDaemons.SUPERUSER);
    return (DistributedFileSystem) closedAtEnd(files);
  }

  /** A new local file of random bytes. */
  protected final java.nio.file.Path randomBytes(int length) throws IOException {
    byte[] bytes = new byte[length];
    new Random(length).nextBytes(bytes);
    return Files.write(scratch.resolve("noise-" + files++), bytes);
  }

  /** Writes a copy of a local file with Hadoop's client, and the site's replication. */
  protected final Path put(java.nio.file.Path original, String name) throws IOException {
    try (var out = hdfs().files.create(hdfs().path(name))) {
      Files.copy(original, out);
    }
    return hdfs().path(name);
  }

  protected final LocalResource privateFile(Path source) throws IOException {
    return hdfs().resource(source, FILE, PRIVATE);
  }

  /** A container that prints {@code whole} if it gets the same bytes as {@code original} has. */
  protected final Task comparing(LocalResource resource, java.nio.file.Path original)
      throws Exception {
    return task("cmp it " + original + " 2>&1 && echo whole").with("it", resource);
  }

  /** Records that a container fails to get a resource, and the given phrases of the reason. */
  protected final void seeRefused(String label, LocalResource resource, String... phrases)
      throws Exception {
    var end = task("true").with("it", resource).start().awaitEnd();
    see(label + ", exit status", end.getExitStatus());
    seePhrases(label, end.getDiagnostics(), phrases);
  }

  /** The first line of the NodeManager's own log that matches, once there is one. */
  protected final String awaitLogged(String pattern) throws Exception {
    var log = cluster.root.resolve("node1.log");
    return Wait.until(
        "the NodeManager to log /" + pattern + "/",
        () ->
            Files.readAllLines(log, ISO_8859_1).stream()
                .filter(line -> line.matches(".*" + pattern + ".*"))
                .findFirst()
                .orElse(null),
        line -> line != null);
  }

  /**
   * Deletes what some DataNodes have of an erasure-coded file: those that hold these internal
   * blocks of its first group. Hadoop's client never asks a DataNode again that has once failed it,
   * so it could not read a file whose groups have each lost blocks on different DataNodes.
   */
  protected final void loseBlocks(Path file, List<Integer> indices) throws Exception {
    var groups = superuser().getClient().getLocatedBlocks(file.toUri().getPath(), 0, 1L << 40);
    Set<DatanodeInfo> dataNodes = new HashSet<>();
    Set<String> toDelete = new HashSet<>();
    for (LocatedBlock group : groups.getLocatedBlocks()) {
      byte[] held = ((LocatedStripedBlock) group).getBlockIndices();
      for (int place = 0; place < held.length; place++) {
        DatanodeInfo holder = group.getLocations()[place];
        if (group.getStartOffset() == 0 && indices.contains((int) held[place])) {
          dataNodes.add(holder);
        }
        if (dataNodes.contains(holder)) {
          toDelete.add("blk_" + (group.getBlock().getBlockId() + held[place]));
        }
      }
    }
    try (var stored = Files.walk(cluster.root.resolve("hdfs/data"))) {
      for (var replica : stored.toList()) {
        if (toDelete.remove(replica.getFileName().toString())) {
          Files.delete(replica);
        }
      }
    }
    if (dataNodes.isEmpty() || !toDelete.isEmpty()) {
      throw new IllegalStateException("found no blocks to delete, or not " + toDelete);
    }
  }

  /** An application whose one container has written a log of random bytes. */
  protected final class Upload {
    private final Application application = application();
    private final ApplicationMaster am = application.submitUnmanaged().registered();
    private final java.nio.file.Path original;

    public Upload(int logBytes) throws Exception {
      original = randomBytes(logBytes);
      new Task(am, "cp " + original + " ${LOG_DIRS%%,*}/noise").run();
    }

    public String id() {
      return application.id.toString();
    }

    /** Creates the directory that the log will go to, as the NodeManager would. */
    public Path createDirectory() throws Exception {
      Path directory = new Path(remoteDirectory(application).toUri().getPath());
      hdfs().files.mkdirs(directory);
      return directory;
    }

    /** Ends the application, which starts the upload. */
    public Upload start() throws Exception {
      am.finish(FinalApplicationStatus.SUCCEEDED, "");
      return this;
    }

    public Upload await() throws Exception {
      LogSuite.await(application, LogAggregationStatus.SUCCEEDED);
      return this;
    }

    /** The status of the upload, once it has ended. */
    public LogAggregationStatus awaitEnd() throws Exception {
      var ends = List.of(LogAggregationStatus.SUCCEEDED, LogAggregationStatus.FAILED);
      return Wait.until(
          "the upload to end",
          () -> application.report().getLogAggregationStatus(),
          ends::contains);
    }

    /** The files in the application's directory, finished or not. */
    public List<Path> files() throws Exception {
      var listed =
          hdfs().files.listStatus(new Path(remoteDirectory(application).toUri().getPath()));
      return List.of(listed).stream().map(status -> status.getPath()).toList();
    }

    /** Returns {@code whole} if {@code yarn logs} prints the log as it was written. */
    public String readBack() throws Exception {
      var logs = yarnLogs(application).stream().filter(log -> log.name().equals("noise"));
      List<String> digests = logs.map(Log::digest).toList();
      return digests.equals(List.of(digest(original))) ? "whole" : "read as " + digests;
    }

    /** Whether no attempt failed. Spinnery warns of each that does; Apache YARN makes only one. */
    private boolean succeededAtOnce() throws Exception {
      try (InputStream log = Files.newInputStream(cluster.root.resolve("node1.log"))) {
        var lines = new String(log.readAllBytes(), ISO_8859_1).lines();
        return lines.noneMatch(line -> line.matches(".* WARN .*application=" + id() + ".*"));
      }
    }

    /** Waits for the upload, and describes its result. */
    public String outcome() throws Exception {
      return await().readBack() + (succeededAtOnce() ? "" : ", after a failure");
    }
  }
}
