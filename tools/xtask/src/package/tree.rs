//! A package's files, laid out in a directory.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use compat_tests::tools::output_of;
use compat_tests::workspace_directory;

use super::Contents;

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "bash-completion/completions/spinnery"),
    ("zsh", "zsh/vendor-completions/_spinnery"),
    ("fish", "fish/vendor_completions.d/spinnery.fish"),
];

/// The directory from which a package is archived. An entry is a path relative to it.
pub struct Tree {
    pub root: PathBuf,
}

impl Tree {
    /// Returns the path of an entry, after creating its parent directory.
    pub fn prepare(&self, entry: &str) -> Result<PathBuf> {
        let path = self.root.join(entry);
        fs::create_dir_all(path.parent().context("an entry needs a directory")?)?;
        Ok(path)
    }

    pub fn write(&self, entry: &str, content: impl AsRef<[u8]>) -> Result<()> {
        Ok(fs::write(self.prepare(entry)?, content)?)
    }

    /// Copies a file or a directory of the checkout.
    pub fn copy(&self, source: &str, entry: &str) -> Result<()> {
        let mut copy = Command::new("cp");
        copy.args(["--recursive", "--no-target-directory"]).arg(workspace_directory().join(source));
        output_of(copy.arg(self.prepare(entry)?)).map(drop)
    }

    pub fn compress(&self, entry: &str) -> Result<()> {
        output_of(Command::new("gzip").args(["-9", "--no-name"]).arg(self.root.join(entry)))
            .map(drop)
    }

    /// Adds both programs. The executor becomes setuid only at installation, when its group exists.
    pub fn add_programs(&self, contents: &Contents, directory: &str) -> Result<()> {
        let programs =
            [("spinnery", &contents.spinnery), ("container-executor", &contents.executor)];
        for (name, program) in programs {
            let mut strip = Command::new("strip");
            strip.args(["--remove-section=.comment", "-o"]);
            output_of(strip.arg(self.prepare(&format!("{directory}/{name}"))?).arg(program))?;
        }
        Ok(())
    }

    /// Adds the manual, the monitoring files and the shell completions. The manual is laid out as
    /// in the checkout, so that its links work.
    pub fn add_shared(&self, contents: &Contents, share: &str) -> Result<()> {
        for source in ["README.md", "docs", "conf/examples", "packaging/monitoring"] {
            self.copy(source, &format!("{share}/doc/spinnery/{source}"))?;
        }
        self.copy("packaging/monitoring/alerts.yml", &format!("{share}/spinnery/alerts.yml"))?;
        self.copy(
            "packaging/monitoring/dashboard.json",
            &format!("{share}/spinnery/dashboard.json"),
        )?;
        self.copy("packaging/spinnery.1", &format!("{share}/man/man1/spinnery.1"))?;
        self.compress(&format!("{share}/man/man1/spinnery.1"))?;
        for (shell, entry) in COMPLETIONS {
            let script = output_of(Command::new(&contents.spinnery).args(["completions", shell]))?;
            self.write(&format!("{share}/{entry}"), script)?;
        }
        Ok(())
    }

    /// Makes the modes independent of the builder's umask. The executor refuses a cfg that anyone
    /// but root can write.
    pub fn normalize_modes(&self) -> Result<()> {
        output_of(Command::new("chmod").args(["-R", "u=rwX,go=rX,a-s"]).arg(&self.root)).map(drop)
    }
}
