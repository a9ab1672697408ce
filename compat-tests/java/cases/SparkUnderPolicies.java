package cases;

import harness.Case;
import java.util.List;
import recovery.GatedSpark;

/**
 * Spark under each policy, one after another. A refresh sets the policy for the queues and for
 * their users.
 */
public final class SparkUnderPolicies extends GatedSpark {
  @Case(spinneryOnly = true)
  public void finishesUnderEach() throws Exception {
    deploy();
    cluster = site.enter();
    site.resourceManager();
    site.nodeManager();
    for (String policy : List.of("mryarn", "qknober", "flex")) {
      site.setQueues(
          "root.ordering-policy = " + policy, "root.default.ordering-policy = " + policy);
      see("refresh to " + policy, site.rmadmin("-refreshQueues"));
      sumSquares(
          policy,
          () ->
              seePhrases(
                  "ledger of " + policy,
                  site.spinnery("policy", "root.default"),
                  "root.default: \\w+",
                  "alice"));
    }
  }
}
