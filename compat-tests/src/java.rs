//! The Java side: compiles `java/` against Hadoop's jars, and starts JVMs that cost little.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::tools::{Tool, java_home, output_of};
use crate::{cache, crate_directory, downloads, files_under, workspace_directory};

/// Options for short-lived JVMs, which otherwise spend most of their CPU time on the optimizing
/// compiler and on the collector's threads.
pub const CHEAP_JVM: [&str; 3] =
    ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"];

/// A method marked `@Case`.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Case {
    pub name: String,
    pub slow: bool,
    pub spinnery_only: bool,
}

/// The compiled cases, and the class path with which to start JVMs for them.
pub struct Java {
    classpath: OsString,
    /// The directory of our own classes.
    pub(crate) classes: PathBuf,
    /// The class-data archive that shortens each JVM's start.
    class_data: PathBuf,
    cases_by_class: BTreeMap<String, Vec<Case>>,
}

impl Java {
    /// Fetches the jars and compiles the sources, unless the cache has them. Warnings are errors.
    pub fn prepare() -> Result<Self> {
        let jars = downloads::jars("maven.txt")?;
        let libraries = env::join_paths(&jars)?;
        let class_data = class_data(&libraries)?;
        let mut sources = files_under(&crate_directory().join("java"))?;
        // The NodeManager compiles this file only at run time, so it is checked for warnings here.
        sources.push(workspace_directory().join("nodemanager/src/services/java/ServiceHost.java"));
        let mut inputs = libraries.as_encoded_bytes().to_vec();
        for source in &sources {
            inputs.extend(fs::read(source)?);
        }
        let classpath_with =
            |classes: &Path| env::join_paths(jars.iter().map(PathBuf::as_path).chain([classes]));
        let classes = cache::entry("classes", &inputs, |classes| {
            eprintln!("Compiling the Java cases");
            compile(&sources, &libraries, classes)?;
            let listing = output_of(
                jvm(&classpath_with(classes)?, &class_data)?.arg("harness.Catalog").arg(classes),
            )?;
            Ok(fs::write(classes.join("cases.json"), listing)?)
        })?;
        let cases_by_class = serde_json::from_slice(&fs::read(classes.join("cases.json"))?)?;
        Ok(Self { classpath: classpath_with(&classes)?, classes, class_data, cases_by_class })
    }

    /// A JVM that finds Hadoop's classes, ours, and the files in `configuration`.
    pub fn command(&self, configuration: Option<&Path>) -> Result<Command> {
        let mut classpath = self.classpath.clone();
        if let Some(configuration) = configuration {
            classpath.push(":");
            classpath.push(configuration);
        }
        jvm(&classpath, &self.class_data)
    }

    pub fn cases_of(&self, class: &str) -> Result<&[Case]> {
        let cases = self.cases_by_class.get(class);
        Ok(cases.with_context(|| format!("no Java class {class} has a @Case method"))?)
    }
}

/// Compiles Java that the product carries as source, only for the warnings.
pub fn lint(sources: &[PathBuf]) -> Result<()> {
    let libraries = env::join_paths(downloads::jars("maven.txt")?)?;
    compile(sources, &libraries, tempfile::tempdir()?.path())
}

fn jvm(classpath: &OsString, class_data: &Path) -> Result<Command> {
    let mut java = Tool::JAVA.command()?;
    // The locale decides how a JVM encodes file names.
    java.env("LC_ALL", "C.UTF-8")
        .args(CHEAP_JVM)
        .args(["-Xshare:auto", "-Xlog:cds=off", "-Xlog:class+path=off"])
        .arg(format!("-XX:SharedArchiveFile={}", class_data.display()))
        .args(["-Dfile.encoding=UTF-8", "-Djava.net.preferIPv4Stack=true"])
        .arg("--add-opens=java.base/java.lang=ALL-UNNAMED")
        .arg("-cp")
        .arg(classpath);
    Ok(java)
}

fn compile(files: &[PathBuf], libraries: &OsString, classes: &Path) -> Result<()> {
    let (sources, resources): (Vec<_>, Vec<_>) =
        files.iter().partition(|file| file.extension().is_some_and(|suffix| suffix == "java"));
    output_of(
        Tool::JAVAC
            .command()?
            .args(CHEAP_JVM.map(|option| format!("-J{option}")))
            // Hadoop's own jars name annotations and paths that they do not ship.
            .args(["-Xlint:all,-classfile,-path", "-Werror", "-proc:none", "-encoding", "UTF-8"])
            .arg("-cp")
            .arg(libraries)
            .arg("-d")
            .arg(classes)
            .args(sources),
    )?;
    for resource in resources {
        fs::copy(resource, classes.join(resource.file_name().unwrap_or_default()))?;
    }
    Ok(())
}

/// An archive of the classes that a Hadoop client loads as it starts, parsed and verified once.
fn class_data(libraries: &OsString) -> Result<PathBuf> {
    let java = java_home()?;
    let inputs =
        format!("{libraries:?} {java:?} {:?}", java.join("release").metadata()?.modified()?);
    let entry = cache::entry("class-data", inputs.as_bytes(), |entry| {
        let archive = entry.join("hadoop.jsa");
        // Printing the usage loads the client's classes and opens no connection. A failure is
        // ignored, since JVMs also work without the archive.
        Tool::JAVA
            .command()?
            .args(CHEAP_JVM)
            .arg(format!("-XX:ArchiveClassesAtExit={}", archive.display()))
            .arg("-cp")
            .arg(libraries)
            .args(["org.apache.hadoop.yarn.client.cli.NodeCLI", "-help"])
            .output()?;
        Ok(())
    })?;
    Ok(entry.join("hadoop.jsa"))
}
