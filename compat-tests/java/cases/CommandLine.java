package cases;

import static harness.YarnCommand.HADOOPS;
import static harness.YarnCommand.SPINNERYS;
import static java.nio.charset.StandardCharsets.UTF_8;

import harness.Application;
import harness.ApplicationMaster;
import harness.Case;
import harness.CommandSuite;
import harness.Records;
import harness.Wait;
import harness.YarnCommand;
import java.io.ByteArrayOutputStream;
import java.io.InputStream;
import java.io.PipedInputStream;
import java.io.PipedOutputStream;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import java.util.concurrent.FutureTask;
import java.util.stream.Collectors;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.util.ToolRunner;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateRequest;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.LogAggregationStatus;
import org.apache.hadoop.yarn.api.records.NodeReport;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import org.apache.hadoop.yarn.client.cli.TopCLI;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.logaggregation.AggregatedLogFormat.LogKey;
import org.apache.hadoop.yarn.logaggregation.AggregatedLogFormat.LogValue;
import org.apache.hadoop.yarn.logaggregation.AggregatedLogFormat.LogWriter;
import org.apache.hadoop.yarn.logaggregation.filecontroller.LogAggregationFileControllerFactory;

/** Spinnery's {@code yarn} command compared with Hadoop's, whose output scripts parse. */
public final class CommandLine extends CommandSuite {
  private static final String UNKNOWN = "application_1500000000000_0007";

  private Application running;
  private ApplicationMaster am;
  private ContainerId worker;

  private void startApplication() throws Exception {
    startApplication("echo ready; exec sleep 600");
  }

  private void startApplication(String script) throws Exception {
    running = application();
    running.context.setApplicationName(scratch.getFileName() + " <b>&\"集群\" 🧶");
    running.context.setApplicationType("LOOM");
    running.context.setApplicationTags(Set.of(scratch.getFileName().toString()));
    am = running.submit().awaitAm(1).registered();
    Task task = new Task(am, script).start();
    task.awaitLine();
    worker = task.container.getId();
    running.await(YarnApplicationState.RUNNING);
  }

  private NodeReport node() throws Exception {
    return cluster.client.getNodeReports(NodeState.RUNNING).get(0);
  }

  private NodeReport awaitContainers(int count) throws Exception {
    return Wait.until(
        "earlier containers to end", this::node, seen -> seen.getNumContainers() == count);
  }

  private void finishApplication() throws Exception {
    am.finish(FinalApplicationStatus.SUCCEEDED, "all spun\n\t<i>纺完了</i>");
    running.exitAm(1, 0);
    running.awaitEnd();
    await(running, LogAggregationStatus.SUCCEEDED);
  }

  @Case(alone = true)
  public void applications() throws Exception {
    startApplication();
    am.allocate(AllocateRequest.newBuilder().progress(0.005f).build());
    Wait.until("its progress", () -> running.report().getProgress() > 0);
    seeOutputOf("list", "application -list");
    seeOutputOf(
        "list other types", "app -list -appTypes SPARK,mapreduce Tez --appStates running,NEW");
    seeOutputOf("list by tag", "application -list -appStates ALL -appTags APPLICATIONS,b");
    seeOutputOf("list no such state", "application -list -appStates RUNNING,ASLEEP");
    seeOutputOf("status", "application -status " + running.id);
    seeOutputOf("status of an unknown one", "application -status " + UNKNOWN);
    seeOutputOf("attempts", "applicationattempt -list " + running.id);
    seeOutputOf("attempts of an unknown one", "applicationattempt -list " + UNKNOWN);
    seeOutputOf("attempt", "applicationattempt -status " + am.attempt);
    seeOutputOf("unknown attempt", "applicationattempt -status " + running.attempt(9));
    String unknownAttempt = UNKNOWN.replace("application", "appattempt") + "_000001";
    seeOutputOf("attempt of an unknown one", "applicationattempt -status " + unknownAttempt);
    seeOutputOf("container", "container -status " + worker);
    ContainerId never = ContainerId.newContainerId(am.attempt, 99);
    seeOutputOf("unknown container", "container -status " + never);
    seeOutputOf(
        "container of an unknown one", "container -status container_1500000000000_0007_01_000001");
    seeStatusOf("containers", "container -list " + am.attempt);

    finishApplication();
    Wait.until(
        "its attempt to end",
        () -> cluster.client.getApplicationAttemptReport(am.attempt).getFinishTime() > 0);
    seeOutputOf("status at the end", "application -status " + running.id);
  }

  @Case(alone = true)
  public void changesByHadoopsCommand() throws Exception {
    changes(HADOOPS);
  }

  @Case(alone = true)
  public void changesBySpinnerysCommand() throws Exception {
    changes(SPINNERYS);
  }

  private void changes(YarnCommand command) throws Exception {
    startApplication();
    String named = "application -appId " + running.id;
    seeChangeBy(command, "priority", named + " -updatePriority 3");
    seeChangeBy(command, "too high a priority", named + " -updatePriority 99");
    seeChangeBy(command, "lifetime", named + " -updateLifetime 3600");
    seeChangeBy(command, "move", named + " -changeQueue nightly");
    see("where it is", running.report().getQueue() + ", at " + running.report().getPriority());
    seeChangeBy(command, "move back", "application -movetoqueue " + running.id + " -queue default");
    seeChangeBy(command, "move to nowhere", named + " -changeQueue nowhere");
    seeChangeBy(command, "signal", "container -signal " + worker + " FORCEFUL_SHUTDOWN");
    see("exit status", am.awaitEnd(worker).getExitStatus());
    seeOutputOf("containers left", "container -list " + am.attempt);
    seeChangeBy(command, "fail", "applicationattempt -fail " + am.attempt);
    see("next attempt", running.awaitAm(2).attempt);
    seeChangeBy(command, "kill", "application -kill " + UNKNOWN + " " + running.id);
    seeOutputOf("list afterwards", "application -list");
    seeOutputOf("list killed", "app -list -appStates KILLED -appTags " + scratch.getFileName());
    seeChangeBy(command, "kill again", "application -kill " + running.id);
    seeChangeBy(command, "move too late", named + " -changeQueue nightly");
    seeChangeBy(command, "kill an unknown one", "application -kill " + UNKNOWN);
    administer(command);
  }

  private void administer(YarnCommand command) throws Exception {
    for (String what : "Queues Nodes AdminAcls ClusterMaxPriority ServiceAcl".split(" ")) {
      seeChangeBy(command, "refresh " + what, "rmadmin -refresh" + what);
    }
    seeChangeBy(command, "refresh groups", "rmadmin -refreshUserToGroupsMappings");
    seeChangeBy(command, "refresh proxies", "rmadmin -refreshSuperUserGroupsConfiguration");
    seeChangeBy(command, "drain", "rmadmin -refreshNodes -g 60 -client");
    seeChangeBy(command, "drain untracked", "rmadmin -refreshNodes -graceful -server");

    var id = awaitContainers(0).getNodeId();
    seeChangeBy(command, "add labels", "rmadmin -addToClusterNodeLabels gpu,spot(exclusive=false)");
    seeStatusOf("labels", "cluster --list-node-labels");
    seeChangeBy(
        command, "label", "rmadmin -replaceLabelsOnNode " + id + "=gpu -failOnUnknownNodes");
    see("the node's labels", node().getNodeLabels());
    seeStatusOf("the labelled node", "node -list -showDetails");
    seeChangeBy(command, "an unknown label", "rmadmin -replaceLabelsOnNode " + id + "=tpu");
    seeChangeBy(command, "unlabel", "rmadmin -replaceLabelsOnNode " + id + "=");
    seeChangeBy(command, "remove labels", "rmadmin -removeFromClusterNodeLabels gpu,spot");
    seeOutputOf("no labels", "cluster -lnl");

    String resize = "rmadmin -updateNodeResource " + id;
    seeChangeBy(command, "resize", resize + " memory-mb=2Gi,vcores=3 -1");
    Wait.until("the size", () -> node().getCapability().getVirtualCores() == 3);
    see("its size", Records.show(node().getCapability()));
    seeChangeBy(command, "resize again", resize + " 16384 64");
    Wait.until("the old size", () -> node().getCapability().getVirtualCores() == 64);
    seeChangeBy(command, "refresh sizes", "rmadmin -refreshNodesResources");
  }

  @Case(alone = true)
  public void mistakes() throws Exception {
    for (String verb : List.of("application", "node", "queue", "cluster", "logs", "rmadmin")) {
      for (String rest : List.of("", " -help", " -nonsense")) {
        seeStatusOfMistake(verb + rest);
      }
    }
    seeStatusOfMistake("application -status");
    seeStatusOfMistake("application -list stray");
    seeStatusOfMistake("application -kill nonsense");
    seeStatusOfMistake("application -updatePriority 1");
    seeStatusOfMistake("applicationattempt -list nonsense");
    seeStatusOfMistake("container -signal container_1_1_1_1 NONSENSE");
    seeStatusOfMistake("node -status portless");
    seeStatusOfMistake("queue -list nowhere");
    seeStatusOfMistake("logs -applicationId nonsense");
    seeStatusOfMistake("logs -applicationId application_1_1 -containerId container_1_2_1_1");
    seeStatusOfMistake("rmadmin -refreshNodes -g 60");
    seeStatusOfMistake("rmadmin -refreshNodes -g soon -server");
    seeStatusOfMistake("rmadmin -addToClusterNodeLabels gpu(fast)");
    seeStatusOfMistake("rmadmin -updateNodeResource 127.0.0.1:1 1024 1");
    seeOutputOf("failover without it", "rmadmin -getServiceState rm1");
  }

  @Case(alone = true)
  public void nodesAndQueues() throws Exception {
    startApplication();
    NodeReport node = awaitContainers(2);
    seeOutputOf("list", "node -list");
    seeOutputOf("list details", "node -D a.key=value -list -ALL -showDetails");
    seeOutputOf("list lost", "node -list -states lost,UNHEALTHY");
    seeOutputOf("list no such state", "node -list -states ASLEEP");
    seeOutputOf("status", "node -status " + node.getNodeId());
    seeOutputOf("status of an unknown one", "node -status 127.0.0.1:1");
    seeOutputOf("attributes", "cluster --list-node-attributes");
    seeStatusOf("groups", "rmadmin -getGroups root nobody-at-all");
    seeOutputOf("queue", "queue -status default");
    seeOutputOf("an idle queue", "queue -status root.batch.nightly");
    seeStatusOf("all queues", "queue -list all");
    seeStatusOf("children", "queue -list root");
    seeOutputOf("one child", "queue -list batch");
    seeOutputOf("no children", "queue -list default");
    seeOutputOf("an unknown queue", "queue -status nowhere");
  }

  @Case(alone = true)
  public void logs() throws Exception {
    startApplication(
        "printf 'one\\n二\\nno end' >\"${LOG_DIRS%%,*}/out 日志\"; echo oops >&2; echo ready;"
            + " exec sleep 600");
    String logs = "logs -applicationId " + running.id;
    String ofWorker = "logs -containerId " + worker;
    for (String time : List.of("running", "ended")) {
      seeStatusOf("all, " + time, logs);
      seeOutputOf("one file, " + time, ofWorker + " -log_files stderr");
      seeOutputOf("its end, " + time, ofWorker + " -log_files_pattern ^out -size -6");
      seeOutputOf("its start, " + time, logs + " -log_files_pattern ^out -size 4");
      seeOutputOf("no such file, " + time, ofWorker + " -log_files nothing");
      seeStatusOf("the AM's, " + time, logs + " -am -1");
      seeStatusOf("all AMs', " + time, logs + " -am ALL -logFiles prelaunch.err");
      seeOutputOf("no such AM, " + time, logs + " -am 2");
      seeOutputOf("containers, " + time, logs + " -show_application_log_info");
      seeStatusOf("files, " + time, ofWorker + " -show_container_log_info");
      seeOutputOf("nodes, " + time, logs + " -list_nodes");
      seeOutputOf("too much, " + time, logs + " -size_limit_mb 0");
      String label = "saved, " + time;
      see(label, compared(label, () -> saved(HADOOPS), () -> saved(SPINNERYS)));
      if (time.equals("running")) {
        finishApplication();
      }
    }
  }

  private String saved(YarnCommand command) throws Exception {
    Path directory = Files.createTempDirectory(scratch, "out");
    String arguments = "logs -containerId " + worker + " -log_files stderr -out " + directory;
    String status = command.run(configuration(), arguments.split(" "));
    String node = node().getNodeId().toString().replace(':', '_');
    String text = Files.readString(directory.resolve(node).resolve(worker.toString()));
    return status + text.lines().filter(line -> line.matches("oops|LogLength.*")).toList();
  }

  /** Follows a container until its logs have left the node. Hadoop's command cannot. */
  @Case(alone = true, spinneryOnly = true)
  public void followedLogs() throws Exception {
    Path gate = scratch.resolve("gate");
    startApplication(
        "echo first >&2; echo ready; until [ -e %s ]; do sleep 0.1; done; seq 100000 >&2"
            .formatted(gate));
    String arguments = "logs -applicationId " + running.id + " -log_files stderr -follow";
    Process follower = YarnCommand.spinnery(configuration(), arguments.split(" ")).start();
    closedAtEnd(follower::destroy);
    var output = follower.inputReader(UTF_8);
    see("while it runs", output.readLine() + "\n" + output.readLine());
    Files.createFile(gate);
    am.awaitEnd(worker);
    finishApplication();
    List<String> rest = output.lines().toList();
    see("the rest", rest.size() + " lines, up to " + rest.get(rest.size() - 1));
    see("exit status", follower.waitFor());
  }

  /**
   * Reads logs that Hadoop's writer wrote, in each compression, for an application that the
   * ResourceManager does not know.
   */
  @Case(alone = true)
  public void forgottenApplication() throws Exception {
    ApplicationId id = ApplicationId.newInstance(1_400_000_000_000L, 12_345);
    var format = new LogAggregationFileControllerFactory(cluster.configuration);
    var directory = format.getFileControllerForWrite().getRemoteAppLogDir(id, "bob");
    Files.createDirectories(Path.of(directory.toUri().getPath()));
    int number = 0;
    for (String compression : List.of("none", "gz")) {
      YarnConfiguration settings = new YarnConfiguration();
      settings.set(YarnConfiguration.NM_LOG_AGG_COMPRESSION_TYPE, compression);
      try (LogWriter writer = new LogWriter()) {
        var file = new org.apache.hadoop.fs.Path(directory, compression + "_8041");
        writer.initialize(settings, file, UserGroupInformation.getCurrentUser());
        writer.writeApplicationOwner("bob");
        for (int lines : List.of(0, 100_000, 3)) {
          var container = ContainerId.fromString("container_1400000000000_12345_01_" + ++number);
          Path local = Files.createDirectories(scratch.resolve(id + "/" + container));
          Files.writeString(local.resolve("stdout"), "a line\n".repeat(lines));
          writer.append(
              new LogKey(container), new LogValue(List.of(scratch.toString()), container, "bob"));
        }
      }
    }
    String logs = "logs -applicationId " + id;
    seeStatusOf("all", logs);
    seeOutputOf("one", "logs -containerId container_1400000000000_12345_01_000006 -appOwner bob");
    seeOutputOf("containers", logs + " -show_application_log_info");
    seeOutputOf("on one node", logs + " -nodeAddress gz:8041 -show_container_log_info");
    seeOutputOf("one that never was", "logs -applicationId " + UNKNOWN);
  }

  @Case(alone = true)
  public void top() throws Exception {
    startApplication();
    awaitContainers(2);
    String arguments = "top -n 1 -cols 250 -rows 12";
    String screen =
        compared(
            "the screen",
            () -> normalizedScreen(hadoopsTop()),
            () -> normalizedScreen(SPINNERYS.run(configuration(), arguments.split(" "))));
    see("its lines", screen.lines().map(line -> line.strip().split("[ :]")[0]).toList());
  }

  /** Removes the terminal's escape codes, the clock, and the numbers that grow with time. */
  private static String normalizedScreen(String output) {
    return output
        .replaceAll("\\e[\\[(][\\d;?]*[A-Za-z]", "")
        .replaceAll("\\d\\d:\\d\\d:\\d\\d", "CLOCK")
        .replaceAll("up \\d+d, \\d+:\\d+", "UP")
        .replaceAll("(G +\\d+G)[ \\d]{22}", "$1 SECONDS")
        .lines()
        .map(String::stripTrailing)
        .filter(line -> !line.isEmpty() && !line.equals("exit 0"))
        .limit(8)
        .collect(Collectors.joining("\n"));
  }

  private String hadoopsTop() throws Exception {
    ByteArrayOutputStream printed = new ByteArrayOutputStream();
    PrintStream usualOutput = System.out;
    InputStream usualInput = System.in;
    try (PipedOutputStream keys = new PipedOutputStream()) {
      System.setIn(new PipedInputStream(keys));
      System.setOut(new PrintStream(printed, true, UTF_8));
      String[] arguments = "-cols 250 -rows 12 -delay 600".split(" ");
      YarnConfiguration settings = new YarnConfiguration();
      var top = new FutureTask<>(() -> ToolRunner.run(settings, new TopCLI(), arguments));
      new Thread(top).start();
      Wait.until("a screen", () -> top.isDone() || printed.toString(UTF_8).contains("🧶\n"));
      keys.write("q\n".getBytes(UTF_8));
      keys.flush();
      top.get();
    } finally {
      System.setOut(usualOutput);
      System.setIn(usualInput);
    }
    return printed.toString(UTF_8);
  }
}
