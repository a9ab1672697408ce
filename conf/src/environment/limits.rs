//! The `umask` and `ulimit` that a site's scripts leave behind, which Hadoop's daemons inherit.

use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit, umask};

/// As /proc/PID/limits names them.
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

#[derive(Clone, Debug, Default)]
pub(super) struct ProcessLimits {
    umask: Option<Mode>,
    limits: Vec<(&'static str, Resource, Rlimit)>,
}

impl ProcessLimits {
    /// From what `umask` prints, and the text of /proc/PID/limits.
    pub fn parse(umask: &str, table: &str) -> Self {
        let limit = |(label, resource)| {
            let row = table.lines().find_map(|line| line.strip_prefix(label))?;
            // What is no number is `unlimited`.
            let mut amounts = row.split_whitespace().map(|word| word.parse().ok());
            Some((label, resource, Rlimit { current: amounts.next()?, maximum: amounts.next()? }))
        };
        ProcessLimits {
            umask: u32::from_str_radix(umask.trim(), 8).ok().map(Mode::from_raw_mode),
            limits: RESOURCES.into_iter().filter_map(limit).collect(),
        }
    }

    pub fn apply(&self) {
        if let Some(mask) = self.umask {
            umask(mask);
        }
        for &(label, resource, limit) in &self.limits {
            if limit != getrlimit(resource)
                && let Err(error) = setrlimit(resource, limit)
            {
                tracing::warn!(%error, "cannot take over {label:?} from the site's scripts");
            }
        }
    }
}
