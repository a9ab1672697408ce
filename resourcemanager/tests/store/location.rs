//! Which store a daemon takes, where several daemons or hosts share the default directory.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use spinnery_conf::recovery::StoreDirectory;
use spinnery_storage::Format;

use crate::*;

/// Collects what all tests log, from the first use on.
static LOG: LazyLock<Arc<File>> = LazyLock::new(|| {
    let file = Arc::new(tempfile::tempfile().unwrap());
    tracing_subscriber::fmt().with_writer(Arc::clone(&file)).init();
    file
});

fn is_logged(phrase: &str, path: &Path) -> bool {
    let mut bytes = vec![0; LOG.metadata().unwrap().len() as usize];
    std::os::unix::fs::FileExt::read_exact_at(&**LOG, &mut bytes, 0).unwrap();
    let log = String::from_utf8_lossy(&bytes);
    log.lines().any(|line| line.contains(phrase) && line.contains(path.to_str().unwrap()))
}

/// The store directory of a daemon whose site names none.
fn in_home(scratch: &Path) -> StoreDirectory {
    let path = scratch.join("home");
    StoreDirectory {
        defaults: vec![path.clone()],
        in_home: Some(path.clone()),
        config_directory: Some("/etc/one".into()),
        ..StoreDirectory::at(path)
    }
}

/// The same daemon's store directory, once its files set `spinnery.state.dir`.
fn with_state_directory(scratch: &Path, name: &str) -> StoreDirectory {
    let path = scratch.join(name);
    StoreDirectory { path, in_home: None, replaces_defaults: true, ..in_home(scratch) }
}

fn create_marked(directory: &StoreDirectory) {
    let mark = Change { section: Section::Damaged, name: "mark".into(), value: Some(vec![1]) };
    EmbeddedBackend::start(directory).unwrap().write(&[mark]).unwrap();
}

fn opens_marked(directory: &StoreDirectory) -> bool {
    EmbeddedBackend::start(directory).unwrap().names(Section::Damaged).unwrap() == ["mark"]
}

#[test]
fn a_store_follows_its_own_daemon_to_a_state_directory_and_no_other() {
    LazyLock::force(&LOG);
    let scratch = tempfile::tempdir().unwrap();
    let home = in_home(scratch.path());
    create_marked(&home);
    let named = |name| with_state_directory(scratch.path(), name);
    let others = [
        StoreDirectory { config_directory: Some("/etc/two".into()), ..named("other") },
        StoreDirectory { config_directory: None, ..named("test") },
        StoreDirectory { replaces_defaults: false, ..named("option") },
    ];
    for other in others {
        assert!(!opens_marked(&other), "{other:?}");
        let warning = format!("though {} holds a store", home.path.display());
        assert!(is_logged(&warning, &other.path), "{other:?}");
    }
    assert!(opens_marked(&named("own")));
    assert!(!home.path.exists() && !is_logged("holds a store", &named("own").path));
}

#[test]
fn another_hosts_store_in_a_shared_home_is_neither_opened_nor_moved() {
    let scratch = tempfile::tempdir().unwrap();
    let home = in_home(scratch.path());
    create_marked(&home);
    let file = home.path.join("origin");
    let format = Format { version: 1 };
    let mut origin: BTreeMap<String, String> = format.open(&fs::read(&file).unwrap()).ok().unwrap();
    origin.insert("host".into(), "elsewhere".into()).unwrap();
    fs::write(&file, format.seal(&origin)).unwrap();
    let before = files_in(&home.path);

    let refusal = EmbeddedBackend::start(&home).err().unwrap().to_string();
    assert!(refusal.contains("on elsewhere") && refusal.contains("set spinnery.state.dir"));
    assert!(!opens_marked(&with_state_directory(scratch.path(), "local")));
    let packaged = StoreDirectory {
        path: scratch.path().join("packaged"),
        former: vec![home.path.clone()],
        ..home.clone()
    };
    assert!(!opens_marked(&packaged));
    assert!(files_in(&home.path) == before);

    fs::remove_file(file).unwrap();
    assert!(opens_marked(&home));
}

#[test]
fn an_unusable_home_is_refused_with_the_key_that_moves_the_store() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let refusal =
        EmbeddedBackend::start(&in_home(&file.path().join("state"))).err().unwrap().to_string();
    assert!(
        refusal.contains("set spinnery.state.dir") && !refusal.contains(DIRECTORY),
        "{refusal}"
    );
}

#[test]
fn a_start_waits_for_an_offline_backup() {
    LazyLock::force(&LOG);
    let scratch = tempfile::tempdir().unwrap();
    let directory = StoreDirectory::at(scratch.path().join("store"));
    create_marked(&directory);
    let path = directory.path.clone();
    let reader = File::open(&path).unwrap();
    reader.lock_shared().unwrap();
    let daemon = std::thread::spawn(move || opens_marked(&directory));
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_logged("waiting for a process that reads the store", &path) {
        assert!(!daemon.is_finished() && Instant::now() < deadline);
        std::thread::sleep(Duration::from_millis(10));
    }
    drop(reader);
    assert!(daemon.join().unwrap());
}
