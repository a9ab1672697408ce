//! Looks up this machine's users and groups. A lookup may query LDAP, so it can block for a long
//! time.

use std::ffi::CString;

use nix::errno::Errno;
use nix::unistd::{Gid, Group, Uid, User, getgrouplist};

/// The name of the user with this uid.
pub fn name_of(uid: u32) -> Option<String> {
    Some(User::from_uid(Uid::from_raw(uid)).ok()??.name)
}

/// The name of the group with this gid.
pub fn group_name_of(gid: u32) -> Option<String> {
    Some(Group::from_gid(Gid::from_raw(gid)).ok()??.name)
}

pub fn uid_of(user: &str) -> Option<u32> {
    Some(find(user)?.uid.as_raw())
}

/// The names of a user's groups, the primary one first. An unknown user has none.
pub fn groups_of(user: &str) -> Vec<String> {
    look_up_groups(user).names
}

/// The result of looking up a user's groups.
#[derive(Default)]
pub struct GroupLookup {
    /// The groups' names, with the primary group first.
    pub names: Vec<String>,
    /// False if the user or one of the groups was not found, as happens while LDAP is down.
    pub is_complete: bool,
    /// Whether a source gave an error instead of an answer, so that the user may be in any group.
    pub has_failed: bool,
}

impl GroupLookup {
    /// The result of a lookup that ended in an error.
    pub fn failed() -> Self {
        GroupLookup { has_failed: true, ..GroupLookup::default() }
    }
}

/// Like [`groups_of`], but also says whether the lookup was complete.
pub fn look_up_groups(user: &str) -> GroupLookup {
    let account = match User::from_name(user) {
        Ok(Some(account)) => account,
        Err(error) if is_failure(error) => return GroupLookup::failed(),
        Ok(None) | Err(_) => return GroupLookup::default(),
    };
    let ids = CString::new(user).ok().and_then(|name| getgrouplist(&name, account.gid).ok());
    let Some(ids) = ids else { return GroupLookup::failed() };
    let mut names = Vec::new();
    let mut has_failed = false;
    for &id in &ids {
        match Group::from_gid(id) {
            Ok(group) => names.extend(group.map(|group| group.name)),
            Err(error) => has_failed |= is_failure(error),
        }
    }
    GroupLookup { is_complete: names.len() == ids.len(), has_failed, names }
}

/// Some name services report an unknown name as an error; getpwnam(3) lists which.
fn is_failure(error: Errno) -> bool {
    ![Errno::ENOENT, Errno::ESRCH, Errno::EBADF, Errno::EPERM].contains(&error)
}

fn find(user: &str) -> Option<User> {
    User::from_name(user).ok().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn root_is_known_and_odd_names_are_not() {
        assert_eq!(name_of(0).as_deref(), Some("root"));
        assert_eq!(groups_of("root").first().map(String::as_str), Some("root"));
        for name in ["", "no such user", "root\0"] {
            assert!(uid_of(name).is_none() && groups_of(name).is_empty());
            assert!(!look_up_groups(name).has_failed);
        }
    }
}
