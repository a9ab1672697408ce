//! Tests of the `yarn` subcommands, for behaviour that Hadoop's command lacks. The `command-line`
//! compatibility suite compares the rest.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use spinnery_conf::{ClientSettings, Site};
use spinnery_protocol::rpc::{Client, Login};
use spinnery_protocol::{field, wire};

use crate::support::{CommandOutput, spinnery};

const SPECIAL_TEXT: &str = "<b>\"集群\"\u{3000}\x1b[2J\u{9b}\t\n";
const SPECIAL_TEXT_ESCAPED: &str = "<b>\"集群\"\u{3000}\\u{1b}[2J\\u{9b}\\t\\n";

/// A local cluster of two nodes.
struct Cluster {
    process: Child,
    config_dir: PathBuf,
}

impl Cluster {
    fn start() -> Self {
        let mut process =
            spinnery(["local", "--nodes", "2"]).stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut line).unwrap();
        Cluster { process, config_dir: line.split('\'').nth(1).unwrap().into() }
    }

    fn command(&self, args: &str) -> Command {
        let mut command = spinnery([]);
        command.env("HADOOP_CONF_DIR", &self.config_dir).args(args.split(' '));
        command
    }

    fn text(&self, args: &str) -> String {
        let output = CommandOutput::of(&mut self.command(args));
        assert_eq!(output.code, Some(0), "{args}: {output:?}");
        output.stdout
    }

    fn json(&self, args: &str) -> Value {
        let text = self.text(&format!("{args} --json"));
        assert!(!text.contains(['\x1b', '\u{9b}']), "{text}");
        serde_json::from_str(&text).unwrap()
    }

    fn only_application(&self) -> String {
        self.json("application -list -appStates ALL")[0]["id"].as_str().unwrap().to_owned()
    }

    fn client(&self) -> Client {
        let settings = ClientSettings::load(&Site::load(&self.config_dir)).settings;
        Client::new(&settings.resource_managers[0].client, Login::User("alice".into()))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.process), Signal::TERM);
        let _ = self.process.wait();
    }
}

#[tokio::test]
async fn users_text_is_escaped_and_json_keeps_all_of_it() {
    let cluster = Cluster::start();
    let mut client = cluster.client();
    let application =
        client.call(&wire::GetNewApplicationRequest::new()).await.unwrap().application_id;
    let id = application.decode().to_string();
    let submission = field(wire::ApplicationSubmissionContext {
        application_id: application.clone(),
        application_name: Some(SPECIAL_TEXT.into()),
        application_type: Some("\x1b]0;x\x07".into()),
        application_tags: vec!["<i>'&".into()],
        unmanaged_am: Some(true),
        ..Default::default()
    });
    client
        .call(&wire::SubmitApplicationRequest {
            application_submission_context: submission,
            ..Default::default()
        })
        .await
        .unwrap();
    while cluster.json(&format!("application -status {id}"))["state"] != "ACCEPTED" {}

    for args in ["application -list", &format!("application -status {id}"), "top -n 1"] {
        let text = cluster.text(args);
        assert!(text.contains(SPECIAL_TEXT_ESCAPED) && !text.contains(['\x1b', '\x07']), "{text}");
    }
    assert_eq!(cluster.json("top")["apps"][0]["name"], SPECIAL_TEXT);
    assert_eq!(cluster.json("top")["nodes"]["active"], 2);
    assert_eq!(cluster.json("node -list").as_array().unwrap().len(), 2);
    assert_eq!(cluster.json("queue -list all")[0]["queuePath"], "root.default");
    assert_eq!(cluster.json(&format!("applicationattempt -list {id}"))[0]["amHost"], "N/A");

    let diagnostics = Some(format!("{SPECIAL_TEXT}end"));
    client
        .call(&wire::KillApplicationRequest {
            application_id: application,
            diagnostics,
            ..Default::default()
        })
        .await
        .unwrap();
    assert!(cluster.text(&format!("app -status {id}")).contains("\\u{1b}[2J\\u{9b}\t\nend"));
    let report = cluster.json(&format!("app -status {id}"));
    assert!(report["diagnostics"].as_str().unwrap().contains(SPECIAL_TEXT), "{report}");
    assert_eq!(report["applicationTags"][0], "<i>'&");
    assert_eq!(cluster.json(&format!("app -kill {id}"))[0]["result"], "ALREADY_FINISHED");

    let unknown = CommandOutput::of(&mut cluster.command("app -status application_1_1 --json"));
    assert_eq!((unknown.code, &*unknown.stdout), (Some(255), ""), "{unknown:?}");
}

#[test]
fn logs_are_followed_and_found_on_the_nodes_afterwards() {
    let cluster = Cluster::start();
    let directory = tempfile::tempdir().unwrap();
    let gate = directory.path().join("gate");
    let script = "echo first; until [ -e \"$0\" ]; do sleep 0.05; done; seq 100000";
    let mut job = cluster.command("run -- sh -c");
    let mut job = job.arg(script).arg(&gate).stdout(Stdio::piped()).spawn().unwrap();
    let mut printed = BufReader::new(job.stdout.take().unwrap());
    let mut expected = String::new();
    printed.read_line(&mut expected).unwrap();

    let id = cluster.only_application();
    let attempt = cluster.json(&format!("applicationattempt -list {id}"))[0]["id"].take();
    let container = cluster.json(&format!("container -list {}", attempt.as_str().unwrap()));
    let container = container[0]["id"].as_str().unwrap();
    let stdout = format!("logs -containerId {container} -log_files stdout");
    let mut follower =
        cluster.command(&format!("{stdout} -f")).stdout(Stdio::piped()).spawn().unwrap();
    let mut follower_output = BufReader::new(follower.stdout.take().unwrap());
    let mut followed = String::new();
    follower_output.read_line(&mut followed).unwrap();
    assert_eq!(followed, "first\n");
    fs::write(gate, "").unwrap();
    follower_output.read_to_string(&mut followed).unwrap();
    printed.read_to_string(&mut expected).unwrap();
    assert!(follower.wait().unwrap().success() && job.wait().unwrap().success());
    assert!(followed == expected && followed.ends_with("\n100000\n"));

    assert!(cluster.text(&format!("logs -applicationId {id}")).contains(&expected));
    let last = cluster.json(&format!("{stdout} -size -7"));
    assert_eq!(
        (&last["text"], &last["offset"]),
        (&"100000\n".into(), &(expected.len() - 7).into())
    );

    for args in [&*stdout, "application -list", "node -list --json", "top", "logs -help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = CommandOutput::of(cluster.command(args).stdout(writer));
        assert_eq!((output.code, &*output.stderr), (Some(0), ""), "{args}");
    }
}

#[test]
fn an_upload_that_cannot_be_read_is_named_with_the_cause() {
    let site = tempfile::tempdir().unwrap();
    let directory = site.path().join("bob/bucket-logs-ifile/0001/application_1_0001");
    fs::create_dir_all(&directory).unwrap();
    fs::write(directory.join("worker7_8041"), "in Hadoop's indexed format, or in none at all")
        .unwrap();
    let root = format!("-Dyarn.nodemanager.remote-app-log-dir={}", site.path().display());
    let formats = site.path().join("formats.xml");
    let keys = [
        ("yarn.log-aggregation.file-formats", "IFile,TFile"),
        ("yarn.resourcemanager.connect.max-wait.ms", "0"),
    ];
    fs::write(&formats, spinnery_conf::to_xml(keys)).unwrap();
    let mut command = spinnery(["logs", "-applicationId", "application_1_0001", &root]);
    command.args(["-jt", "127.0.0.1:0", "-conf"]).arg(formats).arg("--config").arg(site.path());
    let CommandOutput { code, stderr, .. } = CommandOutput::of(&mut command);
    assert_eq!(code, Some(255), "{stderr}");
    assert!(
        stderr.contains("worker7_8041: it is cut short, or in a format other than"),
        "{stderr}"
    );
    assert!(stderr.contains("cannot reach the ResourceManager at 127.0.0.1:0"), "{stderr}");
}

#[test]
fn help_errors_and_completions_spell_flags_as_hadoop_does() {
    for args in [["application", "-help"], ["help", "app"]] {
        let help = CommandOutput::of(&mut spinnery(args)).stdout;
        assert!(help.contains(" -appStates <") && help.contains("Examples:"), "{help}");
        assert!(help.contains(" --json") && !help.contains("--app"), "{help}");
    }
    let usage_error =
        CommandOutput::of(&mut spinnery(["application", "-list", "-appState", "NEW"]));
    assert!(usage_error.stderr.contains("'-appStates'"), "{usage_error:?}");
    assert!(
        CommandOutput::of(&mut spinnery(["version"])).stdout.starts_with("Hadoop 3.5.0\nSpinnery ")
    );

    let script = CommandOutput::of(&mut spinnery(["completions", "bash", "--name", "yarn"])).stdout;
    let complete = r#"eval "$(cat)"; COMP_WORDS=(yarn rmadmin -refreshQ); COMP_CWORD=2
        _yarn yarn -refreshQ rmadmin; echo "${COMPREPLY[@]}""#;
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, script).unwrap();
    let completed = CommandOutput::of(
        Command::new("bash").args(["-c", complete]).stdin(file.reopen().unwrap()),
    );
    assert_eq!(completed.stdout, "-refreshQueues\n", "{completed:?}");
    assert!(
        CommandOutput::of(&mut spinnery(["completions", "fish"])).stdout.contains(" -o appStates ")
    );
}
