package opportunistic;

import static org.apache.hadoop.yarn.api.records.ExecutionType.GUARANTEED;

import harness.Case;
import harness.Wait;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.ContainerSubState;

/**
 * Apache's ResourceManager grants opportunistic containers on a full node, which then queues them.
 * The node's queue holds two.
 */
public final class Queuing extends OnNodes {
  private static Task queued(Task task) throws Exception {
    task.start();
    Wait.until(
        "it to be queued",
        () -> statusOf(task).getContainerSubState(),
        ContainerSubState.SCHEDULED::equals);
    // A container has the same state while it is localized, just before it joins the queue.
    Thread.sleep(1000);
    return task;
  }

  private void seeState(String label, Task task) throws Exception {
    ContainerStatus status = statusOf(task);
    see(label, status.getState() + ", " + status.getContainerSubState());
  }

  @Case(alone = true)
  public void queuedOnesStartInOrder() throws Exception {
    Task first = opportunisticTask();
    Task second = opportunisticTask();
    Task excess = opportunisticTask();
    Task ending = running(task(waiting()));
    Task staying = running(task(waiting()));
    seeState("first", queued(first));
    seeState("second", queued(second));
    ContainerStatus refused = excess.start().awaitEnd();
    see("beyond the queue", refused.getExitStatus());
    seePhrases("its diagnostics", refused.getDiagnostics(), "queue is full");

    letEnd(ending);
    first.awaitLine();
    seeState("second, when there is room for one", second);
    see("first ends", letEnd(first));
    second.awaitLine();
    see("second ends", letEnd(second));
    letEnd(staying);
  }

  @Case(alone = true)
  public void promotionStartsAQueuedOne() throws Exception {
    Task waiting = opportunisticTask();
    Task guaranteed = running(task(waiting()));
    Task displaced = running(opportunisticTask());
    seeState("before", queued(waiting));
    change(waiting, waiting.container, GUARANTEED);
    see("displaced", displaced.awaitEnd().getExitStatus());
    waiting.awaitLine();
    see("promoted", letEnd(waiting));
    letEnd(guaranteed);
  }
}
