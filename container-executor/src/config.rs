//! Parses `container-executor.cfg`, called the cfg: `key=value` lines, `#` comments and `[section]`
//! headings.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub const FILE_NAME: &str = "container-executor.cfg";
pub const MAX_FILE_BYTES: usize = 1024 * 1024;

pub const GROUP: &str = "yarn.nodemanager.linux-container-executor.group";
pub const MIN_USER_ID: &str = "min.user.id";
pub const BANNED_USERS: &str = "banned.users";
pub const ALLOWED_SYSTEM_USERS: &str = "allowed.system.users";
pub const LOCAL_DIRS: &str = "yarn.nodemanager.local-dirs";
pub const LOG_DIRS: &str = "yarn.nodemanager.log-dirs";
pub const MOUNT_CGROUP: &str = "feature.mount-cgroup.enabled";

/// The settings of the cfg that have an effect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    /// The group whose members may run the executor. The only setting that is required.
    pub group: Option<String>,
    pub min_user_id: u32,
    pub banned_users: Vec<String>,
    pub allowed_system_users: Vec<String>,
    /// Empty if the file names none, as is `log_dirs`.
    pub local_dirs: Vec<PathBuf>,
    pub log_dirs: Vec<PathBuf>,
    /// Where cgroups are mounted.
    pub cgroup_root: Option<PathBuf>,
    /// YARN's own group, relative to a mount.
    pub cgroup_hierarchy: Option<PathBuf>,
    pub may_mount_cgroups: bool,
}

/// What a file says, as far as it could be understood.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parsed {
    pub config: Config,
    /// Lines that make the file unfit for use.
    pub errors: Vec<Remark>,
    /// Settings that have no effect.
    pub ignored: Vec<Remark>,
    /// Those among them that switch a feature on, by line, as `KEY` or `SECTION.KEY`.
    pub ignored_switches: HashMap<usize, String>,
}

/// A message about one line of the file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Remark {
    pub line: usize,
    pub message: String,
}

impl Config {
    /// Parses a file's content. It never fails: errors are listed in the result.
    pub fn parse(content: &[u8]) -> Parsed {
        // Comments come in any encoding.
        let text = String::from_utf8_lossy(content).replace("\r\n", "\n");
        let mut file = Settings::default();
        if content.len() > MAX_FILE_BYTES {
            file.reject(1, format!("the file is larger than {MAX_FILE_BYTES} bytes"));
        } else if content.contains(&0) {
            file.reject(1, "the file is not plain text; save it as UTF-8".to_owned());
        } else {
            file.read(text.trim_start_matches('\u{feff}'));
        }
        let config = Config {
            group: file.take("", GROUP, |name| Ok(name.to_owned())),
            min_user_id: file.take("", MIN_USER_ID, user_id).unwrap_or(1000),
            banned_users: file
                .take("", BANNED_USERS, user_names)
                .unwrap_or_else(|| ["yarn", "mapred", "hdfs", "bin"].map(String::from).into()),
            allowed_system_users: file
                .take("", ALLOWED_SYSTEM_USERS, user_names)
                .unwrap_or_default(),
            local_dirs: file.take("", LOCAL_DIRS, directories).unwrap_or_default(),
            log_dirs: file.take("", LOG_DIRS, directories).unwrap_or_default(),
            cgroup_root: file.take("cgroups", "root", directory),
            cgroup_hierarchy: file
                .take("cgroups", "yarn-hierarchy", |name| Ok(name.trim_matches('/').into())),
            may_mount_cgroups: file.take("", MOUNT_CGROUP, switch).unwrap_or(false),
        };
        file.finish(config)
    }
}

/// A file's raw values, from which each known key is taken out. What remains has no effect.
#[derive(Default)]
struct Settings<'a> {
    /// The line and the value, by section and key.
    values: HashMap<(&'a str, &'a str), (usize, &'a str)>,
    errors: Vec<Remark>,
    ignored: Vec<Remark>,
}

impl<'a> Settings<'a> {
    fn read(&mut self, text: &'a str) {
        let mut section = "";
        for (line, text) in (1..).zip(text.split(['\n', '\r'])) {
            let text = text.split('#').next().unwrap_or_default().trim();
            let heading = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
            if let Some(name) = heading.map(str::trim).filter(|name| !name.is_empty()) {
                section = name;
            } else if let Some((key, value)) = text.split_once('=') {
                self.set(line, section, key.trim(), value.trim());
            } else if !text.is_empty() {
                self.reject(line, "expected key=value, [section] or a # comment".to_owned());
            }
        }
    }

    /// Stores one value. As in Hadoop's `get_section_value`, the first value wins, and an empty one
    /// counts as absent.
    fn set(&mut self, line: usize, section: &'a str, key: &'a str, value: &'a str) {
        if let Some((first, _)) = self.values.get(&(section, key)) {
            let message = format!("{key} is already set on line {first}, which wins");
            self.ignored.push(Remark { line, message });
        } else if !value.is_empty() {
            self.values.insert((section, key), (line, value));
        }
    }

    fn take<T>(
        &mut self,
        section: &'a str,
        key: &'a str,
        parse: fn(&str) -> Result<T, Expected>,
    ) -> Option<T> {
        let (line, value) = self.values.remove(&(section, key))?;
        parse(value)
            .map_err(|expected| {
                self.reject(line, format!("{key} is {value:?}; expected {expected}"))
            })
            .ok()
    }

    fn reject(&mut self, line: usize, message: String) {
        self.errors.push(Remark { line, message });
    }

    fn finish(mut self, config: Config) -> Parsed {
        let mut ignored_switches = HashMap::new();
        for ((section, key), (line, value)) in self.values {
            if key.ends_with(".enabled") && switch(value) == Ok(true) {
                let name = format!("{section}.{key}");
                ignored_switches.insert(line, name.trim_start_matches('.').to_owned());
            }
            // Hadoop's template switches off features that we lack anyway.
            if !(key.ends_with(".enabled") && switch(value) == Ok(false)) {
                let place = if section.is_empty() { "" } else { " in this section" };
                self.ignored.push(Remark { line, message: format!("{key} has no effect{place}") });
            }
        }
        self.errors.sort();
        self.ignored.sort();
        Parsed { config, errors: self.errors, ignored: self.ignored, ignored_switches }
    }
}

/// What a value should have looked like, for an error message.
type Expected = &'static str;

fn user_id(value: &str) -> Result<u32, Expected> {
    value.parse().map_err(|_| "a whole number, such as 1000")
}

fn switch(value: &str) -> Result<bool, Expected> {
    match value.to_ascii_lowercase().as_str() {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err("true or false"),
    }
}

fn items(value: &str) -> impl Iterator<Item = &str> {
    value.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn user_names(value: &str) -> Result<Vec<String>, Expected> {
    // If `alice bob` were taken for one long name, it would ban neither.
    let is_unexpected =
        |character: char| character.is_whitespace() || "\"'“”;，、；\u{fffd}".contains(character);
    if items(value).any(|name| name.contains(is_unexpected)) {
        return Err("user names with commas between them, and no quotes");
    }
    Ok(items(value).map(String::from).collect())
}

fn directory(value: &str) -> Result<PathBuf, Expected> {
    let path = Path::new(value.strip_prefix("file://").unwrap_or(value));
    path.is_absolute().then(|| path.to_owned()).ok_or("an absolute path")
}

fn directories(value: &str) -> Result<Vec<PathBuf>, Expected> {
    items(value).map(directory).collect()
}
