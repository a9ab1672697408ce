package cases;

import harness.Application;
import harness.ApplicationMaster;
import harness.Case;
import harness.HdfsDaemons;
import harness.LogSuite;
import harness.Wait;
import java.nio.file.Files;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.yarn.api.records.ApplicationAccessType;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.LogAggregationContext;
import org.apache.hadoop.yarn.api.records.LogAggregationStatus;
import org.apache.hadoop.yarn.logaggregation.AggregatedLogFormat.LogReader;

/** Compressed logs on a real HDFS, from two nodes with two log disks each. */
public final class LogsOnHdfs extends LogSuite {
  private static final String POLICY =
      "org.apache.hadoop.yarn.server.nodemanager.containermanager.logaggregation."
          + "%sLogAggregationPolicy";

  @Case(alone = true)
  public void byteForByte() throws Exception {
    seeAwkwardLogs();
  }

  @Case
  public void pathsAndPermissions() throws Exception {
    Application application = application();
    application
        .context
        .getAMContainerSpec()
        .setApplicationACLs(Map.of(ApplicationAccessType.VIEW_APP, "not on the node"));
    ApplicationMaster am = application.submitUnmanaged().registered();
    Task task = new Task(am, "true");
    task.launch.setApplicationACLs(
        Map.of(ApplicationAccessType.VIEW_APP, "bob ops", ApplicationAccessType.MODIFY_APP, "eve"));
    task.run();
    see("while it runs", application.report().getLogAggregationStatus());
    finish(application, am);

    Path file = remoteFiles(application).get(0).getPath();
    String node = task.container.getNodeId().toString().replace(':', '_');
    String bucket = "/%04d".formatted(application.id.getId());
    for (Path path = file; path.depth() > 1; path = path.getParent()) {
      FileStatus status = asSuperuser().getFileStatus(path);
      String name = path.toUri().getPath().replace(node, "NODE").replace(bucket, "/NUMBER");
      String owner = status.getOwner().replace(System.getProperty("user.name"), "the daemon");
      see("depth " + path.depth(), name + " " + status.getPermission() + " " + owner);
      see("its group is the root's, at depth " + path.depth(), status.getGroup().equals("hadoop"));
    }
    LogReader reader = new LogReader(cluster.configuration, file);
    see("owner", reader.getApplicationOwner());
    see("ACLs", new TreeMap<>(reader.getApplicationAcls()));
    reader.close();
  }

  @Case
  public void patterns() throws Exception {
    Application application = application();
    application.context.setLogAggregationContext(
        LogAggregationContext.newInstance("out|\\.log$", "^prelaunch|secret"));
    ApplicationMaster am = application.submitUnmanaged().registered();
    String script = "cd ${LOG_DIRS%,*}; touch about a.log a.log.1 secret.log; cd ${LOG_DIRS#*,}; ";
    script += "touch other-disk.log; mkdir directory.log; touch directory.log/in.log";
    new Task(am, script).run();
    finish(application, am);
    see("names", yarnLogs(application).stream().map(Log::name).toList());
  }

  @Case
  public void links() throws Exception {
    Files.writeString(scratch.resolve("elsewhere"), "from elsewhere");
    Application application = application();
    ApplicationMaster am = application.submitUnmanaged().registered();
    String script = "cd ${LOG_DIRS%,*}; printf beside >gc.log.1; ln -s gc.log.1 gc.log; ";
    new Task(am, script + "ln -s " + scratch + "/elsewhere linked; ln gc.log.1 hard").run();
    finish(application, am);
    var logs = yarnLogs(application).stream().filter(Log::isFromTheJob);
    see("logs", logs.map(log -> log.name() + "=" + log.start()).toList());
  }

  @Case
  public void policies() throws Exception {
    Map<String, Application> applications = new LinkedHashMap<>();
    String names =
        "AllContainer NoneContainer AMOnly FailedContainer AMOrFailedContainer "
            + "FailedOrKilledContainer SampleContainer NoSuch";
    for (String name : names.split(" ")) {
      applications.put(name, withPolicy(name).submit());
    }
    Map<ContainerId, String> roles = new TreeMap<>();
    for (Application application : applications.values()) {
      ApplicationMaster am = application.awaitAm(1).registered();
      roles.put(ContainerId.newContainerId(am.attempt, 1), "AM");
      for (String script : List.of("exit 0", "exit 1", "exit 143", "echo up; sleep 600")) {
        Task task = new Task(am, script).start();
        if (script.contains("sleep")) {
          task.awaitLine();
          task.node().stop(task.container.getId());
        }
        roles.put(task.container.getId(), "status " + task.awaitEnd().getExitStatus());
      }
      am.finish(FinalApplicationStatus.SUCCEEDED, "");
      application.exitAm(1, 0);
    }
    for (var entry : applications.entrySet()) {
      await(entry.getValue(), LogAggregationStatus.SUCCEEDED);
      var containers = yarnLogs(entry.getValue()).stream().map(Log::container).distinct();
      see(entry.getKey(), containers.map(roles::get).toList());
    }
  }

  private Application withPolicy(String name) throws Exception {
    Application application = application();
    application.context.setLogAggregationContext(
        LogAggregationContext.newInstance(
            null, null, null, null, POLICY.formatted(name), "SR:0,MIN:0"));
    return application;
  }

  @Case
  public void excessLogs() throws Exception {
    Application application = withPolicy("LimitSizeContainer");
    ApplicationMaster am = application.submitUnmanaged().registered();
    Map<String, String> scripts =
        Map.of(
            "on one disk", "mkdir ${LOG_DIRS%,*}/in; truncate -s 11M ${LOG_DIRS%,*}/in/big",
            "on two disks", "truncate -s 8M ${LOG_DIRS%,*}/big ${LOG_DIRS#*,}/big");
    for (var script : new TreeMap<>(scripts).entrySet()) {
      ContainerStatus end = new Task(am, script.getValue() + "; sleep 600").start().awaitEnd();
      see("status " + script.getKey(), end.getExitStatus());
      seePhrases(
          script.getKey(), end.getDiagnostics(), "is logging .*", "Limit: \\d+", "Killing.*");
    }
    new Task(am, "touch ${LOG_DIRS%,*}/modest").run();
    finish(application, am);
    var names = namesOfJobLogs(yarnLogs(application)).stream();
    see("uploaded", names.filter(name -> !name.equals("stderr")).toList());
  }

  /** Apache's NodeManager gives up at once, and never tries again. */
  @Case(spinneryOnly = true)
  public void refusedUpload() throws Exception {
    Application application = applicationOf("bob");
    ApplicationMaster am = application.submitUnmanaged().registered();
    new Task(am, "echo precious >&2").run();
    Path directory = remoteDirectory(application);
    // The NodeManager must create the root directory itself, which it does for a first upload.
    Application first = application();
    ApplicationMaster other = first.submitUnmanaged().registered();
    new Task(other, "true").run();
    finish(first, other);
    asSuperuser().mkdirs(directory);

    am.finish(FinalApplicationStatus.SUCCEEDED, "");
    await(application, LogAggregationStatus.FAILED);
    String log = am.granted.get(0).getId() + "/stderr";
    var kept = localDirectories(application).stream().map(local -> local.resolve(log));
    see("still on the node", kept.filter(Files::exists).count());
    asSuperuser().setOwner(directory, "bob", null);
    asSuperuser().setPermission(directory, new FsPermission("775"));
    await(application, LogAggregationStatus.SUCCEEDED);
    Wait.until("the local logs to go", () -> localDirectories(application), List::isEmpty);
    see("uploaded later", remoteFiles(application).stream().map(FileStatus::getOwner).toList());
  }

  /** Apache YARN leaves this to MapReduce's history server. */
  @Case(spinneryOnly = true)
  public void retention() throws Exception {
    Application application = application();
    ApplicationMaster am = application.submitUnmanaged().registered();
    new Task(am, "true").run();
    finish(application, am);
    FileSystem files = asSuperuser();
    Path young = remoteDirectory(application);
    long now = System.currentTimeMillis();
    files.setTimes(new Path("/tmp/logs/.retention-start"), now - Duration.ofDays(3).toMillis(), -1);
    Path earlier = createLogs(new Path(young.getParent(), "application_1_0001"), 1000);
    long twoDaysAgo = now - Duration.ofDays(2).toMillis();
    Path old = createLogs(new Path(young.getParent(), "application_1_0002"), twoDaysAgo);
    Wait.until("the old logs to go", () -> !files.exists(old));
    see("young files", remoteFiles(application).size());
    see("files from before Spinnery came", files.listStatus(earlier).length);
  }

  /** Creates an application's directory with one file, both of the given time. */
  private Path createLogs(Path directory, long time) throws Exception {
    FileSystem.mkdirs(FileSystem.get(cluster.configuration), directory, new FsPermission("770"));
    FileSystem files = asSuperuser();
    files.create(new Path(directory, "node_1")).close();
    files.setTimes(new Path(directory, "node_1"), time, -1);
    files.setTimes(directory, time, -1);
    return directory;
  }

  private FileSystem asSuperuser() throws Exception {
    var address = FileSystem.getDefaultUri(cluster.configuration);
    return FileSystem.get(address, cluster.configuration, HdfsDaemons.SUPERUSER);
  }
}
