package scheduling;

import harness.Cluster;
import java.io.IOException;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.CommonConfigurationKeysPublic;
import org.apache.hadoop.io.DataInputByteBuffer;
import org.apache.hadoop.ipc.Server;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.yarn.api.ContainerManagementProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.StartContainerRequest;
import org.apache.hadoop.yarn.api.protocolrecords.StartContainersRequest;
import org.apache.hadoop.yarn.api.protocolrecords.StartContainersResponse;
import org.apache.hadoop.yarn.api.protocolrecords.StopContainersResponse;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.ipc.YarnRPC;
import org.apache.hadoop.yarn.security.AMRMTokenIdentifier;
import org.apache.hadoop.yarn.server.api.records.MasterKey;
import org.apache.hadoop.yarn.server.nodemanager.security.NMTokenSecretManagerInNM;

/**
 * A simulated node's container management service. It takes ApplicationMasters' launches, and keeps
 * only their tokens.
 */
final class Launcher implements AutoCloseable {
  final NodeId node;
  final Map<ApplicationId, Token<?>> amTokens = new ConcurrentHashMap<>();

  private final NMTokenSecretManagerInNM secrets = new NMTokenSecretManagerInNM();
  private final Server server;

  Launcher(Cluster cluster) {
    InvocationHandler calls =
        (proxy, method, arguments) ->
            switch (method.getName()) {
              case "startContainers" -> launch((StartContainersRequest) arguments[0]);
              case "stopContainers" -> StopContainersResponse.newInstance(List.of(), Map.of());
              default -> throw new UnsupportedOperationException(method.getName());
            };
    Class<?> protocol = ContainerManagementProtocol.class;
    Object service =
        Proxy.newProxyInstance(protocol.getClassLoader(), new Class<?>[] {protocol}, calls);
    Configuration settings = new Configuration(cluster.configuration);
    settings.set(CommonConfigurationKeysPublic.HADOOP_SECURITY_AUTHENTICATION, "TOKEN");
    server =
        YarnRPC.create(settings)
            .getServer(
                protocol, service, new InetSocketAddress("127.0.0.1", 0), settings, secrets, 1);
    node = NodeId.newInstance("127.0.0.1", server.getPort());
    secrets.setNodeId(node);
  }

  /** Launches that come before the node knows its key wait in the socket's backlog. */
  void start(MasterKey key) {
    secrets.setMasterKey(key);
    server.start();
  }

  private StartContainersResponse launch(StartContainersRequest launches) throws IOException {
    for (StartContainerRequest launch : launches.getStartContainerRequests()) {
      DataInputByteBuffer bytes = new DataInputByteBuffer();
      bytes.reset(launch.getContainerLaunchContext().getTokens());
      Credentials credentials = new Credentials();
      credentials.readTokenStorageStream(bytes);
      for (Token<?> token : credentials.getAllTokens()) {
        if (token.decodeIdentifier() instanceof AMRMTokenIdentifier am) {
          amTokens.put(am.getApplicationAttemptId().getApplicationId(), token);
        }
      }
    }
    return StartContainersResponse.newInstance(Map.of(), List.of(), Map.of());
  }

  @Override
  public void close() {
    server.stop();
  }
}
