package cases;

import static harness.Records.ask;
import static harness.Records.show;
import static java.util.stream.Collectors.counting;
import static java.util.stream.Collectors.groupingBy;

import harness.ApplicationMaster;
import harness.Case;
import harness.Suite;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateRequest;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.api.records.ResourceBlacklistRequest;
import org.apache.hadoop.yarn.api.records.ResourceRequest;

/** Where containers land, among simulated nodes in two racks. */
public final class Placement extends Suite {
  private static final String EAST_1 = "127.0.1.1";
  private static final String EAST_2 = "127.0.1.2";
  private static final String WEST_1 = "127.0.2.1";
  private static final String WEST_2 = "127.0.2.2";
  private static final List<String> WEST = List.of(WEST_1, WEST_2);

  /** How long to wait to show that nothing more is granted. It spans many heartbeats. */
  private static final int QUIET_MS = 1500;

  private ApplicationMaster amOnFourNodes() throws Exception {
    for (String host : List.of(EAST_1, EAST_2, WEST_1, WEST_2)) {
      node(host, 4096, 8);
    }
    return application().submitUnmanaged().registered();
  }

  private static ResourceRequest strict(ResourceRequest ask) {
    ask.setRelaxLocality(false);
    return ask;
  }

  private static Map<String, Long> byHost(List<Container> containers) {
    return containers.stream()
        .collect(
            groupingBy(container -> container.getNodeId().getHost(), TreeMap::new, counting()));
  }

  private static int grantedAfterAWhile(ApplicationMaster am) throws Exception {
    Thread.sleep(QUIET_MS);
    am.heartbeat();
    return am.granted.size();
  }

  private static void blacklist(ApplicationMaster am, List<String> added, List<String> removed)
      throws Exception {
    var change = ResourceBlacklistRequest.newInstance(added, removed);
    am.allocate(AllocateRequest.newBuilder().resourceBlacklistRequest(change).build());
  }

  @Case(alone = true)
  public void racksComeFromTheTable() throws Exception {
    amOnFourNodes();
    node("127.0.3.1", 1024, 1);
    Map<String, String> racks = new TreeMap<>();
    cluster
        .client
        .getNodeReports(NodeState.RUNNING)
        .forEach(node -> racks.put(node.getNodeId().getHost(), node.getRackName()));
    see("racks", racks);
  }

  @Case(alone = true)
  public void strictNodeRequest() throws Exception {
    ApplicationMaster am = amOnFourNodes();
    am.obtain(
        4, ask(1, WEST_2, 1024, 6), strict(ask(1, "/west", 1024, 6)), strict(ask(1, "*", 1024, 6)));
    see("granted of 6, when 4 fit the node", grantedAfterAWhile(am));
    see("hosts", byHost(am.granted));
  }

  @Case(alone = true)
  public void strictRackRequest() throws Exception {
    ApplicationMaster am = amOnFourNodes();
    am.obtain(8, ask(1, "/east", 1024, 10), strict(ask(1, "*", 1024, 10)));
    see("granted of 10, when 8 fit the rack", grantedAfterAWhile(am));
    see("hosts", byHost(am.granted));
  }

  @Case(alone = true)
  public void preferredRackWithRoom() throws Exception {
    ApplicationMaster am = amOnFourNodes();
    List<Container> granted = am.obtain(2, ask(1, "/west", 1024, 2), ask(1, "*", 1024, 2));
    see(
        "in the west",
        granted.stream().filter(got -> WEST.contains(got.getNodeId().getHost())).count());
  }

  @Case(alone = true)
  public void preferenceRelaxesWhenTheNodeIsFull() throws Exception {
    ApplicationMaster am = amOnFourNodes();
    am.obtain(14, ask(1, WEST_1, 1024, 14), ask(1, "/west", 1024, 14), ask(1, "*", 1024, 14));
    see("granted", grantedAfterAWhile(am));
    see("on the preferred node", byHost(am.granted).get(WEST_1));
  }

  @Case(alone = true)
  public void blacklistedHostsAndRacks() throws Exception {
    ApplicationMaster am = amOnFourNodes();
    blacklist(am, List.of("/east", WEST_1), List.of());
    am.obtain(4, ask(1, "*", 1024, 8));
    see("granted of 8, with one node left", grantedAfterAWhile(am));
    see("hosts", byHost(am.granted));
    blacklist(am, List.of(), List.of(WEST_1));
    am.heartbeatUntil("the rest", () -> am.granted.size() == 8);
    see("hosts, after one is taken off the list", byHost(am.granted));
    seeOutcome(
        "blacklisting *",
        () -> blacklist(am, List.of("*"), List.of()),
        "Cannot add \\* to the blacklist");
  }

  @Case(alone = true)
  public void anAskReplacesTheEarlierCount() throws Exception {
    ApplicationMaster am = application().submitUnmanaged().registered();
    am.ask(ask(1, "*", 1024, 5), ask(2, "*", 1024, 3));
    am.ask(ask(1, "*", 1024, 2), ask(2, "*", 1024, 0));
    node(EAST_1, 8192, 8);
    am.heartbeatUntil("two containers", () -> am.granted.size() >= 2);
    see("granted", grantedAfterAWhile(am));
    see("priorities", am.granted.stream().map(Container::getPriority).toList());
  }

  @Case(alone = true)
  public void lowerPriorityNumbersComeFirst() throws Exception {
    ApplicationMaster am = application().submitUnmanaged().registered();
    am.ask(ask(20, "*", 1024, 4), ask(10, "*", 1024, 3));
    node(EAST_1, 4096, 8);
    am.heartbeatUntil("a full node", () -> am.granted.size() >= 4);
    see(
        "priorities",
        am.granted.stream().map(got -> got.getPriority().getPriority()).sorted().toList());
  }

  @Case(alone = true)
  public void releaseMakesRoom() throws Exception {
    node(EAST_1, 4096, 8);
    ApplicationMaster am = application().submitUnmanaged().registered();
    List<Container> first = am.obtain(2, ask(1, "*", 2048, 3));
    see("granted of 3, when 2 fit", grantedAfterAWhile(am));
    see("headroom", am.heartbeat().getAvailableResources().getMemorySize());
    am.release(first.get(0).getId());
    am.heartbeatUntil("the third", () -> am.granted.size() == 3);
    see("the third", show(am.granted.get(2).getResource()));
  }
}
