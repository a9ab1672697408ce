package cases;

import harness.Case;
import harness.Wait;
import harness.YarnCommand;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.LogAggregationStatus;
import recovery.Daemon;
import recovery.GatedSpark;
import scheduling.Site;

/**
 * An upgrade of both daemons from the previous release to the program under test, while a Spark job
 * runs. The steps are those of the manual and the changelog, on a site set up as the packages do.
 */
public final class SparkUpgrade extends GatedSpark {
  private static final String JOB = "upgraded";
  private static final int EXECUTORS = 2;
  private static final Pattern LOGGED_CONTAINER = Pattern.compile("(?m)^Container: (\\S+)");

  private Path installed;
  private Path store;
  private Daemon resourceManager;
  private Daemon nodeManager;
  private Set<String> containersBefore;

  @Case(alone = true, spinneryOnly = true)
  public void bothDaemonsUnderARunningJob() throws Exception {
    startPreviousRelease();
    sumSquares(JOB, EXECUTORS, this::upgrade);
    seeAggregatedLogs();
  }

  private void startPreviousRelease() throws Exception {
    deploy();
    store = scratch.resolve("resourcemanager");
    site.set(
        "spinnery.resourcemanager.store.dir = " + store,
        "yarn.nodemanager.recovery.dir = " + scratch.resolve("nodemanager"),
        "yarn.nodemanager.recovery.supervised = true",
        "yarn.nodemanager.address = " + Site.freeAddress(),
        "yarn.log-aggregation-enable = true");
    cluster = site.enter();
    installed = Files.createDirectory(scratch.resolve("bin")).resolve("spinnery");
    install(System.getenv("COMPAT_PREVIOUS_RELEASE"));
    site.useProgram(installed);
    resourceManager = site.resourceManager();
    nodeManager = site.nodeManager();
  }

  /** Replaces the installed program by a rename, as a package manager does. */
  private void install(String program) throws IOException {
    Path copy = Files.copy(Path.of(program), installed.resolveSibling("spinnery.new"));
    Files.move(copy, installed, StandardCopyOption.ATOMIC_MOVE);
  }

  private void upgrade() throws Exception {
    containersBefore = containers();
    List<ProcessHandle> jvms = nodeManager.descendants().filter(SparkUpgrade::isJvm).toList();
    see("before", containersBefore.size() + " containers with " + jvms.size() + " JVMs");
    see("check by the new program", runNewProgram("check").lines().findFirst().orElseThrow());
    install(System.getenv("COMPAT_SPINNERY"));

    see("the old ResourceManager's exit status", resourceManager.stop());
    // The previous release has no `store backup`.
    Path backup = scratch.resolve("backup");
    new ProcessBuilder("cp", "-a", store.toString(), backup.toString()).start().waitFor();
    resourceManager.start();
    Wait.until("the old node to report its containers", this::containers, containersBefore::equals);

    see("the old NodeManager's exit status", nodeManager.stop());
    long stoppedAt = System.currentTimeMillis();
    nodeManager.start();
    Wait.until(
        "the new node to report",
        () -> cluster.client.getNodeReports().get(0).getLastHealthReportTime() > stoppedAt);

    Path expected = Path.of(System.getenv("COMPAT_SPINNERY"));
    see(
        "both daemons run the new program",
        Files.mismatch(resourceManager.executable(), expected) < 0
            && Files.mismatch(nodeManager.executable(), expected) < 0);
    seePhrases("version", runNewProgram("version"), "^exit 0", "Spinnery");
    seePhrases("nodes", runNewProgram("node", "-list"), "^exit 0", "Total Nodes:\\d+", "RUNNING");
    String applications = runNewProgram("application", "-list");
    seePhrases("applications", applications, "^exit 0", JOB, "RUNNING(?=\\s+UNDEFINED)");
    see("the containers are the same", containers().equals(containersBefore));
    see("JVMs that are still alive", jvms.stream().filter(ProcessHandle::isAlive).count());
    see("a new job", runNewProgram("run", "--", "echo", "ran"));
  }

  /** Reads the logs with Hadoop's command. A replaced executor would add a container to them. */
  private void seeAggregatedLogs() throws Exception {
    ApplicationReport report =
        Wait.until(
            "the logs to be aggregated",
            () -> applicationNamed(JOB),
            found -> found.getLogAggregationStatus() == LogAggregationStatus.SUCCEEDED);
    String id = report.getApplicationId().toString();
    String logs =
        YarnCommand.HADOOPS.run(
            site.directory, "logs", "-applicationId", id, "-log_files", "stderr");
    Set<String> logged = new TreeSet<>();
    LOGGED_CONTAINER.matcher(logs).results().forEach(match -> logged.add(match.group(1)));
    see("the logs are those of the containers from before", logged.equals(containersBefore));
    long whole =
        Stream.of(logs.split("(?m)^Container: "))
            .filter(log -> log.contains("LogAggregationType: AGGREGATED"))
            .filter(
                log -> log.matches("(?s).*Starting executor ID.*Finished task \\S+ in stage 1.*"))
            .count();
    see("executors' logs with lines from before and after the upgrade", whole);
  }

  private String runNewProgram(String... arguments) throws Exception {
    return YarnCommand.SPINNERYS.run(site.directory, arguments);
  }

  private Set<String> containers() throws Exception {
    Set<String> ids = new TreeSet<>();
    cluster
        .client
        .getContainers(applicationNamed(JOB).getCurrentApplicationAttemptId())
        .forEach(container -> ids.add(container.getContainerId().toString()));
    return ids;
  }

  private static boolean isJvm(ProcessHandle process) {
    return process.info().command().orElse("").endsWith("/java");
  }
}
