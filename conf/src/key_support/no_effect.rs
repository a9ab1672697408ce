//! The keys of Apache YARN that make no difference here, and so cause no warning. A key that a
//! daemon honours is never looked up in this table.

use crate::keys::pattern;

/// Keys that have no effect for one common reason.
pub struct Group {
    /// Key names or patterns.
    pub keys: &'static [&'static str],
    /// The reason, as docs/keys.md gives it.
    pub about: &'static str,
}

/// Whether the key is known to have no effect.
pub fn has(name: &str) -> bool {
    GROUPS.iter().flat_map(|group| group.keys).any(|keys| pattern::matches(keys, name))
}

const fn no_effect(about: &'static str, keys: &'static [&'static str]) -> Group {
    Group { keys, about }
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
        "opportunistic containers are granted only where there is room, so no queues build up on nodes",
        &[
            "yarn.resourcemanager.nm-container-queuing.*",
            "yarn.resourcemanager.opportunistic.max.container-allocation.per.am.heartbeat",
        ],
    ),
    no_effect(
        "these tune Apache YARN's own metrics, stores and ZooKeeper client",
        &[
            "hadoop.zk.num-retries",
            "hadoop.zk.retry-interval-ms",
            "yarn.node-labels.fs-store.*",
            "yarn.nodemanager.recovery.compaction-interval-secs",
            "yarn.resourcemanager.delegation.token.remove-scan-interval",
            "yarn.resourcemanager.fs.state-store.*",
            "yarn.resourcemanager.ha.automatic-failover.embedded",
            "yarn.resourcemanager.ha.failover-controller.*",
            "yarn.resourcemanager.leveldb-state-store.*",
            "yarn.resourcemanager.zk-*split-index",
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
];
