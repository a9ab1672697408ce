package opportunistic;

import static harness.Records.changeTo;
import static harness.Records.opportunisticAsk;
import static org.apache.hadoop.yarn.api.records.ExecutionType.GUARANTEED;

import harness.Application;
import harness.ApplicationMaster;
import harness.Case;
import harness.ContainerSuite;
import java.net.InetSocketAddress;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/**
 * Distributed scheduling: the ApplicationMaster calls a proxy in Apache's NodeManager, which grants
 * opportunistic containers by itself, on the nodes that the ResourceManager offers.
 */
public final class Distributed extends ContainerSuite {
  @Case(alone = true)
  public void theProxyGrantsOpportunisticContainers() throws Exception {
    Application application = application().submit();
    InetSocketAddress proxy =
        cluster.configuration.getSocketAddr(YarnConfiguration.AMRM_PROXY_ADDRESS, null, 0);
    var token = application.awaitAm(1).token;
    var am = new ApplicationMaster(cluster, application.attempt(1), token, proxy).registered();
    see("guaranteed", new Task(am, "echo wool").run());

    Container container = am.obtain(1, opportunisticAsk(1, 1)).get(0);
    see("granted", container.getExecutionType());
    see("report", cluster.client.getContainerReport(container.getId()).getExecutionType());
    // A container that the ResourceManager did not know would be stopped within a heartbeat.
    Task task = new Task(am, container, "sleep 2; echo silk");
    see("opportunistic", task.run());

    Container second = am.obtain(1, opportunisticAsk(2, 1)).get(0);
    new Task(am, second, "echo started; exec sleep 600").start().awaitLine();
    var promoted = am.obtainUpdate(changeTo(GUARANTEED, second)).getContainer();
    see("promoted", promoted.getExecutionType());

    am.finish(FinalApplicationStatus.SUCCEEDED, "");
    application.exitAm(1, 0);
    see("end", application.awaitEnd().getFinalApplicationStatus());
  }
}
