package secure;

import harness.Case;

/** Spark on a secure cluster of which one daemon is Apache's and the other Spinnery's. */
public final class MixedJobs extends SecureSpark {
  @Case(alone = true)
  public void sparkWithKeytab() throws Exception {
    runWithKeytab();
  }

  @Case(alone = true)
  public void sparkWithProxyUser() throws Exception {
    runWithProxyUser();
  }
}
