package rest;

import harness.Application;
import harness.ApplicationMaster;
import harness.Records;
import harness.SimulatedNode;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import org.apache.hadoop.shaded.com.fasterxml.jackson.databind.JsonNode;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.NodeLabel;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocol;
import org.apache.hadoop.yarn.server.api.protocolrecords.AddToClusterNodeLabelsRequest;
import org.apache.hadoop.yarn.server.api.protocolrecords.ReplaceLabelsOnNodeRequest;

/**
 * Builds a cluster with applications and nodes in each state, and records all that REST shows of
 * it.
 */
public abstract class BusyCluster extends RestSuite {
  /** The maximum lifetime of the queue etl in the suite's capacity-scheduler.xml. */
  private static final Duration LIFETIME = Duration.ofDays(1);

  private Application finished;
  private Application failed;
  private Application running;
  private Application waiting;
  private Task task;

  protected final void seeBusyCluster() throws Exception {
    for (String route : List.of("/apps", "/get-node-labels", "/get-node-to-labels")) {
      seeReply("empty " + route, api(route));
    }
    addNodes();
    addApplications();
    seeApplications();
    seeFilters();
    for (String route :
        List.of(
            "/info",
            "/userinfo",
            "/metrics",
            "/scheduler",
            "/nodes",
            "/appstatistics",
            "/appstatistics?states=running,killed&applicationTypes=Yarn",
            "/get-node-labels",
            "/label-mappings",
            "/label-mappings?labels=ssd",
            "/get-node-to-labels",
            "/get-rm-node-labels")) {
      seeReply(route.substring(1), api(route));
    }
    see("scheduler has health", json(api("/scheduler")).findValue("health") != null);
    seeReply("labels of a node", api("/nodes/127.0.1.1:8041/get-labels"));
    see("one node", json(api("/nodes/127.0.1.2:8041")).at("/node/state"));
    see("some nodes", json(api("/nodes?states=unhealthy,LOST")).findValuesAsText("id"));
    seeNodeManager();
    seeWrongUnits();
  }

  private void seeWrongUnits() throws Exception {
    seeMissedUnitErrors(
        "wrong units that an application's ranges allow",
        api("/apps/" + running.id),
        "memorySeconds",
        "vcoreSeconds",
        "elapsedTime",
        "remainingTimeInSeconds");
    seeMissedUnitErrors(
        "wrong units that a node's ranges allow",
        api("/nodes/" + task.container.getNodeId()),
        "nodePhysicalMemoryMB",
        "nodeVirtualMemoryMB",
        "aggregatedContainersPhysicalMemoryMB",
        "aggregatedContainersVirtualMemoryMB",
        "containersCPUUsage");
  }

  private void addNodes() throws Exception {
    var admin =
        cluster.connect(
            ResourceManagerAdministrationProtocol.class, cluster.address("admin.address"), "ops");
    admin.addToClusterNodeLabels(
        AddToClusterNodeLabelsRequest.newInstance(
            List.of(NodeLabel.newInstance("gpu", true), NodeLabel.newInstance("ssd", false))));
    admin.replaceLabelsOnNode(
        ReplaceLabelsOnNodeRequest.newInstance(
            Map.of(NodeId.newInstance("127.0.1.1", 0), Set.of("gpu"))));
    measuredNode("127.0.1.1", 4096, 4);
    SimulatedNode departed = node("127.0.1.2", 1024, 1);
    departed.unregister();
    departed.await(NodeState.SHUTDOWN);
    SimulatedNode unhealthy = node("127.0.1.3", 1024, 1);
    unhealthy.setHealth(false, "ERROR fan");
    unhealthy.await(NodeState.UNHEALTHY);
    await(api("/metrics"), "/clusterMetrics/totalMB", 16384);
  }

  private void addApplications() throws Exception {
    long start = System.currentTimeMillis();
    finished = application();
    finished.context.setApplicationType("SPARK");
    finished.context.setApplicationName("done");
    finished.submitUnmanaged().registered().finish(FinalApplicationStatus.SUCCEEDED, "all done");
    finished.await(YarnApplicationState.FINISHED);

    failed = application();
    failed.context.setAMContainerSpec(Records.launchContext("exit 3"));
    failed.submit().awaitEnd();
    measurements().expectReleased(failed.id, failed.context.getResource(), start);

    Application bobs = applicationOf("bob");
    bobs.context.setUnmanagedAM(true);
    bobs.submit().await(YarnApplicationState.ACCEPTED);
    // The next one must start in a later millisecond.
    await(
        as("bob", clusterUrl("/apps/" + bobs.id)),
        reply -> reply.at("/app/elapsedTime").asInt() > 1);
    bobs.kill();

    long requestedAt = System.currentTimeMillis();
    running = application();
    running.context.setQueue("etl");
    running.context.setApplicationTags(new TreeSet<>(Set.of("b", "nightly")));
    ApplicationMaster am = running.submit().awaitAm(1).registered();
    task = new Task(am, "echo up; while :; do :; done").start();
    task.awaitLine();
    task.awaitReported();
    Resource both = Records.resource(256, 2);
    measurements().expectHeld(running.id, both, requestedAt);
    measurements().expectBusyNode(both);
    am.ask(Records.ask(7, ResourceRequest.ANY, 8192, 1));
    running.await(YarnApplicationState.RUNNING);

    waiting = application();
    waiting.context.setQueue("etl");
    waiting.context.setResource(Records.resource(8192, 1));
    waiting.submit().await(YarnApplicationState.ACCEPTED);
    measurements()
        .expectExpiry(
            requestedAt + LIFETIME.toMillis() - 1000,
            System.currentTimeMillis() + LIFETIME.toMillis() + 1000);
    holdContainers();
    await(
        api("/nodes/" + task.container.getNodeId()),
        reply -> reply.findValue("containersCPUUsage").asDouble() > 0);
    see("ids", List.of(finished.id, failed.id, bobs.id, running.id, waiting.id));
    await(
        api("/metrics"),
        reply ->
            reply.at("/clusterMetrics/containersPending").asInt() == 2
                && reply.at("/clusterMetrics/containersAllocated").asInt() == 2
                && reply.at("/clusterMetrics/appsFailed").asInt() == 1
                && reply.at("/clusterMetrics/appsKilled").asInt() == 1);
  }

  private void seeApplications() throws Exception {
    String own = "/apps/" + running.id;
    String attempt = own + "/appattempts/" + running.attempt(1);
    seeReply("apps", api("/apps"));
    var unselected = new TreeSet<String>();
    json(api(own)).get("app").fieldNames().forEachRemaining(unselected::add);
    json(api(own + "?deSelects=resourceRequests,timeouts,amNodeLabelExpression,resourceInfo"))
        .get("app")
        .fieldNames()
        .forEachRemaining(unselected::remove);
    see("deSelects", unselected);
    for (String part : List.of("state", "queue", "priority", "timeouts", "timeouts/LIFETIME")) {
      seeReply(part, api(own + "/" + part));
    }
    seeReply("attempts", api("/apps/" + failed.id + "/appattempts"));
    seeReply("unplaced attempts", api("/apps/" + waiting.id + "/appattempts"));
    long requestedAt = System.currentTimeMillis();
    JsonNode inXml = measurements().check(Fields.xml(fetchXml(api(attempt))), requestedAt);
    see("one attempt in XML", Fields.table(inXml));
    seeReply("containers", api(attempt + "/containers"));
    String container = attempt + "/containers/" + task.container.getId();
    see("one container", json(api(container)).at("/container/containerId"));
    seeReply(
        "no containers",
        api("/apps/" + failed.id + "/appattempts/" + failed.attempt(1) + "/containers"));
  }

  private void seeFilters() throws Exception {
    long start = running.report().getStartTime();
    long end = finished.report().getFinishTime();
    Map<String, String> filters =
        Map.of(
            "started since", "startedTimeBegin=" + start,
            "started before", "startedTimeEnd=" + (start - 1),
            "finished by", "finishedTimeBegin=1&finishedTimeEnd=" + end);
    for (String label : new TreeSet<>(filters.keySet())) {
      seeSelected(label, filters.get(label));
    }
    for (String filter :
        List.of(
            "state=running",
            "states=FAILED,killed&states=ACCEPTED",
            "finalStatus=SUCCEEDED",
            "user=bob",
            "queue=default",
            "queue=root.eng.etl",
            "queue=eng",
            "applicationTypes=spark,FLINK",
            "applicationTags=Nightly,weekly",
            "name=done",
            "user=alice&queue=etl&states=ACCEPTED")) {
      seeSelected(filter, filter);
    }
    see("limit=2", json(api("/apps?limit=2")).at("/apps/app").size());
  }

  private void seeSelected(String label, String filter) throws Exception {
    see(label, new TreeSet<>(json(api("/apps/?" + filter)).findValuesAsText("id")));
  }

  private void seeNodeManager() throws Exception {
    String node = "http://" + task.container.getNodeHttpAddress() + "/ws/v1/node";
    seeReply("node", as("alice", node + "/info"));
    String applications = as("alice", node + "/apps?state=RUNNING&user=alice");
    String containers = as("alice", node + "/containers");
    task.am.heartbeatUntil(
        "the node to forget what has ended",
        () ->
            json(applications).at("/apps/app").size() == 1
                && json(applications).at("/apps/app/0/containerids").size() == 2
                && json(containers)
                    .findValuesAsText("state")
                    .equals(List.of("RUNNING", "RUNNING")));
    seeReply("node's apps", applications);
    see("node's app", json(as("alice", node + "/apps/" + running.id)).at("/app/id"));
    seeReply("node's containers", containers);
    String container = node + "/containers/" + task.container.getId();
    see("node's container", json(as("alice", container)).at("/container/id"));
    seeReply("logs", as("alice", container + "/logs"));
  }
}
