//! The features that a site uses and Spinnery lacks, in an administrator's words.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::Problem;
use crate::keys::pattern;
use crate::values::trim;

/// A feature that the site would have to do without.
#[derive(Clone, Debug, Serialize)]
pub struct Missing {
    /// A name for scripts, which never changes.
    pub feature: &'static str,
    #[serde(skip)]
    pub title: &'static str,
    pub consequence: &'static str,
    /// The keys that ask for it.
    pub keys: Vec<String>,
}

struct Feature {
    name: &'static str,
    title: &'static str,
    consequence: &'static str,
    /// A key, and a text in lower case that its value has if it asks for the feature.
    signs: &'static [(&'static str, &'static str)],
}

const ANY: &str = "";

const FEATURES: &[Feature] = &[
    Feature {
        name: "kerberos",
        title: "Kerberos",
        consequence: "callers are not authenticated, and a secure HDFS cannot be reached",
        signs: &[
            ("hadoop.security.authentication", "kerberos"),
            ("yarn.*.principal", ANY),
            ("yarn.*.keytab", ANY),
        ],
    },
    Feature {
        name: "https",
        title: "HTTPS",
        consequence: "the web ports speak only plain HTTP",
        signs: &[("yarn.http.policy", "https")],
    },
    Feature {
        name: "timeline-service",
        title: "The timeline service",
        consequence: "the daemons publish no history to it; jobs can still write to your own server",
        signs: &[
            ("yarn.timeline-service.enabled", "true"),
            ("yarn.nodemanager.aux-services", "timeline_collector"),
        ],
    },
    Feature {
        name: "docker",
        title: "Docker and runC",
        consequence: "a container that asks for one fails, and never runs on the bare host",
        signs: &[
            ("yarn.nodemanager.runtime.linux.allowed-runtimes", "docker"),
            ("yarn.nodemanager.runtime.linux.allowed-runtimes", "runc"),
            ("yarn.nodemanager.runtime.linux.type", "docker"),
            ("yarn.nodemanager.runtime.linux.type", "runc"),
            ("yarn.nodemanager.container-executor.class", "docker"),
        ],
    },
    Feature {
        name: "devices",
        title: "GPU and FPGA plugins",
        consequence: "devices can be counted, but are neither discovered nor isolated",
        signs: &[
            ("yarn.nodemanager.resource-plugins", ANY),
            ("yarn.nodemanager.pluggable-device-framework.enabled", "true"),
        ],
    },
    Feature {
        name: "web-ui",
        title: "UI2 and the services API",
        consequence: "they are not served; Spinnery's own pages are at /cluster",
        signs: &[("yarn.webapp.ui2.enable", "true"), ("yarn.webapp.api-service.enable", "true")],
    },
    Feature {
        name: "indexed-logs",
        title: "IFile logs",
        consequence: "logs are aggregated only as TFile",
        signs: &[("yarn.log-aggregation.file-formats", ANY)],
    },
    Feature {
        name: "opportunistic-containers",
        title: "Opportunistic containers",
        consequence: "every container is a guaranteed one",
        signs: &[("yarn.resourcemanager.opportunistic-container-allocation.enabled", "true")],
    },
    Feature {
        name: "reservations",
        title: "The reservation system",
        consequence: "resources cannot be booked ahead",
        signs: &[("yarn.resourcemanager.reservation-system.enable", "true")],
    },
    Feature {
        name: "federation",
        title: "Federation",
        consequence: "the cluster stands alone",
        signs: &[("yarn.federation.enabled", "true")],
    },
];

/// Only a key that has a problem counts, so the two lists cannot disagree.
pub(crate) fn among(problems: &[Problem], properties: &BTreeMap<String, String>) -> Vec<Missing> {
    let mut flagged = BTreeMap::new();
    for key in problems.iter().filter_map(|problem| problem.key.as_ref()) {
        let value = properties.get(key).map(|value| trim(value).to_lowercase());
        flagged.extend(value.filter(|value| !value.is_empty()).map(|value| (key, value)));
    }
    let missing = |&Feature { name, title, consequence, signs }: &Feature| {
        let asks = |key: &str, value: &str| {
            signs.iter().any(|(keys, word)| pattern::matches(keys, key) && value.contains(word))
        };
        let keys = flagged.iter().filter(|(key, value)| asks(key, value));
        let keys: Vec<_> = keys.map(|(&key, _)| key.clone()).collect();
        (!keys.is_empty()).then_some(Missing { feature: name, title, consequence, keys })
    };
    FEATURES.iter().filter_map(missing).collect()
}
