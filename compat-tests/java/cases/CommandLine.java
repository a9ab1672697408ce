package cases;

import static java.nio.charset.StandardCharsets.UTF_8;

import harness.Application;
import harness.Case;
import harness.ContainerSuite;
import harness.Master;
import harness.Wait;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.util.Set;
import org.apache.hadoop.util.ToolRunner;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import org.apache.hadoop.yarn.client.cli.ApplicationCLI;
import org.apache.hadoop.yarn.client.cli.NodeCLI;
import org.apache.hadoop.yarn.client.cli.QueueCLI;
import org.apache.hadoop.yarn.client.cli.YarnCLI;

/** Hadoop's own {@code yarn} command, whose output scripts parse. */
public final class CommandLine extends ContainerSuite {
  private Application running;
  private Master master;
  private ContainerId worker;

  /** Runs {@code yarn ARGUMENTS}. Ids in the label would make it differ between runs. */
  private void yarn(String label, String arguments) throws Exception {
    String[] words = arguments.split(" ", 2);
    YarnCLI command =
        switch (words[0]) {
          case "node" -> new NodeCLI();
          case "queue" -> new QueueCLI();
          default -> new ApplicationCLI();
        };
    String[] given = (command instanceof ApplicationCLI ? arguments : words[1]).split(" ");
    ByteArrayOutputStream output = new ByteArrayOutputStream();
    command.setSysOutPrintStream(new PrintStream(output, true, UTF_8));
    command.setSysErrPrintStream(new PrintStream(output, true, UTF_8));
    if (command instanceof ApplicationCLI) {
      given = ApplicationCLI.preProcessArgs(given);
    }
    int status = ToolRunner.run(cluster.configuration, command, given);
    see(label, "exit " + status + "\n" + steady(output.toString(UTF_8)));
  }

  /** Without padding, clock times, and measurements. */
  private static String steady(String output) {
    return output
        .replaceAll("(?m)^[ \t]+", "")
        .replaceAll(" *\t[ \t]*", " | ")
        .replaceAll("\\w{3} \\w{3} \\d+ [\\d:]+ \\S+ \\d{4}", "DATE")
        .replaceAll("(Last-Health-Update :) .*", "$1 DATE")
        .replaceAll(
            "(?m)^(Aggregate Resource Allocation :).*MB-seconds, \\d+ vcore-seconds",
            "$1 N MB-seconds, N vcore-seconds")
        .replaceAll("(Resource Utilization by \\w+ :).*", "$1 MEASURED");
  }

  private void startApplication() throws Exception {
    running = application();
    running.context.setApplicationType("LOOM");
    running.context.setApplicationTags(Set.of(scratch.getFileName().toString()));
    master = running.submit().awaitMaster(1).registered();
    Task task = new Task(master, "echo ready; exec sleep 600").start();
    task.awaitLine();
    worker = task.container.getId();
    running.await(YarnApplicationState.RUNNING);
  }

  @Case(alone = true)
  public void applications() throws Exception {
    startApplication();
    yarn("list", "application -list");
    yarn("list another type", "application -list -appTypes SPARK");
    yarn("status", "application -status " + running.id);
    yarn("kill", "application -kill " + running.id);
    yarn("list afterwards", "application -list");
    yarn("list killed by tag", "application -list -appStates KILLED -appTags applications");
    yarn("kill again", "application -kill " + running.id);
    yarn("status of an unknown one", "application -status application_1500000000000_0007");
    yarn("kill an unknown one", "application -kill application_1500000000000_0007");
  }

  @Case(alone = true)
  public void attempts() throws Exception {
    startApplication();
    yarn("list", "applicationattempt -list " + running.id);
    yarn("status", "applicationattempt -status " + master.attempt);
    yarn("status of an unknown one", "applicationattempt -status " + running.attempt(9));
    yarn("fail", "applicationattempt -fail " + master.attempt);
    see("next", running.awaitMaster(2).attempt);
  }

  @Case(alone = true)
  public void containers() throws Exception {
    startApplication();
    yarn("status", "container -status " + worker);
    yarn("signal", "container -signal " + worker + " FORCEFUL_SHUTDOWN");
    see("exit status", master.awaitEnd(worker).getExitStatus());
    yarn("list", "container -list " + master.attempt);
  }

  @Case(alone = true)
  public void finishedApplication() throws Exception {
    startApplication();
    master.finish(FinalApplicationStatus.SUCCEEDED, "all spun");
    running.exitMaster(1, 0);
    running.awaitEnd();
    Wait.until(
        "its attempt to end",
        () -> cluster.client.getApplicationAttemptReport(master.attempt).getFinishTime() > 0);
    yarn("status", "application -status " + running.id);
  }

  @Case(alone = true)
  public void nodes() throws Exception {
    startApplication();
    var node =
        Wait.until(
            "earlier containers to end",
            () -> cluster.client.getNodeReports(NodeState.RUNNING).get(0),
            seen -> seen.getNumContainers() == 2);
    yarn("list", "node -list");
    yarn("list details", "node -list -showDetails");
    yarn("list lost", "node -list -states LOST");
    yarn("status", "node -status " + node.getNodeId());
    yarn("status of an unknown one", "node -status 127.0.0.1:1");
  }

  @Case(alone = true)
  public void queues() throws Exception {
    startApplication();
    Wait.until(
        "earlier containers to end",
        () -> cluster.client.getNodeReports(NodeState.RUNNING).get(0).getNumContainers() == 2);
    yarn("status", "queue -status default");
    yarn("list", "queue -list all");
    yarn("status of an unknown one", "queue -status nowhere");
  }
}
