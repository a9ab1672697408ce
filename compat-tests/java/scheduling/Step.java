package scheduling;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.hadoop.yarn.api.records.Resource;

/** One line of a scenario's steps: a verb, words, and {@code option=value} pairs. */
final class Step {
  final List<String> words = new ArrayList<>();

  /** What the recording calls this step. */
  final String label;

  private final Map<String, String> unread = new HashMap<>();

  Step(String line) {
    for (String word : line.split("\\s+")) {
      String[] pair = word.split("=", 2);
      if (pair.length == 2) {
        unread.put(pair[0], pair[1]);
      } else {
        words.add(word);
      }
    }
    label = String.join(" ", words) + (unread.containsKey("as") ? " as " + unread.get("as") : "");
  }

  String word(int index) {
    return words.get(index);
  }

  int number(int index) {
    return Integer.parseInt(word(index));
  }

  /** Takes an option, which can be read only once. */
  Optional<String> option(String name) {
    return Optional.ofNullable(unread.remove(name));
  }

  int option(String name, int otherwise) {
    return option(name).map(Integer::parseInt).orElse(otherwise);
  }

  List<String> list(String name) {
    return option(name).map(text -> List.of(text.split(","))).orElse(List.of());
  }

  /** The options {@code gb}, {@code vcores} and {@code gpu}. */
  Resource size(int gigabytes, int vcores) {
    long memoryMb =
        Math.round(1024 * option("gb").map(Double::parseDouble).orElse(1.0 * gigabytes));
    Resource size = Resource.newInstance(memoryMb, option("vcores", vcores));
    option("gpu").ifPresent(count -> size.setResourceValue("gpu", Long.parseLong(count)));
    return size;
  }

  /** A misspelt option must not pass for a setting that has no effect. */
  void requireAllRead() {
    if (!unread.isEmpty()) {
      throw new IllegalArgumentException(label + " has no options " + unread.keySet());
    }
  }
}
