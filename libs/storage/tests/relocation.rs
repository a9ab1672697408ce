//! Moving a store, from each state in which a crash can leave the two directories.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use spinnery_storage::Format;
use tempfile::TempDir;

const FORMAT: Format = Format { version: 1 };
const STORE_FILES: [(&str, &str); 3] =
    [("VERSION", "1\n"), ("keys", "secret"), ("launch.1", "echo")];

fn directories() -> (TempDir, PathBuf, PathBuf) {
    let scratch = tempfile::tempdir().unwrap();
    let source = scratch.path().join("old");
    let target = scratch.path().join("state/new");
    (scratch, source, target)
}

fn fill(directory: &Path, files: &[(&str, &str)]) {
    fs::create_dir_all(directory).unwrap();
    fs::set_permissions(directory, Permissions::from_mode(0o700)).unwrap();
    files.iter().for_each(|(name, text)| fs::write(directory.join(name), text).unwrap());
}

fn assert_complete(directory: &Path) {
    assert_eq!(fs::read_dir(directory).unwrap().count(), STORE_FILES.len());
    for (name, text) in STORE_FILES {
        assert_eq!(fs::read_to_string(directory.join(name)).unwrap(), text);
    }
}

#[test]
fn a_move_that_was_cut_short_anywhere_is_finished() {
    type Files<'a> = &'a [(&'a str, &'a str)];
    let states: [(Files, Option<Files>); 6] = [
        (&STORE_FILES, None),
        (&STORE_FILES, Some(&[])),
        (&STORE_FILES, Some(&[("keys", "sec"), ("VERSION.new", "")])),
        (&STORE_FILES, Some(&STORE_FILES)),
        (&STORE_FILES[2..], Some(&STORE_FILES)),
        (&[], Some(&STORE_FILES)),
    ];
    for (in_source, in_target) in states {
        let (_scratch, source, target) = directories();
        if !in_source.is_empty() {
            fill(&source, in_source);
        }
        if let Some(files) = in_target {
            fill(&target, files);
            fill(&target, &[("MOVED-FROM", source.to_str().unwrap())]);
        }
        assert!(FORMAT.relocate(&source, &target, "daemon").unwrap());
        assert_complete(&target);
        assert!(!source.exists());
        assert!(!FORMAT.relocate(&source, &target, "daemon").unwrap());
    }
}

#[test]
fn half_a_copy_whose_source_is_gone_is_no_new_store() {
    let (_scratch, source, target) = directories();
    fill(&target, &[("keys", "sec"), ("MOVED-FROM", source.to_str().unwrap())]);
    assert!(!FORMAT.relocate(&source, &target, "daemon").unwrap());
    let refusal = FORMAT.lock_or_create(&target, "daemon").unwrap_err().to_string();
    assert!(refusal.contains("unfinished copy"), "{refusal}");
}

#[test]
fn a_store_that_is_in_use_or_not_private_stays() {
    let (scratch, source, target) = directories();
    fill(&source, &STORE_FILES);
    let lock = FORMAT.lock_or_create(&source, "daemon").unwrap();
    let refusal = FORMAT.relocate(&source, &target, "daemon").unwrap_err().to_string();
    assert!(refusal.contains("another daemon is using it"), "{refusal}");
    drop(lock);

    let link = scratch.path().join("link");
    symlink(&source, &link).unwrap();
    assert!(!FORMAT.relocate(&link, &target, "daemon").unwrap());
    assert!(!FORMAT.relocate(&source, &link, "daemon").unwrap());
    fs::set_permissions(&source, Permissions::from_mode(0o777)).unwrap();
    assert!(!FORMAT.relocate(&source, &target, "daemon").unwrap());
    assert_complete(&source);
}

#[test]
fn of_two_stores_the_older_never_silently_wins() {
    for is_source_older in [true, false] {
        let (_scratch, source, target) = directories();
        fill(&source, &STORE_FILES);
        fill(&target, &STORE_FILES);
        let older = if is_source_older { &source } else { &target };
        for (name, _) in STORE_FILES {
            File::open(older.join(name)).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        }
        let outcome = FORMAT.relocate(&source, &target, "daemon");
        assert_eq!(outcome.ok(), is_source_older.then_some(false));
        assert_complete(&source);
        assert_complete(&target);
    }
}
