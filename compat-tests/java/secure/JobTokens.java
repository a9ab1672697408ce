package secure;

import harness.Application;
import harness.Cluster;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.security.PrivilegedExceptionAction;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.io.DataOutputBuffer;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.SecretManager.InvalidToken;
import org.apache.hadoop.security.token.Token;

/** The tokens that a case gives to its jobs. */
final class JobTokens {
  private JobTokens() {}

  /** A new HDFS token of alice's, which the ResourceManager may renew. */
  static Token<?> forHdfs(Cluster cluster) throws IOException {
    return FileSystem.get(cluster.configuration).getDelegationToken("yarn");
  }

  static Application submit(Application application, Token<?>... tokens) throws Exception {
    application.context.getAMContainerSpec().setTokens(bytesOf(tokens));
    return application.submit();
  }

  /** The value for a launch context's tokens. */
  static ByteBuffer bytesOf(Token<?>... tokens) throws IOException {
    Credentials credentials = new Credentials();
    for (Token<?> token : tokens) {
      credentials.addToken(token.getService(), token);
    }
    DataOutputBuffer bytes = new DataOutputBuffer();
    credentials.writeTokenStorageToStream(bytes);
    return ByteBuffer.wrap(bytes.getData(), 0, bytes.getLength());
  }

  /** Whether the NameNode accepts a new connection with this token alone. */
  static boolean opensHdfs(Cluster cluster, Token<?> token) throws Exception {
    UserGroupInformation holder = UserGroupInformation.createRemoteUser("nobody");
    holder.addToken(token);
    PrivilegedExceptionAction<Boolean> attempt =
        () -> {
          try (FileSystem files = FileSystem.newInstance(cluster.configuration)) {
            return files.getStatus() != null;
          }
        };
    try {
      return holder.doAs(attempt);
    } catch (InvalidToken refused) {
      return false;
    }
  }
}
