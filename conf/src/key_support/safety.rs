//! The keys that ask for protections which Spinnery lacks.
//!
//! [`super::unsupported`] declares which of their values stop a daemon.

use crate::Reader;
use crate::keys::keys;
use crate::values::{Flag, Text};

keys! {
    "Protections that stop a daemon from starting", read by "both daemons";
    IMPERSONATION: Text = "hadoop.security.impersonation.provider.class",
        "Must be Hadoop's `DefaultImpersonationProvider`, if set.";
    AUTHORIZER: Text = "yarn.authorization-provider",
        "Must be Hadoop's `ConfiguredYarnAuthorizer`, if set.";
    NODE_ADDRESS_CHECK: Flag = "yarn.resourcemanager.resource-tracker.nm.ip-hostname-check" or "false",
        "Must be false: a NodeManager's IP address is not checked against its host name.";
    DEFAULT_RUNTIME: Text = "yarn.nodemanager.runtime.linux.type",
        "Must be `default`, if set: there is no Docker or runC.";
    SANDBOX: Text = "yarn.nodemanager.runtime.linux.sandbox-mode" or "disabled",
        "Must be `disabled`: there is no Java sandbox.";
}

pub(super) fn check(reader: &mut Reader) {
    // Reading the key reports a misspelt `true`, which would otherwise go unnoticed.
    reader.get(&NODE_ADDRESS_CHECK);
}
