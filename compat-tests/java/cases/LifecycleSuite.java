package cases;

import harness.Application;
import harness.ContainerSuite;
import org.apache.hadoop.yarn.api.records.ApplicationAttemptReport;
import org.apache.hadoop.yarn.api.records.ApplicationReport;

/**
 * The base of the cases about applications and about attempts, with the observations that both
 * record.
 */
abstract class LifecycleSuite extends ContainerSuite {
  static final String WAIT_FOREVER = "echo $$; exec sleep 600";

  final void seeState(String label, ApplicationReport report) {
    see(label, report.getYarnApplicationState() + ", " + report.getFinalApplicationStatus());
  }

  final void seeAttempts(Application application) throws Exception {
    see(
        "attempts",
        cluster.client.getApplicationAttempts(application.id).stream()
            .sorted((a, b) -> a.getApplicationAttemptId().compareTo(b.getApplicationAttemptId()))
            .map(ApplicationAttemptReport::getYarnApplicationAttemptState)
            .toList());
  }
}
