package harness;

import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.security.PrivilegedAction;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import javax.net.ssl.HttpsURLConnection;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.security.SecurityUtil;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.ssl.SSLFactory;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.apache.hadoop.yarn.ipc.YarnRPC;

/** The cluster under test, as its configuration directory describes it to any client. */
public final class Cluster {
  /** The user as whom the cases act by default. No such account needs to exist. */
  public static final String USER = "alice";

  /** The user as whom simulated nodes call. In a secure suite it logs in as a NodeManager. */
  public static final String NODE_MANAGER = "yarn";

  public final YarnConfiguration configuration = new YarnConfiguration();

  /** Hadoop's ordinary client, which retries as it does for users. */
  public final YarnClient client = YarnClient.createYarnClient();

  /** The suite's directory in the checkout, for data files. */
  public final Path suiteDirectory;

  /**
   * The run's directory: {@code conf}, and the directories of {@code node1}, {@code node2} and so
   * on.
   */
  public final Path root;

  /** Only a secure suite can use it. */
  public final Realm realm;

  private final Map<String, ApplicationClientProtocol> protocols = new ConcurrentHashMap<>();

  Cluster(Path suiteDirectory, Path root) {
    this.suiteDirectory = suiteDirectory;
    this.root = root;
    realm = new Realm(root);
    client.init(configuration);
    client.start();
  }

  /** The cluster whose files the thread's context class loader now finds. */
  public Cluster reread() {
    return new Cluster(suiteDirectory, root);
  }

  /** Has {@link #protocolFor} retry and fail over for the usual user, as Hadoop's clients do. */
  public Cluster retrying() throws IOException {
    protocols.put(
        USER, ClientRMProxy.createRMProxy(configuration, ApplicationClientProtocol.class));
    return this;
  }

  /** The times, in milliseconds since the epoch, from before the daemons started until now. */
  public Range timesSinceStart() {
    long configured = root.resolve("conf/yarn-site.xml").toFile().lastModified();
    // Some times are given in whole seconds, and no daemon's clock is exactly this process's.
    return new Range(configured - 1000, System.currentTimeMillis() + 1000, "time");
  }

  /** Makes every HTTPS connection of this JVM trust what ssl-client.xml does. */
  public void trustItsCertificates() throws Exception {
    SSLFactory tls = new SSLFactory(SSLFactory.Mode.CLIENT, configuration);
    tls.init();
    HttpsURLConnection.setDefaultSSLSocketFactory(tls.createSSLSocketFactory());
  }

  void awaitNodes(int count) throws Exception {
    Wait.until(
        count + " nodes", Duration.ofMinutes(4), this::runningNodes, found -> found == count);
  }

  public int runningNodes() throws IOException, YarnException {
    return client.getNodeReports(NodeState.RUNNING).size();
  }

  /** One of the ResourceManager's addresses: {@code address}, {@code scheduler.address}, ... */
  public InetSocketAddress address(String key) {
    return configuration.getSocketAddr(YarnConfiguration.RM_PREFIX + key, null, 0);
  }

  /** The client protocol without retries, so that a case sees each refusal as it was sent. */
  public ApplicationClientProtocol protocolFor(String user) {
    return protocols.computeIfAbsent(
        user, name -> connect(ApplicationClientProtocol.class, address("address"), name));
  }

  /** The user whom the daemons see. In a secure suite it is what the principal maps to. */
  public static String shortName(String name) {
    String fullName = UserGroupInformation.isSecurityEnabled() ? Realm.principal(name) : name;
    return UserGroupInformation.createRemoteUser(fullName).getShortUserName();
  }

  /**
   * A proxy without retries, on a connection of its own, that logs in with any tokens given.
   * Without tokens, a secure suite logs in from the user's keytab.
   */
  public <T> T connect(
      Class<T> protocol, InetSocketAddress address, String user, Token<?>... tokens) {
    UserGroupInformation identity =
        UserGroupInformation.isSecurityEnabled() && tokens.length == 0
            ? realm.login(user.equals(NODE_MANAGER) ? "nm" : user)
            : UserGroupInformation.createRemoteUser(user);
    for (Token<?> token : tokens) {
      Token<?> copy = token.copyToken();
      SecurityUtil.setTokenService(copy, address);
      identity.addToken(copy);
    }
    return connect(protocol, address, identity, configuration);
  }

  /** A proxy without retries, for any login and with any settings. */
  public static <T> T connect(
      Class<T> protocol,
      InetSocketAddress address,
      UserGroupInformation identity,
      Configuration settings) {
    PrivilegedAction<Object> proxy =
        () -> YarnRPC.create(settings).getProxy(protocol, address, settings);
    return protocol.cast(identity.doAs(proxy));
  }
}
