//! What becomes of the keys that Spinnery does not honour. A declared key is never looked up here.

use crate::keys::pattern;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    NoEffect,
    Unsupported,
}

pub struct Group {
    pub fate: Fate,
    pub keys: &'static [&'static str],
    /// For the manual, and for the warning about an unsupported key.
    pub about: &'static str,
}

/// The first group that has the key.
pub fn group_of(name: &str) -> Option<&'static Group> {
    GROUPS.iter().find(|group| group.keys.iter().any(|keys| pattern::matches(keys, name)))
}

const fn no_effect(about: &'static str, keys: &'static [&'static str]) -> Group {
    Group { fate: Fate::NoEffect, keys, about }
}

const fn unsupported(about: &'static str, keys: &'static [&'static str]) -> Group {
    Group { fate: Fate::Unsupported, keys, about }
}

pub const GROUPS: &[Group] = &[
    no_effect(
        "containers are placed as soon as anything changes, on any node, and not at heartbeats",
        &[
            "yarn.resourcemanager.monitor.capacity.queue-management.monitoring-interval",
            "yarn.scheduler.capacity.*multi-node-*",
            "yarn.scheduler.capacity.per-node-heartbeat.*",
            "yarn.scheduler.capacity.queue.auto.refresh.monitoring-interval",
            "yarn.scheduler.capacity.rack-locality-full-reset",
            "yarn.scheduler.capacity.schedule-asynchronously.*",
            "yarn.scheduler.capacity.skip-allocate-on-nodes-with-reserved-containers",
            "yarn.scheduler.fair.assignmultiple",
            "yarn.scheduler.fair.continuous-scheduling-sleep-ms",
            "yarn.scheduler.fair.dynamic.max.assign",
            "yarn.scheduler.fair.max.assign",
            "yarn.scheduler.fair.waitTimeBeforeNextStarvationCheck",
        ],
    ),
    no_effect(
        "these tune Apache YARN's own metrics, stores and ZooKeeper client",
        &[
            "hadoop.zk.num-retries",
            "hadoop.zk.retry-interval-ms",
            "yarn.node-labels.fs-store.*",
            "yarn.nodemanager.recovery.compaction-interval-secs",
            "yarn.resourcemanager.fs.state-store.*",
            "yarn.resourcemanager.ha.automatic-failover.embedded",
            "yarn.resourcemanager.ha.failover-controller.*",
            "yarn.resourcemanager.leveldb-state-store.*",
            "yarn.resourcemanager.zk-*split-index",
            "yarn.resourcemanager.zk-max-znode-size.bytes",
            "yarn.resourcemanager.zk-num-retries",
            "yarn.resourcemanager.zk-retry-interval-ms",
            "yarn.scheduler.capacity.user-metrics.enable",
        ],
    ),
    no_effect(
        "clients and applications read these from the same files",
        &[
            "yarn.app.container.*",
            "yarn.app.mapreduce.*",
            "yarn.application.*",
            "yarn.client.*",
            "yarn.service.*",
        ],
    ),
    no_effect(
        "they belong to other servers, or to Hadoop's tests",
        &["yarn.federation.gpg.*", "yarn.is.minicluster", "yarn.minicluster.*", "yarn.router.*"],
    ),
    no_effect(
        "they tune Java's threads, event queues, caches and helper processes",
        &[
            "ipc.*",
            "yarn.*.thread-count",
            "yarn.*.pool-size",
            "yarn.apps.cache.*",
            "yarn.dispatcher.*",
            "yarn.ipc.*",
            "yarn.nodemanager.container-localizer.*",
            "yarn.nodemanager.dispatcher.*",
            "yarn.nodemanager.local-cache.max-files-per-directory",
            "yarn.nodemanager.localizer.address",
            "yarn.resourcemanager.node-ip-cache.expiry-interval-secs",
        ],
    ),
    no_effect(
        "they time Hadoop's periodic scans, where Spinnery acts at the deadline",
        &[
            "yarn.resourcemanager.application-timeouts.monitor.interval-ms",
            "yarn.resourcemanager.container.liveness-monitor.interval-ms",
            "yarn.resourcemanager.decommissioning-nodes-watcher.poll-interval-secs",
        ],
    ),
    no_effect(
        "they tune the threads, buffers and caches of Hadoop's shuffle, which the built-in one does without",
        &[
            "mapreduce.shuffle.manage.os.cache",
            "mapreduce.shuffle.mapoutput-info.meta.cache.size",
            "mapreduce.shuffle.max.session-open-files",
            "mapreduce.shuffle.max.threads",
            "mapreduce.shuffle.pathcache.*",
            "mapreduce.shuffle.readahead.bytes",
            "mapreduce.shuffle.transfer*",
        ],
    ),
    no_effect(
        "auxiliary services in Java read these, and are given every key",
        &["mapreduce.shuffle.ssl.*", "spark.*", "tez.shuffle.*"],
    ),
    no_effect("they are for Windows", &["yarn.nodemanager.windows-*"]),
    no_effect(
        "they are for readers of aggregated logs, for Hadoop's own pages, or for formats other than TFile",
        &[
            "yarn.log-aggregation.*",
            "yarn.log.server.web-service.url",
            "yarn.resourcemanager.max-log-aggregation-diagnostics-in-memory",
        ],
    ),
    unsupported(
        "no manifest is read; name the services in yarn.nodemanager.aux-services",
        &["yarn.nodemanager.aux-services.manifest*"],
    ),
    unsupported(
        "ZooKeeper is reached without Kerberos or TLS, and hadoop.zk.acl alone guards its nodes",
        &["hadoop.zk.*", "yarn.resourcemanager.zk-*"],
    ),
    unsupported(
        "nothing is sent to a timeline or history server",
        &["yarn.*system-metrics-publisher.*", "yarn.timeline-service.*"],
    ),
    unsupported(
        "there is no Kerberos, and delegation tokens are neither issued nor renewed",
        &[
            "yarn.*.keytab",
            "yarn.*.principal",
            "yarn.*.spnego-*",
            "yarn.resourcemanager.*delegation*",
            "yarn.resourcemanager.proxy-user-privileges.enabled",
        ],
    ),
    unsupported(
        "the web ports have no filters, cross-origin access or other such options",
        &["hadoop.http.*", "yarn.*webapp.*"],
    ),
    unsupported(
        "containers run as plain processes, and one that asks for Docker or runC fails",
        &["yarn.nodemanager.runtime.linux.*"],
    ),
    unsupported(
        "devices are neither discovered nor isolated; count them with yarn.nodemanager.resource-type.NAME",
        &["yarn.nodemanager.pluggable-device-framework.*", "yarn.nodemanager.resource-plugins*"],
    ),
    unsupported(
        "all containers are guaranteed ones, never opportunistic",
        &[
            "yarn.*.opportunistic*",
            "yarn.nodemanager.distributed-scheduling.*",
            "yarn.resourcemanager.nm-container-queuing.*",
        ],
    ),
    unsupported(
        "the cluster joins no federation",
        &["yarn.federation.*", "yarn.nodemanager.amrmproxy.*"],
    ),
    unsupported(
        "tokens are signed with HMAC-SHA1, as by default",
        &["hadoop.security.secret-manager.*"],
    ),
    unsupported(
        "preemption follows its main settings alone",
        &[
            "yarn.resourcemanager.monitor.capacity.preemption.*",
            "yarn.scheduler.capacity.lazy-preemption-enabled",
            "yarn.scheduler.capacity.ordering-policy.priority-utilization.*",
            "yarn.scheduler.fair.am.preemption*",
        ],
    ),
    unsupported("queues are read from their files alone", &["yarn.scheduler.configuration.*"]),
    unsupported("there is no shared cache", &["yarn.sharedcache.*"]),
    unsupported(
        "resources cannot be booked ahead",
        &[
            "yarn.acl.reservation-enable",
            "yarn.resourcemanager.reservation-system.*",
            "yarn.scheduler.capacity.*.acl_*_reservations",
            "yarn.scheduler.capacity.*.average-capacity",
            "yarn.scheduler.capacity.*.instantaneous-max-capacity",
            "yarn.scheduler.capacity.*.reservation-*",
            "yarn.scheduler.capacity.*.show-reservations-as-queues",
        ],
    ),
    unsupported(
        "there are no placement constraints or node attributes",
        &["yarn.*node-attribute*", "yarn.resourcemanager.placement-constraints.*"],
    ),
];
