package harness;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.Stream;

/** The size and load of the machine under the tests, which bound what a real node may report. */
public final class Machine {
  private Machine() {}

  public static long memoryMb() {
    return meminfoMb("MemTotal");
  }

  /**
   * What a NodeManager may report as the machine's used memory. The lower bound is loose because
   * its sample is some seconds old, and the upper because Hadoop counts part of the page cache.
   */
  public static Range usedMemoryMb() {
    return new Range((memoryMb() - meminfoMb("MemAvailable")) / 8.0, memoryMb(), "MB");
  }

  /** As {@link #usedMemoryMb}, with the swap space. */
  public static Range usedVirtualMemoryMb() {
    return new Range(usedMemoryMb().low(), memoryMb() + meminfoMb("SwapTotal"), "MB");
  }

  /** All logical processors, including those that this process may not use. */
  public static long processors() {
    return linesOf("/proc/stat").filter(line -> line.matches("cpu\\d+ .*")).count();
  }

  private static long meminfoMb(String field) {
    return linesOf("/proc/meminfo")
        .filter(line -> line.startsWith(field + ":"))
        .mapToLong(line -> Long.parseLong(line.replaceAll("\\D", "")) / 1024)
        .sum();
  }

  private static Stream<String> linesOf(String file) {
    try {
      return Files.readAllLines(Path.of(file)).stream();
    } catch (IOException failure) {
      throw new UncheckedIOException(failure);
    }
  }
}
