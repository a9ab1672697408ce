package harness;

import java.io.File;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.crypto.key.KeyProvider;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;
import org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider;
import org.apache.hadoop.security.UserGroupInformation;

/**
 * Real NameNodes and DataNodes on loopback, until this JVM is killed.
 *
 * <p>Arguments: a directory for the data, a {@link Topology}, then any settings as {@code
 * KEY=VALUE}. When HDFS is ready, that directory gets {@code clients.txt}, with such a line for
 * each key that clients need. Cases cause failures through {@link HdfsFaults}.
 */
public final class HdfsDaemons {
  /**
   * HDFS's superuser. It is not the user who runs the tests, so that permissions apply to
   * NodeManagers.
   */
  public static final String SUPERUSER = "hdfs";

  /** With {@code ha}: the name service. Its NameNodes are nn1, in standby, and nn2. */
  public static final String SERVICE = "spindle";

  /** With {@code ha}: the same files, through a service whose first NameNode never answers. */
  public static final String SERVICE_THAT_STALLS = "snagged";

  /** With {@code ha}: the same files, through relays that {@link HdfsFaults} can silence. */
  public static final String RELAYED_SERVICE = "relayed";

  /** With {@code four-data-nodes}: the key for encryption zones. */
  public static final String ZONE_KEY = "zone-key";

  /** The values of {@code hdfs} in suite.json, which src/hdfs.rs describes. */
  private enum Topology {
    SINGLE(1),
    HA(1),
    FOUR_DATA_NODES(4),
    ERASURE_CODING(14),
    ENCRYPTED_TRANSFER(2);

    final int dataNodes;

    Topology(int dataNodes) {
      this.dataNodes = dataNodes;
    }
  }

  private HdfsDaemons() {}

  public static void main(String[] arguments) {
    try {
      List<String> added = List.of(arguments).subList(2, arguments.length);
      serve(new File(arguments[0]), Topology.valueOf(arguments[1]), added);
    } catch (Throwable failure) {
      failure.printStackTrace();
      // The daemons' threads would keep this JVM alive.
      Runtime.getRuntime().halt(1);
    }
  }

  private static void serve(File directory, Topology topology, List<String> added)
      throws Exception {
    boolean highlyAvailable = topology == Topology.HA;
    System.setProperty("HADOOP_USER_NAME", SUPERUSER);
    System.setProperty("test.build.data", directory.toString());
    Configuration settings = settings(topology, directory);
    added.stream().map(line -> line.split("=", 2)).forEach(pair -> settings.set(pair[0], pair[1]));
    // Otherwise the groups come from whichever configuration is read first.
    UserGroupInformation.setConfiguration(settings);
    MiniDFSCluster.Builder builder = new MiniDFSCluster.Builder(settings, directory);
    if (highlyAvailable) {
      builder.nnTopology(
          new MiniDFSNNTopology()
              .addNameservice(
                  new MiniDFSNNTopology.NSConf(SERVICE)
                      .addNN(new MiniDFSNNTopology.NNConf("nn1"))
                      .addNN(new MiniDFSNNTopology.NNConf("nn2"))));
    }
    if (topology == Topology.ENCRYPTED_TRANSFER) {
      Configuration withAes = new Configuration(false);
      withAes.set("dfs.encrypt.data.transfer.cipher.suites", "AES/CTR/NoPadding");
      builder.dataNodeConfOverlays(new Configuration[] {withAes, new Configuration(false)});
    }
    builder.numDataNodes(topology.dataNodes).storagesPerDatanode(1);
    MiniDFSCluster hdfs = builder.checkExitOnShutdown(false).build();
    Map<String, String> keys = new TreeMap<>();
    keys.put("dfs.replication", String.valueOf(Math.min(topology.dataNodes, 3)));
    List<HdfsRelay> relays = new ArrayList<>();
    ServerSocket silent = new ServerSocket(0, 50, InetAddress.getLoopbackAddress());
    int active = highlyAvailable ? 1 : 0;
    if (highlyAvailable) {
      hdfs.transitionToActive(active);
      keys.put("fs.defaultFS", "hdfs://" + SERVICE);
      keys.put("dfs.nameservices", String.join(",", SERVICE, SERVICE_THAT_STALLS, RELAYED_SERVICE));
      keys.putAll(service(SERVICE, addressOf(hdfs, 0), addressOf(hdfs, 1)));
      String nobody = "127.0.0.1:" + silent.getLocalPort();
      keys.putAll(service(SERVICE_THAT_STALLS, nobody, addressOf(hdfs, 1)));
      relays.add(new HdfsRelay(hdfs.getNameNodePort(0)));
      relays.add(new HdfsRelay(hdfs.getNameNodePort(1)));
      keys.putAll(service(RELAYED_SERVICE, relays.get(0).address(), relays.get(1).address()));
    } else {
      keys.put("fs.defaultFS", "hdfs://" + addressOf(hdfs, 0));
    }
    hdfs.waitActive(active);
    createUsualDirectories(hdfs.getFileSystem(active));
    if (topology == Topology.FOUR_DATA_NODES) {
      KeyProvider provider = hdfs.getNamesystem().getProvider();
      provider.createKey(ZONE_KEY, new KeyProvider.Options(settings));
      provider.flush();
    }
    new HdfsFaultServer(hdfs, relays).start(directory.toPath());

    File draft = new File(directory, "clients.draft");
    Files.write(draft.toPath(), keys.entrySet().stream().map(String::valueOf).toList());
    Files.move(draft.toPath(), new File(directory, "clients.txt").toPath());
    try (silent) {
      Thread.currentThread().join();
    }
  }

  private static Map<String, String> service(String name, String first, String second) {
    String provider = ConfiguredFailoverProxyProvider.class.getName();
    return Map.of(
        "dfs.ha.namenodes." + name, "nn1,nn2",
        "dfs.namenode.rpc-address." + name + ".nn1", first,
        "dfs.namenode.rpc-address." + name + ".nn2", second,
        "dfs.client.failover.proxy.provider." + name, provider);
  }

  private static Configuration settings(Topology topology, File directory) {
    Configuration settings = new HdfsConfiguration();
    // None of these has an account, and asking the system for each costs a process.
    settings.set(
        "hadoop.user.group.static.mapping.overrides",
        "hdfs=supergroup;alice=users;bob=users;" + System.getProperty("user.name") + "=hadoop");
    settings.setInt("dfs.namenode.fs-limits.min-block-size", 0);
    settings.setInt("dfs.heartbeat.interval", 1);
    settings.setBoolean("dfs.disk.balancer.enabled", false);
    settings.setInt("dfs.block.scanner.volume.bytes.per.second", 0);
    if (topology.dataNodes == 1) {
      return settings;
    }
    settings.setBoolean("dfs.block.access.token.enable", true);
    settings.setBoolean("dfs.encrypt.data.transfer", topology == Topology.ENCRYPTED_TRANSFER);
    settings.set(
        "hadoop.security.key.provider.path", "jceks://file" + new File(directory, "keys.jceks"));
    // A busy DataNode is as good as any other, and what a case has destroyed stays lost.
    settings.setBoolean("dfs.namenode.redundancy.considerLoad", false);
    settings.setInt("dfs.namenode.redundancy.interval.seconds", 86_400);
    // A short timeout lets a DataNode soon notice that the next one in the pipeline is silent.
    settings.setInt("dfs.client.socket-timeout", 15_000);
    return settings;
  }

  private static String addressOf(MiniDFSCluster hdfs, int nameNode) {
    return "127.0.0.1:" + hdfs.getNameNodePort(nameNode);
  }

  private static void createUsualDirectories(FileSystem files) throws Exception {
    FileSystem.mkdirs(files, new Path("/tmp"), new FsPermission((short) 01777));
    for (String name : Set.of(Cluster.USER, "bob")) {
      String user = Cluster.shortName(name);
      Path home = new Path("/user/" + user);
      files.mkdirs(home);
      files.setOwner(home, user, "users");
    }
  }
}
