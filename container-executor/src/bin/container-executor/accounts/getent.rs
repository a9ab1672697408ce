//! Looking accounts up through the host's own `getent`, which knows its LDAP and SSSD.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::geteuid;

const GETENT: &str = "/usr/bin/getent";
const NOT_FOUND: i32 = 2;

pub fn find_user(name: &str) -> io::Result<Option<(String, u32, u32)>> {
    match entry("passwd", name)?.as_deref() {
        None => Ok(None),
        Some([spelling, _, uid, gid, ..]) => Ok(Some((spelling.clone(), id(uid)?, id(gid)?))),
        Some(_) => Err(garbled()),
    }
}

pub fn find_group(name: &str) -> io::Result<Option<u32>> {
    entry("group", name)?.map(|fields| id(fields.get(2).ok_or_else(garbled)?)).transpose()
}

pub fn groups_of(user: &str, primary: u32) -> io::Result<Vec<u32>> {
    let answer = ask("initgroups", user)?.ok_or_else(garbled)?;
    let others = answer.strip_prefix(user).ok_or_else(garbled)?.split_whitespace().map(id);
    [Ok(primary)].into_iter().chain(others).collect()
}

fn entry(database: &str, name: &str) -> io::Result<Option<Vec<String>>> {
    // `getent` takes a number for an id, and would answer with another account.
    let is_number = name.trim_start().parse::<i128>().is_ok();
    let fields = ask(database, name)?.map(|line| line.split(':').map(String::from).collect());
    Ok(fields.filter(|fields: &Vec<String>| !is_number || fields[0] == name))
}

fn ask(database: &str, key: &str) -> io::Result<Option<String>> {
    // With root as its real user too, the caller can neither signal nor trace it.
    let answer = (Command::new(GETENT).args(["--", database, key]).env_clear())
        .uid(geteuid().as_raw())
        .output()
        .map_err(|error| io::Error::other(format!("{GETENT}: {error}")))?;
    match answer.status.code() {
        Some(0) => Ok(Some(String::from_utf8_lossy(&answer.stdout).into_owned())),
        Some(NOT_FOUND) => Ok(None),
        _ => Err(io::Error::other(format!("{GETENT} {database} ended with {}", answer.status))),
    }
}

fn id(digits: &str) -> io::Result<u32> {
    digits.parse().map_err(|_| garbled())
}

fn garbled() -> io::Error {
    io::Error::other(format!("the answer of {GETENT} has an unknown form"))
}
