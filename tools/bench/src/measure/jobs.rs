//! Measures the wall time of whole jobs, from the start of their clients, on one real NodeManager.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use compat_tests::downloads;
use compat_tests::java::CHEAP_JVM;
use compat_tests::tools::java_home;

use super::repeat;
use crate::daemons::{Implementation, Scheduler, Setup, Site};
use crate::load::clients::{self, USER};
use crate::queues;
use crate::report::{Metric, Report, Samples};

/// Enough memory for MapReduce's ApplicationMaster and eight maps.
const NODE_MEMORY_MB: &str = "10240";

struct Times {
    spark_s: Samples,
    /// The MapReduce job takes minutes, so it runs once.
    mapreduce_s: Samples,
}

pub async fn run(
    ours: &Implementation,
    apache: Option<&Implementation>,
    maps: usize,
    report: &mut Report,
) -> Result<()> {
    let (their_spark, their_mapreduce) = match apache {
        Some(apache) => {
            let times = measure(apache, maps).await?;
            (Some(times.spark_s), Some(times.mapreduce_s))
        }
        None => (None, None),
    };
    let own = measure(ours, maps).await?;
    report.add(Metric::new("spark-pi", "s", own.spark_s, their_spark).without_libhadoop());
    report.add(
        Metric::new("mapreduce-job", "s", own.mapreduce_s, their_mapreduce).without_libhadoop(),
    );
    Ok(())
}

async fn measure(implementation: &Implementation, maps: usize) -> Result<Times> {
    let setup = Setup::new(implementation, Scheduler::Capacity)
        .for_jobs()
        .with([("yarn.nodemanager.resource.memory-mb", NODE_MEMORY_MB)]);
    eprintln!("{setup}: whole jobs");
    let site = Site::new(&setup)?;
    let _resource_manager = site.resource_manager().await?;
    let mut node = site.start("NodeManager")?;
    clients::await_node(&mut site.client(USER), &mut node).await?;
    let spark_s = repeat(async || spark_pi(&site)).await?;
    eprintln!("  Spark's pi: {spark_s} s");
    let mapreduce_s = Samples::one(mapreduce_pi(&site, maps)?);
    eprintln!("  MapReduce's pi with {maps} maps: {mapreduce_s} s");
    node.ensure_running()?;
    Ok(Times { spark_s, mapreduce_s })
}

fn spark_pi(site: &Site) -> Result<f64> {
    let spark = downloads::spark_home("4.3")?;
    let mut submit = Command::new(spark.join("bin/spark-submit"));
    submit.args(["--master", "yarn", "--num-executors", "1", "--queue", &queues::path(0)]);
    submit.arg(format!("--conf=spark.yarn.jars=local:{}/jars/*", spark.display()));
    submit.arg(format!("--conf=spark.yarn.stagingDir={}", site.root().display()));
    for environment in ["spark.yarn.appMasterEnv", "spark.executorEnv"] {
        submit.arg(format!("--conf={environment}.SPARK_LOCAL_IP=127.0.0.1"));
    }
    submit.arg("--conf=spark.yarn.populateHadoopClasspath=false");
    submit.arg("--conf=spark.ui.enabled=false").arg(spark.join("examples/pi.py")).arg("4");
    submit.env("JAVA_HOME", java_home()?).env("SPARK_HOME", &spark).env_remove("YARN_CONF_DIR");
    submit.env("HADOOP_CONF_DIR", site.conf()).env("SPARK_LOCAL_IP", "127.0.0.1");
    seconds_to_print(submit.current_dir(site.root()), "Pi is roughly 3.1")
}

fn mapreduce_pi(site: &Site, maps: usize) -> Result<f64> {
    // The ApplicationMaster uses the machine's name, which must also resolve to loopback.
    let hosts = site.root().join("hosts");
    let machine = rustix::system::uname();
    std::fs::write(
        &hosts,
        format!("127.0.0.1 localhost {}\n", machine.nodename().to_string_lossy()),
    )?;
    let jvm_options = format!("{} -Djdk.net.hosts.file={}", CHEAP_JVM.join(" "), hosts.display());

    let mut client = site.hadoop("org.apache.hadoop.examples.ExampleDriver")?;
    client.env("JAVA_TOOL_OPTIONS", &jvm_options).arg("pi");
    for process in ["mapreduce.map", "mapreduce.reduce", "yarn.app.mapreduce.am"] {
        client.arg(format!("-D{process}.env.JAVA_TOOL_OPTIONS={jvm_options}"));
    }
    // There is no history server, and the client must not look for one.
    client.args(["-Dmapreduce.framework.name=yarn", "-Dmapreduce.jobhistory.address="]);
    client.args(["-Dmapreduce.task.io.sort.mb=10", "-Dmapreduce.map.speculative=false"]);
    client.arg("-Dmapreduce.job.reduce.slowstart.completedmaps=1");
    client.arg(format!("-Dyarn.app.mapreduce.am.staging-dir={}/staging", site.root().display()));
    client.arg(format!("-Dmapreduce.job.queuename={}", queues::path(0)));
    seconds_to_print(client.args([&maps.to_string(), "1000"]), "Estimated value of Pi is 3.1")
}

fn seconds_to_print(client: &mut Command, answer: &str) -> Result<f64> {
    let start = Instant::now();
    let output = client.output()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    ensure!(
        printed.contains(answer),
        "the job failed: {printed}{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(start.elapsed().as_secs_f64())
}
