package cases;

import harness.Application;
import harness.ApplicationMaster;
import harness.Case;
import harness.Chromium;
import harness.ContainerSuite;
import harness.Records;
import harness.SimulatedNode;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.Set;
import org.apache.hadoop.yarn.api.protocolrecords.RegisterApplicationMasterRequest;
import org.apache.hadoop.yarn.api.records.ApplicationAccessType;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.api.records.ResourceRequest;

/** The web pages of both daemons, as Chromium shows them. */
public final class Pages extends ContainerSuite {
  private static final String MARKUP = "<img src=x onerror=alert(1)></td>\"'&amp;";
  private static final String ODD_TEXT = MARKUP + " \033[31m\u202e数据";

  @Case(alone = true, spinneryOnly = true)
  public void aWalkThroughEveryPage() throws Exception {
    SimulatedNode unhealthy = node("127.0.1.1", 4096, 4);
    unhealthy.setHealth(false, ODD_TEXT);
    unhealthy.await(NodeState.UNHEALTHY);
    Path gate = scratch.resolve("gate");
    Application failed = failedJob();
    Application running = runningJob(gate);
    for (int number = 0; number < 55; number++) {
      Application filler = applicationOf("bob");
      filler.context.setApplicationName("filler");
      filler.context.setUnmanagedAM(true);
      filler.submit().kill();
    }
    var given = Map.of("running", running.id, "failed", failed.id, "gate", gate);
    Chromium.run(cluster, "walk.mjs", given, this::see);
  }

  private Application failedJob() throws Exception {
    Path cause = Files.writeString(scratch.resolve("words"), "cause=" + ODD_TEXT + "=cause\n");
    ContainerLaunchContext launch =
        Records.launchContext("cat " + cause + " ><LOG_DIR>/stderr; exit 3");
    launch.setApplicationACLs(Map.of(ApplicationAccessType.VIEW_APP, "bob"));
    Application failed = application();
    failed.context.setAMContainerSpec(launch);
    failed.context.setMaxAppAttempts(1);
    failed.context.setQueue("default");
    failed.submit().awaitEnd();
    return failed;
  }

  /**
   * Starts a job that has one failed task and one that writes a log, and that asks for more than
   * its queue may have.
   */
  private Application runningJob(Path gate) throws Exception {
    Application running = application();
    running.context.setApplicationName(ODD_TEXT);
    running.context.setApplicationTags(Set.of(MARKUP));
    running.context.setQueue("etl");
    ApplicationMaster am = running.submit().awaitAm(1);
    am.protocol.registerApplicationMaster(
        RegisterApplicationMasterRequest.newInstance("localhost", 1, "javascript:alert(1)"));
    new Task(am, "exit 7").start().awaitEnd();
    String script =
        """
        seq 30000 >&2
        echo written
        until [ -e %s ]; do sleep 0.1; done
        { seq 100; echo after the gate; } >&2
        sleep 900
        """;
    new Task(am, script.formatted(gate)).start().awaitLine();
    am.obtain(2, Records.ask(1, ResourceRequest.ANY, 128, 5));
    return running;
  }

  @Case(alone = true, spinneryOnly = true, slow = true)
  public void tenThousandApplications() throws Exception {
    for (int number = 1; number <= 10_000; number++) {
      Application application = applicationOf("carol");
      application.context.setApplicationName("crowd-%05d".formatted(number));
      application.context.setQueue("closed");
      application.submit();
      if (number > 100) {
        application.kill();
      }
    }
    Chromium.run(cluster, "long-lists.mjs", Map.of(), this::see);
  }
}
