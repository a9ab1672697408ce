package harness;

import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.LocalResource;

/**
 * Cases about what containers find in their directories, and about resources that cannot be had.
 */
public abstract class LocalizationSuite extends ContainerSuite {
  /** A command that lists files. Hadoop's local file system leaves checksums beside its copies. */
  protected static String listing(String names) {
    return "find -L " + names + " ! -type d ! -name '.*.crc' | LC_ALL=C sort";
  }

  /** Records that a container with this resource fails without running. */
  protected final void seeFailure(
      String label, String name, LocalResource resource, String... phrases) throws Exception {
    seeFailure(label, task("echo ran").with(name, resource), phrases);
  }

  protected final void seeFailure(String label, Task task, String... phrases) {
    seeResult(
        label,
        () -> {
          ContainerStatus end = task.start().awaitEnd();
          if (phrases.length > 0) {
            seePhrases(label + ", diagnostics", end.getDiagnostics(), phrases);
          }
          return "exit status "
              + end.getExitStatus()
              + (task.output().isEmpty() ? "" : ", and it ran");
        });
  }

  /** Records what the user's caches still have of a file, once the node has had time to tidy up. */
  protected final void seePartsLeftOf(String name) throws Exception {
    String find = "find ${LOCAL_USER_DIRS//,/ } -name '" + name + "' 2>/dev/null";
    String awaitRemoval =
        "for _ in {1..300}; do [ -z \"$(" + find + ")\" ] && break; sleep .1; done";
    see("parts left", task(awaitRemoval + "; " + find + " | wc -l").run());
  }
}
