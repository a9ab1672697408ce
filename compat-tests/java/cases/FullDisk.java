package cases;

import static org.apache.hadoop.yarn.api.records.LocalResourceType.ARCHIVE;
import static org.apache.hadoop.yarn.api.records.LocalResourceType.FILE;
import static org.apache.hadoop.yarn.api.records.LocalResourceVisibility.PRIVATE;

import harness.Archives;
import harness.Case;
import harness.LocalizationSuite;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.hadoop.fs.Path;

/** Resources on HDFS that do not fit on a NodeManager's disk of 16 MB. */
public final class FullDisk extends LocalizationSuite {
  private static final String CAUSE = "No space left on device";

  @Case(alone = true, spinneryOnly = true)
  public void fileLargerThanTheDisk() throws Exception {
    Path large = hdfs().write("large", "0".repeat(32 << 20));
    seeFailure("file", "it", hdfs().resource(large, FILE, PRIVATE), CAUSE);
    seeDiskIsFreeOf("large");
  }

  @Case(alone = true, spinneryOnly = true)
  public void diskFillsWhileUnpacking() throws Exception {
    String zeros = "0".repeat(512 << 10);
    String[] entries =
        IntStream.range(0, 64)
            .boxed()
            .flatMap(n -> Stream.of("part" + n, zeros))
            .toArray(String[]::new);
    Path archive = hdfs().upload(Archives.tar(scratch.resolve("parts.tgz"), entries));
    seeFailure("archive", "it", hdfs().resource(archive, ARCHIVE, PRIVATE), CAUSE);
    seeDiskIsFreeOf("part*");
  }

  private void seeDiskIsFreeOf(String name) throws Exception {
    seePartsLeftOf(name);
    Path fits = hdfs().write("fits", "0".repeat(4 << 20));
    see(
        "the next container",
        task("wc -c <it").with("it", hdfs().resource(fits, FILE, PRIVATE)).run());
  }
}
