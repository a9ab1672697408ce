//! Looks up this machine's users and groups. A lookup may query LDAP, so it can block for a long
//! time.

use std::ffi::CString;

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
}

/// Like [`groups_of`], but also says whether the lookup was complete.
pub fn look_up_groups(user: &str) -> GroupLookup {
    let ids = || getgrouplist(&CString::new(user).ok()?, find(user)?.gid).ok();
    let Some(ids) = ids() else { return GroupLookup::default() };
    let names: Vec<String> = ids.iter().filter_map(|id| group_name_of(id.as_raw())).collect();
    GroupLookup { is_complete: names.len() == ids.len(), names }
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
        }
    }
}
