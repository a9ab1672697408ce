//! `start-latency`, `launch-rate` and `nm-memory` on one real NodeManager, and Spark's pi.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use compat_tests::downloads;
use compat_tests::tools::java_home;
use tokio::net::TcpListener;
use tokio::time::sleep;

use super::{least, most, repeat};
use crate::daemons::{Make, Scheduler, Setup, Site};
use crate::load::clients::{self, USER};
use crate::load::worker::Worker;
use crate::report::{Metric, Report, Runs};
use crate::usage::Pid;

const STARTS_PER_RUN: usize = 7;
const WINDOW: Duration = Duration::from_secs(5);
const SLEEPERS: u32 = 50;
const RESTING_CORES: f64 = 0.05;
const MOST_SECONDS_TO_REST: u32 = 20;

struct Figures {
    start_ms: Runs,
    rate: Runs,
    memory_mb: Runs,
    /// Tuning is of no matter to one executor, so Spark runs only without it.
    spark_s: Option<Runs>,
}

pub async fn run(ours: &Make, apache: Option<&Make>, report: &mut Report) -> Result<()> {
    let mut theirs = Vec::new();
    for setup in apache.into_iter().flat_map(|make| Setup::variants(make, Scheduler::Capacity)) {
        theirs.push(measure(&setup).await?);
    }
    let own = measure(&Setup::new(ours, Scheduler::Capacity)).await?;
    let smaller = |name, unit, pick: fn(&Figures) -> &Runs| {
        Metric::new(name, unit, pick(&own).clone(), least(&theirs, pick).map(pick).cloned())
    };
    let fastest = most(&theirs, |it| &it.rate).map(|it| it.rate.clone());
    let rate = Metric::new("launch-rate", "containers/s", own.rate.clone(), fastest);
    report.add_with_target(smaller("start-latency", "ms", |it| &it.start_ms), 10.0);
    report.add_with_target(rate, 5.0);
    report.add_with_target(smaller("nm-memory", "MB", |it| &it.memory_mb), 10.0);
    let their_spark = theirs.into_iter().find_map(|it| it.spark_s);
    report.metrics.extend(own.spark_s.map(|own| Metric::new("spark-pi", "s", own, their_spark)));
    Ok(())
}

async fn measure(setup: &Setup) -> Result<Figures> {
    eprintln!("{setup}: one real NodeManager");
    let site = Site::new(setup)?;
    let _manager = site.resource_manager().await?;
    let mut node = site.start("NodeManager")?;
    let mut client = site.client(USER);
    clients::await_node(&mut client).await?;

    // This comes first, and so warms the JVMs for the rest.
    let mut worker = Worker::start(&site, &mut client, "true").await?;
    let warm_at = Instant::now() + WINDOW * 2;
    worker.run(1_000_000, |_| Instant::now() >= warm_at).await?;
    let rate = repeat(async || {
        let (before, start) = (worker.ended, Instant::now());
        worker.go_on(|_| start.elapsed() >= WINDOW).await?;
        Ok(f64::from(worker.ended - before) / start.elapsed().as_secs_f64())
    })
    .await?;
    worker.run(0, |it| it.ended == it.started).await?;
    worker.master.finish().await?;
    eprintln!("  {rate} containers a second");

    await_rest(node.pid).await?;
    start_latency(&site).await?;
    let start_ms = repeat(async || start_latency(&site).await).await?;
    eprintln!("  submission to master: {start_ms} ms");

    let mut worker = Worker::start(&site, &mut client, "exec sleep 600").await?;
    worker.run(SLEEPERS, |it| it.started >= SLEEPERS).await?;
    let memory_mb = repeat(async || memory_beside_sleepers(node.pid).await).await?;
    worker.master.finish().await?;
    eprintln!("  {memory_mb} MB with {SLEEPERS} containers");

    let spark_s = if setup.is_tuned { None } else { Some(repeat(async || spark_pi(&site)).await?) };
    spark_s.iter().for_each(|seconds| eprintln!("  Spark's pi: {seconds} s"));
    node.ensure_running()?;
    Ok(Figures { start_ms, rate, memory_mb, spark_s })
}

/// A node may still be removing the folders of containers that have ended.
async fn await_rest(node: Pid) -> Result<()> {
    for _ in 0..MOST_SECONDS_TO_REST {
        let before = node.cpu()?.all;
        sleep(Duration::from_secs(1)).await;
        if node.cpu()?.all - before < RESTING_CORES {
            break;
        }
    }
    Ok(())
}

/// The median. A master shows that it runs by connecting to us, which bash does without a fork.
async fn start_latency(site: &Site) -> Result<f64> {
    let (doorbell, mut client) = (TcpListener::bind("127.0.0.1:0").await?, site.client(USER));
    let ring = format!(": >/dev/tcp/127.0.0.1/{}", doorbell.local_addr()?.port());
    let mut latencies = Runs::default();
    for _ in 0..STARTS_PER_RUN {
        let request =
            clients::prepare(&mut client, 0, Some(clients::launch_context(&ring))).await?;
        let start = Instant::now();
        let rung = async { anyhow::Ok(doorbell.accept().await.map(|_| start.elapsed())?) };
        let (latency, _) = tokio::try_join!(rung, async { Ok(client.call(&request).await?) })?;
        latencies.push(latency.as_secs_f64() * 1e3);
        let id = request.submission.application.decode();
        clients::await_report(&mut client, id, |state, _| state.has_ended()).await?;
        // Else every submission would come just after the heartbeat that told of the last end.
        sleep(Duration::from_millis(fastrand::u64(50..250))).await;
    }
    Ok(latencies.median())
}

/// Of the daemon and of whatever it keeps running to watch its containers.
async fn memory_beside_sleepers(daemon: Pid) -> Result<f64> {
    loop {
        sleep(Duration::from_secs(1)).await;
        let (sleepers, helpers): (Vec<_>, Vec<_>) = daemon
            .descendants()?
            .into_iter()
            .partition(|it| it.name().is_ok_and(|it| it == "sleep"));
        if sleepers.len() >= SLEEPERS as usize {
            let helpers: f64 = helpers.into_iter().flat_map(Pid::proportional_mb).sum();
            return Ok(daemon.resident_mb()? + helpers);
        }
    }
}

fn spark_pi(site: &Site) -> Result<f64> {
    let spark = downloads::spark_home("4.3")?;
    let mut submit = Command::new(spark.join("bin/spark-submit"));
    submit.args(["--master", "yarn", "--num-executors", "1", "--queue", &crate::queues::path(0)]);
    submit.arg(format!("--conf=spark.yarn.jars=local:{}/jars/*", spark.display()));
    submit.arg(format!("--conf=spark.yarn.stagingDir={}", site.root().display()));
    submit.arg("--conf=spark.ui.enabled=false").arg(spark.join("examples/pi.py")).arg("4");
    submit.env("JAVA_HOME", java_home()?).env("SPARK_HOME", &spark).env_remove("YARN_CONF_DIR");
    submit.env("HADOOP_CONF_DIR", site.conf()).env("SPARK_LOCAL_IP", "127.0.0.1");
    let start = Instant::now();
    let output = submit.current_dir(site.root()).output()?;
    let has_answer = String::from_utf8_lossy(&output.stdout).contains("Pi is roughly 3.1");
    ensure!(has_answer, "Spark failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(start.elapsed().as_secs_f64())
}
