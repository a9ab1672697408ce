//! The programs that the tests need from the machine.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// A program that is expected on `PATH`.
#[derive(Clone, Copy)]
pub struct Tool {
    program: &'static str,
    /// What to install if the program is missing.
    remedy: &'static str,
}

impl Tool {
    pub const JAVA: Self =
        Self { program: "java", remedy: "Java 17 or 21 (Debian: openjdk-17-jdk-headless)" };
    pub const JAVAC: Self =
        Self { program: "javac", remedy: "JDK 17 or 21 (Debian: openjdk-17-jdk-headless)" };
    pub const KEYTOOL: Self = Self { program: "keytool", ..Self::JAVA };
    pub const MAVEN: Self = Self { program: "mvn", remedy: "Maven (Debian: maven)" };
    pub const MICROMAMBA: Self =
        Self { program: "micromamba", remedy: "it to fetch Java 8, or set JAVA_8_HOME" };
    pub const NPM: Self = Self { program: "npm", remedy: "Node.js with npm (Debian: npm)" };
    pub const PYTHON: Self = Self {
        program: "python3",
        remedy: "Python 3.11 or later with pip (Debian: python3-pip, python3-venv)",
    };

    /// Where the program is. Java's tools come from `JAVA_HOME` when that is set, as Spark's do.
    pub fn path(self) -> Result<PathBuf> {
        let java_bin = env::var_os("JAVA_HOME").map(|home| PathBuf::from(home).join("bin"));
        let search_path = env::var_os("PATH").unwrap_or_default();
        java_bin
            .into_iter()
            .chain(env::split_paths(&search_path))
            .map(|directory| directory.join(self.program))
            .find(|path| path.is_file())
            .with_context(|| format!("`{}` is not on PATH: install {}", self.program, self.remedy))
    }

    /// Names every missing tool at once, before any long step.
    pub fn require(tools: &[Self]) -> Result<()> {
        let missing: Vec<_> =
            tools.iter().filter_map(|tool| Some(tool.path().err()?.to_string())).collect();
        ensure!(missing.is_empty(), "{}", missing.join("\n       "));
        Ok(())
    }

    pub fn command(self) -> Result<Command> {
        Ok(Command::new(self.path()?))
    }
}

/// The installation that `java` belongs to.
pub fn java_home() -> Result<PathBuf> {
    let java = Tool::JAVA.path()?.canonicalize()?;
    Ok(java.ancestors().nth(2).context("`java` is not in a bin directory")?.to_owned())
}

/// Runs a set-up step, and returns its standard output. The rest is shown only if it fails.
pub fn output_of(command: &mut Command) -> Result<Vec<u8>> {
    let program = command.get_program().display().to_string();
    let output =
        command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {program}"))?;
    ensure!(
        output.status.success(),
        "{program} failed ({}):\n{}{}",
        output.status,
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr),
    );
    Ok(output.stdout)
}
