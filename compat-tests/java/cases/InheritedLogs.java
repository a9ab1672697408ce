package cases;

import harness.Application;
import harness.ApplicationMaster;
import harness.Case;
import harness.LogSuite;
import harness.OwnDaemon;
import harness.Wait;
import java.time.Duration;
import java.util.List;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;

/** Spinnery's NodeManager in the directories of an Apache NodeManager that was killed. */
public final class InheritedLogs extends LogSuite {
  private static final Duration TIMEOUT = Duration.ofMinutes(4);

  @Case(spinneryOnly = true)
  public void whatApachesNodeLeft() throws Exception {
    OwnDaemon apache = closedAtEnd(OwnDaemon.startApache(cluster, "nodemanager", "node1"));
    Wait.until("Apache's node", TIMEOUT, cluster::runningNodes, count -> count == 1);
    Application uploaded = application();
    ApplicationMaster am = uploaded.submitUnmanaged().registered();
    new Task(am, "echo uploaded >&2").run();
    finish(uploaded, am);
    Application interrupted = application();
    am = interrupted.submitUnmanaged().registered();
    Task task = new Task(am, "echo interrupted >&2");
    task.run();
    apache.close();
    am.finish(FinalApplicationStatus.SUCCEEDED, "");

    OwnDaemon spinnery = closedAtEnd(OwnDaemon.start(cluster, "nodemanager", "node1"));
    Wait.until(
        "both uploads",
        TIMEOUT,
        spinnery::log,
        log -> log.lines().filter(line -> line.contains("its logs are uploaded")).count() == 2);
    see("uploaded by Apache", texts(yarnLogs(uploaded)));
    List<Log> logs = yarnLogs(interrupted);
    see("never uploaded", texts(logs));
    String node = task.container.getNodeId().toString().replace(':', '_');
    see("its node is the one that ran it", logs.get(0).node().equals(node));
  }

  private static List<String> texts(List<Log> logs) {
    return logs.stream().filter(Log::isFromTheJob).map(log -> log.start().strip()).toList();
  }
}
