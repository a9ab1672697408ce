//! Predicates over the rest of a site's configuration, which decide whether a switch would take
//! effect under Apache YARN, and whether ignoring it would be dangerous.

use crate::Site;
use crate::node::executor;
use crate::queues::cluster::SCHEDULER;
use crate::resourcemanager::{ACLS_ENABLED, ADMIN_ACL};
use crate::values::{list, trim};

/// The key's expanded value or its default, in lower case.
fn value(site: &Site, key: &str) -> String {
    site.expand(&site.look_up(key).unwrap_or_default()).unwrap_or_default().to_lowercase()
}

fn is_true(site: &Site, key: &str) -> bool {
    trim(&value(site, key)) == "true"
}

/// Apache's default executor ignores runtimes, and whatever needs cgroups.
pub fn has_linux_executor(site: &Site) -> bool {
    value(site, executor::CLASS.name).contains("linuxcontainerexecutor")
}

pub fn has_capacity_scheduler(site: &Site) -> bool {
    value(site, SCHEDULER.name).contains("capacityscheduler")
}

pub fn has_node_labels(site: &Site) -> bool {
    is_true(site, "yarn.node-labels.enabled")
}

pub fn has_labels_from_nodes(site: &Site) -> bool {
    has_node_labels(site)
        && trim(&value(site, "yarn.node-labels.configuration-type")) == "distributed"
}

pub fn has_preemption(site: &Site) -> bool {
    is_true(site, "yarn.resourcemanager.scheduler.monitor.enable")
        || is_true(site, "yarn.scheduler.fair.preemption")
}

pub fn aggregates_logs(site: &Site) -> bool {
    is_true(site, crate::resourcemanager::AGGREGATES_LOGS.name)
}

pub fn has_acls(site: &Site) -> bool {
    is_true(site, ACLS_ENABLED.name)
}

/// Whether a user's groups decide what that user may do. The administrators' list and the rules for
/// proxy users hold even without `yarn.acl.enable`.
pub fn grants_rights_to_groups(site: &Site) -> bool {
    let names_groups = |groups: &str| list(groups).any(|group| group != "*");
    let admins = value(site, ADMIN_ACL.name);
    let rules = ["hadoop.proxyuser.", "yarn.resourcemanager.proxyuser."];
    let mut rules = rules.into_iter().flat_map(|prefix| site.properties.starting_with(prefix));
    has_acls(site)
        || admins
            .split_once(' ')
            .is_some_and(|(users, groups)| users != "*" && names_groups(groups))
        || rules
            .any(|rule| rule.name.ends_with(".groups") && names_groups(&value(site, &rule.name)))
}

/// Whether a URL in lower case is on a file system that Spinnery cannot reach.
pub fn is_on_other_file_system(url: &str) -> bool {
    let scheme = url.split_once(":/").map(|(scheme, _)| scheme);
    scheme.is_some_and(|scheme| !["file", "hdfs", "viewfs"].contains(&scheme))
}

/// Whether the class is none of Hadoop's group mappings that Spinnery implements.
pub fn is_other_group_mapping(class: &str) -> bool {
    let others = ["ldap", "rulebasedldap", "composite", "null"];
    !class.strip_prefix("org.apache.hadoop.security.").is_some_and(|name| {
        name.contains("basedunixgroups")
            || name.strip_suffix("groupsmapping").is_some_and(|kind| others.contains(&kind))
    })
}

pub fn is_other_sasl_resolver(class: &str) -> bool {
    !["", "org.apache.hadoop.security.saslpropertiesresolver"].contains(&class)
}

pub fn has_third_party_class(classes: &str) -> bool {
    list(classes).any(|class| !class.starts_with("org.apache.hadoop."))
}
