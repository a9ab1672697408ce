//! `spinnery store`: backs up, verifies and restores the ResourceManager's store.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::SystemTime;

use spinnery_conf::recovery::RecoverySettings;
use spinnery_conf::{Daemon, Site};
use spinnery_resourcemanager::store::{Maintenance, Report, Restored, verify_file};
use tokio::runtime::Runtime;

use crate::kerberos_environment;
use crate::terminal::escape_controls;
use crate::yarn::parse_definition;

/// The most items printed of each list, so that a badly damaged file does not fill the screen.
const MAX_LINES: usize = 100;

const EXAMPLES: &str = "Examples:
  spinnery store backup /backups/rm.backup
  spinnery store verify
  spinnery store restore /backups/rm.backup
  spinnery store restore /var/lib/spinnery/resourcemanager     (salvages a damaged store)

Run it as the ResourceManager's account and, for the embedded store, on its machine.";

/// The flags of `spinnery store`.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Store {
    /// Set a key, overriding the configuration files
    #[arg(short = 'D', global = true, value_name = "KEY=VALUE", value_parser = parse_definition)]
    definitions: Vec<(String, String)>,

    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Copy the store to a file, also while the daemon runs. The file holds the signing keys
    Backup { file: PathBuf },
    /// Check every record, also while the daemon runs. Exits with 1 if anything is damaged
    Verify {
        /// A backup or a store's directory to check, instead of the configured store
        file: Option<PathBuf>,
    },
    /// Replace the store, with the daemon stopped. Applications that had not ended are then held
    Restore {
        /// A backup; or a damaged store's directory or state.redb, to salvage what is left
        file: PathBuf,
    },
}

impl Store {
    pub fn run(
        self,
        config_dir: impl FnOnce() -> anyhow::Result<PathBuf>,
    ) -> anyhow::Result<ExitCode> {
        let mut runtime = None;
        let configured = || {
            let site = Site::load(&config_dir()?).with(self.definitions.iter().cloned());
            kerberos_environment::apply(&site.clone().for_daemon(Daemon::ResourceManager))?;
            let settings = RecoverySettings::load(&site).accept()?;
            let handle = runtime.insert(Runtime::new()?).handle().clone();
            anyhow::Ok(Maintenance::new(&settings, handle)?)
        };
        let now = SystemTime::now().into();
        let (lines, is_success) = match &self.action {
            Action::Verify { file: Some(file) } => {
                describe_verification(&file.display().to_string(), &verify_file(file)?)
            }
            Action::Verify { file: None } => {
                let store = configured()?;
                describe_verification(&store.place(), &store.verify()?)
            }
            Action::Backup { file } => {
                let store = configured()?;
                let (report, file) = store.backup(file, now)?;
                describe_backup(&store.place(), &file, &report)
            }
            Action::Restore { file } => {
                let store = configured()?;
                let outcome = store.restore(file, now)?;
                (describe_restore(&store.place(), file, &outcome), true)
            }
        };
        writeln!(io::stdout(), "{}", escape_controls(lines.join("\n")))?;
        Ok(if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// The lines to print, and whether the store is undamaged.
fn describe_verification(location: &str, report: &Report) -> (Vec<String>, bool) {
    let is_intact = report.damage.is_empty();
    let condition = if is_intact { "sound" } else { "damaged" };
    let mut lines = vec![format!("{location} is {condition}: {}.", summary(report))];
    lines.extend(list("Damage:", &report.damage));
    lines.extend(list("Set aside as damaged by an earlier start:", &report.set_aside));
    (lines, is_intact)
}

/// The lines to print, and whether the store is undamaged.
fn describe_backup(location: &str, file: &Path, report: &Report) -> (Vec<String>, bool) {
    let is_intact = report.damage.is_empty();
    let file = file.display();
    let mut lines = vec![match is_intact {
        true => format!("Backed up {location} to {file}: {}.", summary(report)),
        false => {
            format!("{location} is damaged. What can be read is in {file}: {}.", summary(report))
        }
    }];
    lines.extend(list("Damage:", &report.damage));
    lines.push("Keep the file private: it holds the signing keys and jobs' credentials.".into());
    (lines, is_intact)
}

fn describe_restore(location: &str, file: &Path, restored: &Restored) -> Vec<String> {
    let Restored { report, epoch, replaced } = restored;
    let mut lines =
        vec![format!("Restored {location} from {}: {}.", file.display(), summary(report))];
    lines.extend(list(
        "The source is damaged, so more may be lost than is named here:",
        &report.damage,
    ));
    lines.push(format!("The next start has epoch {epoch}."));
    let held = "These applications are held until a node confirms them, or until you run `spinnery \
                rmadmin -releaseApplications` or kill them:";
    lines.extend(list(held, &report.unended));
    if let Some(replaced) = replaced {
        let path = replaced.display();
        lines.push(format!("The replaced store is in {path}. It holds secrets: delete it soon."));
    }
    lines
}

fn summary(report: &Report) -> String {
    let mut text =
        format!("{} unfinished and {} ended applications", report.unended.len(), report.ended);
    if let Some(epoch) = report.epoch {
        text += &format!(", epoch {epoch}");
    }
    let backed_up_at =
        report.backed_up_at.map(|time| jiff::Timestamp::from_millisecond(time.as_i64()));
    if let Some(Ok(time)) = backed_up_at {
        text += &format!(", backed up at {time:.0}");
    }
    text
}

/// A heading and its items as lines, or no lines if there are no items.
fn list(heading: &str, items: &[impl std::fmt::Display]) -> Vec<String> {
    if items.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![heading.to_owned()];
    lines.extend(items.iter().take(MAX_LINES).map(|item| format!("  {item}")));
    if items.len() > MAX_LINES {
        lines.push(format!("  and {} more", items.len() - MAX_LINES));
    }
    lines
}
