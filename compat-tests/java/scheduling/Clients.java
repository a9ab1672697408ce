package scheduling;

import harness.Cluster;
import java.security.PrivilegedAction;
import java.util.HashMap;
import java.util.Map;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;
import org.apache.hadoop.yarn.ipc.YarnRPC;
import org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocol;

/** Connections to one daemon. The user {@code ann/oozie} is ann, as impersonated by oozie. */
public final class Clients {
  /** Who makes a call if the step names nobody and there is no owner. */
  public static final String OPERATOR = "ops";

  private final Cluster cluster;
  private final Map<String, ApplicationClientProtocol> byUser = new HashMap<>();

  public Clients(Cluster cluster) {
    this.cluster = cluster;
  }

  public ApplicationClientProtocol of(String user) {
    return byUser.computeIfAbsent(
        user, name -> connect(ApplicationClientProtocol.class, "address", name));
  }

  /** Proxy users are checked as they connect, so a refresh shows only on a new connection. */
  void reconnect(String user) {
    byUser.remove(user);
  }

  public ResourceManagerAdministrationProtocol admin(String user) {
    return connect(ResourceManagerAdministrationProtocol.class, "admin.address", user);
  }

  private <T> T connect(Class<T> protocol, String address, String user) {
    String[] names = user.split("/");
    if (names.length == 1) {
      return cluster.connect(protocol, cluster.address(address), user);
    }
    PrivilegedAction<Object> proxy =
        () ->
            YarnRPC.create(cluster.configuration)
                .getProxy(protocol, cluster.address(address), cluster.configuration);
    UserGroupInformation real = UserGroupInformation.createRemoteUser(names[1]);
    return protocol.cast(UserGroupInformation.createProxyUser(names[0], real).doAs(proxy));
  }
}
