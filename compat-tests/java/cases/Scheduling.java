package cases;

import harness.Case;
import harness.Suite;
import java.nio.file.Files;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import scheduling.Daemon;
import scheduling.Scenario;
import scheduling.Script;
import scheduling.Site;
import scheduling.SpinneryDaemon;

/**
 * Runs each scenario file, which the suite's README describes.
 *
 * <p>A scenario proves something only if it is contended, is large enough for one container not to
 * matter, and comes out differently without the setting that it is about. All three are checked.
 */
public final class Scheduling extends Suite {
  private static final int FEWEST_CONTAINERS = 50;

  /** Apache YARN's daemon, and any custom resource type, live in this JVM's static fields. */
  private static final ReadWriteLock STATIC_FIELDS = new ReentrantReadWriteLock(true);

  @Case
  public void scenario() throws Exception {
    String text =
        Files.readString(cluster.suiteDirectory.resolve(scratch.getFileName() + ".scenario"));
    boolean alone = !SpinneryDaemon.isUnderTest() || text.contains(Site.RESOURCE_TYPES);
    Lock lock = alone ? STATIC_FIELDS.writeLock() : STATIC_FIELDS.readLock();
    lock.lock();
    try {
      playWithControl(text);
    } finally {
      if (alone) {
        Thread.currentThread().setContextClassLoader(cluster.configuration.getClassLoader());
        Daemon.declareResourceTypes(new YarnConfiguration());
      }
      lock.unlock();
    }
  }

  private void playWithControl(String text) throws Exception {
    Map<String, String> results = new HashMap<>();
    try (Scenario tested =
        new Scenario(
            cluster,
            scratch.resolve("tested"),
            (label, value) -> {
              see(label, value);
              results.put(label, value);
              return true;
            })) {
      tested.play(Script.tested(text));
      if (tested.mostHeldUnderContention() < FEWEST_CONTAINERS) {
        throw new IllegalStateException(
            "it held only "
                + tested.mostHeldUnderContention()
                + " containers while a request went unmet");
      }
    }

    AtomicBoolean differs = new AtomicBoolean();
    try (Scenario control =
        new Scenario(
            cluster,
            scratch.resolve("control"),
            (label, value) -> {
              if (results.containsKey(label) && !alike(results.get(label), value)) {
                System.err.println("the control run has " + label + ": " + value);
                differs.set(true);
              }
              return !differs.get();
            })) {
      control.play(Script.control(text));
    }
    if (!differs.get()) {
      throw new IllegalStateException("it comes out the same without the setting that it tests");
    }
  }

  /** Whether two results are the same, but for one container more or less in each count. */
  private static boolean alike(String one, String other) {
    String[] left = one.split("[ ,]+");
    String[] right = other.split("[ ,]+");
    boolean alike = left.length == right.length;
    for (int i = 0; alike && i < left.length; i++) {
      alike =
          left[i].equals(right[i])
              || left[i].startsWith("~")
                  && right[i].startsWith("~")
                  && Math.abs(
                          Long.parseLong(left[i].substring(1))
                              - Long.parseLong(right[i].substring(1)))
                      <= 1;
    }
    return alike;
  }
}
