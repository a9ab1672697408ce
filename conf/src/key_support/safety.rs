//! The keys that ask for protections which Spinnery lacks, and the rules of hadoop-policy.xml.
//!
//! [`super::unsupported`] declares which of their values stop a daemon.

use std::path::Path;

use crate::files::properties::Properties;
use crate::keys::{keys, pattern};
use crate::values::{Flag, Text, trim};
use crate::{Problem, Reader, xml};

keys! {
    "Protections that stop a daemon from starting", read by "both daemons";
    AUTHENTICATION: Text = "hadoop.security.authentication" or "simple",
        "Must be `simple`: there is no Kerberos.";
    RPC_PROTECTION: Text = "hadoop.rpc.protection" or "authentication",
        "Must include `authentication`: calls are neither signed nor encrypted.";
    SERVICE_AUTHORIZATION: Flag = "hadoop.security.authorization" or "false",
        "May be true only if hadoop-policy.xml leaves YARN's protocols open to everyone.";
    IMPERSONATION: Text = "hadoop.security.impersonation.provider.class",
        "Must be Hadoop's `DefaultImpersonationProvider`, if set.";
    HTTP_POLICY: Text = "yarn.http.policy" or "HTTP_ONLY",
        "`HTTPS_ONLY` is an error and `HTTP_AND_HTTPS` a warning: there is no TLS.";
    APPLICATION_HTTPS: Text = "yarn.resourcemanager.application-https.policy" or "NONE",
        "Must not be `STRICT`: applications get no certificates.";
    AUTHORIZER: Text = "yarn.authorization-provider",
        "Must be Hadoop's `ConfiguredYarnAuthorizer`, if set.";
    NODE_ADDRESS_CHECK: Flag = "yarn.resourcemanager.resource-tracker.nm.ip-hostname-check" or "false",
        "Must be false: a NodeManager's IP address is not checked against its host name.";
    DEFAULT_RUNTIME: Text = "yarn.nodemanager.runtime.linux.type",
        "Must be `default`, if set: there is no Docker or runC.";
    SANDBOX: Text = "yarn.nodemanager.runtime.linux.sandbox-mode" or "disabled",
        "Must be `disabled`: there is no Java sandbox.";
}

const POLICY_FILE: &str = "hadoop-policy.xml";

/// The rules of hadoop-policy.xml that protect YARN's protocols.
const SERVICE_RULES: [&str; 7] = [
    "security.applicationclient.protocol.*",
    "security.applicationmaster.protocol.*",
    "security.containermanagement.protocol.*",
    "security.resourcemanager-administration.protocol.*",
    "security.resourcetracker.protocol.*",
    "security.service.authorization.default.acl*",
    "security.service.authorization.default.hosts*",
];

pub(super) fn check(reader: &mut Reader) {
    // Reading the key reports a misspelt `true`, which would otherwise go unnoticed.
    reader.get(&NODE_ADDRESS_CHECK);
    if reader.get(&SERVICE_AUTHORIZATION) {
        check_service_rules(reader);
    }
}

fn check_service_rules(reader: &mut Reader) {
    let mut rules: Properties = reader.site().properties.clone();
    if let Some(directory) =
        reader.site().directory().filter(|directory| directory.join(POLICY_FILE).exists())
    {
        match xml::read(directory, Path::new(POLICY_FILE)) {
            Ok(root) => rules.add(&root, &mut Vec::new()),
            Err(problem) => reader.report(problem),
        }
    }
    for rule in rules.starting_with("security.") {
        let open = if rule.name.ends_with(".blocked") { "" } else { "*" };
        if trim(&rule.value) != open
            && SERVICE_RULES.iter().any(|family| pattern::matches(family, &rule.name))
        {
            let message = format!(
                "service-level authorization is unsupported, so this rule would not hold; \
                 remove it, or set {} to false",
                SERVICE_AUTHORIZATION.name
            );
            reader.report(Problem::error(&rule.origin, message).about(&rule.name));
        }
    }
}
