package cases;

import static java.nio.charset.StandardCharsets.UTF_8;

import harness.Case;
import harness.ContainerSuite;
import harness.JournalService;
import harness.ShuffleJob;
import harness.Wait;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.hadoop.yarn.api.protocolrecords.StopContainersRequest;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerState;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.NodeState;
import recovery.Daemon;
import recovery.Deployment;
import recovery.RetryingAm;
import scheduling.Site;

/** One NodeManager with recovery on, killed or stopped and started again. */
public final class NodeRestart extends ContainerSuite {
  private static final String NM = "yarn.nodemanager.";

  private Deployment site;

  private void deploy(String... settings) throws Exception {
    site = closedAtEnd(new Deployment(cluster, scratch));
    site.useNodeRecovery();
    site.set(settings);
    cluster = site.enter();
  }

  private Daemon start(String... settings) throws Exception {
    deploy(settings);
    site.resourceManager();
    return site.nodeManager();
  }

  /** A container that prints its pid, and runs until {@link #exit} is called. */
  private Task worker() throws Exception {
    String exitPipe = scratch + "/$CONTAINER_ID.exit";
    Task task = task("mkfifo %s; echo $$; read -r code < %1$s; exit $code".formatted(exitPipe));
    task.start().awaitLine();
    return task;
  }

  private void exit(Task worker, int code) throws Exception {
    Files.writeString(scratch.resolve(worker.container.getId() + ".exit"), code + "\n");
    Wait.until("its end", () -> !isAlive(worker.awaitLine()));
  }

  /**
   * The file in which either implementation keeps a container's exit code, or null if there is none
   * yet.
   */
  private Path exitFileOf(Task task) {
    Path directory = cluster.root.resolve(scratch.getFileName() + "-node1/local/nmPrivate");
    ContainerId id = task.container.getId();
    String apaches = task.am.attempt.getApplicationId() + "/" + id + "/" + id + ".pid.exitcode";
    return Stream.of(id + ".exit", apaches)
        .map(directory::resolve)
        .filter(Files::exists)
        .findAny()
        .orElse(null);
  }

  /**
   * Waits until the node answers. The first call after a restart may fail on the old connection.
   */
  private static void awaitAnswer(Task task) throws Exception {
    Wait.until(
        "the node to answer",
        () -> {
          try {
            task.node().protocol().stopContainers(StopContainersRequest.newInstance(List.of()));
            return true;
          } catch (IOException notYet) {
            return false;
          }
        });
  }

  private void runThrough(Action down, Action up) throws Exception {
    Task ending = worker();
    Task staying = worker();
    Task released = worker();
    Task stopped = worker();
    Task lost = worker();
    Task done = task("true");
    Task unstarted = task("echo ran");
    done.run();

    down.run();
    exit(ending, 7);
    am().release(released.container.getId());
    exit(lost, 9);
    Files.delete(Wait.until("its exit file", () -> exitFileOf(lost), file -> file != null));
    up.run();

    see("exit status of the one that ended meanwhile", ending.awaitEnd().getExitStatus());
    see("of the one that left no exit code", lost.awaitEnd().getExitStatus());
    see("of the one released meanwhile", released.awaitEnd().getExitStatus());
    Wait.until("that one to be stopped", () -> !isAlive(released.awaitLine()));
    awaitAnswer(staying);
    ContainerState state = staying.node().status(staying.container.getId()).getState();
    see("another is", state + ", alive " + isAlive(staying.awaitLine()));
    stopped.node().stop(stopped.container.getId());
    see("exit status of one stopped afterwards", stopped.awaitEnd().getExitStatus());
    see("a token from before", unstarted.run());
    seeOutcome("a token that was used before", done::start, "Attempt to relaunch");
    exit(staying, 3);
    see("exit status of one that ends afterwards", staying.awaitEnd().getExitStatus());
    see("nodes", cluster.client.getNodeReports().size());
  }

  @Case
  public void containersOutliveAKill() throws Exception {
    Daemon node = start();
    runThrough(node::kill, node::start);
  }

  @Case
  public void containersOutliveSigtermUnderSupervision() throws Exception {
    Daemon node = start(NM + "recovery.supervised = true");
    runThrough(node::stop, node::start);
  }

  @Case
  public void sigtermEndsContainersWithoutSupervision() throws Exception {
    Daemon node = start();
    Task worker = worker();
    node.stop();
    Wait.until("its end", () -> !isAlive(worker.awaitLine()));
    Wait.until("the node to leave", () -> cluster.runningNodes() == 0);
    see("nodes that have shut down", cluster.client.getNodeReports(NodeState.SHUTDOWN).size());
    node.start();
    Task later = task("echo ran");
    awaitAnswer(later);
    see("after the next start", later.run());
  }

  @Case(spinneryOnly = true, slow = true)
  public void underApachesResourceManager() throws Exception {
    deploy();
    site.apacheResourceManager();
    Daemon node = site.nodeManager();
    runThrough(node::kill, node::start);
  }

  @Case
  public void bothDaemonsRestartTogether() throws Exception {
    deploy();
    Daemon resourceManager = site.resourceManager();
    Daemon node = site.nodeManager();
    var application = application();
    var am = new RetryingAm(cluster, application.submit(), scratch);
    var ending = am.startWorker();
    var staying = am.startWorker();
    resourceManager.kill();
    node.kill();
    ending.exit(7);
    resourceManager.start();
    node.start();
    see("exit status of the one that ended meanwhile", am.awaitExitStatus(ending));
    staying.exit(0);
    see("of the one that ends afterwards", am.awaitExitStatus(staying));
    am.finish();
    application.exitAm(1, 0);
    see("ended in", application.awaitEnd().getCurrentApplicationAttemptId());
  }

  @Case
  public void mapOutputsAreStillServed() throws Exception {
    String port = Site.freeAddress().split(":")[1];
    Daemon node =
        start(NM + "aux-services = mapreduce_shuffle", "mapreduce.shuffle.port = " + port);
    ShuffleJob job = new ShuffleJob(task(ShuffleJob.SCRIPT), "secret");
    job.write(job.map(0), "first", "second");
    Task running = worker();
    node.kill();
    node.start();
    awaitAnswer(running);
    see("a partition", job.fetch(job.query(1, job.map(0))));
    am().finish(FinalApplicationStatus.SUCCEEDED, "");
    Wait.until("the outputs to go", () -> !Files.exists(job.directory));
    see("after the job's end", job.fetch(job.query(1, job.map(0))));
  }

  @Case(spinneryOnly = true, slow = true)
  public void aServiceInJavaKeepsItsFilesAndLearnsWhatRuns() throws Exception {
    Path journal = scratch.resolve("journal");
    deploy(
        "journal.file = " + journal,
        NM + "aux-services = journal",
        NM + "aux-services.journal.class = harness.JournalService",
        NM + "aux-services.journal.classpath = " + Deployment.locationOf(JournalService.class));
    Files.writeString(
        site.directory.resolve("yarn-env.sh"),
        "export HADOOP_HOME=%s JAVA_HOME=%s\n"
            .formatted(cluster.root.resolve("hadoop"), System.getProperty("java.home")));
    site.resourceManager();
    Daemon node = site.nodeManager();
    Task task = task("echo ready; exec sleep 600");
    task.launch.setServiceData(Map.of("journal", UTF_8.encode("secret")));
    task.start().awaitLine();
    String host = Files.readString(journal).split(" ")[1];
    node.kill();
    Wait.until("the service to stop", () -> !isAlive(host));
    Files.delete(journal);
    node.start();
    String events =
        Wait.until(
            "the service to get its events",
            () -> Files.exists(journal) ? Files.readString(journal) : "",
            text -> text.endsWith("<secret>\n"));
    see("the new host", events.replaceAll("process \\d+", "process"));
  }
}
