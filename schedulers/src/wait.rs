//! Why an application waits, as diagnostics, `spinnery why` and the metrics all show it.

use std::fmt;

/// One reason why an application waits, with its numbers and the setting behind it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WaitReason {
    pub kind: WaitKind,
    /// The sentence that Hadoop has for this, which people search for and tools match; or empty.
    pub hadoop: String,
    /// Which limit binds, with its numbers. It never holds an application's id, because workflow
    /// engines take any id in an application's diagnostics for that application's.
    pub explanation: String,
    /// The setting that would lift the limit.
    pub key: Option<String>,
}

/// The category of a [`WaitReason`], by which the metrics count waiting applications.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WaitKind {
    NoHealthyNode,
    NoNodeWithLabel,
    NoNodeLargeEnough,
    QueueRunningLimit,
    UserRunningLimit,
    QueueAmLimit,
    UserAmLimit,
    QueueMaximum,
    UserLimit,
    /// Containers are being preempted for it.
    Preempting,
    /// It has reserved a node, and waits for room there.
    Reserved,
    /// The free room is reserved for larger requests that came first.
    BehindReservation,
    LocalityDelay,
    /// Its blacklist, or its requiring certain hosts, rules out every node with room.
    NoAcceptableNode,
    NoRoom,
    /// ApplicationMasters alone leave no room, and all of them wait.
    Deadlock,
    /// Under MRYARN, those who lent to it go first.
    Repaying,
    /// Under QKnober it has its guarantee, and gets more where its containers fit best.
    AboveGuarantee,
    /// The ordering that FLEX has chosen, or its limit on loss, puts others first.
    FlexChoice,
    /// It needs the lower tier, and no node's NodeManager can run such containers.
    NoTierSupport,
    /// No node has enough room that is unallocated or reclaimed.
    NoLowerTierRoom,
    /// The nodes with room in the lower tier have evicted too many of its containers lately.
    EvictionBackoff,
}

impl WaitKind {
    pub const ALL: [WaitKind; 22] = [
        WaitKind::NoHealthyNode,
        WaitKind::NoNodeWithLabel,
        WaitKind::NoNodeLargeEnough,
        WaitKind::QueueRunningLimit,
        WaitKind::UserRunningLimit,
        WaitKind::QueueAmLimit,
        WaitKind::UserAmLimit,
        WaitKind::QueueMaximum,
        WaitKind::UserLimit,
        WaitKind::Preempting,
        WaitKind::Reserved,
        WaitKind::BehindReservation,
        WaitKind::LocalityDelay,
        WaitKind::NoAcceptableNode,
        WaitKind::NoRoom,
        WaitKind::Deadlock,
        WaitKind::Repaying,
        WaitKind::AboveGuarantee,
        WaitKind::FlexChoice,
        WaitKind::NoTierSupport,
        WaitKind::NoLowerTierRoom,
        WaitKind::EvictionBackoff,
    ];

    /// A name for metrics and scripts, which stays the same in every release.
    pub fn name(self) -> &'static str {
        match self {
            WaitKind::NoHealthyNode => "no-healthy-node",
            WaitKind::NoNodeWithLabel => "no-node-with-label",
            WaitKind::NoNodeLargeEnough => "no-node-large-enough",
            WaitKind::QueueRunningLimit => "queue-running-limit",
            WaitKind::UserRunningLimit => "user-running-limit",
            WaitKind::QueueAmLimit => "queue-am-limit",
            WaitKind::UserAmLimit => "user-am-limit",
            WaitKind::QueueMaximum => "queue-maximum",
            WaitKind::UserLimit => "user-limit",
            WaitKind::Preempting => "preempting",
            WaitKind::Reserved => "reserved",
            WaitKind::BehindReservation => "behind-reservation",
            WaitKind::LocalityDelay => "locality-delay",
            WaitKind::NoAcceptableNode => "no-acceptable-node",
            WaitKind::NoRoom => "no-room",
            WaitKind::Deadlock => "deadlock",
            WaitKind::Repaying => "repaying",
            WaitKind::AboveGuarantee => "above-guarantee",
            WaitKind::FlexChoice => "flex-choice",
            WaitKind::NoTierSupport => "no-tier-support",
            WaitKind::NoLowerTierRoom => "no-lower-tier-room",
            WaitKind::EvictionBackoff => "eviction-backoff",
        }
    }
}

impl WaitReason {
    pub(crate) fn new(kind: WaitKind, explanation: String) -> Self {
        WaitReason { kind, hadoop: String::new(), explanation, key: None }
    }

    pub(crate) fn with_key(self, key: impl Into<String>) -> Self {
        WaitReason { key: Some(key.into()), ..self }
    }

    pub(crate) fn with_hadoop(self, sentence: impl Into<String>) -> Self {
        WaitReason { hadoop: sentence.into(), ..self }
    }
}

impl fmt::Display for WaitReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.hadoop.is_empty() {
            write!(f, "{} ", self.hadoop)?;
        }
        f.write_str(&self.explanation)?;
        self.key.as_ref().map_or(Ok(()), |key| write!(f, " The setting is {key}."))
    }
}
