package secure;

import java.nio.file.Files;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.crypto.key.KeyProvider;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.UserGroupInformation;

/**
 * Hadoop's client, for the tests in libs/filesystems/tests/secure.
 *
 * <p>Arguments: {@code put} or {@code get}, a local file, then settings as {@code KEY=VALUE}. With
 * {@code put}, HDFS's superuser creates the encryption zone {@code /zone}, copies the file to {@code
 * /zone/theirs}, and saves its tokens beside the file. With {@code get} it copies {@code
 * /zone/ours} to the file, with nothing but those tokens that are beside it.
 */
public final class ZoneClient {
  private static final Path ZONE = new Path("/zone");

  private ZoneClient() {}

  public static void main(String[] arguments) throws Exception {
    Configuration settings = new HdfsConfiguration();
    for (String setting : List.of(arguments).subList(2, arguments.length)) {
      String[] pair = setting.split("=", 2);
      settings.set(pair[0], pair[1]);
    }
    UserGroupInformation.setConfiguration(settings);
    var file = java.nio.file.Path.of(arguments[1]);
    var tokens = java.nio.file.Path.of(file + ".tokens");
    if (arguments[0].equals("put")) {
      put(settings, file, tokens);
    } else {
      UserGroupInformation.getCurrentUser()
          .addCredentials(Credentials.readTokenStorageFile(tokens.toFile(), settings));
      try (var in = FileSystem.get(settings).open(new Path(ZONE, "ours"))) {
        Files.copy(in, file);
      }
    }
    // The KMS client's threads would keep this JVM alive.
    Runtime.getRuntime().halt(0);
  }

  private static void put(
      Configuration settings, java.nio.file.Path file, java.nio.file.Path tokens) throws Exception {
    UserGroupInformation.loginUserFromKeytab(
        settings.get("dfs.namenode.kerberos.principal"), settings.get("dfs.namenode.keytab.file"));
    var files = (DistributedFileSystem) FileSystem.get(settings);
    files.getKeyProvider().createKey("zone-key", new KeyProvider.Options(settings));
    FileSystem.mkdirs(files, ZONE, new FsPermission((short) 0777));
    files.createEncryptionZone(ZONE, "zone-key");
    try (var out = files.create(new Path(ZONE, "theirs"))) {
      Files.copy(file, out);
    }
    Credentials credentials = new Credentials();
    files.addDelegationTokens("yarn", credentials);
    try (var out = new java.io.DataOutputStream(Files.newOutputStream(tokens))) {
      credentials.writeTokenStorageToStream(out);
    }
  }
}
