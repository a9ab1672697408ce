import org.apache.flink.api.common.RuntimeExecutionMode;
import org.apache.flink.api.common.serialization.SimpleStringEncoder;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Sums the numbers up to 1000 by their remainder, in a shuffle. Argument: the output directory. */
public final class FlinkSums {
  private FlinkSums() {}

  public static void main(String[] arguments) throws Exception {
    StreamExecutionEnvironment flink = StreamExecutionEnvironment.getExecutionEnvironment();
    flink.setRuntimeMode(RuntimeExecutionMode.BATCH);
    flink
        .fromSequence(1, 1000)
        .keyBy(number -> number % 3)
        .reduce(Long::sum)
        .sinkTo(
            FileSink.forRowFormat(new Path(arguments[0]), new SimpleStringEncoder<Long>()).build());
    flink.execute();
  }
}
