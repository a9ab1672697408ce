//! Hadoop's deprecated keys. A deprecated key and its replacement share one value.

/// Renames in Hadoop's core and in HDFS, after which only the new name is shown.
const CORE: [(&str, &str); 11] = [
    ("dfs.block.size", "dfs.blocksize"),
    ("dfs.federation.nameservices", "dfs.nameservices"),
    ("dfs.socket.timeout", "dfs.client.socket-timeout"),
    ("dfs.df.interval", "fs.df.interval"),
    ("dfs.umaskmode", "fs.permissions.umask-mode"),
    ("dfs.nfs.exports.allowed.hosts", "nfs.exports.allowed.hosts"),
    ("fs.default.name", "fs.defaultFS"),
    ("hadoop.configured.node.mapping", "net.topology.configured.node.mapping"),
    ("topology.node.switch.mapping.impl", "net.topology.node.switch.mapping.impl"),
    ("topology.script.file.name", "net.topology.script.file.name"),
    ("topology.script.number.args", "net.topology.script.number.args"),
];

/// YARN's renames. Either name is shown as the site wrote it.
const YARN: [(&str, &str); 7] = [
    ("yarn.resourcemanager.zk-acl", "hadoop.zk.acl"),
    ("yarn.resourcemanager.zk-auth", "hadoop.zk.auth"),
    ("yarn.resourcemanager.zk-num-retries", "hadoop.zk.num-retries"),
    ("yarn.resourcemanager.zk-retry-interval-ms", "hadoop.zk.retry-interval-ms"),
    ("yarn.resourcemanager.zk-timeout-ms", "hadoop.zk.timeout-ms"),
    (
        "yarn.resourcemanager.system-metrics-publisher.enabled",
        "yarn.system-metrics-publisher.enabled",
    ),
    ("yarn.resourcemanager.display.per-user-apps", "yarn.webapp.filter-entity-list-by-user"),
];

fn renamed<'a>(renames: &[(&str, &'a str)], name: &'a str) -> &'a str {
    renames.iter().find(|(old, _)| *old == name).map_or(name, |(_, new)| new)
}

/// The name under which a key is listed.
pub fn shown_name(name: &str) -> &str {
    renamed(&CORE, name)
}

/// The name under which a key's value is stored, whichever of its names is given.
pub fn current_name(name: &str) -> &str {
    renamed(&YARN, shown_name(name))
}
