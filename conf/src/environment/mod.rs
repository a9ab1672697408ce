//! What a daemon would find around it under Hadoop's scripts.

pub(crate) mod java;
mod scripts;

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::Path;

use nix::unistd::{Uid, User};

use crate::Problem;

/// The variables whose `-Dname=value` options define system properties. The later wins.
const JVM_OPTIONS: [&str; 4] =
    ["HADOOP_OPTS", "YARN_OPTS", "YARN_RESOURCEMANAGER_OPTS", "YARN_NODEMANAGER_OPTS"];

/// Environment variables, and the Java system properties that `${...}` may name.
#[derive(Clone, Debug, Default)]
pub struct Environment {
    pub variables: BTreeMap<String, String>,
    pub system_properties: BTreeMap<String, String>,
}

pub(crate) fn process_variables() -> BTreeMap<String, String> {
    let text =
        |(name, value): (OsString, OsString)| name.into_string().ok().zip(value.into_string().ok());
    env::vars_os().filter_map(text).collect()
}

impl Environment {
    /// What `yarn --config DIRECTORY` makes of the variables that it is started with.
    pub(crate) fn new(
        directory: Option<&Path>,
        mut variables: BTreeMap<String, String>,
        problems: &mut Vec<Problem>,
    ) -> Self {
        if let Some(directory) = directory {
            variables.insert("HADOOP_CONF_DIR".into(), directory.display().to_string());
            variables = scripts::run(directory, &variables, scripts::PATIENCE, problems)
                .unwrap_or(variables);
        }
        let mut environment = Environment { variables, system_properties: BTreeMap::new() };
        environment.add_default_variables();
        environment.add_system_properties();
        environment
    }

    fn add_default_variables(&mut self) {
        let java = || java::home_on(self.variable("PATH")?).map(|home| home.display().to_string());
        let java = self.variable("JAVA_HOME").map(str::to_owned).or_else(java);
        let hadoop = self.variable("HADOOP_HOME").map(str::to_owned);
        let homes = ["COMMON", "HDFS", "YARN", "MAPRED"];
        let homes = homes.map(|part| (format!("HADOOP_{part}_HOME"), hadoop.clone()));
        let others = [("JAVA_HOME".into(), java), ("MALLOC_ARENA_MAX".into(), Some("4".into()))];
        for (name, default) in homes.into_iter().chain(others) {
            if let (None, Some(default)) = (self.variable(&name), default) {
                self.variables.insert(name, default);
            }
        }
    }

    fn add_system_properties(&mut self) {
        let account = User::from_uid(Uid::effective()).ok().flatten();
        let user = account.as_ref().map_or(Uid::effective().to_string(), |it| it.name.clone());
        let variable = |name| self.variable(name).map(str::to_owned);
        let logs = variable("YARN_LOG_DIR")
            .or_else(|| variable("HADOOP_LOG_DIR"))
            .or_else(|| Some(variable("HADOOP_HOME")? + "/logs"))
            .unwrap_or_else(|| format!("/tmp/hadoop-{user}/logs"));
        let built_in = [
            ("file.separator", Some("/".into())),
            ("path.separator", Some(":".into())),
            ("java.home", variable("JAVA_HOME")),
            ("java.io.tmpdir", Some("/tmp".into())),
            ("user.dir", env::current_dir().ok().map(|it| it.display().to_string())),
            ("user.home", account.map(|it| it.dir.display().to_string())),
            ("user.name", Some(user.clone())),
            ("hadoop.home.dir", variable("HADOOP_HOME")),
            ("hadoop.id.str", variable("HADOOP_IDENT_STRING").or(Some(user))),
            ("hadoop.log.dir", Some(logs.clone())),
            ("yarn.home.dir", variable("HADOOP_YARN_HOME")),
            ("yarn.log.dir", Some(logs)),
        ];
        let built_in = built_in.into_iter().filter_map(|(name, value)| Some((name.into(), value?)));
        let options = JVM_OPTIONS.iter().filter_map(|name| self.variable(name));
        let defined = options.flat_map(str::split_whitespace).filter_map(|option| {
            let (name, value) = option.strip_prefix("-D")?.split_once('=')?;
            Some((name.to_owned(), value.to_owned()))
        });
        self.system_properties = built_in.chain(defined).collect();
    }

    /// A variable that is set, and not empty.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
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
