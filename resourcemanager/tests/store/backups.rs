//! Backing up the embedded store, and restoring it.

use std::io::Write;
use std::os::unix::net::UnixStream;

use spinnery_resourcemanager::store::verify_file;

use crate::*;

#[tokio::test(flavor = "multi_thread")]
async fn backups_of_a_busy_daemon_are_intact_and_hold_all_that_was_acknowledged() {
    let scratch = tempfile::tempdir().unwrap();
    // This path is longer than a socket's may be.
    let store = scratch.path().join("deep".repeat(30));
    let backup = scratch.path().join("backup");
    let mut running = start(&store, &[]).await.unwrap();
    let kept = running.submit("kept").await;
    let (stop, mut stopping) = tokio::sync::oneshot::channel::<()>();
    let (count, counted) = tokio::sync::watch::channel(0);
    let busy = tokio::spawn(async move {
        while stopping.try_recv().is_err() {
            running.submit_and_kill("job").await;
            count.send_modify(|count| *count += 1);
        }
        running
    });
    for round in 1..=10 {
        let ended = *counted.clone().wait_for(|&count| count >= round * 5).await.unwrap();
        let (report, path) = maintenance(&store).backup(&backup, now()).unwrap();
        assert_eq!((report.damage, &path), (vec![], &backup));
        let report = verify_file(&backup).unwrap();
        assert!(report.damage.is_empty() && report.unended.contains(&kept), "{report:?}");
        assert!(report.ended >= ended, "{report:?}");
        assert_eq!(maintenance(&store).verify().unwrap().damage, [""; 0]);
    }
    assert_eq!(fs::metadata(&backup).unwrap().mode() & 0o777, 0o600);
    let refusal = maintenance(&store).restore(&backup, now()).err().unwrap().to_string();
    assert!(refusal.contains("stop it first"), "{refusal}");
    stop.send(()).unwrap();
    busy.await.unwrap().stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restore_raises_the_epoch_and_keeps_what_it_replaces() {
    let scratch = tempfile::tempdir().unwrap();
    let store = scratch.path().join("store");
    let backup = scratch.path().join("backup");
    fill(&store).await;
    maintenance(&store).backup(&backup, now()).unwrap();
    let mut running = start(&store, &FIXTURE_SITE).await.unwrap();
    running.submit("later").await;
    running.stop().await;

    let first = maintenance(&store).restore(&backup, now()).unwrap();
    assert!(first.epoch > 400_000 && first.report.damage.is_empty());
    assert_eq!(verify_file(&first.replaced.unwrap()).unwrap().unended.len(), 2);
    assert_holds_what_was_filled(&store).await;
    assert_eq!(maintenance(&store).verify().unwrap().epoch, Some(first.epoch));

    // Neither a second restore nor a clock that is far behind may repeat an epoch.
    assert!(maintenance(&store).restore(&backup, Timestamp(1)).unwrap().epoch > first.epoch);
    let elsewhere = scratch.path().join("another/machine");
    assert!(maintenance(&elsewhere).restore(&backup, now()).unwrap().replaced.is_none());
    assert_holds_what_was_filled(&elsewhere).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_that_is_copied_into_place_is_refused_until_it_is_restored() {
    let scratch = tempfile::tempdir().unwrap();
    let store = scratch.path().join("store");
    let backup = scratch.path().join("backup");
    fill(&store).await;
    maintenance(&store).backup(&backup, now()).unwrap();
    fs::copy(&backup, store.join("state.redb")).unwrap();
    assert!(refusal(&store, &[]).await.contains("is a backup"));
    let restored = maintenance(&store).restore(&store.join("state.redb"), now()).unwrap();
    assert_eq!(restored.report.damage, [""; 0]);
    assert_holds_what_was_filled(&store).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_good_backup_is_never_replaced_by_that_of_a_damaged_store() {
    let scratch = tempfile::tempdir().unwrap();
    let store = scratch.path().join("store");
    let backup = scratch.path().join("backup");
    fill(&store).await;
    maintenance(&store).backup(&backup, now()).unwrap();
    let good = fs::read(&backup).unwrap();
    damage(&store, Section::Cluster, "labels");
    let (_, partial) = maintenance(&store).backup(&backup, now()).unwrap();
    assert!(fs::read(&backup).unwrap() == good);
    assert!(verify_file(&partial).unwrap().damage[0].contains("cluster/labels"));
    for target in [store.join("state.redb"), scratch.path().to_owned()] {
        assert!(maintenance(&store).backup(&target, now()).is_err(), "{target:?}");
    }
}

/// `tests/fixtures/backup-N.gz` is a backup in format N, and is never changed.
#[tokio::test(flavor = "multi_thread")]
async fn a_backup_of_every_released_format_is_restored_whole() {
    let scratch = tempfile::tempdir().unwrap();
    let store = scratch.path().join("store");
    let backup = scratch.path().join("backup");
    let packed = File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/backup-1.gz"));
    std::io::copy(&mut GzDecoder::new(packed.unwrap()), &mut File::create(&backup).unwrap())
        .unwrap();
    let report = maintenance(&store).restore(&backup, now()).unwrap().report;
    assert!(report.damage.is_empty() && report.backed_up_at.is_some(), "{report:?}");
    assert_holds_what_was_filled(&store).await;
}

/// A crash may come after any of the steps that put a new store's files in place.
#[tokio::test(flavor = "multi_thread")]
async fn an_interrupted_replacement_counts_wholly_or_not_at_all() {
    let filled = tempfile::tempdir().unwrap();
    fill(filled.path()).await;
    let whole = files_in(filled.path());
    let empty = tempfile::tempdir().unwrap();
    start(empty.path(), &[]).await.unwrap().stop().await;
    let other = files_in(empty.path());
    let steps = [
        (&whole, &other, "state.redb.new", "secrets.keys.new"),
        (&other, &whole, "state.redb.ready", "secrets.keys.new"),
        (&other, &whole, "state.redb.ready", "secrets.keys"),
    ];
    for (old, new, database, keys) in steps {
        let mut files = old.clone();
        files.insert(database.into(), new["state.redb"].clone());
        files.insert(keys.into(), new["secrets.keys"].clone());
        let store = directory_with(&files);
        assert_holds_what_was_filled(store.path()).await;
        assert!(files_in(store.path()).keys().eq(whole.keys()));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stalled_backup_holds_up_neither_writes_nor_a_stop() {
    let store = tempfile::tempdir().unwrap();
    let mut running = start(store.path(), &[]).await.unwrap();
    let mut client = UnixStream::connect(store.path().join("snapshots.socket")).unwrap();
    client.read_exact(&mut [0]).unwrap();
    let id = running.submit("job").await;
    running.stop().await;
    let report = verify_file(store.path()).unwrap();
    assert_eq!((report.unended, report.damage), (vec![id], vec![]));

    // Its snapshot has not been preserved, so the byte does not come back.
    let mut rest = Vec::new();
    client.write_all(b"?").unwrap();
    client.read_to_end(&mut rest).unwrap();
    let key_file = fs::metadata(store.path().join("secrets.keys")).unwrap().len();
    assert_eq!(rest.len() as u64, 320 + 8 + key_file);
}
