package harness;

import java.io.IOException;
import java.net.InetAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** Starts Hadoop's own programs, unmodified, from the suite's {@code HADOOP_HOME}. */
public record HadoopCommand(Cluster cluster, Path scratch, Path configuration) {
  /** A command on the suite's own cluster. */
  public HadoopCommand(Cluster cluster, Path scratch) {
    this(cluster, scratch, Path.of(System.getenv("HADOOP_CONF_DIR")));
  }

  /** Starts a program of the examples' jar. Its name is the label of its output. */
  public Process startExample(String program, List<String> settings, String... arguments)
      throws Exception {
    List<String> command = jobArguments(program, settings, arguments);
    return start(program, "org.apache.hadoop.examples.ExampleDriver", command);
  }

  /** Starts a MapReduce job as {@code hadoop jar} does. */
  public Process startJar(String label, Path jar, List<String> settings, String... arguments)
      throws Exception {
    List<String> command = jobArguments(jar.toString(), settings, arguments);
    return start(label, "org.apache.hadoop.util.RunJar", command);
  }

  private List<String> jobArguments(String program, List<String> settings, String... arguments)
      throws IOException {
    List<String> command = new ArrayList<>(List.of(program));
    List<String> all =
        new ArrayList<>(
            List.of(
                "mapreduce.framework.name=yarn",
                // There is no history server, and the client must not look for one.
                "mapreduce.jobhistory.address=",
                "mapreduce.client.completion.pollinterval=200",
                "mapreduce.client.progressmonitor.pollinterval=200",
                "mapreduce.map.speculative=false",
                "mapreduce.reduce.speculative=false",
                // One failure of a task, or of a fetch, is a fault worth seeing.
                "mapreduce.map.maxattempts=1",
                "mapreduce.reduce.maxattempts=1",
                "mapreduce.am.max-attempts=1",
                "mapreduce.task.io.sort.mb=10",
                "mapreduce.map.env.JAVA_TOOL_OPTIONS=" + jvmOptions(),
                "mapreduce.reduce.env.JAVA_TOOL_OPTIONS=" + jvmOptions(),
                "yarn.app.mapreduce.am.env.JAVA_TOOL_OPTIONS=" + jvmOptions(),
                "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms=200"));
    all.addAll(settings);
    all.forEach(setting -> command.add("-D" + setting));
    command.addAll(List.of(arguments));
    return command;
  }

  /** Starts a class as the {@code hadoop} command does. */
  public Process start(String label, String mainClass, List<String> arguments) throws Exception {
    List<String> classPath = new ArrayList<>(List.of(configuration.toString()));
    for (String directory : List.of("common/lib", "common", "hdfs", "mapreduce", "yarn")) {
      classPath.add(cluster.root.resolve("hadoop/share/hadoop/" + directory + "/*").toString());
    }
    List<String> command = new ArrayList<>(List.of(System.getenv("JAVA_HOME") + "/bin/java"));
    command.add("-Dlog4j.configuration=" + getClass().getResource("/log4j.properties"));
    command.addAll(List.of("-cp", String.join(":", classPath), mainClass));
    command.addAll(arguments);
    ProcessBuilder client = new ProcessBuilder(command).directory(scratch.toFile());
    client.environment().put("JAVA_TOOL_OPTIONS", jvmOptions());
    client.environment().put("HADOOP_USER_NAME", Cluster.USER);
    return client.redirectErrorStream(true).redirectOutput(logOf(label).toFile()).start();
  }

  public String outputOf(String label) throws IOException {
    return Files.readString(logOf(label));
  }

  private Path logOf(String label) {
    return cluster.root.resolve(label + ".log");
  }

  /**
   * Options that make a JVM cheap and resolve the machine's name, which ApplicationMasters use, to
   * loopback.
   */
  private String jvmOptions() throws IOException {
    Path hosts = scratch.resolve("hosts");
    Files.writeString(hosts, "127.0.0.1 localhost " + InetAddress.getLocalHost().getHostName());
    return "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Djdk.net.hosts.file="
        + hosts;
  }
}
