package harness;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Callable;

/** How much resident memory a piece of work adds to Spinnery's only NodeManager and its helpers. */
public final class NodeMemory {
  private final ProcessHandle daemon;
  private final String helperFlag;
  private final long kilobytesBefore;
  private final Map<Long, Long> helperPeaks = new HashMap<>();

  /** {@code helperFlag} is how the helpers that do the work show in {@code ps}. */
  public NodeMemory(Cluster cluster, String helperFlag) {
    this.helperFlag = helperFlag;
    String arguments = "nodemanager\0--config\0" + cluster.root.resolve("conf");
    daemon =
        ProcessHandle.allProcesses()
            .filter(process -> read(process, "cmdline").contains(arguments))
            .findAny()
            .orElseThrow();
    kilobytesBefore = kilobytes(daemon, "VmRSS");
  }

  /**
   * Waits for the work, and returns the memory that it added. The peaks of all processes are added
   * up, as if they had coincided.
   */
  public long growthInMegabytes(Callable<Boolean> isDone) throws Exception {
    Wait.until(
        "the work to end", Duration.ofMinutes(8), () -> samplePeaks(isDone), Boolean::booleanValue);
    if (helperPeaks.isEmpty()) {
      throw new IllegalStateException("no process with " + helperFlag + " was seen");
    }
    long helpers = helperPeaks.values().stream().mapToLong(Long::longValue).sum();
    return (kilobytes(daemon, "VmHWM") - kilobytesBefore + helpers) / 1024;
  }

  private boolean samplePeaks(Callable<Boolean> isDone) throws Exception {
    daemon
        .descendants()
        .filter(process -> read(process, "cmdline").contains(helperFlag))
        .forEach(helper -> helperPeaks.merge(helper.pid(), kilobytes(helper, "VmHWM"), Math::max));
    return isDone.call();
  }

  private static long kilobytes(ProcessHandle process, String field) {
    return read(process, "status")
        .lines()
        .filter(line -> line.startsWith(field + ":"))
        .mapToLong(line -> Long.parseLong(line.replaceAll("\\D", "")))
        .sum();
  }

  private static String read(ProcessHandle process, String file) {
    try {
      return new String(Files.readAllBytes(Path.of("/proc/" + process.pid(), file)));
    } catch (IOException ended) {
      return "";
    }
  }
}
