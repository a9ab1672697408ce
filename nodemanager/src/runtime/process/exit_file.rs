//! The exit file: a supervisor's record of how its container ended, which outlasts the NodeManager
//! that started it.

use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::os::IoContext;
use crate::runtime::Outcome;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    #[serde(flatten)]
    outcome: Outcome,
}

pub fn write(path: &Path, outcome: Outcome) -> io::Result<()> {
    let draft = path.with_extension("tmp");
    let record = serde_json::to_vec(&Record { version: VERSION, outcome })?;
    fs::write(&draft, record).and_then(|()| fs::rename(&draft, path)).context("write", path)
}

/// The recorded outcome, if there is a whole record of a version that this program knows.
pub fn read(path: &Path) -> Option<Outcome> {
    let record: Record = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
    (record.version == VERSION).then_some(record.outcome)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_one_keeps_its_form_and_later_ones_are_not_misread() {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("container.exit");
        write(&path, Outcome::Exited(143)).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), r#"{"version":1,"exited":143}"#);
        assert_eq!(read(&path), Some(Outcome::Exited(143)));

        fs::write(&path, r#"{"version":1,"not_started":"no disk"}"#).unwrap();
        assert_eq!(read(&path), Some(Outcome::NotStarted("no disk".to_owned())));
        fs::write(&path, r#"{"version":1,"lease_expired":143}"#).unwrap();
        assert_eq!(read(&path), Some(Outcome::LeaseExpired(143)));
        fs::write(&path, r#"{"version":2,"exited":0}"#).unwrap();
        assert_eq!(read(&path), None);
    }
}
