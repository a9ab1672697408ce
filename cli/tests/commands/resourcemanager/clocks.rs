//! Tests of a real ResourceManager whose system clock is stepped, or whose process is stopped.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, SystemTime};
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, kill_process};
use spinnery_records::Timestamp;
use spinnery_testbed::{cannot_run, wait_until};

use super::daemons::TestSite;
use crate::cluster::ChildGuard;
use crate::support::CommandOutput;

/// The path of libfaketime in Debian's or Fedora's package. It shifts one process's wall clock.
fn libfaketime() -> Option<PathBuf> {
    let debian = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
    let directories = [debian.as_str(), "/usr/lib64", "/usr/lib"].map(PathBuf::from);
    directories
        .into_iter()
        .map(|directory| directory.join("faketime/libfaketimeMT.so.1"))
        .find(|file| file.exists())
}

#[test]
fn containers_start_after_a_slow_clock_is_corrected() {
    let Some(library) = libfaketime() else { return cannot_run("it needs libfaketime") };
    let site = TestSite::new(&[]);
    let offset = site.directory.path().join("offset");
    fs::write(&offset, "-3600").unwrap();
    let mut command = site.command("resourcemanager");
    command.env("LD_PRELOAD", library).env("FAKETIME_TIMESTAMP_FILE", &offset);
    command.env("FAKETIME_NO_CACHE", "1").env("DONT_FAKE_MONOTONIC", "1");
    let _resource_manager = site.start("rm.log", &mut command, "is ready");
    let _node = site.node_manager();

    let corrected = site.directory.path().join("corrected");
    fs::write(&corrected, "+0").unwrap();
    fs::rename(corrected, offset).unwrap();
    let corrected_at = Timestamp::from(SystemTime::now());
    let output = CommandOutput::of(&mut site.command("run -- echo started"));
    assert!(output.code == Some(0) && output.stdout.contains("started"), "{output:?}");

    let application = &site.json("application -list -appStates ALL")[0];
    let started_at = application["startedTime"].as_u64().unwrap_or_else(|| panic!("{application}"));
    assert!(started_at + 1000 >= corrected_at.0, "{application}");
    assert!(site.log("rm.log").contains("the system's clock has been set"));
}

#[test]
fn a_freeze_for_longer_than_the_expiry_intervals_loses_no_node_and_no_job() {
    let site = TestSite::new(&[
        ("yarn.nm.liveness-monitor.expiry-interval-ms", "5000"),
        ("yarn.am.liveness-monitor.expiry-interval-ms", "5000"),
        ("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", "100"),
    ]);
    let resource_manager = site.resource_manager();
    let _node = site.node_manager();
    let [started, released] = ["started", "released"].map(|name| site.directory.path().join(name));
    let script = format!("touch {started:?}; until [ -e {released:?} ]; do sleep 0.1; done");
    let mut job = site.command("run -- sh -c");
    let mut job = ChildGuard::spawn(job.arg(script).stderr(Stdio::null()));
    wait_until("the job has started", || started.exists());

    let pid = Pid::from_child(&resource_manager.child);
    kill_process(pid, Signal::STOP).unwrap();
    thread::sleep(Duration::from_secs(7));
    kill_process(pid, Signal::CONT).unwrap();
    assert_eq!(site.json("node -list -all")[0]["state"], "RUNNING");
    fs::write(released, "").unwrap();
    assert!(job.child.wait().unwrap().success(), "{}", site.log("rm.log"));
    assert!(!site.log("rm.log").contains("is LOST"));
}
