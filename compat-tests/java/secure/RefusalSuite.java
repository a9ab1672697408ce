package secure;

import harness.Cluster;
import harness.ContainerSuite;
import harness.Wait;
import harness.YarnCommand;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.TimeoutException;
import java.util.regex.Pattern;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.security.token.TokenIdentifier;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.GetClusterMetricsRequest;
import org.apache.hadoop.yarn.api.protocolrecords.GetDelegationTokenRequest;
import org.apache.hadoop.yarn.util.ConverterUtils;

/**
 * The base of the cases about what a secure cluster refuses. They run alone, so that each new line
 * of the audit log belongs to the call that was just made.
 */
public abstract class RefusalSuite extends ContainerSuite {
  private static final Duration AUDIT_LIMIT = Duration.ofSeconds(5);

  /** As {@link #seeOutcome}. Spinnery must also audit a refusal that matches {@code cause}. */
  protected final void seeRefusal(String label, String cause, Action call, String... patterns)
      throws Exception {
    audited(label, cause, () -> seeOutcome(label, call, patterns));
  }

  /** As {@link #seeRefusal}, for a call that returns whether it was served. */
  protected final void seeServed(String label, String cause, Callable<Boolean> call)
      throws Exception {
    audited(label, cause, () -> seeResult(label, () -> call.call() ? "served" : "not served"));
  }

  private void audited(String label, String cause, Action observation) throws Exception {
    List<String> earlier = auditedRefusals();
    observation.run();
    if (!YarnCommand.canBeCompared()) {
      return;
    }
    Callable<List<String>> added =
        () -> auditedRefusals().stream().filter(line -> !earlier.contains(line)).toList();
    var namesCause = Pattern.compile(cause, Pattern.CASE_INSENSITIVE).asPredicate();
    try {
      Wait.until(cause, AUDIT_LIMIT, added, lines -> lines.stream().anyMatch(namesCause));
      System.err.println(label + " is audited: " + added.call());
    } catch (TimeoutException missing) {
      see(label + " is not audited with its cause", added.call());
    }
  }

  private List<String> auditedRefusals() throws IOException {
    List<String> lines = new ArrayList<>();
    for (String daemon : List.of("resourcemanager", "node1")) {
      lines.addAll(Files.readAllLines(cluster.root.resolve(daemon + ".log")));
    }
    lines.removeIf(line -> !line.contains(" audit ") || !line.contains("outcome=refused"));
    return lines;
  }

  protected final InetSocketAddress clientPort() {
    return cluster.address("address");
  }

  protected final ApplicationClientProtocol clientOf(UserGroupInformation identity) {
    return Cluster.connect(
        ApplicationClientProtocol.class, clientPort(), identity, cluster.configuration);
  }

  /** A client on a new connection, with no ticket and this token. */
  protected final ApplicationClientProtocol clientWith(Token<?> token) {
    return cluster.connect(ApplicationClientProtocol.class, clientPort(), "nobody", token);
  }

  /** Makes a call that anyone who has logged in may make. */
  protected static void call(ApplicationClientProtocol client) throws Exception {
    client.getClusterMetrics(GetClusterMetricsRequest.newInstance());
  }

  protected static Token<TokenIdentifier> delegationToken(
      ApplicationClientProtocol owner, String renewer) throws Exception {
    var reply = owner.getDelegationToken(GetDelegationTokenRequest.newInstance(renewer));
    return ConverterUtils.convertFromYarn(reply.getRMDelegationToken(), (Text) null);
  }

  protected static Token<TokenIdentifier> withWrongPassword(Token<?> token) {
    byte[] password = token.getPassword().clone();
    password[0] ^= 1;
    return new Token<>(token.getIdentifier(), password, token.getKind(), token.getService());
  }
}
