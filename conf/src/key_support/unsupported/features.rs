//! The table of unsupported features. Remove a feature's entry when it becomes supported.

use super::IsOn::{
    Changed, Containing, Matching, OtherThan, Rejected, RejectedClass, RejectedWithError, True,
};
use super::conditions::{
    aggregates_logs, grants_rights_to_groups, has_acls, has_capacity_scheduler,
    has_labels_from_nodes, has_linux_executor, has_node_labels, has_preemption,
    has_third_party_class, is_on_other_file_system, is_other_group_mapping, is_other_sasl_resolver,
};
use super::{Feature, switch};
use crate::Daemon;

const ALL: &[Daemon] = &Daemon::ALL;
const RESOURCE_MANAGER: &[Daemon] = &[Daemon::ResourceManager];
const NODE_MANAGER: &[Daemon] = &[Daemon::NodeManager];
const BOTH: &[Daemon] = &[Daemon::ResourceManager, Daemon::NodeManager];

/// The features that Spinnery lacks. A key that two features name belongs to the first.
pub const FEATURES: &[Feature] = &[
    Feature {
        name: "timeline-service",
        title: "The timeline service",
        consequence: "the daemons publish no history to it; jobs can still write to your own server",
        switches: &[
            switch("yarn.timeline-service.enabled", True),
            switch("yarn.nodemanager.aux-services", Containing("timeline_collector")),
        ],
        settings: &[
            "yarn.*system-metrics-publisher.*",
            "yarn.nodemanager.collector-service.*",
            "yarn.nodemanager.emit-container-events",
            "yarn.timeline-service.*",
        ],
    },
    Feature {
        name: "web-authentication",
        title: "Web authentication in Java",
        consequence: "the web ports have simple authentication and SPNEGO, and no filter in Java runs",
        switches: &[
            switch("hadoop.http.authentication.type", RejectedWithError),
            switch("hadoop.http.filter.initializers", Matching(has_third_party_class)).stops(
                ALL,
                "whoever the site's own filter keeps out would get in; set the key in \
                 yarn-site.xml to org.apache.hadoop.http.lib.StaticUserWebFilter to go without",
            ),
        ],
        settings: &["hadoop.http.authentication.*"],
    },
    Feature {
        name: "authorization-plugins",
        title: "Authorization in Java, such as Ranger's",
        consequence: "only the access lists and proxy-user rules in the site's files count",
        switches: &[
            switch(
                "yarn.authorization-provider",
                OtherThan("org.apache.hadoop.yarn.security.ConfiguredYarnAuthorizer"),
            )
            .stops(ALL, "a Java class cannot authorize access here; remove the key to go without"),
            switch(
                "hadoop.security.impersonation.provider.class",
                OtherThan("org.apache.hadoop.security.authorize.DefaultImpersonationProvider"),
            )
            .stops(
                ALL,
                "a Java class cannot authorize proxy users here; remove the key to go without",
            ),
        ],
        settings: &[],
    },
    Feature {
        name: "node-address-check",
        title: "The check of nodes' addresses",
        consequence: "a node may register under any host name",
        switches: &[switch("yarn.resourcemanager.resource-tracker.nm.ip-hostname-check", True)
            .stops(
                RESOURCE_MANAGER,
                "a node's address is not checked against its name; set false to go without",
            )],
        settings: &[],
    },
    Feature {
        name: "group-mapping",
        title: "Groups from a Java class",
        consequence: "a user's groups are those that the host knows, for instance through SSSD",
        switches: &[switch("hadoop.security.group.mapping", Matching(is_other_group_mapping))
            .stops_if(
                grants_rights_to_groups,
                BOTH,
                "rights that the site gives to groups would go to the host's groups of the same \
                 names. Make the groups known to each host, with SSSD for instance, and set the \
                 key in yarn-site.xml to org.apache.hadoop.security.ShellBasedUnixGroupsMapping",
            )],
        settings: &[],
    },
    Feature {
        name: "token-algorithms",
        title: "Other algorithms for tokens",
        consequence: "tokens are signed with HMAC-SHA1, as by default",
        switches: &[
            switch("hadoop.security.secret-manager.key-generator.algorithm", OtherThan("HmacSHA1")),
            switch("hadoop.security.secret-manager.key-length", OtherThan("64")),
        ],
        settings: &["hadoop.security.secret-manager.*"],
    },
    Feature {
        name: "docker",
        title: "Docker and runC",
        consequence: "a container that asks for one fails, and never runs on the bare host",
        switches: &[
            switch("yarn.nodemanager.runtime.linux.type", OtherThan("default")).stops(
                NODE_MANAGER,
                "containers would run on the bare host; set default to go without",
            ),
            switch(
                "yarn.nodemanager.runtime.linux.allowed-runtimes",
                Matching(|runtimes| runtimes.contains("docker") || runtimes.contains("runc")),
            )
            .only_if(has_linux_executor),
            switch("yarn.nodemanager.container-executor.class", Containing("docker")),
            // These are in container-executor.cfg.
            switch("docker.module.enabled", Rejected),
            switch("runc.module.enabled", Rejected),
            switch("feature.docker.enabled", Rejected),
            switch("feature.runc.enabled", Rejected),
        ],
        settings: &[
            "yarn.nodemanager.runtime.linux.*.class",
            "yarn.nodemanager.runtime.linux.docker.*",
            "yarn.nodemanager.runtime.linux.runc.*",
        ],
    },
    Feature {
        name: "java-sandbox",
        title: "The Java sandbox",
        consequence: "no security policy is put on containers' JVMs",
        switches: &[switch("yarn.nodemanager.runtime.linux.sandbox-mode", OtherThan("disabled"))
            .stops(
                NODE_MANAGER,
                "containers would run without a sandbox; set disabled to go without",
            )],
        settings: &["yarn.nodemanager.runtime.linux.sandbox-mode.*"],
    },
    Feature {
        name: "devices",
        title: "GPU and FPGA plugins",
        consequence: "devices are neither discovered nor isolated; count them with \
                      yarn.nodemanager.resource-type.NAME",
        switches: &[
            switch("yarn.nodemanager.resource-plugins", Changed),
            switch("yarn.nodemanager.pluggable-device-framework.enabled", True),
            // These are in container-executor.cfg.
            switch("gpu.module.enabled", Rejected),
            switch("fpga.module.enabled", Rejected),
            switch("devices.module.enabled", Rejected),
        ],
        settings: &[
            "yarn.nodemanager.pluggable-device-framework.*",
            "yarn.nodemanager.resource-plugins.*",
        ],
    },
    Feature {
        name: "resource-handlers",
        title: "Limits on disks and networks, NUMA placement and elastic memory",
        consequence: "cgroups limit only each container's CPU and memory, and these keys are ignored",
        switches: &[
            switch("yarn.nodemanager.elastic-memory-control.enabled", True),
            switch("yarn.nodemanager.network-tagging-handler.enabled", True)
                .only_if(has_linux_executor),
            switch("yarn.nodemanager.numa-awareness.enabled", True),
            switch("yarn.nodemanager.resource.disk.enabled", True).only_if(has_linux_executor),
            switch("yarn.nodemanager.resource.network.enabled", True).only_if(has_linux_executor),
        ],
        settings: &[
            "yarn.nodemanager.elastic-memory-control.*",
            "yarn.nodemanager.network-tagging.*",
            "yarn.nodemanager.numa-awareness.*",
            "yarn.nodemanager.resource.network.*",
        ],
    },
    Feature {
        name: "file-systems",
        title: "Object stores and other file systems",
        consequence: "containers' files and logs can be only on file:, hdfs: and viewfs:, so a job \
                      whose files are staged elsewhere fails",
        switches: &[
            switch("fs.defaultFS", Matching(is_on_other_file_system)),
            switch("yarn.nodemanager.remote-app-log-dir", Matching(is_on_other_file_system))
                .only_if(aggregates_logs),
            switch("yarn.log-aggregation.*.remote-app-log-dir", Rejected),
            switch("fs.viewfs.mounttable.*", Rejected),
        ],
        settings: &[],
    },
    Feature {
        name: "sasl-resolvers",
        title: "Protection that depends on the peer's address",
        consequence: "every connection may choose among the same protections",
        switches: &[
            switch(
                "hadoop.security.saslproperties.resolver.class",
                Matching(is_other_sasl_resolver),
            )
            .stops(
                ALL,
                "some connections would be less protected than the class requires; \
                     remove the key, and set hadoop.rpc.protection to the \
                     strongest that you need",
            ),
            switch(
                "dfs.data.transfer.saslproperties.resolver.class",
                Matching(is_other_sasl_resolver),
            )
            .stops(
                NODE_MANAGER,
                "some transfers would be less protected than the class requires; \
                     remove the key, and set dfs.data.transfer.protection to the \
                     strongest that you need",
            ),
        ],
        settings: &[],
    },
    Feature {
        name: "zookeeper-root-acl",
        title: "An ACL of its own for the store's root in ZooKeeper",
        consequence: "hadoop.zk.acl alone guards the store's nodes",
        switches: &[switch("yarn.resourcemanager.zk-state-store.root-node.acl", Changed)],
        settings: &["hadoop.zk.*", "yarn.resourcemanager.zk-*"],
    },
    Feature {
        name: "trusted-channels",
        title: "Trusted channels to DataNodes",
        consequence: "where HDFS encrypts transfers, all are encrypted, and fail with a DataNode \
                      that trusts this host",
        switches: &[switch("dfs.trustedchannel.resolver.class", Changed)],
        settings: &[],
    },
    Feature {
        name: "indexed-logs",
        title: "IFile and LZO logs",
        consequence: "logs are aggregated only as TFile, plain or with gz",
        switches: &[
            switch("yarn.log-aggregation.file-formats", Rejected),
            switch("yarn.nodemanager.log-aggregation.compression-type", Containing("lzo"))
                .only_if(aggregates_logs),
        ],
        settings: &[],
    },
    Feature {
        name: "scheduler-configuration-store",
        title: "The scheduler's configuration store",
        consequence: "queues are read from their files alone, and cannot be changed over REST",
        switches: &[
            // The in-memory store starts from the file each time, so ignoring it is safe.
            switch("yarn.scheduler.configuration.store.class", Matching(|store| store == "memory"))
                .only_if(has_capacity_scheduler),
            switch(
                "yarn.scheduler.configuration.store.class",
                Matching(|store| store != "file" && store != "memory"),
            )
            .only_if(has_capacity_scheduler)
            .stops(
                RESOURCE_MANAGER,
                "the queues and access lists in the store would give way to those in an outdated \
                 file. Save the yarn.scheduler.capacity keys of Apache YARN's \
                 /ws/v1/cluster/scheduler-conf as capacity-scheduler.xml, and set this to file",
            ),
        ],
        settings: &["yarn.scheduler.configuration.*"],
    },
    Feature {
        name: "configuration-provider",
        title: "Configuration on a shared file system",
        consequence: "only the local configuration directory is read",
        switches: &[switch("yarn.resourcemanager.configuration.provider-class", Changed).stops(
            RESOURCE_MANAGER,
            "the queues, access lists and node lists kept there would not hold. Copy those files \
             to each ResourceManager's directory, and remove this key",
        )],
        settings: &["yarn.resourcemanager.configuration.*"],
    },
    Feature {
        name: "distributed-node-labels",
        title: "Node labels from nodes or a provider",
        consequence: "a node has only the label that rmadmin -replaceLabelsOnNode gives it",
        switches: &[
            switch("yarn.node-labels.configuration-type", OtherThan("centralized"))
                .only_if(has_node_labels)
                .stops_if(
                    has_acls,
                    BOTH,
                    "nodes that a label reserves for some queues would be open to all. Set this \
                     to centralized, and label them with rmadmin -replaceLabelsOnNode",
                ),
            switch("yarn.nodemanager.node-labels.provider", Changed).only_if(has_labels_from_nodes),
        ],
        settings: &["yarn.nodemanager.node-labels.*", "yarn.resourcemanager.node-labels.provider*"],
    },
    Feature {
        name: "placement-constraints",
        title: "Placement constraints and node attributes",
        consequence: "a request that has constraints is refused",
        switches: &[
            switch("yarn.resourcemanager.placement-constraints.handler", Changed),
            switch("yarn.nodemanager.node-attributes.provider", Changed),
        ],
        settings: &["yarn.*node-attribute*", "yarn.resourcemanager.placement-constraints.*"],
    },
    Feature {
        name: "preemption-options",
        title: "Preemption's further options",
        consequence: "preemption follows its main settings alone",
        switches: &[
            switch("yarn.resourcemanager.monitor.capacity.preemption.*", True)
                .only_if(has_preemption),
            switch("yarn.scheduler.capacity.lazy-preemption-enabled", True).only_if(has_preemption),
            switch("yarn.scheduler.capacity.ordering-policy.priority-utilization.*", True)
                .only_if(has_preemption),
            switch("yarn.scheduler.fair.am.preemption*", OtherThan("true")).only_if(has_preemption),
        ],
        settings: &[],
    },
    Feature {
        name: "container-pausing",
        title: "Pausing opportunistic containers",
        consequence: "they are ended, and not paused, to make room for guaranteed ones",
        switches: &[switch(
            "yarn.nodemanager.opportunistic-containers-use-pause-for-preemption",
            True,
        )],
        settings: &[],
    },
    Feature {
        name: "reservations",
        title: "The reservation system",
        consequence: "resources cannot be reserved in advance",
        switches: &[switch("yarn.resourcemanager.reservation-system.enable", True)],
        settings: &[
            "yarn.acl.reservation-enable",
            "yarn.resourcemanager.reservation-system.*",
            "yarn.scheduler.capacity.*.acl_*_reservations",
            "yarn.scheduler.capacity.*.average-capacity",
            "yarn.scheduler.capacity.*.instantaneous-max-capacity",
            "yarn.scheduler.capacity.*.reservation-*",
            "yarn.scheduler.capacity.*.show-reservations-as-queues",
        ],
    },
    Feature {
        name: "resource-profiles",
        title: "Resource profiles",
        consequence: "a request must name its resources itself",
        switches: &[switch("yarn.resourcemanager.resource-profiles.enabled", True)],
        settings: &["yarn.resourcemanager.resource-profiles.*"],
    },
    Feature {
        name: "federation",
        title: "Federation",
        consequence: "the cluster stands alone",
        switches: &[
            switch("yarn.federation.enabled", True),
            switch("yarn.nodemanager.amrmproxy.enabled", True),
        ],
        settings: &[
            "yarn.federation.*",
            "yarn.nodemanager.amrmproxy.*",
            "yarn.nodemanager.least-load-policy-selector.*",
        ],
    },
    Feature {
        name: "shared-cache",
        title: "The shared cache",
        consequence: "nodes upload nothing to it",
        switches: &[switch("yarn.sharedcache.enabled", True)],
        settings: &["yarn.sharedcache.*"],
    },
    Feature {
        name: "service-manifest",
        title: "The manifest of auxiliary services",
        consequence: "no manifest is read; name the services in yarn.nodemanager.aux-services",
        switches: &[switch("yarn.nodemanager.aux-services.manifest.enabled", True)],
        settings: &["yarn.nodemanager.aux-services.manifest*"],
    },
    Feature {
        name: "curator-election",
        title: "Curator's leader election",
        consequence: "ResourceManagers hold only Hadoop's default election",
        switches: &[switch("yarn.resourcemanager.ha.curator-leader-elector.enabled", Rejected)],
        settings: &[],
    },
    Feature {
        name: "java-plugins",
        title: "Schedulers, policies and rack mappings in Java",
        consequence: "only those that Spinnery has built in can be named",
        switches: &[
            switch("net.topology.node.switch.mapping.impl", RejectedClass),
            switch("yarn.nodemanager.container-executor.class", RejectedClass),
            switch(
                "yarn.nodemanager.linux-container-executor.resources-handler.class",
                RejectedClass,
            ),
            switch("yarn.nodemanager.log-aggregation.policy.class", RejectedClass),
            switch("yarn.resourcemanager.scheduler.class", RejectedClass),
            switch("yarn.resourcemanager.scheduler.monitor.policies", RejectedClass),
            switch("yarn.scheduler.capacity.*.ordering-policy", RejectedClass),
            switch("yarn.scheduler.capacity.resource-calculator", RejectedClass),
            switch("yarn.scheduler.queue-placement-rules", RejectedClass),
        ],
        settings: &[],
    },
    Feature {
        name: "metrics-sinks",
        title: "Sinks in hadoop-metrics2.properties",
        consequence: "no metrics are sent anywhere; collect them from /prom or /jmx",
        switches: &[
            switch("resourcemanager.sink.*", Rejected),
            switch("nodemanager.sink.*", Rejected),
        ],
        settings: &["nodemanager.sink.*", "resourcemanager.sink.*"],
    },
    Feature {
        name: "web-ui",
        title: "UI2 and the services API",
        consequence: "they are not served; Spinnery's own pages are at /cluster",
        switches: &[
            switch("yarn.webapp.ui2.enable", True),
            switch("yarn.webapp.api-service.enable", True),
            switch("yarn.webapp.scheduler-ui.enable", True),
        ],
        settings: &["yarn.webapp.ui2.*", "yarn.webapp.scheduler-ui.*"],
    },
    Feature {
        name: "web-options",
        title: "Cross-origin access to the web ports",
        consequence: "pages from other sites cannot call REST, and the web ports have no such options",
        switches: &[
            switch("yarn.resourcemanager.webapp.cross-origin.enabled", True),
            switch("yarn.nodemanager.webapp.cross-origin.enabled", True),
            switch("hadoop.http.filter.initializers", Containing("crossorigin")),
        ],
        settings: &["hadoop.http.*", "yarn.*webapp.*"],
    },
];
