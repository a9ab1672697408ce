//! Each refresh applies the keys that are declared for it, and names every other change.

use spinnery_conf::keys::{self, Declaration, PendingKey, Refresh};
use spinnery_conf::{ResourceManagerSettings, Site};

const FAIR: &str = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler";
const SCHEDULER: &str = "yarn.resourcemanager.scheduler.class";
const REFRESHES: [Refresh; 7] = [
    Refresh::Queues,
    Refresh::MaxPriority,
    Refresh::AdminAcls,
    Refresh::ProxyUsers,
    Refresh::Groups,
    Refresh::Nodes,
    Refresh::NodeSizes,
];

fn site(pairs: &[(&str, &str)]) -> Site {
    let usual = [("spinnery.resourcemanager.store.dir", "/var/lib/never-opened")];
    Site::from_pairs(usual.iter().chain(pairs).copied())
}

fn started(pairs: &[(&str, &str)]) -> ResourceManagerSettings {
    ResourceManagerSettings::load(&site(pairs)).accept().unwrap()
}

/// All the settings that a refresh may change.
fn refreshable(settings: &ResourceManagerSettings) -> String {
    let ResourceManagerSettings {
        plan,
        admin_acl,
        proxy_users,
        groups,
        node_lists,
        node_sizes,
        ..
    } = settings;
    format!("{:?}", (plan, admin_acl, proxy_users, groups, node_lists, node_sizes))
}

/// A value other than the default, for the kinds of key that have an obvious one.
fn another_value(key: &Declaration) -> Option<&'static str> {
    Some(match key.kind {
        _ if key.name.contains('<') => return None,
        _ if key.name.ends_with(".node-choice") => "packed",
        "boolean" if key.default == Some("true") => "false",
        "boolean" => "true",
        "integer" if key.name.ends_with("-mb") => "3072",
        "integer" | "milliseconds" | "seconds" => "3",
        "number" => "0.3",
        "access list" | "list" => "ann",
        _ => return None,
    })
}

#[test]
fn a_refresh_applies_exactly_the_keys_that_are_declared_for_it() {
    let mut applied = 0;
    for base in [&[][..], &[(SCHEDULER, FAIR)]] {
        let running = started(base);
        for key in keys::declarations() {
            let Some(value) = another_value(key) else { continue };
            let changed = site(&[base, &[(key.name, value)]].concat());
            let Ok(restarted) = ResourceManagerSettings::load(&changed).accept() else { continue };
            if refreshable(&restarted) == refreshable(&running) {
                continue;
            }
            for refresh in REFRESHES {
                let (next, pending) = running.refreshed(&changed, refresh);
                let is_applied = refresh == key.refresh;
                let expected = if is_applied { &restarted } else { &running };
                assert!(
                    refreshable(&next.settings) == refreshable(expected),
                    "{key:?} {refresh:?}"
                );
                let is_named = pending.iter().any(|found| found.name == key.name);
                assert_eq!(is_named, !is_applied && key.refresh != Refresh::Queues, "{key:?}");
                applied += usize::from(is_applied);
            }
        }
    }
    assert!(applied > 30, "only {applied} changes were tried");
}

#[test]
fn a_key_that_needs_a_restart_is_named_until_it_is_changed_back() {
    let dominant = "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator";
    let memory_only = "org.apache.hadoop.yarn.util.resource.DefaultResourceCalculator";
    for (key, before, after) in [
        ("yarn.acl.enable", "true", "false"),
        ("yarn.acl.enable", "false", "true"),
        ("yarn.scheduler.capacity.resource-calculator", memory_only, dominant),
        ("yarn.nm.liveness-monitor.expiry-interval-ms", "1000", "2000"),
        ("yarn.resourcemanager.admin.address", "127.0.0.1:1", "127.0.0.1:2"),
    ] {
        let mut running = started(&[(key, before)]);
        let plan = running.plan.clone();
        for refresh in REFRESHES {
            let (next, pending) = running.refreshed(&site(&[(key, after)]), refresh);
            assert_eq!(pending, [PendingKey { name: key.into(), needs: Refresh::Restart }]);
            running = next.accept().unwrap();
            assert_eq!(running.plan, plan);
        }
        assert_eq!(running.refreshed(&site(&[(key, before)]), Refresh::Queues).1, []);
    }
}

#[test]
fn writing_out_a_default_or_changing_a_node_managers_key_is_no_change() {
    let same = [("yarn.acl.enable", " false "), ("yarn.nodemanager.resource.memory-mb", "4096")];
    assert_eq!(started(&[]).refreshed(&site(&same), Refresh::Queues).1, []);
}

#[test]
fn an_error_elsewhere_does_not_keep_nodes_from_being_refreshed() {
    let broken = site(&[("yarn.scheduler.maximum-allocation-mb", "much")]);
    let running = started(&[]);
    assert!(running.refreshed(&broken, Refresh::AdminAcls).0.accept().is_err());
    let (_, warnings) = running.refreshed(&broken, Refresh::Nodes).0.with_warnings().unwrap();
    assert!(warnings.iter().any(|found| found.message.contains("would not start again")));
}

#[test]
fn a_takeover_applies_all_but_the_addresses_and_the_store() {
    let changes = [("yarn.acl.enable", "true"), ("yarn.resourcemanager.address", "127.0.0.1:1")];
    let active = started(&[]).after_failover(started(&changes));
    assert!(active.acls_enabled && active.addresses.client.port == 8032);
    let pending = active.refreshed(&site(&changes), Refresh::Queues).1;
    assert_eq!(pending, [PendingKey { name: changes[1].0.into(), needs: Refresh::Restart }]);
}
