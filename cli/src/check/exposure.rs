//! What a Kerberized site leaves open. These are Hadoop's defaults, and so are allowed, but an
//! administrator who turns Kerberos on may believe that it has changed them.

use spinnery_conf::{Hosts, Problem, Reader, ResourceManagerSettings, Site};
use spinnery_security::sasl::{Protection, Protections};

/// Returns a warning for each, at the key that closes it. A site without Kerberos gets none.
pub fn warnings(site: &Site, settings: &ResourceManagerSettings) -> Vec<Problem> {
    if settings.security.kerberos.is_none() {
        return Vec::new();
    }
    let problems_of_files = site.read(|_| ()).problems;
    let mut problems = site.read(|reader| warn(reader, settings)).problems;
    problems.retain(|problem| !problems_of_files.contains(problem));
    problems
}

fn warn(reader: &mut Reader, settings: &ResourceManagerSettings) {
    if settings.security.protections != Protections::only(Protection::Privacy) {
        reader.warn(
            "hadoop.rpc.protection",
            "RPC may go unencrypted, so whoever sees the network can take jobs' tokens and the \
             nodes' keys; set this to privacy",
        );
    }
    if !settings.security.uses_https {
        reader.warn(
            "yarn.http.policy",
            "the web ports are not encrypted, so whoever sees the network can read logs and take \
             users' cookies; set this to HTTPS_ONLY",
        );
    }
    if settings.service_policy.is_none() {
        reader.warn(
            "hadoop.security.authorization",
            "every principal that maps to a user may call the cluster; to choose who may, set \
             this to true and write hadoop-policy.xml",
        );
    }
    if !settings.acls_enabled {
        reader.warn(
            "yarn.acl.enable",
            "every user may read and kill others' applications, and use any queue; set this to true",
        );
    }
    if settings.admin_acl.allows_everyone() {
        reader.warn("yarn.admin.acl", "every user is an administrator; name those who should be");
    }
    for (proxy_user, rule) in &settings.proxy_users {
        let is_anywhere = rule.hosts.iter().any(|hosts| matches!(hosts, Hosts::Any));
        if is_anywhere && rule.may_act_for.allows_everyone() {
            reader.warn(
                &format!("hadoop.proxyuser.{proxy_user}.hosts"),
                "this proxy user may act for anyone from any host, so its keytab opens the whole \
                 cluster; name its hosts",
            );
        }
    }
}
