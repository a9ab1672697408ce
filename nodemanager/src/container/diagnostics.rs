//! The diagnostics that tell an ApplicationMaster why its container ended. They keep the phrases of
//! Hadoop's that people search for.

use std::fmt::{Display, Write};
use std::io::{Read, Seek, SeekFrom};
use std::sync::Arc;
use std::time::SystemTime;

use spinnery_conf::node::DiagnosticsSettings;
use spinnery_records::ContainerId;

use crate::disks::Disks;
use crate::executor::Executor;
use crate::logs::ContainerLogs;
use crate::runtime::work_directory::PRELAUNCH_ERRORS;
use crate::start_request::is_kill;
use crate::tasks::blocking;

/// A container's diagnostics: notes with their times, cut in the middle if they grow past a limit.
pub struct Diagnostics {
    text: String,
    max_bytes: usize,
}

impl Diagnostics {
    pub fn new(settings: &DiagnosticsSettings) -> Self {
        Diagnostics { text: String::new(), max_bytes: settings.max_bytes }
    }

    pub fn add(&mut self, note: impl Display) {
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let _ = writeln!(self.text, "[{}]{note}", time.trim_end_matches('Z').replace('T', " "));
        if self.text.len() > self.max_bytes {
            // The cause tends to come first and the job's own error output last, so the middle
            // goes.
            const GAP: &str = "\n...\n";
            let limit = self.max_bytes.saturating_sub(GAP.len());
            let head = self.text.floor_char_boundary(limit / 4);
            let tail = self.text.ceil_char_boundary(self.text.len() - (limit - head));
            self.text.replace_range(head..tail, GAP);
        }
    }

    /// Adds Hadoop's two notes for a container that was ended by a signal.
    pub fn add_kill(&mut self, exit_code: i32) {
        self.add(format_args!("Container killed on request. Exit code is {exit_code}"));
        self.add(format_args!("Container exited with a non-zero exit code {exit_code}. "));
    }

    /// Adds Hadoop's two notes for a command that failed by itself.
    pub fn add_failure(&mut self, id: ContainerId, exit_code: i32, error_output: &str) {
        self.add(format_args!(
            "Exception from container-launch.\nContainer id: {id}\nExit code: {exit_code}\n"
        ));
        self.add(format_args!(
            "Container exited with a non-zero exit code {exit_code}. {error_output}"
        ));
    }

    /// Goes on from what an earlier NodeManager had noted.
    pub fn resume(&mut self, text: String) {
        self.text = text;
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn into_text(self) -> String {
        self.text
    }
}

/// Explains a container's exit code, from its logs.
#[derive(Clone)]
pub struct ExitCodeExplainer {
    settings: Arc<DiagnosticsSettings>,
    disks: Arc<Disks>,
    executor: Arc<Executor>,
}

impl ExitCodeExplainer {
    pub fn new(settings: &DiagnosticsSettings, disks: Arc<Disks>, executor: Arc<Executor>) -> Self {
        ExitCodeExplainer { settings: Arc::new(settings.clone()), disks, executor }
    }

    pub(super) fn empty_diagnostics(&self) -> Diagnostics {
        Diagnostics::new(&self.settings)
    }

    /// Adds why a command that nobody stopped has ended with this exit code, unless that is 0.
    pub(super) async fn explain(
        &self,
        id: ContainerId,
        exit_code: i32,
        diagnostics: &mut Diagnostics,
    ) {
        if is_kill(exit_code) {
            diagnostics.add_kill(exit_code);
            diagnostics.add("Killed by external signal");
        } else if exit_code != 0 {
            let ExitCodeExplainer { settings, disks, .. } = self.clone();
            let output = blocking(move || {
                error_output(&ContainerLogs::find(&disks.all().logs, id), &settings)
            })
            .await;
            diagnostics.add_failure(id, exit_code, &output);
            if let Some(note) = self.executor.hiding().explain(&output) {
                diagnostics.add(note);
            }
        }
    }
}

/// The ends of `prelaunch.err` and of the job's newest error file.
fn error_output(logs: &ContainerLogs, settings: &DiagnosticsSettings) -> String {
    let tail = |name: &str| {
        let (mut file, length) = logs.open(name)?;
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(length.saturating_sub(settings.tail_bytes))).ok()?;
        file.take(settings.tail_bytes).read_to_end(&mut bytes).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        Some(format!("Last {} bytes of {name} :\n{text}", settings.tail_bytes))
    };
    let mut output = format!("Error file: {PRELAUNCH_ERRORS}.\n");
    output.extend(tail(PRELAUNCH_ERRORS));
    let mut files = logs.list();
    files.retain(|file| settings.error_files.is_match(&file.name));
    if files.len() > 1 {
        let names: Vec<&str> = files.iter().take(20).map(|file| file.name.as_str()).collect();
        let _ = writeln!(output, "Error files: {}.", names.join(", "));
    }
    output.extend(files.iter().max_by_key(|file| file.modified).and_then(|file| tail(&file.name)));
    output
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_diagnostics_keep_their_beginning_and_their_end() {
        let mut diagnostics = Diagnostics { text: String::new(), max_bytes: 200 };
        diagnostics.add("the cause");
        diagnostics.add(format_args!("{}the last words", "é".repeat(500)));
        let text = diagnostics.into_text();
        assert!(text.len() <= 200, "{text}");
        assert!(text.contains("]the cause\n") && text.ends_with("éthe last words\n"), "{text}");
    }
}
