//! The settings of auxiliary services, such as shuffles, which run beside containers and outlive
//! them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::launch::is_variable_name;
use crate::keys::keys;
use crate::values::{Count, Flag, List, Port, Seconds, Text};
use crate::{Environment, Reader, quoted, to_xml};

keys! {
    "Auxiliary services", read by "the NodeManager, which also looks for `mapreduce.shuffle.*` in mapred-site.xml";
    NAMES: List = "yarn.nodemanager.aux-services", "The services to run, such as `mapreduce_shuffle`.";
    CLASS: Text = "yarn.nodemanager.aux-services.<name>.class",
        "The service's Java class. MapReduce's `ShuffleHandler`, the default for \
         `mapreduce_shuffle`, is built in; any other class runs in a JVM.";
    CLASS_PATH: Text = "yarn.nodemanager.aux-services.<name>.classpath",
        "Jars that only this service loads, in preference to Hadoop's.";
    REMOTE_CLASS_PATH: Text = "yarn.nodemanager.aux-services.<name>.remote-classpath",
        "Instead of `classpath`, the URL of a jar or of an archive of jars. It must be \
         writable only by the NodeManager's user.";
    SYSTEM_CLASSES: List = "yarn.nodemanager.aux-services.<name>.system-classes",
        "The classes and packages that the service still loads from Hadoop's class path.";
    JAVA_OPTIONS: Text = "spinnery.nodemanager.aux-services.<name>.java-options",
        "Options for the service's JVM, separated by spaces.";
    PORT: Port = "mapreduce.shuffle.port" or "13562",
        "Where reducers fetch map outputs. 0 takes any free port.";
    MAX_CONNECTIONS: Count = "mapreduce.shuffle.max.connections" or "0",
        "Beyond this many connections, reducers are told to retry in a second. 0 means 4096.";
    BACKLOG: Count = "mapreduce.shuffle.listen.queue.size" or "128",
        "How many connections may wait to be accepted. A value below 1024 is raised to 1024.";
    KEEP_ALIVE: Flag = "mapreduce.shuffle.connection-keep-alive.enable" or "false",
        "Whether a connection stays open for another request, even if the reducer did not ask.";
    IDLE_LIMIT: Seconds = "mapreduce.shuffle.connection-keep-alive.timeout" or "5",
        "How long an idle connection stays open.";
    ENCRYPTED: Flag = "mapreduce.shuffle.ssl.enabled" or "false",
        "Whether the shuffle uses TLS, with the keystore of ssl-server.xml.";
}

const SHUFFLE_HANDLER: &str = "org.apache.hadoop.mapred.ShuffleHandler";
const TIMELINE_COLLECTOR: &str =
    "org.apache.hadoop.yarn.server.timelineservice.collector.PerNodeTimelineCollectorsAuxService";
const DEFAULT_MAX_CONNECTIONS: usize = 4096;
const MIN_BACKLOG: u32 = 1024;
/// The most services on a node. It is limited because each may be a JVM.
const MAX_SERVICES: usize = 32;

/// The settings of one auxiliary service, which is built in or runs in a JVM.
#[derive(Clone, Debug)]
pub enum ServiceSettings {
    Shuffle(ShuffleSettings),
    Java(JavaServiceSettings),
}

/// The settings of the built-in MapReduce shuffle.
#[derive(Clone, Debug)]
pub struct ShuffleSettings {
    pub port: u16,
    pub max_connections: usize,
    pub backlog: u32,
    /// Whether a connection stays open for another request even if the reducer did not ask.
    pub keeps_alive: bool,
    /// How long an idle connection stays open.
    pub idle_limit: Duration,
    pub uses_tls: bool,
}

/// What is needed to run an auxiliary service's Java class in a JVM of its own.
#[derive(Clone, Debug)]
pub struct JavaServiceSettings {
    pub class: String,
    /// The jars for the service's own class loader, or empty.
    pub class_path: String,
    /// The URL of a jar or an archive for the service's own class loader, or empty.
    pub remote_class_path: String,
    /// The classes and packages that still come from Hadoop's class path.
    pub system_classes: Vec<String>,
    pub java_home: Option<PathBuf>,
    pub java_options: Vec<String>,
    /// What `yarn classpath` would print, entry by entry.
    pub hadoop_class_path: Vec<String>,
    /// The environment that Apache's NodeManager would have been started with.
    pub variables: BTreeMap<String, String>,
    /// The site's keys as a Hadoop XML file.
    pub configuration: String,
}

impl ServiceSettings {
    /// The key that lists the services, for messages.
    pub const NAMES_KEY: &str = NAMES.name;

    pub(super) fn read_all(reader: &mut Reader) -> BTreeMap<String, ServiceSettings> {
        let names = reader.get(&NAMES);
        if names.len() > MAX_SERVICES {
            let message =
                format!("names {} services, and the limit is {MAX_SERVICES}", names.len());
            reader.error(NAMES.name, message);
            return BTreeMap::new();
        }
        let read =
            |name: String| ServiceSettings::read(reader, &name).map(|service| (name, service));
        names.into_iter().filter_map(read).collect()
    }

    fn read(reader: &mut Reader, name: &str) -> Option<ServiceSettings> {
        // The name becomes part of an environment variable's name.
        if !is_variable_name(name) {
            let rule = "a service's name has only a-z, A-Z, 0-9 and _, and no digit first";
            let hint = if name == "mapreduce.shuffle" { "; write mapreduce_shuffle" } else { "" };
            reader.error(NAMES.name, format!("{} is not valid: {rule}{hint}", quoted(name)));
            return None;
        }
        let class = reader.optional_for(&CLASS, &[name]).filter(|class| !class.is_empty());
        let Some(class) = class.or((name == "mapreduce_shuffle").then(|| SHUFFLE_HANDLER.into()))
        else {
            let key = CLASS.name_for(&[name]);
            reader.error(NAMES.name, format!("{} has no class; set {key}", quoted(name)));
            return None;
        };
        if class == TIMELINE_COLLECTOR {
            let cause = "is unsupported, and is left out: nothing is sent to a timeline server";
            reader.warn(NAMES.name, format!("{} {cause}", quoted(name)));
            return None;
        }
        if class == SHUFFLE_HANDLER {
            reader.add_keys_of("mapred-site.xml", "mapreduce.shuffle.");
            return Some(ServiceSettings::Shuffle(ShuffleSettings::read(reader)));
        }
        Some(ServiceSettings::Java(JavaServiceSettings::read(reader, name, class)))
    }
}

impl ShuffleSettings {
    /// The key of `port`, for messages.
    pub const PORT_KEY: &str = PORT.name;
    /// The key of `uses_tls`, for messages.
    pub const TLS_KEY: &str = ENCRYPTED.name;

    fn read(reader: &mut Reader) -> Self {
        ShuffleSettings {
            port: reader.get(&PORT),
            max_connections: match reader.get(&MAX_CONNECTIONS) {
                0 => DEFAULT_MAX_CONNECTIONS,
                limit => limit as usize,
            },
            backlog: reader.get(&BACKLOG).max(MIN_BACKLOG),
            keeps_alive: reader.get(&KEEP_ALIVE),
            idle_limit: reader.get(&IDLE_LIMIT),
            uses_tls: reader.get(&ENCRYPTED),
        }
    }
}

impl JavaServiceSettings {
    /// The key of this service's `class_path`, for messages.
    pub fn class_path_key(name: &str) -> String {
        CLASS_PATH.name_for(&[name])
    }

    fn read(reader: &mut Reader, name: &str, class: String) -> Self {
        let class_path = reader.get_for(&CLASS_PATH, &[name]);
        let remote_class_path = reader.get_for(&REMOTE_CLASS_PATH, &[name]);
        if !class_path.is_empty() && !remote_class_path.is_empty() {
            let message = format!("is set beside {}; remove one", Self::class_path_key(name));
            reader.error(&REMOTE_CLASS_PATH.name_for(&[name]), message);
        }
        // `AuxiliaryServiceWithCustomClassLoader.getInstance` looks under the class's name, and
        // Hadoop's manual says the service's.
        let system_classes =
            [name, &class].map(|owner| reader.optional_for(&SYSTEM_CLASSES, &[owner]));
        let own_options = reader.get_for(&JAVA_OPTIONS, &[name]);
        let site = reader.site();
        let environment = reader.site().environment();
        let mut java_options = inherited_options(environment);
        java_options.extend(own_options.split_whitespace().map(str::to_owned));
        JavaServiceSettings {
            system_classes: system_classes.into_iter().flatten().next().unwrap_or_default(),
            java_home: environment.variable("JAVA_HOME").map(PathBuf::from),
            hadoop_class_path: hadoop_class_path(environment),
            variables: environment.variables.clone(),
            configuration: to_xml(site.resolved()),
            class,
            class_path,
            remote_class_path,
            java_options,
        }
    }
}

/// The JVM options that a service inherits: the memory that the site gave Apache's NodeManager,
/// which is mostly for these services, and its system properties. Agents, JMX and GC logs are left
/// out, because they take a port or a file that JVMs cannot share.
fn inherited_options(environment: &Environment) -> Vec<String> {
    let sizes =
        ["YARN_NODEMANAGER_HEAPSIZE", "YARN_HEAPSIZE", "HADOOP_HEAPSIZE_MAX", "HADOOP_HEAPSIZE"];
    let heap = sizes.iter().find_map(|name| environment.shell_variable(name)).map(|size| {
        let is_bare = size.ends_with(|last: char| last.is_ascii_digit());
        format!("-Xmx{size}{}", if is_bare { "m" } else { "" })
    });
    let is_inherited = |option: &&str| {
        ["-Xmx", "-XX:MaxDirectMemorySize=", "-D"].iter().any(|start| option.starts_with(start))
            && !option.starts_with("-Dcom.sun.management.")
    };
    let options = environment.jvm_options();
    heap.into_iter().chain(options.filter(is_inherited).map(str::to_owned)).collect()
}

fn hadoop_class_path(environment: &Environment) -> Vec<String> {
    let entries =
        |name| environment.shell_variable(name).into_iter().flat_map(|value| value.split(':'));
    let mut path: Vec<String> = entries("HADOOP_CONF_DIR").map(str::to_owned).collect();
    for (part, directory) in
        [("COMMON", "common"), ("HDFS", "hdfs"), ("MAPRED", "mapreduce"), ("YARN", "yarn")]
    {
        let Some(home) = environment.shell_variable(&format!("HADOOP_{part}_HOME")) else {
            continue;
        };
        // Apache's tarball has the jars below the home, and distributions' packages right in it.
        let below = format!("{home}/share/hadoop/{directory}");
        let jars = if Path::new(&below).is_dir() { &below } else { home };
        path.extend([format!("{jars}/lib/*"), format!("{jars}/*")]);
    }
    let added = entries("HADOOP_CLASSPATH").chain(entries("YARN_USER_CLASSPATH"));
    let is_first = ["HADOOP_USER_CLASSPATH_FIRST", "YARN_USER_CLASSPATH_FIRST"]
        .iter()
        .any(|name| environment.shell_variable(name).is_some());
    let at = if is_first { 0 } else { path.len() };
    // An empty entry would stand for the working directory.
    path.splice(at..at, added.filter(|entry| !entry.is_empty()).map(str::to_owned));
    path
}
