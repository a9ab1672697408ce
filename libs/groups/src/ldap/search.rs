//! The searches that lead from a user's name to the groups, as `LdapGroupsMapping` makes them.

use std::collections::HashSet;

use ldap3::ldap_escape;
use spinnery_conf::users::{GroupSearch, LdapSettings};

use super::connection::{Connection, Entry, LdapFailure, MAX_ENTRIES};
use super::syntax::{fill, first_value};

/// Stands for the user's distinguished name among a custom filter's arguments.
const USER_DN: &str = "userDN";

pub fn groups_of(
    connection: &mut Connection,
    settings: &LdapSettings,
    user: &str,
) -> Result<Vec<String>, LdapFailure> {
    let filter = fill(&settings.user_filter, &[user]);
    let users = connection.search(&settings.user_base, &filter, &user_attributes(settings))?;
    let Some(user) = users.first() else { return Ok(Vec::new()) };
    if settings.levels == 0
        && let Some(names) = listed_groups(user, settings)
    {
        return Ok(names);
    }

    let name_attribute = settings.group_name_attribute.as_str();
    let is_posix = matches!(settings.group_search, GroupSearch::Posix { .. });
    let levels = if is_posix { 0 } else { settings.levels };
    let mut filter = own_groups_filter(user, settings)?;
    let mut names = Vec::new();
    // Groups may contain each other.
    let mut seen = HashSet::new();
    for _ in 0..=levels {
        let mut groups = connection.search(&settings.group_base, &filter, &[name_attribute])?;
        groups.retain(|group| seen.insert(group.name.clone()));
        if groups.is_empty() {
            break;
        }
        if seen.len() > MAX_ENTRIES {
            return Err(LdapFailure::TooManyEntries);
        }
        for group in &groups {
            names.push(group.first(name_attribute)?.to_owned());
        }
        filter = containing(&groups, settings);
    }
    Ok(names)
}

fn user_attributes(settings: &LdapSettings) -> Vec<&str> {
    // An empty list would ask for all attributes.
    let mut attributes = vec![settings.group_name_attribute.as_str()];
    attributes.extend(settings.member_of_attribute.as_deref());
    match &settings.group_search {
        GroupSearch::ByName => {}
        GroupSearch::Posix { uid, gid } => attributes.extend([uid.as_str(), gid.as_str()]),
        GroupSearch::Custom(arguments) => attributes.extend(arguments.iter().map(String::as_str)),
    }
    attributes
}

/// The groups in the user's own entry. Returns `None` if a search must find them.
fn listed_groups(user: &Entry, settings: &LdapSettings) -> Option<Vec<String>> {
    let groups = user.values(settings.member_of_attribute.as_ref()?);
    let names = groups.iter().map(|group| first_value(group, &settings.group_name_attribute));
    names.collect::<Option<Vec<_>>>().filter(|names| !names.is_empty())
}

fn own_groups_filter(user: &Entry, settings: &LdapSettings) -> Result<String, LdapFailure> {
    let LdapSettings { group_filter, member_attribute, .. } = settings;
    match &settings.group_search {
        GroupSearch::ByName => Ok(containing(std::slice::from_ref(user), settings)),
        GroupSearch::Posix { uid, gid } => {
            let primary = format!("({gid}={})", ldap_escape(user.first(gid)?));
            let listed = format!("({member_attribute}={})", ldap_escape(user.first(uid)?));
            Ok(format!("(&{group_filter}(|{primary}{listed}))"))
        }
        GroupSearch::Custom(arguments) => {
            let value = |argument: &String| match argument.eq_ignore_ascii_case(USER_DN) {
                true => Ok(user.name.as_str()),
                false => user.first(argument),
            };
            Ok(fill(group_filter, &arguments.iter().map(value).collect::<Result<Vec<_>, _>>()?))
        }
    }
}

/// The filter for the groups that have any of these entries as a member.
fn containing(members: &[Entry], settings: &LdapSettings) -> String {
    let LdapSettings { group_filter, member_attribute, .. } = settings;
    let has_member = |member: &Entry| format!("({member_attribute}={})", ldap_escape(&member.name));
    format!("(&{group_filter}(|{}))", members.iter().map(has_member).collect::<String>())
}
