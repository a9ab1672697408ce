package opportunistic;

import harness.Case;
import harness.MapReduceSuite;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.Pattern;

/** Hadoop's own programs with opportunistic containers. */
public final class Jobs extends MapReduceSuite {
  /** The distinct values, in order, of the pattern's first group. */
  private static List<String> matches(String pattern, List<String> texts) {
    var found = Pattern.compile(pattern).matcher(String.join("\n", texts)).results();
    return found.map(match -> match.group(1)).distinct().sorted().toList();
  }

  @Case(alone = true)
  public void mapReduceWithOpportunisticMaps() throws Exception {
    Path input = Files.createDirectory(scratch.resolve("input"));
    for (int part = 0; part < 4; part++) {
      Files.writeString(input.resolve("part-" + part), "warp weft\n" + "wool\n".repeat(part));
    }
    List<String> settings =
        List.of(
            // It counts the first maps of each hundred, so two of the four are opportunistic.
            "mapreduce.job.num-opportunistic-maps-percent=2",
            // At this level the ApplicationMaster logs each container that it gets.
            "yarn.app.mapreduce.am.log.level=DEBUG",
            "yarn.app.mapreduce.am.staging-dir=" + scratch.resolve("staging"));
    Path output = scratch.resolve("output");
    String printed = example("wordcount", settings, input.toString(), output.toString());
    see("counts", Files.readString(output.resolve("part-r-00000")));
    see("launched maps", matches("Launched map tasks=(\\d+)", List.of(printed)));
    List<String> logs = logsOf(printed, "syslog");
    for (String type : List.of("GUARANTEED", "OPPORTUNISTIC")) {
      String received = "Received new Container :.*?ContainerId: (\\w+),.*ExecutionType: " + type;
      see(type + " containers", matches(received, logs).size());
    }
  }

  @Case(alone = true)
  public void distributedShellWithPromotion() throws Exception {
    // Each container waits until the ApplicationMaster has logged both promotions.
    Path script =
        Files.writeString(
            scratch.resolve("wait.sh"),
            """
            log=$(dirname "${LOG_DIRS%%,*}")/${CONTAINER_ID%_*}_000001/AppMaster.stderr
            for _ in $(seq 600); do
              [ "$(grep -c 'updated, updateType' "$log")" -ge 2 ] && echo promoted && break
              sleep 0.1
            done
            sleep 2
            """);
    String printed =
        distributedShell(
            "-shell_command bash -shell_args "
                + script
                + " -container_type OPPORTUNISTIC -promote_opportunistic_after_start"
                + " -num_containers 2 -master_memory 512 -container_memory 128 -timeout 0");
    see("outputs", logsOf(printed, "stdout").stream().map(String::strip).toList());
    List<String> logs = logsOf(printed, "AppMaster.stderr");
    see("promotions asked for", matches("Promoting container (\\w+)", logs).size());
    see("updates", matches("updated, (updateType=.*)", logs));
  }
}
