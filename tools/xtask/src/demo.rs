//! `cargo xtask demo`: Spark's own pi example, on `spinnery local`.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use compat_tests::java::CHEAP_JVM;
use compat_tests::tools::{Tool, java_home};
use compat_tests::{build, cache, downloads};

const ANSWER: &str = "Pi is roughly";

/// Phrases of Spark's log, each with the line of progress that the demo prints for it.
const MILESTONES: [(&str, &str); 7] = [
    ("Running Spark version", "The cluster is up, and Spark's driver is starting"),
    ("Submitting application", "Spark submits its application to the ResourceManager"),
    ("(state: ACCEPTED)", "The application is accepted, and its ApplicationMaster is starting"),
    ("(state: RUNNING)", "The ApplicationMaster has registered, and asks for an executor"),
    ("Registered executor", "An executor is running in its container"),
    ("Starting job", "Spark is computing pi"),
    ("Successfully stopped SparkContext", "Spark is done, and the cluster is stopping"),
];

pub fn run() -> Result<()> {
    Tool::require(&[Tool::JAVA, Tool::PYTHON])?;
    println!("[1/3] Building Spinnery");
    let spinnery = build::spinnery()?;
    println!("[2/3] Getting Spark");
    let spark = downloads::spark_home("4.3")?;
    println!("[3/3] Running spark-submit --master yarn on `spinnery local`");

    let cheap_jvm = CHEAP_JVM.join(" ");
    let (output, output_writer) = io::pipe()?;
    let mut cluster = Command::new(spinnery)
        .args(["local", "--"])
        .arg(spark.join("bin/spark-submit"))
        .args(["--master", "yarn", "--num-executors", "1", "--driver-java-options", &cheap_jvm])
        .arg(format!("--conf=spark.yarn.am.extraJavaOptions={cheap_jvm}"))
        .arg(format!("--conf=spark.executor.extraJavaOptions={cheap_jvm}"))
        .arg(format!("--conf=spark.yarn.jars=local:{}/jars/*", spark.display()))
        .arg("--conf=spark.ui.enabled=false")
        .arg(spark.join("examples/pi.py"))
        .arg("4")
        .env("JAVA_HOME", java_home()?)
        .env("SPARK_HOME", &spark)
        .env("SPARK_LOCAL_IP", "127.0.0.1")
        .env_remove("HADOOP_CONF_DIR")
        .env_remove("YARN_CONF_DIR")
        .stdin(Stdio::null())
        .stdout(output_writer.try_clone()?)
        .stderr(output_writer)
        .spawn()
        .context("cannot start spinnery")?;

    let log_file = cache::directory()?.join("demo.log");
    let mut log = fs::File::create(&log_file)?;
    let started = Instant::now();
    let mut ahead = MILESTONES.to_vec();
    let mut answer = None;
    for line in BufReader::new(output).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        writeln!(log, "{line}")?;
        if let Some(reached) = ahead.iter().position(|(phrase, _)| line.contains(phrase)) {
            let (_, progress) = ahead.remove(reached);
            println!("  {:>3} s  {progress}", started.elapsed().as_secs());
        } else if line.starts_with(ANSWER) {
            answer = Some(line);
        }
    }
    let status = cluster.wait()?;
    match answer {
        Some(answer) if status.success() => println!("\n{answer}\n"),
        _ => bail!("the job failed ({status}); its output is in {}", log_file.display()),
    }
    println!("Spinnery's and Spark's output is in {}", log_file.display());
    Ok(())
}
