package harness;

import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.function.IntPredicate;
import java.util.function.UnaryOperator;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Cases that give Hadoop's {@code yarn} and Spinnery's the same arguments, on the same cluster.
 *
 * <p>What Hadoop's prints is recorded. Spinnery's must print the same bytes and exit alike; if it
 * does not, its output becomes an observation that no recording has.
 */
public abstract class CommandSuite extends LogSuite {
  private static final int MEASUREMENT_ATTEMPTS = 5;

  /** What {@link #withoutMeasurements} leaves in place of numbers. */
  private static final Pattern MASKED = Pattern.compile("N MB-seconds|RemainingTime : N|MEASURED");

  private static final Pattern MEASURED_NUMBER =
      Pattern.compile(
          "(?<=RemainingTime : |PMem:|VMem:|VCores:)-?[\\d.]+(E-\\d+)?"
              + "|\\d+(?= (MB|vcore)-seconds)");

  /** The directory that both commands read. */
  protected Path configuration() {
    return cluster.root.resolve("conf");
  }

  /**
   * Records the output of a command that changes nothing. The label must hold no ids, which differ
   * between runs.
   */
  protected final void seeOutputOf(String label, String arguments) throws Exception {
    see(label, normalized(compared(label, arguments, CommandSuite::withoutMeasurements)));
  }

  /**
   * Compares the output but records only the exit status, for output that depends on the daemons'
   * implementation.
   */
  protected final void seeStatusOf(String label, String arguments) throws Exception {
    seeStatusOf(label, arguments, CommandSuite::withoutMeasurements);
  }

  /**
   * Compares only the exit status of a wrong command line, after which each command prints its own
   * help.
   */
  protected final void seeStatusOfMistake(String arguments) throws Exception {
    seeStatusOf(arguments.replace(':', ' '), arguments, CommandSuite::status);
  }

  protected final void seeStatusOf(String label, String arguments, UnaryOperator<String> comparable)
      throws Exception {
    see(label, status(compared(label, arguments, comparable)));
  }

  /**
   * Records the output of a command that changes something, and so is run by only one of the two.
   */
  protected final void seeChangeBy(YarnCommand command, String label, String arguments)
      throws Exception {
    see(label, normalized(command.run(configuration(), arguments.split(" "))));
  }

  private String compared(String label, String arguments, UnaryOperator<String> comparable)
      throws Exception {
    Callable<String> hadoops = () -> YarnCommand.HADOOPS.run(configuration(), arguments.split(" "));
    Callable<String> ours = () -> YarnCommand.SPINNERYS.run(configuration(), arguments.split(" "));
    String output =
        compared(
            label, () -> comparable.apply(hadoops.call()), () -> comparable.apply(ours.call()));
    if (YarnCommand.canBeCompared() && MASKED.matcher(output).find()) {
      compareMeasurements(label, hadoops, ours);
    }
    return output;
  }

  /**
   * Checks the numbers that {@link #withoutMeasurements} masks. Each of Spinnery's must lie between
   * those that Hadoop's command prints just before and just after it. Utilization can rise and fall
   * in that time, so only repeated failures are recorded.
   */
  private void compareMeasurements(String label, Callable<String> hadoops, Callable<String> ours)
      throws Exception {
    String mismatch = "";
    for (int attempt = 0; attempt < MEASUREMENT_ATTEMPTS; attempt++) {
      List<Double> before = measurementsIn(hadoops.call());
      List<Double> found = measurementsIn(ours.call());
      List<Double> after = measurementsIn(hadoops.call());
      IntPredicate isBetween =
          index ->
              (found.get(index) - before.get(index)) * (found.get(index) - after.get(index)) <= 0;
      boolean isSameCount = before.size() == found.size() && after.size() == found.size();
      if (isSameCount && IntStream.range(0, found.size()).allMatch(isBetween)) {
        return;
      }
      mismatch = found + ", while Hadoop's went from " + before + " to " + after;
    }
    see(label + ", Spinnery's measured numbers", mismatch);
  }

  private static List<Double> measurementsIn(String output) {
    return MEASURED_NUMBER
        .matcher(output)
        .results()
        .map(match -> Double.valueOf(match.group()))
        .toList();
  }

  /**
   * Returns the output of Hadoop's command, and records both outputs if Spinnery's differs. The
   * cluster may change between two commands, so a difference counts only if Hadoop's output is the
   * same before and after it.
   */
  protected final String compared(String label, Callable<String> hadoops, Callable<String> ours)
      throws Exception {
    String expected = hadoops.call();
    while (YarnCommand.canBeCompared()) {
      String found = ours.call();
      if (found.equals(expected)) {
        break;
      }
      String before = expected;
      expected = hadoops.call();
      if (expected.equals(before)) {
        see(label + ", as Hadoop's prints it", expected.replace("\n", "$\n"));
        see(label + ", as Spinnery's prints it", found.replace("\n", "$\n"));
        break;
      }
    }
    return expected;
  }

  private static String status(String output) {
    return output.lines().findFirst().orElseThrow();
  }

  /**
   * Masks the numbers that change every second. It also sorts containers' logs, which Hadoop's
   * command prints in the order of a hash table.
   */
  private static String withoutMeasurements(String output) {
    String text =
        output
            .replaceAll("(Allocation : )\\d+ MB-seconds, \\d+", "$1N MB-seconds, N")
            .replaceAll("(RemainingTime : )\\d+", "$1N")
            .replaceAll("PMem:\\d+ MB, VMem:\\d+ MB, VCores:-?\\d+\\.\\d+(E-\\d+)?", "MEASURED");
    String[] logs = text.split("(?m)^(?=Container: )");
    return logs[0] + Stream.of(logs).skip(1).sorted().collect(Collectors.joining());
  }

  /** Removes the padding and the clock times, for the recording. */
  private static String normalized(String output) {
    return output
        .replaceAll("(?m)^[ \t]+", "")
        .replaceAll(" *\t[ \t]*", " | ")
        .replaceAll("\\w{3} \\w{3} \\d+ [\\d:]+ \\S+ \\d{4}", "DATE")
        .replaceAll("\\d{4}-\\d\\d-\\d\\dT[\\d:.]+[-+]\\d{4}", "DATE")
        .replaceAll("(Last-Health-Update :) .*", "$1 DATE")
        .replaceAll("(Resource Utilization by \\w+ :).*", "$1 MEASURED")
        .replaceAll("(Log Aggregation Status :) (NOT_START|RUNNING)", "$1 UNDER WAY")
        .replaceAll("(localhost|127\\.0\\.0\\.1)_\\d+", "LOOPBACK_PORT")
        .replaceAll("(?m)^([=*])\\1+$", "$1$1$1");
  }
}
