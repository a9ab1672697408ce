package secure;

import harness.Case;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;

/** A cluster with Kerberos whose web ports have no SPNEGO. */
public final class OpenWebPorts extends WebPortSuite {
  @Case
  public void namesAtTheResourceManager() throws Exception {
    see("user", userIn(withoutTicket(rest("/userinfo?user.name=alice"))));
    see("with doAs", userIn(withoutTicket(rest("/userinfo?user.name=oozie&doAs=bob"))));
    runWithPages();
    see("kill", kill(null, "?user.name=alice").status());
    String newApplication = rest("/apps/new-application?user.name=alice");
    see("new application", withoutTicket(newApplication, "-X", "POST").status());
    String token = rest("/delegation-token?user.name=alice");
    see("token", withoutTicket(token, "-H", JSON, "-d", "{\"renewer\":\"bob\"}").status());
    YarnApplicationState state = application.report().getYarnApplicationState();
    see("still running", state == YarnApplicationState.RUNNING);
  }

  @Case(spinneryOnly = true)
  public void namesAtTheNodeAndTheProxy() throws Exception {
    String pages = runWithPages();
    see("log", withoutTicket(amLogs() + "/prelaunch.out?user.name=alice").status());
    see("log by cookie", withoutTicket(amLogs(), "-b", "hadoop.auth=u=alice&t=simple").status());
    see("log page", withoutTicket(amContainer().getLogUrl() + "?user.name=alice").status());
    see("the AM gets", withoutTicket(pages + "?user.name=alice").body());
    see("a change at the AM", withoutTicket(pages + "?user.name=alice", "-X", "PUT").status());
    awaitAudit("Only a caller who has authenticated");
  }
}
