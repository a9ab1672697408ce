//! Checks that the binary and its cfg are installed so that only root can have changed them.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags, Stat, StatVfsMountFlags, fstat, stat, statvfs};
use rustix::process::{Gid, geteuid, getuid};
use spinnery_container_executor::config::{Config, FILE_NAME, GROUP, MAX_FILE_BYTES, Remark};

use crate::failure::{Code, IoContext, Result, quoted};
use crate::{accounts, paths, sys};

const SELF: &str = "/proc/self/exe";

/// The cfg's directory: absolute, or relative to the binary's real directory.
const CONF_DIR: &str = match option_env!("CONTAINER_EXECUTOR_CONF_DIR") {
    Some(directory) => directory,
    None => "../etc/hadoop",
};

/// An installation that has passed every check.
pub struct Setup {
    pub config: Config,
    /// The executor's group, which is the NodeManager account's.
    pub group: Gid,
}

/// Checks the installation. A failure lists every fault, so that one round of fixes is enough.
pub fn check() -> Result<Setup> {
    let binary = fs::read_link(SELF).context(Code::BinaryPermissions, "read", SELF)?;
    let mut faults = Faults::default();

    let cfg = cfg_path(&binary);
    let config = read_config(&cfg, &mut faults);
    let name = config.as_ref().and_then(|config| config.group.clone());
    let gid = config.as_ref().and_then(|_| find_group(&cfg, name.as_deref(), &mut faults));
    let code = if faults.0.is_empty() { Code::BinaryPermissions } else { Code::Config };
    check_binary(&binary, name.as_deref().zip(gid), &mut faults)?;

    match (config, gid) {
        (Some(config), Some(gid)) if faults.0.is_empty() => {
            Ok(Setup { config, group: Gid::from_raw(gid) })
        }
        _ => Err(code.because(format!("the installation is faulty\n\n{}", faults.0.join("\n\n")))),
    }
}

/// The faults found so far, each with a command that fixes it.
#[derive(Default)]
struct Faults(Vec<String>);

impl Faults {
    fn add(&mut self, path: &Path, found: &str, wanted: &str, remedy: &str) {
        let path = path.display();
        self.0.push(format!("{path}\n  found:  {found}\n  wanted: {wanted}\n  fix:    {remedy}"));
    }
}

fn cfg_path(binary: &Path) -> PathBuf {
    let mut directory = paths::step(binary, "..".as_ref());
    let mut rest = Path::new(CONF_DIR);
    // Each `..` is resolved here, so that the binary's own directory does not count among the cfg's
    // ancestors.
    while let Ok(after) = rest.strip_prefix("..") {
        directory.pop();
        rest = after;
    }
    directory.join(rest).join(FILE_NAME)
}

fn read_config(cfg: &Path, faults: &mut Faults) -> Option<Config> {
    let file = quoted(cfg);
    let content = read_protected(cfg, faults).map_err(|error| {
        let remedy = match error.kind() {
            io::ErrorKind::NotFound => {
                format!("install -D -m 644 /dev/null {file} && $EDITOR {file}")
            }
            _ => format!("fix the other faults, then see: namei -l {file}"),
        };
        faults.add(cfg, &error.to_string(), &format!("a readable file that sets {GROUP}"), &remedy);
    });
    let parsed = Config::parse(&content.ok()?);
    for Remark { line, message } in parsed.errors {
        let remedy = format!("$EDITOR +{line} {file}");
        faults.add(cfg, &format!("line {line}: {message}"), "a valid line", &remedy);
    }
    Some(parsed.config)
}

/// Reads the cfg, and notes a fault for each step of its path that anyone but root could change.
fn read_protected(cfg: &Path, faults: &mut Faults) -> io::Result<Vec<u8>> {
    let mut seen = Vec::new();
    let place = paths::walk(cfg, |path, status| {
        // A link is as safe as the directory that holds it.
        if paths::kind(status) != FileType::Symlink && !seen.iter().any(|earlier| earlier == path) {
            seen.push(path.to_owned());
            check_only_root_writes(path, status, faults);
        }
        Ok(())
    })?;
    if paths::kind(&fstat(&place)?) != FileType::RegularFile {
        return Err(io::Error::other("not a regular file"));
    }
    // After a fault the caller may have chosen the file, which must not be read with root's rights.
    let reader = if faults.0.is_empty() { geteuid() } else { getuid() };
    let file =
        sys::acting_as(reader, || paths::open_at(CWD, paths::path_of(&place), OFlags::RDONLY))?;
    let mut content = Vec::new();
    File::from(file).take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut content)?;
    Ok(content)
}

fn check_only_root_writes(path: &Path, status: &Stat, faults: &mut Faults) {
    let mode = Mode::from_raw_mode(status.st_mode);
    let name = quoted(path);
    if status.st_uid != 0 {
        let found = format!("owned by uid {}", status.st_uid);
        let wanted = "owned by root, like the cfg and every directory above it";
        faults.add(path, &found, wanted, &format!("chown root {name}"));
    }
    if mode.intersects(Mode::WGRP | Mode::WOTH) {
        let remedy = if mode.contains(Mode::SVTX) {
            format!("{name} is shared, so move the installation out of it: mv INSTALLATION /opt/")
        } else {
            format!("chmod go-w {name}")
        };
        let found = format!("mode {:04o}", mode.bits());
        faults.add(path, &found, "no write access for group or others", &remedy);
    }
}

fn find_group(cfg: &Path, name: Option<&str>, faults: &mut Faults) -> Option<u32> {
    let wanted = format!("{GROUP} naming a group that only the NodeManager's account is in");
    let Some(name) = name else {
        faults.add(cfg, "no group", &wanted, &format!("$EDITOR {}", quoted(cfg)));
        return None;
    };
    let (found, remedy) = match accounts::find_group(name) {
        Ok(Some(gid)) => return Some(gid),
        Ok(None) => (format!("there is no group {name:?}"), "groupadd --system"),
        Err(error) => (format!("cannot look up the group {name:?}: {error}"), "getent group"),
    };
    faults.add(cfg, &found, &wanted, &format!("{remedy} {}", quoted(name)));
    None
}

fn check_binary(path: &Path, group: Option<(&str, u32)>, faults: &mut Faults) -> Result<()> {
    let status = stat(SELF).context(Code::BinaryPermissions, "examine", path)?;
    let disk = statvfs(SELF).context(Code::BinaryPermissions, "examine", path)?;
    let mode = Mode::from_raw_mode(status.st_mode);
    let name = quoted(path);
    // A change of owner or group takes the setuid bit off.
    let chmod = format!("chmod 6050 {name}");

    if status.st_uid != 0 {
        let found = format!("owned by uid {}", status.st_uid);
        faults.add(path, &found, "owned by root", &format!("chown root {name} && {chmod}"));
    }
    if let Some((group, gid)) = group.filter(|&(_, gid)| gid != status.st_gid) {
        let remedy = format!("chgrp {} {name} && {chmod}", quoted(group));
        let wanted = format!("the cfg's group, {group} ({gid})");
        faults.add(path, &format!("group {}", status.st_gid), &wanted, &remedy);
    }
    if !mode.contains(Mode::SUID) || mode.intersects(Mode::WGRP | Mode::WOTH | Mode::XOTH) {
        let wanted = "mode 6050: setuid, run by the group alone, written by root alone";
        faults.add(path, &format!("mode {:04o}", mode.bits()), wanted, &chmod);
    }
    if disk.f_flag.contains(StatVfsMountFlags::NOSUID) {
        let remedy = format!("mount -o remount,suid \"$(findmnt -no TARGET -T {name})\"");
        faults.add(path, "a file system mounted nosuid", "one that honours setuid", &remedy);
    } else if status.st_uid == 0 && mode.contains(Mode::SUID) && !geteuid().is_root() {
        let found = "the setuid bit had no effect, as under no_new_privs";
        let remedy = "systemctl edit UNIT, and set NoNewPrivileges=no";
        faults.add(path, found, "a caller that may gain privileges", remedy);
    }
    Ok(())
}
