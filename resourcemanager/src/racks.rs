//! Finds a node's rack, by the site's topology script or table.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use spinnery_conf::Topology;
use spinnery_records::DEFAULT_RACK;
use tokio::io::AsyncReadExt;
use tokio::net::lookup_host;
use tokio::process::Command;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tracing::warn;

const SCRIPT_PATIENCE: Duration = Duration::from_secs(30);
const MAX_SCRIPT_OUTPUT_BYTES: u64 = 4096;
/// After a restart every node registers at once.
const MAX_PARALLEL_LOOKUPS: usize = 16;

pub struct Racks {
    topology: Topology,
    turns: Semaphore,
}

impl Racks {
    pub fn new(topology: Topology) -> Self {
        Racks { topology, turns: Semaphore::new(MAX_PARALLEL_LOOKUPS) }
    }

    pub async fn of(&self, host: &str) -> Arc<str> {
        let _turn = self.turns.acquire().await;
        let rack = match &self.topology {
            Topology::Flat => None,
            Topology::Table(racks) => match racks.get(host) {
                Some(rack) => Some(rack.clone()),
                None => racks.get(&address_of(host).await).cloned(),
            },
            Topology::Script(script) => (ask_script(script, &address_of(host).await).await)
                .inspect_err(|error| warn!(%error, "the topology script {script:?} failed, so {host} is in {DEFAULT_RACK}"))
                .ok(),
        };
        // Only the leading slash tells a rack from a host in a master's asks.
        rack.map_or(DEFAULT_RACK.into(), |rack| format!("/{}", rack.trim_start_matches('/')).into())
    }
}

/// Hadoop hands a script the host's address, and its name only if that does not resolve.
async fn address_of(host: &str) -> String {
    let addresses = lookup_host((host, 0)).await.into_iter().flatten().map(|address| address.ip());
    addresses
        .min_by_key(|address| address.is_ipv6())
        .map_or(host.to_owned(), |address| address.to_string())
}

async fn ask_script(script: &Path, address: &str) -> io::Result<String> {
    // Java runs a script that has no `#!` line with the shell, and so does the shell's `exec`.
    let mut command = Command::new("/bin/sh");
    let mut child = command
        .args(["-c", r#"exec "$0" "$1""#])
        .arg(script)
        .arg(address)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let mut output = String::new();
    let finished = async {
        if let Some(stdout) = child.stdout.take() {
            stdout.take(MAX_SCRIPT_OUTPUT_BYTES).read_to_string(&mut output).await?;
        }
        child.wait().await
    };
    let status = timeout(SCRIPT_PATIENCE, finished).await??;
    match output.split_whitespace().collect::<Vec<_>>()[..] {
        _ if !status.success() => Err(io::Error::other(status.to_string())),
        [rack] => Ok(rack.to_owned()),
        _ => Err(io::Error::other(format!("it printed {output:?}, not one rack"))),
    }
}
