import java.io.File;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Arrays;
import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import scala.Tuple2;

/**
 * Counts words in a shuffle, leaving out those in a shipped file. It suits Spark 2.4 to 4.
 *
 * <p>Arguments: the input, the output, and a local directory. Once the output is written, the job
 * leaves {@code waiting} in that directory, with its versions, and goes on until {@code open} is
 * there.
 */
public final class SparkWords {
  private SparkWords() {}

  public static void main(String[] arguments) throws Exception {
    try (JavaSparkContext spark = new JavaSparkContext(new SparkConf())) {
      spark
          .textFile(arguments[0], 2)
          .flatMap(line -> Arrays.asList(line.split(" ")).iterator())
          .filter(word -> !Files.readAllLines(Paths.get("ignored.txt")).contains(word))
          .mapToPair(word -> new Tuple2<>(word, 1))
          .reduceByKey(Integer::sum, 2)
          .map(count -> count._1() + "=" + count._2())
          .saveAsTextFile(arguments[1]);
      List<String> versions = spark.parallelize(Arrays.asList(0), 1).map(it -> java()).collect();
      File draft = new File(arguments[2], "draft");
      String hadoop = org.apache.hadoop.util.VersionInfo.getVersion();
      String about = "Spark " + spark.version() + ", Hadoop " + hadoop + ", " + versions.get(0);
      Files.write(draft.toPath(), Arrays.asList(about));
      draft.setReadable(true, false);
      Files.move(draft.toPath(), Paths.get(arguments[2], "waiting"));
      for (int poll = 0; poll < 3000 && !new File(arguments[2], "open").exists(); poll++) {
        Thread.sleep(200);
      }
    }
  }

  private static String java() {
    return System.getProperty("java.version").startsWith("1.8") ? "Java 8" : "a later Java";
  }
}
