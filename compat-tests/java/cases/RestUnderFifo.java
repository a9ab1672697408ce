package cases;

import harness.Case;
import harness.Records;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import rest.RestSuite;

/** The REST API under the FIFO Scheduler, which changes only the scheduler's reply. */
public final class RestUnderFifo extends RestSuite {
  @Case
  public void scheduler() throws Exception {
    node("127.0.1.1", 8192, 8);
    am().obtain(2, Records.ask(1, ResourceRequest.ANY, 1024, 2));
    seeReply("scheduler", api("/scheduler"));
  }
}
