//! Finds a node's rack, by the site's topology script or table.
//!
//! As in Hadoop, a node whose rack cannot be found joins the default rack. The log always says so,
//! because nothing else would show that its containers have lost their locality.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process_group};
use spinnery_conf::{Program, RackTable, Topology, quoted};
use spinnery_records::DEFAULT_RACK;
use tokio::io::{AsyncRead, AsyncReadExt, copy, sink};
use tokio::net::lookup_host;
use tokio::process::{Child, Command};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tracing::{error, warn};

const SCRIPT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a script's standard error may stay open after its end, held by a process that it left
/// behind.
const STDERR_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_SCRIPT_OUTPUT_BYTES: u64 = 4096;
/// After a restart every node registers at once.
const MAX_PARALLEL_LOOKUPS: usize = 16;

/// Hadoop's `RackResolver`: the site's topology, with a limit on parallel look-ups.
pub struct RackResolver {
    topology: Topology,
    permits: Semaphore,
}

impl RackResolver {
    pub fn new(topology: Topology) -> Self {
        RackResolver { topology, permits: Semaphore::new(MAX_PARALLEL_LOOKUPS) }
    }

    pub async fn resolve(&self, host: &str) -> Arc<str> {
        let _permit = self.permits.acquire().await;
        let rack = match &self.topology {
            Topology::Flat => None,
            Topology::Table(table) => look_up_in_table(table, host).await,
            Topology::Script(script) => look_up_by_script(script, host).await,
        };
        // Only the leading slash tells a rack from a host in an ApplicationMaster's requests.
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

async fn look_up_in_table(table: &RackTable, host: &str) -> Option<String> {
    if let Some(rack) = table.rack_of(host) {
        return Some(rack.to_owned());
    }
    let address = address_of(host).await;
    let rack = table.rack_of(&address);
    if rack.is_none() {
        warn!("the topology table has neither {host} nor {address}, so it is in {DEFAULT_RACK}");
    }
    rack.map(str::to_owned)
}

async fn look_up_by_script(script: &Program, host: &str) -> Option<String> {
    let address = address_of(host).await;
    let mut stderr = Vec::new();
    let answer = rack_from(script, &address, &mut stderr).await;
    let stderr = String::from_utf8_lossy(stderr.trim_ascii());
    let stderr = (!stderr.is_empty()).then_some(&*stderr);
    let script = format!("the topology script {}", script.path.display());
    match &answer {
        Err(cause) => {
            error!(
                stderr,
                "{script} failed for {address}, so {host} is in {DEFAULT_RACK}: {cause}"
            );
        }
        // Most scripts answer this when they cannot find their own data.
        Ok(rack) if rack == DEFAULT_RACK => {
            warn!(stderr, "{script} knows no rack for {address}, so {host} is in {DEFAULT_RACK}");
        }
        Ok(rack) if stderr.is_some() => {
            warn!(stderr, "{script} complained, and put {host} in {rack}")
        }
        Ok(_) => {}
    }
    answer.ok()
}

async fn rack_from(
    script: &Program,
    address: &str,
    stderr: &mut Vec<u8>,
) -> Result<String, String> {
    let (status, stdout) = match timeout(SCRIPT_TIMEOUT, run(script, address, stderr)).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(error)) => {
            return Err(script.defect().map_or(error.to_string(), |defect| format!("it {defect}")));
        }
        Err(_) => return Err(format!("it did not end within {SCRIPT_TIMEOUT:?}")),
    };
    let stdout = String::from_utf8_lossy(&stdout);
    match stdout.split_whitespace().collect::<Vec<_>>()[..] {
        _ if !status.success() => Err(format!("it ended with {status}")),
        [rack] => Ok(rack.to_owned()),
        _ => Err(format!("it printed {}, and not one rack", quoted(&stdout))),
    }
}

/// A running script. To drop it kills its process group, unless it has been waited for.
struct ScriptProcess(Child);

impl Drop for ScriptProcess {
    fn drop(&mut self) {
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

/// Runs the script, and returns its status and its standard output.
async fn run(
    script: &Program,
    address: &str,
    stderr: &mut Vec<u8>,
) -> io::Result<(ExitStatus, Vec<u8>)> {
    let spawn = |command| {
        let mut command = Command::from(command);
        command.arg(address).process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
    };
    let mut running = ScriptProcess(match spawn(script.command()) {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::NOEXEC) => {
            spawn(script.shell_command())?
        }
        spawned => spawned?,
    });
    let reading_stderr = read_prefix(running.0.stderr.take(), stderr);
    let finishing = async {
        let mut stdout = Vec::new();
        read_prefix(running.0.stdout.take(), &mut stdout).await?;
        Ok((running.0.wait().await?, stdout))
    };
    tokio::pin!(reading_stderr, finishing);
    tokio::select! {
        _ = &mut reading_stderr => finishing.await,
        outcome = &mut finishing => {
            let _ = timeout(STDERR_TIMEOUT, reading_stderr).await;
            outcome
        }
    }
}

/// Keeps the start of a pipe's output. It reads the rest too, so that the script is never kept
/// waiting.
async fn read_prefix(pipe: Option<impl AsyncRead + Unpin>, start: &mut Vec<u8>) -> io::Result<()> {
    let Some(mut pipe) = pipe else { return Ok(()) };
    (&mut pipe).take(MAX_SCRIPT_OUTPUT_BYTES).read_to_end(start).await?;
    copy(&mut pipe, &mut sink()).await.map(drop)
}
