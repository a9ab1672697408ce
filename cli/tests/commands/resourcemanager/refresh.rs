//! Tests of what `rmadmin`'s refreshes apply to a real ResourceManager, and of their warnings about
//! changes that they do not apply.

use std::fs;
use std::process::Stdio;

use serde_json::json;
use spinnery_conf::to_xml;
use spinnery_protocol::rpc::{Client, Login};
use spinnery_protocol::wire;
use spinnery_testbed::wait_until;

use super::daemons::TestSite;
use crate::cluster::ChildGuard;

const ACLS: &str = "yarn.acl.enable";
const ADMINS: &str = "yarn.admin.acl";
const OVERRIDES: &str = "hadoop.user.group.static.mapping.overrides";

fn write_queues(site: &TestSite, keys: &[(&str, &str)]) {
    let defaults = [("root.queues", "default"), ("root.default.capacity", "100")];
    let in_full = |&(key, value): &(&str, &'_ str)| {
        (format!("yarn.scheduler.capacity.{key}"), value.to_owned())
    };
    let pairs: Vec<_> = defaults.iter().chain(keys).map(in_full).collect();
    let xml = to_xml(pairs.iter().map(|(key, value)| (key.as_str(), value.as_str())));
    fs::write(site.directory.path().join("capacity-scheduler.xml"), xml).unwrap();
}

/// Starts a job as the user `ann`, and returns it with its id. It waits, as there is no node.
fn waiting_job(site: &TestSite) -> (ChildGuard, String) {
    let mut command = site.command("run -- true");
    let job = ChildGuard::spawn(command.env("HADOOP_USER_NAME", "ann").stderr(Stdio::null()));
    let id = || site.json("application -list")[0]["id"].as_str().map(str::to_owned);
    wait_until("the job is submitted", || id().is_some());
    (job, id().unwrap())
}

#[test]
fn access_lists_stay_on_until_a_restart_and_every_refresh_says_so() {
    let mut site = TestSite::new(&[(ACLS, "true"), (ADMINS, "boss")]);
    write_queues(&site, &[("root.acl_administer_queue", " ")]);
    let _resource_manager = site.resource_manager();
    let (_job, id) = waiting_job(&site);

    site.set(&[(ACLS, "false")]);
    for flag in ["-refreshQueues", "-refreshAdminAcls", "-refreshNodes"] {
        let output = site.run_as("boss", &format!("rmadmin {flag}"));
        let line = "warning: yarn.acl.enable has changed, and keeps its earlier value until the \
                    ResourceManager restarts";
        assert!(output.code == Some(0) && output.stderr.contains(line), "{output:?}");
    }
    let output = site.run_as("mallory", &format!("application -kill {id}"));
    assert!(output.stderr.contains("cannot perform operation MODIFY_APP"), "{output:?}");
}

#[test]
fn a_new_calculator_a_misspelt_key_and_another_refreshs_key_are_each_named() {
    let mut site = TestSite::new(&[]);
    write_queues(&site, &[]);
    let _resource_manager = site.resource_manager();
    assert_eq!(site.run_as("boss", "rmadmin -refreshQueues").stderr, "");

    let dominant = "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator";
    write_queues(&site, &[("resource-calculator", dominant), ("root.default.capacty", "5")]);
    site.set(&[(ADMINS, "boss")]);
    let stderr = site.run_as("boss", "rmadmin -refreshQueues").stderr;
    for phrase in ["root.default.capacty", "resource-calculator has changed", "-refreshAdminAcls"] {
        assert!(stderr.contains(phrase), "{stderr}");
    }
    let needing_restart = &site.json("rmadmin -refreshQueues")["keysNeedingRestart"];
    assert_eq!(*needing_restart, json!(["yarn.scheduler.capacity.resource-calculator"]));
}

#[test]
fn a_refresh_that_decommissions_no_node_says_why() {
    let mut site = TestSite::new(&[]);
    let _resource_manager = site.resource_manager();
    let stderr = site.run_as("boss", "rmadmin -refreshNodes -g -server").stderr;
    assert!(stderr.contains("exclude-path: no node is excluded, so none drains"), "{stderr}");
    let file = site.directory.path().join("exclude");
    fs::write(&file, "worker7\n").unwrap();
    site.set(&[("yarn.resourcemanager.nodes.exclude-path", file.to_str().unwrap())]);
    let stderr = site.run_as("boss", "rmadmin -refreshNodes").stderr;
    assert!(stderr.contains("exclude:1: no node is called worker7"), "{stderr}");
}

#[test]
fn a_user_who_is_added_to_the_whitelist_has_jobs_placed_by_the_tagged_users_groups() {
    let whitelist = "yarn.resourcemanager.application-tag-based-placement.username.whitelist";
    let mut site = TestSite::new(&[
        ("yarn.resourcemanager.application-tag-based-placement.enable", "true"),
        (OVERRIDES, "bob=sales"),
    ]);
    let queues = [
        ("root.queues", "default,sales"),
        ("root.default.capacity", "50"),
        ("root.sales.capacity", "50"),
        ("queue-mappings", "g:sales:sales"),
    ];
    write_queues(&site, &queues);
    let _resource_manager = site.resource_manager();
    site.set(&[(whitelist, "ann")]);
    assert_eq!(site.run_as("boss", "rmadmin -refreshQueues").code, Some(0));

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let mut client =
        Client::new(site.get("yarn.resourcemanager.address"), Login::User("ann".into()));
    let reply = runtime.block_on(client.call(&wire::GetNewApplicationRequest::new())).unwrap();
    let submission = wire::ApplicationSubmissionContext {
        application_id: reply.application_id,
        unmanaged_am: Some(true),
        application_tags: vec!["userid=bob".into()],
        ..Default::default()
    };
    let request = wire::SubmitApplicationRequest {
        application_submission_context: Some(submission).into(),
        ..Default::default()
    };
    runtime.block_on(client.call(&request)).unwrap();
    assert_eq!(site.json("application -list")[0]["queue"], "root.sales");
}

#[test]
fn a_connection_that_stays_open_loses_the_groups_that_its_user_has_lost() {
    let mut site = TestSite::new(&[(ADMINS, " operators"), (OVERRIDES, "ann=operators")]);
    let _resource_manager = site.resource_manager();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let address = site.get("yarn.resourcemanager.admin.address");
    let mut client = Client::new(address, Login::User("ann".into()));
    let mut refresh =
        || runtime.block_on(client.call(&wire::RefreshUserToGroupsMappingsRequest::new()));
    site.set(&[(OVERRIDES, "ann=")]);
    refresh().unwrap();
    assert!(refresh().unwrap_err().to_string().contains("doesn't have permission"));
}

#[test]
fn a_standby_follows_the_admin_acl_in_its_files() {
    let mut site = TestSite::new(&[
        ("yarn.resourcemanager.ha.enabled", "true"),
        ("yarn.resourcemanager.ha.rm-ids", "rm1,rm2"),
        ("yarn.resourcemanager.ha.id", "rm1"),
        ("yarn.resourcemanager.ha.automatic-failover.enabled", "false"),
        ("yarn.resourcemanager.hostname.rm1", "127.0.0.1"),
        ("yarn.resourcemanager.hostname.rm2", "127.0.0.1"),
        ("yarn.resourcemanager.cluster-id", "test"),
        (ADMINS, "ann"),
    ]);
    let addresses = super::daemons::free_addresses(3);
    site.set(&[
        ("yarn.resourcemanager.admin.address.rm1", &addresses[0]),
        ("yarn.resourcemanager.webapp.address.rm1", &addresses[1]),
        ("hadoop.zk.address", &addresses[2]),
    ]);
    let _resource_manager = site.start("rm.log", &mut site.command("resourcemanager"), "stands by");
    let may_administer = |site: &TestSite, user| {
        site.run_as(user, "rmadmin -transitionToStandby rm1").code == Some(0)
    };
    assert!(may_administer(&site, "ann") && !may_administer(&site, "bob"));
    site.set(&[(ADMINS, "bob")]);
    assert!(may_administer(&site, "bob") && !may_administer(&site, "ann"));
}
