package harness;

import java.time.Duration;
import java.util.concurrent.Callable;
import java.util.concurrent.TimeoutException;
import java.util.function.Predicate;

/** Polling with a deadline that a heavily loaded machine still meets. */
public final class Wait {
  public static final Duration LIMIT = Duration.ofSeconds(90);

  private Wait() {}

  /** The first value of {@code probe} that is {@code wanted}. */
  public static <T> T until(String what, Duration limit, Callable<T> probe, Predicate<T> wanted)
      throws Exception {
    long deadline = System.nanoTime() + limit.toNanos();
    for (long pause = 20; ; pause = Math.min(250, pause * 3 / 2)) {
      T value = probe.call();
      if (wanted.test(value)) {
        return value;
      }
      if (System.nanoTime() - deadline > 0) {
        throw new TimeoutException(
            "waited %d s for %s; last seen: %s".formatted(limit.toSeconds(), what, value));
      }
      Thread.sleep(pause);
    }
  }

  public static <T> T until(String what, Callable<T> probe, Predicate<T> wanted) throws Exception {
    return until(what, LIMIT, probe, wanted);
  }

  public static void until(String what, Callable<Boolean> condition) throws Exception {
    until(what, condition, Boolean::booleanValue);
  }
}
