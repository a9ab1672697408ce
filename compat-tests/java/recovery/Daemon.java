package recovery;

import harness.Wait;
import java.io.File;
import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.lang.management.ManagementFactory;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/** A daemon that a case starts, kills, freezes and starts again. */
public final class Daemon implements AutoCloseable {
  private static final Duration START_LIMIT = Duration.ofMinutes(4);

  private final ProcessBuilder command;
  private final Path log;
  private final InetSocketAddress port;
  private Process process;

  /** The daemon counts as started once {@code port} listens, or at once if that is null. */
  Daemon(ProcessBuilder command, Path log, InetSocketAddress port) {
    this.command =
        command.redirectErrorStream(true).redirectOutput(Redirect.appendTo(log.toFile()));
    this.log = log;
    this.port = port;
  }

  /** A JVM like this one, which also finds the files in {@code configuration}. */
  static ProcessBuilder java(Path configuration, String... arguments) {
    List<String> command = new ArrayList<>(List.of(System.getProperty("java.home") + "/bin/java"));
    command.addAll(ManagementFactory.getRuntimeMXBean().getInputArguments());
    command.addAll(List.of("-cp", System.getProperty("java.class.path") + ":" + configuration));
    command.addAll(List.of(arguments));
    return new ProcessBuilder(command);
  }

  public Daemon start() throws Exception {
    process = command.start();
    Wait.until(log + " to listen", START_LIMIT, () -> !process.isAlive() || listens(), up -> up);
    if (!process.isAlive()) {
      throw new IOException("it ended with " + process.exitValue() + ": " + log());
    }
    return this;
  }

  /** Waits for it to end by itself, and throws as {@link #start} does if it ends at once. */
  public void awaitFailure() throws Exception {
    Wait.until(log + " to end", () -> !process.isAlive());
    throw new IOException("it ended with " + process.exitValue() + ": " + log());
  }

  private boolean listens() {
    if (port == null) {
      return true;
    }
    try (Socket socket = new Socket()) {
      socket.connect(port);
      return true;
    } catch (IOException notYet) {
      return false;
    }
  }

  /** The file that the process runs, even if another has since taken its name. */
  public Path executable() {
    return Path.of("/proc/" + process.pid() + "/exe");
  }

  public Stream<ProcessHandle> descendants() {
    return process.descendants();
  }

  public String log() throws IOException {
    return Files.readString(log);
  }

  /** Sends SIGSTOP, and returns once every thread has stopped. */
  public void freeze() throws Exception {
    signal("STOP");
    File threads = new File("/proc/" + process.pid() + "/task");
    Wait.until(
        "it to stop",
        () -> {
          for (File thread : threads.listFiles()) {
            if (!Files.readString(thread.toPath().resolve("stat")).contains(") T ")) {
              return false;
            }
          }
          return true;
        });
  }

  public void thaw() throws Exception {
    signal("CONT");
  }

  private void signal(String name) throws Exception {
    new ProcessBuilder("sh", "-c", "kill -" + name + " " + process.pid()).start().waitFor();
  }

  /** Sends SIGTERM, and returns the exit status. */
  public int stop() throws Exception {
    process.destroy();
    return process.waitFor();
  }

  /** Sends SIGKILL, and waits for the process to end. */
  public void kill() {
    process.destroyForcibly().onExit().join();
  }

  @Override
  public void close() {
    if (process != null) {
      kill();
    }
  }
}
