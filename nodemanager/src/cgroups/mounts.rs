//! Finds the cgroup file systems in the mount table.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

/// The version of a cgroup file system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V1,
    V2,
}

/// One mounted cgroup file system.
#[derive(Debug, PartialEq, Eq)]
pub struct Mount {
    pub version: Version,
    pub point: PathBuf,
    /// The group that shows at the mount point. In a container it is seldom `/`.
    root: PathBuf,
    options: String,
}

impl Mount {
    /// Parses the content of `/proc/self/mountinfo`.
    pub fn parse_table(table: &[u8]) -> Vec<Mount> {
        let parse = |line: &[u8]| {
            let fields: Vec<&[u8]> = line.split(|&byte| byte == b' ').collect();
            let separator = fields.iter().position(|field| *field == b"-")?;
            let version = match *fields.get(separator + 1)? {
                b"cgroup" => Version::V1,
                b"cgroup2" => Version::V2,
                _ => return None,
            };
            let options = String::from_utf8_lossy(fields.get(separator + 3)?).into_owned();
            let root = unescape(fields.get(3)?);
            let point = unescape(fields.get(4)?);
            Some(Mount { version, point, root, options })
        };
        table.split(|&byte| byte == b'\n').filter_map(parse).collect()
    }

    /// Whether groups under this mount can have the controller. A directory's name says nothing:
    /// `cpu` may be at `cpu,cpuacct`, or anywhere.
    pub fn has(&self, controller: &str) -> bool {
        match self.version {
            Version::V1 => self.options.split(',').any(|option| option == controller),
            Version::V2 => lists(&self.point.join("cgroup.controllers"), controller),
        }
    }

    /// The directory of a group that `/proc/self/cgroup` names.
    pub fn directory_of(&self, group: &Path) -> Option<PathBuf> {
        Some(self.point.join(group.strip_prefix(&self.root).ok()?))
    }
}

/// Whether a file of names, separated by spaces, has this one.
pub fn lists(file: &Path, name: &str) -> bool {
    std::fs::read_to_string(file)
        .is_ok_and(|names| names.split_whitespace().any(|listed| listed == name))
}

/// Decodes a path. The kernel writes a space as `\040`, and tabs, newlines and backslashes
/// likewise.
fn unescape(mut field: &[u8]) -> PathBuf {
    let mut path = Vec::new();
    while let [byte, rest @ ..] = field {
        let digits = if *byte == b'\\' { rest.get(..3) } else { None };
        let code =
            digits.and_then(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok());
        path.push(code.unwrap_or(*byte));
        field = if code.is_some() { &rest[3..] } else { rest };
    }
    OsString::from_vec(path).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controllers_are_found_by_option_and_not_by_directory() {
        let table = b"25 18 0:21 / /sys/fs/cgroup ro shared:8 - tmpfs tmpfs ro,mode=755\n\
            30 25 0:26 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpuset\n\
            31 25 0:27 / /sys/fs/cgroup/cpu,cpuacct rw shared:9 master:2 - cgroup none rw,cpuacct,cpu\n\
            32 25 0:28 /docker/1f /my\\040groups rw - cgroup2 cgroup2 rw,nsdelegate\n";
        let [cpuset, cpu, unified] = &Mount::parse_table(table)[..] else { panic!() };
        assert!(!cpuset.has("cpu") && cpu.has("cpu"));
        assert_eq!((cpu.version, unified.version), (Version::V1, Version::V2));
        assert_eq!(cpu.point, Path::new("/sys/fs/cgroup/cpu,cpuacct"));
        assert_eq!(unified.directory_of("/docker/1f/a".as_ref()), Some("/my groups/a".into()));
        assert_eq!(unified.directory_of("/elsewhere".as_ref()), None);
    }
}
