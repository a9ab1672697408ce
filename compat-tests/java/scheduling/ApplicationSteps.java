package scheduling;

import static harness.Records.launchContext;

import harness.Wait;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateRequest;
import org.apache.hadoop.yarn.api.protocolrecords.GetApplicationReportRequest;
import org.apache.hadoop.yarn.api.protocolrecords.GetNewApplicationRequest;
import org.apache.hadoop.yarn.api.protocolrecords.KillApplicationRequest;
import org.apache.hadoop.yarn.api.protocolrecords.MoveApplicationAcrossQueuesRequest;
import org.apache.hadoop.yarn.api.protocolrecords.SubmitApplicationRequest;
import org.apache.hadoop.yarn.api.protocolrecords.UpdateApplicationPriorityRequest;
import org.apache.hadoop.yarn.api.protocolrecords.UpdateApplicationTimeoutsRequest;
import org.apache.hadoop.yarn.api.records.ApplicationAccessType;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.ApplicationTimeoutType;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerUpdateType;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.api.records.UpdateContainerRequest;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import org.apache.hadoop.yarn.util.ConverterUtils;
import org.apache.hadoop.yarn.util.Records;
import org.apache.hadoop.yarn.util.Times;

/**
 * The steps that users and their ApplicationMasters (AMs) take. Each returns what is to be
 * recorded.
 */
final class ApplicationSteps {
  private static final Set<YarnApplicationState> UNDECIDED =
      Set.of(
          YarnApplicationState.NEW,
          YarnApplicationState.NEW_SAVING,
          YarnApplicationState.SUBMITTED);

  private final Testbed testbed;
  private int lastPriority;

  ApplicationSteps(Testbed testbed) {
    this.testbed = testbed;
  }

  /** An AM's request for containers of one size, by the options of {@code ask}. */
  private record Demand(int count, List<ResourceRequest> asks) {}

  private Demand demand(int count, Step step) {
    Resource size = step.size(1, 1);
    Priority priority = Priority.newInstance(++lastPriority);
    String label = step.option("label").orElse(null);
    String furthest = step.option("within").orElse("cluster");
    List<ResourceRequest> asks = new ArrayList<>();
    for (String place : step.list("prefers")) {
      boolean allowed = !place.startsWith("/") || !furthest.equals("host");
      asks.add(ResourceRequest.newInstance(priority, place, size, count, allowed));
    }
    asks.add(
        ResourceRequest.newInstance(
            priority, ResourceRequest.ANY, size, count, furthest.equals("cluster"), label));
    return new Demand(count, count == 0 ? List.of() : asks);
  }

  String submit(Step step) throws Exception {
    String user = step.option("user").orElse("ann");
    ApplicationSubmissionContext context = context(step);
    Demand demand = demand(step.option("wants", 0), step);
    boolean yields = step.option("when-warned").orElse("holds").equals("yields");
    List<Job> accepted = new ArrayList<>();
    testbed.jobs.put(step.word(1), accepted);
    if (user.contains("/")) {
      testbed.clients.reconnect(user);
    }
    Map<String, Integer> outcomes = new TreeMap<>();
    int copies = step.option("copies", 1);
    for (int copy = 0; copy < copies; copy++) {
      outcomes.merge(
          Scenario.outcome(() -> submitOne(testbed.clients.of(user), context, accepted)),
          1,
          Integer::sum);
    }
    for (Job job : accepted) {
      job.yields = yields;
      job.asked += demand.count();
      job.unsentAsks.addAll(demand.asks());
    }
    return copies == 1 ? String.join("", outcomes.keySet()) : outcomes.toString();
  }

  private static ApplicationSubmissionContext context(Step step) {
    ApplicationSubmissionContext context = Records.newRecord(ApplicationSubmissionContext.class);
    context.setApplicationName(step.word(1));
    context.setQueue(step.option("queue").orElse("default"));
    context.setMaxAppAttempts(1);
    int amGb = step.option("am-gb", 0);
    context.setUnmanagedAM(amGb == 0);
    context.setResource(Resource.newInstance(1024L * Math.max(1, amGb), 1));
    step.option("priority")
        .ifPresent(number -> context.setPriority(Priority.newInstance(Integer.parseInt(number))));
    step.option("lifetime")
        .ifPresent(
            seconds ->
                context.setApplicationTimeouts(
                    Map.of(ApplicationTimeoutType.LIFETIME, Long.valueOf(seconds))));
    Map<ApplicationAccessType, String> acls = new HashMap<>();
    // In a step, a slash stands for the space between an ACL's users and its groups.
    step.option("viewers")
        .ifPresent(acl -> acls.put(ApplicationAccessType.VIEW_APP, acl.replace('/', ' ')));
    step.option("modifiers")
        .ifPresent(acl -> acls.put(ApplicationAccessType.MODIFY_APP, acl.replace('/', ' ')));
    var launch = launchContext("true");
    launch.setApplicationACLs(acls);
    context.setAMContainerSpec(launch);
    return context;
  }

  private String submitOne(
      ApplicationClientProtocol owner, ApplicationSubmissionContext context, List<Job> accepted)
      throws Exception {
    context.setApplicationId(
        owner.getNewApplication(GetNewApplicationRequest.newInstance()).getApplicationId());
    owner.submitApplication(SubmitApplicationRequest.newInstance(context));
    testbed.catchUp();
    Job job = new Job(context.getApplicationId(), owner, !context.getUnmanagedAM());
    ApplicationReport report =
        Wait.until(
            "the acceptance or rejection of " + job.id,
            job::report,
            seen ->
                seen.getFinishTime() > 0
                    || !UNDECIDED.contains(seen.getYarnApplicationState())
                        && (job.managed || seen.getAMRMToken() != null));
    if (report.getFinishTime() > 0) {
      System.err.println(job.id + " ended: " + report.getDiagnostics());
      return "rejected, as " + job.report().getYarnApplicationState();
    }
    if (job.managed) {
      job.asked = 1;
    } else {
      testbed.register(job, ConverterUtils.convertFromYarn(report.getAMRMToken(), (Text) null));
    }
    accepted.add(job);
    return "accepted in " + report.getQueue();
  }

  String ask(Step step) throws Exception {
    Demand demand = demand(step.number(2), step);
    for (Job job : testbed.named(step.word(1))) {
      testbed.start(job.call(AllocateRequest.newBuilder().askList(demand.asks()).build()));
      job.asked += demand.count();
    }
    return "accepted";
  }

  /** The application's oldest containers, as many as the step says. */
  private List<Container> oldest(Job job, Step step) {
    return job.held.values().stream()
        .sorted(Comparator.comparing(Container::getId))
        .limit(step.number(2))
        .toList();
  }

  String complete(Step step) {
    oldest(only(step), step)
        .forEach(
            container -> testbed.nodes.get(container.getNodeId()).end(container.getId(), 0, ""));
    return null;
  }

  String resize(Step step) throws Exception {
    Job job = only(step);
    Resource size = step.size(1, 1);
    List<UpdateContainerRequest> updates = new ArrayList<>();
    for (Container container : oldest(job, step)) {
      boolean grows = size.getMemorySize() > container.getResource().getMemorySize();
      var kind =
          grows ? ContainerUpdateType.INCREASE_RESOURCE : ContainerUpdateType.DECREASE_RESOURCE;
      updates.add(
          UpdateContainerRequest.newInstance(
              container.getVersion(), container.getId(), kind, size, null));
    }
    job.resizeErrors.clear();
    testbed.start(job.call(AllocateRequest.newBuilder().updateRequests(updates).build()));
    return job.resizeErrors.isEmpty() ? "accepted" : "refused, " + Set.copyOf(job.resizeErrors);
  }

  String kill(Step step) throws Exception {
    List<Job> jobs = testbed.named(step.word(1));
    ApplicationClientProtocol caller = caller(step, jobs.get(0));
    for (Job job : jobs.subList(0, step.option("copies", jobs.size()))) {
      var request = KillApplicationRequest.newInstance(job.id);
      Wait.until("the kill", () -> caller.forceKillApplication(request).getIsKillCompleted());
      job.end();
    }
    return "accepted";
  }

  String move(Step step) throws Exception {
    Job job = only(step);
    caller(step, job)
        .moveApplicationAcrossQueues(
            MoveApplicationAcrossQueuesRequest.newInstance(job.id, step.word(2)));
    return "accepted in " + job.report().getQueue();
  }

  String prioritize(Step step) throws Exception {
    Job job = only(step);
    var request =
        UpdateApplicationPriorityRequest.newInstance(job.id, Priority.newInstance(step.number(2)));
    return "accepted, as "
        + caller(step, job).updateApplicationPriority(request).getApplicationPriority();
  }

  String expire(Step step) throws Exception {
    Job job = only(step);
    String time = Times.formatISO8601(System.currentTimeMillis() + 1000L * step.number(2));
    caller(step, job)
        .updateApplicationTimeouts(
            UpdateApplicationTimeoutsRequest.newInstance(
                job.id, Map.of(ApplicationTimeoutType.LIFETIME, time)));
    return "accepted";
  }

  /** A report for someone without the right to view it has no details. */
  String view(Step step) throws Exception {
    Job job = only(step);
    var usage =
        caller(step, job)
            .getApplicationReport(GetApplicationReportRequest.newInstance(job.id))
            .getApplicationReport()
            .getApplicationResourceUsageReport();
    return usage.getNumUsedContainers() < 0 ? "hidden" : "shown";
  }

  private Job only(Step step) {
    return testbed.named(step.word(1)).get(0);
  }

  private ApplicationClientProtocol caller(Step step, Job job) {
    return step.option("as").map(testbed.clients::of).orElse(job.owner);
  }
}
