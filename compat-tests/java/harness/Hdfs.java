package harness;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.util.stream.Stream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.yarn.api.records.LocalResource;
import org.apache.hadoop.yarn.api.records.LocalResourceType;
import org.apache.hadoop.yarn.api.records.LocalResourceVisibility;
import org.apache.hadoop.yarn.api.records.URL;

/** One case's directory on the suite's HDFS, as its owner sees it. */
public final class Hdfs {
  public final FileSystem files;

  /** The case's directory, as a qualified path below the user's home. */
  public final Path directory;

  private final Cluster cluster;

  Hdfs(Cluster cluster, FileSystem files, String name) throws IOException {
    this.cluster = cluster;
    this.files = files;
    directory = files.makeQualified(new Path(name));
    files.mkdirs(directory);
  }

  public Path path(String name) {
    return new Path(directory, name);
  }

  public Path write(String name, String text) throws IOException {
    return write(name, text.getBytes(UTF_8), files.getDefaultBlockSize(directory));
  }

  public Path write(String name, byte[] content, long blockBytes) throws IOException {
    try (OutputStream out = files.create(path(name), true, 4096, (short) 1, blockBytes)) {
      out.write(content);
    }
    return path(name);
  }

  public Path upload(java.nio.file.Path file) throws IOException {
    String name = file.getFileName().toString();
    return write(name, Files.readAllBytes(file), files.getDefaultBlockSize(directory));
  }

  public Path withMode(Path path, int mode) throws IOException {
    files.setPermission(path, new FsPermission((short) mode));
    return path;
  }

  /** The sorted lines of the files that match a pattern. */
  public String linesOf(String pattern) throws IOException {
    StringBuilder text = new StringBuilder();
    for (FileStatus part : files.globStatus(path(pattern))) {
      try (InputStream in = files.open(part.getPath())) {
        text.append(new String(in.readAllBytes(), UTF_8));
      }
    }
    return String.join(" ", text.toString().lines().sorted().toList());
  }

  public LocalResource resource(
      Path source, LocalResourceType type, LocalResourceVisibility visibility) throws IOException {
    FileStatus status = files.getFileStatus(source);
    return LocalResource.newInstance(
        URL.fromPath(source), type, visibility, status.getLen(), status.getModificationTime());
  }

  /** Who has opened a file, once for each time, as the NameNode's audit log has it. */
  public String readersOf(Path file) throws IOException {
    String entry = "cmd=open\tsrc=" + file.toUri().getPath() + "\t";
    // The log is still being written, and may end in half a character.
    try (Stream<String> log = Files.lines(cluster.root.resolve("hdfs.log"), ISO_8859_1)) {
      return log.filter(line -> line.contains(entry))
          .map(line -> line.replaceAll(".*ugi=(\\S+).*", "$1"))
          .map(user -> user.equals(Cluster.USER) || user.equals("bob") ? user : "the NodeManager")
          .sorted()
          .toList()
          .toString();
    }
  }
}
