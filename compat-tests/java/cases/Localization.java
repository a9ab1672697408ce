package cases;

import static harness.Archives.LINK_TO;
import static org.apache.hadoop.yarn.api.records.LocalResourceType.ARCHIVE;
import static org.apache.hadoop.yarn.api.records.LocalResourceType.FILE;
import static org.apache.hadoop.yarn.api.records.LocalResourceType.PATTERN;
import static org.apache.hadoop.yarn.api.records.LocalResourceVisibility.APPLICATION;
import static org.apache.hadoop.yarn.api.records.LocalResourceVisibility.PUBLIC;

import harness.ApplicationMaster;
import harness.Archives;
import harness.Case;
import harness.LocalizationSuite;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.apache.hadoop.yarn.api.records.LocalResource;
import org.apache.hadoop.yarn.api.records.LocalResourceVisibility;
import org.apache.hadoop.yarn.api.records.URL;

/** What a container finds in its directory, for each type and visibility of resource. */
public final class Localization extends LocalizationSuite {
  private Path file(String name, String text) throws IOException {
    return Files.writeString(scratch.resolve(name), text);
  }

  private String listing(LocalResource resource) throws Exception {
    return task(listing("it")).with("it", resource).run().strip().replace('\n', ' ');
  }

  private void seeNodeStillServes() throws Exception {
    see(
        "the next container",
        task("cat it").with("it", resource(file("next", "is served"), FILE, APPLICATION)).run());
  }

  private List<Path> filesNamed(String name) throws IOException {
    try (Stream<Path> files = Files.find(scratch, 3, (path, kind) -> path.endsWith(name))) {
      return files.toList();
    }
  }

  @Case
  public void filesAreExecutableLinks() throws Exception {
    List<String> names = List.of("run", "deep/er/run", "with space 中");
    Task task = task("./run; deep/er/run; './with space 中'; basename \"$(readlink run)\"");
    for (int number = 0; number < names.size(); number++) {
      Path tool = file("tool" + number + ".sh", "#!/bin/sh\necho spun " + number + "\n");
      task.with(names.get(number), resource(tool, FILE, APPLICATION));
    }
    see("output", task.run());
  }

  @Case
  public void oneSourceUnderTwoNames() throws Exception {
    LocalResource resource = resource(file("data", "wool"), FILE, APPLICATION);
    see(
        "links created",
        task("find . -name one -o -name two | wc -l")
            .with("one", resource)
            .with("two", resource)
            .run());
  }

  @Case
  public void archivesByTheirSuffix() throws Exception {
    String[] entries = {"top.txt", "1", "folder/inner.txt", "2"};
    for (String name : List.of("a.zip", "b.jar", "c.ZIP", "d.unknown")) {
      see(
          name,
          listing(resource(Archives.zip(scratch.resolve(name), entries), ARCHIVE, APPLICATION)));
    }
    for (String name : List.of("e.tar", "f.tar.gz", "g.tgz")) {
      see(
          name,
          listing(resource(Archives.tar(scratch.resolve(name), entries), ARCHIVE, APPLICATION)));
    }
    see("a zip as a FILE", listing(resource(scratch.resolve("a.zip"), FILE, APPLICATION)));
  }

  @Case
  public void linksInsideAnArchive() throws Exception {
    Path archive =
        Archives.tar(
            scratch.resolve("env.tgz"),
            "bin/python3.11",
            "#!/bin/sh\necho interpreted\n",
            "bin/python",
            LINK_TO + "python3.11",
            "lib/tool",
            LINK_TO + "../bin/python",
            "bin/sh",
            LINK_TO + "/bin/sh");
    see(
        "output",
        task("env/lib/tool; readlink env/bin/sh")
            .with("env", resource(archive, ARCHIVE, APPLICATION))
            .run());
  }

  @Case
  public void patternUnpacksPartOfAJar() throws Exception {
    String[] entries = {"classes/A.class", "", "lib/b.jar", "", "other/c.txt", ""};
    for (String name : List.of("job.jar", "job.zip")) {
      LocalResource resource =
          resource(Archives.zip(scratch.resolve(name), entries), PATTERN, APPLICATION);
      resource.setPattern("(?:classes/|lib/).*");
      see(name, listing(resource));
    }
  }

  @Case
  public void directories() throws Exception {
    Path directory = Files.createDirectories(scratch.resolve("libs/sub")).getParent();
    file("libs/a.jar", "");
    file("libs/sub/b.jar", "");
    see("by name", listing(resource(directory, FILE, APPLICATION)));
    see(
        "by wildcard",
        task("ls -dL a.jar sub/b.jar").with("*", resource(directory, FILE, APPLICATION)).run());
  }

  @Case
  public void visibilityDecidesWhoSharesACopy() throws Exception {
    ApplicationMaster sameUser = application().submitUnmanaged().registered();
    ApplicationMaster otherUser = applicationOf("bob").submitUnmanaged().registered();
    for (LocalResourceVisibility visibility : LocalResourceVisibility.values()) {
      LocalResource resource = resource(file("data-" + visibility, "wool"), FILE, visibility);
      String first = task("readlink it").with("it", resource).run();
      see(visibility + " is kept in", first.replaceAll("filecache/\\d+", "filecache/N"));
      List<Boolean> shared = new ArrayList<>();
      for (ApplicationMaster am : List.of(am(), sameUser, otherUser)) {
        shared.add(new Task(am, "readlink it").with("it", resource).run().equals(first));
      }
      see(visibility + " is shared with the application, the user, others", shared);
    }
  }

  @Case
  public void cachedCopyOutlivesItsSource() throws Exception {
    Path source = file("data", "first");
    LocalResource resource = resource(source, FILE, APPLICATION);
    task("true").with("it", resource).run();
    Files.delete(source);
    see("after the source is deleted", task("cat it").with("it", resource).run());
    Files.setLastModifiedTime(
        file("data", "second"), FileTime.fromMillis(resource.getTimestamp() + 5000));
    see("a new version", task("cat it").with("it", resource(source, FILE, APPLICATION)).run());
  }

  @Case
  public void changedSource() throws Exception {
    Path source = file("data", "wool");
    LocalResource resource = resource(source, FILE, APPLICATION);
    Files.setLastModifiedTime(source, FileTime.fromMillis(resource.getTimestamp() + 5000));
    seeFailure("changed", "it", resource, "Resource \\S+ changed on src filesystem");
    seeNodeStillServes();
  }

  @Case
  public void missingSource() throws Exception {
    LocalResource resource = resource(file("data", "wool"), FILE, APPLICATION);
    Files.delete(scratch.resolve("data"));
    seeFailure("missing", "it", resource, "data does not exist");
    resource.setResource(URL.newInstance("nosuchfs", null, -1, "/data"));
    seeFailure("unknown scheme", "it", resource, "nosuchfs");
    seeNodeStillServes();
  }

  @Case
  public void publicResourceMustBeReadableByAll() throws Exception {
    Path secret =
        Files.setPosixFilePermissions(
            file("secret", ""), PosixFilePermissions.fromString("rw-------"));
    seeFailure("private file", "it", resource(secret, FILE, PUBLIC), "is not publicly accessible");
    Path directory = Files.createDirectory(scratch.resolve("closed"));
    Files.setPosixFilePermissions(directory, PosixFilePermissions.fromString("rwx------"));
    seeFailure(
        "private directory",
        "it",
        resource(file("closed/data", ""), FILE, PUBLIC),
        "is not publicly accessible");
  }

  @Case
  public void damagedArchive() throws Exception {
    seeFailure("tgz", "it", resource(file("damaged.tgz", "not an archive"), ARCHIVE, APPLICATION));
    seeNodeStillServes();
  }

  @Case
  public void archiveEntriesThatLeaveTheirDirectory() throws Exception {
    Path outside = Files.createDirectory(scratch.resolve("outside"));
    String upwards = "../".repeat(20) + outside.toString().substring(1) + "/escaped";
    seeFailure(
        "zip with dots",
        "it",
        resource(Archives.zip(scratch.resolve("a.zip"), upwards, "x"), ARCHIVE, APPLICATION));
    seeFailure(
        "jar with dots",
        "it",
        resource(Archives.zip(scratch.resolve("b.jar"), upwards, "x"), ARCHIVE, APPLICATION));
    seeFailure(
        "tar with dots",
        "it",
        resource(Archives.tar(scratch.resolve("c.tar"), upwards, "x"), ARCHIVE, APPLICATION));
    Path throughLink =
        Archives.tar(scratch.resolve("d.tar"), "door", LINK_TO + outside, "door/escaped", "x");
    seeFailure("tar through a link", "it", resource(throughLink, ARCHIVE, APPLICATION));
    see("files that escaped", filesNamed("escaped"));
    seeNodeStillServes();
  }

  @Case
  public void resourceNamesThatLeaveTheirDirectory() throws Exception {
    LocalResource resource = resource(file("data", "wool"), FILE, APPLICATION);
    seeFailure("absolute", scratch + "/absolute", resource);
    see("an absolute name escaped", Files.isSymbolicLink(scratch.resolve("absolute")));
    seeFailure("with dots", "../".repeat(20) + scratch.toString().substring(1) + "/dots", resource);
    see("a name with dots escaped", Files.isSymbolicLink(scratch.resolve("dots")));
    seeNodeStillServes();
  }

  @Case(spinneryOnly = true)
  public void archivePastTheLimit() throws Exception {
    String limit = "spinnery.nodemanager.localizer.max-resource-size-mb";
    String zeros = "0".repeat(8 << 20);
    seeFailure(
        "zip",
        "it",
        resource(Archives.zip(scratch.resolve("bomb.zip"), "zeros", zeros), ARCHIVE, APPLICATION),
        limit);
    seeFailure(
        "tgz",
        "it",
        resource(Archives.tar(scratch.resolve("bomb.tgz"), "zeros", zeros), ARCHIVE, APPLICATION),
        limit);
    seeNodeStillServes();
  }
}
