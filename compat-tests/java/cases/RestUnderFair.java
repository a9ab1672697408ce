package cases;

import harness.Application;
import harness.Case;
import harness.Records;
import java.util.List;
import org.apache.hadoop.shaded.com.fasterxml.jackson.databind.JsonNode;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import rest.RestSuite;

/** The REST API under the Fair Scheduler, and with the defaults: no access lists, no submission. */
public final class RestUnderFair extends RestSuite {
  @Case(alone = true)
  public void aBusyCluster() throws Exception {
    measuredNode("127.0.1.1", 8192, 8);
    long requestedAt = System.currentTimeMillis();
    Application working = application();
    working.context.setQueue("eng.etl");
    working.submitUnmanaged().registered().obtain(2, Records.ask(1, ResourceRequest.ANY, 1024, 2));
    measurements().expectHeld(working.id, Records.resource(2048, 2), requestedAt);
    application().submitUnmanaged().registered();
    // It is held back, so no ApplicationMaster is ever started on the simulated node.
    application().submit();
    await(api("/scheduler"), "/scheduler/schedulerInfo/rootQueue/demandResources/memory", 2176);
    await(
        api("/scheduler"),
        reply ->
            reply.findValues("fairResources").stream()
                .allMatch(share -> share.get("memory").asInt() > 0));
    await(api("/apps?states=RUNNING"), reply -> reply.at("/apps/app").size() == 2);
    holdContainers();
    for (String route : List.of("scheduler", "metrics", "apps")) {
      seeReply(route, api("/" + route));
    }
    JsonNode node = json(api("/nodes")).at("/nodes/node/0");
    see("utilization", node.get("resourceUtilization"));
    see("memUtilization", node.get("memUtilization"));
    see("cpuUtilization", node.get("cpuUtilization"));
    see("queue=eng.etl", json(api("/apps?queue=eng.etl")).findValuesAsText("id"));
    see("queue=none", json(api("/apps?queue=none")));
  }

  @Case
  public void withTheDefaults() throws Exception {
    Application application = application();
    application.context.setQueue("eng.etl");
    application.submitUnmanaged();
    seeChange("a new id", "POST", api("/apps/new-application"), null);
    String priority = api("/apps/" + application.id + "/priority");
    seeChange("a priority", "PUT", priority, "{\"priority\": 3}");
    int status = send("PUT", clusterUrl("/apps/" + application.id + "/state"), KILL).statusCode();
    see("a kill without a name", status / 100 == 2 ? "accepted" : status);
    String body = "{\"application-id\": \"" + application().id + "\", \"unmanaged-AM\": true}";
    seeChange("a submission", "POST", api("/apps"), body);
  }
}
