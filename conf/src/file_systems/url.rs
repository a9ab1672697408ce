//! A file's name on any file system, spelled as Hadoop's `Path` spells it.

use std::fmt;

use serde::{Deserialize, Serialize};
use spinnery_records::ResourceUrl;

use crate::values::{Kind, trim};

/// `hdfs://host:8020/a/b`, `file:/a/b`, or `/a/b` on the default file system.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileUrl {
    /// In lower case, and empty for the default file system.
    pub scheme: String,
    pub authority: String,
    /// Not percent-encoded. It has no `.` or `..` to resolve, and no spare slashes.
    pub path: String,
}

impl FileUrl {
    /// Builds a URL, normalizing its scheme and its path.
    pub fn new(scheme: &str, authority: &str, path: &str) -> Self {
        let is_absolute = path.starts_with('/') || (path.is_empty() && !authority.is_empty());
        let mut parts = Vec::new();
        for part in path.split('/') {
            match part {
                "" | "." => {}
                ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
                ".." if is_absolute => {}
                _ => parts.push(part),
            }
        }
        let path = format!("{}{}", if is_absolute { "/" } else { "" }, parts.join("/"));
        FileUrl { scheme: scheme.to_ascii_lowercase(), authority: authority.to_owned(), path }
    }

    /// Parses a URL or a path. Any text is valid, as it is for Hadoop's `new Path(text)`.
    pub fn parse(text: &str) -> Self {
        let with_scheme = text.split_once(':').filter(|(scheme, _)| !scheme.contains('/'));
        let (scheme, rest) = with_scheme.unwrap_or(("", text));
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None => ("", rest),
        };
        FileUrl::new(scheme, authority, path)
    }

    /// The URL of `relative` beneath this directory.
    pub fn join(&self, relative: &str) -> Self {
        FileUrl::new(&self.scheme, &self.authority, &format!("{}/{relative}", self.path))
    }

    /// The parent directory. The root has none.
    pub fn parent(&self) -> Option<Self> {
        (!self.name().is_empty() && self.name() != "..").then(|| self.join(".."))
    }

    /// The path's last part, which is empty for the root.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub(super) fn host(&self) -> &str {
        let address = self.authority.rsplit('@').next().unwrap_or_default();
        address.split(':').next().unwrap_or_default()
    }
}

impl From<&ResourceUrl> for FileUrl {
    fn from(url: &ResourceUrl) -> Self {
        FileUrl::new(&url.scheme, &url.authority, &url.path)
    }
}

impl fmt::Display for FileUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let FileUrl { scheme, authority, path } = self.clone();
        ResourceUrl { scheme, authority, path }.fmt(f)
    }
}

impl Kind for FileUrl {
    type Value = FileUrl;
    const NAME: &str = "path or URL";

    fn parse(text: &str) -> Result<FileUrl, String> {
        Ok(FileUrl::parse(trim(text)))
    }
}
