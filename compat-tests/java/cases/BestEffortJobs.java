package cases;

import harness.Application;
import harness.ApplicationMaster;
import harness.Browser;
import harness.Case;
import harness.HadoopCommand;
import harness.Jobs;
import harness.Records;
import harness.Wait;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.regex.Pattern;
import org.apache.hadoop.shaded.com.fasterxml.jackson.databind.JsonNode;
import org.apache.hadoop.shaded.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.hadoop.yarn.api.records.ApplicationAttemptId;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerReport;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import recovery.Daemon;
import recovery.GatedSpark;
import scheduling.Site;

/**
 * Spark and MapReduce in a best-effort queue, through evictions and restarts of both daemons.
 *
 * <p>The one node has room for a job's ApplicationMaster and one worker. A guaranteed container
 * takes the worker's room again and again, and a single counted failure would end the job.
 */
public final class BestEffortJobs extends GatedSpark {
  private static final Duration TASK_START_LIMIT = Duration.ofMinutes(6);

  private Daemon resourceManager;
  private Daemon node;

  @Case(alone = true, spinneryOnly = true)
  public void spark() throws Exception {
    startCluster();
    options.addAll(
        List.of(
            "--queue=batch",
            "--driver-memory=512m",
            "--executor-memory=512m",
            "--conf=spark.executor.maxNumFailures=1",
            "--conf=spark.task.maxFailures=1"));
    Path waiting = scratch.resolve("spark/waiting-0");
    sumSquares("spark", () -> evictThroughRestarts("spark", waiting));
    String log = Files.readString(amLog("spark", "stderr"));
    see("executors preempted", matches("Container (\\w+) on host: \\S+ was preempted", log).size());
    see("executors failed", matches("(?:marked as failed|from a bad node): (\\w+)", log));
  }

  @Case(alone = true, spinneryOnly = true)
  public void mapReduce() throws Exception {
    startCluster();
    Path jar =
        Jobs.jar(cluster, "GatedWordCount", cluster.root.resolve("hadoop/share/hadoop"), scratch);
    Path input = Files.writeString(scratch.resolve("input"), "warp weft wool\nwool weft\nwool\n");
    Path output = scratch.resolve("output");
    // HadoopCommand allows each task, and the ApplicationMaster, one attempt.
    List<String> settings =
        List.of(
            "mapreduce.job.queuename=batch",
            "mapreduce.job.tags=words",
            "mapreduce.job.reduce.slowstart.completedmaps=1",
            "mapreduce.map.memory.mb=896",
            "mapreduce.reduce.memory.mb=896",
            "yarn.app.mapreduce.am.resource.mb=896",
            "yarn.app.mapreduce.am.command-opts=-Xmx512m",
            "yarn.app.mapreduce.am.staging-dir=" + scratch.resolve("staging"));
    HadoopCommand hadoop = new HadoopCommand(cluster, scratch, site.directory);
    Process job = hadoop.startJar("words", jar, settings, input + "", output + "", scratch + "");
    closedAtEnd(job::destroyForcibly);

    Path waitingMap = scratch.resolve("waiting-map");
    awaitTask(waitingMap, () -> !job.isAlive());
    evictThroughRestarts("words", waitingMap);
    Files.createFile(scratch.resolve("open-map"));
    Path waitingReduce = scratch.resolve("waiting-reduce");
    awaitTask(waitingReduce, () -> !job.isAlive());
    evict("eviction of the reduce", "words", waitingReduce);
    Files.createFile(scratch.resolve("open-reduce"));

    see("client", "exit " + job.waitFor());
    see("counts", Files.readString(output.resolve("part-r-00000")));
    String counter = "((?:Failed|Killed|Launched) (?:map|reduce) tasks=\\d+|Failed Shuffles=\\d+)";
    see("counters", matches(counter, hadoop.outputOf("words")));
    ApplicationReport end =
        Wait.until("its end", () -> applicationNamed("words"), found -> found.getFinishTime() > 0);
    int attempt = end.getCurrentApplicationAttemptId().getAttemptId();
    see("end", end.getFinalApplicationStatus() + " in attempt " + attempt);
  }

  private void startCluster() throws Exception {
    deploy();
    site.useNodeRecovery();
    site.useHadoopHome();
    site.set("mapreduce.shuffle.port = " + Site.freeAddress().split(":")[1]);
    site.setQueues("root.queues = default,batch", "root.batch.capacity = 0");
    cluster = site.enter();
    resourceManager = site.resourceManager();
    node = site.nodeManager();
  }

  /** Evicts the job's worker three times. The second and the third have outlived a daemon. */
  private void evictThroughRestarts(String name, Path waiting) throws Exception {
    evict("first eviction", name, waiting);

    ContainerId worker = workerOf(name);
    node.kill();
    long killed = System.currentTimeMillis();
    node.start();
    Wait.until(
        "the node to report again",
        () -> cluster.client.getNodeReports().get(0).getLastHealthReportTime() > killed);
    see("worker after a restart of the node", describeWorker(name, worker));
    evict("second eviction", name, waiting);

    worker = workerOf(name);
    resourceManager.kill();
    resourceManager.start();
    Wait.until(
        "both containers to be known again",
        () -> applicationNamed(name).getApplicationResourceUsageReport().getNumUsedContainers(),
        count -> count == 2);
    see("worker after a restart of the ResourceManager", describeWorker(name, worker));
    evict("third eviction", name, waiting);
  }

  /**
   * Runs a guaranteed container until the worker has ended, and records how it has. Returns once
   * the job's task has left the file {@code waiting} again.
   */
  private void evict(String label, String name, Path waiting) throws Exception {
    ContainerId worker = workerOf(name);
    Files.delete(waiting);
    Application guaranteed = application();
    ApplicationMaster am = guaranteed.submitUnmanaged().registered();
    Container room = am.obtain(1, Records.ask(1, ResourceRequest.ANY, 1024, 1)).get(0);
    am.nodeOf(room).start(room.getContainerToken(), Records.launchContext("sleep 600"));
    String page =
        Wait.until(
            worker + " to end",
            () -> fetch(webAddress(), "/cluster/container/" + worker),
            text -> text.contains("id=\"diagnostics\""));
    seePhrases(label, page, "evicted \\(-\\d+\\)", "to make room for the guaranteed container");
    guaranteed.kill();
    awaitTask(waiting, () -> applicationNamed(name).getFinishTime() > 0);
  }

  private static void awaitTask(Path waiting, Callable<Boolean> hasJobEnded) throws Exception {
    Wait.until(
        waiting.toString(),
        TASK_START_LIMIT,
        () -> Files.exists(waiting) || hasJobEnded.call(),
        Boolean::booleanValue);
    if (!Files.exists(waiting)) {
      throw new IllegalStateException("the job has ended before its task came to " + waiting);
    }
  }

  /** The job's one container beside its ApplicationMaster's. */
  private ContainerId workerOf(String name) throws Exception {
    ApplicationAttemptId attempt = applicationNamed(name).getCurrentApplicationAttemptId();
    ContainerId am = cluster.client.getApplicationAttemptReport(attempt).getAMContainerId();
    Callable<List<ContainerId>> workers =
        () ->
            cluster.client.getContainers(attempt).stream()
                .map(ContainerReport::getContainerId)
                .filter(id -> !id.equals(am))
                .toList();
    return Wait.until("one worker", workers, found -> found.size() == 1).get(0);
  }

  /** Whether the worker is still this one, and its tier as each daemon has it. */
  private String describeWorker(String name, ContainerId worker) throws Exception {
    ApplicationAttemptId attempt = worker.getApplicationAttemptId();
    String path =
        "/ws/v1/cluster/apps/%s/appattempts/%s/containers/%s"
            .formatted(attempt.getApplicationId(), attempt, worker);
    String nodeAddress = cluster.client.getNodeReports().get(0).getHttpAddress();
    JsonNode onNode = json(nodeAddress, "/ws/v1/node/containers/" + worker);
    return "the same %b, %s, and %s on its node"
        .formatted(
            worker.equals(workerOf(name)),
            json(webAddress(), path).findPath("containerClass").asText(),
            onNode.findPath("executionType").asText());
  }

  private Path amLog(String name, String file) throws Exception {
    ApplicationAttemptId attempt = applicationNamed(name).getCurrentApplicationAttemptId();
    ApplicationId id = attempt.getApplicationId();
    ContainerId am = cluster.client.getApplicationAttemptReport(attempt).getAMContainerId();
    Path logs = cluster.root.resolve(applicationName() + "-node1/logs");
    return logs.resolve(id + "/" + am + "/" + file);
  }

  private String webAddress() {
    return cluster.configuration.get("yarn.resourcemanager.webapp.address");
  }

  private static String fetch(String address, String path) throws Exception {
    return Browser.get("http://" + address + path).body();
  }

  private static JsonNode json(String address, String path) throws Exception {
    return new ObjectMapper().readTree(fetch(address, path));
  }

  /** The distinct values, in order, of the pattern's first group. */
  private static List<String> matches(String pattern, String text) {
    var found = Pattern.compile(pattern).matcher(text).results();
    return found.map(match -> match.group(1)).distinct().sorted().toList();
  }
}
