package hdfs;

import harness.Case;
import harness.HdfsFaults;
import org.apache.hadoop.fs.Path;

/** DataNodes that require {@code dfs.encrypt.data.transfer}, each alone with its own cipher. */
public final class EncryptedTransfer extends TransferSuite {
  private static final int BYTES = 200_000;

  @Case(alone = true)
  public void eachCipher() throws Exception {
    var original = randomBytes(BYTES);
    Path first = put(original, "first");
    Path second = put(original, "second");
    see("through both", new Upload(BYTES).start().outcome());
    seeWithout("AES", 1, first, original);
    // The DataNode without AES was restarted, and is still the second.
    seeWithout("3DES", 0, second, original);
  }

  private void seeWithout(String cipher, int dataNode, Path source, java.nio.file.Path original)
      throws Exception {
    try (HdfsFaults faults = new HdfsFaults(cluster)) {
      faults.stop(faults.dataNode(dataNode));
      see(cipher + ", localized", comparing(privateFile(source), original).run());
      see(cipher + ", uploaded", new Upload(BYTES).start().outcome());
    }
  }
}
