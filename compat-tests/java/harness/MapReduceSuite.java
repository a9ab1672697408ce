package harness;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** Cases that run Hadoop's own programs through {@link HadoopCommand}. */
public abstract class MapReduceSuite extends ContainerSuite {
  /** Runs a program of the examples' jar, records how it ends, and returns what it printed. */
  protected final String example(String program, List<String> settings, String... arguments)
      throws Exception {
    return seeEnd(program, command().startExample(program, settings, arguments));
  }

  /**
   * Runs a class as the {@code hadoop} command does. Records how it ends, and returns its output.
   */
  protected final String hadoop(String label, String mainClass, List<String> arguments)
      throws Exception {
    return seeEnd(label, command().start(label, mainClass, arguments));
  }

  /** Runs DistributedShell with these options beside its jar, and returns what it printed. */
  protected final String distributedShell(String options) throws Exception {
    String main = "org.apache.hadoop.yarn.applications.distributedshell.Client";
    Path jar = cluster.root.resolve("hadoop/share/hadoop/yarn");
    jar = jar.resolve("hadoop-yarn-applications-distributedshell-3.4.2.jar");
    return hadoop("distributed-shell", main, List.of(("-jar " + jar + " " + options).split(" ")));
  }

  /**
   * The text of each container's log with this name, for the application whose id a client printed.
   */
  protected final List<String> logsOf(String printed, String name) throws IOException {
    String application = printed.replaceAll("(?s).*Submitted application (\\w+).*", "$1");
    List<String> texts = new ArrayList<>();
    for (String node : List.of("node1", "node2")) {
      File[] containers = cluster.root.resolve(node + "/logs/" + application).toFile().listFiles();
      for (File container : containers == null ? new File[0] : containers) {
        Path log = container.toPath().resolve(name);
        if (Files.exists(log)) {
          texts.add(Files.readString(log));
        }
      }
    }
    return texts;
  }

  private String seeEnd(String label, Process running) throws Exception {
    closedAtEnd(running::destroyForcibly);
    see(label, "exit " + running.waitFor());
    return command().outputOf(label);
  }

  private HadoopCommand command() {
    return new HadoopCommand(cluster, scratch);
  }
}
