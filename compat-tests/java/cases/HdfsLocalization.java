package cases;

import static org.apache.hadoop.yarn.api.records.LocalResourceType.ARCHIVE;
import static org.apache.hadoop.yarn.api.records.LocalResourceType.FILE;
import static org.apache.hadoop.yarn.api.records.LocalResourceType.PATTERN;
import static org.apache.hadoop.yarn.api.records.LocalResourceVisibility.APPLICATION;
import static org.apache.hadoop.yarn.api.records.LocalResourceVisibility.PRIVATE;
import static org.apache.hadoop.yarn.api.records.LocalResourceVisibility.PUBLIC;

import harness.ApplicationMaster;
import harness.Archives;
import harness.Case;
import harness.HdfsDaemons;
import harness.LocalizationSuite;
import harness.NodeMemory;
import harness.Wait;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.StandardOpenOption;
import java.security.MessageDigest;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Random;
import java.util.stream.Stream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.yarn.api.records.LocalResource;
import org.apache.hadoop.yarn.api.records.LocalResourceVisibility;
import org.apache.hadoop.yarn.api.records.URL;

/** Resources on a name service whose first NameNode is in standby, and behind viewfs. */
public final class HdfsLocalization extends LocalizationSuite {
  private static final int BLOCK_BYTES = 256 * 1024;

  private LocalResource file(String name, String text) throws IOException {
    return hdfs().resource(hdfs().write(name, text), FILE, APPLICATION);
  }

  /**
   * Returns the same resource, with {@code start} in its URL in place of {@code
   * hdfs://SERVICE/user}.
   */
  private static LocalResource under(String start, LocalResource original) throws Exception {
    String path = start + original.getResource().getFile().substring("/user".length());
    return LocalResource.newInstance(
        URL.fromPath(new Path(path)),
        FILE,
        original.getVisibility(),
        original.getSize(),
        original.getTimestamp());
  }

  private String nameNode(String id) {
    String key = "dfs.namenode.rpc-address." + HdfsDaemons.SERVICE + "." + id;
    return new HdfsConfiguration().get(key);
  }

  private static byte[] randomBytes(int length) {
    byte[] bytes = new byte[length];
    new Random(length).nextBytes(bytes);
    return bytes;
  }

  @Case
  public void everyType() throws Exception {
    String[] entries = {"classes/A.class", "1", "other/b.txt", "2"};
    byte[] blocks = randomBytes(3 * BLOCK_BYTES + 1000);
    Task task = task("sha256sum <blocks; cat empty 'odd'; " + listing("zip tgz jar folder"));
    task.with(
        "blocks", hdfs().resource(hdfs().write("blocks", blocks, BLOCK_BYTES), FILE, PRIVATE));
    task.with("empty", file("empty", "")).with("odd", file("50% of 中 #1?.txt", "oddly named\n"));
    Path zip = hdfs().upload(Archives.zip(scratch.resolve("a.zip"), entries));
    task.with("zip", hdfs().resource(zip, ARCHIVE, APPLICATION));
    Path tgz = hdfs().upload(Archives.tar(scratch.resolve("b.tgz"), entries));
    task.with("tgz", hdfs().resource(tgz, ARCHIVE, PUBLIC));
    Path jar = hdfs().upload(Archives.zip(scratch.resolve("job.jar"), entries));
    LocalResource pattern = hdfs().resource(jar, PATTERN, APPLICATION);
    pattern.setPattern("classes/.*");
    hdfs().write("libs/a.jar", "");
    hdfs().write("libs/sub/b.jar", "");
    task.with("jar", pattern).with("folder", hdfs().resource(hdfs().path("libs"), FILE, PUBLIC));
    String sum = HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(blocks));
    see("output", task.run().replace(sum + "  -", "the blocks are whole"));
  }

  @Case
  public void everyWayToNameAFile() throws Exception {
    Task task = task("cat service port default active link deep fallback");
    String service = "hdfs://" + HdfsDaemons.SERVICE;
    task.with("service", under(service + "/user", file("service", "by its service\n")));
    task.with("port", under(service + ":8020/user", file("port", "with the default port\n")));
    task.with("default", under("hdfs:///user", file("default", "without a host\n")));
    task.with(
        "active", under("hdfs://" + nameNode("nn2") + "/user", file("active", "by address\n")));
    task.with("link", under("viewfs://estate/homes", file("link", "through a mount point\n")));
    task.with("deep", under("viewfs://estate/a/b/homes", file("deep", "through a deep one\n")));
    task.with("fallback", under("viewfs://lax/user", file("fallback", "through a fallback\n")));
    see("output", task.run());
  }

  @Case
  public void viewfsWithoutAWayToTheFile() throws Exception {
    LocalResource data = file("data", "wool");
    seeFailure("no mount point", "it", under("viewfs://estate/user", data), "does not exist");
    seeFailure("no table", "it", under("viewfs://other/user", data), "Empty Mount table");
  }

  @Case
  public void readAsTheJobsUser() throws Exception {
    Path secret = hdfs().withMode(hdfs().write("secret", "for alice alone"), 0600);
    LocalResource resource = hdfs().resource(secret, FILE, PRIVATE);
    see("alice", task("cat it").with("it", resource).run());
    Task bobs = new Task(applicationOf("bob").submitUnmanaged().registered(), "echo ran");
    seeFailure("bob", bobs.with("it", resource), "Permission denied: user=bob, access=READ");
  }

  @Case
  public void publicResourceMustBeReadableByAll() throws Exception {
    String refusal = "is not publicly accessible";
    Path secret = hdfs().withMode(hdfs().write("secret", ""), 0640);
    seeFailure("private file", "it", hdfs().resource(secret, FILE, PUBLIC), refusal);
    LocalResource inside = hdfs().resource(hdfs().write("closed/data", ""), FILE, PUBLIC);
    // The NodeManager's user could pass through it, but not everyone.
    hdfs().withMode(hdfs().path("closed"), 0754);
    seeFailure("private directory", "it", inside);
    seeFailure("the same through viewfs", "it", under("viewfs://estate/homes", inside));
    hdfs().withMode(hdfs().write("libs/secret.jar", ""), 0600);
    LocalResource libs = hdfs().resource(hdfs().path("libs"), FILE, PUBLIC);
    seeFailure("private file in a directory", "it", libs, refusal);
  }

  @Case
  public void oneDownloadForAllWhoShareIt() throws Exception {
    ApplicationMaster other = applicationOf("bob").submitUnmanaged().registered();
    List<Path> sources = new ArrayList<>();
    List<Task> tasks = new ArrayList<>();
    for (ApplicationMaster am : List.of(am(), am(), am(), other)) {
      tasks.add(new Task(am, "cat PUBLIC PRIVATE APPLICATION | wc -c"));
    }
    for (LocalResourceVisibility visibility : LocalResourceVisibility.values()) {
      Path source = hdfs().write(visibility.name(), randomBytes(4 * BLOCK_BYTES), BLOCK_BYTES);
      LocalResource resource = hdfs().resource(source, FILE, visibility);
      tasks.forEach(task -> task.with(visibility.name(), resource));
      sources.add(source);
    }
    for (Task task : tasks) {
      task.start();
    }
    List<String> outputs = new ArrayList<>();
    for (Task task : tasks) {
      task.awaitEnd();
      outputs.add(task.output().strip());
    }
    see("bytes in each container", outputs);
    for (Path source : sources) {
      see(source.getName() + " was opened by", hdfs().readersOf(source));
    }
  }

  @Case
  public void changedOrMissingSource() throws Exception {
    LocalResource resource = file("data", "wool");
    hdfs().files.setTimes(hdfs().path("data"), resource.getTimestamp() + 5000, -1);
    seeFailure("changed", "it", resource, "Resource \\S+ changed on src filesystem");
    hdfs().files.delete(hdfs().path("data"), false);
    seeFailure("missing", "it", resource, "File does not exist");
    seeFailure("unknown scheme", "it", under("nosuchfs:///user", resource), "nosuchfs");
    see("the next container", task("cat it").with("it", file("next", "is served")).run());
  }

  @Case
  public void unreachableNameNode() throws Exception {
    LocalResource resource = file("data", "wool");
    // A socket that is bound and does not listen refuses calls, and keeps its port from others.
    Socket closed = closedAtEnd(new Socket());
    closed.bind(new InetSocketAddress("127.0.0.1", 0));
    String nobody = "hdfs://127.0.0.1:" + closed.getLocalPort() + "/user";
    seeFailure("nobody listens", "it", under(nobody, resource), "Connection refused");
    String standby = "hdfs://" + nameNode("nn1") + "/user";
    seeFailure("in standby", "it", under(standby, resource), "not supported in state standby");
  }

  @Case(spinneryOnly = true)
  public void nameNodeThatHangs() throws Exception {
    String service = "hdfs://" + HdfsDaemons.SERVICE_THAT_STALLS + "/user";
    see("output", task("cat it").with("it", under(service, file("data", "wool"))).run());
  }

  @Case
  public void damagedBlock() throws Exception {
    Path source = hdfs().write("half-sound", randomBytes(3 * BLOCK_BYTES), BLOCK_BYTES);
    var blocks = ((DistributedFileSystem) hdfs().files).getClient();
    String last =
        blocks.getLocatedBlocks(source.toUri().getPath(), 0).get(2).getBlock().getBlockName();
    java.nio.file.Path stored =
        Wait.until("the block's file", () -> blockFile(last), found -> found != null);
    Files.write(stored, new byte[1000], StandardOpenOption.WRITE);
    String cause = "Download and unpack failed|no DataNode delivers a sound copy";
    seeFailure("damaged", "it", hdfs().resource(source, FILE, PRIVATE), cause);
    seePartsLeftOf("half-sound");
  }

  /** The NameNode leaves the last block of an open file out of its blocks' length. */
  @Case
  public void filesThatAreBeingWritten() throws Exception {
    Task task = task("for it in untouched grown blocks new empty; do cksum <$it; done; cat zip/a");
    for (String name : List.of("untouched", "grown", "blocks")) {
      int length = name.equals("blocks") ? 2 * BLOCK_BYTES + 8907 : 8907;
      Path source = hdfs().write(name, randomBytes(length), BLOCK_BYTES);
      FSDataOutputStream appending = closedAtEnd(hdfs().files.append(source));
      if (!name.equals("untouched")) {
        appending.write(randomBytes(1000));
        appending.hflush();
      }
      task.with(name, hdfs().resource(source, FILE, PRIVATE));
    }
    task.with("new", hdfs().resource(flushed("new", randomBytes(70_000)), FILE, PRIVATE));
    task.with("empty", hdfs().resource(flushed("empty", new byte[0]), FILE, PRIVATE));
    byte[] zip = Files.readAllBytes(Archives.zip(scratch.resolve("a.zip"), "a", "unpacked"));
    task.with("zip", hdfs().resource(flushed("a.zip", zip), ARCHIVE, PRIVATE));
    see("output", task.run());
  }

  /** A new file that stays open until the case ends. */
  private Path flushed(String name, byte[] content) throws IOException {
    FSDataOutputStream out = closedAtEnd(hdfs().files.create(hdfs().path(name)));
    out.write(content);
    out.hflush();
    return hdfs().path(name);
  }

  /** A NameNode lists a thousand entries at a time. */
  @Case(slow = true)
  public void largeDirectory() throws Exception {
    for (int number = 0; number < 1010; number++) {
      hdfs().files.createNewFile(hdfs().path("many/" + number));
    }
    Task task = task("ls many/ | wc -l");
    see("files", task.with("many", hdfs().resource(hdfs().path("many"), FILE, PRIVATE)).run());
  }

  /** A file in sysfs has fewer bytes than the 4096 that the kernel gives as its size. */
  @Case(spinneryOnly = true)
  public void sourceThatEndsEarly() throws Exception {
    var source = java.nio.file.Path.of("/sys/devices/system/cpu/online");
    seeFailure("short", "it", resource(source, FILE, PRIVATE), "the source ended after");
  }

  @Case(alone = true, slow = true, spinneryOnly = true)
  public void aGigabyteTakesLittleMemory() throws Exception {
    byte[] megabyte = randomBytes(1 << 20);
    try (OutputStream out = hdfs().files.create(hdfs().path("large"))) {
      for (int count = 0; count < 1024; count++) {
        out.write(megabyte);
      }
    }
    Task task = task("stat -Lc %s it");
    task.with("it", hdfs().resource(hdfs().path("large"), FILE, APPLICATION));
    NodeMemory memory = new NodeMemory(cluster, "--helper=localize");
    task.start();
    long growth = memory.growthInMegabytes(() -> !task.output().isEmpty());
    System.err.println("Localizing 1 GB added " + growth + " MB");
    task.awaitEnd();
    see("bytes", task.output());
    see("added memory", growth < 64 ? "under 64 MB" : growth + " MB");
    hdfs().files.delete(hdfs().path("large"), false);
  }

  private java.nio.file.Path blockFile(String name) throws IOException {
    try (Stream<java.nio.file.Path> files = Files.walk(cluster.root.resolve("hdfs/data"))) {
      return files.filter(file -> file.endsWith(name)).findAny().orElse(null);
    } catch (UncheckedIOException movedMeanwhile) {
      return null;
    }
  }
}
