//! Warns about the sinks in hadoop-metrics2.properties, which no daemon supports.

use super::unsupported::feature_of;
use crate::files::text::{lines, read_text};
use crate::{Daemon, Origin, Problem, Site};

const FILE_NAME: &str = "hadoop-metrics2.properties";

/// A warning at the first line that gives the daemon a sink. Lines that start with `*` are only
/// defaults, and the file that Hadoop ships has some.
pub(super) fn warning(site: &Site, daemon: Daemon) -> Option<Problem> {
    let text = read_text(&site.directory()?.join(FILE_NAME)).ok()?;
    let prefix = format!("{}.sink.", daemon.command());
    lines(&text).find_map(|(number, line)| {
        let key = line.trim_start().split(['=', ':', ' ', '\t']).next()?;
        let feature = key.starts_with(&prefix).then(|| feature_of(key))??;
        let origin = Origin { file: FILE_NAME.into(), line: Some(number) };
        Some(Problem::warning(&origin, feature.warning()).about(key))
    })
}
