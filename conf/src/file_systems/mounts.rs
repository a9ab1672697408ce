//! The mount tables behind `viewfs://`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{FALLBACK, FileUrl, LINK, ROOT_LINK};
use crate::Reader;

const PREFIX: &str = "fs.viewfs.mounttable.";
const OTHER_LINKS: [&str; 3] = [".linkMerge.", ".linkNfly.", ".linkRegex."];

/// One viewfs mount table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MountTable {
    /// Targets, by the path at which they are mounted. The fallback is mounted at `/`.
    links: BTreeMap<String, FileUrl>,
    /// The key of a link of an unsupported kind. The paths that it may cover must not go to the
    /// fallback.
    unsupported: Option<String>,
}

impl MountTable {
    /// Reads every mount table, by name.
    pub(super) fn read_all(reader: &mut Reader) -> BTreeMap<String, MountTable> {
        let mut tables = BTreeMap::<String, MountTable>::new();
        for key in reader.names_under(PREFIX) {
            let rest = &key[PREFIX.len()..];
            if let Some((name, _)) = OTHER_LINKS.iter().find_map(|kind| rest.split_once(kind)) {
                let message = "is unsupported: containers' files and logs go through `link`, \
                               `linkFallback` and `linkMergeSlash` only";
                reader.warn(&key, message);
                tables.entry(name.to_owned()).or_default().unsupported = Some(key.clone());
                continue;
            }
            let table_of = |pattern: &str| rest.strip_suffix(pattern.rsplit('>').next()?);
            let whole = table_of(FALLBACK.name).or(table_of(ROOT_LINK.name));
            let Some((name, path)) = rest.split_once(".link.").or(whole.zip(Some("/"))) else {
                continue;
            };
            let Some(target) = reader.named::<FileUrl>(&key) else { continue };
            if !path.starts_with('/') {
                let meant = LINK.name_for(&[name, &format!("/{path}")]);
                reader.warn(&key, format!("is ignored, as its path is relative; write {meant}"));
                continue;
            }
            let table = tables.entry(name.to_owned()).or_default();
            table.links.insert(FileUrl::new("", "", path).path, target.clone());
            if !["hdfs", "file"].contains(&target.scheme.as_str()) {
                let message = "is unsupported for containers' files and logs, which a link must \
                               take to hdfs:// or file://";
                reader.warn(&key, message);
            }
        }
        tables
    }

    pub(super) fn targets(&self) -> impl Iterator<Item = &FileUrl> {
        self.links.values()
    }

    /// Follows the longest mount point above `path`.
    pub(super) fn follow(&self, path: &str) -> Result<FileUrl, String> {
        let directories = std::iter::successors(Some(FileUrl::new("", "", path)), FileUrl::parent);
        let found =
            directories.filter_map(|directory| self.links.get_key_value(&directory.path)).next();
        match (found, &self.unsupported) {
            (Some((point, target)), unsupported) if point != "/" || unsupported.is_none() => {
                Ok(target.join(&path[point.len()..]))
            }
            (_, Some(key)) => Err(format!("it may lie under {key}, which is unsupported")),
            _ => Err(format!("File does not exist: no mount point covers {path}")),
        }
    }
}
