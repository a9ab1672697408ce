package cases;

import harness.Case;
import harness.ContainerSuite;
import harness.ShuffleJob;
import javax.net.ssl.HttpsURLConnection;
import org.apache.hadoop.security.ssl.SSLFactory;

/** MapReduce's shuffle over TLS, fetched with the trust that a reducer has from ssl-client.xml. */
public class EncryptedShuffle extends ContainerSuite {
  @Case
  public void servedOverTls() throws Exception {
    SSLFactory tls = new SSLFactory(SSLFactory.Mode.CLIENT, cluster.configuration);
    tls.init();
    closedAtEnd(tls::destroy);
    HttpsURLConnection.setDefaultSSLSocketFactory(tls.createSSLSocketFactory());
    ShuffleJob job = new ShuffleJob(task(ShuffleJob.SCRIPT), "secret");
    job.scheme = "https";
    job.write(job.map(0), "zero", "one");
    see("over TLS", job.fetch(job.query(1, job.map(0))));
  }
}
