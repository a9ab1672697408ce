//! The commands get and use delegation tokens.

use std::env;
use std::fs;
use std::process::Command;
use std::sync::Arc;

use compat_tests::hdfs::{Hdfs, Topology};
use compat_tests::java::Java;
use serde_json::Value;
use spinnery_conf::to_xml;
use spinnery_protocol::rpc::{Client, KerberosLogin, Login};
use spinnery_protocol::security::{Credentials, token_text};
use spinnery_protocol::wire;
use spinnery_security::kerberos::{Initiator, ServerPrincipal};
use spinnery_security::sasl::{Protection, Protections};
use spinnery_testbed::{cannot_run, wait_until};

use super::site::{SecureSite, assert_refused, stdout_of};
use crate::support::CommandOutput;

const FILE_VARIABLE: &str = "HADOOP_TOKEN_FILE_LOCATION";
/// The address from which a copy of this program is to fetch a token.
const FETCH_VARIABLE: &str = "SPINNERY_TEST_FETCH_FROM";

/// Runs in a process of its own, since the Kerberos library takes its realm from the environment.
fn fetch_token_into_file(address: &str) {
    let login = Login::Kerberos(Arc::new(KerberosLogin {
        initiator: Initiator::from_ticket_cache().unwrap(),
        server: ServerPrincipal::Pattern("rm/*".into()),
        protections: Protections::only(Protection::Privacy),
        proxied_user: None,
    }));
    let request =
        wire::GetDelegationTokenRequest { renewer: Some("yarn".into()), ..Default::default() };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let reply = runtime.block_on(Client::new(address, login).call(&request)).unwrap();
    let mut token = reply.token.unwrap();
    token.set_service(format!("127.0.0.1:1,{address}"));
    let credentials = Credentials { tokens: [("rm".into(), token)].into(), ..Default::default() };
    fs::write(env::var(FILE_VARIABLE).unwrap(), credentials.to_bytes()).unwrap();
}

#[test]
fn a_token_file_replaces_the_ticket() {
    if let Ok(address) = env::var(FETCH_VARIABLE) {
        return fetch_token_into_file(&address);
    }
    let mut site = SecureSite::new();
    let _resource_manager = site.start_resource_manager();
    let _node = site.start_node_manager("alice");
    let file = site.path("tokens");
    let mut fetch = Command::new(env::current_exe().unwrap());
    fetch.args(["--exact", "secure::tokens::a_token_file_replaces_the_ticket"]);
    fetch.envs(site.realm.client_environment()).env(FILE_VARIABLE, &file);
    stdout_of(fetch.env(FETCH_VARIABLE, site.client_address.to_string()));

    // The token wins over bob's ticket, which only reads the job's output from the node.
    stdout_of(site.command("alice", ["run", "true"]).env(FILE_VARIABLE, &file));
    let _ = CommandOutput::of(site.command("bob", ["run", "true"]).env(FILE_VARIABLE, &file));
    let mut list = site.command("nobody", ["application", "-list", "-appStates", "ALL"]);
    let listing = stdout_of(list.env(FILE_VARIABLE, &file));
    assert_eq!(listing.matches("alice").count(), 2, "{listing}");
    let top = stdout_of(site.command("nobody", ["top", "--json"]).env(FILE_VARIABLE, &file));
    assert!(serde_json::from_str::<Value>(&top).unwrap()["startedOn"].is_i64(), "{top}");
    let mut refresh = site.command("nobody", ["rmadmin", "-refreshQueues"]);
    assert_refused(refresh.env(FILE_VARIABLE, &file), "run kinit");

    let mut credentials = Credentials::parse(&fs::read(&file).unwrap()).unwrap();
    let mut nodes = site.command("nobody", ["node", "-list"]);
    let encoded = token_text::encode(&credentials.tokens["rm"]);
    let output = CommandOutput::of(nodes.env("HADOOP_TOKEN", format!("secret!, {encoded}")));
    assert!(output.code == Some(0) && output.stderr.contains("HADOOP_TOKEN has"), "{output:?}");
    assert!(!output.stderr.contains("secret"), "{output:?}");
    assert_refused(nodes.env_remove("HADOOP_TOKEN"), "run kinit");
    for (key, value) in
        [("hadoop.tokens", &*encoded), ("hadoop.token.files", file.to_str().unwrap())]
    {
        site.set([(key, value)]);
        stdout_of(&mut nodes);
        site.set([(key, "")]);
    }

    credentials.tokens.get_mut("rm").unwrap().set_service("127.0.0.1:1".into());
    site.write("tokens", credentials.to_bytes());
    assert_refused(&mut list, "run kinit");
    site.write("tokens", "not a token file");
    assert_refused(&mut list, FILE_VARIABLE);
}

#[test]
fn the_logs_of_a_run_go_to_a_secure_hdfs_and_are_read_from_there() {
    let java = match Java::prepare() {
        Ok(java) => java,
        Err(error) => return cannot_run(&format!("HDFS needs Java and Maven: {error:#}")),
    };
    let mut site = SecureSite::new();
    let hdfs = Hdfs::start_in(Some(&site.realm), Topology::Single, &java, &site.path("")).unwrap();
    let keys = hdfs.client_keys.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    site.write("hdfs-site.xml", to_xml(keys));
    site.set([("fs.defaultFS", &hdfs.url), ("yarn.log-aggregation-enable", "true")]);
    let _resource_manager = site.start_resource_manager();
    let node = site.start_node_manager("alice");

    assert_eq!(stdout_of(&mut site.command("alice", ["run", "echo", "hello"])), "hello\n");
    let listing = stdout_of(&mut site.command("alice", ["app", "-list", "-appStates", "ALL"]));
    let id = listing.split_whitespace().find(|word| word.starts_with("application_")).unwrap();
    wait_until("the logs are aggregated", || {
        let status = stdout_of(&mut site.command("alice", ["app", "-status", id]));
        assert!(!status.contains("FAIL"), "{}", site.log_of("nodemanager"));
        status.contains("Log Aggregation Status : SUCCEEDED")
    });
    drop(node);

    let logs = ["logs", "-applicationId", id];
    assert!(stdout_of(&mut site.command("alice", logs)).contains("\nhello\n"));
    let mut proxy = site.command("oozie", logs);
    for others in [&mut site.command("bob", logs), &mut proxy].map(CommandOutput::of) {
        assert!(others.code == Some(255) && !others.stdout.contains("hello"), "{others:?}");
    }
}
