"""Takes an application through its life with yarn-api-client, and prints what it sees."""

import json
import sys
import time

from yarn_api_client import NodeManager, ResourceManager
from yarn_api_client.auth import SimpleAuth


def see(label, call):
    try:
        print(f"{label}: {call()}")
    except json.JSONDecodeError:
        print(f"{label}: not JSON")


def until(probe):
    """Polls without a deadline, since the case has a timeout of its own."""
    while not (value := probe()):
        time.sleep(0.1)
    return value


rm = ResourceManager([sys.argv[1]], timeout=90, auth=SimpleAuth("alice"))
see("state", lambda: rm.cluster_information().data["clusterInfo"]["haState"])
see("active nodes", lambda: rm.cluster_metrics().data["clusterMetrics"]["activeNodes"])
queue = rm.cluster_scheduler_queue("etl")
see("queue", lambda: (queue["queuePath"], queue["absoluteCapacity"]))
partition = rm.cluster_queue_partition(queue, "")
see("has room", lambda: rm.cluster_scheduler_queue_availability(partition, 90))

app = rm.cluster_new_application().data["application-id"]
rm.cluster_submit_application(
    {
        "application-id": app,
        "application-name": "from Python",
        "application-type": "python",
        "am-container-spec": {"commands": {"command": "sleep 600"}},
        "resource": {"memory": 128, "vCores": 1},
    }
)
until(lambda: rm.cluster_application(app).data["app"]["launchTime"])
mine = {"application_types": ["python"], "states": ["ACCEPTED"]}
listed = rm.cluster_applications(**mine).data["apps"]["app"]
see("listed", lambda: [(it["id"], it["user"], it["name"]) for it in listed])
see("counted", lambda: rm.cluster_application_statistics(**mine).data)
attempt = rm.cluster_application_attempts(app).data["appAttempts"]["appAttempt"][0]
ids = app, attempt["appAttemptId"]
see("attempt", lambda: list(rm.cluster_application_attempt_info(*ids).data))
containers = rm.cluster_application_attempt_containers(*ids).data["container"]
see("containers", lambda: [it["containerId"] for it in containers])
host = rm.cluster_node(attempt["nodeId"]).data["node"]
see("node", lambda: host["state"])
running = rm.cluster_nodes(states=["RUNNING"]).data["nodes"]["node"]
see("nodes", lambda: [it["id"] for it in running])

nm = NodeManager(host["nodeHTTPAddress"], timeout=90, auth=SimpleAuth("alice"))
see("healthy", lambda: nm.node_information().data["nodeInfo"]["nodeHealthy"])
see("on the node", lambda: nm.node_application(app).data["app"]["user"])
container = attempt["containerId"]
until(lambda: nm.node_container(container).data["container"]["state"] == "RUNNING")
there = nm.node_containers().data["containers"]["container"]
see("among its containers", lambda: container in [it["id"] for it in there])

see("move", lambda: rm.cluster_change_application_queue(app, "adhoc").data)
see("moved", lambda: rm.cluster_get_application_queue(app).data)
see("prioritize", lambda: rm.cluster_change_application_priority(app, 4).data)
see("priority", lambda: rm.cluster_get_application_priority(app).data)
see("timeouts", lambda: rm.cluster_application_timeouts(app).data)
rm.cluster_update_application_timeout(app, "LIFETIME", "2090-01-01T00:00:00.000+0000")
timeout = rm.cluster_application_timeout(app, "LIFETIME").data["timeout"]
see("timeout", lambda: timeout["remainingTimeInSeconds"] > 1e9)
until(lambda: rm.cluster_application_kill(app).data["state"] == "KILLED")
see("killed", lambda: rm.cluster_application_state(app).data)
