package cases;

import harness.Application;
import harness.ApplicationMaster;
import harness.Browser;
import harness.Case;
import harness.Records;
import java.net.http.HttpResponse;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.apache.hadoop.shaded.com.fasterxml.jackson.databind.JsonNode;
import org.apache.hadoop.yarn.api.protocolrecords.GetNewApplicationRequest;
import org.apache.hadoop.yarn.api.protocolrecords.SubmitApplicationRequest;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import org.xml.sax.SAXException;
import rest.Changes;
import rest.Fields;

/** The REST API under the Capacity Scheduler, with access lists and a real NodeManager. */
public final class Rest extends Changes {
  /**
   * This case is named to sort first, because its totals count all that the cluster has ever run.
   */
  @Case(alone = true)
  public void aBusyCluster() throws Exception {
    seeBusyCluster();
  }

  @Case(alone = true)
  public void labelsAndSizes() throws Exception {
    seeLabelsAndSizesChanged();
  }

  @Case
  public void changes() throws Exception {
    seeApplicationChanged();
  }

  @Case
  public void submission() throws Exception {
    seeSubmissions();
  }

  @Case(spinneryOnly = true)
  public void guards() throws Exception {
    seeGuards();
  }

  @Case
  public void errors() throws Exception {
    Application own = application();
    own.submitUnmanaged();
    String attempts = "/apps/" + own.id + "/appattempts/";
    for (String route :
        List.of(
            "/apps/bad",
            "/apps/application_1_bad",
            "/apps/application_1_0001",
            "/apps/application_1_0001/state",
            "/apps?states=bad",
            "/apps?limit=0",
            "/apps?limit=x",
            "/apps?queue=none",
            "/apps?startedTimeBegin=-1",
            "/apps?startedTimeBegin=5&startedTimeEnd=4",
            "/apps?finishedTimeBegin=5&finishedTimeEnd=4",
            "/apps?deSelects=bad",
            "/appstatistics?applicationTypes=a,b",
            "/nodes/x")) {
      seeRefusal(route, api(route));
    }
    seeRefusal("an unknown node", api("/nodes/127.0.1.9:8041"));
    seeRefusal("a malformed attempt", api(attempts + "bad"));
    seeRefusal("an unknown attempt", api(attempts + own.attempt(9)));
    seeRefusal("a malformed container", api(attempts + own.attempt(1) + "/containers/bad"));
    String node = "http://" + am().obtain().getNodeHttpAddress() + "/ws/v1/node";
    for (String route :
        List.of(
            "/apps/application_1_0001",
            "/apps?user=",
            "/containers/bad",
            "/containers/container_1_0001_01_000001",
            "/auxiliaryservices")) {
      seeRefusal("node" + route, as("alice", node + route));
    }
    for (String route : List.of("/apps?finalStatus=bad", "/nodes?states=bad", "/nothing")) {
      see(route, Browser.get(api(route)).statusCode());
    }
    for (String accepted : List.of("*/*", "text/html,application/xml;q=0.9,*/*;q=0.8")) {
      see(accepted, Browser.header(Browser.get(api(""), "Accept", accepted), "Content-Type"));
    }
  }

  @Case
  public void awkwardText() throws Exception {
    String markup = "<b>\"a\" & 'b'</b> ]]> &amp; \\";
    Map<String, String> texts =
        Map.of("markup", markup + "\r\n\t数据 🧶", "control", markup + "\u001b[1m\u0001");
    for (String kind : List.of("markup", "control")) {
      Application application = application();
      String text = texts.get(kind);
      application.context.setApplicationName(text);
      application.context.setApplicationTags(Set.of(markup));
      application.submitUnmanaged().registered().finish(FinalApplicationStatus.FAILED, text);
      application.awaitEnd();
      String url = api("/apps/" + application.id);
      List<String> fields = List.of("name", "diagnostics", "applicationTags");
      JsonNode json = json(url).get("app");
      List<String> inJson = fields.stream().map(field -> json.get(field).asText()).toList();
      see(kind + " in JSON is unchanged", inJson.equals(List.of(text, text, markup)));
      try {
        JsonNode xml = Fields.xml(fetchXml(url)).get("app");
        see(kind + " in XML", fields.stream().map(field -> xml.get(field).get(0)).toList());
      } catch (SAXException malformed) {
        see(kind + " in XML", "not well-formed");
      }
    }
  }

  /** Spinnery reads and writes a list in batches. This list is longer than two of them. */
  @Case
  public void longList() throws Exception {
    var protocol = cluster.protocolFor("alice");
    Callable<Object> submit =
        () -> {
          var context =
              org.apache.hadoop.yarn.util.Records.newRecord(ApplicationSubmissionContext.class);
          var id = protocol.getNewApplication(GetNewApplicationRequest.newInstance());
          context.setApplicationId(id.getApplicationId());
          context.setApplicationType("many");
          context.setQueue("none");
          context.setUnmanagedAM(true);
          context.setAMContainerSpec(Records.launchContext());
          return protocol.submitApplication(SubmitApplicationRequest.newInstance(context));
        };
    var pool = Executors.newFixedThreadPool(8);
    for (Future<Object> submission : pool.invokeAll(Collections.nCopies(300, submit))) {
      submission.get();
    }
    pool.shutdown();
    String list = "/apps?applicationTypes=many&states=FAILED";
    await(
        api("/appstatistics?applicationTypes=many&states=FAILED"),
        "/appStatInfo/statItem/0/count",
        300);
    see("distinct", new HashSet<>(json(api(list)).findValuesAsText("id")).size());
    see("in XML", Fields.xml(fetchXml(api(list))).at("/apps/app").size());
    see("limited", json(api(list + "&limit=257")).at("/apps/app").size());
    see("none on any page", json(api(list + "&finalStatus=KILLED")));
  }

  @Case
  public void configuration() throws Exception {
    String node = "http://" + am().obtain().getNodeHttpAddress();
    for (String daemon : List.of(resourceManagerUrl(), node)) {
      String where = daemon.equals(node) ? "node " : "";
      for (String key : List.of("site.reference", "site.db.password", "site.db.url")) {
        String url = as("alice", daemon + "/conf?name=" + key);
        see(where + key, json(url));
        see(where + key + " in XML", Fields.xml(Browser.get(url).body()).at("/configuration"));
      }
      String all = as("alice", daemon + "/conf");
      see(
          where + "a default",
          json(all).findValuesAsText("key").contains("yarn.resourcemanager.am.max-attempts"));
      see(where + "the password shows", (json(all) + fetchXml(all)).contains("hunter2"));
      see(where + "no such key", Browser.get(all + "&name=none").statusCode());
    }
  }

  @Case
  public void logsOfRunningContainers() throws Exception {
    Application application = application();
    ApplicationMaster am = application.submit().awaitAm(1).registered();
    Task task = new Task(am, "echo hello >\"$LOG_DIRS/日志 1\"; echo up; sleep 600").start();
    task.awaitLine();
    application.await(YarnApplicationState.RUNNING);
    String container = logsOf(task).replaceAll("/logs/$", "");
    await(as("alice", container), "/container/state", "RUNNING");
    for (Log log : yarnLogs(application)) {
      if (log.isFromTheJob()) {
        see("yarn logs " + log.name(), log.container() + " " + log.start());
      }
    }
    see(
        "yarn logs -am",
        yarnLogs(application, "-am", "1").stream().map(Log::container).distinct().toList());
    String file = logsOf(task) + "%E6%97%A5%E5%BF%97%201";
    String whole = Browser.get(as("alice", file)).body();
    see("a file", whole.replaceAll("(Time:).*", "$1").replaceAll("={9,}", "==="));
    for (String size : List.of("2", "-3", "0", "99", "-99")) {
      String part = Browser.get(as("alice", file + "?size=" + size)).body();
      see("size " + size, part.replaceAll("(?s).*LogContents:\n|End of.*", "").replace("\n", "$"));
    }
    String older = file.replace("/containers/", "/containerlogs/").replace("/logs/", "/");
    see("by the older route", Browser.get(as("alice", older)).body().equals(whole));
    see("no such file", Browser.get(as("alice", logsOf(task) + "none")).statusCode());
    see("a file, to another user", Browser.get(as("eve", file)).statusCode());
    see("the list, to another user", Browser.get(as("eve", logsOf(task))).statusCode());
    see("the names, to another user", json(as("eve", container)).findValues("containerLogFiles"));
  }

  private static String logsOf(Task task) {
    String node = task.container.getNodeHttpAddress();
    return "http://" + node + "/ws/v1/node/containers/" + task.container.getId() + "/logs/";
  }

  @Case(spinneryOnly = true)
  public void logsStayInTheirDirectory() throws Exception {
    Path secret = Files.writeString(scratch.resolve("secret"), "hunter2");
    Task neighbour = task("echo hunter2 >$LOG_DIRS/own; echo up; sleep 600").start();
    neighbour.awaitLine();
    String links = "ln -s %1$s soft && ln %1$s hard && ln -s %2$s directory && mkfifo pipe";
    Task linker =
        task("cd $LOG_DIRS && " + links.formatted(secret, scratch) + " && echo up; sleep 600");
    linker.start().awaitLine();
    String swap = "mv $LOG_DIRS $LOG_DIRS.old && ln -s " + scratch + " $LOG_DIRS && echo up";
    Task swapper = task(swap + "; sleep 600").start();
    swapper.awaitLine();

    List<String> urls = new ArrayList<>(List.of(logsOf(swapper) + "secret"));
    String beside = "..%2F" + neighbour.container.getId() + "%2Fown";
    String absolute = secret.toString().replace("/", "%2F");
    for (String name : List.of("soft", "hard", "pipe", "directory%2Fsecret", beside, absolute)) {
      urls.add(logsOf(linker) + name);
    }
    List<String> answers = new ArrayList<>();
    for (String url : urls) {
      HttpResponse<String> reply = Browser.get(as("alice", url));
      answers.add(reply.statusCode() + (reply.body().contains("hunter2") ? " leaks" : ""));
    }
    see("escape attempts", answers);
    var listed = json(as("alice", logsOf(linker))).findValuesAsText("fileName");
    see(
        "listed",
        listed.stream().filter(Set.of("soft", "hard", "pipe", "stderr")::contains).toList());
    see(
        "listed through a linked directory",
        json(as("alice", logsOf(swapper))).findValues("fileName"));
    see("a file of its own", Browser.get(as("alice", logsOf(neighbour) + "own")).statusCode());
  }

  @Case
  public void yarnApiClient() throws Exception {
    var python =
        new ProcessBuilder("python3", cluster.suiteDirectory + "/client.py", resourceManagerUrl());
    python.environment().put("PYTHONPATH", System.getenv("COMPAT_YARN_API_CLIENT"));
    python.environment().put("no_proxy", "*");
    for (String line : run(python).lines().toList()) {
      see(line.split(": ", 2)[0], line.split(": ", 2)[1]);
    }
  }

  @Case(spinneryOnly = true)
  public void simulateReadsTheList() throws Exception {
    Application application = application();
    application.submitUnmanaged().registered().obtain();
    String list = api("/apps?name=" + application.context.getApplicationName());
    await(list, reply -> reply.at("/apps/app/0/vcoreSeconds").asInt() > 0);
    Files.writeString(scratch.resolve("apps.json"), Browser.get(list).body());
    String scenario =
        "nodes = [{ vcores = 8, memory-mb = 8192 }]\n"
            + "workload = { format = 'apps', file = 'apps.json' }\n";
    Path file = Files.writeString(scratch.resolve("replay.toml"), scenario);
    var simulate =
        new ProcessBuilder(System.getenv("COMPAT_SPINNERY"), "simulate", file.toString(), "--json");
    see("the queue that runs it", Fields.json(run(simulate)).at("/containers/0/queue"));
  }

  /** What a program prints. It must succeed. */
  private String run(ProcessBuilder program) throws Exception {
    Path output = scratch.resolve("output");
    Path errors = scratch.resolve("errors");
    Process process =
        program.redirectOutput(output.toFile()).redirectError(errors.toFile()).start();
    AutoCloseable end = process::destroyForcibly;
    closedAtEnd(end);
    if (process.waitFor() != 0) {
      throw new IllegalStateException(Files.readString(errors));
    }
    return Files.readString(output);
  }
}
