import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import org.apache.hadoop.conf.Configured;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.TaskAttemptContext;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.map.RegexMapper;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.mapreduce.lib.reduce.LongSumReducer;
import org.apache.hadoop.util.Tool;
import org.apache.hadoop.util.ToolRunner;

/**
 * Counts words in MapReduce. Each task waits once it has written its output, so that a case can act
 * meanwhile.
 *
 * <p>Arguments: the input, the output, and a local directory. A waiting task leaves {@code
 * waiting-map} or {@code waiting-reduce} in that directory, and goes on once {@code open-map} or
 * {@code open-reduce} is there.
 */
public final class GatedWordCount extends Configured implements Tool {
  private static final String GATES = "gated-word-count.directory";

  /** The map, which waits at the end of its input. */
  public static final class Words extends RegexMapper<LongWritable> {
    @Override
    protected void cleanup(Context context) throws IOException, InterruptedException {
      waitAtGate(context, "map");
    }
  }

  /** The reduce, which waits before its output is committed. */
  public static final class Sums extends LongSumReducer<Text> {
    @Override
    protected void cleanup(Context context) throws IOException, InterruptedException {
      waitAtGate(context, "reduce");
    }
  }

  private static void waitAtGate(TaskAttemptContext context, String phase)
      throws IOException, InterruptedException {
    String directory = context.getConfiguration().get(GATES);
    Files.write(Paths.get(directory, "waiting-" + phase), new byte[0]);
    for (int poll = 0; !Files.exists(Paths.get(directory, "open-" + phase)); poll++) {
      if (poll > 2400) {
        throw new IOException("nothing happened for eight minutes");
      }
      context.progress();
      Thread.sleep(200);
    }
  }

  @Override
  public int run(String[] arguments) throws Exception {
    getConf().set(GATES, arguments[2]);
    getConf().set(RegexMapper.PATTERN, "\\w+");
    Job job = Job.getInstance(getConf(), "gated word count");
    job.setJarByClass(GatedWordCount.class);
    job.setMapperClass(Words.class);
    job.setReducerClass(Sums.class);
    job.setOutputKeyClass(Text.class);
    job.setOutputValueClass(LongWritable.class);
    FileInputFormat.addInputPath(job, new Path(arguments[0]));
    FileOutputFormat.setOutputPath(job, new Path(arguments[1]));
    return job.waitForCompletion(true) ? 0 : 1;
  }

  public static void main(String[] arguments) throws Exception {
    System.exit(ToolRunner.run(new GatedWordCount(), arguments));
  }
}
