package cases;

import static org.apache.hadoop.yarn.api.records.LocalResourceType.FILE;
import static org.apache.hadoop.yarn.api.records.LocalResourceVisibility.APPLICATION;

import harness.Application;
import harness.ApplicationMaster;
import harness.Case;
import harness.ContainerSuite;
import harness.Records;
import harness.Wait;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.NodeState;

/**
 * A cluster with one of Apache's NodeManagers and one of Spinnery's. Each has room for one
 * container, so two containers use both.
 */
public final class Mixed extends ContainerSuite {
  /**
   * A script that prints the node's name, its implementation and a localized file. It finds the
   * implementation among its own ancestors.
   */
  private static final String DESCRIBE_NODE =
      """
      implementation=Spinnery
      for ((pid = $$; pid > 1; pid = $(sed -n 's/^PPid:\\s*//p' /proc/$pid/status))); do
        grep -qa nodemanager.NodeManager /proc/$pid/cmdline && implementation=Apache
      done
      echo "$(basename "${LOCAL_DIRS%%/local/*}") $implementation $(cat data)"
      """;

  @Case(alone = true)
  public void containersEndAndAreStopped() throws Exception {
    for (var node : oneOnEachNode("exit 3").entrySet()) {
      see(node.getKey(), node.getValue().awaitLine().split(" ")[1]);
      see("localized on " + node.getKey(), node.getValue().awaitLine().split(" ")[2]);
      see("exit on " + node.getKey(), node.getValue().awaitEnd().getExitStatus());
    }
    for (var node : oneOnEachNode("echo $$; exec sleep 600").entrySet()) {
      Task task = node.getValue();
      String output = Wait.until("its pid", task::output, text -> text.matches("(?s).*\n\\d+\n"));
      am().release(task.container.getId());
      see("released on " + node.getKey(), task.awaitEnd().getExitStatus());
      Wait.until("the process to end", () -> !isAlive(output.split("\n")[1]));
    }
    am().finish(FinalApplicationStatus.SUCCEEDED, "");
    for (String node : List.of("node1", "node2")) {
      Path files =
          cluster.root.resolve(
              node + "/local/usercache/alice/appcache/" + am().attempt.getApplicationId());
      Wait.until(node + " to clean up", () -> !Files.exists(files));
    }
  }

  @Case(alone = true)
  public void oneAmOnEachNode() throws Exception {
    List<Application> applications = List.of(application().submit(), application().submit());
    List<ApplicationMaster> ams = new ArrayList<>();
    for (Application application : applications) {
      ams.add(application.awaitAm(1).registered());
    }
    var nodes = cluster.client.getNodeReports(NodeState.RUNNING);
    see("on each node", nodes.stream().map(node -> Records.show(node.getUsed())).toList());
    for (int index = 0; index < 2; index++) {
      ams.get(index).finish(FinalApplicationStatus.SUCCEEDED, "");
      applications.get(index).exitAm(1, 0);
      see("end " + index, applications.get(index).awaitEnd().getFinalApplicationStatus());
    }
  }

  /** Both containers are granted before either starts, so that they are on different nodes. */
  private Map<String, Task> oneOnEachNode(String script) throws Exception {
    Path data = Files.writeString(Files.createTempFile(scratch, "data", ""), "wool");
    Map<String, Task> tasks = new TreeMap<>();
    for (Task task : List.of(task(DESCRIBE_NODE + script), task(DESCRIBE_NODE + script))) {
      task.with("data", resource(data, FILE, APPLICATION)).start();
      tasks.put(task.awaitLine().split(" ")[0], task);
    }
    return tasks;
  }
}
