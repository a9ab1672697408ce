package harness;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.ProcessBuilder.Redirect;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.hadoop.net.NetUtils;
import org.apache.hadoop.security.UserGroupInformation;

/**
 * The Kerberos realm of a secure suite, which src/realm.rs sets up in {@code ROOT/security}.
 *
 * <p>A name is that of a keytab: the users alice, bob, eve and oozie, the services rm, nm, hdfs and
 * HTTP, or one from {@link #addPrincipal}.
 */
public final class Realm {
  public static final String NAME = "EXAMPLE.COM";

  private static final Map<String, String> PRINCIPALS =
      new ConcurrentHashMap<>(
          Map.of(
              "rm", "rm/localhost",
              "nm", "nm/localhost",
              "hdfs", "hdfs/localhost",
              "HTTP", "HTTP/localhost"));

  private final Path directory;

  Realm(Path root) {
    directory = root.resolve("security");
  }

  public static String principal(String name) {
    return PRINCIPALS.getOrDefault(name, name) + "@" + NAME;
  }

  public Path file(String name) {
    return directory.resolve(name);
  }

  public Path keytab(String name) {
    return file(name + ".keytab");
  }

  /** The value for {@code KRB5CCNAME}. Only the users have one, until {@link #kinit} runs. */
  public Path ticketCache(String name) {
    return file(name + ".ccache");
  }

  /** Logs in from the keytab. No two logins share a connection. */
  public UserGroupInformation login(String name) {
    try {
      return UserGroupInformation.loginUserFromKeytabAndReturnUGI(
          principal(name), keytab(name).toString());
    } catch (IOException failure) {
      throw new UncheckedIOException(failure);
    }
  }

  /** Adds a principal, with options of {@code addprinc} such as {@code -maxlife 5s}. */
  public void addPrincipal(String name, String principal, String... options) throws Exception {
    PRINCIPALS.put(name, principal);
    List<String> arguments = new ArrayList<>(List.of("addprinc", "-randkey"));
    arguments.addAll(List.of(options));
    arguments.add(principal);
    run("kadmin.local", arguments.toArray(String[]::new));
    rotateKeys(name);
  }

  /** Gives a principal new keys, and adds them to its keytab. */
  public void rotateKeys(String name) throws Exception {
    run("kadmin.local", "ktadd", "-k", keytab(name).toString(), principal(name));
  }

  public Path kinit(String name) throws Exception {
    run("kinit", "-c", ticketCache(name) + "", "-kt", keytab(name) + "", principal(name));
    return ticketCache(name);
  }

  /** Runs {@code kadmin.local}, {@code kinit}, {@code klist} or {@code kvno}. */
  public synchronized String run(String program, String... arguments) throws Exception {
    List<String> command = new ArrayList<>(List.of(file(program).toString()));
    command.addAll(List.of(arguments));
    Process process = new ProcessBuilder(command).redirectErrorStream(true).start();
    String printed = new String(process.getInputStream().readAllBytes());
    if (process.waitFor() != 0) {
      throw new IOException(command + " failed: " + printed);
    }
    return printed;
  }

  /** Makes the KDC accept connections and answer none, until the result is closed. */
  public AutoCloseable freezeKdc() throws Exception {
    signalKdc("STOP");
    return () -> signalKdc("CONT");
  }

  /** Ends the KDC. Closing the result starts it again. */
  public AutoCloseable stopKdc() throws Exception {
    signalKdc("KILL");
    Wait.until("the KDC to end", () -> !kdcListens());
    return () -> startKdc(0);
  }

  /** Has the KDC issue tickets as it would have some time ago, until the result is closed. */
  public AutoCloseable turnBackKdc(int seconds) throws Exception {
    stopKdc();
    startKdc(-seconds);
    return () -> stopKdc().close();
  }

  private void startKdc(int clockOffset) throws Exception {
    ProcessBuilder kdc = new ProcessBuilder(file("krb5kdc") + "", "-n", "-T", clockOffset + "");
    Process process = kdc.redirectErrorStream(true).redirectOutput(Redirect.DISCARD).start();
    Files.writeString(file("kdc.pid"), String.valueOf(process.pid()));
    Wait.until("the KDC to listen", this::kdcListens);
  }

  private void signalKdc(String signal) throws Exception {
    String command = "kill -" + signal + " " + Files.readString(file("kdc.pid"));
    new ProcessBuilder("sh", "-c", command).start().waitFor();
  }

  private boolean kdcListens() throws IOException {
    String settings = Files.readString(file("krb5.conf"));
    InetSocketAddress address =
        NetUtils.createSocketAddr(settings.replaceAll("(?s).* kdc = (\\S+).*", "$1"));
    try (Socket socket = new Socket()) {
      socket.connect(address);
      return true;
    } catch (IOException refused) {
      return false;
    }
  }
}
