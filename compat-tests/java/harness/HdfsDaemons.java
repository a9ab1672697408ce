package harness;

import java.io.File;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;
import org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider;
import org.apache.hadoop.security.UserGroupInformation;

/**
 * Real NameNodes and a DataNode on loopback, until this JVM is killed.
 *
 * <p>Arguments: a folder for the data, then {@code single} or {@code ha}. When HDFS is ready, that
 * folder gets {@code clients.txt}, with a line {@code KEY=VALUE} for each key that clients need.
 */
public final class HdfsDaemons {
  /** Not the user that runs the tests, so that no NodeManager gets past a permission. */
  public static final String SUPERUSER = "hdfs";

  /** With {@code ha}: the name service. Its NameNodes are nn1, in standby, and nn2. */
  public static final String SERVICE = "spindle";

  /** With {@code ha}: the same files, through a service whose first NameNode never answers. */
  public static final String SERVICE_THAT_STALLS = "snagged";

  private HdfsDaemons() {}

  public static void main(String[] arguments) {
    try {
      serve(new File(arguments[0]), arguments[1].equals("ha"));
    } catch (Throwable failure) {
      failure.printStackTrace();
      // The daemons' threads would keep this JVM alive.
      Runtime.getRuntime().halt(1);
    }
  }

  private static void serve(File folder, boolean highlyAvailable) throws Exception {
    System.setProperty("HADOOP_USER_NAME", SUPERUSER);
    System.setProperty("test.build.data", folder.toString());
    Configuration settings = settings();
    // Otherwise the groups come from whichever configuration is read first.
    UserGroupInformation.setConfiguration(settings);
    MiniDFSCluster.Builder builder = new MiniDFSCluster.Builder(settings, folder);
    if (highlyAvailable) {
      builder.nnTopology(
          new MiniDFSNNTopology()
              .addNameservice(
                  new MiniDFSNNTopology.NSConf(SERVICE)
                      .addNN(new MiniDFSNNTopology.NNConf("nn1"))
                      .addNN(new MiniDFSNNTopology.NNConf("nn2"))));
    }
    MiniDFSCluster hdfs = builder.storagesPerDatanode(1).checkExitOnShutdown(false).build();
    Map<String, String> keys = new TreeMap<>(Map.of("dfs.replication", "1"));
    ServerSocket silent = new ServerSocket(0, 50, InetAddress.getLoopbackAddress());
    int active = highlyAvailable ? 1 : 0;
    if (highlyAvailable) {
      hdfs.transitionToActive(active);
      keys.put("fs.defaultFS", "hdfs://" + SERVICE);
      keys.put("dfs.nameservices", SERVICE + "," + SERVICE_THAT_STALLS);
      keys.putAll(service(SERVICE, addressOf(hdfs, 0), addressOf(hdfs, 1)));
      String nobody = "127.0.0.1:" + silent.getLocalPort();
      keys.putAll(service(SERVICE_THAT_STALLS, nobody, addressOf(hdfs, 1)));
    } else {
      keys.put("fs.defaultFS", "hdfs://" + addressOf(hdfs, 0));
    }
    hdfs.waitActive(active);
    makeUsualFolders(hdfs.getFileSystem(active));

    File draft = new File(folder, "clients.draft");
    Files.write(draft.toPath(), keys.entrySet().stream().map(String::valueOf).toList());
    Files.move(draft.toPath(), new File(folder, "clients.txt").toPath());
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

  private static Configuration settings() {
    Configuration settings = new HdfsConfiguration();
    // None of these has an account, and asking the system for each costs a process.
    settings.set(
        "hadoop.user.group.static.mapping.overrides",
        "hdfs=supergroup;alice=users;bob=users;" + System.getProperty("user.name") + "=hadoop");
    settings.setInt("dfs.namenode.fs-limits.min-block-size", 0);
    settings.setInt("dfs.heartbeat.interval", 1);
    settings.setBoolean("dfs.disk.balancer.enabled", false);
    settings.setInt("dfs.block.scanner.volume.bytes.per.second", 0);
    return settings;
  }

  private static String addressOf(MiniDFSCluster hdfs, int nameNode) {
    return "127.0.0.1:" + hdfs.getNameNodePort(nameNode);
  }

  private static void makeUsualFolders(FileSystem files) throws Exception {
    FileSystem.mkdirs(files, new Path("/tmp"), new FsPermission((short) 01777));
    for (String user : Set.of(Cluster.USER, "bob")) {
      Path home = new Path("/user/" + user);
      files.mkdirs(home);
      files.setOwner(home, user, "users");
    }
  }
}
