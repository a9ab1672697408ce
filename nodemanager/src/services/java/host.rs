//! The JVM that hosts a service. This module compiles `ServiceHost.java`, runs it, and exchanges
//! messages with it.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use spinnery_conf::node::JavaServiceSettings;
use spinnery_container_executor::remove::remove_tree;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tracing::Instrument;

use super::check::JavaTools;
use super::events::Event;
use crate::layout;
use crate::login::Keytab;
use crate::os::IoContext;
use crate::tasks::blocking;

const SOURCE: &str = include_str!("ServiceHost.java");
/// How long compiling, starting or one event may take before the JVM counts as hung.
const TIMEOUT: Duration = Duration::from_secs(300);
/// How long a JVM may take to exit. `ServiceHost` gives its service half of this.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
/// The longest line from the JVM. Metadata ends up in an environment variable, and Linux refuses
/// one of 128 KB.
const MAX_LINE_BYTES: u64 = 64 * 1024;
/// The packages of `java.base` that Hadoop and Netty reach into. Java 8 ignores the options.
const OPENED: [&str; 8] = [
    "java.io",
    "java.lang",
    "java.lang.reflect",
    "java.net",
    "java.nio",
    "java.util",
    "java.util.concurrent",
    "sun.nio.ch",
];

/// A service's directory, which lasts from one JVM to the next.
pub struct Installation {
    settings: JavaServiceSettings,
    /// Under Kerberos a service runs logged in as the node, as it would in Apache's NodeManager.
    keytab: Option<Keytab>,
    /// The directories that it can use, one on each disk.
    places: Vec<PathBuf>,
    /// Where the host has been compiled.
    directory: Option<PathBuf>,
}

impl Installation {
    pub fn new(
        name: &str,
        settings: &JavaServiceSettings,
        keytab: Option<&Keytab>,
        local_directories: &[PathBuf],
    ) -> Self {
        let places =
            local_directories.iter().map(|local| layout::service_directory(local, name)).collect();
        Installation {
            settings: settings.clone(),
            keytab: keytab.cloned(),
            places,
            directory: None,
        }
    }

    /// Starts a JVM, after compiling the host if that has not been done in this directory.
    pub async fn launch(&mut self) -> Result<Host, String> {
        let settings = self.settings.clone();
        let places = self.places.clone();
        let (tools, directory) = blocking(move || {
            let tools = JavaTools::find(&settings)?;
            let mut populated =
                places.into_iter().map(|place| populate(&place, &settings).map(|()| place));
            let first = populated.next().ok_or("there is no local directory")?;
            let directory = first.or_else(|error| populated.find_map(Result::ok).ok_or(error));
            Ok::<_, String>((tools, directory.map_err(|error| error.to_string())?))
        })
        .await?;
        if self.directory.as_ref() != Some(&directory) {
            self.compile(&tools, &directory).await?;
            // A disk that comes back must not take the service away from its recovery files.
            self.places.sort_by_key(|place| *place != directory);
            self.directory = Some(directory.clone());
        }
        let settings = &self.settings;
        let mut java = self.command(&tools.java, &directory);
        java.args(["-XX:+IgnoreUnrecognizedVMOptions", "-XX:+ExitOnOutOfMemoryError"])
            .args(OPENED.map(|package| format!("--add-opens=java.base/{package}=ALL-UNNAMED")))
            .args(self.keytab.as_ref().and_then(|_| krb5_conf_option()))
            .args(&settings.java_options)
            .arg(format!("-Djava.io.tmpdir={}", directory.join("tmp").display()))
            .arg("ServiceHost")
            .arg(&directory)
            .args([&settings.class, &settings.class_path, &settings.remote_class_path])
            .arg(settings.system_classes.join(","));
        if let Some(keytab) = &self.keytab {
            java.arg(keytab.principal.to_string()).arg(&keytab.path);
        }
        Host::spawn(java).context("run", &tools.java).map_err(|error| error.to_string())
    }

    async fn compile(&self, tools: &JavaTools, directory: &Path) -> Result<(), String> {
        let mut javac = self.command(&tools.compiler, directory);
        javac.args(tools.compiler_arguments).args(["-proc:none", "-nowarn", "-cp"]);
        // Only the launcher of `javac` itself would expand a wildcard.
        javac.arg(std::env::join_paths(&tools.hadoop).map_err(|error| error.to_string())?);
        javac.arg(directory.join("classes/ServiceHost.java")).stdin(Stdio::null());
        let output = match timeout(TIMEOUT, javac.output()).await {
            Ok(Ok(output)) if output.status.success() => return Ok(()),
            Ok(Ok(output)) => String::from_utf8_lossy(&output.stderr).into_owned(),
            Ok(Err(error)) => error.to_string(),
            Err(late) => late.to_string(),
        };
        Err(format!("{} cannot compile its host: {output:.500}", tools.compiler.display()))
    }

    fn command(&self, program: &Path, directory: &Path) -> Command {
        let class_path = self.settings.hadoop_class_path.join(":");
        let mut command = Command::new(program);
        command.env_clear().envs(&self.settings.variables);
        command.env("CLASSPATH", format!("{}:{class_path}", directory.join("classes").display()));
        // In a group of its own, Ctrl-C reaches it only by way of the NodeManager's shutdown.
        command.process_group(0).kill_on_drop(true);
        command
    }
}

/// Points a JVM, which ignores `KRB5_CONFIG`, at the daemon's krb5.conf. It can read only one.
fn krb5_conf_option() -> Option<String> {
    let files = std::env::var("KRB5_CONFIG").ok()?;
    let file = files.split(':').find(|file| !file.is_empty())?;
    Some(format!("-Djava.security.krb5.conf={file}"))
}

/// Writes what a JVM starts from, and clears away the native libraries that the last one unpacked.
fn populate(directory: &Path, settings: &JavaServiceSettings) -> io::Result<()> {
    let scratch = directory.join("tmp");
    if scratch.exists() {
        remove_tree(&scratch).context("remove", &scratch)?;
    }
    for below in [scratch, directory.join("classes"), directory.join("recovery")] {
        DirBuilder::new().recursive(true).mode(0o700).create(&below).context("create", &below)?;
    }
    fs::write(directory.join("classes/ServiceHost.java"), SOURCE).context("write in", directory)?;
    fs::write(directory.join("site.xml"), &settings.configuration).context("write in", directory)
}

/// One running JVM, and the socket to it.
pub struct Host {
    process: Child,
    socket: BufReader<tokio::net::UnixStream>,
    /// The task that copies the JVM's output to the log. Its result is the last line.
    relay: JoinHandle<String>,
}

impl Host {
    fn spawn(mut command: Command) -> io::Result<Host> {
        let (ours, theirs) = UnixStream::pair()?;
        let (printed, output) = io::pipe()?;
        ours.set_nonblocking(true)?;
        let socket = BufReader::new(tokio::net::UnixStream::from_std(ours)?);
        let mut printed = BufReader::new(pipe::Receiver::from_owned_fd(printed.into())?);
        command.stdin(OwnedFd::from(theirs)).stdout(output.try_clone()?).stderr(output);
        let process = command.spawn()?;
        let relay = async move {
            let mut last = String::new();
            while let Some(line) = read_line(&mut printed).await {
                tracing::info!("{}", spinnery_conf::printable(&line.replace('\t', "    ")));
                last = line;
            }
            last
        };
        Ok(Host { process, socket, relay: tokio::spawn(relay.in_current_span()) })
    }

    pub fn pid(&self) -> Option<u32> {
        self.process.id()
    }

    /// Waits until the service has started, and returns its metadata.
    pub async fn started(&mut self) -> Result<Option<Vec<u8>>, String> {
        let reply = timeout(TIMEOUT, self.reply()).await.map_err(|_| hung("start"))??;
        let metadata =
            reply.strip_prefix("started ").map(|encoded| BASE64_STANDARD.decode(encoded));
        match metadata.transpose() {
            Ok(metadata) if (reply.len() as u64) < MAX_LINE_BYTES => Ok(metadata),
            _ => Err(format!("its metadata is over {} KB", MAX_LINE_BYTES * 3 / 4096)),
        }
    }

    /// Sends one event, and waits until the service has handled it.
    pub async fn deliver(&mut self, event: &Event) -> Result<(), String> {
        let exchange = async {
            // If this fails, the reply says why.
            let _ = self.socket.write_all(event.to_string().as_bytes()).await;
            self.reply().await.map(drop)
        };
        timeout(TIMEOUT, exchange).await.map_err(|_| hung("take in an event"))?
    }

    /// Waits until an idle host fails, and says why it did. Safe to cancel.
    pub async fn failure(&mut self) -> String {
        tokio::select! {
            _ = self.socket.fill_buf() => {}
            _ = self.process.wait() => {}
        }
        self.reply().await.map_or_else(|failure| failure, |reply| format!("it said {reply:.100}"))
    }

    async fn reply(&mut self) -> Result<String, String> {
        let line = tokio::select! {
            biased;
            line = read_line(&mut self.socket) => line,
            // A process that the service started may hold the socket open.
            _ = self.process.wait() => None,
        };
        let Some(line) = line else { return Err(self.describe_exit().await) };
        match line.strip_prefix("failed ").and_then(|cause| BASE64_STANDARD.decode(cause).ok()) {
            Some(cause) => Err(String::from_utf8_lossy(&cause).into_owned()),
            None => Ok(line),
        }
    }

    async fn describe_exit(&mut self) -> String {
        let Ok(Ok(status)) = timeout(STOP_TIMEOUT, self.process.wait()).await else {
            return "its JVM has closed its standard input".to_owned();
        };
        // If a signal killed the JVM, its last line is not the cause.
        let last = async { (&mut self.relay).await.unwrap_or_default() };
        match timeout(Duration::from_secs(1), last).await {
            Ok(last) if status.code().is_some() => {
                format!("its JVM ended ({status}) after printing: {last:.500}")
            }
            _ => format!("its JVM ended ({status})"),
        }
    }

    /// Closes the socket, which tells the host to stop its service, and waits until it has gone.
    pub async fn close(mut self) {
        let _ = self.socket.shutdown().await;
        let _ = timeout(STOP_TIMEOUT, self.process.wait()).await;
        self.kill().await;
    }

    pub async fn kill(mut self) {
        let _ = timeout(STOP_TIMEOUT, self.process.kill()).await;
    }
}

fn hung(action: &str) -> String {
    format!("it did not {action} within {}", humantime::format_duration(TIMEOUT))
}

/// A line, or as much of it as the limit allows.
async fn read_line(source: &mut (impl AsyncBufRead + Unpin)) -> Option<String> {
    let mut line = Vec::new();
    source
        .take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut line)
        .await
        .ok()
        .filter(|&length| length > 0)?;
    Some(String::from_utf8_lossy(line.strip_suffix(b"\n").unwrap_or(&line)).into_owned())
}
