package harness;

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

  private String seeEnd(String label, Process running) throws Exception {
    closedAtEnd(running::destroyForcibly);
    see(label, "exit " + running.waitFor());
    return command().outputOf(label);
  }

  private HadoopCommand command() {
    return new HadoopCommand(cluster, scratch);
  }
}
