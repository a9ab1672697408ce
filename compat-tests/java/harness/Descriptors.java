package harness;

import java.io.File;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import org.apache.hadoop.thirdparty.protobuf.DescriptorProtos.FileDescriptorProto;
import org.apache.hadoop.thirdparty.protobuf.DescriptorProtos.FileDescriptorSet;
import org.apache.hadoop.thirdparty.protobuf.Descriptors.FileDescriptor;

/** Writes the protobuf schema inside Hadoop's jars to standard output, as a FileDescriptorSet. */
public final class Descriptors {
  private static final String GENERATED_CLASS =
      "org/apache/hadoop/(yarn|ipc|security|ha|tools|hdfs)/(.*/)?proto(buf)?/\\w+\\.class";

  private Descriptors() {}

  public static void main(String[] arguments) throws Exception {
    Map<String, FileDescriptorProto> files = new LinkedHashMap<>();
    for (String path : System.getProperty("java.class.path").split(File.pathSeparator)) {
      if (path.endsWith(".jar")) {
        try (ZipFile jar = new ZipFile(path)) {
          jar.stream()
              .map(ZipEntry::getName)
              .filter(name -> name.matches(GENERATED_CLASS))
              .forEach(name -> addClass(name.replace(".class", "").replace('/', '.'), files));
        }
      }
    }
    FileDescriptorSet.newBuilder().addAllFile(files.values()).build().writeTo(System.out);
    System.out.flush();
  }

  private static void addClass(String name, Map<String, FileDescriptorProto> files) {
    try {
      add((FileDescriptor) Class.forName(name).getMethod("getDescriptor").invoke(null), files);
    } catch (ReflectiveOperationException | LinkageError notASchema) {
      // Helpers live in the same packages. A schema that is needed and missing fails the
      // comparison.
    }
  }

  private static void add(FileDescriptor file, Map<String, FileDescriptorProto> files) {
    file.getDependencies().forEach(dependency -> add(dependency, files));
    files.putIfAbsent(file.getName(), file.toProto());
  }
}
