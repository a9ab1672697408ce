//! Kerberos principal names, in the forms that Hadoop's `KerberosName` accepts.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Stands for a daemon's host name in the second part of a configured principal.
const HOST_PLACEHOLDER: &str = "_HOST";
const MAX_BYTES: usize = 1024;

/// `alice@REALM` or `service/host@REALM`. Without a realm, the default realm is meant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Principal {
    /// The user or the service.
    pub primary: String,
    /// For a service, its host.
    pub instance: Option<String>,
    pub realm: Option<String>,
}

/// The principals that a server may have.
///
/// A server names its own principal in its offer. If the client believed it, any host with a
/// keytab could pose as the ResourceManager or the NameNode.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ServerPrincipal {
    /// A key such as `yarn.resourcemanager.principal`. `_HOST` is the name of the host called.
    Configured(Principal),
    /// A glob, from a key such as `dfs.namenode.kerberos.principal.pattern`.
    Pattern(String),
}

/// Text that is not a principal with one or two components.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("Malformed Kerberos name {0:?}: write name@REALM or service/host@REALM")]
pub struct InvalidPrincipal(String);

impl Principal {
    /// Whether [`Principal::on_host`] would change it.
    pub fn has_host_placeholder(&self) -> bool {
        self.instance.as_deref() == Some(HOST_PLACEHOLDER)
    }

    /// Replaces `_HOST` with the host's name in lower case, as `SecurityUtil.getServerPrincipal`.
    pub fn on_host(&self, host: &str) -> Principal {
        if !self.has_host_placeholder() {
            return self.clone();
        }
        Principal { instance: Some(host.to_lowercase()), ..self.clone() }
    }
}

impl FromStr for Principal {
    type Err = InvalidPrincipal;

    /// Backslashes are refused. Kerberos uses them to put `/` or `@` inside a component, which
    /// would let one principal's name be read as another's.
    fn from_str(text: &str) -> Result<Self, InvalidPrincipal> {
        let (name, realm) = split(text, '@');
        let (primary, instance) = split(name, '/');
        let is_forbidden = |c: char| c.is_control() || "/@\\".contains(c);
        let mut parts = [Some(primary), instance, realm].into_iter().flatten();
        if text.len() > MAX_BYTES
            || parts.any(|part| part.is_empty() || part.contains(is_forbidden))
        {
            return Err(InvalidPrincipal(text.chars().take(200).collect()));
        }
        Ok(Principal {
            primary: primary.to_owned(),
            instance: instance.map(str::to_owned),
            realm: realm.map(str::to_owned),
        })
    }
}

fn split(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(before, after)| (before, Some(after)))
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.primary)?;
        if let Some(instance) = &self.instance {
            write!(f, "/{instance}")?;
        }
        if let Some(realm) = &self.realm {
            write!(f, "@{realm}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_second_component_is_the_placeholder() {
        let on_host =
            |text: &str| text.parse::<Principal>().unwrap().on_host("N1.Example").to_string();
        assert_eq!(on_host("nm/_HOST@R"), "nm/n1.example@R");
        assert_eq!(on_host("nm/x_HOST@R"), "nm/x_HOST@R");
        assert_eq!(on_host("_HOST"), "_HOST");
    }

    #[test]
    fn ambiguous_names_are_refused() {
        for text in ["", "a/b/c@R", "a@R@S", "a/@R", "@R", "a@", "a\\@R@S", "a\n@R"] {
            assert!(text.parse::<Principal>().is_err(), "{text:?}");
        }
    }
}
