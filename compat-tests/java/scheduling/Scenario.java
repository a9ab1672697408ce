package scheduling;

import harness.Cluster;
import harness.Wait;
import java.io.EOFException;
import java.io.IOException;
import java.lang.reflect.UndeclaredThrowableException;
import java.net.SocketException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.function.BiPredicate;
import org.apache.hadoop.ipc.RemoteException;
import org.apache.hadoop.yarn.exceptions.YarnException;

/** One run of a {@link Script}, against a ResourceManager of its own. */
public final class Scenario implements AutoCloseable {
  private final Site site;
  private final BiPredicate<String, String> observer;
  private final Map<String, Integer> timesSeen = new HashMap<>();
  private Testbed testbed;
  private ApplicationSteps applications;
  private boolean stopped;
  private int mostHeldUnderContention;

  /** {@code observer} gets each label and value, and returns whether to go on. */
  public Scenario(Cluster cluster, Path directory, BiPredicate<String, String> observer)
      throws IOException {
    this.observer = observer;
    site = new Site(cluster, directory);
  }

  /** The most containers that were seen to be held while a request went unmet. */
  public int mostHeldUnderContention() {
    return mostHeldUnderContention;
  }

  public void play(Script script) throws Exception {
    for (Script.Section section : script.sections()) {
      if (!section.name().equals("steps")) {
        site.edit(section.name(), section.lines());
        continue;
      }
      if (testbed == null) {
        testbed = new Testbed(site);
        applications = new ApplicationSteps(testbed);
      }
      for (String line : section.lines()) {
        System.err.println("[" + site.directory.getParent().getFileName() + "] " + line);
        take(new Step(line));
        if (stopped) {
          return;
        }
      }
    }
  }

  private void take(Step step) throws Exception {
    String result = act(step);
    step.requireAllRead();
    if (result != null) {
      observe(step.label, result);
    }
    testbed.drain();
  }

  private String act(Step step) throws Exception {
    ClusterSteps administrator = new ClusterSteps(testbed);
    return switch (step.word(0)) {
      case "submit" -> applications.submit(step);
      case "ask" -> outcome(() -> applications.ask(step));
      case "complete" -> applications.complete(step);
      case "resize" -> outcome(() -> applications.resize(step));
      case "kill" -> outcome(() -> applications.kill(step));
      case "move" -> outcome(() -> applications.move(step));
      case "prioritize" -> outcome(() -> applications.prioritize(step));
      case "expire" -> outcome(() -> applications.expire(step));
      case "view" -> outcome(() -> applications.view(step));
      case "nodes" -> administrator.addNodes(step);
      case "heartbeats" -> administrator.heartbeats(step);
      case "refresh" -> outcome(() -> administrator.refresh(step));
      case "groups" -> outcome(() -> administrator.groups(step));
      case "add-label" -> outcome(() -> administrator.addLabel(step));
      case "remove-label" -> outcome(() -> administrator.removeLabel(step));
      case "label" -> outcome(() -> administrator.labelHost(step));
      default -> {
        watch(step);
        yield null;
      }
    };
  }

  private void watch(Step step) throws Exception {
    switch (step.word(0)) {
      case "quiet-period" -> testbed.quiet = Duration.ofMillis(step.number(1));
      case "wait" -> testbed.runUntilQuiet(1, Duration.ofMillis(step.number(1)));
      case "await" ->
          Wait.until(
              step.word(1) + " to get a container",
              () -> {
                testbed.drain();
                return testbed.named(step.word(1)).get(0).granted > 0;
              });
      case "see" -> see(step.words.subList(1, step.words.size()));
      default -> throw new IllegalArgumentException("there is no step " + step.word(0));
    }
  }

  private void see(List<String> views) throws Exception {
    testbed.settle();
    for (String view : views) {
      observe(view, Views.show(testbed, view));
    }
    int held = 0;
    boolean contended = false;
    for (Job job : testbed.allJobs()) {
      var report = job.report();
      held += Views.containersOf(job, report);
      contended |= report.getFinishTime() == 0 && job.granted < job.asked;
    }
    mostHeldUnderContention = Math.max(mostHeldUnderContention, contended ? held : 0);
  }

  private void observe(String label, String value) {
    int times = timesSeen.merge(label, 1, Integer::sum);
    stopped |= !observer.test(times == 1 ? label : label + " (" + times + ")", value);
  }

  /** What a call returns, or the class of the exception with which the server refuses it. */
  static String outcome(Callable<String> call) throws Exception {
    try {
      return call.call();
    } catch (SocketException | EOFException broken) {
      throw broken;
    } catch (YarnException | IOException | UndeclaredThrowableException refusal) {
      Throwable cause =
          refusal instanceof UndeclaredThrowableException ? refusal.getCause() : refusal;
      System.err.println("refused: " + String.valueOf(cause.getMessage()).split("\n\tat ")[0]);
      String type =
          cause instanceof RemoteException remote
              ? remote.getClassName()
              : cause.getClass().getName();
      return "rejected with " + type.substring(type.lastIndexOf('.') + 1);
    }
  }

  @Override
  public void close() throws IOException {
    if (testbed != null) {
      testbed.close();
    }
  }
}
