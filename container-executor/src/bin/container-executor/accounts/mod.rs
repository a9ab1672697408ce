//! Decides which users a job may run as.

mod getent;

use std::io;

use rustix::process::{Gid, Uid};
use spinnery_container_executor::config::{
    ALLOWED_SYSTEM_USERS, BANNED_USERS, Config, MIN_USER_ID,
};

use crate::failure::{Code, IoContext, Result};
use crate::sys;

/// No account has this uid, which was -1 when uids had 16 bits. A process that acts as the job's
/// user with this as its real uid cannot be stopped or killed by the job.
pub const NO_ACCOUNT: Uid = Uid::from_raw_unchecked(65535);

/// A static program cannot load the host's name service modules, so it asks `getent`.
const IS_STATIC: bool = cfg!(target_feature = "crt-static");

/// A user's entry in the account database.
pub struct PasswdEntry {
    /// The name as the system spells it.
    pub name: String,
    pub uid: u32,
    /// The primary group.
    pub gid: u32,
}

/// A user that has passed every rule.
pub struct User {
    pub name: String,
    pub uid: Uid,
    pub gid: Gid,
    pub groups: Vec<u32>,
}

/// Looks a user up, and fails unless the cfg allows jobs to run as that user.
pub fn admit(config: &Config, name: &str) -> Result<User> {
    // This runs as root, so that the caller cannot tamper with the process that answers.
    sys::acting_as(Uid::ROOT, || apply_rules(config, name))
}

/// The first words of each refusal are those of Hadoop's `check_user`, which people search for.
fn apply_rules(config: &Config, name: &str) -> Result<User> {
    let refuse = |message: String| Err(Code::Other.because(message));
    let find = |name: &str| find_user(name).context(Code::Other, "look up the user", name);

    let Some(PasswdEntry { name: spelling, uid, gid }) = find(name)? else {
        return refuse(format!("User {name} not found"));
    };
    if uid == 0 {
        return refuse(format!("Running as root is not allowed, and {name} has id 0"));
    }
    // To the calls that switch users, -1 means "as before", which here is root.
    if uid == u32::MAX || gid == u32::MAX || uid == NO_ACCOUNT.as_raw() {
        return refuse(format!("Requested user {name} has a reserved id"));
    }
    for banned in &config.banned_users {
        // The uid is compared too, since one account can have several names.
        if banned == name || find(banned)?.is_some_and(|entry| entry.uid == uid) {
            return refuse(format!("Requested user {name} is banned: {BANNED_USERS} has {banned}"));
        }
    }
    let least = config.min_user_id;
    if uid < least && !config.allowed_system_users.iter().any(|allowed| allowed == name) {
        return refuse(format!(
            "Requested user {name} is not whitelisted and has id {uid}, which is below the minimum \
             allowed {least}: see {ALLOWED_SYSTEM_USERS} and {MIN_USER_ID}"
        ));
    }
    let groups = groups_of(&spelling, gid).context(Code::Other, "look up the groups of", name)?;
    Ok(User { name: spelling, uid: Uid::from_raw(uid), gid: Gid::from_raw(gid), groups })
}

pub fn find_group(name: &str) -> io::Result<Option<u32>> {
    if IS_STATIC { getent::find_group(name) } else { sys::find_group(name) }
}

fn find_user(name: &str) -> io::Result<Option<PasswdEntry>> {
    if IS_STATIC { getent::find_user(name) } else { sys::find_user(name) }
}

fn groups_of(user: &str, primary: u32) -> io::Result<Vec<u32>> {
    if IS_STATIC { getent::groups_of(user, primary) } else { sys::groups_of(user, primary) }
}
