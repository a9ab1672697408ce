//! The state that Hadoop's `yarn` script is in once it has read a site's scripts.
//!
//! The order matters, because each script sees only what was set before it. It is that of
//! hadoop-config.sh and yarn-config.sh: the layout of the installation, hadoop-env.sh, the shell
//! profiles, the defaults such as `HADOOP_LOG_DIR`, yarn-env.sh, and last the older `YARN_` names,
//! which replace the `HADOOP_` ones.

use std::path::{Path, PathBuf};

use super::limits::ProcessLimits;
use super::scripts::{self, Step};
use super::{Variables, java};
use crate::{Origin, Problem, quoted};

pub(super) const HADOOP_ENV: &str = "hadoop-env.sh";
pub(super) const YARN_ENV: &str = "yarn-env.sh";
const CONF_DIR: &str = "HADOOP_CONF_DIR";

/// Deprecated variables, each with the current variable whose value it overrides.
const RENAMES: [(&str, &str); 10] = [
    ("HADOOP_SLAVES", "HADOOP_WORKERS"),
    ("YARN_IDENT_STRING", "HADOOP_IDENT_STRING"),
    ("YARN_LOGFILE", "HADOOP_LOGFILE"),
    ("YARN_LOG_DIR", "HADOOP_LOG_DIR"),
    ("YARN_NICENESS", "HADOOP_NICENESS"),
    ("YARN_OPTS", "HADOOP_OPTS"),
    ("YARN_PID_DIR", "HADOOP_PID_DIR"),
    ("YARN_ROOT_LOGGER", "HADOOP_ROOT_LOGGER"),
    ("YARN_SLAVES", "HADOOP_WORKERS"),
    ("YARN_STOP_TIMEOUT", "HADOOP_STOP_TIMEOUT"),
];

/// The default for a variable that is unset or empty: the value of the variable `base`, if one is
/// named, followed by `text`. If `base` has no value, the variable gets none either.
#[derive(Clone, Copy)]
pub(super) struct Fallback<'a> {
    pub name: &'static str,
    pub base: &'static str,
    pub text: &'a str,
    pub is_exported: bool,
}

const fn set<'a>(name: &'static str, base: &'static str, text: &'a str) -> Fallback<'a> {
    Fallback { name, base, text, is_exported: false }
}

const fn export<'a>(name: &'static str, base: &'static str, text: &'a str) -> Fallback<'a> {
    Fallback { name, base, text, is_exported: true }
}

/// The variables that `hadoop_bootstrap` sets before hadoop-env.sh runs.
const BOOTSTRAP: [Fallback; 14] = [
    export("HADOOP_OPTS", "", "-Djava.net.preferIPv4Stack=true"),
    export("HADOOP_OS_TYPE", "", "Linux"),
    set("HADOOP_SHELL_EXECNAME", "", "yarn"),
    set("HADOOP_LIBEXEC_DIR", "HADOOP_HOME", "/libexec"),
    set("HADOOP_TOOLS_HOME", "HADOOP_HOME", ""),
    set("HADOOP_TOOLS_DIR", "", "share/hadoop/tools"),
    set("HADOOP_TOOLS_LIB_JARS_DIR", "HADOOP_TOOLS_DIR", "/lib"),
    set("HADOOP_COMMON_DIR", "", "share/hadoop/common"),
    set("HADOOP_COMMON_LIB_JARS_DIR", "", "share/hadoop/common/lib"),
    set("HADOOP_COMMON_LIB_NATIVE_DIR", "", "lib/native"),
    set("HDFS_DIR", "", "share/hadoop/hdfs"),
    set("MAPRED_DIR", "", "share/hadoop/mapreduce"),
    set("YARN_DIR", "", "share/hadoop/yarn"),
    set("YARN_LIB_JARS_DIR", "", "share/hadoop/yarn/lib"),
];

/// The variables that `hadoop_os_tricks` and `hadoop_basic_init` add before yarn-env.sh runs.
fn basics(user: &str) -> [Fallback<'_>; 16] {
    [
        export("MALLOC_ARENA_MAX", "", "4"),
        export("HADOOP_COMMON_HOME", "HADOOP_HOME", ""),
        export("HADOOP_HDFS_HOME", "HADOOP_HOME", ""),
        export("HADOOP_MAPRED_HOME", "HADOOP_HOME", ""),
        export("HADOOP_YARN_HOME", "HADOOP_HOME", ""),
        set("USER", "", user),
        set("HADOOP_IDENT_STRING", "USER", ""),
        set("HADOOP_LOG_DIR", "HADOOP_HOME", "/logs"),
        set("HADOOP_LOGFILE", "", "hadoop.log"),
        set("HADOOP_LOGLEVEL", "", "INFO"),
        set("HADOOP_ROOT_LOGGER", "HADOOP_LOGLEVEL", ",console"),
        set("HADOOP_DAEMON_ROOT_LOGGER", "HADOOP_LOGLEVEL", ",RFA"),
        set("HADOOP_SECURITY_LOGGER", "", "INFO,NullAppender"),
        set("HADOOP_POLICYFILE", "", "hadoop-policy.xml"),
        set("HADOOP_PID_DIR", "", "/tmp"),
        set("HADOOP_STOP_TIMEOUT", "", "5"),
    ]
}

/// The variables and limits of the shell that has run a site's scripts.
#[derive(Clone, Debug, Default)]
pub(super) struct Shell {
    /// The variables that a program inherits from the shell.
    pub exported: Variables,
    /// Variables that Hadoop's scripts act on though they are not exported.
    pub unexported: Variables,
    /// `None` if no script has run.
    pub limits: Option<ProcessLimits>,
}

impl Shell {
    /// Runs the scripts of `directory`, for a `user` whose process began with `variables`.
    pub fn start(
        directory: Option<&Path>,
        variables: Variables,
        user: &str,
        problems: &mut Vec<Problem>,
    ) -> Self {
        let mut shell = Shell { exported: variables, ..Shell::default() };
        if let Some(prefix) = shell.get("HADOOP_PREFIX") {
            shell.export("HADOOP_HOME", prefix.to_owned());
        }
        if let Some(directory) = directory {
            shell.export(CONF_DIR, directory.display().to_string());
            let steps = shell.steps(directory, user);
            if let Some(after) =
                scripts::run(directory, &steps, &shell.exported, scripts::TIMEOUT, problems)
            {
                shell = after;
                problems.extend(shell.other_directory_than(directory));
            }
        }
        shell.finish(user);
        shell
    }

    fn steps<'a>(&self, directory: &Path, user: &'a str) -> Vec<Step<'a>> {
        let beneath = |variable, name| Some(Path::new(self.get(variable)?).join(name));
        let source =
            |script: Option<PathBuf>| script.filter(|path| path.is_file()).map(Step::Source);
        // A caller that has already sourced one of these, as start-yarn.sh has, sets its marker.
        let once = |script, marker| match source(Some(directory.join(script))) {
            Some(step) if self.get(marker).is_none() => {
                vec![step, Step::Default(export(marker, "", "true"))]
            }
            _ => Vec::new(),
        };
        let layouts = [
            beneath("HADOOP_COMMON_HOME", "libexec/hadoop-layout.sh"),
            beneath("HADOOP_LIBEXEC_DIR", "hadoop-layout.sh"),
            beneath("HADOOP_HOME", "libexec/hadoop-layout.sh"),
        ];

        let mut steps = Vec::from_iter(layouts.into_iter().find_map(source));
        steps.extend(BOOTSTRAP.map(Step::Default));
        steps.extend(once(HADOOP_ENV, "HADOOP_ENV_PROCESSED"));
        steps.extend(profiles(directory).into_iter().map(Some).filter_map(source));
        steps.extend(source(Some(directory.join("hadoop-user-functions.sh"))));
        steps.extend(source(beneath("HOME", ".hadoop-env")));
        steps.extend(basics(user).map(Step::Default));
        steps.extend(once(YARN_ENV, "HADOOP_YARN_ENV_PROCESSED"));
        steps.extend(["init", "nativelib", "classpath"].map(Step::Hook));
        steps.extend(source(beneath("HOME", ".hadooprc")));
        steps.push(Step::Hook("finalize"));
        steps
    }

    /// Fills in what is still unset. Unlike Hadoop's script, this can do without a `HADOOP_HOME`
    /// or a `JAVA_HOME`, and a site may name either as late as it likes.
    fn finish(&mut self, user: &str) {
        for fallback in BOOTSTRAP.into_iter().chain(basics(user)) {
            self.fall_back(fallback);
        }
        self.fall_back(set("HADOOP_LOG_DIR", "", &format!("/tmp/hadoop-{user}/logs")));
        for (older, name) in RENAMES {
            if let Some(value) = self.get(older) {
                self.set(name, value.to_owned());
            }
        }
        // Containers need these two, even where the site has left out the `export`.
        if let Some(home) = self.get("HADOOP_HOME") {
            self.export("HADOOP_HOME", home.to_owned());
        }
        let java_on_path = || Some(java::home_on(self.get("PATH")?)?.display().to_string());
        if let Some(home) = self.get("JAVA_HOME").map(str::to_owned).or_else(java_on_path) {
            self.export("JAVA_HOME", home);
        }
    }

    /// Warns if the scripts change `HADOOP_CONF_DIR`, because Hadoop would then read its files from
    /// the new directory.
    fn other_directory_than(&self, directory: &Path) -> Option<Problem> {
        let named = self.get(CONF_DIR)?;
        if Path::new(named).canonicalize().ok() == directory.canonicalize().ok() {
            return None;
        }
        let message = format!(
            "is changed to {}, where Hadoop would go on reading; Spinnery reads the directory \
             that it was given. Give it that one, or remove the assignment",
            quoted(named)
        );
        let origin = scripts::last_assignment(directory, CONF_DIR);
        Some(Problem::warning(&origin.unwrap_or(Origin::file(HADOOP_ENV)), message).about(CONF_DIR))
    }

    /// A variable that has a value, exported or not.
    pub fn get(&self, name: &str) -> Option<&str> {
        let value = self.exported.get(name).or(self.unexported.get(name));
        value.map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Sets a variable. Like an assignment in the shell, this leaves it exported if it was.
    fn set(&mut self, name: &str, value: String) {
        match self.exported.get_mut(name) {
            Some(exported) => *exported = value,
            None => drop(self.unexported.insert(name.to_owned(), value)),
        }
    }

    fn export(&mut self, name: &str, value: String) {
        self.unexported.remove(name);
        self.exported.insert(name.to_owned(), value);
    }

    fn fall_back(&mut self, Fallback { name, base, text, is_exported }: Fallback) {
        let start = if base.is_empty() { Some("") } else { self.get(base) };
        if let (None, Some(start)) = (self.get(name), start) {
            let value = format!("{start}{text}");
            if is_exported { self.export(name, value) } else { self.set(name, value) }
        }
    }
}

/// The files `shellprofile.d/*.sh`, by name.
fn profiles(directory: &Path) -> Vec<PathBuf> {
    let entries = directory.join("shellprofile.d").read_dir().into_iter().flatten().flatten();
    let is_profile = |name: &str| name.ends_with(".sh") && !name.starts_with('.');
    let profiles = entries.filter(|entry| is_profile(&entry.file_name().to_string_lossy()));
    let mut paths: Vec<_> = profiles.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
