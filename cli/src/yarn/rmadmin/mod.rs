//! `yarn rmadmin`: administers the ResourceManager. The flags for nodes, labels and high
//! availability are in submodules.

mod failover;
mod labels;
mod nodes;

use anyhow::ensure;
use clap::ArgGroup;
use serde_json::{Map, json};
use spinnery_protocol::{Call, wire};
use spinnery_records::ApplicationId;

use super::output::print_error;
use super::{Action, CommandResult, EXIT_REFUSED, Output, YarnClient};
use crate::terminal::escape_to_one_line;

pub const EXAMPLES: &str = r#"Examples:
  spinnery rmadmin -refreshQueues
  spinnery rmadmin -refreshNodes -g 3600 -client
  spinnery rmadmin -updateNodeResource worker7.example.com:45454 32768 8
  spinnery rmadmin -addToClusterNodeLabels "gpu,spot(exclusive=false)"
  spinnery rmadmin -replaceLabelsOnNode "worker7.example.com=gpu worker8.example.com=gpu"
  spinnery rmadmin -getAllServiceState"#;

/// The exit status of `-checkInvariants` when it finds a violation. A failed call exits with 255.
const EXIT_VIOLATIONS: u8 = 1;

/// The flags of `yarn rmadmin`.
#[derive(clap::Args)]
#[command(group = ArgGroup::new("action"), next_help_heading = "Settings and users")]
pub struct Rmadmin {
    /// Reload the queue configuration
    #[arg(long = "refreshQueues", group = "action")]
    queues: bool,

    /// Reload yarn.admin.acl
    #[arg(long = "refreshAdminAcls", group = "action")]
    admins: bool,

    /// Reload yarn.cluster.max-application-priority
    #[arg(long = "refreshClusterMaxPriority", group = "action")]
    max_priority: bool,

    /// Reload the hadoop.proxyuser keys
    #[arg(long = "refreshSuperUserGroupsConfiguration", group = "action")]
    proxy_users: bool,

    /// Look up users' groups again
    #[arg(long = "refreshUserToGroupsMappings", group = "action")]
    group_mapping: bool,

    /// Reload hadoop-policy.xml
    #[arg(long = "refreshServiceAcl", group = "action")]
    service_acls: bool,

    /// Show these users' groups, or your own
    #[arg(long = "getGroups", value_name = "USER", num_args = 0.., group = "action")]
    users: Option<Vec<String>>,

    /// Release applications that are held after a restore of the store
    #[arg(long = "releaseApplications", value_name = "ID", num_args = 0.., group = "action")]
    release: Option<Vec<ApplicationId>>,

    /// Release all held applications
    #[arg(long, requires = "release")]
    all: bool,

    /// Compare the ResourceManager's running totals with a recount, and exit with 1 if any differs
    #[arg(long = "checkInvariants", group = "action")]
    check_invariants: bool,

    #[command(flatten)]
    nodes: nodes::Nodes,

    #[command(flatten)]
    labels: labels::Labels,

    #[command(flatten)]
    failover: failover::Failover,
}

impl Action for Rmadmin {
    const FAILURE: u8 = EXIT_REFUSED;

    fn run(self, client: &mut YarnClient, out: Output) -> CommandResult {
        match self {
            Self { queues: true, .. } => refresh(client, out, wire::RefreshQueuesRequest::new()),
            Self { admins: true, .. } => refresh(client, out, wire::RefreshAdminAclsRequest::new()),
            Self { max_priority: true, .. } => {
                refresh(client, out, wire::RefreshClusterMaxPriorityRequest::new())
            }
            Self { proxy_users: true, .. } => {
                refresh(client, out, wire::RefreshSuperUserGroupsConfigurationRequest::new())
            }
            Self { group_mapping: true, .. } => {
                refresh(client, out, wire::RefreshUserToGroupsMappingsRequest::new())
            }
            Self { service_acls: true, .. } => {
                call_silently(client, out, wire::RefreshServiceAclsRequest::new())
            }
            Self { users: Some(users), .. } => groups(client, out, users),
            Self { release: Some(ids), all, .. } => release(client, out, ids, all),
            Self { check_invariants: true, .. } => check_invariants(client, out),
            Self { nodes, .. } if nodes.has_action() => nodes.run(client, out),
            Self { labels, .. } if labels.has_action() => labels.run(client, out),
            Self { failover, .. } => failover.run(client, out),
        }
    }
}

/// Sends a request for which Hadoop's command prints nothing on success.
fn call_silently<C: Call>(client: &mut YarnClient, out: Output, request: C) -> CommandResult {
    client.call_admin(&request)?;
    succeeded(out)
}

/// Sends a refresh request, and prints the reply's warnings on standard error.
fn refresh<C: Call<Response = wire::RefreshResponse>>(
    client: &mut YarnClient,
    out: Output,
    request: C,
) -> CommandResult {
    let reply = client.call_admin(&request)?;
    print_warnings(&reply);
    refreshed(out, "SUCCEEDED", &reply)
}

fn print_warnings(reply: &wire::RefreshResponse) {
    for warning in &reply.warnings {
        print_error(format_args!("warning: {warning}"));
    }
}

fn refreshed(out: Output, result: &str, reply: &wire::RefreshResponse) -> CommandResult {
    out.done(json!({
        "result": result,
        "warnings": reply.warnings,
        "keysNeedingRestart": reply.keys_needing_restart,
    }))
}

fn release(
    client: &mut YarnClient,
    out: Output,
    ids: Vec<ApplicationId>,
    all: bool,
) -> CommandResult {
    ensure!(ids.is_empty() == all, "-releaseApplications takes either application ids or -all");
    let applications = ids.into_iter().map(Into::into).collect();
    let request = wire::ReleaseApplicationsRequest { applications, ..Default::default() };
    let reply = client.call_admin(&request)?;
    let released: Vec<String> =
        reply.applications.iter().map(|id| id.decode().to_string()).collect();
    let text = || match &released[..] {
        [] => "No application is held.\n".to_owned(),
        ids => ids.iter().map(|id| format!("Released {id}\n")).collect(),
    };
    out.show(text, || json!({"released": released}))
}

fn check_invariants(client: &mut YarnClient, out: Output) -> CommandResult {
    let violations = client.call_admin(&wire::CheckInvariantsRequest::new())?.violations;
    let shown = out.show(|| describe_violations(&violations), || json!({"violations": violations}));
    // A closed pipe counts as success, and must not hide a violation from a script.
    if violations.is_empty() { shown } else { Ok(EXIT_VIOLATIONS) }
}

/// One line for each violation, escaped because it may quote users' names for queues and labels.
fn describe_violations(violations: &[String]) -> String {
    if violations.is_empty() {
        return "The ResourceManager's running totals agree with a recount.\n".to_owned();
    }
    violations.iter().map(|violation| escape_to_one_line(violation) + "\n").collect()
}

fn succeeded(out: Output) -> CommandResult {
    out.done(json!({"result": "SUCCEEDED"}))
}

fn groups(client: &mut YarnClient, out: Output, mut users: Vec<String>) -> CommandResult {
    if users.is_empty() {
        users.push(client.credentials.user.clone());
    }
    let mut text = String::new();
    let mut by_user = Map::new();
    for user in users {
        let request =
            wire::GetGroupsForUserRequest { user: Some(user.clone()), ..Default::default() };
        let groups = client.call_admin(&request)?.groups;
        let listed: String = groups.iter().map(|group| format!(" {group}")).collect();
        text += &format!("{user} :{listed}\n");
        by_user.insert(user, groups.into());
    }
    out.show(|| text, || by_user.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_violation_is_one_line_without_control_characters() {
        let violations = ["root.a\nroot.b \x1b[2J".to_owned(), "node 集群".to_owned()];
        assert_eq!(describe_violations(&violations), "root.a\\nroot.b \\u{1b}[2J\nnode 集群\n");
    }
}
