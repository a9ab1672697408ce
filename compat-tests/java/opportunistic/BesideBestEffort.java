package opportunistic;

import harness.ApplicationMaster;
import harness.Case;
import java.util.Set;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.server.utils.BuilderUtils;

/** The same cases, and one of a best-effort container, which needs both of Spinnery's daemons. */
public final class BesideBestEffort extends OnNodes {
  @Case(alone = true, spinneryOnly = true)
  public void bestEffortOneLooksGuaranteedToItsAm() throws Exception {
    var application = application();
    application.context.setApplicationTags(Set.of("spinnery.tier=best-effort"));
    ApplicationMaster lowered = application.submitUnmanaged().registered();
    Task task = running(new Task(lowered, waiting()));
    var token = BuilderUtils.newContainerTokenIdentifier(task.container.getContainerToken());
    see("in its token", token.getExecutionType());
    see("in the grant", task.container.getExecutionType());
    see("on the node", statusOf(task).getExecutionType());
    var report = cluster.client.getContainerReport(task.container.getId());
    see("in its report", report.getExecutionType());

    Task first = running(task(waiting()));
    Task second = running(task(waiting()));
    ContainerStatus end = task.awaitEnd();
    see("evicted with", end.getExitStatus());
    see("in its final status", end.getExecutionType());
    see("guaranteed ones", letEnd(first) + ", " + letEnd(second));
  }
}
