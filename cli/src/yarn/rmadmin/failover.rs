//! The high-availability flags of `yarn rmadmin`, which query and change which ResourceManager is
//! active.

use std::io::{self, Write};

use anyhow::{Context, bail, ensure};
use serde_json::{Value, json};
use spinnery_conf::Addresses;
use spinnery_conf::values::{Flag, List};
use spinnery_protocol::wire::hastate_change_request_info::HARequestSource;
use spinnery_protocol::{enumeration, field, wire};

use super::succeeded;
use crate::yarn::{CommandResult, Output, YarnClient, java};

const RM_IDS_KEY: &str = "yarn.resourcemanager.ha.rm-ids";
const AUTOMATIC_FAILOVER_KEY: &str = "yarn.resourcemanager.ha.automatic-failover.enabled";

/// The flags that query or change a ResourceManager's HA state.
#[derive(clap::Args)]
#[command(next_help_heading = "Failover")]
pub struct Failover {
    /// Show whether the ResourceManager with this id is active or standby
    #[arg(long = "getServiceState", value_name = "ID", group = "action")]
    state_of: Option<String>,

    /// Show the state of every ResourceManager
    #[arg(long = "getAllServiceState", group = "action")]
    all_states: bool,

    /// Fail unless this ResourceManager is healthy
    #[arg(long = "checkHealth", value_name = "ID", group = "action")]
    health_of: Option<String>,

    /// Make this ResourceManager active
    #[arg(long = "transitionToActive", value_name = "ID", groups = ["action", "transition"])]
    to_active: Option<Option<String>>,

    /// Make this ResourceManager a standby
    #[arg(long = "transitionToStandby", value_name = "ID", groups = ["action", "transition"])]
    to_standby: Option<Option<String>>,

    /// Transition even though failover is automatic, after a confirmation
    #[arg(long, requires = "transition")]
    forcemanual: bool,

    /// Transition without checking whether another ResourceManager is active
    #[arg(long, requires = "to_active")]
    forceactive: bool,

    /// The id, when it comes after `--forcemanual` or `--forceactive`.
    #[arg(hide = true, requires = "transition")]
    late_id: Option<String>,
}

/// The ResourceManagers of a cluster with high availability.
struct HaGroup {
    by_id: Vec<(String, Addresses)>,
    is_automatic: bool,
}

impl Failover {
    pub fn run(self, client: &YarnClient, out: Output) -> CommandResult {
        let Some(group) = HaGroup::of(client)? else {
            return out.refuse(format_args!(
                "Cannot run -{} when ResourceManager HA is not enabled",
                self.flag()
            ));
        };
        if self.all_states {
            return all_states(client, out, &group);
        }
        if let Some(id) = &self.state_of {
            let state = state_of(client, group.get(id)?)?;
            return out.show(|| format!("{state}\n"), || json!({"id": id, "state": state}));
        }
        match &self.health_of {
            Some(id) => {
                (client.call_admin_of(group.get(id)?, &wire::MonitorHealthRequest::new()).map(drop))
                    .context("Health check failed")?
            }
            None => self.transition(client, &group)?,
        }
        succeeded(out)
    }

    fn flag(&self) -> &'static str {
        match self {
            Self { state_of: Some(_), .. } => "getServiceState",
            Self { health_of: Some(_), .. } => "checkHealth",
            Self { to_active: Some(_), .. } => "transitionToActive",
            Self { to_standby: Some(_), .. } => "transitionToStandby",
            _ => "getAllServiceState",
        }
    }

    fn transition(&self, client: &YarnClient, group: &HaGroup) -> anyhow::Result<()> {
        let ids = self.to_active.iter().chain(&self.to_standby).chain([&self.late_id]);
        let [id] = &Vec::from_iter(ids.flatten())[..] else {
            bail!("-{} takes one id, of those in {RM_IDS_KEY}", self.flag());
        };
        let addresses = group.get(id)?;
        ensure!(
            self.forcemanual || !group.is_automatic,
            "Automatic failover is enabled for {id}, so the election chooses the active one. To \
             overrule it, add --forcemanual"
        );
        ensure!(!self.forcemanual || is_confirmed()?, "Aborted");
        let source = if self.forcemanual {
            HARequestSource::REQUEST_BY_USER_FORCED
        } else {
            HARequestSource::REQUEST_BY_USER
        };
        let change = field(wire::HAStateChangeRequestInfo {
            req_source: enumeration(source),
            ..Default::default()
        });
        if self.to_standby.is_some() {
            client.call_admin_of(
                addresses,
                &wire::TransitionToStandbyRequest { req_info: change, ..Default::default() },
            )?;
            return Ok(());
        }
        let to_check = if self.forceactive { &[] } else { &group.by_id[..] };
        for (other, addresses) in to_check.iter().filter(|(other, _)| other != *id) {
            let state = state_of(client, addresses).with_context(|| {
                format!("{other} may be active; if you know that it is not, add --forceactive")
            })?;
            ensure!(state != "active", "transitionToActive: Node {other} is already active");
        }
        client.call_admin_of(
            addresses,
            &wire::TransitionToActiveRequest { req_info: change, ..Default::default() },
        )?;
        Ok(())
    }
}

impl HaGroup {
    /// Reads the group from the configuration. Returns `None` without high availability.
    fn of(client: &YarnClient) -> anyhow::Result<Option<Self>> {
        let addresses = &client.settings.resource_managers;
        if addresses.len() == 1 {
            return Ok(None);
        }
        let group = client.site.read(|reader| HaGroup {
            by_id: reader
                .named::<List>(RM_IDS_KEY)
                .into_iter()
                .flatten()
                .zip(addresses.clone())
                .collect(),
            is_automatic: reader.named::<Flag>(AUTOMATIC_FAILOVER_KEY).unwrap_or(true),
        });
        Ok(Some(group.accept()?))
    }

    fn get(&self, id: &str) -> anyhow::Result<&Addresses> {
        let found =
            self.by_id.iter().find(|(known, _)| known == id).map(|(_, addresses)| addresses);
        found.with_context(|| {
            let ids: Vec<_> = self.by_id.iter().map(|(id, _)| id.as_str()).collect();
            format!("{id} is not a valid serviceId. It should be one of {}", ids.join(" "))
        })
    }
}

fn state_of(client: &YarnClient, addresses: &Addresses) -> anyhow::Result<String> {
    Ok(java::name(client.call_admin_of(addresses, &wire::GetServiceStatusRequest::new())?.state)
        .to_lowercase())
}

fn all_states(client: &YarnClient, out: Output, group: &HaGroup) -> CommandResult {
    let mut text = String::new();
    let mut objects = Vec::new();
    for (id, addresses) in &group.by_id {
        let address = addresses.admin.to_string();
        let state =
            state_of(client, addresses).map_err(|error| format!("Failed to connect: {error}"));
        let (Ok(shown) | Err(shown)) = &state;
        text += &format!("{address:50} {shown:10}\n");
        let error = state.clone().err();
        let state = state.ok();
        objects.push(json!({"id": id, "address": address, "state": state, "error": error}));
    }
    out.show(|| text, || Value::from(objects))
}

/// Asks the user to confirm on standard input. Scripts answer with `yes Y |`.
fn is_confirmed() -> io::Result<bool> {
    let question =
        "Two active ResourceManagers would allocate each node twice. Are you sure? (Y or N) ";
    io::stderr().write_all(question.as_bytes())?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(&*answer.trim().to_lowercase(), "y" | "yes"))
}
