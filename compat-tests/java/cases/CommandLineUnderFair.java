package cases;

import harness.Case;
import harness.CommandSuite;
import harness.Wait;

/**
 * The {@code yarn queue} command under the Fair Scheduler, whose queues have a report of their own.
 */
public final class CommandLineUnderFair extends CommandSuite {
  @Case(alone = true)
  public void queues() throws Exception {
    node("127.0.0.1", 8192, 2048);
    Wait.until(
        "its share",
        () -> cluster.client.getQueueInfo("root.batch.nightly").getSteadyFairShareMemory() > 1024);
    seeStatusOf("all", "queue -list all");
    seeOutputOf("children", "queue -list root.batch");
    // `QueueInfoPBImpl.getMinResourceMemory` gives the maximum's vcores. Here the two are equal.
    seeOutputOf("status", "queue -status root.batch.nightly");
  }
}
