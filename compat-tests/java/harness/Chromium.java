package harness;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.StringJoiner;
import java.util.function.BiConsumer;

/** Runs a script of {@code browser/}, which drives Chromium and prints its observations. */
public final class Chromium {
  private Chromium() {}

  /** The script gets {@code given}, and as {@code home} the ResourceManager's web address. */
  public static void run(
      Cluster cluster, String script, Map<String, ?> given, BiConsumer<String, String> see)
      throws IOException, InterruptedException {
    StringJoiner json = new StringJoiner(",", "{", "}");
    json.add("\"home\":\"http://127.0.0.1:" + cluster.address("webapp.address").getPort() + "\"");
    given.forEach((name, value) -> json.add("\"" + name + "\":\"" + value + "\""));
    Path source = Jobs.source(cluster, script).getParent().resolveSibling("browser");
    Path errors = cluster.root.resolve(script + ".log");
    Process node =
        new ProcessBuilder("node", source.resolve(script).toString(), json.toString())
            .redirectError(errors.toFile())
            .start();
    node.inputReader(StandardCharsets.UTF_8)
        .lines()
        .map(line -> line.split(": ", 2))
        .forEach(parts -> see.accept(parts[0], parts[1]));
    if (node.waitFor() != 0) {
      throw new IOException(script + " failed: " + Files.readString(errors));
    }
  }
}
