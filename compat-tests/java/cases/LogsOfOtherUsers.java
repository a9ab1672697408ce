package cases;

import harness.Application;
import harness.ApplicationMaster;
import harness.Case;
import harness.LogSuite;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/** Logs that are read as the job's user, through the setuid executor. */
public class LogsOfOtherUsers extends LogSuite {
  @Case(alone = true, spinneryOnly = true)
  public void byteForByte() throws Exception {
    FileStatus file = remoteFiles(seeAwkwardLogs()).get(0);
    see("the file", file.getPermission() + " " + file.getOwner());
  }

  @Case(spinneryOnly = true)
  public void privateFilesAndLinks() throws Exception {
    Path logDirectory = Path.of(cluster.configuration.get(YarnConfiguration.NM_LOG_DIRS));
    Path secret = Files.writeString(scratch.resolve("secret"), "the NodeManager's own");
    Files.setOwner(secret, Files.getOwner(logDirectory));
    Files.setPosixFilePermissions(secret, PosixFilePermissions.fromString("rw-------"));

    Application application = application();
    ApplicationMaster am = application.submitUnmanaged().registered();
    String script = "cd $LOG_DIRS; (umask 077; echo mine > private); mkfifo pipe; ln -s %s link";
    see("output", new Task(am, script.formatted(secret)).run().isEmpty() ? "none" : "some");
    finish(application, am);
    see("names", namesOfJobLogs(yarnLogs(application)));
  }
}
