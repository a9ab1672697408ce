package secure;

import harness.Application;
import harness.Case;
import harness.Chromium;
import harness.Cluster;
import harness.HadoopCommand;
import harness.SparkUi;
import harness.Wait;
import harness.YarnCommand;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.GetApplicationReportRequest;
import org.apache.hadoop.yarn.api.protocolrecords.GetApplicationsRequest;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.LogAggregationStatus;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;

/**
 * Real jobs and commands on a whole secure site: privacy, HDFS, the setuid executor, log
 * aggregation, SPNEGO and HTTPS.
 */
public final class WholeSite extends SecureSpark {
  @Case(spinneryOnly = true)
  public void sparkWithKeytab() throws Exception {
    seeLogsOwner(runWithKeytab());
  }

  @Case(spinneryOnly = true)
  public void sparkWithProxyUser() throws Exception {
    seeLogsOwner(runWithProxyUser());
  }

  /** Debian's Chromium has no SPNEGO, so it gets the cookie that curl has earned for bob. */
  @Case(spinneryOnly = true, slow = true)
  public void sparksPagesInChromium() throws Exception {
    List<String> options = new ArrayList<>(SparkUi.OPTIONS);
    options.add(jarsOnEveryNode());
    options.add("--conf=spark.acls.enable=true");
    options.add("--conf=spark.ui.view.acls=" + Cluster.shortName("bob"));
    countWordsOnHdfs("cluster", options, this::seeSparksPages);
  }

  private void seeSparksPages() throws Exception {
    String pages = applicationNamed(applicationName()).getTrackingUrl();
    see("without a ticket", Curl.send(cluster.realm, null, pages).status());
    see("for a user whom Spark does not list", Curl.send(cluster.realm, "eve", pages).status());
    String cookie = Curl.send(cluster.realm, "bob", pages).header("Set-Cookie");
    var given = Map.of("pages", pages, "cookie", Curl.find(cookie, "\"(.*)\""));
    Chromium.run(cluster, "secure-spark.mjs", given, this::see);
  }

  /** Its client follows the job at the AM, with a client-to-AM token. Its shuffle uses TLS. */
  @Case(spinneryOnly = true)
  public void mapReduce() throws Exception {
    String input = hdfs().write("text", "the wool and the wheel\nwool is yarn\n").toString();
    HadoopCommand hadoop = new HadoopCommand(cluster, scratch);
    List<String> settings =
        List.of("mapreduce.job.tags=word-count", "mapreduce.shuffle.ssl.enabled=true");
    Process client =
        hadoop.startExample("wordcount", settings, input, hdfs().path("counts").toString());
    closedAtEnd(client::destroyForcibly);
    see("wordcount", "exit " + client.waitFor());
    seePhrases("counters from the AM", hadoop.outputOf("wordcount"), "Shuffled Maps =1");
    see("answer", hdfs().linesOf("counts/part-*").replace('\t', '='));
    see("output owned by", hdfs().files.getFileStatus(hdfs().path("counts")).getOwner());
    ApplicationReport report = applicationNamed("word-count");
    see("submitted by", report.getUser());
    seeLogsOwner(report.getApplicationId());
  }

  private void seeLogsOwner(ApplicationId id) throws Exception {
    awaitLogs(Cluster.USER, id);
    var files = hdfs().files;
    String user = cluster.client.getApplicationReport(id).getUser();
    String pattern = "/tmp/logs/%s/*/*/%s/*".formatted(user, id);
    see("logs owned by", files.globStatus(new org.apache.hadoop.fs.Path(pattern))[0].getOwner());
  }

  private void awaitLogs(String viewer, ApplicationId id) throws Exception {
    var request = GetApplicationReportRequest.newInstance(id);
    ApplicationClientProtocol client = cluster.protocolFor(viewer);
    Wait.until(
        "the logs to be aggregated",
        () -> client.getApplicationReport(request).getApplicationReport().getLogAggregationStatus(),
        LogAggregationStatus.SUCCEEDED::equals);
  }

  @Case(alone = true, spinneryOnly = true)
  public void commandsFromATicketCache() throws Exception {
    // Hadoop's `yarn logs` first tries each URL with the JVM's own trust, not ssl-client.xml's.
    cluster.trustItsCertificates();
    Application application = application();
    String script = "id -un ><LOG_DIR>/stdout; " + commandOf(application);
    application.context.getAMContainerSpec().setCommands(List.of(script));
    JobTokens.submit(application, JobTokens.forHdfs(cluster)).awaitAm(1).register();
    application.await(YarnApplicationState.RUNNING);
    String id = application.id.toString();
    String[] logs = {"logs", "-applicationId", id, "-log_files", "stdout"};

    seeBoth("list", Cluster.shortName("alice"), "application", "-list");
    seeBoth("nodes", "Total Nodes:1", "node", "-list");
    seeBoth("queue", "State : RUNNING", "queue", "-status", "default");
    seeBoth("groups", "eve : guests", "rmadmin", "-getGroups", "eve");
    seeBoth("logs while it runs", "LogContents:\n\\S+", logs);
    see("kill by another user", spinneryAs("eve", "application", "-kill", id).startsWith("exit 0"));
    see("eve reads its logs", spinneryAs("eve", logs).contains("LogContents"));
    String withoutTicket = spinneryAs("none", "application", "-list");
    seePhrases("without a ticket", withoutTicket, "exit [1-9]", "kinit");
    seePhrases("kill", spinneryAs("alice", "application", "-kill", id), "exit 0");
    application.awaitEnd();
    awaitLogs(Cluster.USER, application.id);
    seeBoth("status", "State : KILLED", "application", "-status", id);
    seeBoth("logs afterwards", "LogContents:\n\\S+", logs);
    see("eve reads them afterwards", spinneryAs("eve", logs).contains("LogContents"));
  }

  /** The command must fetch an HDFS token, or the node could not upload the logs. */
  @Case(spinneryOnly = true)
  public void spinneryRun() throws Exception {
    String printed = spinneryAs("bob", "run", "--", "id", "-un");
    seePhrases("run", printed, "exit 0", Cluster.shortName("bob"));
    ApplicationClientProtocol bob = cluster.protocolFor("bob");
    ApplicationId application =
        bob.getApplications(GetApplicationsRequest.newInstance()).getApplicationList().stream()
            .filter(report -> report.getName().matches("id\\b.*"))
            .findAny()
            .orElseThrow()
            .getApplicationId();
    awaitLogs("bob", application);
    String id = application.toString();
    seePhrases("logs", spinneryAs("bob", "logs", "-applicationId", id), "exit 0", "LogType:stdout");
  }

  /** Runs both commands as alice. They must print the same, which must match {@code phrase}. */
  private void seeBoth(String label, String phrase, String... commandLine) throws Exception {
    Path configuration = cluster.root.resolve("conf");
    String hadoops = YarnCommand.HADOOPS.run(configuration, commandLine);
    String spinnerys = YarnCommand.SPINNERYS.run(configuration, commandLine);
    seePhrases(label, hadoops, "exit 0", phrase);
    if (!spinnerys.equals(hadoops)) {
      see(label + " from Hadoop's command", hadoops);
      see(label + " from Spinnery's", spinnerys);
    }
  }

  /** The exit status of Spinnery's command with a user's ticket cache, and all that it printed. */
  private String spinneryAs(String user, String... commandLine) throws Exception {
    ProcessBuilder command = YarnCommand.spinnery(cluster.root.resolve("conf"), commandLine);
    command.environment().put("KRB5CCNAME", cluster.realm.ticketCache(user).toString());
    Process process = command.directory(scratch.toFile()).redirectErrorStream(true).start();
    closedAtEnd(process::destroyForcibly);
    String printed = new String(process.getInputStream().readAllBytes());
    System.err.println(user + ": " + Arrays.toString(commandLine) + ": " + printed);
    return "exit " + process.waitFor() + "\n" + printed;
  }

  @Case(spinneryOnly = true)
  public void secretsStayOutOfContainers() throws Exception {
    Application victim = JobTokens.submit(application(), JobTokens.forHdfs(cluster));
    victim.awaitAm(1);
    String tokenFile =
        Files.readString(victim.amFile(1, "env"))
            .replaceAll("(?s).*HADOOP_TOKEN_FILE_LOCATION=(\\S+).*", "$1");
    Path found = scratch.resolve("found");
    String script =
        "for file in $HADOOP_TOKEN_FILE_LOCATION %s %s; do test -r $file; echo $?; done >%s\n"
            .formatted(cluster.realm.keytab("nm"), tokenFile, found);
    String command = "bash " + Files.writeString(scratch.resolve("read.sh"), script) + "; ";
    Application other = applicationOf("bob");
    other.context.getAMContainerSpec().setCommands(List.of(command + commandOf(other)));
    other.submit().awaitAm(1);
    List<String> statuses = Files.readAllLines(found);
    see("bob reads his own tokens", statuses.get(0).equals("0"));
    see("the node's keytab", statuses.get(1).equals("0"));
    see("alice's tokens", statuses.get(2).equals("0"));
    List<String> environment = Files.readAllLines(other.amFile(1, "env"));
    see("variables", environment.stream().filter(line -> line.startsWith("KRB5")).toList());
  }

  @Case(spinneryOnly = true)
  public void aUserWithoutAnAccount() throws Exception {
    Application application = applicationOf("eve");
    application.context.setMaxAppAttempts(1);
    ApplicationReport end = application.submit().awaitEnd();
    see("state", end.getYarnApplicationState());
    seePhrases("diagnostics", end.getDiagnostics(), "User eve not found");
  }

  @Case(spinneryOnly = true)
  public void aCancelledHdfsToken() throws Exception {
    Token<?> token = JobTokens.forHdfs(cluster);
    token.cancel(cluster.configuration);
    ApplicationReport end = JobTokens.submit(application(), token).awaitEnd();
    see("state", end.getYarnApplicationState());
    seePhrases("diagnostics", end.getDiagnostics(), "Failed to renew token: Kind: \\w+");
  }

  private static String commandOf(Application application) {
    return application.context.getAMContainerSpec().getCommands().get(0);
  }
}
