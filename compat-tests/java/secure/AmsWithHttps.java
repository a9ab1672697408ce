package secure;

import static java.nio.charset.StandardCharsets.UTF_8;

import harness.Case;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.http.HttpServer2;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.Credentials;
import secure.Curl.Reply;

/** The proxy and ApplicationMasters that run Hadoop's web server, with HTTPS and AmIpFilter. */
public final class AmsWithHttps extends WebPortSuite {
  private static final String BEAN = "jmx?qry=java.lang:type=Memory";

  @Case(spinneryOnly = true)
  public void certificateOfTheSite() throws Exception {
    String keystore = cluster.realm.file("keystore.jks").toString();
    String address = start(server().keyStore(keystore, "store-password", "jks"));
    seeBean("through the proxy", runManaged(address));
  }

  /** The AM also demands the proxy's certificate. */
  @Case(spinneryOnly = true)
  public void certificatesOfTheResourceManager() throws Exception {
    application = application().submit();
    Credentials secrets = application.amCredentials(1);
    String address =
        start(
            server()
                .keyStore(store(secrets, "keystore"), password(secrets, "keystore"), "jks")
                .trustStore(store(secrets, "truststore"), password(secrets, "truststore"), "jks")
                .needsClientAuth(true));
    seeBean("its own", register(application, address));
    seeBean("that of another application", runManaged(address));
  }

  @Case(spinneryOnly = true)
  public void plainHttp() throws Exception {
    Reply reply = as("alice", runWithPages());
    see("refused", reply.status() + " " + reply.body().contains("HTTPS must be used"));
  }

  private void seeBean(String label, String trackingUrl) throws Exception {
    Reply reply = as("alice", trackingUrl + BEAN);
    see(label, reply.status() + " " + reply.field("name"));
  }

  private HttpServer2.Builder server() {
    Configuration settings = new Configuration(cluster.configuration);
    settings.set(
        "hadoop.http.filter.initializers",
        "org.apache.hadoop.yarn.server.webproxy.amfilter.AmFilterInitializer");
    return new HttpServer2.Builder()
        .setName("cluster")
        .setConf(settings)
        .addEndpoint(URI.create("https://localhost:0"))
        .setFindPort(true);
  }

  /** Returns the server's address, without a scheme. */
  private String start(HttpServer2.Builder builder) throws IOException {
    HttpServer2 server = builder.build();
    server.start();
    AutoCloseable stop = server::stop;
    closedAtEnd(stop);
    return "localhost:" + server.getConnectorAddress(0).getPort();
  }

  private String store(Credentials secrets, String kind) throws IOException {
    Path file = scratch.resolve(kind);
    return Files.write(file, secrets.getSecretKey(new Text("yarn.application.am." + kind))) + "";
  }

  private static String password(Credentials secrets, String kind) {
    Text name = new Text("yarn.application.am." + kind + ".password");
    return new String(secrets.getSecretKey(name), UTF_8);
  }
}
