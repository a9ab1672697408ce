package scheduling;

import java.io.IOException;
import java.lang.reflect.Method;
import java.security.GeneralSecurityException;
import java.util.concurrent.CountDownLatch;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.event.AbstractEvent;
import org.apache.hadoop.yarn.event.AsyncDispatcher;
import org.apache.hadoop.yarn.event.EventHandler;
import org.apache.hadoop.yarn.security.YarnAuthorizationProvider;
import org.apache.hadoop.yarn.server.resourcemanager.ClusterMetrics;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;
import org.apache.hadoop.yarn.server.resourcemanager.recovery.RMStateStore.RMState;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.QueueMetrics;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.SchedulerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler;
import org.apache.hadoop.yarn.server.webproxy.ProxyCA;
import org.apache.hadoop.yarn.util.RackResolver;
import org.apache.log4j.Level;
import org.apache.log4j.Logger;

/**
 * Apache YARN's ResourceManager in this JVM, where it starts much sooner than in one of its own.
 *
 * <p>It has no web server, and its scheduler takes events on the main event thread. So one marker
 * sent through that thread proves that a heartbeat has had its effect, however busy the machine.
 */
final class ApacheDaemon implements Daemon {
  private static final ProxyCA AUTHORITY = new ProxyCA();

  private enum MarkerType {
    MARKER
  }

  private static final class Marker extends AbstractEvent<MarkerType> {
    final CountDownLatch reached = new CountDownLatch(1);
    boolean wasLast;

    Marker() {
      super(MarkerType.MARKER);
    }
  }

  private final ResourceManager resourceManager =
      new ResourceManager() {
        @Override
        protected EventHandler<SchedulerEvent> createSchedulerEventDispatcher() {
          return scheduler::handle;
        }

        @Override
        protected void startWepApp() {}
      };

  static Daemon start() throws Exception {
    // A dozen lines for each container would be most of the work, and of the log.
    Logger.getLogger("org.apache.hadoop").setLevel(Level.WARN);
    resetStaticState();
    Daemon.declareResourceTypes(new YarnConfiguration());
    ApacheDaemon daemon = new ApacheDaemon();
    try {
      daemon.resourceManager.init(new YarnConfiguration());
      daemon.shareCertificateAuthority();
      daemon.resourceManager.start();
    } catch (RuntimeException refused) {
      daemon.close();
      Throwable cause = refused;
      while (cause.getCause() != null) {
        cause = cause.getCause();
      }
      throw new Refusal(cause.toString());
    }
    EventHandler<Marker> onMarker =
        marker -> {
          marker.wasLast = daemon.events().getEventQueueSize() == 0;
          marker.reached.countDown();
        };
    daemon.events().register(MarkerType.class, onMarker);
    return daemon;
  }

  private static void resetStaticState() throws ReflectiveOperationException {
    DefaultMetricsSystem.setMiniClusterMode(true);
    QueueMetrics.clearQueueMetrics();
    ClusterMetrics.destroy();
    YarnAuthorizationProvider.destroy();
    Method resetRacks = RackResolver.class.getDeclaredMethod("reset");
    resetRacks.setAccessible(true);
    resetRacks.invoke(null);
  }

  /** Generating an RSA key for the web proxy would take most of each start, so all share one. */
  private void shareCertificateAuthority() throws GeneralSecurityException, IOException {
    if (AUTHORITY.getCaCert() == null) {
      AUTHORITY.init();
    }
    RMState saved = new RMState();
    saved.getProxyCAState().setCaCert(AUTHORITY.getCaCert());
    saved.getProxyCAState().setCaPrivateKey(AUTHORITY.getCaKeyPair().getPrivate());
    resourceManager.getRMContext().getProxyCAManager().recover(saved);
  }

  private AsyncDispatcher events() {
    return (AsyncDispatcher) resourceManager.getRMContext().getDispatcher();
  }

  @Override
  public void catchUp() throws InterruptedException {
    Marker marker;
    do {
      marker = new Marker();
      events().getEventHandler().handle(marker);
      marker.reached.await();
    } while (!marker.wasLast);
    if (resourceManager.getResourceScheduler() instanceof FairScheduler fair) {
      // The Fair Scheduler sees no demand until this update, which its timer runs twice a second.
      fair.update();
    }
  }

  @Override
  public void close() {
    resourceManager.stop();
  }
}
