package cases;

import harness.Case;
import harness.ContainerSuite;
import harness.ShuffleJob;
import harness.Wait;
import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyStore;
import java.time.Duration;
import java.util.List;
import javax.net.ssl.HttpsURLConnection;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;
import org.apache.hadoop.conf.Configuration;

/** MapReduce's shuffle over TLS, for which the NodeManager runs Hadoop's own service in Java. */
public class EncryptedShuffle extends ContainerSuite {
  private static final String PASSWORD = "password";

  @Case(spinneryOnly = true)
  public void servedOverTlsOnceThereIsAKey() throws Exception {
    seeOutcome(
        "without a key", () -> new ShuffleJob(task("true"), "secret"), "ssl.server.keystore");
    Path keys = installKey();
    Wait.until(
        "the service to start",
        Duration.ofMinutes(4),
        () -> task(ShuffleJob.SCRIPT).run().strip(),
        output -> output.contains(" "));

    var trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
    trust.init(KeyStore.getInstance(keys.toFile(), PASSWORD.toCharArray()));
    SSLContext tls = SSLContext.getInstance("TLS");
    tls.init(null, trust.getTrustManagers(), null);
    HttpsURLConnection.setDefaultSSLSocketFactory(tls.getSocketFactory());
    ShuffleJob job = new ShuffleJob(task(ShuffleJob.SCRIPT), "secret");
    job.scheme = "https";
    job.write(job.map(0), "zero", "one");
    see("over TLS", job.fetch(job.query(1, job.map(0))));
  }

  private Path installKey() throws Exception {
    Path keys = scratch.resolve("keys.jks");
    String keytool =
        "%s/bin/keytool -genkeypair -keyalg EC -dname CN=localhost -ext SAN=dns:localhost,ip:127.0.0.1"
                .formatted(System.getenv("JAVA_HOME"))
            + " -storetype JKS -keystore %s -storepass %2$s -keypass %2$s"
                .formatted(keys, PASSWORD);
    new ProcessBuilder(List.of(keytool.split(" "))).inheritIO().start().waitFor();
    Configuration server = new Configuration(false);
    server.set("ssl.server.keystore.location", keys.toString());
    server.set("ssl.server.keystore.password", PASSWORD);
    Path draft = scratch.resolve("ssl-server.xml");
    try (Writer file = Files.newBufferedWriter(draft)) {
      server.writeXml(file);
    }
    Files.move(draft, cluster.root.resolve("conf/ssl-server.xml"));
    return keys;
  }
}
