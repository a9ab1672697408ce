package harness;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.zip.GZIPOutputStream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;
import org.apache.hadoop.shaded.org.apache.commons.compress.archivers.tar.TarArchiveEntry;
import org.apache.hadoop.shaded.org.apache.commons.compress.archivers.tar.TarArchiveOutputStream;
import org.apache.hadoop.shaded.org.apache.commons.compress.archivers.tar.TarConstants;

/** Writes small archives. Entries are given as a name, then its text, and so on. */
public final class Archives {
  /** In a tar archive, an entry whose text has this prefix is a symbolic link. */
  public static final String LINK_TO = "-> ";

  private Archives() {}

  public static Path zip(Path file, String... entries) throws IOException {
    try (ZipOutputStream zip = new ZipOutputStream(Files.newOutputStream(file))) {
      for (int name = 0; name < entries.length; name += 2) {
        zip.putNextEntry(new ZipEntry(entries[name]));
        zip.write(entries[name + 1].getBytes(UTF_8));
      }
    }
    return file;
  }

  /** Compressed if the file's name ends in {@code gz}. */
  public static Path tar(Path file, String... entries) throws IOException {
    OutputStream plain = Files.newOutputStream(file);
    boolean compressed = file.toString().endsWith("gz");
    try (var tar = new TarArchiveOutputStream(compressed ? new GZIPOutputStream(plain) : plain)) {
      tar.setLongFileMode(TarArchiveOutputStream.LONGFILE_GNU);
      for (int name = 0; name < entries.length; name += 2) {
        String text = entries[name + 1];
        boolean isLink = text.startsWith(LINK_TO);
        byte type = isLink ? TarConstants.LF_SYMLINK : TarConstants.LF_NORMAL;
        byte[] content = isLink ? new byte[0] : text.getBytes(UTF_8);
        TarArchiveEntry entry = new TarArchiveEntry(entries[name], type, true);
        entry.setLinkName(isLink ? text.substring(LINK_TO.length()) : "");
        entry.setSize(content.length);
        tar.putArchiveEntry(entry);
        tar.write(content);
        tar.closeArchiveEntry();
      }
    }
    return file;
  }
}
