package cases;

import harness.Case;
import harness.ContainerSuite;
import harness.ShuffleJob;

/** MapReduce's shuffle over TLS, fetched with the trust that a reducer has from ssl-client.xml. */
public class EncryptedShuffle extends ContainerSuite {
  @Case(spinneryOnly = true)
  public void servedOverTls() throws Exception {
    cluster.trustItsCertificates();
    ShuffleJob job = new ShuffleJob(task(ShuffleJob.SCRIPT), "secret");
    job.scheme = "https";
    job.write(job.map(0), "zero", "one");
    see("over TLS", job.fetch(job.query(1, job.map(0))));
  }
}
