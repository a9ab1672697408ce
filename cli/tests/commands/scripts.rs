//! Tests of `spinnery` in place of Hadoop's `bin/yarn`, as the sbin scripts call it.

use std::fs::{self, Permissions};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU8, Ordering};

use spinnery_conf::{Addresses, to_xml};
use tempfile::TempDir;

use crate::support::{CommandOutput, SPINNERY};

/// A `HADOOP_HOME` whose `yarn` is a link to Spinnery. Dropping it stops its daemons.
struct Home {
    directory: TempDir,
    daemons: &'static [&'static str],
}

impl Home {
    fn new(daemons: &'static [&'static str]) -> Self {
        let home = Home { directory: TempDir::new().unwrap(), daemons };
        for directory in ["bin", "etc/hadoop", "tools"] {
            fs::create_dir_all(home.path(directory)).unwrap();
        }
        symlink(SPINNERY, home.path("bin/yarn")).unwrap();
        // Administrators leave out the `export`, as Hadoop's scripts need none.
        home.write(
            "etc/hadoop/hadoop-env.sh",
            "HADOOP_PID_DIR=$HADOOP_HOME/pids\nHADOOP_STOP_TIMEOUT=300",
        );
        home
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    /// Writes an executable script from a child process. If this process opened the file, a
    /// concurrent fork could hold it open, and running it would fail with `ETXTBSY`.
    fn script(&self, name: &str, text: &str) {
        let write = r#"printf '#!/bin/bash\n%s\n' "$1" >"$0""#;
        assert!(
            Command::new("sh")
                .args(["-c", write])
                .arg(self.path(name))
                .arg(text)
                .status()
                .unwrap()
                .success()
        );
        fs::set_permissions(self.path(name), Permissions::from_mode(0o755)).unwrap();
    }

    /// The `yarn` command, with the minimal environment that ssh gives.
    fn command(&self, args: &str) -> Command {
        let mut command = Command::new(self.path("bin/yarn"));
        command.env_clear().env("USER", "yarn").args(args.split(' ')).stdin(Stdio::null());
        command.env("PATH", format!("{}:/usr/bin:/bin", self.path("tools").display()));
        command
    }

    fn yarn(&self, args: &str) -> CommandOutput {
        CommandOutput::of(&mut self.command(args))
    }

    fn succeed(&self, args: &str) -> String {
        let output = self.yarn(args);
        assert_eq!(output.code, Some(0), "{args}: {output:?}");
        output.stdout
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        for subcommand in self.daemons {
            let _ = self.command(&format!("--daemon stop {subcommand}")).status();
        }
    }
}

/// Free ports on a loopback address that nothing else uses, so they stay free.
fn addresses(suffix: &str) -> Vec<(String, String)> {
    static TAKEN: AtomicU8 = AtomicU8::new(1);
    let [.., high, low] = std::process::id().to_be_bytes();
    let host = Ipv4Addr::new(127, high | 0x80, low, TAKEN.fetch_add(1, Ordering::Relaxed));
    let held = Addresses::KEYS.map(|key| (key, TcpListener::bind((host, 0)).unwrap()));
    let pair = |(key, port): &(&str, TcpListener)| {
        (format!("{key}{suffix}"), port.local_addr().unwrap().to_string())
    };
    held.iter().map(pair).collect()
}

fn write_site(home: &Home, mut keys: Vec<(String, String)>, more: &[(&str, &str)]) {
    let tmp = home.path("tmp").display().to_string();
    let defaults = [
        ("hadoop.tmp.dir", &*tmp),
        ("spinnery.state.dir", &*tmp),
        ("yarn.resourcemanager.recovery.enabled", "false"),
        ("yarn.nodemanager.hostname", "127.0.0.1"),
        ("yarn.nodemanager.address", "127.0.0.1:0"),
        ("yarn.nodemanager.webapp.address", "127.0.0.1:0"),
    ];
    keys.extend(defaults.iter().chain(more).map(|&(key, value)| (key.into(), value.into())));
    home.write("etc/hadoop/yarn-site.xml", &to_xml(keys));
}

#[test]
fn daemons_start_and_stop_as_start_yarn_and_stop_yarn_ask() {
    let home = Home::new(&["nodemanager", "resourcemanager"]);
    write_site(&home, addresses(""), &[]);
    home.write("etc/hadoop/workers", "# rack 1\nworker7\n");
    home.write("etc/hadoop/yarn-env.sh", "export SPINNERY_LOG_FORMAT=json");
    home.script(
        "tools/ssh",
        r#"echo "reached ${*: -2:1}"; cd /; exec env -i USER=yarn PATH="$PATH" sh -c "${*: -1}""#,
    );
    let config = format!("--config {}", home.path("etc/hadoop").display());
    let status = |subcommand: &str| home.yarn(&format!("--daemon status {subcommand}")).code;

    assert_eq!(status("resourcemanager"), Some(3));
    home.succeed(&format!("{config} --daemon start resourcemanager"));
    let started = home.succeed(&format!("{config} --workers --daemon start nodemanager"));
    assert_eq!(started, "worker7: reached worker7\n");
    assert_eq!(["resourcemanager", "nodemanager"].map(status), [Some(0); 2]);
    while !home.succeed("node -list -all").contains("Total Nodes:1") {
        assert_eq!(status("nodemanager"), Some(0));
    }

    let pid = fs::read_to_string(home.path("pids/hadoop-yarn-resourcemanager.pid")).unwrap();
    let again = home.yarn("--daemon start resourcemanager");
    assert_eq!(again.code, Some(1));
    assert!(again.stderr.contains(&format!("is running as process {}.", pid.trim())), "{again:?}");
    let host = rustix::system::uname().nodename().to_str().unwrap().to_owned();
    let log = home.path(&format!("logs/hadoop-yarn-resourcemanager-{host}.log"));
    assert!(
        fs::read_to_string(&log).unwrap().starts_with('{') && log.with_extension("out").exists()
    );

    home.succeed(&format!("{config} --daemon stop --workers --hostnames a,b nodemanager"));
    home.succeed(&format!("{config} --daemon stop resourcemanager"));
    assert_eq!(["resourcemanager", "nodemanager"].map(status), [Some(3); 2]);
}

#[test]
fn a_start_that_fails_says_why_and_a_stale_pid_is_left_alone() {
    let home = Home::new(&["resourcemanager"]);
    write_site(&home, addresses(""), &[]);
    let failed =
        home.yarn("--daemon start resourcemanager -Dyarn.resourcemanager.am.max-attempts=two");
    assert_eq!(failed.code, Some(1));
    assert!(failed.stderr.contains(r#"am.max-attempts: "two""#), "{failed:?}");
    assert_eq!(home.yarn("--daemon status resourcemanager").code, Some(3));

    home.write("pids/hadoop-yarn-resourcemanager.pid", &format!("{}\r\n", std::process::id()));
    assert_eq!(home.yarn("--daemon status resourcemanager").code, Some(1));
    home.succeed("--daemon stop resourcemanager");
    assert_eq!(home.yarn("--daemon status resourcemanager").code, Some(3));
    assert_eq!(home.yarn("--daemon start application -list").code, Some(1));
}

#[test]
fn a_command_waits_until_one_of_several_resourcemanagers_answers() {
    let client = Home::new(&[]);
    let server = Home::new(&["resourcemanager"]);
    let second = addresses("");
    write_site(&server, second.clone(), &[]);
    let second = second.into_iter().map(|(key, address)| (key + ".rm2", address));
    let keys = [
        ("yarn.resourcemanager.ha.enabled", "true"),
        ("yarn.resourcemanager.ha.rm-ids", "rm1,rm2"),
        ("yarn.resourcemanager.connect.max-wait.ms", "300000"),
    ];
    write_site(&client, addresses(".rm1").into_iter().chain(second).collect(), &keys);

    let waiting = client.command("node -list").stdout(Stdio::piped()).spawn().unwrap();
    server.succeed("--daemon start resourcemanager");
    assert!(waiting.wait_with_output().unwrap().stdout.starts_with(b"Total Nodes:0"));
    client.succeed("rmadmin -refreshQueues");
    let states = client.succeed("rmadmin -getAllServiceState");
    assert!(states.contains(" Failed to connect") && states.ends_with(" active    \n"), "{states}");
    let refused = client.yarn("rmadmin -transitionToStandby rm2");
    assert!(refused.code == Some(255) && refused.stderr.contains("--forcemanual"), "{refused:?}");
}

#[test]
fn other_subcommands_go_to_hadoops_script_without_looping() {
    let home = Home::new(&[]);
    // This is a distribution's wrapper, which leads back to Spinnery.
    home.script("tools/yarn", &format!(r#"{} "$@""#, home.path("bin/yarn").display()));
    let lost = home.yarn("classpath");
    assert_eq!(lost.code, Some(1));
    assert!(lost.stderr.contains("Keep it as yarn.apache"), "{lost:?}");

    home.script(
        "bin/yarn.apache",
        r#"[ "$1" = jar ] && yarn classpath; echo "Hadoop's: $*"; exit 7"#,
    );
    for args in ["--daemon start timelineserver", "--loglevel DEBUG envvars", "app -launch a b"] {
        let output = home.yarn(args);
        assert_eq!((output.code, output.stdout), (Some(7), format!("Hadoop's: {args}\n")));
    }
    assert_eq!(
        home.yarn("jar a.jar -list").stdout,
        "Hadoop's: classpath\nHadoop's: jar a.jar -list\n"
    );
    assert!(home.succeed("version").contains("Spinnery"));
}
