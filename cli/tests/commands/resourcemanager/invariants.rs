//! Tests of `rmadmin -checkInvariants` against a real ResourceManager.

use std::process::Stdio;

use serde_json::json;
use spinnery_testbed::wait_until;

use super::daemons::TestSite;
use crate::cluster::ChildGuard;
use crate::support::CommandOutput;

const CHECK: &str = "rmadmin -checkInvariants";

#[track_caller]
fn assert_totals_agree(site: &TestSite) {
    let output = CommandOutput::of(&mut site.command(CHECK));
    let expected = "The ResourceManager's running totals agree with a recount.\n";
    assert_eq!((output.code, &*output.stdout), (Some(0), expected), "{output:?}");
    assert_eq!(site.json(CHECK), json!({"violations": []}));
}

#[test]
fn the_totals_agree_before_during_and_after_a_job() {
    let site = TestSite::new(&[]);
    let _resource_manager = site.resource_manager();
    let _node = site.node_manager();
    assert_totals_agree(&site);

    let job = ChildGuard::spawn(site.command("run -- sleep 600").stderr(Stdio::null()));
    let application = || site.json("application -list -appStates ALL")[0].clone();
    wait_until("the job has its container", || application()["runningContainers"] == 1);
    assert_totals_agree(&site);

    drop(job);
    wait_until("the job is killed", || application()["state"] == "KILLED");
    assert_totals_agree(&site);
}

#[test]
fn only_an_administrator_may_check() {
    let site = TestSite::new(&[("yarn.acl.enable", "true"), ("yarn.admin.acl", "boss")]);
    let _resource_manager = site.resource_manager();
    assert_eq!(site.run_as("boss", CHECK).code, Some(0));
    let output = site.run_as("ann", CHECK);
    assert_eq!((output.code, &*output.stdout), (Some(255), ""), "{output:?}");
    assert!(output.stderr.contains("doesn't have permission"), "{output:?}");
}
