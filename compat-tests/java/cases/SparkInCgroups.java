package cases;

import harness.Case;
import harness.SparkSuite;
import harness.Wait;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/** Spark under the LinuxContainerExecutor, with strict CPU limits, and staged on HDFS. */
public final class SparkInCgroups extends SparkSuite {
  @Case(alone = true, spinneryOnly = true)
  public void threeCoreExecutors() throws Exception {
    countWordsOnHdfs(
        "cluster",
        List.of(jarsOnEveryNode(), "--executor-cores=3", "--driver-cores=2"),
        () -> {
          see("driver", describeLimitsOf("yarn.ApplicationMaster"));
          see("executor", describeLimitsOf("CoarseGrainedExecutorBackend"));
        });
    Wait.until("the cgroups to go", () -> groups().isEmpty());
  }

  private Path parent() {
    String mounts =
        cluster.configuration.get(YarnConfiguration.NM_LINUX_CONTAINER_CGROUPS_MOUNT_PATH);
    return Path.of(mounts, "cpu", "hadoop-yarn");
  }

  private List<Path> groups() throws IOException {
    try (Stream<Path> entries = Files.list(parent())) {
      return entries
          .filter(entry -> entry.getFileName().toString().startsWith("container_"))
          .toList();
    }
  }

  /** Describes the user of a JVM, and the CPU weight and cap of its container's cgroup. */
  private String describeLimitsOf(String mainClass) throws IOException {
    for (Path group : groups()) {
      for (String pid : Files.readAllLines(group.resolve("cgroup.procs"))) {
        var process = ProcessHandle.of(Long.parseLong(pid)).map(ProcessHandle::info);
        boolean isJvm = process.flatMap(ProcessHandle.Info::command).orElse("").endsWith("/java");
        if (isJvm && commandLine(pid).contains(mainClass)) {
          int nodeVcores = cluster.configuration.getInt(YarnConfiguration.NM_VCORES, 0);
          return "runs as %s, with the weight of %d vcores and the cap of %.2f"
              .formatted(
                  process.get().user().orElse("nobody known"),
                  weight(group),
                  cap(group) / cap(parent()) * nodeVcores);
        }
      }
    }
    return "it is in no cgroup";
  }

  private static String commandLine(String pid) {
    try {
      return new String(Files.readAllBytes(Path.of("/proc", pid, "cmdline")));
    } catch (IOException ended) {
      return "";
    }
  }

  private static long weight(Path group) throws IOException {
    return Files.exists(group.resolve("cpu.weight"))
        ? Long.parseLong(read(group, "cpu.weight")) / 100
        : Long.parseLong(read(group, "cpu.shares")) / 1024;
  }

  private static double cap(Path group) throws IOException {
    String[] fraction =
        Files.exists(group.resolve("cpu.max"))
            ? read(group, "cpu.max").split(" ")
            : new String[] {read(group, "cpu.cfs_quota_us"), read(group, "cpu.cfs_period_us")};
    return Double.parseDouble(fraction[0]) / Double.parseDouble(fraction[1]);
  }

  private static String read(Path group, String file) throws IOException {
    return Files.readString(group.resolve(file)).strip();
  }
}
