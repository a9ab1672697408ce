//! What a daemon would find around it under Hadoop's scripts.

use std::collections::BTreeMap;
use std::env;

use nix::unistd::{Uid, User};

/// Environment variables, and the Java system properties that `${...}` may name.
#[derive(Clone, Debug, Default)]
pub struct Environment {
    pub variables: BTreeMap<String, String>,
    pub system_properties: BTreeMap<String, String>,
}

impl Environment {
    /// This process's own.
    pub fn of_process() -> Self {
        let variables: BTreeMap<_, _> = env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        let uid = Uid::effective();
        let user = User::from_uid(uid).ok().flatten().map_or(uid.to_string(), |user| user.name);
        let logs = variables.get("HADOOP_LOG_DIR").cloned();
        let logs = logs.unwrap_or_else(|| format!("/tmp/hadoop-{user}/logs"));
        let system_properties = [("user.name".into(), user), ("yarn.log.dir".into(), logs)].into();
        Environment { variables, system_properties }
    }

    /// The user whom the daemon runs as.
    pub fn user(&self) -> &str {
        self.system_properties.get("user.name").map_or("", String::as_str)
    }

    /// The value of `${name}`, unless that is a key.
    pub(crate) fn look_up(&self, name: &str) -> Option<String> {
        let Some(expression) = name.strip_prefix("env.").filter(|rest| !rest.is_empty()) else {
            return self.system_properties.get(name).cloned();
        };
        let value = |name: &str| self.variables.get(name).map(String::as_str);
        let found = match expression.split_once('-') {
            None => value(expression)?,
            Some((name, default)) => match name.strip_suffix(':') {
                Some(name) => value(name).filter(|value| !value.is_empty()).unwrap_or(default),
                None => value(name).unwrap_or(default),
            },
        };
        Some(found.to_owned())
    }
}
