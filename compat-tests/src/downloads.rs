//! Jars and Spark releases, fetched through Maven and pip in the versions that `pins/` names.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;

use crate::tools::{Tool, output_of};
use crate::{cache, crate_directory};

const MAVEN_COPY: &str = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy";

/// The jars that a file in `pins/` lists, in its order.
pub fn jars(pins: &str) -> Result<Vec<PathBuf>> {
    fs::read_to_string(crate_directory().join("pins").join(pins))?
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(|line| jar(line).with_context(|| format!("pins/{pins}: {line}")))
        .collect()
}

/// Fetches the jar of one line of a pin file, which has Maven coordinates and a SHA-256.
fn jar(pin: &str) -> Result<PathBuf> {
    let (coordinates, checksum) = pin.split_once(' ').context("the checksum is missing")?;
    let name = coordinates.split(':').skip(1).collect::<Vec<_>>().join("-");
    let file = format!("{name}.jar");
    let entry = cache::entry(&name, pin.as_bytes(), |entry| {
        eprintln!("Fetching {coordinates}");
        let directory = format!("-DoutputDirectory={}", entry.display());
        maven_copy(entry, &[format!("-Dartifact={coordinates}"), directory])?;
        let found = cache::sha256(&fs::read(entry.join(&file))?);
        ensure!(found == checksum, "Maven delivered a file whose SHA-256 is {found}");
        Ok(())
    })?;
    Ok(entry.join(file))
}

/// Copies the jars that `arguments`, or a pom.xml in `directory`, name.
pub(crate) fn maven_copy(directory: &Path, arguments: &[String]) -> Result<()> {
    let own = std::env::var("MAVEN_OPTS").unwrap_or_default();
    let mut maven = Tool::MAVEN.command()?;
    maven.current_dir(directory).env("MAVEN_OPTS", format!("-XX:TieredStopAtLevel=1 {own}"));
    maven.args(["--batch-mode", "--quiet", "--strict-checksums", MAVEN_COPY]).args(arguments);
    output_of(&mut maven).map(drop)
}

/// A `SPARK_HOME` for the `pyspark` release that `pins/spark-RELEASE.txt` names.
pub fn spark_home(release: &str) -> Result<PathBuf> {
    let pins = crate_directory().join(format!("pins/spark-{release}.txt"));
    let pin = fs::read(&pins).with_context(|| pins.display().to_string())?;
    let entry = cache::entry("spark", &pin, |entry| {
        eprintln!(
            "Fetching Spark {release} with pip (up to 450 MB, once) into {}",
            entry.display()
        );
        let build_pins = crate_directory().join("pins/spark-build.txt");
        let download = tempfile::tempdir_in(entry)?;
        output_of(
            Tool::PYTHON
                .command()?
                .args(["-m", "pip", "download", "--no-deps", "--require-hashes", "--requirement"])
                .arg(&pins)
                // Older releases of pip know only the first.
                .envs(["PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT"].map(|name| (name, &build_pins)))
                .arg("--dest")
                .arg(download.path()),
        )?;
        eprintln!("Unpacking Spark");
        tar::Archive::new(GzDecoder::new(File::open(only_child(download.path())?)?))
            .unpack(download.path().join("unpacked"))?;
        lay_out_spark(&only_child(&download.path().join("unpacked"))?, &entry.join("home"))
    })?;
    Ok(entry.join("home"))
}

/// Rearranges the source package as a Spark release, which spares pip building a wheel of it.
fn lay_out_spark(package: &Path, home: &Path) -> Result<()> {
    fs::rename(package.join("deps"), home)?;
    fs::rename(package, home.join("python"))?;
    Ok(())
}

fn only_child(directory: &Path) -> Result<PathBuf> {
    let child = fs::read_dir(directory)?.next();
    Ok(child.with_context(|| format!("{} is empty", directory.display()))??.path())
}
