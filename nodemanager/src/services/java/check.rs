//! Checks whether a machine has what a service in Java needs, for the NodeManager and for `spinnery
//! check`.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use spinnery_conf::node::{JavaServiceSettings, NodeManagerSettings, ServiceSettings};
use spinnery_conf::{Problem, Site, quoted};
use zip::ZipArchive;

const SERVICE_API: &str = "org.apache.hadoop.yarn.server.api.AuxiliaryService";

/// The programs and jars that compile and run a service's host.
pub struct JavaTools {
    pub java: PathBuf,
    pub compiler: PathBuf,
    pub compiler_arguments: &'static [&'static str],
    /// Hadoop's class path, without wildcards.
    pub hadoop: Vec<PathBuf>,
}

/// Checks the site's services in Java. It gives only warnings, since a NodeManager runs without
/// such a service and this may be another machine.
pub fn check_services(site: &Site) -> Vec<Problem> {
    let services = NodeManagerSettings::load(site).settings.services;
    let checked = site.read(|reader| {
        for (name, service) in &services {
            let ServiceSettings::Java(settings) = service else { continue };
            for missing in missing_requirements(name, settings) {
                let message = format!("{name} cannot start on this machine: {missing}");
                reader.warn(ServiceSettings::NAMES_KEY, message);
            }
        }
    });
    checked.problems
}

fn missing_requirements(name: &str, settings: &JavaServiceSettings) -> Vec<String> {
    let mut missing_requirements: Vec<_> =
        [programs(settings).err(), hadoop(settings).err()].into_iter().flatten().collect();
    let entries = settings.hadoop_class_path.iter().map(String::as_str);
    let class_path = expand(settings.class_path.split(':').chain(entries));
    if settings.remote_class_path.is_empty() && !has_class(&class_path, &settings.class) {
        missing_requirements.push(format!(
            "the class {} is in no jar of Hadoop's class path or of {}; name its jar there",
            quoted(&settings.class),
            JavaServiceSettings::class_path_key(name)
        ));
    }
    missing_requirements
}

impl JavaTools {
    pub fn find(settings: &JavaServiceSettings) -> Result<JavaTools, String> {
        let tools = programs(settings)?;
        Ok(JavaTools { hadoop: hadoop(settings)?, ..tools })
    }
}

fn programs(settings: &JavaServiceSettings) -> Result<JavaTools, String> {
    let home = settings.java_home.as_ref().filter(|home| home.join("bin/java").is_file());
    let home = home.ok_or("it needs a JDK; install one, and export JAVA_HOME in hadoop-env.sh")?;
    let java = home.join("bin/java");
    // Java 8 has its runtime inside the JDK, and later runtimes often carry the compiler's module.
    let jdk = if home.ends_with("jre") { home.parent().unwrap_or(home) } else { home };
    let (compiler, compiler_arguments) = match jdk.join("bin/javac") {
        javac if javac.is_file() => (javac, &[][..]),
        _ if fs::read_to_string(home.join("release"))
            .is_ok_and(|release| release.contains("jdk.compiler")) =>
        {
            (java.clone(), &["--module", "jdk.compiler/com.sun.tools.javac.Main"][..])
        }
        _ => {
            let home = quoted(&home.to_string_lossy());
            return Err(format!("it needs Java's compiler, which {home} lacks; install the JDK"));
        }
    };
    Ok(JavaTools { java, compiler, compiler_arguments, hadoop: Vec::new() })
}

fn hadoop(settings: &JavaServiceSettings) -> Result<Vec<PathBuf>, String> {
    let class_path = expand(settings.hadoop_class_path.iter().map(String::as_str));
    let missing = "it needs Hadoop's jars; export HADOOP_HOME or HADOOP_CLASSPATH in hadoop-env.sh";
    has_class(&class_path, SERVICE_API).then_some(class_path).ok_or_else(|| missing.to_owned())
}

/// Expands a class path as Java does: a last part of `*` stands for the jars in that directory.
fn expand<'a>(entries: impl Iterator<Item = &'a str>) -> Vec<PathBuf> {
    let is_jar = |path: &PathBuf| {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("jar"))
    };
    let expand = |entry: &str| match entry.strip_suffix("/*") {
        Some(directory) => {
            let files = Path::new(directory).read_dir().into_iter().flatten().flatten();
            files.map(|file| file.path()).filter(is_jar).collect()
        }
        None => vec![PathBuf::from(entry)],
    };
    entries.filter(|entry| !entry.is_empty()).flat_map(expand).collect()
}

fn has_class(class_path: &[PathBuf], class: &str) -> bool {
    let name = class.replace('.', "/") + ".class";
    let in_jar = |jar: &Path| {
        let jar = ZipArchive::new(BufReader::new(File::open(jar).ok()?)).ok()?;
        jar.index_for_name(&name)
    };
    // The search is backwards because YARN's jars come last.
    class_path
        .iter()
        .rev()
        .any(|entry| entry.join(&name).is_file() || entry.is_file() && in_jar(entry).is_some())
}
