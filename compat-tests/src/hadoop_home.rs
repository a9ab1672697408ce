//! A `HADOOP_HOME` in the layout of Apache's release, from the jars in `pins/hadoop-home.txt`.

use std::fmt::Write;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::other_users::OtherUsers;
use crate::{cache, crate_directory, downloads};

/// The variables that Hadoop's scripts set to its home. The default class paths refer to them.
pub const VARIABLES: [&str; 5] = [
    "HADOOP_HOME",
    "HADOOP_COMMON_HOME",
    "HADOOP_HDFS_HOME",
    "HADOOP_MAPRED_HOME",
    "HADOOP_YARN_HOME",
];

/// Creates `root/hadoop`, which every user of the suite can read.
pub(crate) fn install(root: &Path, other_users: Option<&OtherUsers>) -> Result<PathBuf> {
    let home = fetch("hadoop-home")?;
    let link = root.join("hadoop");
    let shared = other_users.map(|users| users.share(&home, "hadoop")).transpose()?;
    symlink(shared.unwrap_or(home), &link)?;
    Ok(link)
}

/// What Apache's NodeManager needs for MapReduce's shuffle, beyond the jars of `maven.txt`.
pub fn shuffle_jars(home: &Path) -> Result<Vec<PathBuf>> {
    let is_needed = |jar: &PathBuf| {
        let name = jar.file_name().unwrap_or_default().to_string_lossy();
        ["netty-", "jetty-http", "jetty-util", "leveldbjni", "hadoop-mapreduce-client-shuffle"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
    };
    Ok(crate::files_under(&home.join("share"))?.into_iter().filter(is_needed).collect())
}

/// Returns a directory with the jars of `pins/SET.txt`. One run of Maven fetches them all, unless
/// the cache has them.
pub fn fetch(set: &str) -> Result<PathBuf> {
    let pins = fs::read_to_string(crate_directory().join(format!("pins/{set}.txt")))?;
    let entry = cache::entry(set, pins.as_bytes(), |entry| {
        eprintln!("Fetching Hadoop's jars into {}", entry.display());
        let mut directory = entry.join("home");
        let mut items = String::new();
        let mut expected = Vec::new();
        for line in pins.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            if line.starts_with('[') {
                directory = entry.join("home").join(line.trim_matches(['[', ']']));
                continue;
            }
            let parts: Option<[&str; 4]> =
                line.split([':', ' ']).collect::<Vec<_>>().try_into().ok();
            let [group, name, version, checksum] =
                parts.with_context(|| format!("pins/{set}.txt: {line} is not a pin"))?;
            write!(
                items,
                "<artifactItem><groupId>{group}</groupId><artifactId>{name}</artifactId>\
                 <version>{version}</version><outputDirectory>{}</outputDirectory></artifactItem>",
                quick_xml::escape::escape(directory.to_string_lossy())
            )?;
            expected.push((directory.join(format!("{name}-{version}.jar")), checksum));
        }
        let project = format!(
            "<project><modelVersion>4.0.0</modelVersion>\
             <groupId>spinnery</groupId><artifactId>jars</artifactId><version>1</version>\
             <build><plugins><plugin><artifactId>maven-dependency-plugin</artifactId>\
             <configuration><artifactItems>{items}</artifactItems></configuration>\
             </plugin></plugins></build></project>"
        );
        fs::write(entry.join("pom.xml"), project)?;
        downloads::maven_copy(entry, &[])?;
        for (jar, checksum) in expected {
            let found = cache::sha256(&fs::read(&jar)?);
            ensure!(found == checksum, "Maven delivered {} with SHA-256 {found}", jar.display());
        }
        Ok(())
    })?;
    Ok(entry.join("home"))
}
