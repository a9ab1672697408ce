//! One run of a suite: its cluster, and the JVM that runs its cases.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::cluster::{Cluster, Implementation};
use crate::hdfs::Hdfs;
use crate::java::{Case, Java};
use crate::other_users::OtherUsers;
use crate::process::{Process, Sweep, wait_for};
use crate::realm::Realm;
use crate::recording::{Observation, Recording};
use crate::site::Site;
use crate::slapd::Slapd;
use crate::suite::{Launch, Suite};
use crate::tools::java_home;
use crate::{build, downloads};

/// The Java side has a timeout for each case. This one catches a JVM that hangs as a whole.
const SUITE_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const LOG_TAIL_LINES: usize = 25;

/// The directory that holds a run's configuration, logs and results. Dropping it removes them.
pub struct Session {
    root: TempDir,
}

/// What one case left behind.
pub struct Outcome {
    pub observed: Vec<Observation>,
    /// Why the case did not reach its end, if it did not.
    pub failure: Option<String>,
}

impl Session {
    pub fn create() -> Result<Self> {
        let root = tempfile::Builder::new().prefix("spinnery-compat-").tempdir()?;
        // A PUBLIC resource must be reachable by everyone.
        fs::set_permissions(&root, fs::Permissions::from_mode(0o755))?;
        Ok(Self { root })
    }

    /// Runs `cases`, and leaves no process behind. An error concerns the suite as a whole. With no
    /// cases, the cluster runs until the harness is interrupted.
    pub fn run(
        &self,
        suite: &Suite,
        cases: &[Case],
        implementation: &Implementation,
        java: &Java,
    ) -> Result<()> {
        let _sweep = Sweep;
        let root = self.root.path();
        let mut runner = java.command(None)?;
        runner.arg("harness.Runner").arg(&suite.class).arg(&suite.directory).arg(root);
        runner.arg(suite.nodes.to_string()).args(cases.iter().map(|case| &case.name));

        match implementation {
            Implementation::Spinnery(program) => runner.env("COMPAT_SPINNERY", program),
            Implementation::Apache => runner.env_remove("COMPAT_SPINNERY"),
        };

        let other_users = match implementation {
            Implementation::Spinnery(program) if suite.other_users => {
                Some(Rc::new(OtherUsers::set_up(program)?))
            }
            _ => None,
        };
        let testbed = other_users.as_ref().map(|users| &users.testbed);
        let realm = suite.secure.as_ref().map(|security| Realm::create(root, security, testbed));
        let mut realm = realm.transpose()?;
        let mut _kms = None;
        let mut _slapd = None;
        if let Some(realm) = &mut realm {
            if realm.security.kms {
                _kms = Some(crate::kms::start(realm, root)?);
            }
            if realm.security.ldap {
                let entries = suite.directory.join("directory.ldif");
                let slapd = Slapd::start(&root.join("ldap"), &entries, None)?;
                realm.security.core_settings.extend(slapd.group_mapping());
                _slapd = Some(slapd);
            }
        }
        let realm = realm.as_ref();
        let hdfs = suite.hdfs.map(|topology| Hdfs::start_in(realm, topology, java, root));
        let mut hdfs = hdfs.transpose()?;
        let (mut command, mut cluster) = match implementation {
            _ if suite.launch == Launch::ByCases => {
                runner.env(
                    "HADOOP_CONF_DIR",
                    Site::create(root, suite, other_users.clone(), hdfs.as_ref(), realm)?.directory,
                );
                (runner, None)
            }
            Implementation::Spinnery(program) if suite.launch != Launch::Daemons => {
                let mut local = Command::new(build::program_for(suite.launch, program, root)?);
                local.args(["local", "--nodes", &suite.nodes.to_string(), "--"]);
                local.arg(runner.get_program()).args(runner.get_args());
                local.env_remove("HADOOP_CONF_DIR");
                (local, None)
            }
            _ => {
                let site = Site::create(root, suite, other_users.clone(), hdfs.as_ref(), realm)?;
                runner.env("HADOOP_CONF_DIR", &site.directory);
                (runner, Some(Cluster::start(implementation, &site, suite, java, root)?))
            }
        };
        command.current_dir(root).env_remove("YARN_CONF_DIR").env("JAVA_HOME", java_home()?);
        command.envs(realm.iter().flat_map(|realm| realm.client_environment()));
        if let Some(directory) = &suite.needs {
            command.env("COMPAT_NEEDED", crate::workspace_directory().join(directory));
        }
        for program in &suite.programs {
            command.env(program.variable(), program.home()?);
        }
        // In reverse order, so that `SPARK_HOME` ends up as the first release.
        for release in suite.spark.names().iter().rev() {
            let mut home = downloads::spark_home(release)?;
            if let Some(users) = &other_users {
                home = users.share(&home, &format!("spark-{release}"))?;
            }
            command.env(format!("SPARK_HOME_{}", release.replace('.', "_")), &home);
            command.env("SPARK_HOME", home);
        }

        if cases.is_empty() {
            return self.hold(&command);
        }
        let mut cases = Process::start("cases", &mut command, root)?;
        let status = wait_for("the cases to end", SUITE_TIMEOUT, || {
            cluster.iter_mut().try_for_each(Cluster::ensure_running)?;
            hdfs.iter_mut().try_for_each(|hdfs| hdfs.process.ensure_running())?;
            cases.status()
        })?;
        ensure!(status.success(), "the JVM that runs the cases failed ({status})");
        cluster.map_or(Ok(()), Cluster::stop)
    }

    /// Writes the environment that the cases would get, for a shell, and waits for a signal.
    fn hold(&self, runner: &Command) -> Result<()> {
        let mut script = String::new();
        for (name, value) in runner.get_envs() {
            if let Some(value) = value {
                script += &format!("export {}='{}'\n", name.display(), value.display());
            }
        }
        let file = self.root.path().join("environment.sh");
        fs::write(&file, script)?;
        println!("It runs until Ctrl-C, for 30 minutes at most. To use it: . {}", file.display());
        wait_for("Ctrl-C", SUITE_TIMEOUT, || Ok(None))
    }

    pub fn outcome(&self, case: &str) -> Result<Outcome> {
        let results = self.root.path().join("results");
        let observed = Recording::read(&results.join(format!("{case}.txt")))?.cases.remove(case);
        let failure = fs::read_to_string(results.join(format!("{case}.failure"))).ok();
        let failure = failure.or(observed.is_none().then(|| "it did not run".to_owned()));
        Ok(Outcome { observed: observed.unwrap_or_default(), failure })
    }

    /// Shows how each log ends, and keeps the directory for debugging.
    pub fn show_logs(self) -> Result<()> {
        let root = self.root.keep();
        let mut logs: Vec<_> = fs::read_dir(&root)?.flatten().map(|entry| entry.path()).collect();
        logs.retain(|file| file.extension().is_some_and(|suffix| suffix == "log"));
        logs.sort();
        for log in &logs {
            let text = String::from_utf8_lossy(&fs::read(log)?).into_owned();
            let lines: Vec<_> = text.lines().collect();
            println!("--- the end of {}", log.display());
            for line in &lines[lines.len().saturating_sub(LOG_TAIL_LINES)..] {
                println!("{line:.240}");
            }
        }
        println!("--- configuration, logs and results are kept in {}", root.display());
        Ok(())
    }
}
