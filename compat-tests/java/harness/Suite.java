package harness;

import java.io.IOException;
import java.lang.reflect.UndeclaredThrowableException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.security.PrivilegedExceptionAction;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.StringJoiner;
import java.util.concurrent.Callable;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.ipc.RemoteException;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;

/**
 * The base of every class of cases. Each case gets an instance of its own.
 *
 * <p>A case asserts nothing. It acts, and records its observations with {@link #see}. The harness
 * compares them with the recording of Apache YARN.
 */
public abstract class Suite {
  protected Cluster cluster;

  /** An empty directory for this case, which containers can read and write. */
  protected Path scratch;

  private final StringBuffer observations = new StringBuffer();
  private final Deque<AutoCloseable> toClose = new ArrayDeque<>();
  private String name;
  private Normalizer normalizer;
  private Hdfs hdfs;

  /** A call whose result does not matter, only whether it is refused. */
  public interface Action {
    void run() throws Exception;
  }

  final void begin(String caseName, Cluster sharedCluster) throws IOException {
    name = caseName;
    cluster = sharedCluster;
    scratch = Files.createDirectories(cluster.root.resolve("scratch").resolve(name));
    // Containers may run as another user.
    Files.setPosixFilePermissions(scratch, PosixFilePermissions.fromString("rwxrwxrwx"));
    normalizer = new Normalizer(cluster.root, scratch);
  }

  final String recording() {
    return "== " + name + "\n" + observations;
  }

  final void end() throws Exception {
    while (!toClose.isEmpty()) {
      toClose.pop().close();
    }
  }

  /** Closes {@code resource} when the case ends, however it does. */
  protected final <T extends AutoCloseable> T closedAtEnd(T resource) {
    toClose.push(resource);
    return resource;
  }

  /** A new application named after the case, not yet submitted. It is killed when the case ends. */
  protected final Application application() throws Exception {
    return applicationOf(Cluster.USER);
  }

  protected final Application applicationOf(String user) throws Exception {
    return applicationThrough(cluster.protocolFor(user));
  }

  protected final Application applicationThrough(ApplicationClientProtocol client)
      throws Exception {
    Application application = new Application(cluster, client, name, scratch);
    toClose.push(application::discard);
    return application;
  }

  /** The case's directory on HDFS, in a suite that has one. */
  protected final Hdfs hdfs() throws IOException {
    if (hdfs == null) {
      hdfs = new Hdfs(cluster, FileSystem.get(cluster.configuration), name);
    }
    return hdfs;
  }

  /** In a secure suite, moves the case's directory on HDFS to this user's home, and logs in. */
  protected final void useHdfsAs(String user) throws Exception {
    PrivilegedExceptionAction<FileSystem> open = () -> FileSystem.get(cluster.configuration);
    hdfs = new Hdfs(cluster, cluster.realm.login(user).doAs(open), name);
  }

  /** A node that exists only in the resource-tracker protocol. It leaves when the case ends. */
  protected final SimulatedNode node(String host, int memoryMb, int vcores) throws Exception {
    return join(new SimulatedNode(cluster, host, Records.resource(memoryMb, vcores)));
  }

  /** Adds {@code node} to the cluster until the case ends. */
  protected final SimulatedNode join(SimulatedNode node) throws Exception {
    toClose.push(node::discard);
    node.join();
    return node;
  }

  /** Records an observation. Labels are unique within a case, and hold no colon. */
  protected final void see(String label, Object value) {
    String text = normalizer.apply(String.valueOf(value)).stripTrailing();
    observations.append(label + ": " + text.replace("\r", "").replace("\n", "\n  | ") + "\n");
  }

  /**
   * Records the parts of {@code text} that match each pattern. This is for messages, of which only
   * the phrases that people and tools look for have to be Hadoop's.
   */
  protected final void seePhrases(String label, String text, String... patterns) {
    see(label, phrases(label, text, patterns));
  }

  /** Records whether a call is accepted or else its exception's class and the given phrases. */
  protected final void seeOutcome(String label, Action call, String... patterns) {
    seeResult(
        label,
        () -> {
          call.run();
          return "accepted";
        },
        patterns);
  }

  /** Records a call's result or else its exception's class and the given phrases. */
  protected final void seeResult(String label, Callable<?> call, String... patterns) {
    try {
      see(label, call.call());
    } catch (UndeclaredThrowableException wrapped) {
      see(label, refusal(label, wrapped.getCause(), patterns));
    } catch (Exception refused) {
      see(label, refusal(label, refused, patterns));
    }
  }

  private String refusal(String label, Throwable refused, String... patterns) {
    String type =
        refused instanceof RemoteException remote
            ? "RemoteException " + remote.getClassName()
            : refused.getClass().getName();
    // A server's stack trace follows the message, and is no part of it.
    String message = String.valueOf(refused.getMessage()).split("\n\tat ")[0];
    return type + " " + phrases(label, message, patterns);
  }

  private String phrases(String label, String text, String... patterns) {
    if (text.length() < 4000) {
      System.err.println("[" + name + "] " + label + ": " + text);
    }
    StringJoiner found = new StringJoiner(" ");
    for (String pattern : patterns) {
      Matcher match = Pattern.compile(pattern).matcher(text);
      if (!match.find()) {
        return "nothing matches /"
            + pattern
            + "/ in "
            + text.substring(Math.max(0, text.length() - 1500));
      }
      found.add('"' + match.group() + '"');
    }
    return found.toString();
  }
}
