package harness;

import java.net.URI;
import java.net.http.HttpResponse;
import java.util.List;
import java.util.regex.Pattern;
import org.apache.hadoop.yarn.api.records.ApplicationReport;

/** Spark's user interface, through the tracking URL of a running application. */
public final class SparkUi {
  /** What a case must give spark-submit. */
  public static final List<String> OPTIONS =
      List.of("--conf=spark.ui.enabled=true", "--conf=spark.ui.port=0");

  private static final Pattern ASSET = Pattern.compile("(?:src|href)=\"(/[^\"]+\\.(?:js|css))\"");

  private SparkUi() {}

  /** The first page, the files that it needs, and the API from which its scripts fill tables. */
  public static String observe(ApplicationReport application) throws Exception {
    String home = application.getTrackingUrl();
    HttpResponse<String> page = Browser.open(home);
    List<String> assets =
        ASSET.matcher(page.body()).results().map(match -> match.group(1)).toList();
    boolean allArrive = assets.size() > 5;
    for (String asset : assets) {
      allArrive &= Browser.get(URI.create(home).resolve(asset).toString()).statusCode() == 200;
    }
    HttpResponse<String> api = Browser.get(home + "api/v1/applications");
    return "page %d, of jobs: %b; its scripts and styles arrive: %b; API %d, of this application: %b"
        .formatted(
            page.statusCode(),
            page.body().contains("Spark Jobs"),
            allArrive,
            api.statusCode(),
            api.body().contains(application.getApplicationId().toString()));
  }
}
