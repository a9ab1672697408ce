package scheduling;

import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.NodeLabel;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocol;
import org.apache.hadoop.yarn.server.api.protocolrecords.AddToClusterNodeLabelsRequest;
import org.apache.hadoop.yarn.server.api.protocolrecords.RefreshAdminAclsRequest;
import org.apache.hadoop.yarn.server.api.protocolrecords.RefreshClusterMaxPriorityRequest;
import org.apache.hadoop.yarn.server.api.protocolrecords.RefreshQueuesRequest;
import org.apache.hadoop.yarn.server.api.protocolrecords.RefreshSuperUserGroupsConfigurationRequest;
import org.apache.hadoop.yarn.server.api.protocolrecords.RefreshUserToGroupsMappingsRequest;
import org.apache.hadoop.yarn.server.api.protocolrecords.RemoveFromClusterNodeLabelsRequest;
import org.apache.hadoop.yarn.server.api.protocolrecords.ReplaceLabelsOnNodeRequest;

/** The steps that administrators take. Each returns what is to be recorded, or null. */
final class ClusterSteps {
  private final Testbed testbed;

  ClusterSteps(Testbed testbed) {
    this.testbed = testbed;
  }

  /**
   * Nodes join one by one, and each is filled before the next comes: Spinnery does not wait for a
   * heartbeat, so only then do both schedulers see the same events. Hosts are 127.0.RACK.N.
   */
  String addNodes(Step step) throws Exception {
    Resource capacity = step.size(25, 100);
    String prefix = "127.0." + step.option("rack", 1) + ".";
    Optional<String> label = step.option("label");
    boolean launching = step.words.contains("launching");
    for (int added = 0; added < step.number(1); added++) {
      if (launching) {
        testbed.addLaunchingNode(capacity);
      } else {
        long number =
            1
                + testbed.nodes.keySet().stream()
                    .filter(id -> id.getHost().startsWith(prefix))
                    .count();
        if (label.isPresent()) {
          label(testbed.clients.admin(Clients.OPERATOR), prefix + number, Set.of(label.get()));
        }
        testbed.addNode(NodeId.newInstance(prefix + number, 8041), capacity);
      }
      testbed.drain();
    }
    return null;
  }

  String heartbeats(Step step) throws Exception {
    switch (step.word(1)) {
      case "off" -> testbed.nodesHeartbeat = false;
      case "on" -> testbed.nodesHeartbeat = true;
      case "once" -> testbed.heartbeatNodes();
      default -> throw new IllegalArgumentException(step.label);
    }
    return null;
  }

  String refresh(Step step) throws Exception {
    var admin = admin(step);
    switch (step.word(1)) {
      case "queues" -> admin.refreshQueues(RefreshQueuesRequest.newInstance());
      case "admins" -> admin.refreshAdminAcls(RefreshAdminAclsRequest.newInstance());
      case "groups" ->
          admin.refreshUserToGroupsMappings(RefreshUserToGroupsMappingsRequest.newInstance());
      case "maximum-priority" ->
          admin.refreshClusterMaxPriority(RefreshClusterMaxPriorityRequest.newInstance());
      case "proxy-users" ->
          admin.refreshSuperUserGroupsConfiguration(
              RefreshSuperUserGroupsConfigurationRequest.newInstance());
      default -> throw new IllegalArgumentException(step.label);
    }
    return "accepted";
  }

  String groups(Step step) throws Exception {
    return List.of(admin(step).getGroupsForUser(step.word(1))).toString();
  }

  String addLabel(Step step) throws Exception {
    boolean exclusive = Boolean.parseBoolean(step.option("exclusive").orElse("true"));
    var label = NodeLabel.newInstance(step.word(1), exclusive);
    admin(step).addToClusterNodeLabels(AddToClusterNodeLabelsRequest.newInstance(List.of(label)));
    return "accepted";
  }

  String removeLabel(Step step) throws Exception {
    admin(step)
        .removeFromClusterNodeLabels(
            RemoveFromClusterNodeLabelsRequest.newInstance(Set.of(step.word(1))));
    return "accepted";
  }

  String labelHost(Step step) throws Exception {
    label(admin(step), step.word(1), Set.copyOf(step.words.subList(2, step.words.size())));
    return "accepted";
  }

  private static void label(
      ResourceManagerAdministrationProtocol admin, String host, Set<String> labels)
      throws Exception {
    admin.replaceLabelsOnNode(
        ReplaceLabelsOnNodeRequest.newInstance(Map.of(NodeId.newInstance(host, 0), labels)));
  }

  private ResourceManagerAdministrationProtocol admin(Step step) {
    return testbed.clients.admin(step.option("as").orElse(Clients.OPERATOR));
  }
}
