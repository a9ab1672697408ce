package cases;

import harness.Application;
import harness.ApplicationMaster;
import harness.Case;
import harness.ContainerSuite;
import harness.Records;
import harness.SimulatedNode;
import harness.Wait;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.util.concurrent.Callable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.token.SecretManager.InvalidToken;
import org.apache.hadoop.thirdparty.protobuf.ByteString;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.apache.hadoop.yarn.proto.YarnSecurityTokenProtos.ContainerTokenIdentifierProto;
import org.apache.hadoop.yarn.util.ConverterUtils;

/**
 * The expiry of ApplicationMasters and nodes that stop heartbeating, and of containers that are
 * never launched. Each interval is ten seconds.
 */
public final class Liveness extends ContainerSuite {
  private static final int TWO_EXPIRIES_MS = 20_000;

  /** This case runs alone, so that no other case's container lands on its simulated node. */
  @Case(alone = true)
  public void silentNode() throws Exception {
    SimulatedNode node = node("127.0.1.1", 1024, 8);
    ResourceRequest rack = Records.ask(1, "/default-rack", 128, 1);
    ResourceRequest anywhere = Records.ask(1, "*", 128, 1);
    rack.setRelaxLocality(false);
    anywhere.setRelaxLocality(false);
    Container container =
        am().obtain(1, Records.ask(1, "127.0.1.1", 128, 1), rack, anywhere).get(0);
    node.run(container);
    node.heartbeat(0);
    node.stopHeartbeats();
    ContainerStatus end = am().awaitEnd(container.getId());
    see("its container", end.getExitStatus() + ", " + end.getDiagnostics());
    see("state", node.await(NodeState.LOST).getNodeState());
    am().heartbeatUntil(
            "the update of the node",
            () ->
                am().updatedNodes.stream()
                    .anyMatch(update -> update.getNodeState() == NodeState.LOST));
    see("lost nodes", cluster.client.getYarnClusterMetrics().getNumLostNodeManagers());
    see("a late heartbeat", node.heartbeat(0).getNodeAction());
    node.join();
    see("lost nodes once it is back", cluster.client.getNodeReports(NodeState.LOST).size());
  }

  @Case
  public void silentAmIsReplaced() throws Exception {
    Application application = application().submit();
    ApplicationMaster first = application.awaitAm(1).registered();
    String process = Files.readString(application.amFile(1, "pid"));
    see("next", application.awaitAm(2).attempt);
    seePhrases(
        "diagnostics",
        cluster.client.getApplicationAttemptReport(first.attempt).getDiagnostics(),
        "ApplicationMaster for attempt \\S+ timed out");
    seeOutcome("waiting for its process to end", () -> Wait.until("it", () -> !isAlive(process)));
  }

  @Case
  public void amThatNeverRegisters() throws Exception {
    Application application = application();
    application.submitUnmanaged();
    ApplicationReport report = application.awaitEnd();
    see("ended", report.getYarnApplicationState());
    seePhrases("diagnostics", report.getDiagnostics(), "timed out");
  }

  @Case
  public void amThatLingersAfterUnregistering() throws Exception {
    Application application = application().submit();
    application.awaitAm(1).registered().finish(FinalApplicationStatus.SUCCEEDED, "");
    String process = Files.readString(application.amFile(1, "pid"));
    seeOutcome("waiting for its process to end", () -> Wait.until("it", () -> !isAlive(process)));
    see("final status", application.awaitEnd().getFinalApplicationStatus());
  }

  @Case
  public void unlaunchedContainerExpires() throws Exception {
    Task late = task("true");
    ContainerStatus end = late.awaitEnd();
    see("end", end.getExitStatus() + ", " + end.getDiagnostics());
    seeOutcome("starting it with its expired token", late::start, "This token is expired");
  }

  @Case
  public void heartbeatsKeepEverythingAlive() throws Exception {
    String process = task("echo $$; exec sleep 600").start().awaitLine();
    for (int waited = 0; waited < TWO_EXPIRIES_MS; waited += 500) {
      Thread.sleep(500);
      am().heartbeat();
    }
    see("container runs", isAlive(process));
    see("containers ended", am().completed.size());
  }

  /** Keys roll every 31 seconds here, and a new one takes over 15 seconds later. */
  @Case
  public void keysRoll() throws Exception {
    ApplicationMaster am = am();
    Task first = task("true");
    first.run();
    var rolled =
        Wait.until("a new token", () -> am.heartbeat().getAMRMToken(), token -> token != null);
    ApplicationMaster renewed =
        new ApplicationMaster(
            cluster, am.attempt, ConverterUtils.convertFromYarn(rolled, (Text) null));
    renewed.responseId = am.responseId;
    seeOutcome("the new AM token", renewed::heartbeat);
    see("it is sent again", renewed.heartbeat().getAMRMToken() != null);

    // Registering twice changes nothing, and is refused in another way than a token is.
    Callable<Boolean> oldTokenIsRefused =
        () -> {
          renewed.heartbeat();
          Thread.sleep(500);
          try {
            return new ApplicationMaster(cluster, am.attempt, am.token).register() == null;
          } catch (YarnException alreadyRegistered) {
            return false;
          } catch (InvalidToken refused) {
            return true;
          }
        };
    see("the old one is refused at once", oldTokenIsRefused.call());
    seeOutcome("waiting for it to be refused", () -> Wait.until("that", oldTokenIsRefused));

    Task later =
        Wait.until(
            "a container signed with a new key",
            () -> pausedTask(renewed),
            task -> keyOf(task) != keyOf(first) && !renewed.nodeTokens.isEmpty());
    NodeId node = later.container.getNodeId();
    see("the node token is new", !renewed.nodeTokens.get(node).equals(am.nodeTokens.get(node)));
    see("that container", later.run());
  }

  private Task pausedTask(ApplicationMaster am) throws Exception {
    Thread.sleep(1000);
    return new Task(am, "echo runs");
  }

  private static int keyOf(Task task) {
    ByteString identifier = ByteString.copyFrom(task.container.getContainerToken().getIdentifier());
    try {
      return ContainerTokenIdentifierProto.parseFrom(identifier).getMasterKeyId();
    } catch (IOException damaged) {
      throw new UncheckedIOException(damaged);
    }
  }
}
