package opportunistic;

import static harness.Records.changeTo;
import static harness.Records.opportunisticAsk;
import static org.apache.hadoop.yarn.api.records.ExecutionType.GUARANTEED;
import static org.apache.hadoop.yarn.api.records.ExecutionType.OPPORTUNISTIC;

import harness.Case;
import harness.ContainerSuite;
import harness.Wait;
import java.nio.file.Files;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerState;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.ExecutionType;

/** Opportunistic containers on one real NodeManager that has room for two containers. */
public class OnNodes extends ContainerSuite {
  private int lastPriority;

  /** A script that prints a line, and then runs until {@link #letEnd} has been called. */
  protected final String waiting() {
    return "echo started; until [ -e " + scratch + "/$CONTAINER_ID.end ]; do sleep 0.1; done";
  }

  protected final Task opportunisticTask() throws Exception {
    Container container = am().obtain(1, opportunisticAsk(++lastPriority, 1)).get(0);
    return new Task(am(), container, waiting());
  }

  protected static Task running(Task task) throws Exception {
    task.start().awaitLine();
    return task;
  }

  /** Lets a task's script finish, and returns its exit status. */
  protected final int letEnd(Task task) throws Exception {
    Files.writeString(scratch.resolve(task.container.getId() + ".end"), "");
    return task.awaitEnd().getExitStatus();
  }

  protected static ContainerStatus statusOf(Task task) throws Exception {
    return task.node().status(task.container.getId());
  }

  /** Has the ResourceManager change a container's type, and passes the new token to its node. */
  protected final Container change(Task task, Container container, ExecutionType target)
      throws Exception {
    Container changed = am().obtainUpdate(changeTo(target, container)).getContainer();
    task.node().update(changed.getContainerToken());
    Wait.until(
        "the node to say " + target, () -> statusOf(task).getExecutionType(), target::equals);
    return changed;
  }

  @Case(alone = true)
  public void runsToItsEnd() throws Exception {
    Task task = running(opportunisticTask());
    see("on the node", statusOf(task).getExecutionType());
    see("exit status", letEnd(task));
    see("in its final status", task.awaitEnd().getExecutionType());
  }

  @Case(alone = true)
  public void newestGivesWayToAGuaranteedOne() throws Exception {
    Task older = running(opportunisticTask());
    Task newer = running(opportunisticTask());
    Task guaranteed = running(task(waiting()));
    see("newer", newer.awaitEnd().getExitStatus());
    see("older", letEnd(older));
    see("guaranteed", letEnd(guaranteed));
  }

  @Case(alone = true)
  public void promotedOneStays() throws Exception {
    Task older = running(opportunisticTask());
    Task newer = running(opportunisticTask());
    change(newer, newer.container, GUARANTEED);
    Task guaranteed = running(task(waiting()));
    see("older", older.awaitEnd().getExitStatus());
    see("promoted runs", statusOf(newer).getState() == ContainerState.RUNNING);
    see("promoted", letEnd(newer));
    see("in its final status", newer.awaitEnd().getExecutionType());
    see("guaranteed", letEnd(guaranteed));
  }

  @Case(alone = true)
  public void demotedOneGivesWay() throws Exception {
    Task demoted = running(task(waiting()));
    Task kept = running(task(waiting()));
    change(demoted, demoted.container, OPPORTUNISTIC);
    Task third = running(task(waiting()));
    see("demoted", demoted.awaitEnd().getExitStatus());
    see("kept", letEnd(kept));
    see("third", letEnd(third));
  }
}
