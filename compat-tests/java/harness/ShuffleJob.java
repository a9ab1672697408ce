package harness;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.DataInputStream;
import java.io.IOException;
import java.net.HttpURLConnection;
import java.net.URI;
import java.net.URL;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import java.util.StringJoiner;
import java.util.function.Consumer;
import javax.crypto.SecretKey;
import org.apache.hadoop.io.DataOutputBuffer;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.io.WritableUtils;
import org.apache.hadoop.mapred.IndexRecord;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.SpillRecord;
import org.apache.hadoop.mapreduce.TypeConverter;
import org.apache.hadoop.mapreduce.security.SecureShuffleUtils;
import org.apache.hadoop.mapreduce.security.token.JobTokenSecretManager;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.yarn.util.AuxiliaryServiceHelper;

/**
 * A job for which the case acts as the maps and the reducers, using MapReduce's own files and
 * hashes.
 */
public final class ShuffleJob {
  public static final String SERVICE = "mapreduce_shuffle";

  public final String id;

  /** The application's directory on its node. */
  public final Path directory;

  public final int port;
  public SecretKey key;
  public String scheme = "http";
  private final String host;

  /** Runs {@code task}, which must be {@link #SCRIPT}, with a job token for the shuffle. */
  public ShuffleJob(ContainerSuite.Task task, String secret) throws Exception {
    id = TypeConverter.fromYarn(task.am.attempt.getApplicationId()).toString();
    key = JobTokenSecretManager.createSecretKey(secret.getBytes(UTF_8));
    DataOutputBuffer token = new DataOutputBuffer();
    Text kind = new Text("mapreduce.job");
    new Token<>(id.getBytes(UTF_8), key.getEncoded(), kind, new Text(id)).write(token);
    task.launch.setServiceData(Map.of(SERVICE, ByteBuffer.wrap(token.getData())));
    String[] printed = task.run().strip().split(" ");
    directory = Path.of(printed[0]);
    Map<String, String> variables =
        Map.of(AuxiliaryServiceHelper.NM_AUX_SERVICE + SERVICE, printed[1]);
    port = AuxiliaryServiceHelper.getServiceDataFromEnv(SERVICE, variables).getInt();
    host = task.container.getNodeId().getHost();
  }

  public static final String SCRIPT = "echo $LOCAL_DIRS $NM_AUX_SERVICE_" + SERVICE;

  /** The id of the first attempt of a map. */
  public String map(int number) {
    return id.replace("job", "attempt") + "_m_%06d_0".formatted(number);
  }

  /** Writes a map's output, and returns its directory. Each raw length is twice the stored one. */
  public Path write(String map, String... partitions) throws IOException {
    Path output = Files.createDirectories(directory.resolve("output").resolve(map));
    Files.writeString(output.resolve("file.out"), String.join("", partitions));
    SpillRecord index = new SpillRecord(partitions.length);
    long offset = 0;
    for (int reducer = 0; reducer < partitions.length; reducer++) {
      int length = partitions[reducer].length();
      index.putIndex(new IndexRecord(offset, 2L * length, length), reducer);
      offset += length;
    }
    index.writeToFile(new org.apache.hadoop.fs.Path(output + "/file.out.index"), new JobConf());
    return output;
  }

  public String query(int reducer, String... maps) {
    return "job=%s&reduce=%d&map=%s".formatted(id, reducer, String.join(",", maps));
  }

  /** A request as {@code Fetcher} builds it, which has not been sent yet. */
  public HttpURLConnection request(String query) throws IOException {
    URL url = URI.create("%s://%s:%d/mapOutput?%s".formatted(scheme, host, port, query)).toURL();
    var request = (HttpURLConnection) url.openConnection();
    request.setReadTimeout((int) Wait.LIMIT.toMillis());
    request.setRequestProperty("name", "mapreduce");
    request.setRequestProperty("version", "1.0.0");
    if (key != null) {
      String hash = SecureShuffleUtils.hashFromString(SecureShuffleUtils.buildMsgFrom(url), key);
      request.setRequestProperty(SecureShuffleUtils.HTTP_HEADER_URL_HASH, hash);
    }
    return request;
  }

  public String fetch(String query) throws IOException {
    return fetch(query, unchanged -> {});
  }

  /** The status of a refusal, or else the partitions, from a node that proved to know the key. */
  public String fetch(String query, Consumer<HttpURLConnection> change) throws IOException {
    HttpURLConnection request = request(query);
    change.accept(request);
    String hash = request.getRequestProperty(SecureShuffleUtils.HTTP_HEADER_URL_HASH);
    if (request.getResponseCode() != HttpURLConnection.HTTP_OK) {
      return "status " + request.getResponseCode();
    }
    SecureShuffleUtils.verifyReply(request.getHeaderField("ReplyHash"), hash, key);
    StringJoiner partitions = new StringJoiner("\n");
    try (var body = new DataInputStream(request.getInputStream())) {
      for (int count = query.split(",").length; count > 0; count--) {
        // ShuffleHeader keeps its fields to its package.
        String map = WritableUtils.readStringSafely(body, 1000).replace(id.substring(4), "JOB");
        long[] numbers = new long[3];
        for (int number = 0; number < numbers.length; number++) {
          numbers[number] = WritableUtils.readVLong(body);
        }
        String text = new String(body.readNBytes((int) numbers[0]), UTF_8);
        String shown = text.length() > 20 ? "hash " + text.hashCode() : '"' + text + '"';
        partitions.add(map + " " + Arrays.toString(numbers) + " " + shown);
      }
      return partitions + (body.read() < 0 ? "" : " and more");
    }
  }
}
