//! The environment that Hadoop's `yarn` script would give a daemon or a client.

pub(crate) mod java;
mod limits;
pub(crate) mod program;
mod scripts;
mod shell;

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use nix::unistd::{Uid, User};

use crate::{Daemon, Problem};
use shell::Shell;

/// Environment variables or Java system properties, by name.
pub(crate) type Variables = BTreeMap<String, String>;

/// The system properties that Hadoop's script defines unless the site does, each with the variable
/// that gives its value.
const SCRIPTS_PROPERTIES: [(&str, &str); 10] = [
    ("yarn.log.dir", "HADOOP_LOG_DIR"),
    ("yarn.log.file", "HADOOP_LOGFILE"),
    ("yarn.home.dir", "HADOOP_YARN_HOME"),
    ("hadoop.log.dir", "HADOOP_LOG_DIR"),
    ("hadoop.log.file", "HADOOP_LOGFILE"),
    ("hadoop.home.dir", "HADOOP_HOME"),
    ("hadoop.id.str", "HADOOP_IDENT_STRING"),
    ("hadoop.root.logger", "HADOOP_ROOT_LOGGER"),
    ("hadoop.policy.file", "HADOOP_POLICYFILE"),
    ("hadoop.security.logger", "HADOOP_SECURITY_LOGGER"),
];

/// One program's environment variables, and the Java system properties that `${...}` may name.
#[derive(Clone, Debug, Default)]
pub struct Environment {
    /// The exported variables, which the program passes on to the scripts that it runs.
    pub variables: BTreeMap<String, String>,
    pub system_properties: BTreeMap<String, String>,
    /// The JVM options that the site gives this program.
    options: String,
    common: Arc<Common>,
}

/// The part of the environment that all programs share, so that the site's scripts run only once.
#[derive(Debug, Default)]
struct Common {
    shell: Shell,
    user: String,
    home: Option<String>,
    problems: Vec<Problem>,
}

/// This process's environment variables, except those that are not UTF-8.
pub(crate) fn process_variables() -> Variables {
    let text =
        |(name, value): (OsString, OsString)| name.into_string().ok().zip(value.into_string().ok());
    env::vars_os().filter_map(text).collect()
}

impl Environment {
    /// The environment that `yarn --config DIRECTORY` gives a client when it starts with these
    /// variables.
    pub(crate) fn new(directory: Option<&Path>, variables: Variables) -> Self {
        let (user, home) = match User::from_uid(Uid::effective()) {
            Ok(Some(account)) => (account.name, Some(account.dir.display().to_string())),
            _ => (Uid::effective().to_string(), None),
        };
        let mut problems = Vec::new();
        let shell = Shell::start(directory, variables, &user, &mut problems);
        Environment::of(None, Arc::new(Common { shell, user, home, problems }))
    }

    /// The same environment with this daemon's JVM options. The scripts do not run again.
    pub(crate) fn for_daemon(&self, daemon: Daemon) -> Self {
        Environment::of(Some(daemon), Arc::clone(&self.common))
    }

    fn of(daemon: Option<Daemon>, common: Arc<Common>) -> Self {
        let shell = &common.shell;
        // In `hadoop_subcommand_opts` and `hadoop_add_client_opts`, the first replaces the second.
        let own_options = match daemon.map(|daemon| daemon.command().to_uppercase()) {
            Some(command) => [format!("HADOOP_{command}_OPTS"), format!("YARN_{command}_OPTS")],
            None => ["YARN_CLIENT_OPTS", "HADOOP_CLIENT_OPTS"].map(String::from),
        };
        let own_options = own_options.iter().find_map(|name| shell.get(name));
        let options = Vec::from_iter(shell.get("HADOOP_OPTS").into_iter().chain(own_options));
        let options = options.join(" ");

        let mut system_properties = common.properties_of_the_jvm();
        // The JVM reads two variables before its command line, and one after it.
        for name in ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS"] {
            system_properties.extend(definitions(shell.exported.get(name)));
        }
        let defined: Variables = definitions(Some(&options)).collect();
        let mut all_options = options.clone();
        for (name, variable) in SCRIPTS_PROPERTIES {
            if let (None, Some(value)) = (defined.get(name), shell.get(variable)) {
                all_options += &format!(" -D{name}={value}");
                system_properties.insert(name.to_owned(), value.to_owned());
            }
        }
        system_properties.extend(defined);
        system_properties.extend(definitions(shell.exported.get("_JAVA_OPTIONS")));

        let mut variables = shell.exported.clone();
        variables.insert("HADOOP_OPTS".into(), all_options);
        Environment { variables, system_properties, options, common }
    }

    /// What is wrong with the site's scripts.
    pub(crate) fn problems(&self) -> &[Problem] {
        &self.common.problems
    }

    /// The value of an exported variable, unless it is empty.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The value of a variable that need not be exported, because Hadoop's script itself acts on
    /// it.
    pub fn shell_variable(&self, name: &str) -> Option<&str> {
        self.common.shell.get(name)
    }

    /// Whether the shell has this variable, even if it is empty.
    pub fn has_shell_variable(&self, name: &str) -> bool {
        self.variables.contains_key(name) || self.common.shell.unexported.contains_key(name)
    }

    /// The options that the site gives this program's JVM, in order.
    pub(crate) fn jvm_options(&self) -> impl Iterator<Item = &str> {
        self.options.split_whitespace()
    }

    /// The user whom the program runs as.
    pub fn user(&self) -> &str {
        &self.common.user
    }

    /// Gives this process the `umask` and the `ulimit` values that the scripts have set.
    pub fn apply_limits(&self) {
        if let Some(limits) = &self.common.shell.limits {
            limits.apply();
        }
    }

    /// The value of `${name}` if it names a system property or, after `env.`, a variable.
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

impl Common {
    /// The system properties that every JVM has.
    fn properties_of_the_jvm(&self) -> Variables {
        let properties = [
            ("file.separator", Some("/".into())),
            ("path.separator", Some(":".into())),
            ("java.home", self.shell.get("JAVA_HOME").map(str::to_owned)),
            ("java.io.tmpdir", Some("/tmp".into())),
            ("user.dir", env::current_dir().ok().map(|path| path.display().to_string())),
            ("user.home", self.home.clone()),
            ("user.name", Some(self.user.clone())),
        ];
        properties.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
    }
}

/// The system properties that JVM options define. `-Dname` alone gives an empty value.
fn definitions(options: Option<&String>) -> impl Iterator<Item = (String, String)> {
    let words = options.into_iter().flat_map(|options| options.split_whitespace());
    words.filter_map(|word| {
        let definition = word.strip_prefix("-D")?;
        let (name, value) = definition.split_once('=').unwrap_or((definition, ""));
        Some((name.to_owned(), value.to_owned()))
    })
}
