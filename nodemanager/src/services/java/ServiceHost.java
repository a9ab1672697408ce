import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.File;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Base64;
import java.util.Locale;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.FileUtil;
import org.apache.hadoop.fs.LocalDirAllocator;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.service.Service;
import org.apache.hadoop.service.ServiceStateChangeListener;
import org.apache.hadoop.util.ApplicationClassLoader;
import org.apache.hadoop.util.ReflectionUtils;
import org.apache.hadoop.util.StringUtils;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.api.ApplicationInitializationContext;
import org.apache.hadoop.yarn.server.api.ApplicationTerminationContext;
import org.apache.hadoop.yarn.server.api.AuxiliaryService;
import org.apache.hadoop.yarn.server.api.ContainerInitializationContext;
import org.apache.hadoop.yarn.server.api.ContainerTerminationContext;
import org.apache.hadoop.yarn.server.api.ContainerType;

/**
 * Runs one auxiliary service for a NodeManager, which carries this source and compiles it against
 * the site's Hadoop. So it keeps to Java 8, and to what Hadoop has had since 2.8.
 *
 * <p>Standard input is a socket to the NodeManager. Each side writes lines of fields, with text and
 * bytes in base64. The host says {@code started [METADATA]} or {@code failed CAUSE}, and then
 * {@code done} to each event. When the socket closes, the NodeManager is stopping or has died.
 */
public final class ServiceHost {
  private static final long STOP_TIMEOUT_MS = 5000;
  private static final long LOGIN_TIMEOUT_MS = 10000;
  private static final long LOGIN_PAUSE_MS = 15000;
  private static final String DISCONNECTED = "";
  private static final OutputStream REPLIES = new FileOutputStream(FileDescriptor.in);

  private ServiceHost() {}

  /**
   * Arguments: directory, service class, class path, remote class path, system classes, and under
   * Kerberos the principal and its keytab.
   */
  public static void main(String[] arguments) {
    BlockingQueue<String> events = new LinkedBlockingQueue<>();
    new Thread(() -> listen(events), "NodeManager listener").start();
    try {
      AuxiliaryService service = start(arguments);
      ByteBuffer metadata = service.getMetaData();
      reply(metadata == null ? "started" : "started " + encode(metadata));
      for (String event = events.take(); !event.equals(DISCONNECTED); event = events.take()) {
        try {
          deliver(service, event.split(" ", -1));
        } catch (Exception | LinkageError fault) {
          // As in Hadoop, what one job's data does to the service stops nothing.
          fault.printStackTrace();
        }
        reply("done");
      }
      service.unregisterServiceListener(StopListener.INSTANCE);
      service.stop();
      System.exit(0);
    } catch (Throwable fault) {
      fail(fault);
    }
  }

  /** Reads events on its own thread, so that a hung service cannot outlive the NodeManager. */
  private static void listen(BlockingQueue<String> events) {
    try {
      try {
        new BufferedReader(new InputStreamReader(System.in, UTF_8)).lines().forEach(events::add);
      } finally {
        events.add(DISCONNECTED);
        Thread.sleep(STOP_TIMEOUT_MS);
      }
    } catch (InterruptedException interrupted) {
      Thread.currentThread().interrupt();
    } finally {
      Runtime.getRuntime().halt(1);
    }
  }

  private static AuxiliaryService start(String[] arguments) throws Exception {
    File directory = new File(arguments[0]);
    Configuration configuration = new YarnConfiguration();
    // Not `set`, which would win over a file that the service adds, as Spark's does.
    configuration.addResource(new File(directory, "site.xml").toURI().toURL());
    DefaultMetricsSystem.initialize("NodeManager");
    if (arguments.length > 5) {
      UserGroupInformation.setConfiguration(configuration);
      logIn(arguments[5], arguments[6]);
    }

    String classPath =
        arguments[3].isEmpty() ? arguments[2] : fetch(new Path(arguments[3]), configuration);
    ClassLoader loader = ServiceHost.class.getClassLoader();
    if (!classPath.isEmpty()) {
      String[] systemClasses = StringUtils.getTrimmedStrings(arguments[4]);
      loader = new ApplicationClassLoader(classPath, loader, Arrays.asList(systemClasses));
    }
    configuration.setClassLoader(loader);
    Thread.currentThread().setContextClassLoader(loader);

    Class<?> type = Class.forName(arguments[1], true, loader);
    AuxiliaryService service =
        ReflectionUtils.newInstance(type.asSubclass(AuxiliaryService.class), configuration);
    offerLocalDirectories(service, configuration);
    service.setRecoveryPath(new Path(new File(directory, "recovery").getPath()));
    service.init(configuration);
    service.start();
    // Spark's service only records a failure to listen, and would then never serve anyone.
    if (service.getFailureCause() != null) {
      throw new IOException(service.getFailureCause());
    }
    service.registerServiceListener(StopListener.INSTANCE);
    return service;
  }

  /**
   * Logs in as the node. If the KDC is down or slow, the service starts all the same while the
   * login is retried: a shuffle needs no ticket, and running jobs need their shuffle.
   */
  private static void logIn(String principal, String keytab) throws InterruptedException {
    CountDownLatch tried = new CountDownLatch(1);
    ScheduledExecutorService thread = Executors.newSingleThreadScheduledExecutor();
    Runnable attempt =
        () -> {
          try {
            UserGroupInformation.loginUserFromKeytab(principal, keytab);
            thread.shutdown();
          } catch (IOException | RuntimeException failure) {
            System.err.println("The Kerberos login failed, and will be retried: " + failure);
          } finally {
            tried.countDown();
          }
        };
    thread.scheduleWithFixedDelay(attempt, 0, LOGIN_PAUSE_MS, TimeUnit.MILLISECONDS);
    tried.await(LOGIN_TIMEOUT_MS, TimeUnit.MILLISECONDS);
  }

  /** Copies a jar or an archive of jars, on Hadoop's conditions, and returns its class path. */
  private static String fetch(Path source, Configuration configuration) throws IOException {
    FileSystem files = source.getFileSystem(configuration);
    FileStatus status = files.getFileStatus(source);
    String user = UserGroupInformation.getCurrentUser().getShortUserName();
    if (!status.getOwner().equals(user) || (status.getPermission().toShort() & 0022) != 0) {
      throw new IOException(source + " must belong to " + user + ", and be writable by no other");
    }
    String scratch = System.getProperty("java.io.tmpdir");
    File copy = new File(scratch, source.getName());
    File unpacked = new File(scratch, "unpacked");
    FileUtil.copy(files, source, copy, false, configuration);
    String name = source.getName().toLowerCase(Locale.ROOT);
    if (name.endsWith(".jar")) {
      return copy.getPath();
    } else if (name.endsWith(".zip")) {
      FileUtil.unZip(copy, unpacked);
    } else if (name.matches(".*\\.(tar|tar\\.gz|tgz)")) {
      FileUtil.unTar(copy, unpacked);
    } else {
      throw new IOException(source + " is not a .jar, .zip, .tar, .tar.gz or .tgz");
    }
    return unpacked + "/*";
  }

  /** Sets the path handler by reflection, as its interface came with Hadoop 2.9 and has grown. */
  private static void offerLocalDirectories(AuxiliaryService service, Configuration configuration)
      throws ReflectiveOperationException {
    LocalDirAllocator allocator = new LocalDirAllocator(YarnConfiguration.NM_LOCAL_DIRS);
    InvocationHandler handler =
        (proxy, method, arguments) -> {
          switch (method.getName()) {
            case "getLocalPathForRead":
              return allocator.getLocalPathToRead((String) arguments[0], configuration);
            case "getAllLocalPathsForRead":
              return allocator.getAllLocalPathsToRead((String) arguments[0], configuration);
            case "getLocalPathForWrite":
              long size = arguments.length > 1 ? (Long) arguments[1] : -1;
              return allocator.getLocalPathForWrite((String) arguments[0], size, configuration);
            default:
              return method.invoke(allocator, arguments);
          }
        };
    for (Method setter : AuxiliaryService.class.getMethods()) {
      if (setter.getName().equals("setAuxiliaryLocalPathHandler")) {
        ClassLoader loader = AuxiliaryService.class.getClassLoader();
        setter.invoke(service, Proxy.newProxyInstance(loader, setter.getParameterTypes(), handler));
      }
    }
  }

  private static void deliver(AuxiliaryService service, String[] fields) {
    if (fields[0].equals("stop-application")) {
      service.stopApplication(
          new ApplicationTerminationContext(ApplicationId.fromString(fields[1])));
      return;
    }
    String user = new String(Base64.getDecoder().decode(fields[2]), UTF_8);
    if (fields[0].equals("start-application")) {
      ByteBuffer data = ByteBuffer.wrap(Base64.getDecoder().decode(fields[3]));
      service.initializeApplication(
          new ApplicationInitializationContext(user, ApplicationId.fromString(fields[1]), data));
      return;
    }
    ContainerId id = ContainerId.fromString(fields[1]);
    Resource size = Resource.newInstance(Long.parseLong(fields[3]), Integer.parseInt(fields[4]));
    ContainerType type = ContainerType.valueOf(fields[5]);
    if (fields[0].equals("start-container")) {
      service.initializeContainer(new ContainerInitializationContext(user, id, size, type));
    } else {
      service.stopContainer(new ContainerTerminationContext(user, id, size, type));
    }
  }

  private static void fail(Throwable fault) {
    try {
      fault.printStackTrace();
      String cause = fault.toString();
      cause = cause.substring(0, Math.min(cause.length(), 1000));
      reply("failed " + encode(UTF_8.encode(cause)));
    } catch (IOException unsent) {
      unsent.printStackTrace();
    } finally {
      Runtime.getRuntime().halt(1);
    }
  }

  private static synchronized void reply(String line) throws IOException {
    REPLIES.write((line + "\n").getBytes(UTF_8));
  }

  private static String encode(ByteBuffer bytes) {
    return UTF_8.decode(Base64.getEncoder().encode(bytes.duplicate())).toString();
  }

  /** Ends the JVM if the service stops by itself, so that the NodeManager starts another. */
  private enum StopListener implements ServiceStateChangeListener {
    INSTANCE;

    @Override
    public void stateChanged(Service service) {
      fail(new IllegalStateException("the service has stopped", service.getFailureCause()));
    }
  }
}
