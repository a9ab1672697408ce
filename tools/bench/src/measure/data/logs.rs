//! Measures `log-upload` and `log-read`: log aggregation to HDFS, and `yarn logs`.

use std::fs;
use std::io::{self, ErrorKind};
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use spinnery_filesystems::{FileSystemClient, FileUrl};
use spinnery_records::ApplicationId;

use super::samples;
use super::storage::Storage;
use crate::daemons::Site;
use crate::load::clients::{self, USER};
use crate::load::runner::CommandRunner;
use crate::measure::RUNS;
use crate::report::Samples;

pub const ROOT: &str = "/tmp/app-logs";
const CONTAINERS: u32 = 8;
const POLL_INTERVAL: Duration = Duration::from_millis(20);
const UPLOAD_TIMEOUT: Duration = Duration::from_mins(5);

/// Seconds from an application's end until its logs are on HDFS, and seconds to print them.
pub async fn upload_and_read(
    site: &Site,
    storage: &Storage,
    megabytes: usize,
) -> Result<(Samples, Samples)> {
    let bytes = megabytes << 20;
    let sample = site.root().join("sample.log");
    fs::write(&sample, samples::text(bytes / CONTAINERS as usize))?;
    let context = clients::launch_context(&format!("cat {} ><LOG_DIR>/stdout", sample.display()));
    let mut uploads = Samples::default();
    let mut reads = Samples::default();
    for _ in 0..RUNS {
        let mut runner =
            CommandRunner::start(site, &mut site.client(USER), context.clone()).await?;
        runner.run(CONTAINERS, |runner| runner.ended >= CONTAINERS).await?;
        let id = runner.am.id;
        let directory =
            storage.url(&format!("{ROOT}/{USER}/bucket-logs-tfile/{:04}/{id}", id.number % 10_000));
        site.sync()?;

        let start = Instant::now();
        runner.am.finish().await?;
        uploads.push(
            (storage.with_files(|files| await_upload(files, &directory))? - start).as_secs_f64(),
        );
        site.sync()?;
        reads.push(time_to_print(site, id, bytes)?);
        storage.with_files(|files| {
            let uploads = files.list(&directory)?;
            uploads
                .iter()
                .try_for_each(|upload| files.delete(&directory.join(&upload.name)).map(drop))
        })?;
    }
    Ok((uploads, reads))
}

/// Waits for an aggregated log file. Both implementations write a temporary file, and rename it
/// when it is complete.
fn await_upload(files: &FileSystemClient, directory: &FileUrl) -> io::Result<Instant> {
    let start = Instant::now();
    while start.elapsed() < UPLOAD_TIMEOUT {
        match files.list(directory) {
            Ok(found) if found.iter().any(|file| !file.name.ends_with(".tmp")) => {
                return Ok(Instant::now());
            }
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => sleep(POLL_INTERVAL),
        }
    }
    Err(io::Error::other(format!("no logs came to {directory}")))
}

fn time_to_print(site: &Site, id: ApplicationId, bytes: usize) -> Result<f64> {
    let errors = site.root().join("logs-command.log");
    let mut command = site.logs_command()?;
    command.args(["-applicationId", &id.to_string()]);
    command.stdout(Stdio::piped()).stderr(fs::File::create(&errors)?);
    let start = Instant::now();
    let mut child = command.spawn()?;
    let mut output = io::BufReader::with_capacity(1 << 16, child.stdout.take().context("no pipe")?);
    let printed = io::copy(&mut output, &mut io::sink())?;
    let status = child.wait()?;
    let seconds = start.elapsed().as_secs_f64();
    let is_whole = status.success() && printed >= bytes as u64;
    ensure!(is_whole, "{printed} of {bytes} bytes were printed: {}", fs::read_to_string(errors)?);
    Ok(seconds)
}
