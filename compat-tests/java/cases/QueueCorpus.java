package cases;

import harness.Case;
import harness.Cluster;
import harness.Suite;
import java.io.IOException;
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
  /** How many applications the one queue may run before a refresh. No file has this limit. */
  private static final int MARKER_LIMIT = 4242;

  private static final List<String> LABELS_AND_GPUS =
      List.of(
          "yarn.node-labels.enabled = true",
          "yarn.resource-types = gpu",
          "yarn.scheduler.capacity.resource-calculator = "
              + DominantResourceCalculator.class.getName());

  private int sites;

  @Case(alone = true)
  public void capacity() throws Exception {
    seeWhetherEachLoads("capacity-scheduler", List.of());
  }

  @Case(alone = true)
  public void capacityWithLabelsAndGpus() throws Exception {
    seeWhetherEachLoads("capacity-scheduler", LABELS_AND_GPUS);
  }

  @Case(alone = true)
  public void fair() throws Exception {
    seeWhetherEachLoads("fair-scheduler", List.of());
  }

  private void seeWhetherEachLoads(String kind, List<String> settings) throws Exception {
    String target = kind + ".xml";
    try (Stream<Path> files = Files.list(Path.of(System.getenv("COMPAT_NEEDED"), kind))) {
      for (Path file : files.filter(path -> path.toString().endsWith(".xml")).sorted().toList()) {
        Site fresh = site(target, settings);
        fresh.replace(target, file);
        boolean started = startUp(file.getFileName() + " at start-up", fresh);
        see(file.getFileName() + " in check", "exit " + check(fresh, started));
        see(file.getFileName() + " on refresh", refresh(site(target, settings), target, file));
      }
    }
  }

  private Site site(String target, List<String> settings) throws IOException {
    Site site = new Site(cluster, scratch.resolve("site" + ++sites));
    site.edit("yarn-site.xml", settings);
    site.edit(
        target,
        target.equals(Site.FAIR)
            ? List.of(
                "<queue name='retired'><maxRunningApps>"
                    + MARKER_LIMIT
                    + "</maxRunningApps></queue>")
            : List.of(
                "root.queues = retired",
                "root.retired.capacity = 100",
                "root.retired.state = STOPPED",
                "root.retired.max-parallel-apps = " + MARKER_LIMIT));
    return site;
  }

  /** Records and returns whether the daemon started. */
  private boolean startUp(String label, Site site) throws Exception {
    Cluster fresh = site.enter();
    try (Daemon daemon = Daemon.start(fresh, site)) {
      daemon.catchUp();
      see(label, "loaded");
      see(label + ", queues below the root", countBelow(root(fresh)));
      return true;
    } catch (Daemon.Refusal refusal) {
      System.err.println("refused: " + refusal.getMessage());
      see(label, "refused");
      return false;
    }
  }

  /**
   * The exit status of {@code check}. Apache YARN has no such command, so its start-up stands in
   * for one.
   */
  private static int check(Site site, boolean started) throws Exception {
    if (!SpinneryDaemon.isUnderTest()) {
      return started ? 0 : 1;
    }
    return SpinneryDaemon.command(site, "check").inheritIO().start().waitFor();
  }

  /**
   * Returns whether a refresh loads the file. That is read from the queues, since Apache YARN only
   * logs a Fair Scheduler's refusal.
   */
  private String refresh(Site site, String target, Path file) throws Exception {
    Cluster running = site.enter();
    try (Daemon daemon = Daemon.start(running, site)) {
      boolean markedBefore = isMarked(root(running));
      site.replace(target, file);
      try {
        new Clients(running)
            .admin(Clients.OPERATOR)
            .refreshQueues(RefreshQueuesRequest.newInstance());
      } catch (YarnException | IOException refusal) {
        System.err.println("refused: " + refusal.getMessage());
      }
      daemon.catchUp();
      return !markedBefore ? "unknown" : isMarked(root(running)) ? "refused" : "loaded";
    }
  }

  private static QueueInfo root(Cluster running) throws Exception {
    var everything = GetQueueInfoRequest.newInstance("root", false, true, true);
    return new Clients(running).of(Clients.OPERATOR).getQueueInfo(everything).getQueueInfo();
  }

  /** Whether the retired queue still has its limit. The Fair Scheduler removes it only later. */
  private static boolean isMarked(QueueInfo root) {
    return root.getChildQueues().stream()
        .anyMatch(
            queue ->
                queue.getMaxRunningApp() == MARKER_LIMIT
                    || queue.getMaxParallelApps() == MARKER_LIMIT);
  }

  private static long countBelow(QueueInfo parent) {
    return parent.getChildQueues().stream().mapToLong(child -> 1 + countBelow(child)).sum();
  }
}
