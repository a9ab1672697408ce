package scheduling;

import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * A scenario file: sections that edit configuration files, and sections of steps, in order.
 *
 * <p>{@code {{tested|control}}} marks what the scenario is about. The control run reads the part
 * after the bar, or nothing if there is no bar.
 */
public record Script(List<Section> sections) {
  private static final Pattern HEADING = Pattern.compile("\\[([\\w.-]+)]");
  private static final Pattern MARK =
      Pattern.compile("\\{\\{([^|]*?)(?:\\|(.*?))?}}", Pattern.DOTALL);

  /** The lines under one heading, which is the name of a file or {@code steps}. */
  record Section(String name, List<String> lines) {}

  public static Script tested(String text) {
    return parse(MARK.matcher(text).replaceAll("$1"));
  }

  public static Script control(String text) {
    return parse(MARK.matcher(text).replaceAll("$2"));
  }

  private static Script parse(String text) {
    List<Section> sections = new ArrayList<>();
    for (String line : text.lines().map(String::strip).toList()) {
      Matcher heading = HEADING.matcher(line);
      if (heading.matches()) {
        sections.add(new Section(heading.group(1), new ArrayList<>()));
      } else if (!line.isEmpty() && !line.startsWith("#")) {
        if (sections.isEmpty()) {
          throw new IllegalArgumentException("a [section] must come before: " + line);
        }
        sections.get(sections.size() - 1).lines.add(line);
      }
    }
    return new Script(sections);
  }
}
