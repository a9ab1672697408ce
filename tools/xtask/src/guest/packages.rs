//! QEMU, a kernel and busybox, unpacked from Debian's packages into the cache. Nothing is
//! installed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use compat_tests::cache;
use compat_tests::tools::output_of;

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
        let inputs = format!("{WANTED:?} {KERNEL} {}", fs::read_to_string("/etc/os-release")?);
        Ok(Packages { root: cache::entry("guest", inputs.as_bytes(), unpack_into)? })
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

fn unpack_into(tree: &Path) -> Result<()> {
    eprintln!("Fetching QEMU and a kernel with apt-get");
    let scratch = tempfile::tempdir()?;
    let lists = scratch.path().join("lists");
    let downloads = scratch.path().join("downloads");
    fs::create_dir_all(lists.join("partial"))?;
    fs::create_dir(&downloads)?;
    // With package lists of our own, the machine's may be stale or missing, and root is not needed.
    let apt = |program: &str, arguments: &[&str]| -> Result<String> {
        let mut command = Command::new(program);
        command.arg("-o").arg(format!("Dir::State::Lists={}", lists.display()));
        command.arg("-o").arg(format!("Dir::Cache={}", scratch.path().display()));
        command.args(["-o", "Acquire::Retries=3"]).env("LC_ALL", "C").current_dir(&downloads);
        Ok(String::from_utf8(output_of(command.args(arguments))?)?)
    };
    apt("apt-get", &["update"])?;
    let simulate = ["install", "--simulate", "--no-install-recommends"];
    let plan = apt("apt-get", &[&simulate[..], &WANTED].concat())?;
    let kernel = apt("apt-cache", &["depends", KERNEL])?;
    let names: BTreeSet<&str> =
        words_after("Inst", &plan).chain(words_after("Depends:", &kernel)).chain(WANTED).collect();
    apt("apt-get", &["download"].into_iter().chain(names).collect::<Vec<_>>())?;
    for package in fs::read_dir(&downloads)? {
        output_of(Command::new("dpkg-deb").arg("--extract").arg(package?.path()).arg(tree))?;
    }
    Ok(())
}

/// The second word of each line that starts with `first`.
fn words_after<'a>(first: &'a str, text: &'a str) -> impl Iterator<Item = &'a str> {
    text.lines().filter_map(move |line| line.trim().strip_prefix(first)?.split_whitespace().next())
}
