package cases;

import static harness.Records.launchContext;

import harness.ApplicationMaster;
import harness.Case;
import harness.ContainerSuite;
import harness.NodeClient;
import harness.Wait;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.yarn.api.protocolrecords.StartContainerRequest;
import org.apache.hadoop.yarn.api.protocolrecords.StartContainersRequest;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerState;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.SignalContainerCommand;

/**
 * Starting, stopping and signalling containers on a real NodeManager, and the statuses with which
 * they end.
 */
public final class Containers extends ContainerSuite {
  private static final String WAIT = "while :; do sleep 600 & wait; done";

  private void seeEnds(String label, String process) {
    seeOutcome("waiting for " + label + " to end", () -> Wait.until("it", () -> !isAlive(process)));
  }

  @Case
  public void environmentFromTheNode() throws Exception {
    String script =
        """
        for name in CONTAINER_ID LOCAL_DIRS LOCAL_USER_DIRS LOG_DIRS USER LOGNAME HOME PWD \\
            HADOOP_TOKEN_FILE_LOCATION HADOOP_CONF_DIR MALLOC_ARENA_MAX COMPAT_DAEMON_SECRET; do
          echo "$name=${!name-unset}"
        done
        [ -x "$JAVA_HOME/bin/java" ] && echo "JAVA_HOME has java"
        [ "$JVM_PID" = $$ ] && echo "JVM_PID is the first process"
        [ -d tmp ] && echo "tmp exists"
        [ -r "$HADOOP_TOKEN_FILE_LOCATION" ] && echo "the token file exists"
        """;
    see("seen", task(script).run());
    Task addresses = task("echo $NM_HOST:$NM_PORT $NM_HTTP_PORT");
    Container container = addresses.container;
    String granted = container.getNodeId() + " " + container.getNodeHttpAddress().split(":")[1];
    see("host and ports are the grant's", addresses.run().strip().equals(granted));
    see("a host configured as 127.0.0.1 goes by a name", !granted.startsWith("127."));
  }

  @Case
  public void environmentFromTheApplication() throws Exception {
    Task task =
        task(
            "for name in A_LAST PATHS LOGS SPACED EMPTY LANG CONTAINER_ID USER; do echo"
                + " \"$name=${!name-unset}\"; done");
    task.environment.putAll(
        Map.of(
            "A_LAST", "${M_MIDDLE}/c",
            "M_MIDDLE", "{{Z_FIRST}}/b",
            "Z_FIRST", "a",
            "PATHS", "{{PWD}}/x<CPS>$PWD/y/*",
            "LOGS", "<LOG_DIR>/gc.log",
            "SPACED", "two  words, 'quoted' and \\\"escaped\\\"",
            "EMPTY", "",
            "LANG", "C",
            "CONTAINER_ID", "forged",
            "USER", "forged"));
    see("seen", task.run());
  }

  @Case
  public void commandsAreShellText() throws Exception {
    Task task = task("");
    Path output = scratch.resolve("output");
    task.launch.setCommands(
        List.of(
            "printf",
            "'[%s]'",
            "one",
            "'two words'",
            "\\\"three  words\\\"",
            "{{USER}}",
            "$((1+2))",
            ">" + output,
            "&&",
            "echo",
            "'中文'",
            ">>" + output));
    see("exit status", task.start().awaitEnd().getExitStatus());
    see("output", Files.readString(output));
  }

  @Case
  public void exitStatuses() throws Exception {
    for (String script :
        List.of(
            "exit 0", "exit 1", "exit 255", "no-such-program", "kill -TERM $$", "kill -KILL $$")) {
      see(script, task(script).start().awaitEnd().getExitStatus());
    }
  }

  @Case
  public void failureShowsTheEndOfStderr() throws Exception {
    ContainerStatus end =
        task("echo FIRST >&2; seq 5000 >&2; echo LAST >&2; exit 3").start().awaitEnd();
    seePhrases(
        "diagnostics",
        end.getDiagnostics(),
        "Container exited with a non-zero exit code 3",
        "Last 4096 bytes of stderr",
        "4999\n5000\nLAST");
    see("has the beginning", end.getDiagnostics().contains("FIRST"));
  }

  @Case
  public void statusWhileRunningAndAfterwards() throws Exception {
    Task task = task("echo $$; " + WAIT).start();
    String process = task.awaitLine();
    ContainerId id = task.container.getId();
    ContainerStatus status = task.node().status(id);
    see(
        "running",
        status.getState()
            + ", "
            + status.getExitStatus()
            + ", "
            + status.getCapability().getMemorySize()
            + " MB");
    task.node().stop(id);
    status =
        Wait.until(
            "its end",
            () -> task.node().status(id),
            seen -> seen.getState() == ContainerState.COMPLETE);
    see("stopped, at the node", status.getExitStatus());
    ContainerStatus end = task.awaitEnd();
    see("stopped, at the ResourceManager", end.getExitStatus());
    seePhrases(
        "diagnostics",
        end.getDiagnostics(),
        "Container killed by the ApplicationMaster",
        "Container killed on request. Exit code is 143");
    seeEnds("the process", process);
    seeOutcome("stopping again", () -> task.node().stop(id));
  }

  @Case
  public void stopSendsTermAndThenKill() throws Exception {
    Task task = task("trap 'echo got TERM' TERM; echo $$; " + WAIT).start();
    String process = task.awaitLine();
    task.node().stop(task.container.getId());
    ContainerStatus end = task.awaitEnd();
    see("exit status", end.getExitStatus());
    seePhrases("diagnostics", end.getDiagnostics(), "Exit code is 137");
    see("was warned", task.output().contains("got TERM"));
    seeEnds("the process", process);
  }

  @Case
  public void releaseStopsTheProcess() throws Exception {
    Task task = task("echo $$; " + WAIT).start();
    String process = task.awaitLine();
    am().release(task.container.getId());
    see("exit status", task.awaitEnd().getExitStatus());
    seeEnds("the process", process);
  }

  @Case
  public void signals() throws Exception {
    Task task = task("trap 'echo got TERM' TERM; echo ready; " + WAIT).start();
    task.awaitLine();
    ContainerId id = task.container.getId();
    cluster.client.signalToContainer(id, SignalContainerCommand.GRACEFUL_SHUTDOWN);
    Wait.until("TERM", () -> task.output().contains("got TERM"));
    see("after a graceful shutdown that it ignores", task.node().status(id).getState());
    cluster.client.signalToContainer(id, SignalContainerCommand.FORCEFUL_SHUTDOWN);
    see("exit status after a forceful one", task.awaitEnd().getExitStatus());
  }

  @Case
  public void threadDumpSignal() throws Exception {
    // Children of a JVM start with QUIT blocked, which a JVM undoes and a shell cannot.
    Task task =
        task("""
             exec python3 -uc '
             import signal, sys, time
             signal.signal(signal.SIGQUIT, lambda *_: sys.exit(print("got QUIT")))
             signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGQUIT])
             print("ready")
             time.sleep(600)'
             """)
            .start();
    task.awaitLine();
    cluster.client.signalToContainer(
        task.container.getId(), SignalContainerCommand.OUTPUT_THREAD_DUMP);
    task.awaitEnd();
    see("output", task.output());
  }

  @Case
  public void childrenEndWithTheirContainer() throws Exception {
    Task task = task("sleep 600 & echo $!; " + WAIT).start();
    String child = task.awaitLine();
    task.node().stop(task.container.getId());
    task.awaitEnd();
    seeEnds("the child", child);
  }

  @Case
  public void childrenThatCallSetsid() throws Exception {
    String escape = "(setsid bash -c 'trap \"\" TERM; echo $$; exec sleep 200' 2>&- <&- &); ";
    Task stopped = task(escape + WAIT).start();
    String child = stopped.awaitLine();
    stopped.node().stop(stopped.container.getId());
    stopped.awaitEnd();
    see("outlives a stopped container", isAlive(child));

    Path go = scratch.resolve("go");
    Task ending = task(escape + "until [ -e " + go + " ]; do sleep 0.1; done").start();
    child = ending.awaitLine();
    Files.createFile(go);
    see("exit status of one that ends by itself", ending.awaitEnd().getExitStatus());
    see("outlives that one", isAlive(child));
  }

  @Case
  public void directoriesAreCleanedUp() throws Exception {
    String[] directories =
        task("echo $PWD $LOCAL_DIRS $LOG_DIRS; echo kept >&2").run().strip().split(" ");
    seeOutcome(
        "waiting for the work directory to go",
        () -> Wait.until("it", () -> Files.notExists(Path.of(directories[0]))));
    see("the application's directory stays meanwhile", Files.exists(Path.of(directories[1])));
    am().finish(FinalApplicationStatus.SUCCEEDED, "");
    seeOutcome(
        "waiting for that to go",
        () -> Wait.until("it", () -> Files.notExists(Path.of(directories[1]))));
    see("the log", Files.readString(Path.of(directories[2], "stderr")));
  }

  @Case
  public void startingTwice() throws Exception {
    Task task = task("echo ready; " + WAIT).start();
    task.awaitLine();
    seeOutcome("while it runs", task::start);
    task.node().stop(task.container.getId());
    task.awaitEnd();
    seeOutcome("after it ended", task::start);
  }

  @Case
  public void unknownContainer() throws Exception {
    Task task = task("true").start();
    ContainerId unknown = ContainerId.newContainerId(am().attempt, 99);
    seeOutcome("status", () -> task.node().status(unknown), "is not handled by this NodeManager");
    seeOutcome("stop", () -> task.node().stop(unknown), "is not handled by this NodeManager");
    seeOutcome(
        "signal",
        () -> cluster.client.signalToContainer(unknown, SignalContainerCommand.FORCEFUL_SHUTDOWN));
  }

  @Case
  public void unknownAuxiliaryServiceFailsOnlyItsContainer() throws Exception {
    Task good = task("true");
    Task bad = task("true");
    bad.launch.setServiceData(Map.of("no_such_shuffle", ByteBuffer.allocate(1)));
    var reply =
        good.node()
            .protocol()
            .startContainers(
                StartContainersRequest.newInstance(
                    List.of(
                        StartContainerRequest.newInstance(
                            bad.launch, bad.container.getContainerToken()),
                        StartContainerRequest.newInstance(
                            good.launch, good.container.getContainerToken()))));
    see("started", reply.getSuccessfullyStartedContainers());
    seeOutcome(
        "refused",
        () -> {
          throw (Exception) reply.getFailedRequests().get(bad.container.getId()).deSerialize();
        },
        "The auxService:no_such_shuffle does not exist");
  }

  @Case
  public void anotherApplicationsContainer() throws Exception {
    Task running = task("echo $$; " + WAIT).start();
    String process = running.awaitLine();
    Task granted = task("true");
    ApplicationMaster intruder = applicationOf("mallory").submitUnmanaged().registered();
    NodeClient node = intruder.nodeOf(intruder.obtain());
    seeOutcome(
        "start",
        () -> node.start(granted.container.getContainerToken(), launchContext("true")),
        "Unauthorized request to start container");
    seeOutcome("status", () -> node.status(running.container.getId()));
    seeOutcome("stop", () -> node.stop(running.container.getId()));
    Thread.sleep(1000);
    see("the container still runs", isAlive(process));
    see("its owner can start the other", granted.start().awaitEnd().getExitStatus());
  }
}
