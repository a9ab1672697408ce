package scheduling;

import harness.Cluster;
import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.util.resource.ResourceUtils;

/** A ResourceManager that lives for one scenario, on the suite's ports. */
public interface Daemon extends AutoCloseable {
  /** The daemon refused to start. */
  final class Refusal extends Exception {
    private static final long serialVersionUID = 1;

    Refusal(String reason) {
      super(reason);
    }
  }

  static Daemon start(Cluster cluster, Site site) throws Exception {
    // Hadoop finds its files through this loader, which the daemon's threads inherit.
    URL[] files = {site.folder.toUri().toURL()};
    Thread.currentThread().setContextClassLoader(new URLClassLoader(files));
    ResourceUtils.resetResourceTypes(new YarnConfiguration());
    return SpinneryDaemon.isUnderTest() ? SpinneryDaemon.start(cluster, site) : ApacheDaemon.start();
  }

  /** Returns once the scheduler has dealt with every call that has been answered. */
  void catchUp() throws Exception;

  @Override
  void close() throws IOException;
}
