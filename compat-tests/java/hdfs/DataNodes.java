package hdfs;

import harness.Case;
import harness.HdfsDaemons;
import harness.HdfsFaults;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.yarn.api.records.LocalResource;

/** Four DataNodes that require block tokens, of which some fail. Blocks have 4 MB. */
public final class DataNodes extends TransferSuite {
  /** A size of two blocks, or under XOR-2-1 of one group that ends in a short stripe. */
  private static final int LOG_BYTES = 7 * MEGABYTE + 1234;

  private static final String XOR = "XOR-2-1-1024k";

  @Case(alone = true)
  public void oneIsDead() throws Exception {
    var original = randomBytes(LOG_BYTES);
    LocalResource resource = privateFile(put(original, "data"));
    HdfsFaults faults = faults();
    faults.stop(faults.dataNode(0));
    List<Upload> uploads = new ArrayList<>();
    for (int count = 0; count < 8; count++) {
      uploads.add(new Upload(1000 + count).start());
    }
    List<String> outcomes = new ArrayList<>();
    for (Upload upload : uploads) {
      outcomes.add(upload.outcome());
    }
    see("uploads", outcomes);
    see("localized", comparing(resource, original).run());
  }

  @Case(alone = true)
  public void oneDiesInMidWrite() throws Exception {
    see("the second", uploadWhileStopping(new Upload(LOG_BYTES), 1));
  }

  @Case(alone = true, slow = true)
  public void othersDieInMidWrite() throws Exception {
    see("the first", uploadWhileStopping(new Upload(LOG_BYTES), 0));
    see("the third", uploadWhileStopping(new Upload(LOG_BYTES), 2));
    // With one replica of three left, the fourth DataNode must be given a copy and be added.
    see("the first and the third", uploadWhileStopping(new Upload(LOG_BYTES), 0, 2));
  }

  @Case(alone = true, slow = true)
  public void oneDiesAsTheBlockIsClosed() throws Exception {
    Upload upload = new Upload(MEGABYTE);
    HdfsFaults faults = faults();
    faults.pauseAtEndOfBlock();
    upload.start();
    faults.awaitPause();
    faults.stop(faults.receiver(upload.files().get(0), 2));
    faults.resume();
    see("upload", upload.outcome());
  }

  @Case(alone = true, slow = true, spinneryOnly = true)
  public void oneFallsSilentInMidWrite() throws Exception {
    for (String policy : List.of("replication", XOR)) {
      Upload upload = policy.equals(XOR) ? xorUpload() : new Upload(LOG_BYTES);
      try (HdfsFaults faults = new HdfsFaults(cluster)) {
        faults.pauseAfterPackets(40);
        upload.start();
        faults.awaitPause();
        faults.resumeAllBut(faults.receiver(upload.files().get(0), 1));
        upload.await();
      }
      see(policy, upload.outcome());
    }
  }

  @Case(alone = true, slow = true, spinneryOnly = true)
  public void allAreDead() throws Exception {
    LocalResource closed = privateFile(put(randomBytes(1000), "closed"));
    Path open = put(randomBytes(1000), "open");
    // Its writer goes away without closing it.
    var writer = superuser();
    writer.append(open);
    writer.getClient().closeAllFilesBeingWritten(true);
    Upload upload = new Upload(1000);
    try (HdfsFaults faults = new HdfsFaults(cluster)) {
      for (int count = 0; count < 4; count++) {
        faults.stop(faults.dataNode(0));
      }
      String cause = "DataNode 127.0.0.1:\\d+: Connection refused";
      seeRefused("closed file", closed, "Could not obtain block", cause);
      seeRefused("open file", privateFile(open), "Cannot obtain block length", cause);
      String logged = awaitLogged(upload.start().id() + ".*cannot write");
      seePhrases("upload", logged, "Unable to create new block", cause);
    }
    see("once they are back", upload.outcome());
  }

  @Case
  public void openFileNeedsABlockToken() throws Exception {
    var original = randomBytes(8907);
    Path source = put(original, "data");
    closedAtEnd(hdfs().files.append(source));
    see("localized", comparing(privateFile(source), original).run());
  }

  @Case(alone = true)
  public void xor() throws Exception {
    Upload upload = xorUpload().start().await();
    Path uploaded = upload.files().get(0);
    see("policy", superuser().getErasureCodingPolicy(uploaded).getName());
    loseBlocks(uploaded, List.of(1));
    see("uploaded, and read without a data block", upload.readBack());

    hdfs().files.mkdirs(hdfs().path("xor"));
    superuser().setErasureCodingPolicy(hdfs().path("xor"), XOR);
    var original = randomBytes(LOG_BYTES);
    Path source = put(original, "xor/data");
    loseBlocks(source, List.of(0));
    see("localized without a data block", comparing(privateFile(source), original).run());
  }

  @Case(alone = true, slow = true)
  public void xorWithADeadDataNode() throws Exception {
    see("in mid-write", uploadWhileStopping(xorUpload(), 0));
    HdfsFaults faults = faults();
    faults.stop(faults.dataNode(0));
    List<String> outcomes = new ArrayList<>();
    for (int count = 0; count < 4; count++) {
      outcomes.add(xorUpload().start().outcome());
    }
    see("from the start", outcomes);
  }

  /** Apache's NodeManager would get the zone's key from the KMS. */
  @Case(spinneryOnly = true)
  public void encryptionZone() throws Exception {
    hdfs().files.mkdirs(hdfs().path("zone"));
    superuser().createEncryptionZone(hdfs().path("zone"), HdfsDaemons.ZONE_KEY);
    Configuration withKeys = new Configuration(cluster.configuration);
    String keys = "jceks://file" + cluster.root.resolve("hdfs/keys.jceks");
    withKeys.set("hadoop.security.key.provider.path", keys);
    try (FileSystem files = FileSystem.newInstance(withKeys);
        var out = files.create(hdfs().path("zone/secret"))) {
      Files.copy(randomBytes(1000), out);
    }
    String refusal = "it is in an encryption zone";
    seeRefused("file", privateFile(hdfs().path("zone/secret")), refusal);
    seeRefused("directory", privateFile(hdfs().path("zone")), refusal);

    Upload upload = new Upload(1000);
    superuser().createEncryptionZone(upload.createDirectory(), HdfsDaemons.ZONE_KEY);
    seePhrases("upload", awaitLogged(upload.start().id() + ".*encryption zone"), refusal);
    see("its status", upload.awaitEnd());
    see("files left in the zone", upload.files());
  }

  private Upload xorUpload() throws Exception {
    Upload upload = new Upload(LOG_BYTES);
    superuser().enableErasureCodingPolicy(XOR);
    superuser().setErasureCodingPolicy(upload.createDirectory(), XOR);
    return upload;
  }

  /** Stops the DataNodes at these places of the pipeline, in the middle of the first block. */
  private String uploadWhileStopping(Upload upload, int... positions) throws Exception {
    try (HdfsFaults faults = new HdfsFaults(cluster)) {
      faults.pauseAfterPackets(40);
      upload.start();
      faults.awaitPause();
      List<String> toStop = new ArrayList<>();
      for (int position : positions) {
        toStop.add(faults.receiver(upload.files().get(0), position));
      }
      for (String dataNode : toStop) {
        faults.stop(dataNode);
      }
      faults.resume();
      return upload.outcome();
    }
  }
}
