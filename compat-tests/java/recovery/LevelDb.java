package recovery;

import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.stream.Stream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import org.apache.hadoop.yarn.server.nodemanager.NodeManager;

/**
 * Lets Apache's NodeManager use its recovery store. Its shaded jar refers to LevelDB under a
 * relocated package, but does not contain it. This class rewrites those references to LevelDB's
 * real package.
 */
final class LevelDb {
  private static final String CLASSES_USING_LEVELDB =
      ".*/(NMLeveldbStateStoreService|LeveldbIterator)\\b.*";
  private static final String MOVED = "org/apache/hadoop/shaded/(org/(iq80|fusesource)/leveldb)";
  private static final String JARS =
      "(leveldbjni|hadoop-mapreduce-client-shuffle|netty-|jetty-http|jetty-util).*";

  private LevelDb() {}

  /** Writes those classes below {@code directory}, which must come first in the class path. */
  static void restoreNames(Path directory) throws IOException {
    try (ZipFile jar = new ZipFile(Deployment.locationOf(NodeManager.class))) {
      for (ZipEntry entry : Collections.list(jar.entries())) {
        if (entry.getName().matches(CLASSES_USING_LEVELDB)) {
          Path file = directory.resolve(entry.getName());
          Files.createDirectories(file.getParent());
          Files.write(file, rename(jar.getInputStream(entry)));
        }
      }
    }
  }

  /** The jars of LevelDB itself, and of MapReduce's shuffle, which also recovers from it. */
  static List<String> jars(Path hadoopHome) throws IOException {
    List<String> jars = new ArrayList<>();
    try (Stream<Path> files = Files.walk(hadoopHome.resolve("share"))) {
      files
          .filter(file -> file.getFileName().toString().matches(JARS))
          .forEach(file -> jars.add(file.toString()));
    }
    return jars;
  }

  /** Copies a class file, changing only the texts in its constant pool (JVMS 4.4). */
  private static byte[] rename(InputStream classFile) throws IOException {
    ByteArrayOutputStream renamed = new ByteArrayOutputStream();
    DataInputStream in = new DataInputStream(classFile);
    DataOutputStream out = new DataOutputStream(renamed);
    out.writeLong(in.readLong());
    int count = in.readUnsignedShort();
    out.writeShort(count);
    for (int index = 1; index < count; index++) {
      int tag = in.readUnsignedByte();
      out.writeByte(tag);
      switch (tag) {
        case 1 -> out.writeUTF(in.readUTF().replaceAll(MOVED, "$1"));
        case 7, 8, 16, 19, 20 -> out.write(in.readNBytes(2));
        case 15 -> out.write(in.readNBytes(3));
        case 5, 6 -> {
          out.writeLong(in.readLong());
          index++;
        }
        default -> out.writeInt(in.readInt());
      }
    }
    in.transferTo(out);
    return renamed.toByteArray();
  }
}
