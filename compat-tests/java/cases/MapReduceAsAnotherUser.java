package cases;

import static java.nio.charset.StandardCharsets.UTF_8;

import harness.Case;
import harness.JournalService;
import harness.MapReduceSuite;
import harness.Wait;
import java.io.InputStream;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.yarn.exceptions.InvalidAuxServiceException;

/**
 * Auxiliary services on a realistic site: with HDFS, the setuid executor, and a NodeManager that is
 * not root.
 */
public class MapReduceAsAnotherUser extends MapReduceSuite {
  @Case(spinneryOnly = true)
  public void teraSortOnHdfs() throws Exception {
    List<String> settings = List.of("mapreduce.job.reduces=2");
    String input = hdfs().path("input").toString();
    String sorted = hdfs().path("sorted").toString();
    // The jobs before and after it need no shuffle, so they run in the client.
    List<String> inClient = List.of("mapreduce.framework.name=local", "hadoop.tmp.dir=" + scratch);
    String generated = example("teragen", inClient, "100000", input);
    example("terasort", settings, input, sorted);
    example("teravalidate", inClient, sorted, hdfs().path("report").toString());
    see("parts", hdfs().files.globStatus(hdfs().path("sorted/part-*")).length);
    long checksum = Long.parseLong(generated.replaceAll("(?s).*CHECKSUM=(\\d+).*", "$1"));
    see(
        "TeraValidate reports the input's checksum, and no error",
        hdfs().linesOf("report/part-*").equals("checksum\t" + Long.toHexString(checksum)));
  }

  /** The node starts without the service, whose jar is not there yet. */
  @Case(spinneryOnly = true)
  public void aServiceFromHdfsStartsOnceItsJarIsSafe() throws Exception {
    seePhrases("at first", useService(), "has not been able to start", "File does not exist");
    Path jar =
        new Path(
            cluster.configuration.get("yarn.nodemanager.aux-services.journal.remote-classpath"));
    Path draft = jar.suffix(".draft");
    FileSystem files = FileSystem.get(hdfs().files.getUri(), cluster.configuration, "hdfs");
    try (var zip = new ZipOutputStream(files.create(draft));
        InputStream compiled = JournalService.class.getResourceAsStream("JournalService.class")) {
      zip.putNextEntry(new ZipEntry("harness/JournalService.class"));
      compiled.transferTo(zip);
    }
    files.setPermission(draft, new FsPermission((short) 0644));
    files.rename(draft, jar);
    String refusal = awaitService("must belong to");
    see("another's jar", refusal.contains("be writable by no other"));
    files.setOwner(jar, refusal.replaceAll("(?s).*must belong to ([^,]+),.*", "$1"), null);
    see("its own", awaitService("metadata"));
  }

  private String awaitService(String phrase) throws Exception {
    return Wait.until(
        phrase, Duration.ofMinutes(4), this::useService, output -> output.contains(phrase));
  }

  private Task waiting;

  /** What a container that needs the service prints, or why it is refused. */
  private String useService() throws Exception {
    if (waiting == null) {
      waiting = task("base64 -d <<< $NM_AUX_SERVICE_journal");
      waiting.launch.setServiceData(Map.of("journal", UTF_8.encode("data")));
    }
    try {
      return waiting.run();
    } catch (InvalidAuxServiceException refused) {
      return refused.getMessage();
    }
  }
}
