//! QEMU, a kernel and busybox, unpacked from Debian's packages into the cache. Nothing is
//! installed.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use compat_tests::debian;

/// These are fetched even if they are installed, and their libraries only if those are not.
const WANTED: [&str; 5] =
    ["qemu-system-x86", "qemu-system-common", "qemu-system-data", "seabios", "busybox-static"];
/// A metapackage, which depends on the package of the current kernel.
const KERNEL: &str = "linux-image-cloud-amd64";

/// The unpacked packages.
pub struct Packages {
    root: PathBuf,
}

impl Packages {
    pub fn can_be_fetched() -> bool {
        let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
        env::consts::ARCH == "x86_64" && release.lines().any(|line| line == "ID=debian")
    }

    pub fn fetch() -> Result<Packages> {
        Ok(Packages { root: debian::unpacked_with("guest", &WANTED, KERNEL)? })
    }

    pub fn busybox(&self) -> Result<PathBuf> {
        let paths = ["bin/busybox", "usr/bin/busybox"].map(|path| self.root.join(path));
        paths.into_iter().find(|path| path.exists()).context("busybox is not in its package")
    }

    pub fn kernel(&self) -> Result<PathBuf> {
        let mut files = fs::read_dir(self.root.join("boot"))?.flatten();
        let kernel = files.find(|file| file.file_name().to_string_lossy().starts_with("vmlinuz"));
        Ok(kernel.context("the kernel is not in its package")?.path())
    }

    /// Adds QEMU, and where its parts are, to a command that runs its arguments.
    pub fn add_qemu(&self, command: &mut Command) -> Result<()> {
        let libraries =
            ["usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu"].map(|path| self.root.join(path));
        command.env("LD_LIBRARY_PATH", env::join_paths(&libraries)?);
        command.env("QEMU_MODULE_DIR", libraries[0].join("qemu"));
        command.arg(self.root.join("usr/bin/qemu-system-x86_64"));
        for firmware in ["usr/share/qemu", "usr/share/seabios"] {
            command.arg("-L").arg(self.root.join(firmware));
        }
        Ok(())
    }
}
