//! Access control lists, in Hadoop's syntax.

use std::fmt;

/// An access control list, written `user,user group,group`. The default admits nobody.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Acl {
    everyone: bool,
    users: Vec<String>,
    groups: Vec<String>,
}

impl Acl {
    pub const EVERYONE: Acl = Acl { everyone: true, users: Vec::new(), groups: Vec::new() };

    /// Parses a list. The first space ends the users, so `a, b` is user a and group b, and a lone
    /// space is nobody.
    pub fn parse(text: &str) -> Self {
        let (users, groups) = text.split_once(' ').unwrap_or((text, ""));
        if users.trim() == "*" || groups.trim() == "*" {
            return Acl::EVERYONE;
        }
        let names = |list: &str| {
            let names = list.split([',', '\n']).map(str::trim).filter(|name| !name.is_empty());
            names.map(str::to_owned).collect()
        };
        Acl { everyone: false, users: names(users), groups: names(groups) }
    }

    pub fn with_user(mut self, user: &str) -> Self {
        self.users.push(user.to_owned());
        self
    }

    pub fn allows_everyone(&self) -> bool {
        self.everyone
    }

    /// Whether a user's groups can make a difference to it.
    pub fn has_groups(&self) -> bool {
        !self.groups.is_empty()
    }

    pub fn allows(&self, user: &str, groups: &[String]) -> bool {
        self.everyone
            || self.users.iter().any(|allowed| allowed == user)
            || groups.iter().any(|group| self.groups.contains(group))
    }
}

impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.everyone {
            return f.write_str("*");
        }
        write!(f, "{} {}", self.users.join(","), self.groups.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_space_divides_users_from_groups() {
        let allows = |acl, user, group: &str| Acl::parse(acl).allows(user, &[group.to_owned()]);
        assert!(allows("*", "a", "g") && allows(" *", "a", "g") && allows("b *", "a", "g"));
        assert!(!allows(" ", "a", "g") && !allows("", "a", "g"));
        assert!(allows(" g", "a", "g") && !allows(" g", "g", "h"));
        assert!(allows("a, b", "a", "g") && allows("a, b", "x", "b") && !allows("a, b", "b", "g"));
    }
}
