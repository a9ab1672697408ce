//! Builds the Debian package with `dpkg-deb`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use compat_tests::tools::output_of;
use compat_tests::workspace_directory;

use super::tree::Tree;
use super::{Contents, VERSION, last_commit};

pub fn build(contents: &Contents, out: &Path) -> Result<PathBuf> {
    let scratch = tempfile::tempdir()?;
    let tree = Tree { root: scratch.path().join("root") };
    tree.add_programs(contents, "usr/lib/spinnery/bin")?;
    tree.add_shared(contents, "usr/share")?;
    for (source, entry) in [
        ("etc", "etc/spinnery"),
        ("default", "etc/default/spinnery"),
        ("systemd", "lib/systemd/system"),
        ("prepare-host.sh", "usr/lib/spinnery/prepare-host.sh"),
        ("end-containers.sh", "usr/lib/spinnery/end-containers.sh"),
        ("debian/copyright", "usr/share/doc/spinnery/copyright"),
        ("debian/lintian-overrides", "usr/share/lintian/overrides/spinnery"),
    ] {
        tree.copy(&format!("packaging/{source}"), entry)?;
    }
    symlink("../lib/spinnery/bin/spinnery", tree.prepare("usr/bin/spinnery")?)?;
    // The executor looks for its cfg in ../etc/hadoop.
    symlink("/etc/spinnery", tree.prepare("usr/lib/spinnery/etc/hadoop")?)?;

    let run_in_tree = |program: &str, arguments: &[&str]| -> Result<String> {
        let mut command = Command::new(program);
        let output = output_of(command.current_dir(&tree.root).env("LC_ALL", "C").args(arguments))?;
        Ok(String::from_utf8(output)?)
    };
    let maintainer = last_commit("%an <%ae>")?;
    let date =
        run_in_tree("date", &["--utc", "--rfc-email", &format!("--date=@{}", contents.time)])?;
    let entry = format!(
        "spinnery ({VERSION}) unstable; urgency=medium\n\n  * Spinnery {VERSION}.\n\n -- {maintainer}  {date}"
    );
    tree.write("usr/share/doc/spinnery/changelog", entry)?;
    tree.compress("usr/share/doc/spinnery/changelog")?;

    let architecture = run_in_tree("dpkg", &["--print-architecture"])
        .context("a .deb needs dpkg; install it, or pass --tarball-only")?;
    let architecture = architecture.trim();
    let size = run_in_tree("du", &["--summarize", "--apparent-size", "-k"])?;
    let programs = ["usr/lib/spinnery/bin/spinnery", "usr/lib/spinnery/bin/container-executor"];
    let versions = run_in_tree("readelf", &["--version-info", programs[0], programs[1]])?;
    let control = fs::read_to_string(workspace_directory().join("packaging/debian/control"))?
        .replace("@VERSION@", VERSION)
        .replace("@ARCHITECTURE@", architecture)
        .replace("@MAINTAINER@", &maintainer)
        .replace("@SIZE@", size.split_whitespace().next().unwrap_or_default())
        .replace("@GLIBC@", newest_glibc(&versions));
    let files = run_in_tree("find", &["-type", "f", "-printf", "%P\\n"])?;
    let mut files: Vec<&str> = files.lines().collect();
    files.sort_unstable();
    let (settings, others): (Vec<&str>, _) =
        files.iter().partition(|file| file.starts_with("etc/"));
    tree.write("DEBIAN/control", control)?;
    tree.write("DEBIAN/md5sums", run_in_tree("md5sum", &others)?)?;
    tree.write(
        "DEBIAN/conffiles",
        String::from_iter(settings.iter().map(|file| format!("/{file}\n"))),
    )?;
    for script in ["postinst", "prerm", "postrm"] {
        tree.copy(&format!("packaging/debian/{script}"), &format!("DEBIAN/{script}"))?;
    }
    tree.normalize_modes()?;

    let file = out.join(format!("spinnery_{VERSION}_{architecture}.deb"));
    let mut build = Command::new("dpkg-deb");
    build.env("SOURCE_DATE_EPOCH", &contents.time).args(["--root-owner-group", "-Zgzip", "-z6"]);
    output_of(build.arg("--build").arg(&tree.root).arg(&file))?;
    Ok(file)
}

/// The newest of the C library's versions in `readelf --version-info`.
fn newest_glibc(listing: &str) -> &str {
    let names = listing.split([' ', '(', ')', '\n']).filter_map(|word| word.strip_prefix("GLIBC_"));
    let parts = |name: &&str| name.split('.').map(str::parse).collect::<Result<Vec<u32>, _>>().ok();
    names.max_by_key(parts).unwrap_or("2.17")
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions_are_compared_as_numbers() {
        let listing = "2 (GLIBC_2.9)  Name: GLIBC_2.34  Name: GLIBC_PRIVATE Name: GLIBC_2.2.5";
        assert_eq!(super::newest_glibc(listing), "2.34");
    }
}
