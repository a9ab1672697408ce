//! Looks accounts up through the host's own `getent`, which knows its LDAP and SSSD.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::geteuid;

use super::PasswdEntry;

const GETENT: &str = "/usr/bin/getent";
const UNKNOWN_DATABASE: i32 = 1;
const NOT_FOUND: i32 = 2;

pub fn find_user(name: &str) -> io::Result<Option<PasswdEntry>> {
    match entry("passwd", name)?.as_deref() {
        None => Ok(None),
        Some([spelling, _, uid, gid, ..]) => {
            Ok(Some(PasswdEntry { name: spelling.clone(), uid: id(uid)?, gid: id(gid)? }))
        }
        Some(_) => Err(garbled()),
    }
}

pub fn find_group(name: &str) -> io::Result<Option<u32>> {
    entry("group", name)?.map(|fields| id(fields.get(2).ok_or_else(garbled)?)).transpose()
}

pub fn groups_of(user: &str, primary: u32) -> io::Result<Vec<u32>> {
    let answer = match getent(&["initgroups", user]) {
        Err(error) if error.kind() == io::ErrorKind::Unsupported => list_groups_of(user)?,
        answer => answer?
            .and_then(|line| Some(line.strip_prefix(user)?.to_owned()))
            .ok_or_else(garbled)?,
    };
    [Ok(primary)].into_iter().chain(answer.split_whitespace().map(id)).collect()
}

/// Finds a user's groups by listing all groups, for the `getent` of glibc 2.12, which has no
/// `initgroups`.
fn list_groups_of(user: &str) -> io::Result<String> {
    let groups = getent(&["group"])?.unwrap_or_default();
    let ids = groups.lines().filter_map(|line| match line.split(':').collect::<Vec<_>>()[..] {
        [_, _, gid, members] if members.split(',').any(|member| member == user) => Some(gid),
        _ => None,
    });
    Ok(ids.collect::<Vec<_>>().join(" "))
}

fn entry(database: &str, name: &str) -> io::Result<Option<Vec<String>>> {
    // `getent` takes a number for an id, and would answer with another account.
    let is_number = name.trim_start().parse::<i128>().is_ok();
    let fields = getent(&[database, name])?.map(|line| line.split(':').map(String::from).collect());
    Ok(fields.filter(|fields: &Vec<String>| !is_number || fields[0] == name))
}

fn getent(arguments: &[&str]) -> io::Result<Option<String>> {
    // With root as its real user too, the caller can neither signal nor trace it.
    let answer = (Command::new(GETENT).arg("--").args(arguments).env_clear())
        .uid(geteuid().as_raw())
        .output()
        .map_err(|error| io::Error::other(format!("{GETENT}: {error}")))?;
    match answer.status.code() {
        Some(0) => Ok(Some(String::from_utf8_lossy(&answer.stdout).into_owned())),
        Some(NOT_FOUND) => Ok(None),
        Some(UNKNOWN_DATABASE) => Err(io::ErrorKind::Unsupported.into()),
        _ => Err(io::Error::other(format!("{GETENT} ended with {}", answer.status))),
    }
}

fn id(digits: &str) -> io::Result<u32> {
    digits.parse().map_err(|_| garbled())
}

fn garbled() -> io::Error {
    io::Error::other(format!("the answer of {GETENT} has an unknown form"))
}
