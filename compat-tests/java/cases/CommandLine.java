package cases;

import static harness.YarnCommand.HADOOPS;
import static harness.YarnCommand.SPINNERYS;
import static java.nio.charset.StandardCharsets.UTF_8;

import harness.Application;
import harness.Case;
import harness.CommandSuite;
import harness.Master;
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

/** The {@code yarn} command, Hadoop's and ours, whose output scripts parse. */
public final class CommandLine extends CommandSuite {
  private static final String UNKNOWN = "application_1500000000000_0007";

  private Application running;
  private Master master;
  private ContainerId worker;

  private void startApplication() throws Exception {
    startApplication("echo ready; exec sleep 600");
  }

  private void startApplication(String script) throws Exception {
    running = application();
    running.context.setApplicationName(scratch.getFileName() + " <b>&\"集群\" 🧶");
    running.context.setApplicationType("LOOM");
    running.context.setApplicationTags(Set.of(scratch.getFileName().toString()));
    master = running.submit().awaitMaster(1).registered();
    Task task = new Task(master, script).start();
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
    master.finish(FinalApplicationStatus.SUCCEEDED, "all spun\n\t<i>纺完了</i>");
    running.exitMaster(1, 0);
    running.awaitEnd();
    await(running, LogAggregationStatus.SUCCEEDED);
  }

  @Case(alone = true)
  public void applications() throws Exception {
    startApplication();
    master.allocate(AllocateRequest.newBuilder().progress(0.005f).build());
    Wait.until("its progress", () -> running.report().getProgress() > 0);
    yarn("list", "application -list");
    yarn("list other types", "app -list -appTypes SPARK,mapreduce Tez --appStates running,NEW");
    yarn("list by tag", "application -list -appStates ALL -appTags APPLICATIONS,b");
    yarn("list no such state", "application -list -appStates RUNNING,ASLEEP");
    yarn("status", "application -status " + running.id);
    yarn("status of an unknown one", "application -status " + UNKNOWN);
    yarn("attempts", "applicationattempt -list " + running.id);
    yarn("attempts of an unknown one", "applicationattempt -list " + UNKNOWN);
    yarn("attempt", "applicationattempt -status " + master.attempt);
    yarn("unknown attempt", "applicationattempt -status " + running.attempt(9));
    String stranger = UNKNOWN.replace("application", "appattempt") + "_000001";
    yarn("attempt of an unknown one", "applicationattempt -status " + stranger);
    yarn("container", "container -status " + worker);
    ContainerId never = ContainerId.newContainerId(master.attempt, 99);
    yarn("unknown container", "container -status " + never);
    yarn("container of an unknown one", "container -status container_1500000000000_0007_01_000001");
    agree("containers", "container -list " + master.attempt);

    finishApplication();
    Wait.until(
        "its attempt to end",
        () -> cluster.client.getApplicationAttemptReport(master.attempt).getFinishTime() > 0);
    yarn("status at the end", "application -status " + running.id);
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
    change(command, "priority", named + " -updatePriority 3");
    change(command, "too high a priority", named + " -updatePriority 99");
    change(command, "lifetime", named + " -updateLifetime 3600");
    change(command, "move", named + " -changeQueue nightly");
    see("where it is", running.report().getQueue() + ", at " + running.report().getPriority());
    change(command, "move back", "application -movetoqueue " + running.id + " -queue default");
    change(command, "move to nowhere", named + " -changeQueue nowhere");
    change(command, "signal", "container -signal " + worker + " FORCEFUL_SHUTDOWN");
    see("exit status", master.awaitEnd(worker).getExitStatus());
    yarn("containers left", "container -list " + master.attempt);
    change(command, "fail", "applicationattempt -fail " + master.attempt);
    see("next attempt", running.awaitMaster(2).attempt);
    change(command, "kill", "application -kill " + UNKNOWN + " " + running.id);
    yarn("list afterwards", "application -list");
    yarn("list killed", "app -list -appStates KILLED -appTags " + scratch.getFileName());
    change(command, "kill again", "application -kill " + running.id);
    change(command, "move too late", named + " -changeQueue nightly");
    change(command, "kill an unknown one", "application -kill " + UNKNOWN);
    administer(command);
  }

  private void administer(YarnCommand command) throws Exception {
    for (String what : "Queues Nodes AdminAcls ClusterMaxPriority ServiceAcl".split(" ")) {
      change(command, "refresh " + what, "rmadmin -refresh" + what);
    }
    change(command, "refresh groups", "rmadmin -refreshUserToGroupsMappings");
    change(command, "refresh proxies", "rmadmin -refreshSuperUserGroupsConfiguration");
    change(command, "drain", "rmadmin -refreshNodes -g 60 -client");
    change(command, "drain untracked", "rmadmin -refreshNodes -graceful -server");

    var id = awaitContainers(0).getNodeId();
    change(command, "add labels", "rmadmin -addToClusterNodeLabels gpu,spot(exclusive=false)");
    agree("labels", "cluster --list-node-labels");
    change(command, "label", "rmadmin -replaceLabelsOnNode " + id + "=gpu -failOnUnknownNodes");
    see("the node's labels", node().getNodeLabels());
    agree("the labelled node", "node -list -showDetails");
    change(command, "an unknown label", "rmadmin -replaceLabelsOnNode " + id + "=tpu");
    change(command, "unlabel", "rmadmin -replaceLabelsOnNode " + id + "=");
    change(command, "remove labels", "rmadmin -removeFromClusterNodeLabels gpu,spot");
    yarn("no labels", "cluster -lnl");

    String resize = "rmadmin -updateNodeResource " + id;
    change(command, "resize", resize + " memory-mb=2Gi,vcores=3 -1");
    Wait.until("the size", () -> node().getCapability().getVirtualCores() == 3);
    see("its size", Records.show(node().getCapability()));
    change(command, "resize again", resize + " 16384 64");
    Wait.until("the old size", () -> node().getCapability().getVirtualCores() == 64);
    change(command, "refresh sizes", "rmadmin -refreshNodesResources");
  }

  @Case(alone = true)
  public void mistakes() throws Exception {
    for (String verb : List.of("application", "node", "queue", "cluster", "logs", "rmadmin")) {
      for (String rest : List.of("", " -help", " -nonsense")) {
        agreeOnStatus(verb + rest);
      }
    }
    agreeOnStatus("application -status");
    agreeOnStatus("application -list stray");
    agreeOnStatus("application -kill nonsense");
    agreeOnStatus("application -updatePriority 1");
    agreeOnStatus("applicationattempt -list nonsense");
    agreeOnStatus("container -signal container_1_1_1_1 NONSENSE");
    agreeOnStatus("node -status portless");
    agreeOnStatus("queue -list nowhere");
    agreeOnStatus("logs -applicationId nonsense");
    agreeOnStatus("logs -applicationId application_1_1 -containerId container_1_2_1_1");
    agreeOnStatus("rmadmin -refreshNodes -g 60");
    agreeOnStatus("rmadmin -refreshNodes -g soon -server");
    agreeOnStatus("rmadmin -addToClusterNodeLabels gpu(fast)");
    agreeOnStatus("rmadmin -updateNodeResource 127.0.0.1:1 1024 1");
    yarn("failover without it", "rmadmin -getServiceState rm1");
  }

  @Case(alone = true)
  public void nodesAndQueues() throws Exception {
    startApplication();
    NodeReport node = awaitContainers(2);
    yarn("list", "node -list");
    yarn("list details", "node -D a.key=value -list -ALL -showDetails");
    yarn("list lost", "node -list -states lost,UNHEALTHY");
    yarn("list no such state", "node -list -states ASLEEP");
    yarn("status", "node -status " + node.getNodeId());
    yarn("status of an unknown one", "node -status 127.0.0.1:1");
    yarn("attributes", "cluster --list-node-attributes");
    agree("groups", "rmadmin -getGroups root nobody-at-all");
    yarn("queue", "queue -status default");
    yarn("an idle queue", "queue -status root.batch.nightly");
    agree("all queues", "queue -list all");
    agree("children", "queue -list root");
    yarn("one child", "queue -list batch");
    yarn("no children", "queue -list default");
    yarn("an unknown queue", "queue -status nowhere");
  }

  @Case(alone = true)
  public void logs() throws Exception {
    startApplication(
        "printf 'one\\n二\\nno end' >\"${LOG_DIRS%%,*}/out 日志\"; echo oops >&2; echo ready;"
            + " exec sleep 600");
    String logs = "logs -applicationId " + running.id;
    String ofWorker = "logs -containerId " + worker;
    for (String time : List.of("running", "ended")) {
      agree("all, " + time, logs);
      yarn("one file, " + time, ofWorker + " -log_files stderr");
      yarn("its end, " + time, ofWorker + " -log_files_pattern ^out -size -6");
      yarn("its start, " + time, logs + " -log_files_pattern ^out -size 4");
      yarn("no such file, " + time, ofWorker + " -log_files nothing");
      agree("the master's, " + time, logs + " -am -1");
      agree("all masters', " + time, logs + " -am ALL -logFiles prelaunch.err");
      yarn("no such master, " + time, logs + " -am 2");
      yarn("containers, " + time, logs + " -show_application_log_info");
      agree("files, " + time, ofWorker + " -show_container_log_info");
      yarn("nodes, " + time, logs + " -list_nodes");
      yarn("too much, " + time, logs + " -size_limit_mb 0");
      String label = "saved, " + time;
      see(label, compared(label, () -> saved(HADOOPS), () -> saved(SPINNERYS)));
      if (time.equals("running")) {
        finishApplication();
      }
    }
  }

  private String saved(YarnCommand command) throws Exception {
    Path folder = Files.createTempDirectory(scratch, "out");
    String words = "logs -containerId " + worker + " -log_files stderr -out " + folder;
    String status = command.run(configuration(), words.split(" "));
    String node = node().getNodeId().toString().replace(':', '_');
    String text = Files.readString(folder.resolve(node).resolve(worker.toString()));
    return status + text.lines().filter(line -> line.matches("oops|LogLength.*")).toList();
  }

  /** Follows a container until its logs have left the node. Hadoop's command cannot. */
  @Case(alone = true, spinneryOnly = true)
  public void followedLogs() throws Exception {
    Path gate = scratch.resolve("gate");
    startApplication(
        "echo first >&2; echo ready; until [ -e %s ]; do sleep 0.1; done; seq 100000 >&2"
            .formatted(gate));
    String words = "logs -applicationId " + running.id + " -log_files stderr -follow";
    Process follower = YarnCommand.spinnery(configuration(), words.split(" ")).start();
    closedAtEnd(follower::destroy);
    var output = follower.inputReader(UTF_8);
    see("while it runs", output.readLine() + "\n" + output.readLine());
    Files.createFile(gate);
    master.awaitEnd(worker);
    finishApplication();
    List<String> rest = output.lines().toList();
    see("the rest", rest.size() + " lines, up to " + rest.get(rest.size() - 1));
    see("exit status", follower.waitFor());
  }

  /** Hadoop's own writer, in each compression, for an application that nobody remembers. */
  @Case(alone = true)
  public void forgottenApplication() throws Exception {
    ApplicationId id = ApplicationId.newInstance(1_400_000_000_000L, 12_345);
    var format = new LogAggregationFileControllerFactory(cluster.configuration);
    var folder = format.getFileControllerForWrite().getRemoteAppLogDir(id, "bob");
    Files.createDirectories(Path.of(folder.toUri().getPath()));
    int number = 0;
    for (String compression : List.of("none", "gz")) {
      YarnConfiguration settings = new YarnConfiguration();
      settings.set(YarnConfiguration.NM_LOG_AGG_COMPRESSION_TYPE, compression);
      try (LogWriter writer = new LogWriter()) {
        var file = new org.apache.hadoop.fs.Path(folder, compression + "_8041");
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
    agree("all", logs);
    yarn("one", "logs -containerId container_1400000000000_12345_01_000006 -appOwner bob");
    yarn("containers", logs + " -show_application_log_info");
    yarn("on one node", logs + " -nodeAddress gz:8041 -show_container_log_info");
    yarn("one that never was", "logs -applicationId " + UNKNOWN);
  }

  @Case(alone = true)
  public void top() throws Exception {
    startApplication();
    awaitContainers(2);
    String words = "top -n 1 -cols 250 -rows 12";
    String screen =
        compared(
            "the screen",
            () -> picture(hadoopsTop()),
            () -> picture(SPINNERYS.run(configuration(), words.split(" "))));
    see("its lines", screen.lines().map(line -> line.strip().split("[ :]")[0]).toList());
  }

  /** Without the terminal's codes, the clock, and what grows with time. */
  private static String picture(String output) {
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
      String[] words = "-cols 250 -rows 12 -delay 600".split(" ");
      YarnConfiguration settings = new YarnConfiguration();
      var top = new FutureTask<>(() -> ToolRunner.run(settings, new TopCLI(), words));
      new Thread(top).start();
      Wait.until("a picture", () -> top.isDone() || printed.toString(UTF_8).contains("🧶\n"));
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
