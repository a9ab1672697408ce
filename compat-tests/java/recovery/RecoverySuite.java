package recovery;

import harness.Application;
import harness.Cluster;
import harness.Records;
import harness.Suite;
import harness.Wait;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.Random;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.hadoop.yarn.api.protocolrecords.SubmitApplicationRequest;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import recovery.RetryingAm.Worker;

/** The base of the cases about outages, with the two workloads that they run through one. */
public abstract class RecoverySuite extends Suite {
  private static final int SUBMITTERS = 4;

  protected final Deployment deployment() throws Exception {
    return closedAtEnd(new Deployment(cluster, scratch));
  }

  /** Runs a job with three workers through an outage, from {@code down} until {@code up}. */
  protected final void runThrough(Action down, Action up) throws Exception {
    Application killed = application().submit();
    killed.kill();
    Application application = application();
    application.context.setMaxAppAttempts(1);
    RetryingAm am = new RetryingAm(cluster, application.submit(), scratch);
    Worker ending = am.startWorker();
    Worker staying = am.startWorker();
    Worker released = am.startWorker();

    down.run();
    ending.exit(7);
    Wait.until("the worker's end", () -> !ending.isAlive());
    am.release(released);
    up.run();

    see("exit status of the worker that ended meanwhile", am.awaitExitStatus(ending));
    see("of the one released meanwhile", am.awaitExitStatus(released));
    Wait.until("that one to be stopped", () -> !released.isAlive());
    see("the third runs on", staying.isAlive());
    Worker later = am.startWorker();
    see("a new container has a later epoch", epochOf(later) > epochOf(staying));
    see("containers", cluster.client.getContainers(application.attempt(1)).size());
    staying.exit(0);
    see("exit status of the third", am.awaitExitStatus(staying));
    am.finish();
    application.exitAm(1, 0);
    ApplicationReport end = application.awaitEnd();
    see("ended", end.getFinalApplicationStatus() + ", " + end.getCurrentApplicationAttemptId());
    see("killed before the outage", killed.report().getYarnApplicationState());
  }

  private static long epochOf(Worker worker) {
    return worker.container().getId().getContainerId() >> 40;
  }

  /**
   * Submits and kills applications without a pause through {@code rounds} outages, and counts what
   * is lost.
   */
  protected final void streamThrough(int rounds, Action outage) throws Exception {
    Queue<ApplicationId> submitted = new ConcurrentLinkedQueue<>();
    Queue<ApplicationId> killed = new ConcurrentLinkedQueue<>();
    AtomicBoolean isOver = new AtomicBoolean();
    ExecutorService pool = Executors.newFixedThreadPool(SUBMITTERS);
    closedAtEnd(pool::shutdownNow);
    List<Future<?>> submitters = new ArrayList<>();
    for (int count = 0; count < SUBMITTERS; count++) {
      submitters.add(
          pool.submit(
              () -> {
                while (!isOver.get()) {
                  ApplicationId id = submitOne();
                  submitted.add(id);
                  if (id.getId() % 4 != 0) {
                    cluster.client.killApplication(id);
                    killed.add(id);
                  }
                }
                return null;
              }));
    }
    Random random = new Random(1);
    for (int round = 0; round < rounds; round++) {
      int wanted = submitted.size() + 5 + random.nextInt(20);
      Wait.until("submissions", () -> submitted.size() >= wanted || anyIsDone(submitters));
      outage.run();
    }
    isOver.set(true);
    for (Future<?> submitter : submitters) {
      submitter.get();
    }
    System.err.println(submitted.size() + " submissions and " + killed.size() + " kills");
    see("submissions lost", submitted.stream().filter(id -> stateOf(id) == null).count());
    see(
        "kills lost",
        killed.stream().filter(id -> stateOf(id) != YarnApplicationState.KILLED).count());
    see("ids issued twice", submitted.size() - submitted.stream().distinct().count());
  }

  private static boolean anyIsDone(List<Future<?>> tasks) {
    return tasks.stream().anyMatch(Future::isDone);
  }

  /**
   * Submits through the bare protocol, because {@code YarnClient} would resubmit a lost
   * application.
   */
  private ApplicationId submitOne() throws Exception {
    ApplicationSubmissionContext context =
        cluster.client.createApplication().getApplicationSubmissionContext();
    context.setResource(Records.resource(128, 1));
    context.setAMContainerSpec(Records.launchContext("true"));
    cluster
        .protocolFor(Cluster.USER)
        .submitApplication(SubmitApplicationRequest.newInstance(context));
    return context.getApplicationId();
  }

  private YarnApplicationState stateOf(ApplicationId id) {
    try {
      return cluster.client.getApplicationReport(id).getYarnApplicationState();
    } catch (Exception unknown) {
      unknown.printStackTrace();
      return null;
    }
  }
}
