package secure;

import harness.Cluster;
import harness.Realm;
import harness.SparkSuite;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.yarn.api.records.ApplicationId;

/** The base of the cases that run Spark in cluster mode on a secure HDFS. */
public abstract class SecureSpark extends SparkSuite {
  /** Runs with {@code --principal} and {@code --keytab}, and without a ticket cache. */
  protected final ApplicationId runWithKeytab() throws Exception {
    variables.put("KRB5CCNAME", cluster.realm.ticketCache("none").toString());
    String keytab = cluster.realm.keytab("alice").toString();
    return run("alice", "--principal", Realm.principal("alice"), "--keytab", keytab);
  }

  /** Runs for bob with oozie's ticket, so that the job has nothing but tokens. */
  protected final ApplicationId runWithProxyUser() throws Exception {
    variables.put("KRB5CCNAME", cluster.realm.ticketCache("oozie").toString());
    return run("bob", "--proxy-user", Cluster.shortName("bob"));
  }

  private ApplicationId run(String user, String... options) throws Exception {
    useHdfsAs(user);
    List<String> all = new ArrayList<>(List.of(options));
    all.add(jarsOnEveryNode());
    all.add("--conf=spark.authenticate=true");
    // The case follows every application as alice.
    all.add("--conf=spark.ui.view.acls=" + Cluster.shortName("alice"));
    countWordsOnHdfs("cluster", all, () -> see("driver and executor run as", accountsOfJvms()));
    var report = applicationNamed(applicationName());
    see("submitted by", report.getUser());
    see("output owned by", hdfs().files.getFileStatus(hdfs().path("counts")).getOwner());
    return report.getApplicationId();
  }

  /** The account of each of the application's JVMs. That of the tests is "the NodeManager". */
  private List<String> accountsOfJvms() throws Exception {
    String id = applicationNamed(applicationName()).getApplicationId().toString();
    return ProcessHandle.allProcesses()
        .filter(process -> process.info().command().orElse("").endsWith("/java"))
        .filter(process -> worksIn(process, id))
        .map(process -> process.info().user().orElse("unknown"))
        .map(user -> user.equals(System.getProperty("user.name")) ? "the NodeManager" : user)
        .toList();
  }

  private static boolean worksIn(ProcessHandle process, String directory) {
    try {
      Path link = Path.of("/proc/" + process.pid() + "/cwd");
      return Files.readSymbolicLink(link).toString().contains(directory);
    } catch (IOException ended) {
      return false;
    }
  }
}
