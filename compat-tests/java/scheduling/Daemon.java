package scheduling;

import harness.Cluster;
import java.io.IOException;
import java.lang.reflect.Method;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.util.resource.ResourceUtils;
import org.apache.hadoop.yarn.util.resource.Resources;

/** A ResourceManager that lives for one scenario. */
public interface Daemon extends AutoCloseable {
  /** The daemon refused to start. */
  final class Refusal extends Exception {
    private static final long serialVersionUID = 1;

    Refusal(String reason) {
      super(reason);
    }
  }

  /** {@code cluster} is what {@link Site#enter} returned. */
  static Daemon start(Cluster cluster, Site site) throws Exception {
    return SpinneryDaemon.isUnderTest()
        ? SpinneryDaemon.start(cluster, site)
        : ApacheDaemon.start();
  }

  /** Hadoop's records, the clients' too, keep the resource types in static fields. */
  static void declareResourceTypes(Configuration site) throws ReflectiveOperationException {
    ResourceUtils.resetResourceTypes(site);
    for (Resource constant : List.of(Resources.none(), Resources.unbounded())) {
      Method fill = constant.getClass().getDeclaredMethod("initResourceMap");
      fill.setAccessible(true);
      fill.invoke(constant);
    }
  }

  /** Returns once the scheduler has dealt with every call that has been answered. */
  void catchUp() throws Exception;

  @Override
  void close() throws IOException;
}
