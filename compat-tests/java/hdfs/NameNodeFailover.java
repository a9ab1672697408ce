package hdfs;

import harness.Case;
import harness.HdfsDaemons;
import harness.HdfsFaults;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.yarn.api.records.LocalResource;
import org.apache.hadoop.yarn.api.records.URL;

/**
 * The active NameNode falls silent and stays so, and the standby takes over. Hadoop's client would
 * first wait out its RPC timeout, which the suite sets far beyond the time that a case may take.
 */
public final class NameNodeFailover extends TransferSuite {
  @Case(alone = true, spinneryOnly = true)
  public void beforeTheFirstCall() throws Exception {
    var original = randomBytes(1000);
    Path source = put(original, "data");
    LocalResource resource = privateFile(source);
    String relayed = "hdfs://" + HdfsDaemons.RELAYED_SERVICE + source.toUri().getPath();
    resource.setResource(URL.fromPath(new Path(relayed)));
    Task task = comparing(resource, original);
    Upload upload = new Upload(1000);
    try (HdfsFaults faults = new HdfsFaults(cluster)) {
      faults.silenceActive();
      task.start();
      upload.start();
      Thread.sleep(6000);
      see("before the takeover", task.output().isEmpty() ? "it waits" : task.output());
      faults.failOver();
      long takeover = System.nanoTime();
      see("localized", task.awaitLine());
      long millis = (System.nanoTime() - takeover) / 1_000_000;
      System.err.println("The container ran " + millis + " ms after the takeover");
      upload.await();
    }
    see("uploaded", upload.outcome());
  }

  @Case(alone = true, spinneryOnly = true, slow = true)
  public void inMidWrite() throws Exception {
    Upload upload = new Upload(3 * MEGABYTE);
    try (HdfsFaults faults = new HdfsFaults(cluster)) {
      faults.pauseAfterPackets(5);
      upload.start();
      faults.awaitPause();
      faults.silenceActive();
      faults.failOver();
      faults.resume();
      upload.await();
    }
    see("uploaded", upload.outcome());
  }

  /** A lease is renewed every 30 s, also while the writer is waiting for a DataNode. */
  @Case(alone = true, spinneryOnly = true, slow = true)
  public void whileTheLeaseIsRenewed() throws Exception {
    Upload upload = new Upload(MEGABYTE);
    try (HdfsFaults faults = new HdfsFaults(cluster)) {
      faults.pauseAfterPackets(5);
      faults.silenceActiveAfter("renewLease");
      upload.start();
      faults.awaitSilence();
      faults.failOver();
      faults.resume();
      upload.await();
    }
    see("uploaded", upload.outcome());
  }

  /** The old NameNode has acted on the call. Sent again, it must not fail or act twice. */
  @Case(alone = true, spinneryOnly = true, slow = true)
  public void withALostReply() throws Exception {
    // The NodeManager may rename a directory before its first upload.
    new Upload(1000).start().await();
    for (String method : new String[] {"create", "addBlock", "complete", "rename2"}) {
      Upload upload = new Upload(1000);
      try (HdfsFaults faults = new HdfsFaults(cluster)) {
        faults.silenceActiveAfter(method);
        upload.start();
        faults.awaitSilence();
        Thread.sleep(500);
        faults.failOver();
        upload.await();
      }
      see(method, upload.outcome() + ", in files: " + upload.files().size());
    }
  }
}
