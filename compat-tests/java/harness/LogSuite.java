package harness;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import java.util.zip.CRC32;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.util.ToolRunner;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.LogAggregationStatus;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.client.cli.LogsCLI;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.logaggregation.filecontroller.LogAggregationFileControllerFactory;
import org.apache.hadoop.yarn.webapp.util.WebServiceClient;

/** Cases that read aggregated logs with Hadoop's own {@code yarn logs}. */
public abstract class LogSuite extends ContainerSuite {
  /**
   * The logs that the NodeManager writes for every container. Their text differs by implementation.
   */
  private static final Set<String> NODE_MANAGERS_FILES =
      Set.of("directory.info", "launch_container.sh", "prelaunch.err", "prelaunch.out");

  private static final Object STANDARD_OUTPUT = new Object();

  /** One file as {@code yarn logs} printed it. {@code start} is its first bytes. */
  public record Log(ContainerId container, String node, String name, String digest, String start) {
    public boolean isFromTheJob() {
      return !NODE_MANAGERS_FILES.contains(name);
    }
  }

  /** Runs {@code yarn logs} on an application, and parses what it prints. */
  protected final List<Log> yarnLogs(Application application, String... options) throws Exception {
    List<String> arguments = new ArrayList<>(List.of("-applicationId", application.id.toString()));
    arguments.addAll(List.of(options));
    Path printed = scratch.resolve("printed");
    synchronized (STANDARD_OUTPUT) {
      WebServiceClient.initialize(cluster.configuration);
      PrintStream usual = System.out;
      try (var out = new PrintStream(new BufferedOutputStream(Files.newOutputStream(printed)))) {
        System.setOut(out);
        ToolRunner.run(cluster.configuration, new LogsCLI(), arguments.toArray(String[]::new));
      } finally {
        System.setOut(usual);
      }
    }
    try (InputStream in = new BufferedInputStream(Files.newInputStream(printed))) {
      return parse(in);
    }
  }

  private List<Log> spinnerysLogs(Application application) throws Exception {
    String[] arguments = {"logs", "-applicationId", application.id.toString()};
    Process command = YarnCommand.spinnery(cluster.root.resolve("conf"), arguments).start();
    try (InputStream in = new BufferedInputStream(command.getInputStream())) {
      return parse(in);
    }
  }

  private static List<Log> parse(InputStream in) throws IOException {
    List<Log> logs = new ArrayList<>();
    String[] heading = null;
    String name = null;
    long length = 0;
    for (String line = lineOf(in); line != null; line = lineOf(in)) {
      String value = line.substring(line.indexOf(':') + 1);
      if (line.startsWith("Container: ")) {
        heading = line.split(" ");
      } else if (line.startsWith("LogType:")) {
        name = value;
      } else if (line.startsWith("LogLength:")) {
        length = Long.parseLong(value);
      } else if (line.equals("LogContents:")) {
        in.mark(256);
        String start = new String(in.readNBytes((int) Math.min(length, 256)), UTF_8);
        in.reset();
        ContainerId container = ContainerId.fromString(heading[1]);
        logs.add(new Log(container, heading[3], name, digest(in, length), start));
      }
    }
    logs.sort(Comparator.comparing(Log::container).thenComparing(Log::name));
    return logs;
  }

  private static String lineOf(InputStream in) throws IOException {
    ByteArrayOutputStream line = new ByteArrayOutputStream();
    for (int next = in.read(); next != '\n'; next = in.read()) {
      if (next < 0) {
        return null;
      }
      line.write(next);
    }
    return line.toString(UTF_8);
  }

  private static String digest(InputStream in, long length) throws IOException {
    CRC32 checksum = new CRC32();
    for (long left = length; left > 0; left -= 1 << 16) {
      checksum.update(in.readNBytes((int) Math.min(left, 1 << 16)));
    }
    return "%d bytes, CRC %08x".formatted(length, checksum.getValue());
  }

  protected static String digest(Path file) throws IOException {
    try (InputStream in = Files.newInputStream(file)) {
      return digest(in, Files.size(file));
    }
  }

  protected static List<String> namesOfJobLogs(List<Log> logs) {
    return logs.stream().filter(Log::isFromTheJob).map(Log::name).toList();
  }

  /** Ends an unmanaged application, and waits until its logs are uploaded. */
  protected final void finish(Application application, ApplicationMaster am) throws Exception {
    am.finish(FinalApplicationStatus.SUCCEEDED, "");
    await(application, LogAggregationStatus.SUCCEEDED);
  }

  protected static void await(Application application, LogAggregationStatus status)
      throws Exception {
    Wait.until(
        "the status " + status,
        Duration.ofMinutes(5),
        () -> application.report().getLogAggregationStatus(),
        status::equals);
  }

  /** Where Hadoop's readers look for an application's logs. */
  protected final org.apache.hadoop.fs.Path remoteDirectory(Application application)
      throws Exception {
    return new LogAggregationFileControllerFactory(cluster.configuration)
        .getFileControllerForWrite()
        .getRemoteAppLogDir(application.id, application.report().getUser());
  }

  /** The files that nodes have finished uploading. */
  protected final List<FileStatus> remoteFiles(Application application) throws Exception {
    var directory = remoteDirectory(application);
    FileSystem files = directory.getFileSystem(cluster.configuration);
    return !files.exists(directory)
        ? List.of()
        : List.of(files.listStatus(directory, file -> !file.getName().endsWith(".tmp")));
  }

  /** The application's log directories on all nodes. */
  protected final List<Path> localDirectories(Application application) {
    String directories = cluster.configuration.getRaw(YarnConfiguration.NM_LOG_DIRS);
    return Stream.of("node1", "node2")
        .flatMap(node -> Stream.of(directories.replaceAll("\\$\\{.*?}", node).split(",")))
        .map(directory -> Path.of(directory, application.id.toString()))
        .filter(Files::exists)
        .toList();
  }

  /** Fills every node with containers that write awkward logs, and reads those back. */
  protected final Application seeAwkwardLogs() throws Exception {
    Map<String, String> written = writeAwkwardFiles(Files.createDirectory(scratch.resolve("in")));
    Application application = application();
    ApplicationMaster am = application.submitUnmanaged().registered();
    int count = 2 * cluster.runningNodes();
    ResourceRequest halves = Records.ask(1, ResourceRequest.ANY, 8192, count);
    List<Container> containers = am.obtain(count, halves);
    for (Container container : containers) {
      String command = "cp " + scratch + "/in/* <LOG_DIR> && echo $CONTAINER_ID ><LOG_DIR>/id";
      am.nodeOf(container).start(container.getContainerToken(), Records.launchContext(command));
    }
    for (Container container : containers) {
      am.awaitEnd(container.getId());
    }
    finish(application, am);

    List<Log> logs = yarnLogs(application);
    if (YarnCommand.canBeCompared() && !spinnerysLogs(application).equals(logs)) {
      see("Spinnery's command prints other logs", spinnerysLogs(application));
    }
    see("nodes", logs.stream().map(Log::node).distinct().count());
    see("names", logs.stream().map(Log::name).distinct().collect(Collectors.joining(" | ")));
    int whole = 0;
    for (Container container : containers) {
      Map<String, String> printed = new TreeMap<>();
      String node = container.getNodeId().toString().replace(':', '_');
      boolean isItsOwn = false;
      for (Log log : logs) {
        if (log.container().equals(container.getId()) && log.name().equals("id")) {
          isItsOwn = log.start().equals(container.getId() + "\n") && log.node().startsWith(node);
        } else if (log.container().equals(container.getId()) && log.isFromTheJob()) {
          printed.put(log.name(), log.digest());
        }
      }
      whole += isItsOwn && printed.equals(written) ? 1 : 0;
    }
    see("containers whose logs are printed byte for byte", whole + " of " + count);
    String last = containers.get(count - 1).getId().toString();
    for (Log log : yarnLogs(application, "-containerId", last, "-log_files", "large")) {
      see("one file of one container", log.name() + ", " + log.digest());
    }
    Wait.until("the local logs to go", () -> localDirectories(application), List::isEmpty);
    return application;
  }

  /** The sizes lie around those of TFile's chunks and blocks. */
  private static Map<String, String> writeAwkwardFiles(Path directory) throws IOException {
    Random random = new Random(1);
    Map<String, Integer> sizes =
        new TreeMap<>(Map.of("empty", 0, "chunk", 65_536, "block", 262_145, "large", 3_000_000));
    for (var file : sizes.entrySet()) {
      byte[] bytes = new byte[file.getValue()];
      random.nextBytes(bytes);
      Files.write(directory.resolve(file.getKey()), bytes);
    }
    Files.writeString(
        directory.resolve("stdout"), "LogContents:\r\nEnd of LogType:stdout\n\0no end");
    Files.writeString(directory.resolve("журнал 日志 🧶.log"), "ünïcode 🧶\n");
    Map<String, String> digests = new TreeMap<>();
    try (Stream<Path> files = Files.list(directory)) {
      for (Path file : files.toList()) {
        digests.put(file.getFileName().toString(), digest(file));
      }
    }
    return digests;
  }
}
