package secure;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.Date;
import java.util.StringJoiner;
import javax.security.auth.Subject;
import javax.security.auth.kerberos.KerberosPrincipal;
import javax.security.auth.kerberos.KerberosTicket;

/**
 * Reads MIT's ticket cache, version 4, without its times. Java would discard an expired ticket
 * before any server saw it.
 */
final class TicketCache {
  private static final int TIMES_AND_FLAGS_BYTES = 4 * 4 + 1 + 4;

  private final ByteBuffer bytes;

  private TicketCache(Path file) throws IOException {
    bytes = ByteBuffer.wrap(Files.readAllBytes(file));
  }

  /** A login that presents the cache's tickets, however old they are. */
  static Subject subjectOf(Path file) throws IOException {
    return new TicketCache(file).subject();
  }

  private Subject subject() {
    bytes.getShort();
    take(bytes.getShort());
    Subject subject = new Subject();
    subject.getPrincipals().add(new KerberosPrincipal(principal()));
    Date now = new Date();
    Date later = Date.from(Instant.now().plus(Duration.ofHours(1)));
    while (bytes.hasRemaining()) {
      String client = principal();
      String server = principal();
      int keyType = bytes.getShort();
      byte[] key = field();
      // The two lists that follow, of addresses and of authorization data, are empty.
      take(TIMES_AND_FLAGS_BYTES + 2 * Integer.BYTES);
      byte[] ticket = field();
      field();
      if (!server.contains("X-CACHECONF")) {
        KerberosPrincipal from = new KerberosPrincipal(client);
        KerberosPrincipal to = new KerberosPrincipal(server);
        subject
            .getPrivateCredentials()
            .add(
                new KerberosTicket(
                    ticket, from, to, key, keyType, null, now, now, later, null, null));
      }
    }
    return subject;
  }

  private String principal() {
    bytes.getInt();
    int components = bytes.getInt();
    StringJoiner name = new StringJoiner("/", "", "@" + new String(field(), UTF_8));
    for (int index = 0; index < components; index++) {
      name.add(new String(field(), UTF_8));
    }
    return name.toString();
  }

  private byte[] field() {
    return take(bytes.getInt());
  }

  private byte[] take(int count) {
    byte[] taken = new byte[count];
    bytes.get(taken);
    return taken;
  }
}
