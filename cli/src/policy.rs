//! `spinnery policy`: shows the state of the scheduling policies, from the ResourceManager's REST
//! API. That is each policy's ledger of use against entitlement, QKnober's fairness bound, and
//! FLEX's latest decisions.

use std::fmt::{self, Write as _};
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use jiff::Timestamp;
use spinnery_conf::{ClientSettings, Site};
use spinnery_schedulers::{FlexDecision, PolicyReport, QueuePolicy};

use crate::credentials::UserCredentials;
use crate::terminal::{escape_controls, escape_json};
use crate::web_client::{WebClient, WebError};

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REPLY_BYTES: u64 = 256 << 20;

/// The flags of `spinnery policy`.
#[derive(clap::Args)]
pub struct Policy {
    /// Only this queue, by its full path
    queue: Option<String>,

    /// How many of FLEX's latest decisions to show
    #[arg(long, value_name = "N", default_value_t = 3)]
    decisions: usize,

    /// Print the reply of /ws/v1/spinnery/policies as it is
    #[arg(long)]
    json: bool,
}

impl Policy {
    pub fn run(self, site: &Site) -> anyhow::Result<ExitCode> {
        let json = self.fetch(site)?;
        write!(io::stdout(), "{}", self.show(json)?)?;
        Ok(ExitCode::SUCCESS)
    }

    fn show(&self, json: String) -> anyhow::Result<String> {
        Ok(match self.json {
            true => escape_json(json) + "\n",
            false => escape_controls(describe(&serde_json::from_str(&json)?)?),
        })
    }

    /// Fetches the report from the first ResourceManager that answers. A standby redirects to the
    /// active one.
    fn fetch(&self, site: &Site) -> anyhow::Result<String> {
        let settings = ClientSettings::load(site).accept()?;
        let timeouts = ureq::Agent::config_builder().timeout_global(Some(TIMEOUT));
        let web = WebClient::new(&settings, &UserCredentials::find(site, &settings)?, timeouts)?;
        let mut query = vec![("decisions", self.decisions.to_string())];
        query.extend(self.queue.clone().map(|queue| ("queue", queue)));
        let mut failures = Vec::new();
        for resource_manager in settings.resource_managers {
            let url = web.url(&resource_manager.web, "/ws/v1/spinnery/policies");
            match web.get(&url, &query, "*/*") {
                Ok(mut reply) => {
                    let body =
                        reply.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_string();
                    let body =
                        body.with_context(|| format!("cannot read from {}", resource_manager.web))?;
                    return if reply.status().is_success() {
                        Ok(body)
                    } else {
                        bail!("{}", body.trim())
                    };
                }
                Err(WebError::Permanent(error)) => return Err(error),
                Err(error) => failures.push(format!("{}: {error}", resource_manager.web)),
            }
        }
        bail!("cannot reach the ResourceManager at {}", failures.join(", or at "))
    }
}

fn describe(report: &PolicyReport) -> Result<String, fmt::Error> {
    if report.queues.is_empty() {
        return Ok("No queue has mryarn, qknober or flex as its ordering.\n".into());
    }
    let mut text = String::new();
    report.queues.iter().try_for_each(|queue| describe_queue(&mut text, queue))?;
    report.decisions.iter().try_for_each(|decision| describe_decision(&mut text, decision))?;
    Ok(text.trim_end().to_owned() + "\n")
}

fn describe_queue(text: &mut String, policy: &QueuePolicy) -> fmt::Result {
    let settings: Vec<_> =
        policy.settings.iter().map(|(key, value)| format!("{key} {value}")).collect();
    let queue_title = queue_title(&policy.queue, &policy.label, policy.is_lower_tier);
    writeln!(text, "{queue_title}: {} ({})", policy.ordering, settings.join(", "))?;
    if let Some(candidate) = &policy.active_candidate {
        writeln!(text, "  It now runs {candidate}.")?;
    }
    if let Some(theta) = policy.theta {
        writeln!(text, "  Weighted dominant shares differ by at most {theta:.3} (theta).")?;
    }
    if let Some(knob) = policy.sharing_incentive_knob {
        writeln!(
            text,
            "  From a knob of {knob:.3} up, each is guaranteed what it would have alone."
        )?;
    }
    let Some(width) = policy.ledger.iter().map(|line| line.name.chars().count()).max() else {
        return writeln!(text, "  No resources have been requested yet.\n");
    };
    let percent =
        |share: Option<f64>| share.map_or("-".into(), |share| format!("{:.1}%", share * 100.0));
    writeln!(
        text,
        "  {:width$}      now  static share  guarantee        used    entitled   beta",
        ""
    )?;
    for line in &policy.ledger {
        let [now, static_share, guarantee] =
            [Some(line.share), line.static_share, line.guarantee].map(percent);
        let balance = match line.beta {
            ..0.995 => "  has lent",
            1.005.. => "  has borrowed",
            _ => "",
        };
        writeln!(
            text,
            "  {:width$} {now:>8} {static_share:>13} {guarantee:>10} {:>11.1} {:>11.1} {:>6.2}{balance}",
            line.name, line.used, line.entitled, line.beta
        )?;
    }
    writeln!(text)
}

fn describe_decision(text: &mut String, decision: &FlexDecision) -> fmt::Result {
    let at = Timestamp::from_second((decision.at_ms / 1000).cast_signed()).unwrap_or_default();
    let queue_title = queue_title(&decision.queue, &decision.label, decision.is_lower_tier);
    writeln!(text, "Decision {} for {queue_title}, at {at}: {}", decision.number, decision.chosen)?;
    let width =
        decision.predictions.iter().map(|prediction| prediction.candidate.len()).max().unwrap_or(0);
    for prediction in &decision.predictions {
        writeln!(
            text,
            "  {:width$}  efficiency {:.3} (dry run {:.3}), loss {:.3}",
            prediction.candidate,
            prediction.efficiency,
            prediction.dry_run_efficiency,
            prediction.loss
        )?;
    }
    writeln!(text)
}

fn queue_title(queue: &str, label: &str, is_lower_tier: bool) -> String {
    let mut title = queue.to_owned();
    if !label.is_empty() {
        title += &format!(" on nodes labelled {label}");
    }
    if is_lower_tier {
        title += " in the lower tier";
    }
    title
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn names_keep_json_valid_and_cannot_control_the_terminal() {
        let queue = "root.\u{202e}\u{7f}";
        let chosen = "drf";
        let decision = json!({"number": 1, "at_ms": 86_400_999, "queue": queue, "label": "",
            "chosen": chosen, "predictions": []});
        let policy = json!({"queue": queue, "label": "", "ordering": "flex", "settings": {},
            "ledger": []});
        let reply = json!({"queues": [policy], "decisions": [decision]});
        let show =
            |json| Policy { queue: None, decisions: 1, json }.show(reply.to_string()).unwrap();
        assert!(show(true).is_ascii() && show(false).is_ascii());
        assert_eq!(serde_json::from_str::<Value>(&show(true)).unwrap(), reply);
        assert!(show(false).ends_with("at 1970-01-02T00:00:00Z: drf\n"));
    }
}
