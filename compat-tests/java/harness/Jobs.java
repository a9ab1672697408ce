package harness;

import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.spi.ToolProvider;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** The programs in {@code jobs/}, which the cases submit. */
public final class Jobs {
  private Jobs() {}

  public static Path source(Cluster cluster, String file) {
    Path suites = cluster.suiteDirectory;
    while (!suites.endsWith("suites")) {
      suites = suites.getParent();
    }
    return suites.resolveSibling("jobs").resolve(file);
  }

  /**
   * Compiles a job against the jars beneath {@code libraries}, into a jar in {@code directory}.
   * Warnings are errors.
   */
  public static Path jar(Cluster cluster, String name, Path libraries, Path directory)
      throws IOException {
    String classes = Files.createDirectories(directory.resolve("classes")).toString();
    String classpath;
    try (Stream<Path> jars = Files.walk(libraries)) {
      classpath =
          jars.map(Path::toString)
              .filter(file -> file.endsWith(".jar"))
              .collect(Collectors.joining(":"));
    }
    String source = source(cluster, name + ".java").toString();
    String lint = "-Xlint:all,-classfile,-path,-options";
    run(
        "javac",
        "--release=8",
        lint,
        "-Werror",
        "-proc:none",
        "-cp",
        classpath,
        "-d",
        classes,
        source);
    Path jar = directory.resolve(name + ".jar");
    run("jar", "--create", "--file", jar.toString(), "--main-class", name, "-C", classes, ".");
    return jar;
  }

  private static void run(String tool, String... arguments) throws IOException {
    StringWriter output = new StringWriter();
    PrintWriter out = new PrintWriter(output, true);
    if (ToolProvider.findFirst(tool).orElseThrow().run(out, out, arguments) != 0) {
      throw new IOException(tool + " failed: " + output);
    }
  }
}
