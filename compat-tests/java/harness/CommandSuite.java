package harness;

import java.nio.file.Path;
import java.util.concurrent.Callable;
import java.util.function.UnaryOperator;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * Cases that give Hadoop's {@code yarn} and Spinnery's the same words, on the same cluster.
 *
 * <p>What Hadoop's prints is recorded. Spinnery's must print the same bytes and exit alike; if it
 * does not, its output becomes an observation that no recording has.
 */
public abstract class CommandSuite extends LogSuite {
  /** The directory that both commands read. */
  protected Path configuration() {
    return cluster.root.resolve("conf");
  }

  /** For a command that changes nothing. Ids in the label would make it differ between runs. */
  protected final void seeOutputOf(String label, String arguments) throws Exception {
    see(label, normalized(compared(label, arguments, CommandSuite::withoutMeasurements)));
  }

  /** Records only the exit status, where the output depends on the make of the daemons. */
  protected final void seeStatusOf(String label, String arguments) throws Exception {
    seeStatusOf(label, arguments, CommandSuite::withoutMeasurements);
  }

  /** For a mistake, after which each command prints its own help. */
  protected final void seeStatusOfMistake(String arguments) throws Exception {
    seeStatusOf(arguments.replace(':', ' '), arguments, CommandSuite::status);
  }

  protected final void seeStatusOf(String label, String arguments, UnaryOperator<String> comparable)
      throws Exception {
    see(label, status(compared(label, arguments, comparable)));
  }

  /** For a command that changes something, and so is run by one of the two. */
  protected final void seeChangeBy(YarnCommand command, String label, String arguments) throws Exception {
    see(label, normalized(command.run(configuration(), arguments.split(" "))));
  }

  private String compared(String label, String arguments, UnaryOperator<String> comparable)
      throws Exception {
    return compared(
        label,
        () -> comparable.apply(YarnCommand.HADOOPS.run(configuration(), arguments.split(" "))),
        () -> comparable.apply(YarnCommand.SPINNERYS.run(configuration(), arguments.split(" "))));
  }

  /** A difference counts once the cluster has stood still from before it until after it. */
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

  /** Without what changes by the second, and with logs, which Hadoop's hashes, in order. */
  private static String withoutMeasurements(String output) {
    String text =
        output
            .replaceAll("(Allocation : )\\d+ MB-seconds, \\d+", "$1N MB-seconds, N")
            .replaceAll("(RemainingTime : )\\d+", "$1N")
            .replaceAll("PMem:\\d+ MB, VMem:\\d+ MB, VCores:-?\\d+\\.\\d+(E-\\d+)?", "MEASURED");
    String[] logs = text.split("(?m)^(?=Container: )");
    return logs[0] + Stream.of(logs).skip(1).sorted().collect(Collectors.joining());
  }

  /** Without padding and clock times. */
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
