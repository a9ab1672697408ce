package cases;

import harness.Browser;
import harness.Case;
import harness.ContainerSuite;
import harness.Records;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.shaded.com.fasterxml.jackson.databind.JsonNode;
import org.apache.hadoop.shaded.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.hadoop.yarn.api.records.ResourceRequest;

/**
 * Checks of the metrics, the alert rules and the dashboard's queries by Prometheus's {@code
 * promtool}.
 */
public final class Promtool extends ContainerSuite {
  @Case(spinneryOnly = true)
  public void metrics() throws Exception {
    var application = application();
    application.context.setQueue("集\"群\\");
    Task task = new Task(application.submitUnmanaged().registered(), "true");
    task.run();
    task.am.ask(Records.ask(1, ResourceRequest.ANY, 8192, 3));
    String resourceManager = cluster.configuration.get("yarn.resourcemanager.webapp.address");
    String node = task.container.getNodeHttpAddress();
    for (String daemon : List.of(resourceManager, node)) {
      String scrape = Browser.get("http://" + daemon + "/prom").body();
      Path file = Files.writeString(scratch.resolve("scrape"), scrape);
      String name = daemon.equals(resourceManager) ? "resourcemanager" : "nodemanager";
      see(name, promtool(file, "check", "metrics"));
      see(name + " names the queue", scrape.contains("queue=\"root.集\\\"群\\\\\""));
    }
  }

  @Case(spinneryOnly = true)
  public void alerts() throws Exception {
    see("check", promtool(null, "check", "rules", shipped("alerts.yml").toString()));
    see("test", promtool(null, "test", "rules", cluster.suiteDirectory + "/alerts-test.yml"));
  }

  @Case(spinneryOnly = true)
  public void dashboard() throws Exception {
    ObjectMapper json = new ObjectMapper();
    var rules = json.createArrayNode();
    for (JsonNode query : json.readTree(shipped("dashboard.json").toFile()).findValues("expr")) {
      String expression = query.asText().replace("$__rate_interval", "1m");
      rules.addObject().put("record", "query:" + rules.size()).put("expr", expression);
    }
    String groups = "{\"groups\": [{\"name\": \"dashboard\", \"rules\": " + rules + "}]}";
    Path file = Files.writeString(scratch.resolve("queries.yml"), groups);
    see("has queries", !rules.isEmpty());
    see("check", promtool(null, "check", "rules", file.toString()));
  }

  private Path shipped(String name) {
    return cluster.suiteDirectory.resolve("../../../../packaging/monitoring").resolve(name);
  }

  private static String promtool(Path input, String... arguments) throws Exception {
    List<String> command = new ArrayList<>(List.of(arguments));
    command.add(0, System.getenv("PROMTOOL"));
    ProcessBuilder tool = new ProcessBuilder(command).redirectErrorStream(true);
    Process running = (input == null ? tool : tool.redirectInput(input.toFile())).start();
    String output = new String(running.getInputStream().readAllBytes());
    return running.waitFor() == 0 ? "accepted" : output;
  }
}
