package cases;

import static java.nio.charset.StandardCharsets.UTF_8;

import harness.ApplicationMaster;
import harness.Case;
import harness.ContainerSuite;
import harness.Wait;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;

/**
 * The calls that an auxiliary service in Java receives, as {@code JournalService} records them. The
 * host is the JVM in which Spinnery runs such a service.
 */
public class JavaServices extends ContainerSuite {
  private static final Duration RESTART_LIMIT = Duration.ofMinutes(5);

  @Case
  public void anApplicationFromStartToStop() throws Exception {
    see("loaded by", journal().get(0).split("[ ,]")[2]);
    see("metadata", withData("base64 -d <<< $NM_AUX_SERVICE_journal", "first data").run());
    awaitLines("stop container", 1);
    see("without data", task("echo $NM_AUX_SERVICE_journal").run());
    awaitLines("stop container", 2);
    see("empty data", withData("echo ran", "").run());
    awaitLines("stop container", 3);
    see("the service throws", withData("echo ran", "throw").run());
    awaitLines("stop container", 4);
    am().finish(FinalApplicationStatus.SUCCEEDED, "");
    see("journal", awaitLines("stop application", 1));
  }

  @Case
  public void containerOfAnAm() throws Exception {
    var application = application();
    application.context.getAMContainerSpec().setServiceData(Map.of("journal", UTF_8.encode("m")));
    ApplicationMaster am = application.submit().awaitAm(1);
    application.kill();
    Wait.until("its stop", () -> about(am, journal()).contains("stop application"));
    see("journal", about(am, journal()));
  }

  @Case(alone = true, spinneryOnly = true)
  public void aKilledHostRestartsAndGetsTheEventsItMissed() throws Exception {
    Task running = withData("echo ready; exec sleep 600", "secret").start();
    running.awaitLine();
    ApplicationMaster ended = application().submitUnmanaged().registered();
    new Task(ended, "true").run();
    Wait.until("its stop", () -> about(ended, journal()).contains("stop container"));

    // The host is frozen first, so that it is sure to miss the application's end.
    long host = host();
    new ProcessBuilder("bash", "-c", "kill -STOP " + host).start().waitFor();
    Path status = Path.of("/proc/" + host + "/stat");
    Wait.until("the host to freeze", () -> Files.readString(status).contains(") T "));
    ended.finish(FinalApplicationStatus.SUCCEEDED, "");
    String application = ended.attempt.getApplicationId().toString();
    Path directory = cluster.root.resolve("node1/local/usercache/alice/appcache/" + application);
    Wait.until("the node to clean up", () -> !Files.exists(directory));
    int before = journal().size();
    ProcessHandle.of(host).orElseThrow().destroyForcibly();

    Wait.until("another host", RESTART_LIMIT, this::host, found -> found != host);
    see("a later container", withData("echo ran", "secret").run());
    List<String> since = journal().subList(before, before + 4);
    see("the new host", String.join("\n", since).replaceAll("process \\d+", "process"));
    see("the earlier container", running.node().status(running.container.getId()).getState());
  }

  private Task withData(String script, String data) throws Exception {
    Task task = task(script);
    task.launch.setServiceData(Map.of("journal", UTF_8.encode(data)));
    return task;
  }

  private List<String> journal() throws IOException {
    String text = Files.readString(cluster.root.resolve("journal"));
    return text.substring(0, text.lastIndexOf('\n') + 1).lines().toList();
  }

  private long host() throws IOException {
    List<String> starts = journal().stream().filter(line -> line.startsWith("process")).toList();
    return Long.parseLong(starts.get(starts.size() - 1).split(" ")[1]);
  }

  private static String about(ApplicationMaster am, List<String> lines) {
    String number = am.attempt.getApplicationId().toString().replace("application", "");
    return String.join("\n", lines.stream().filter(line -> line.contains(number)).toList());
  }

  /** This case's part of the journal, once {@code count} of its lines start with {@code start}. */
  private String awaitLines(String start, int count) throws Exception {
    return Wait.until(
        start,
        () -> about(am(), journal()),
        text -> text.lines().filter(line -> line.startsWith(start)).count() >= count);
  }
}
