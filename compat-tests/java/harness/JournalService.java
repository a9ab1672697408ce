package harness;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.CREATE;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.yarn.server.api.ApplicationInitializationContext;
import org.apache.hadoop.yarn.server.api.ApplicationTerminationContext;
import org.apache.hadoop.yarn.server.api.AuxiliaryService;
import org.apache.hadoop.yarn.server.api.ContainerContext;
import org.apache.hadoop.yarn.server.api.ContainerInitializationContext;
import org.apache.hadoop.yarn.server.api.ContainerTerminationContext;

/**
 * An auxiliary service that writes each call that it receives into the file that {@code
 * journal.file} names.
 */
public final class JournalService extends AuxiliaryService {
  public JournalService() {
    super("journal");
  }

  @Override
  protected void serviceStart() throws IOException {
    boolean isKept = false;
    if (getRecoveryPath() != null) {
      Path mark = Path.of(getRecoveryPath().toUri().getPath(), "mark");
      isKept = Files.exists(mark);
      Files.writeString(mark, "");
    }
    String loader = getClass().getClassLoader().getClass().getSimpleName();
    note("process " + ProcessHandle.current().pid() + " " + loader + ", recovery files " + isKept);
  }

  @Override
  protected void serviceStop() {
    note("stopped");
  }

  @Override
  public ByteBuffer getMetaData() {
    return ByteBuffer.wrap("the journal's metadata".getBytes(UTF_8));
  }

  @Override
  public void initializeApplication(ApplicationInitializationContext context) {
    String data = UTF_8.decode(context.getApplicationDataForService().duplicate()).toString();
    note("start " + context.getApplicationId() + " " + context.getUser() + " <" + data + ">");
    if (data.equals("throw")) {
      throw new IllegalStateException("as asked");
    }
  }

  @Override
  public void stopApplication(ApplicationTerminationContext context) {
    note("stop " + context.getApplicationId());
  }

  @Override
  public void initializeContainer(ContainerInitializationContext context) {
    note("start " + describe(context) + " of " + context.getUser());
  }

  @Override
  public void stopContainer(ContainerTerminationContext context) {
    note("stop " + describe(context));
  }

  private static String describe(ContainerContext context) {
    String size = context.getResource().getMemorySize() + " MB";
    return context.getContainerId() + " " + size + " " + context.getContainerType();
  }

  private void note(String line) {
    try {
      Files.writeString(Path.of(getConfig().get("journal.file")), line + "\n", CREATE, APPEND);
    } catch (IOException failure) {
      throw new UncheckedIOException(failure);
    }
  }
}
