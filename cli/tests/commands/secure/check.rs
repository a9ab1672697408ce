//! `spinnery check` on a Kerberized site.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::site::{SecureSite, stdout_of};
use crate::support::CommandOutput;

#[test]
fn a_principal_is_shown_with_its_user_and_rule() {
    let site = SecureSite::new();
    let check = |name| site.command("nobody", ["check", "--principal", name]);
    assert_eq!(
        stdout_of(&mut check("alice")),
        "alice@EXAMPLE.COM is the user alice, by the rule DEFAULT\n"
    );
    let mapped: Value = serde_json::from_str(&stdout_of(check("nm/n1").arg("--json"))).unwrap();
    let expected = json!({"principal": "nm/n1@EXAMPLE.COM", "default_realm": "EXAMPLE.COM",
        "user": "yarn", "rule": r"RULE:[2:$1@$0]([rn]m@EXAMPLE\.COM)s/.*/yarn/", "error": null});
    assert_eq!(mapped, expected);

    let unmapped = CommandOutput::of(&mut check("eve@OTHER.ORG"));
    assert!(unmapped.code == Some(1) && unmapped.stdout.contains("RULE:[1:"), "{unmapped:?}");
    let unmapped = CommandOutput::of(check("eve@OTHER.ORG").arg("--json"));
    let reason: Value = serde_json::from_str(&unmapped.stdout).unwrap();
    assert_eq!((unmapped.code, &reason["user"]), (Some(1), &Value::Null));
    assert!(reason["error"].as_str().unwrap().starts_with("No rules applied"));
}

#[test]
fn each_setting_that_leaves_the_cluster_open_gets_a_warning() {
    let mut site = SecureSite::new();
    let warned_keys = |site: &SecureSite| {
        let report = stdout_of(&mut site.command("nobody", ["check", "--json"]));
        let report: Value = serde_json::from_str(&report).unwrap();
        let problems = report["problems"].as_array().unwrap().iter();
        Vec::from_iter(problems.filter_map(|problem| Some(problem["key"].as_str()?.to_owned())))
    };
    let before = BTreeSet::from_iter(warned_keys(&site));
    let openings = [
        ("hadoop.http.authentication.type", "simple"),
        ("hadoop.proxyuser.oozie.hosts", "*"),
        ("hadoop.rpc.protection", "privacy,authentication"),
        ("hadoop.security.authorization", "false"),
        ("yarn.acl.enable", "false"),
        ("yarn.admin.acl", "*"),
        ("yarn.http.policy", "HTTP_ONLY"),
    ];
    site.set(openings);
    site.set([("hadoop.proxyuser.oozie.users", "*")]);
    let after = warned_keys(&site);
    for (key, _) in openings {
        assert!(!before.contains(key), "{key}");
        assert!(after.iter().any(|warned| warned == key), "{key}: {after:?}");
    }
}
