//! Measures `localize-jars` and `localize-archive`: the time from the call that starts a container
//! until its command runs.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::time::Instant;

use anyhow::{Context, Result};
use compat_tests::downloads;
use spinnery_filesystems::{FileStatus, FileSystemClient, FileUrl};
use spinnery_protocol::wire::container_launch_context::StringLocalResourceMap;
use spinnery_protocol::wire::local_resource::{LocalResourceType, LocalResourceVisibility};
use spinnery_protocol::{enumeration, field, wire};
use tokio::net::TcpListener;

use super::samples;
use super::storage::Storage;
use crate::daemons::Site;
use crate::load::clients::{self, USER};
use crate::load::runner::CommandRunner;

const JARS: &str = "/tmp/jars";
const ARCHIVE: &str = "/tmp/environment.tar.gz";
const BUFFER_BYTES: usize = 1 << 20;

/// Writes Spark's jars and a generated archive to HDFS.
pub fn upload(storage: &Storage, archive_files: usize) -> Result<()> {
    let jars = downloads::spark_home("4.3")?.join("jars");
    let directory = storage.url(JARS);
    let archive = storage.url(ARCHIVE);
    storage.with_files(|files| {
        files.create_directories(&directory, 0o755)?;
        for entry in fs::read_dir(jars)? {
            let path = entry?.path();
            if path.is_file()
                && let Some(name) = path.file_name()
            {
                let url = directory.join(&name.to_string_lossy());
                write_file(files, &url, |out| io::copy(&mut File::open(&path)?, out).map(drop))?;
            }
        }
        write_file(files, &archive, |out| samples::write_environment(out, archive_files))
    })
}

fn write_file(
    files: &FileSystemClient,
    url: &FileUrl,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, files.create(url, 0o644)?);
    write(&mut out)?;
    out.into_inner().map_err(io::IntoInnerError::into_error)?.finish()
}

/// The seconds that it takes to localize Spark's jars. Each is a public resource, as with
/// `spark.yarn.jars`.
pub async fn jars(site: &Site, storage: &Storage) -> Result<f64> {
    // Renaming the directory makes the jars miss the node's cache.
    let path = format!("{JARS}-{}", fastrand::u64(..));
    let original = storage.url(JARS);
    let renamed = storage.url(&path);
    let jars = storage.with_files(|files| {
        files.rename(&original, &renamed)?;
        files.list(&renamed)
    })?;
    let describe = |jar: &FileStatus| {
        let path = format!("{path}/{}", jar.name);
        resource(
            storage,
            &format!("jars/{}", jar.name),
            &path,
            jar,
            LocalResourceType::FILE,
            LocalResourceVisibility::PUBLIC,
        )
    };
    let resources = jars.iter().map(describe).collect::<Result<_>>()?;
    let bytes: u64 = jars.iter().map(|jar| jar.bytes).sum();
    let seconds =
        time_to_start(site, resources, &format!("[ $(cat jars/* | wc -c) = {bytes} ]")).await?;
    storage.with_files(|files| files.rename(&renamed, &original))?;
    Ok(seconds)
}

/// The seconds that it takes to localize the archive. It has application visibility, so each run
/// fetches it again.
pub async fn archive(site: &Site, storage: &Storage, count: usize) -> Result<f64> {
    let url = storage.url(ARCHIVE);
    let status = storage.with_files(|files| files.status(&url))?;
    let archive = resource(
        storage,
        "environment",
        ARCHIVE,
        &status,
        LocalResourceType::ARCHIVE,
        LocalResourceVisibility::APPLICATION,
    )?;
    time_to_start(
        site,
        vec![archive],
        &format!("[ $(find environment/ -name 'module*.py' | wc -l) = {count} ]"),
    )
    .await
}

fn resource(
    storage: &Storage,
    name: &str,
    path: &str,
    status: &FileStatus,
    kind: LocalResourceType,
    visibility: LocalResourceVisibility,
) -> Result<StringLocalResourceMap> {
    let (host, port) = storage.address().split_once(':').context("the NameNode has no port")?;
    let url = wire::URL {
        scheme: Some("hdfs".into()),
        host: Some(host.into()),
        port: Some(port.parse()?),
        file: Some(path.into()),
        ..Default::default()
    };
    let resource = wire::LocalResource {
        resource: field(url),
        size: Some(status.bytes.cast_signed()),
        timestamp: Some(status.modified_ms),
        type_: enumeration(kind),
        visibility: enumeration(visibility),
        ..Default::default()
    };
    Ok(StringLocalResourceMap {
        key: Some(name.into()),
        value: field(resource),
        ..Default::default()
    })
}

/// The seconds until a container with these resources runs, which it shows by connecting to a local
/// port. The shell command `check` must then succeed in it.
async fn time_to_start(
    site: &Site,
    resources: Vec<StringLocalResourceMap>,
    check: &str,
) -> Result<f64> {
    site.sync()?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let command = format!(
        ": >/dev/tcp/127.0.0.1/{}; {}",
        listener.local_addr()?.port(),
        check.replace('$', "\\$")
    );
    let context = wire::ContainerLaunchContext {
        local_resources: resources,
        ..clients::launch_context(&command)
    };
    let mut runner = CommandRunner::start(site, &mut site.client(USER), context).await?;
    let connected = async { Ok(listener.accept().await.map(|_| Instant::now())?) };
    let (connected_at, ()) =
        tokio::try_join!(connected, runner.run(1, |runner| runner.ended == 1))?;
    let seconds = (connected_at - runner.launched_at).as_secs_f64();
    runner.am.finish().await?;
    Ok(seconds)
}
