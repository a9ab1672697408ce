//! The `umask` and `ulimit` values that a site's scripts set, which Hadoop's daemons inherit.

use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit, umask};

/// Each resource limit with its label in /proc/PID/limits.
const RESOURCES: [(&str, Resource); 16] = [
    ("Max cpu time", Resource::Cpu),
    ("Max file size", Resource::Fsize),
    ("Max data size", Resource::Data),
    ("Max stack size", Resource::Stack),
    ("Max core file size", Resource::Core),
    ("Max resident set", Resource::Rss),
    ("Max processes", Resource::Nproc),
    ("Max open files", Resource::Nofile),
    ("Max locked memory", Resource::Memlock),
    ("Max address space", Resource::As),
    ("Max file locks", Resource::Locks),
    ("Max pending signals", Resource::Sigpending),
    ("Max msgqueue size", Resource::Msgqueue),
    ("Max nice priority", Resource::Nice),
    ("Max realtime priority", Resource::Rtprio),
    ("Max realtime timeout", Resource::Rttime),
];

/// A process's umask and resource limits.
#[derive(Clone, Debug, Default)]
pub(super) struct ProcessLimits {
    umask: Option<Mode>,
    limits: Vec<Limit>,
}

/// One resource limit, with its label for messages.
#[derive(Clone, Copy, Debug)]
struct Limit {
    label: &'static str,
    resource: Resource,
    limit: Rlimit,
}

impl ProcessLimits {
    /// Parses the output of `umask` and the text of /proc/PID/limits.
    pub fn parse(umask: &str, table: &str) -> Self {
        let limit = |(label, resource)| {
            let row = table.lines().find_map(|line| line.strip_prefix(label))?;
            // The only word that is not a number is `unlimited`.
            let mut amounts = row.split_whitespace().map(|word| word.parse().ok());
            let limit = Rlimit { current: amounts.next()?, maximum: amounts.next()? };
            Some(Limit { label, resource, limit })
        };
        ProcessLimits {
            umask: u32::from_str_radix(umask.trim(), 8).ok().map(Mode::from_raw_mode),
            limits: RESOURCES.into_iter().filter_map(limit).collect(),
        }
    }

    /// Gives these limits to the current process.
    pub fn apply(&self) {
        if let Some(mask) = self.umask {
            umask(mask);
        }
        for &Limit { label, resource, limit } in &self.limits {
            if limit != getrlimit(resource)
                && let Err(error) = setrlimit(resource, limit)
            {
                tracing::warn!(%error, "cannot apply {label:?} from the site's scripts");
            }
        }
    }
}
