package recovery;

import harness.Cluster;
import harness.Wait;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.lang.ProcessBuilder.Redirect;
import java.net.InetSocketAddress;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.net.NetUtils;
import org.apache.hadoop.util.ToolRunner;
import org.apache.hadoop.yarn.client.cli.RMAdminCLI;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import scheduling.Site;

/** One case's own cluster, with recovery on, of the implementation under test. */
public final class Deployment implements AutoCloseable {
  public static final List<String> IDS = List.of("rm1", "rm2");

  private static final String RM = YarnConfiguration.RM_PREFIX;
  private static final String SHADED = "org.apache.hadoop.shaded.";
  private static final String STANDALONE = "org.apache.zookeeper.server.ZooKeeperServerMain";
  private static final String SASL_PROVIDER =
      "org.apache.zookeeper.server.auth.SASLAuthenticationProvider";
  private static final String JAAS_FILE = "zookeeper-jaas.conf";

  public final Path directory;
  private final String name;
  private final Path logs;
  private final Site site;
  private final Deque<Daemon> daemons = new ArrayDeque<>();
  private final Map<String, String> variables = new HashMap<>();
  private Cluster cluster;
  private String quorum;
  private boolean nodesRecover;

  /** The {@code spinnery} program, or null if Apache YARN is under test. */
  private String program = System.getenv("COMPAT_SPINNERY");

  public Deployment(Cluster suite, Path scratch) throws Exception {
    name = scratch.getFileName().toString();
    logs = suite.root;
    directory = scratch.resolve("conf");
    site = new Site(suite, directory);
    set(
        "hadoop.tmp.dir = @SITE@/${env.COMPAT_NODE:-client}",
        // By default all ResourceManagers share a directory, and two that start at once collide
        // there.
        "yarn.node-attribute.fs-store.root-dir = file://@SITE@/attributes",
        RM + "recovery.enabled = true",
        RM + "work-preserving-recovery.scheduling-wait-ms = 500",
        RM + "connect.max-wait.ms = 240000",
        RM + "connect.retry-interval.ms = 200");
  }

  /** Has the site's daemons and commands run this {@code spinnery} program. */
  public void useProgram(Path spinnery) {
    program = spinnery.toString();
  }

  /** Adds {@code key = value} lines to yarn-site.xml. */
  public void set(String... lines) throws Exception {
    site.edit("yarn-site.xml", List.of(lines));
  }

  /** Adds lines to capacity-scheduler.xml, without the keys' common prefix. */
  public void setQueues(String... lines) throws Exception {
    site.edit(Site.CAPACITY, List.of(lines));
  }

  /** Runs the program under test on this site, and returns its standard output. */
  public String spinnery(String... arguments) throws Exception {
    List<String> command = new ArrayList<>(List.of(program));
    command.addAll(List.of(arguments));
    ProcessBuilder run = new ProcessBuilder(command).redirectError(Redirect.INHERIT);
    run.environment().put("HADOOP_CONF_DIR", directory.toString());
    return new String(run.start().getInputStream().readAllBytes(), StandardCharsets.UTF_8);
  }

  /** Runs {@code spinnery store}, and returns its exit status and all that it printed. */
  public String store(String... arguments) throws Exception {
    List<String> command = new ArrayList<>(List.of(program, "store"));
    command.addAll(List.of(arguments));
    ProcessBuilder run = new ProcessBuilder(command).redirectErrorStream(true);
    run.environment().put("HADOOP_CONF_DIR", directory.toString());
    Process process = run.start();
    String printed = new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
    System.err.print(printed);
    return process.waitFor() + " " + printed;
  }

  /** Starts a ZooKeeper server, and makes the site one of two ResourceManagers that use it. */
  public Daemon useFailover() throws Exception {
    ZooKeeperServer server = zooKeeper("zookeeper", STANDALONE, false, List.of());
    useFailover(List.of(server));
    return server.process();
  }

  /** As {@link #useFailover()}, with a server that knows a principal by its first component. */
  public void useFailoverWithSasl(Path keytab) throws Exception {
    site.edit(
        JAAS_FILE,
        List.of(
            "Server { com.sun.security.auth.module.Krb5LoginModule required",
            "  useKeyTab=true storeKey=true isInitiator=false",
            "  keyTab=\"" + keytab + "\" principal=\"zookeeper/localhost\"; };"));
    List<String> settings =
        List.of(
            "authProvider.1=" + SHADED + SASL_PROVIDER,
            "kerberos.removeHostFromPrincipal=true",
            "kerberos.removeRealmFromPrincipal=true");
    useFailover(List.of(zooKeeper("zookeeper", STANDALONE, false, settings)));
  }

  /** Makes the site one of two ResourceManagers that use these servers. */
  public void useFailover(List<ZooKeeperServer> servers) throws Exception {
    List<String> addresses = new ArrayList<>();
    for (ZooKeeperServer server : servers) {
      server.awaitMode();
      addresses.add(server.address());
    }
    quorum = String.join(",", addresses);
    List<String> lines = new ArrayList<>();
    for (String id : IDS) {
      for (String key : List.of("", "scheduler.", "resource-tracker.", "admin.", "webapp.")) {
        lines.add(RM + key + "address." + id + " = " + Site.freeAddress());
      }
      // Principals and certificates are for names, not for addresses.
      String named = Site.freeAddress().replace("127.0.0.1", "localhost");
      lines.add(RM + "webapp.https.address." + id + " = " + named);
    }
    set(lines.toArray(String[]::new));
    set(
        RM + "ha.enabled = true",
        RM + "ha.rm-ids = " + String.join(",", IDS),
        RM + "ha.id = ${env.COMPAT_NODE:-rm1}",
        RM + "cluster-id = loom",
        RM + "store.class = org.apache.hadoop.yarn.server.resourcemanager.recovery.ZKRMStateStore",
        "yarn.client.failover-max-attempts = 1000",
        "yarn.client.failover-sleep-base-ms = 100",
        "yarn.client.failover-sleep-max-ms = 300",
        RM + "zk-address = " + quorum,
        "hadoop.zk.timeout-ms = 9000");
  }

  /** A client of the site's ZooKeeper that has not logged in. */
  public ZooKeeperTree zooKeeperTree() throws IOException {
    return new ZooKeeperTree(quorum);
  }

  /** Starts a server of release 3.4. The suite needs the program {@code zookeeper-3.4}. */
  public ZooKeeperServer oldZooKeeper() throws Exception {
    return zooKeeper("zookeeper", STANDALONE, true, List.of());
  }

  /** Starts three servers that form one ensemble, of release 3.4 if {@code isOld}. */
  public List<ZooKeeperServer> ensemble(boolean isOld) throws Exception {
    List<String> settings = new ArrayList<>(List.of("initLimit=60", "syncLimit=60"));
    for (int id = 1; id <= 3; id++) {
      String electionPort = Site.freeAddress().split(":")[1];
      settings.add("server.%d=%s:%s".formatted(id, Site.freeAddress(), electionPort));
    }
    List<ZooKeeperServer> servers = new ArrayList<>();
    for (int id = 1; id <= 3; id++) {
      Path data = Files.createDirectories(directory.resolve("zookeeper" + id));
      Files.writeString(data.resolve("myid"), id + "\n");
      String main = "org.apache.zookeeper.server.quorum.QuorumPeerMain";
      servers.add(zooKeeper("zookeeper" + id, main, isOld, settings));
    }
    return servers;
  }

  private ZooKeeperServer zooKeeper(String node, String main, boolean isOld, List<String> more)
      throws Exception {
    String address = Site.freeAddress();
    InetSocketAddress port = NetUtils.createSocketAddr(address);
    List<String> settings = new ArrayList<>(more);
    settings.addAll(
        List.of(
            "tickTime=1000",
            "dataDir=@SITE@/" + node,
            "clientPortAddress=127.0.0.1",
            "clientPort=" + port.getPort(),
            "4lw.commands.whitelist=srvr,cons",
            "admin.enableServer=false"));
    site.edit(node + ".cfg", settings);
    ProcessBuilder command =
        Daemon.java(
            isOld ? Path.of(System.getenv("COMPAT_ZOOKEEPER_3_4_JAR")) : directory,
            "-Dzookeeper.jmx.log4j.disable=true",
            isOld ? main : SHADED + main,
            directory + "/" + node + ".cfg");
    if (Files.exists(directory.resolve(JAAS_FILE))) {
      command.command().add(1, "-Djava.security.auth.login.config=" + directory.resolve(JAAS_FILE));
    }
    return new ZooKeeperServer(start(node, command, port), address);
  }

  /** Gives the site's one NodeManager recovery and a fixed port. The suite needs a Hadoop home. */
  public void useNodeRecovery() throws Exception {
    set(
        "yarn.nodemanager.recovery.enabled = true",
        "yarn.nodemanager.address = " + Site.freeAddress());
    nodesRecover = true;
  }

  /** Has the daemons name the suite's Hadoop home to their containers, as MapReduce needs. */
  public void useHadoopHome() {
    for (String part : List.of("COMMON", "HDFS", "MAPRED", "YARN")) {
      variables.put("HADOOP_" + part + "_HOME", logs.resolve("hadoop").toString());
    }
  }

  /** The jar or the directory that a class was loaded from. */
  public static String locationOf(Class<?> type) {
    return type.getProtectionDomain().getCodeSource().getLocation().getPath();
  }

  /** Has this thread read the site's present configuration, and returns a client for it. */
  public Cluster enter() throws Exception {
    cluster = site.enter().retrying();
    return cluster;
  }

  /** Starts the ResourceManager of a site without failover. */
  public Daemon resourceManager() throws Exception {
    return start("rm", yarn("ResourceManager", program), cluster.address("address"));
  }

  /** Starts the ResourceManager with one of {@link #IDS}. It may be a standby when this returns. */
  public Daemon resourceManager(String id) throws Exception {
    return start(id, yarn("ResourceManager", program), address("admin.address", id));
  }

  public Daemon apacheResourceManager() throws Exception {
    return start("rm", yarn("ResourceManager", null), cluster.address("address"));
  }

  public Daemon apacheResourceManager(String id) throws Exception {
    return start(id, yarn("ResourceManager", null), address("admin.address", id));
  }

  /** Starts a NodeManager, and returns once its node is running. */
  public Daemon nodeManager() throws Exception {
    int before = cluster.runningNodes();
    ProcessBuilder command = yarn("NodeManager", program);
    if (nodesRecover && program == null) {
      LevelDb.restoreNames(directory);
      int classPath = command.command().indexOf("-cp") + 1;
      List<String> entries = new ArrayList<>(List.of(directory.toString()));
      entries.add(command.command().get(classPath));
      entries.addAll(LevelDb.jars(logs.resolve("hadoop")));
      command.command().set(classPath, String.join(":", entries));
    }
    Daemon node = start(name + "-node" + (before + 1), command, null);
    Wait.until("the node", Duration.ofMinutes(4), cluster::runningNodes, found -> found > before);
    return node;
  }

  private ProcessBuilder yarn(String daemon, String spinnery) {
    String verb = daemon.toLowerCase();
    return spinnery == null
        ? Daemon.java(directory, "org.apache.hadoop.yarn.server." + verb + "." + daemon)
        : new ProcessBuilder(spinnery, verb, "--config", directory.toString());
  }

  private Daemon start(String node, ProcessBuilder command, InetSocketAddress port)
      throws Exception {
    command.environment().putAll(variables);
    command.environment().put("COMPAT_NODE", node);
    command.environment().put("HADOOP_CONF_DIR", directory.toString());
    // A daemon must log in from its keytab, and not borrow the cases' ticket.
    command.environment().replace("KRB5CCNAME", directory.resolve("none.ccache").toString());
    String log = node.startsWith(name) ? node : name + "-" + node;
    daemons.push(new Daemon(command, logs.resolve(log + ".log"), port));
    return daemons.peek().start();
  }

  public InetSocketAddress address(String key, String id) {
    return NetUtils.createSocketAddr(cluster.configuration.get(RM + key + "." + id));
  }

  /** Runs Hadoop's {@code yarn rmadmin}, and returns its exit status and what it printed. */
  public String rmadmin(String... arguments) throws Exception {
    ByteArrayOutputStream printed = new ByteArrayOutputStream();
    PrintStream both = new PrintStream(printed);
    YarnConfiguration configuration = new YarnConfiguration();
    // As a process of its own, it would hold no connection to a daemon that has since restarted.
    configuration.setInt("ipc.client.connection.maxidletime", 0);
    RMAdminCLI command =
        new RMAdminCLI(configuration) {
          {
            out = both;
            setErrOut(both);
          }
        };
    int status = ToolRunner.run(command, arguments);
    return (status + " " + printed).strip();
  }

  public void awaitRole(String id, String role) throws Exception {
    Wait.until(id + " to be " + role, () -> rmadmin("-getServiceState", id), ("0 " + role)::equals);
  }

  public HttpResponse<String> fetch(String id, String path) throws Exception {
    URI url = URI.create("http://127.0.0.1:" + address("webapp.address", id).getPort() + path);
    return HttpClient.newHttpClient()
        .send(HttpRequest.newBuilder(url).build(), HttpResponse.BodyHandlers.ofString());
  }

  @Override
  public void close() {
    daemons.forEach(Daemon::close);
  }
}
