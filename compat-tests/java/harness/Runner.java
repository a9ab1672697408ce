package harness;

import java.io.IOException;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/**
 * Runs cases against the cluster that {@code HADOOP_CONF_DIR} describes.
 *
 * <p>Arguments: the suite's class and directory, the run's directory, the number of NodeManagers to
 * wait for, then the cases. Each case leaves {@code results/CASE.txt}, and {@code
 * results/CASE.failure} if it did not reach its end.
 */
public final class Runner {
  private static final int CASES_AT_ONCE = 6;
  private static final Duration CASE_LIMIT = Duration.ofMinutes(10);

  private final Class<? extends Suite> suiteClass;
  private final Map<String, Method> methods;
  private final Cluster cluster;

  private Runner(Class<? extends Suite> suiteClass, Cluster cluster) {
    this.suiteClass = suiteClass;
    this.methods = Catalog.casesOf(suiteClass);
    this.cluster = cluster;
  }

  public static void main(String[] arguments) {
    int status = 0;
    try {
      // Hadoop looks for its files through this loader, as if they were on the classpath.
      URL[] configuration = {Path.of(System.getenv("HADOOP_CONF_DIR")).toUri().toURL()};
      Thread.currentThread().setContextClassLoader(new URLClassLoader(configuration));
      System.setProperty("HADOOP_USER_NAME", Cluster.USER);
      Cluster cluster = new Cluster(Path.of(arguments[1]), Path.of(arguments[2]));
      int nodes = Integer.parseInt(arguments[3]);
      if (nodes > 0) {
        cluster.awaitNodes(nodes);
      }
      new Runner(Class.forName(arguments[0]).asSubclass(Suite.class), cluster)
          .runAll(Arrays.asList(arguments).subList(4, arguments.length));
    } catch (Throwable failure) {
      failure.printStackTrace();
      status = 1;
    }
    // Hadoop's clients leave threads and shutdown hooks that only delay the end.
    Runtime.getRuntime().halt(status);
  }

  private void runAll(List<String> names) throws Exception {
    ExecutorService pool = Executors.newFixedThreadPool(CASES_AT_ONCE);
    List<String> together = new ArrayList<>();
    for (String name : names) {
      if (methodOf(name).getAnnotation(Case.class).alone()) {
        run(name);
      } else {
        together.add(name);
      }
    }
    for (Future<Void> run : together.stream().map(name -> pool.submit(() -> run(name))).toList()) {
      run.get();
    }
  }

  /** A case without a method of its own is named after a scenario file. */
  private Method methodOf(String name) {
    return methods.getOrDefault(name, methods.get("scenario"));
  }

  private Void run(String name) throws Exception {
    Path results = Files.createDirectories(cluster.root.resolve("results"));
    Suite suite = suiteClass.getConstructor().newInstance();
    suite.begin(name, cluster);
    FutureTask<Object> body = new FutureTask<>(() -> methodOf(name).invoke(suite));
    new Thread(body, name).start();
    Path failureFile = results.resolve(name + ".failure");
    try {
      body.get(CASE_LIMIT.toSeconds(), TimeUnit.SECONDS);
    } catch (ExecutionException wrapped) {
      Throwable cause = wrapped.getCause();
      report(cause instanceof InvocationTargetException ? cause.getCause() : cause, failureFile);
    } catch (TimeoutException late) {
      body.cancel(true);
      Files.writeString(failureFile, "it did not end in " + CASE_LIMIT.toMinutes() + " minutes");
    }
    Files.writeString(results.resolve(name + ".txt"), suite.recording());
    try {
      suite.end();
    } catch (Exception failure) {
      if (!Files.exists(failureFile)) {
        report(failure, failureFile);
      }
    }
    return null;
  }

  /** The log gets the whole trace; the report, only the frames that are ours. */
  private static void report(Throwable failure, Path file) throws IOException {
    failure.printStackTrace();
    List<String> lines = new ArrayList<>(failure.toString().lines().limit(12).toList());
    Arrays.stream(failure.getStackTrace())
        .filter(frame -> !frame.getClassName().matches("(java|jdk|org|com)\\..*|harness.Runner"))
        .forEach(frame -> lines.add("  at " + frame));
    Files.write(file, lines);
  }
}
