package cases;

import static java.nio.charset.StandardCharsets.UTF_8;

import harness.Case;
import harness.MapReduceSuite;
import harness.ShuffleJob;
import harness.Wait;
import java.net.HttpURLConnection;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import org.apache.hadoop.mapreduce.security.token.JobTokenSecretManager;
import org.apache.hadoop.yarn.api.protocolrecords.StartContainerRequest;
import org.apache.hadoop.yarn.api.protocolrecords.StartContainersRequest;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;

/** MapReduce's shuffle request by request, and whole jobs of Hadoop's own, on two nodes. */
public class Shuffle extends MapReduceSuite {
  private static final int RECORD_BYTES = 100;
  private static final Pattern FETCH = Pattern.compile(" (\\S+) freed by fetcher");

  private ShuffleJob job() throws Exception {
    return new ShuffleJob(task(ShuffleJob.SCRIPT), "secret");
  }

  @Case
  public void teraSortOnTwoNodes() throws Exception {
    Path input = Files.createDirectory(scratch.resolve("input"));
    List<byte[]> expected = new ArrayList<>();
    Random random = new Random(1);
    for (int part = 0; part < 3; part++) {
      byte[] bytes = new byte[20_000 * RECORD_BYTES];
      random.nextBytes(bytes);
      Files.write(input.resolve("part-" + part), bytes);
      expected.addAll(records(bytes));
    }
    expected.sort(Arrays::compareUnsigned);

    // A node has room for two of the three maps.
    List<String> settings =
        List.of(
            "mapreduce.map.memory.mb=6144",
            "mapreduce.job.reduces=3",
            // On a local file system, maps would look for their partition file in the client's.
            "mapreduce.job.working.dir=.",
            "yarn.app.mapreduce.am.staging-dir=" + scratch.resolve("staging"));
    Path output = scratch.resolve("output");
    String printed = example("terasort", settings, input.toString(), output.toString());
    List<byte[]> sorted = new ArrayList<>();
    for (int part = 0; part < 3; part++) {
      sorted.addAll(records(Files.readAllBytes(output.resolve("part-r-0000" + part))));
    }
    see("records", sorted.size());
    see("in order, and all there", Arrays.deepEquals(sorted.toArray(), expected.toArray()));
    List<String> logs = logsOf(printed, "syslog.shuffle");
    see("reducers", logs.stream().filter(log -> log.contains("about to shuffle output")).count());
    see("failed fetches", logs.stream().filter(log -> log.contains("Failed to shuffle")).count());
    var fetches = FETCH.matcher(String.join("\n", logs)).results();
    see("nodes fetched from", fetches.map(fetch -> fetch.group(1)).distinct().count());
  }

  @Case(slow = true)
  public void distributedShell() throws Exception {
    // Not -shell_script, with which Apache YARN fails containers when staging is a local directory.
    String options =
        "-shell_command echo -shell_args hello $WHO $YARN_SHELL_ID -shell_env WHO=shell"
            + " -num_containers 3 -master_memory 512 -container_memory 128 -timeout 0";
    seeOutcome("its first question", cluster.client::getResourceProfiles, "is not enabled");
    String printed = distributedShell(options);
    see("outputs", logsOf(printed, "stdout").stream().map(String::strip).sorted().toList());
  }

  @Case
  public void partitionsOutliveTheirContainerButNotTheirApplication() throws Exception {
    ShuffleJob job = job();
    String large = String.join(" ", IntStream.range(0, 200_000).mapToObj("%d"::formatted).toList());
    job.write(job.map(0), "first", "", large);
    job.write(job.map(1), "one", "two", "three");
    for (int reducer = 0; reducer < 3; reducer++) {
      see("reducer " + reducer, job.fetch(job.query(reducer, job.map(0), job.map(1))));
    }
    String tez = job.id.replace("job", "attempt") + "_1_00_000000_0_10003";
    job.write(tez, "from Tez");
    see("Tez's form", job.fetch(job.query(0, tez) + "&dag=1"));
    job.write(
        job.map(2), IntStream.range(0, 500).mapToObj("p%d"::formatted).toArray(String[]::new));
    see("a long index", job.fetch(job.query(499, job.map(2), job.map(2))));

    am().finish(FinalApplicationStatus.SUCCEEDED, "");
    Wait.until("the end", () -> job.fetch(job.query(0, job.map(1))), "status 401"::equals);
  }

  @Case
  public void thePortIsInTheStartReply() throws Exception {
    Task task = task(ShuffleJob.SCRIPT);
    task.launch.setServiceData(Map.of(ShuffleJob.SERVICE, ByteBuffer.wrap(new byte[] {9})));
    var start = StartContainerRequest.newInstance(task.launch, task.container.getContainerToken());
    var reply =
        task.node().protocol().startContainers(StartContainersRequest.newInstance(List.of(start)));
    see("services", reply.getAllServicesMetaData().keySet());
    see("with data that is no token", task.awaitEnd().getExitStatus());
    byte[] variable = Base64.getDecoder().decode(task.output().strip().split(" ")[1]);
    ByteBuffer metadata = reply.getAllServicesMetaData().get(ShuffleJob.SERVICE);
    see("bytes", metadata.remaining());
    see("as in the variable", metadata.getInt() == ByteBuffer.wrap(variable).getInt());
  }

  @Case
  public void headersAndKeepAlive() throws Exception {
    ShuffleJob job = job();
    job.write(job.map(0), "text");
    for (String more : List.of("", "&keepAlive=true")) {
      HttpURLConnection request = job.request(job.query(0, job.map(0)) + more);
      for (String name : List.of("name", "version", "Connection", "Keep-Alive", "Content-Length")) {
        see(name + more, request.getHeaderField(name));
      }
      request.getInputStream().readAllBytes();
    }
    see("on the kept connection", job.fetch(job.query(0, job.map(0)) + "&keepAlive=true"));
  }

  @Case
  public void forgedAndMissingHashes() throws Exception {
    ShuffleJob job = job();
    job.write(job.map(0), "zero", "one");
    String query = job.query(0, job.map(0));
    String ofAnotherUrl = job.request(job.query(1, job.map(0))).getRequestProperty("UrlHash");
    see("right", job.fetch(query));
    see(
        "another URL's",
        job.fetch(query, request -> request.setRequestProperty("UrlHash", ofAnotherUrl)));
    see("empty", job.fetch(query, request -> request.setRequestProperty("UrlHash", "")));
    see("not base64", job.fetch(query, request -> request.setRequestProperty("UrlHash", "?!")));
    see("unknown job", job.fetch(query.replace(job.id, "job_1_0001")));
    see("no job's id", job.fetch(query.replace(job.id, "x")));
    job.key = JobTokenSecretManager.createSecretKey("another".getBytes(UTF_8));
    see("another key's", job.fetch(query));
    job.key = null;
    see("none", job.fetch(query));
  }

  @Case
  public void badRequests() throws Exception {
    ShuffleJob job = job();
    job.write(job.map(0), "zero");
    String query = job.query(0, job.map(0));
    see("another version", job.fetch(query, request -> request.setRequestProperty("version", "2")));
    see("another name", job.fetch(query, request -> request.setRequestProperty("name", "tez")));
    HttpURLConnection deletion = job.request(query);
    deletion.setRequestMethod("DELETE");
    see("DELETE", deletion.getResponseCode());
    see("no map", job.fetch("job=" + job.id + "&reduce=0"));
    see("two jobs", job.fetch(query + "&job=" + job.id));
    see("reducer x", job.fetch(query.replace("reduce=0", "reduce=x")));
    see("a reducer too many", job.fetch(job.query(1, job.map(0))));
    see("one map of two is unknown", job.fetch(job.query(0, job.map(0), job.map(1))));
  }

  @Case
  public void damagedFiles() throws Exception {
    ShuffleJob job = job();
    Path index = job.write(job.map(0), "zero", "one").resolve("file.out.index");
    // Hadoop's local file system would otherwise detect the damage first, by its checksum file.
    Files.deleteIfExists(index.resolveSibling(".file.out.index.crc"));
    byte[] bytes = Files.readAllBytes(index);
    bytes[15] ^= 1;
    Files.write(index, bytes);
    see("a changed index", job.fetch(job.query(0, job.map(0))));
    Files.delete(job.write(job.map(1), "zero").resolve("file.out"));
    see("no data", job.fetch(job.query(0, job.map(1))));
  }

  @Case
  public void nothingButTheJobsOwnFiles() throws Exception {
    ShuffleJob job = job();
    Path elsewhere =
        Files.move(job.write("m", "not an output"), job.directory.resolve("elsewhere"));
    see("by ..", job.fetch(job.query(0, "../elsewhere")));
    see("by %2E%2E", job.fetch(job.query(0, "%2E%2E%2Felsewhere")));
    Files.createSymbolicLink(job.directory.resolve("output").resolve(job.map(0)), elsewhere);
    see("a linked directory", job.fetch(job.query(0, job.map(0))));
    int number = 0;
    for (String name : List.of("file.out", "file.out.index")) {
      for (boolean isHard : List.of(false, true)) {
        Path file = job.write(job.map(++number), "own, 13 bytes").resolve(name);
        Files.delete(file);
        if (isHard) {
          Files.createLink(file, elsewhere.resolve(name));
        } else {
          Files.createSymbolicLink(file, elsewhere.resolve(name));
        }
        see((isHard ? "hard " : "symbolic ") + name, job.fetch(job.query(0, job.map(number))));
      }
    }
  }

  private static List<byte[]> records(byte[] bytes) {
    return IntStream.range(0, bytes.length / RECORD_BYTES)
        .mapToObj(at -> Arrays.copyOfRange(bytes, at * RECORD_BYTES, (at + 1) * RECORD_BYTES))
        .toList();
  }
}
