//! A real MIT KDC on loopback, for tests and benchmarks. Nothing is installed, and no file outside
//! its own directory is read, so it works the same on a host that belongs to a real realm.

mod programs;

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
pub use programs::Programs;
use tempfile::TempDir;

pub const REALM: &str = "EXAMPLE.COM";

const START_TIMEOUT: Duration = Duration::from_secs(30);

/// A running KDC with an empty realm. Dropping it stops the KDC and removes its files.
pub struct Kdc {
    programs: Programs,
    directory: TempDir,
    port: u16,
    process: Option<Child>,
}

impl Kdc {
    pub fn start() -> Result<Self> {
        let directory = tempfile::Builder::new().prefix("spinnery-kdc").tempdir()?;
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let mut kdc = Kdc { programs: Programs::fetch()?, directory, port, process: None };
        kdc.write_configuration()?;
        run(kdc.command("kdb5_util")?.args(["create", "-s", "-W", "-P", "master-password"]))?;
        kdc.resume()?;
        Ok(kdc)
    }

    /// The file for `KRB5_CONFIG`, and for Java's `java.security.krb5.conf`.
    pub fn krb5_conf(&self) -> PathBuf {
        self.path("krb5.conf")
    }

    /// The environment in which a process uses this KDC, and keeps its replay cache and default
    /// ticket cache in the KDC's directory.
    pub fn environment(&self) -> [(&'static str, PathBuf); 3] {
        [
            ("KRB5_CONFIG", self.krb5_conf()),
            ("KRB5RCACHEDIR", self.directory.path().to_owned()),
            ("KRB5CCNAME", self.path("default.ccache")),
        ]
    }

    /// Creates a principal, and returns a keytab with its keys.
    pub fn add_principal(&self, name: &str) -> Result<PathBuf> {
        self.administer(&["addprinc", "-randkey", name])?;
        self.rotate_keys(name)
    }

    /// Gives a principal new keys, adds them to its keytab, and returns that keytab.
    pub fn rotate_keys(&self, name: &str) -> Result<PathBuf> {
        let keytab = self.path(&format!("{}.keytab", name.replace('/', "_")));
        self.administer(&["ktadd", "-k", &keytab.to_string_lossy(), name])?;
        Ok(keytab)
    }

    /// Runs a command of `kadmin.local`, such as `modprinc -maxlife 10s alice`.
    pub fn administer(&self, arguments: &[&str]) -> Result<()> {
        run(self.command("kadmin.local")?.args(arguments))
    }

    /// Puts a ticket into a ticket cache, as `kinit` does.
    pub fn kinit(&self, name: &str, keytab: &Path, cache: &Path) -> Result<()> {
        run(self.command("kinit")?.arg("-c").arg(cache).arg("-kt").arg(keytab).arg(name))
    }

    /// Stops the KDC, and keeps its realm.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    /// Starts the KDC again, on the same port.
    pub fn resume(&mut self) -> Result<()> {
        self.stop();
        let mut command = self.command("krb5kdc")?;
        let process = self.process.insert(command.arg("-n").stderr(Stdio::null()).spawn()?);
        let started = Instant::now();
        while TcpStream::connect(("127.0.0.1", self.port)).is_err() {
            if process.try_wait()?.is_some() || started.elapsed() > START_TIMEOUT {
                let log = fs::read_to_string(self.directory.path().join("kdc.log"));
                bail!("the KDC did not start: {}", log.unwrap_or_default());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    /// The process id of the running KDC, for a test that makes it slow with `SIGSTOP`.
    pub fn process_id(&self) -> Option<u32> {
        self.process.as_ref().map(Child::id)
    }

    /// One of MIT's programs, set up for this realm.
    pub fn command(&self, program: &str) -> Result<Command> {
        let mut command = self.programs.command(program)?;
        command.envs(self.environment()).env("KRB5_KDC_PROFILE", self.path("kdc.conf"));
        Ok(command)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn write_configuration(&self) -> Result<()> {
        let port = self.port;
        let directory = self.directory.path().display();
        let modules = self.programs.database_modules();
        let modules = modules.display();
        let client = format!(
            "[libdefaults]
             default_realm = {REALM}
             dns_lookup_kdc = false
             dns_lookup_realm = false
             dns_uri_lookup = false
             dns_canonicalize_hostname = false
             rdns = false
             udp_preference_limit = 1
             forwardable = true
             [realms]
             {REALM} = {{
               kdc = 127.0.0.1:{port}
             }}\n"
        );
        let server = format!(
            "[kdcdefaults]
             kdc_listen = 127.0.0.1:{port}
             kdc_tcp_listen = 127.0.0.1:{port}
             [realms]
             {REALM} = {{
               database_name = {directory}/principals
               key_stash_file = {directory}/stash
               max_renewable_life = 7d
             }}
             [dbmodules]
             db_module_dir = {modules}
             [logging]
             default = FILE:{directory}/kdc.log\n"
        );
        // MIT's parser recognizes the first section only at the start of a line.
        fs::write(self.krb5_conf(), client.replace("\n             ", "\n"))?;
        Ok(fs::write(self.path("kdc.conf"), server.replace("\n             ", "\n"))?)
    }
}

impl Drop for Kdc {
    fn drop(&mut self) {
        self.stop();
    }
}

fn run(command: &mut Command) -> Result<()> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {errors}");
    Ok(())
}
