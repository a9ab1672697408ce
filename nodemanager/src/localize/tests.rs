//! Tests of fetching and unpacking, on real files.

use std::fs;
use std::io::{self, Cursor, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use spinnery_filesystems::FileUrl;
use tar::EntryType;
use tempfile::TempDir;

use super::copy::Limits;
use super::fetch::{Fetch, Treatment};

struct Scratch(TempDir);

impl Scratch {
    fn new() -> Self {
        let scratch = Scratch(tempfile::tempdir_in("/tmp").unwrap());
        set_mode(scratch.0.path(), 0o755);
        scratch
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn fetch(&self, name: &str, treatment: Treatment) -> Fetch {
        let modified =
            fs::metadata(self.path(name)).map(|metadata| metadata.modified().unwrap().into());
        let _ = fs::remove_dir_all(self.path("cache"));
        Fetch {
            url: FileUrl::new("file", "", self.path(name).to_str().unwrap()),
            file_systems: Default::default(),
            user: "alice".to_owned(),
            login: Default::default(),
            fallback_login: None,
            timestamp: modified.map_or(0, spinnery_records::Timestamp::as_i64),
            treatment,
            is_public: false,
            entry: self.path("cache/1"),
            limits: Limits { bytes: 1 << 20, entries: 20 },
            time_zone: None,
        }
    }

    fn unpack(&self, name: &str, archive: Vec<u8>) -> io::Result<u64> {
        self.write(name, archive);
        self.fetch(name, Treatment::Unpack).perform()
    }

    #[track_caller]
    fn assert_fails(&self, outcome: io::Result<u64>, expected: &str) {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
        assert!(!self.path("cache/1").exists());
    }
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

fn zip(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in entries {
        writer.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// The third of each entry is a file's content or a link's target. No name is checked.
fn tar(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for &(kind, name, text) in entries {
        let mut header = tar::Header::new_gnu();
        let is_link = kind.is_symlink() || kind.is_hard_link();
        let (content, target) = if is_link { ("", text) } else { (text, "") };
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(kind);
        header.set_size(content.len() as u64);
        header.set_mode(0o4644);
        header.set_mtime(1_600_000_000);
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn the_suffix_decides_how_an_archive_is_unpacked() {
    let scratch = Scratch::new();
    let zipped = zip(&[("d/f", b"x")]);
    let tarred = tar(&[(EntryType::Regular, "./d/f", "x")]);
    // Parallel compressors write several gzip members.
    let two_members = [gzip(&tarred[..512]), gzip(&tarred[512..])].concat();
    let archives = [
        ("a.zip", zipped.clone()),
        ("a.JAR", zipped),
        ("a.tgz", gzip(&tarred)),
        ("a.tar.gz", two_members),
        ("a.tar", tarred),
    ];
    for (name, archive) in archives {
        assert_eq!(scratch.unpack(name, archive).unwrap(), 1);
        assert_eq!(scratch.read(&format!("cache/1/{name}/d/f")), "x");
    }
    scratch.unpack("a.txt", b"plain".to_vec()).unwrap();
    assert_eq!(scratch.read("cache/1/a.txt"), "plain");
}

#[test]
fn a_pattern_unpacks_what_matches_and_keeps_the_jar() {
    let scratch = Scratch::new();
    let jar = zip(&[("lib/a.jar", b"a"), ("other/lib/b", b"b")]);
    scratch.write("job.jar", &jar);
    let pattern = Treatment::UnpackMatching(Some("(?:classes/|lib/).*".to_owned()));
    scratch.fetch("job.jar", pattern).perform().unwrap();
    assert_eq!(scratch.read("cache/1/job.jar/lib/a.jar"), "a");
    assert_eq!(fs::read(scratch.path("cache/1/job.jar/job.jar")).unwrap(), jar);
    assert!(!scratch.path("cache/1/job.jar/other").exists());
}

#[test]
fn a_packed_python_environment_keeps_its_links_and_times() {
    let scratch = Scratch::new();
    let entries = [
        (EntryType::Directory, "./", ""),
        (EntryType::Symlink, "bin/python", "/usr/bin/python3"),
        (EntryType::Regular, "lib/a.py", "pass"),
        (EntryType::Link, "lib/b.py", "lib/a.py"),
        (EntryType::Symlink, "lib64", "lib"),
    ];
    scratch.unpack("env.tar", tar(&entries)).unwrap();
    let python = fs::read_link(scratch.path("cache/1/env.tar/bin/python")).unwrap();
    assert_eq!(python, Path::new("/usr/bin/python3"));
    let file = fs::metadata(scratch.path("cache/1/env.tar/lib64/b.py")).unwrap();
    assert_eq!((file.len(), file.mtime(), file.mode() & 0o7777), (4, 1_600_000_000, 0o500));
}

#[test]
fn a_zips_local_times_are_read_in_the_nodemanagers_zone() {
    let scratch = Scratch::new();
    // Its time is the start of 1980.
    scratch.write("a.zip", zip(&[("f", b"x")]));
    for (zone, hours_east) in [("UTC", 0), ("GMT+08:00", 8), ("GMT-3", -3), ("No/Such", 0)] {
        let time_zone = Some(zone.to_owned());
        Fetch { time_zone, ..scratch.fetch("a.zip", Treatment::Unpack) }.perform().unwrap();
        let file = fs::metadata(scratch.path("cache/1/a.zip/f")).unwrap();
        assert_eq!(file.mtime(), 315_532_800 - hours_east * 3600, "{zone}");
    }
}

#[test]
fn no_entry_reaches_outside_its_directory() {
    let scratch = Scratch::new();
    scratch.write("outside/kept", "kept");
    let outside = scratch.path("outside").display().to_string();
    let link = (EntryType::Symlink, "out", outside.as_str());
    let escapes = [
        ("a.zip", zip(&[("../../../outside/kept", b"x")])),
        ("a.tar", tar(&[(EntryType::Regular, "d/../../../../outside/kept", "x")])),
        ("a.tar", tar(&[link, (EntryType::Regular, "out/kept", "x")])),
        ("a.tar", tar(&[link, (EntryType::Link, "mine", "out/kept")])),
        (
            "a.tar",
            tar(&[link, (EntryType::Symlink, "in", "out"), (EntryType::Regular, "in/kept", "x")]),
        ),
        ("a.tar", tar(&[(EntryType::Symlink, "up", ".."), (EntryType::Regular, "up/beside", "x")])),
        ("a.tar", tar(&[link, (EntryType::Directory, "out/new", "")])),
        ("a.tar", tar(&[(EntryType::Link, "mine", "../../../outside/kept")])),
    ];
    for (name, archive) in escapes {
        scratch.assert_fails(scratch.unpack(name, archive), "outside of its directory");
    }
    let kept = format!("{outside}/kept");
    let entries = [
        (EntryType::Symlink, "f", kept.as_str()),
        (EntryType::Regular, "f", "in place of the link"),
        (EntryType::Regular, kept.as_str(), "below the directory"),
    ];
    scratch.unpack("a.tar", tar(&entries)).unwrap();
    assert_eq!(scratch.read(&format!("cache/1/a.tar{kept}")), "below the directory");
    assert_eq!(scratch.read("outside/kept"), "kept");
}

#[test]
fn an_archive_past_a_limit_is_refused_by_the_limits_key() {
    let scratch = Scratch::new();
    let half = vec![0; 600_000];
    let bomb = zip(&[("a", &half), ("b", &half)]);
    scratch.assert_fails(scratch.unpack("a.zip", bomb), "max-resource-size-mb");
    let deep = zip(&[(&("d/".repeat(30) + "f"), b"")]);
    scratch.assert_fails(scratch.unpack("a.zip", deep), "max-resource-entries");
    let repeated = tar(&[(EntryType::Directory, "d", ""); 30]);
    scratch.assert_fails(scratch.unpack("a.tar", repeated), "max-resource-entries");
    let long_name = tar(&[(EntryType::GNULongName, "name", &"n".repeat(2 << 20))]);
    scratch.assert_fails(scratch.unpack("a.tgz", gzip(&long_name)), "header exceeds");
}

#[test]
fn a_damaged_archive_is_not_cached() {
    let scratch = Scratch::new();
    let tarred = tar(&[(EntryType::Regular, "f", &"x".repeat(5000))]);
    let mut wrong_checksum = gzip(&tarred);
    let checksum = wrong_checksum.len() - 8;
    wrong_checksum[checksum] ^= 1;
    let damaged = [
        ("a.zip", b"not a zip".to_vec()),
        ("a.tar", tarred[..2000].to_vec()),
        ("a.tgz", gzip(&tarred)[..60].to_vec()),
        ("a.tgz", wrong_checksum),
    ];
    for (name, archive) in damaged {
        scratch.assert_fails(scratch.unpack(name, archive), "");
    }
}

#[test]
fn a_directory_is_copied_with_what_its_links_lead_to() {
    let scratch = Scratch::new();
    scratch.write("lib/inner/a", "a");
    scratch.write("b", "b");
    symlink("../b", scratch.path("lib/b")).unwrap();
    assert_eq!(scratch.fetch("lib", Treatment::Copy).perform().unwrap(), 2);
    assert_eq!(scratch.read("cache/1/lib/inner/a") + &scratch.read("cache/1/lib/b"), "ab");

    symlink(".", scratch.path("lib/loop")).unwrap();
    scratch.assert_fails(scratch.fetch("lib", Treatment::Copy).perform(), "entries");
}

#[test]
fn a_missing_changed_or_endless_source_is_refused() {
    let scratch = Scratch::new();
    scratch.assert_fails(scratch.fetch("f", Treatment::Copy).perform(), "/f does not exist");
    scratch.write("f", "x");
    let stale = Fetch { timestamp: 1, ..scratch.fetch("f", Treatment::Copy) };
    scratch.assert_fails(stale.perform(), "changed on src filesystem");
    rustix::fs::mkfifoat(rustix::fs::CWD, scratch.path("pipe"), rustix::fs::Mode::RWXU).unwrap();
    scratch.assert_fails(scratch.fetch("pipe", Treatment::Copy).perform(), "neither a file");
}

#[test]
fn only_what_anyone_can_read_enters_the_public_cache() {
    let scratch = Scratch::new();
    let public = |name| Fetch { is_public: true, ..scratch.fetch(name, Treatment::Copy) }.perform();
    for name in ["open", "closed", "private/open", "mixed/closed"] {
        scratch.write(name, "x");
        set_mode(&scratch.path(name), if name.ends_with("open") { 0o644 } else { 0o640 });
    }
    set_mode(&scratch.path("private"), 0o750);
    set_mode(&scratch.path("mixed"), 0o755);
    symlink("private/open", scratch.path("link")).unwrap();
    for name in ["closed", "private/open", "mixed", "link"] {
        scratch.assert_fails(public(name), "not publicly accessible");
    }
    public("open").unwrap();
    assert_eq!(fs::metadata(scratch.path("cache/1/open")).unwrap().mode() & 0o777, 0o555);
}
