package cases;

import harness.Case;
import harness.Suite;
import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.apache.hadoop.yarn.api.protocolrecords.GetQueueInfoRequest;
import org.apache.hadoop.yarn.api.records.QueueInfo;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.apache.hadoop.yarn.server.api.protocolrecords.RefreshQueuesRequest;
import org.apache.hadoop.yarn.util.resource.DominantResourceCalculator;
import scheduling.Clients;
import scheduling.Daemon;
import scheduling.Site;
import scheduling.SpinneryDaemon;

/** Whether queue files from real clusters load: at start-up, on a refresh, and in {@code check}. */
public final class QueueCorpus extends Suite {
  /** The one queue of the cluster that is refreshed. No file has it, and it may be removed. */
  private static final String RETIRED = "retired";

  private static final List<String> LABELS_AND_GPUS =
      List.of(
          "yarn.node-labels.enabled = true",
          "yarn.resource-types = gpu",
          "yarn.scheduler.capacity.resource-calculator = " + DominantResourceCalculator.class.getName());

  private int sites;

  @Case(alone = true)
  public void capacity() throws Exception {
    judgeAll("capacity-scheduler", List.of());
  }

  @Case(alone = true)
  public void capacityWithLabelsAndGpus() throws Exception {
    judgeAll("capacity-scheduler", LABELS_AND_GPUS);
  }

  @Case(alone = true)
  public void fair() throws Exception {
    judgeAll("fair-scheduler", List.of());
  }

  private void judgeAll(String kind, List<String> settings) throws Exception {
    String target = kind + ".xml";
    try (Stream<Path> files = Files.list(Path.of(System.getenv("COMPAT_NEEDED"), kind))) {
      for (Path file : files.filter(path -> path.toString().endsWith(".xml")).sorted().toList()) {
        Site fresh = site(target, settings);
        fresh.replace(target, file);
        String atStart = startUp(fresh);
        see(file.getFileName() + " at start-up", atStart);
        see(file.getFileName() + " in check", check(fresh, atStart));
        see(file.getFileName() + " on refresh", refresh(site(target, settings), target, file));
      }
    }
  }

  private Site site(String target, List<String> settings) throws IOException {
    Site site = new Site(cluster, scratch.resolve("site" + ++sites));
    site.edit("yarn-site.xml", settings);
    site.edit(target, target.equals(Site.FAIR)
        ? List.of("<queue name=\"" + RETIRED + "\"/>")
        : List.of("root.queues = " + RETIRED, "root.retired.capacity = 100", "root.retired.state = STOPPED"));
    return site;
  }

  private String startUp(Site site) throws Exception {
    try (Daemon daemon = Daemon.start(cluster, site)) {
      daemon.catchUp();
      return verdict();
    } catch (Daemon.Refusal refusal) {
      System.err.println("refused: " + refusal.getMessage());
      return "refused";
    }
  }

  /** Apache YARN has no check, so what it does at start-up is the standard. */
  private static String check(Site site, String atStart) throws Exception {
    if (!SpinneryDaemon.isUnderTest()) {
      return atStart.equals("refused") ? "exit 1" : "exit 0";
    }
    return "exit " + SpinneryDaemon.command(site, "check").redirectError(Redirect.INHERIT)
        .redirectOutput(Redirect.INHERIT).start().waitFor();
  }

  /** The verdict is read from the queues, since Apache YARN only logs a Fair Scheduler's refusal. */
  private String refresh(Site site, String target, Path file) throws Exception {
    try (Daemon daemon = Daemon.start(cluster, site)) {
      site.replace(target, file);
      try {
        new Clients(cluster).admin(Clients.OPERATOR).refreshQueues(RefreshQueuesRequest.newInstance());
      } catch (YarnException | IOException refusal) {
        System.err.println("refused: " + refusal.getMessage());
      }
      daemon.catchUp();
      return verdict();
    }
  }

  private String verdict() throws Exception {
    var everything = GetQueueInfoRequest.newInstance("root", false, true, true);
    long queues = newQueuesBelow(new Clients(cluster).of(Clients.OPERATOR).getQueueInfo(everything).getQueueInfo());
    return queues == 0 ? "refused" : "loaded, with " + queues + " queues below the root";
  }

  private static long newQueuesBelow(QueueInfo parent) {
    return parent.getChildQueues().stream()
        .filter(child -> !child.getQueueName().endsWith(RETIRED))
        .mapToLong(child -> 1 + newQueuesBelow(child))
        .sum();
  }
}
