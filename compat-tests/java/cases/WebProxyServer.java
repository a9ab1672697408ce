package cases;

import static harness.Browser.get;

import harness.Case;
import harness.OwnDaemon;
import harness.Wait;
import harness.WebSuite;
import java.io.IOException;
import java.time.Duration;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;

/** The web proxy as a daemon of its own, at yarn.web-proxy.address. */
public final class WebProxyServer extends WebSuite {
  @Case(alone = true)
  public void ofTheSameImplementation() throws Exception {
    closedAtEnd(OwnDaemon.start(cluster, "proxyserver", "proxy"));
    seePages();
  }

  @Case(alone = true, slow = true)
  public void apaches() throws Exception {
    closedAtEnd(OwnDaemon.startApache(cluster, "proxyserver", "apaches-proxy"));
    seePages();
  }

  @Case
  public void trackingUrl() throws Exception {
    String proxy = cluster.configuration.get("yarn.web-proxy.address");
    String url = application().submit().await(YarnApplicationState.ACCEPTED).getTrackingUrl();
    see("of a managed AM", url.replace(proxy, "PROXY"));
    String home = runWithPagesAt(urlOf(pages()));
    see("of an unmanaged one", application.report().getTrackingUrl());
    String resourceManager = cluster.configuration.get("yarn.resourcemanager.webapp.address");
    seeAnswer("at the ResourceManager", get(home.replace(proxy, resourceManager)));
  }

  private void seePages() throws Exception {
    String pages = urlOf(pages());
    String home = runWithPagesAt(pages);
    Wait.until("the proxy", Duration.ofMinutes(4), () -> serves(home), Boolean::booleanValue);
    seeAnswer("a page", get(home + "jobs/?id=1"));
    seeAnswer("an unknown application", get(home.replaceAll("_\\d+/$", "_9999/")));
    finishWithHistoryAt(pages + "/history");
    seeAnswer("after the end", get(home));
  }

  private static boolean serves(String url) throws InterruptedException {
    try {
      return get(url).statusCode() == 200;
    } catch (IOException notYet) {
      return false;
    }
  }
}
