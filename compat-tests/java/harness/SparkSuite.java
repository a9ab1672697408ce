package harness;

import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.yarn.api.records.ApplicationReport;

/** Cases that run an unmodified {@code spark-submit}. */
public abstract class SparkSuite extends Suite {
  private static final String CHEAP_JVM =
      "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData";

  /** Added to the environment of spark-submit. */
  protected final Map<String, String> variables = new HashMap<>();

  private Path sparkHome = Path.of(System.getenv("SPARK_HOME"));

  /** Chooses another of the suite's releases than its first. */
  protected final void useSpark(String release) {
    sparkHome = Path.of(System.getenv("SPARK_HOME_" + release.replace('.', '_')));
  }

  /** Spark's jars are then read in place, instead of being zipped, staged and localized. */
  protected final String jarsOnEveryNode() {
    return "--conf=spark.yarn.jars=local:" + sparkHome + "/jars/*";
  }

  protected final String job(String file) {
    return Jobs.source(cluster, file).toString();
  }

  /** Runs Spark's own example. */
  protected final void computePi() throws Exception {
    String output =
        submit("client", List.of(jarsOnEveryNode(), sparkHome + "/examples/pi.py", "2"));
    seePhrases("answer", output, "Pi is roughly 3\\.");
  }

  /** Runs word_count.py with a module, a file and an archive, and records its answer. */
  protected final void countWords(String mode, List<String> options, String... arguments)
      throws Exception {
    Path ignored = Files.writeString(scratch.resolve("ignored.txt"), "the and");
    Path corpus =
        Archives.tar(
            scratch.resolve("texts.tar.gz"),
            "texts/0.txt",
            "The wool and the wheel",
            "texts/1.txt",
            "the Wheel spins wool",
            "texts/2.txt",
            "wool spins",
            "texts/3.txt",
            "and WOOL is yarn");
    Path answer = scratch.resolve("answer.txt");
    List<String> command = new ArrayList<>(options);
    command.addAll(List.of("--py-files", job("shipped.py"), "--files", ignored.toString()));
    command.addAll(
        List.of("--archives", corpus + "#corpus", job("word_count.py"), answer.toString()));
    command.addAll(List.of(arguments));
    submit(mode, command);
    see("answer", Files.exists(answer) ? Files.readString(answer) : "none");
  }

  /**
   * Runs SparkWords.java from HDFS to HDFS, and records its answer. {@code meanwhile} runs once the
   * work is done, while the driver and the executor are still there.
   */
  protected final void countWordsOnHdfs(String mode, List<String> options, Action meanwhile)
      throws Exception {
    Path jar = Jobs.jar(cluster, "SparkWords", sparkHome.resolve("jars"), scratch);
    String text = "the wool and the wheel\nthe wheel spins wool\nwool is yarn\n";
    List<String> arguments = new ArrayList<>(options);
    arguments.add("--files=" + hdfs().write("ignored.txt", "the\nand\n"));
    arguments.addAll(List.of("--class=SparkWords", jar.toString()));
    arguments.addAll(List.of(hdfs().write("text", text) + "", hdfs().path("counts") + ""));
    arguments.add(scratch.toString());
    Process submit = start(applicationName(), mode, arguments);
    Path waiting = scratch.resolve("waiting");
    Wait.until(
        "the work to be done",
        Duration.ofMinutes(8),
        () -> Files.exists(waiting) || !submit.isAlive(),
        Boolean::booleanValue);
    if (Files.exists(waiting)) {
      see("versions", Files.readString(waiting));
      see("staged on HDFS", isStaged());
      meanwhile.run();
    }
    Files.createFile(scratch.resolve("open"));
    seeEnd(submit);
    see("answer", hdfs().linesOf("counts/part-*"));
    Wait.until("Spark to remove its staging directory", () -> !isStaged());
  }

  private boolean isStaged() throws Exception {
    String directory = ".sparkStaging/" + applicationNamed(applicationName()).getApplicationId();
    return hdfs().files.exists(new org.apache.hadoop.fs.Path(directory));
  }

  /** The name of the case's application, unless it starts several. */
  protected final String applicationName() {
    return scratch.getFileName().toString();
  }

  /** Records how spark-submit and its application end, and returns what it printed. */
  protected final String submit(String mode, List<String> arguments) throws Exception {
    return seeEnd(start(applicationName(), mode, arguments));
  }

  private String seeEnd(Process submit) throws Exception {
    String name = applicationName();
    see("spark-submit", "exit " + submit.waitFor());
    ApplicationReport report =
        Wait.until(
            "the application to end",
            () -> applicationNamed(name),
            found -> found.getFinishTime() > 0);
    see(
        "application",
        "%s, %s, %d attempt"
            .formatted(
                report.getYarnApplicationState(),
                report.getFinalApplicationStatus(),
                report.getCurrentApplicationAttemptId().getAttemptId()));
    return Files.readString(logOf(name));
  }

  /**
   * Starts spark-submit for an application with a lower-case {@code name}, and does not wait. A
   * {@code mode} such as {@code yarn-cluster} is given as the master, as before Spark 3.
   */
  protected final Process start(String name, String mode, List<String> arguments) throws Exception {
    List<String> command =
        new ArrayList<>(List.of(sparkHome + "/bin/spark-submit", "--name", name));
    command.addAll(
        mode.startsWith("yarn-")
            ? List.of("--master", mode)
            : List.of("--master", "yarn", "--deploy-mode", mode));
    if (cluster.configuration.get("fs.defaultFS").startsWith("file:")) {
      command.add("--conf=spark.yarn.stagingDir=" + scratch.toUri());
    }
    for (String setting :
        List.of(
            "spark.yarn.tags=" + name,
            "spark.yarn.maxAppAttempts=1",
            "spark.executor.instances=1",
            "spark.ui.enabled=false",
            "spark.driver.bindAddress=127.0.0.1",
            "spark.yarn.appMasterEnv.SPARK_LOCAL_IP=127.0.0.1",
            "spark.executorEnv.SPARK_LOCAL_IP=127.0.0.1",
            "spark.driver.extraJavaOptions=" + CHEAP_JVM,
            "spark.executor.extraJavaOptions=" + CHEAP_JVM,
            "spark.yarn.am.extraJavaOptions=" + CHEAP_JVM,
            "spark.yarn.am.waitTime=400s")) {
      command.add("--conf=" + setting);
    }
    command.addAll(arguments);

    ProcessBuilder submit = new ProcessBuilder(command).directory(scratch.toFile());
    submit.environment().put("SPARK_LOCAL_IP", "127.0.0.1");
    submit.environment().put("SPARK_SUBMIT_OPTS", CHEAP_JVM);
    submit.environment().put("SPARK_LAUNCHER_OPTS", CHEAP_JVM);
    submit.environment().put("HADOOP_USER_NAME", Cluster.USER);
    submit.environment().put("PYTHONDONTWRITEBYTECODE", "1");
    submit.environment().put("SPARK_HOME", sparkHome.toString());
    submit.environment().putAll(variables);
    Process running = submit.redirectErrorStream(true).redirectOutput(logOf(name).toFile()).start();
    closedAtEnd(running::destroyForcibly);
    return running;
  }

  protected final Path logOf(String name) {
    return cluster.root.resolve("spark-submit-" + name + ".log");
  }

  protected final ApplicationReport applicationNamed(String name) throws Exception {
    return cluster.client.getApplications().stream()
        .filter(report -> report.getApplicationTags().contains(name))
        .findAny()
        .orElseThrow(() -> new IllegalStateException("Spark submitted no application"));
  }
}
