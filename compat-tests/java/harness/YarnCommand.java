package harness;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.lang.ProcessBuilder.Redirect;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.hadoop.util.Tool;
import org.apache.hadoop.util.ToolRunner;
import org.apache.hadoop.yarn.client.cli.ApplicationCLI;
import org.apache.hadoop.yarn.client.cli.ClusterCLI;
import org.apache.hadoop.yarn.client.cli.LogsCLI;
import org.apache.hadoop.yarn.client.cli.NodeCLI;
import org.apache.hadoop.yarn.client.cli.QueueCLI;
import org.apache.hadoop.yarn.client.cli.RMAdminCLI;
import org.apache.hadoop.yarn.client.cli.YarnCLI;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.webapp.util.WebServiceClient;

/** The two implementations of the {@code yarn} command. */
public enum YarnCommand {
  /** Hadoop's command, in this JVM. It takes over standard output, so its cases run alone. */
  HADOOPS,
  /** Spinnery's command. While Apache YARN is being recorded, Hadoop's runs in its place. */
  SPINNERYS;

  private static final String PROGRAM = System.getenv("COMPAT_SPINNERY");

  public static boolean canBeCompared() {
    return PROGRAM != null;
  }

  /** The exit status as a shell sees it, and standard output. */
  public String run(Path configuration, String... commandLine) throws Exception {
    ByteArrayOutputStream printed = new ByteArrayOutputStream();
    int status;
    if (this == SPINNERYS && canBeCompared()) {
      Process process = spinnery(configuration, commandLine).start();
      process.getOutputStream().close();
      process.getInputStream().transferTo(printed);
      status = process.waitFor();
    } else {
      status = inThisProcess(new PrintStream(printed, true, UTF_8), commandLine) & 0xff;
    }
    return "exit " + status + "\n" + printed.toString(UTF_8);
  }

  public static ProcessBuilder spinnery(Path configuration, String... commandLine) {
    List<String> command = new ArrayList<>(List.of(PROGRAM, "--config", configuration.toString()));
    command.addAll(List.of(commandLine));
    ProcessBuilder builder = new ProcessBuilder(command).redirectError(Redirect.INHERIT);
    builder.environment().put("HADOOP_USER_NAME", Cluster.USER);
    return builder;
  }

  /** Does what each class's {@code main} does, but for the exit. */
  private static int inThisProcess(PrintStream out, String[] commandLine) throws IOException {
    PrintStream usual = System.out;
    System.setOut(out);
    try {
      YarnConfiguration configuration = new YarnConfiguration();
      WebServiceClient.initialize(configuration);
      Tool tool =
          switch (commandLine[0]) {
            case "node" -> new NodeCLI();
            case "queue" -> new QueueCLI();
            case "cluster" -> new ClusterCLI();
            case "rmadmin" -> new RMAdminCLI();
            case "logs" -> new LogsCLI();
            default -> new ApplicationCLI();
          };
      if (tool instanceof YarnCLI command) {
        command.setSysOutPrintStream(out);
        command.setSysErrPrintStream(System.err);
      }
      String[] arguments =
          tool instanceof ApplicationCLI
              ? ApplicationCLI.preProcessArgs(commandLine)
              : Arrays.copyOfRange(commandLine, 1, commandLine.length);
      return ToolRunner.run(configuration, tool, arguments);
    } catch (Exception thrown) {
      System.err.println(String.join(" ", commandLine) + ": " + thrown);
      return 1;
    } finally {
      System.setOut(usual);
    }
  }
}
