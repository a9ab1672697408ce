//! Composes the environment variables that a container starts with.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use spinnery_conf::node::{LaunchSettings, is_variable_name};
use spinnery_records::{ContainerId, LaunchContext, NodeId};

use super::script::{Script, replace_markers};
use super::work_directory::TOKENS;
use crate::disks::Directories;
use crate::layout;

/// What `<ADD_OPENS>` stands for from Java 17 on.
const JAVA_17_OPTIONS: &str = "--add-opens=java.base/java.lang=ALL-UNNAMED \
     --add-exports=java.base/sun.net.dns=ALL-UNNAMED \
     --add-exports=java.base/sun.net.util=ALL-UNNAMED";

/// The part of containers' environment that is the same for the whole node.
pub struct NodeEnvironment {
    settings: LaunchSettings,
    node: NodeId,
    web_port: u16,
    java_options: &'static str,
}

/// Fails if the launch script could not export one of the variables.
pub fn check(context: &LaunchContext) -> Result<(), String> {
    match context.environment.keys().find(|name| !is_variable_name(name)) {
        Some(name) => Err(format!("{name:?} is not a valid name for an environment variable.")),
        None => Ok(()),
    }
}

impl NodeEnvironment {
    pub fn new(settings: &LaunchSettings, node: NodeId, web_port: u16) -> Self {
        let java = settings.inherited.get("JAVA_HOME").and_then(|home| java_version(home.as_ref()));
        let java_options = if java >= Some(17) { JAVA_17_OPTIONS } else { "" };
        NodeEnvironment { settings: settings.clone(), node, web_port, java_options }
    }

    /// The launch script of a container that works and logs in the first of `directories`.
    pub fn script(
        &self,
        container: ContainerId,
        user: &str,
        context: &LaunchContext,
        directories: &Directories,
        metadata: &BTreeMap<String, Vec<u8>>,
    ) -> String {
        let services: Vec<_> =
            metadata.keys().map(|name| format!("NM_AUX_SERVICE_{name}")).collect();
        let metadata = metadata.values().map(|bytes| BASE64_STANDARD.encode(bytes));
        let mut own: Vec<(&str, String)> = self.own_variables(container, user, directories);
        own.extend(services.iter().map(String::as_str).zip(metadata));
        let logs = layout::container_logs(&directories.logs[0], container).display().to_string();
        let replace = |text: &str| replace_markers(text, &logs, self.java_options);
        let is_own = |name: &str| name == "JVM_PID" || own.iter().any(|(own, _)| *own == name);
        let mut expanded: BTreeMap<&str, String> = (context.environment.iter())
            .filter(|(name, _)| !is_own(name))
            .map(|(name, value)| (name.as_str(), replace(value)))
            .collect();
        for (name, forced) in &self.settings.forced {
            // As in `Apps.addToEnvironment`, the administrator's value joins the application's.
            let value = match expanded.remove(name.as_str()) {
                Some(own) if own != *forced => format!("{own}:{forced}"),
                _ => forced.clone(),
            };
            expanded.insert(name, value);
        }
        if let Some(first) = &self.settings.forced_path {
            let rest = expanded.remove("PATH").unwrap_or_else(|| "$PATH".to_owned());
            expanded.insert("PATH", format!("{first}:{rest}"));
        }
        // Inherited variables are set even where the application has its own, which may build on
        // them, as in `PATH=/opt/bin:$PATH`.
        let inherited = self.settings.inherited.iter().filter(|(name, _)| is_variable_name(name));
        let literal = inherited.map(|(name, value)| (name.as_str(), value.clone())).chain(own);
        let command = replace(&context.commands.join(" "));
        Script { literal: literal.collect(), expanded, command }.render()
    }

    /// The variables that Hadoop's NodeManager sets, and that an application cannot override.
    fn own_variables(
        &self,
        container: ContainerId,
        user: &str,
        directories: &Directories,
    ) -> Vec<(&'static str, String)> {
        let list = |roots: &[PathBuf], below: &dyn Fn(&Path) -> PathBuf| {
            roots.iter().map(|root| below(root).display().to_string()).collect::<Vec<_>>().join(",")
        };
        let application = container.application();
        let work = layout::work_directory(&directories.local[0], user, container);
        vec![
            ("HADOOP_TOKEN_FILE_LOCATION", work.join(TOKENS).display().to_string()),
            ("CONTAINER_ID", container.to_string()),
            ("NM_HOST", self.node.host.to_string()),
            ("NM_PORT", self.node.port.to_string()),
            ("NM_HTTP_PORT", self.web_port.to_string()),
            (
                "LOCAL_DIRS",
                list(&directories.local, &|local| {
                    layout::application_directory(local, user, application)
                }),
            ),
            (
                "LOCAL_USER_DIRS",
                list(&directories.local, &|local| layout::user_directory(local, user).join("")),
            ),
            ("LOG_DIRS", list(&directories.logs, &|logs| layout::container_logs(logs, container))),
            ("USER", user.to_owned()),
            ("LOGNAME", user.to_owned()),
            ("HOME", self.settings.home.clone()),
            ("PWD", work.display().to_string()),
        ]
    }
}

/// The first number of a JDK's version, which is 1 up to Java 8.
fn java_version(home: &Path) -> Option<u32> {
    let release = std::fs::read_to_string(home.join("release")).ok()?;
    let version = release.lines().find_map(|line| line.strip_prefix("JAVA_VERSION=\""))?;
    version.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}
