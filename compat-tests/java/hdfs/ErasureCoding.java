package hdfs;

import harness.Case;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.protocol.ErasureCodingPolicy;
import org.apache.hadoop.hdfs.protocol.SystemErasureCodingPolicies;
import org.apache.hadoop.io.erasurecode.ECSchema;

/**
 * Each erasure coding policy, with as many blocks lost as it has parity blocks, so that every
 * parity block is used. Blocks have 2 MB.
 */
public final class ErasureCoding extends TransferSuite {
  @Case(alone = true)
  public void builtInPolicies() throws Exception {
    for (ErasureCodingPolicy policy : SystemErasureCodingPolicies.getPolicies()) {
      // The size is a whole stripe, one more cell, and part of another.
      seeBothWays(policy, (policy.getNumDataUnits() + 1) * MEGABYTE + 4321);
    }
  }

  @Case(alone = true)
  public void sitesOwnPolicy() throws Exception {
    var policy = new ErasureCodingPolicy(new ECSchema("rs", 4, 2), 128 * 1024);
    var added = superuser().addErasureCodingPolicies(new ErasureCodingPolicy[] {policy});
    // This size needs two block groups.
    seeBothWays(added[0].getPolicy(), 9 * MEGABYTE + 1);
  }

  @Case(alone = true)
  public void lessThanOneCell() throws Exception {
    seeBothWays(SystemErasureCodingPolicies.getByName("RS-6-3-1024k"), 1000);
  }

  @Case(alone = true, spinneryOnly = true)
  public void whatCannotBeRead() throws Exception {
    createDirectory(SystemErasureCodingPolicies.getByName("RS-3-2-1024k"));
    Path lost = put(randomBytes(4 * MEGABYTE), "RS-3-2-1024k/lost");
    loseBlocks(lost, List.of(0, 2, 3));
    seeRefused(
        "three of five lost", privateFile(lost), "more of its erasure-coded blocks are lost");

    Path open = hdfs().path("RS-3-2-1024k/open");
    closedAtEnd(hdfs().files.create(open)).write(new byte[4 * MEGABYTE]);
    seeRefused("open", privateFile(open), "it is erasure-coded and still being written");
  }

  private void seeBothWays(ErasureCodingPolicy policy, int bytes) throws Exception {
    String name = policy.getName();
    List<Integer> lost = IntStream.range(0, policy.getNumParityUnits()).boxed().toList();
    createDirectory(policy);
    var original = randomBytes(bytes);
    see(name + ", localized", comparing(privateFile(put(original, name + "/a")), original).run());
    Path degraded = put(original, name + "/b");
    loseBlocks(degraded, lost);
    see(name + ", localized degraded", comparing(privateFile(degraded), original).run());

    Upload upload = new Upload(bytes);
    superuser().setErasureCodingPolicy(upload.createDirectory(), name);
    see(name + ", uploaded", upload.start().outcome());
    Path uploaded = upload.files().get(0);
    see(name + ", uploaded as", superuser().getErasureCodingPolicy(uploaded).getName());
    loseBlocks(uploaded, lost);
    see(name + ", uploaded and degraded", upload.readBack());
  }

  private void createDirectory(ErasureCodingPolicy policy) throws Exception {
    Path directory = hdfs().path(policy.getName());
    hdfs().files.mkdirs(directory);
    superuser().enableErasureCodingPolicy(policy.getName());
    superuser().setErasureCodingPolicy(directory, policy.getName());
  }
}
