//! Ids that print and parse as Hadoop's do.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

/// The id of an application, such as `application_1700000000000_0001`. Older applications sort
/// first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ApplicationId {
    /// When the ResourceManager that issued the id started.
    pub cluster_timestamp: u64,
    pub number: u32,
}

/// The id of an application's attempt, such as `appattempt_1700000000000_0001_000001`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttemptId {
    pub application: ApplicationId,
    /// Counts from 1.
    pub number: u32,
}

/// The id of a container, such as `container_1700000000000_0001_01_000001`, or `container_e02_…` in
/// a later epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ContainerId {
    pub attempt: AttemptId,
    /// The epoch above bit 40, and below it a sequence that counts from 1.
    pub number: u64,
}

/// The id of a node: the `host:port` of its NodeManager's container service.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId {
    pub host: Arc<str>,
    pub port: u16,
}

/// The error for text that is not an id of the expected kind.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not an id of the form {example}")]
pub struct ParseIdError {
    text: String,
    example: &'static str,
}

const SEQUENCE_BITS: u32 = 40;

impl ApplicationId {
    pub fn attempt(self, number: u32) -> AttemptId {
        AttemptId { application: self, number }
    }
}

impl AttemptId {
    pub fn container(self, epoch: u32, sequence: u64) -> ContainerId {
        ContainerId { attempt: self, number: u64::from(epoch) << SEQUENCE_BITS | sequence }
    }
}

impl ContainerId {
    pub fn application(self) -> ApplicationId {
        self.attempt.application
    }

    /// How many times the ResourceManager had restarted when it granted the container.
    pub fn epoch(self) -> u64 {
        self.number >> SEQUENCE_BITS
    }

    pub fn sequence(self) -> u64 {
        self.number & ((1 << SEQUENCE_BITS) - 1)
    }
}

impl NodeId {
    pub fn new(host: &str, port: u16) -> Self {
        NodeId { host: host.into(), port }
    }
}

impl fmt::Display for ApplicationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ApplicationId { cluster_timestamp, number } = *self;
        write!(f, "application_{cluster_timestamp}_{number:04}")
    }
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ApplicationId { cluster_timestamp, number } = self.application;
        write!(f, "appattempt_{cluster_timestamp}_{number:04}_{:06}", self.number)
    }
}

impl fmt::Display for ContainerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("container_")?;
        if self.epoch() > 0 {
            write!(f, "e{:02}_", self.epoch())?;
        }
        let ApplicationId { cluster_timestamp, number } = self.application();
        let attempt = self.attempt.number;
        write!(f, "{cluster_timestamp}_{number:04}_{attempt:02}_{:06}", self.sequence())
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

fn parse_id<T>(
    text: &str,
    example: &'static str,
    from_parts: impl FnOnce(&[&str]) -> Option<T>,
) -> Result<T, ParseIdError> {
    let parts: Vec<&str> = text.splitn(7, '_').collect();
    from_parts(&parts).ok_or_else(|| ParseIdError { text: text.to_owned(), example })
}

fn application(timestamp: &str, number: &str) -> Option<ApplicationId> {
    Some(ApplicationId { cluster_timestamp: timestamp.parse().ok()?, number: number.parse().ok()? })
}

impl FromStr for ApplicationId {
    type Err = ParseIdError;

    fn from_str(text: &str) -> Result<Self, ParseIdError> {
        parse_id(text, "application_1700000000000_0001", |parts| match parts {
            ["application", timestamp, number] => application(timestamp, number),
            _ => None,
        })
    }
}

impl FromStr for AttemptId {
    type Err = ParseIdError;

    fn from_str(text: &str) -> Result<Self, ParseIdError> {
        parse_id(text, "appattempt_1700000000000_0001_000001", |parts| match parts {
            ["appattempt", timestamp, number, attempt] => {
                Some(application(timestamp, number)?.attempt(attempt.parse().ok()?))
            }
            _ => None,
        })
    }
}

impl FromStr for ContainerId {
    type Err = ParseIdError;

    fn from_str(text: &str) -> Result<Self, ParseIdError> {
        parse_id(text, "container_1700000000000_0001_01_000001", |parts| {
            let (epoch, rest) = match parts {
                ["container", epoch, rest @ ..] if rest.len() == 4 => {
                    (epoch.strip_prefix('e')?.parse().ok()?, rest)
                }
                ["container", rest @ ..] => (0u32, rest),
                _ => return None,
            };
            let [timestamp, number, attempt, sequence] = rest else {
                return None;
            };
            let attempt = application(timestamp, number)?.attempt(attempt.parse().ok()?);
            let sequence: u64 = sequence.parse().ok()?;
            let id = attempt.container(epoch, sequence);
            (id.epoch() == u64::from(epoch) && id.sequence() == sequence).then_some(id)
        })
    }
}

impl FromStr for NodeId {
    type Err = ParseIdError;

    fn from_str(text: &str) -> Result<Self, ParseIdError> {
        text.rsplit_once(':')
            .and_then(|(host, port)| Some(NodeId::new(host, port.parse().ok()?)))
            .ok_or_else(|| ParseIdError { text: text.to_owned(), example: "host:8041" })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn ids_print_as_hadoop_prints_them() {
        let application = ApplicationId { cluster_timestamp: 1700000000000, number: 7 };
        let attempt = application.attempt(2);
        assert_eq!(application.to_string(), "application_1700000000000_0007");
        assert_eq!(attempt.to_string(), "appattempt_1700000000000_0007_000002");
        assert_eq!(attempt.container(0, 3).to_string(), "container_1700000000000_0007_02_000003");
        assert_eq!(
            attempt.container(5, 3).to_string(),
            "container_e05_1700000000000_0007_02_000003"
        );
    }

    #[test]
    fn malformed_ids_are_refused() {
        for text in ["", "container_1_1_1", "container_x1_1_1_1_1", "container_1_1_1_1099511627776"]
        {
            assert!(text.parse::<ContainerId>().is_err(), "{text}");
        }
        assert!("application_1_1_1".parse::<ApplicationId>().is_err());
        assert!("host".parse::<NodeId>().is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn printed_ids_parse_back(cluster_timestamp: u64, number: u32, attempt: u32, container: u64) {
            let attempt = ApplicationId { cluster_timestamp, number }.attempt(attempt);
            let container = ContainerId { attempt, number: container };
            prop_assert_eq!(attempt.application.to_string().parse(), Ok(attempt.application));
            prop_assert_eq!(attempt.to_string().parse(), Ok(attempt));
            prop_assert_eq!(container.to_string().parse(), Ok(container));
        }
    }
}
