package harness;

import static java.util.stream.Collectors.joining;

import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;
import java.util.Map;
import java.util.SortedMap;
import java.util.StringJoiner;
import java.util.TreeMap;
import java.util.stream.Stream;

/** Prints the cases of every class in a directory as JSON, so that choosing cases needs no JVM. */
public final class Catalog {
  private Catalog() {}

  public static void main(String[] arguments) throws Exception {
    Path classes = Path.of(arguments[0]);
    StringJoiner json = new StringJoiner(",", "{", "}");
    try (Stream<Path> files = Files.walk(classes)) {
      for (Path file : files.filter(path -> path.toString().endsWith(".class")).toList()) {
        String name = classes.relativize(file).toString().replace(".class", "").replace('/', '.');
        var cases = casesOf(Class.forName(name, false, Catalog.class.getClassLoader()));
        if (!cases.isEmpty()) {
          String list = cases.entrySet().stream().map(Catalog::describe).collect(joining(","));
          json.add("\"%s\":[%s]".formatted(name, list));
        }
      }
    }
    System.out.println(json);
  }

  static SortedMap<String, Method> casesOf(Class<?> suite) {
    SortedMap<String, Method> cases = new TreeMap<>();
    if (Suite.class.isAssignableFrom(suite)) {
      for (Method method : suite.getMethods()) {
        if (method.isAnnotationPresent(Case.class)) {
          cases.put(method.getName().replaceAll("[A-Z]", "-$0").toLowerCase(Locale.ROOT), method);
        }
      }
    }
    return cases;
  }

  private static String describe(Map.Entry<String, Method> entry) {
    Case marks = entry.getValue().getAnnotation(Case.class);
    return "{\"name\":\"%s\",\"slow\":%b,\"spinnery-only\":%b}"
        .formatted(entry.getKey(), marks.slow(), marks.spinneryOnly());
  }
}
