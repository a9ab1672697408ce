package cases;

import harness.Case;
import harness.SparkSuite;
import harness.SparkUi;
import java.util.ArrayList;
import java.util.List;

/** Three generations of Spark, each with its staging directory and its data on HDFS. */
public final class SparkOnHdfs extends SparkSuite {
  @Case(alone = true)
  public void spark4InClusterMode() throws Exception {
    useSpark("4.3");
    countWordsAndVisit("cluster");
  }

  @Case(alone = true)
  public void spark3InClientMode() throws Exception {
    useSpark("3.5");
    countWordsAndVisit("client");
  }

  /** Its jars go through HDFS too, as they do unless a site says otherwise. */
  @Case(alone = true)
  public void spark2WithYarnCluster() throws Exception {
    useSpark("2.4");
    String java8 = System.getenv("JAVA_8_HOME");
    variables.put("JAVA_HOME", java8);
    List<String> options = new ArrayList<>();
    for (String process : List.of("yarn.appMasterEnv", "executorEnv")) {
      options.add("--conf=spark." + process + ".JAVA_HOME=" + java8);
    }
    countWordsOnHdfs("yarn-cluster", options, () -> {});
  }

  private void countWordsAndVisit(String mode) throws Exception {
    List<String> options = new ArrayList<>(SparkUi.OPTIONS);
    options.add(jarsOnEveryNode());
    Action visit =
        () -> see("user interface", SparkUi.observe(applicationNamed(applicationName())));
    countWordsOnHdfs(mode, options, visit);
  }
}
