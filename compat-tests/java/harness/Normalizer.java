package harness;

import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.regex.Pattern;

/**
 * Replaces the parts of a case's observations that change from run to run: ids, ports, times and
 * paths.
 */
final class Normalizer {
  private static final Pattern ID =
      Pattern.compile("(application|appattempt|container(?:_e\\d+)?)_(\\d{13}_\\d{4,})");

  private final Map<String, Character> applicationLetters = new HashMap<>();
  private final Path root;
  private final Path scratch;

  Normalizer(Path root, Path scratch) {
    this.root = root;
    this.scratch = scratch;
  }

  /** Applications become A, B and so on, in the order in which the case first shows them. */
  String apply(String text) {
    return ID.matcher(text)
        .replaceAll(id -> id.group(1) + "_" + letterOf(id.group(2)))
        .replace(scratch.toString(), "SCRATCH")
        .replace(root.toString(), "ROOT")
        .replaceAll("ROOT/node\\d+", "ROOT/NODE")
        .replaceAll("(localhost|127\\.0\\.0\\.1):\\d+", "LOOPBACK:PORT")
        .replaceAll("\\b\\d{13}\\b", "TIME");
  }

  private char letterOf(String application) {
    char next = (char) ('A' + applicationLetters.size());
    return applicationLetters.computeIfAbsent(application, unseen -> next);
  }
}
