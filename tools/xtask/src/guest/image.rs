//! The guest's whole file system: an initramfs of the programs under test and their libraries.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use compat_tests::tools::output_of;

use super::packages::Packages;
use crate::programs::Programs;

const INIT: &str = include_str!("init.sh");

/// Lays the files out in `scratch`, and returns the archive of them.
pub fn pack(programs: &Programs, packages: &Packages, scratch: &Path) -> Result<PathBuf> {
    let tree = Tree { root: scratch.join("tree") };
    fs::copy(packages.busybox()?, tree.prepare("/bin/busybox")?)?;
    tree.add_program("/bin/bash".as_ref(), "/bin/bash")?;
    tree.add_program(&programs.executor, "/tests/container-executor")?;
    tree.add_program(&programs.executor_tests, "/tests/executor")?;
    tree.add_program(&programs.cgroup_tests, "/tests/nodemanager")?;
    // The tests have the program's path compiled in, so it keeps that path.
    tree.add_program(&programs.spinnery, &programs.spinnery)?;

    let (passwd, group) = spinnery_testbed::account_files();
    for (path, content) in [
        ("/init", INIT),
        ("/etc/passwd", &passwd),
        ("/etc/group", &group),
        ("/etc/hosts", "127.0.0.1 localhost guest\n"),
    ] {
        fs::write(tree.prepare(path)?, content)?;
    }

    let archive = scratch.join("initramfs");
    let script = r#"chmod -R 755 . && find . | "$0" cpio -o -H newc -R 0:0 >"$1""#;
    let mut shell = Command::new("sh");
    output_of(
        shell.args(["-c", script]).arg(packages.busybox()?).arg(&archive).current_dir(tree.root),
    )?;
    Ok(archive)
}

/// The guest's files, laid out in a directory of the host.
struct Tree {
    root: PathBuf,
}

impl Tree {
    /// Returns the host's path for a path in the guest, after creating its parent directory.
    fn prepare(&self, path: impl AsRef<Path>) -> Result<PathBuf> {
        let on_host = self.root.join(path.as_ref().strip_prefix("/")?);
        fs::create_dir_all(on_host.parent().context("a file needs a name")?)?;
        Ok(on_host)
    }

    /// Adds a program and the shared libraries that it loads.
    fn add_program(&self, program: &Path, path: impl AsRef<Path>) -> Result<()> {
        // Debug information is most of its size, and an emulated copy is slow.
        output_of(Command::new("strip").arg(program).arg("-o").arg(self.prepare(path)?))?;
        let listing = output_of(Command::new("ldd").env_remove("LD_LIBRARY_PATH").arg(program))?;
        for library in
            String::from_utf8(listing)?.split_whitespace().filter(|word| word.starts_with('/'))
        {
            fs::copy(library, self.prepare(library)?)?;
        }
        Ok(())
    }
}
