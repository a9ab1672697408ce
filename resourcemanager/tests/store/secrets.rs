//! Launch contexts and signing keys leave no trace in the store once they are deleted.

use crate::*;

const SECRET: &[u8] = b"hunter2-hunter2";

fn shows_secret(files: &Files) -> bool {
    files.values().any(|bytes| bytes.windows(SECRET.len()).any(|window| window == SECRET))
}

#[tokio::test]
async fn an_ended_applications_launch_context_is_not_in_free_pages() {
    let store = tempfile::tempdir().unwrap();
    let mut running = start(store.path(), &[]).await.unwrap();
    let command = String::from_utf8(SECRET.repeat(2000)).unwrap();
    let launch = wire::ContainerLaunchContext { command: vec![command], ..Default::default() };
    let id = running.submit_launching("job", launch).await;
    running.kill(id).await;
    assert!(!shows_secret(&files_at_rest(store.path())));
    running.stop().await;
}

/// The earlier copy of the database stands for any free page that redb may have kept.
#[test]
fn the_key_to_a_deleted_or_replaced_secret_is_erased() {
    let cases = [
        (Section::Launches, "application_1_0001", None),
        (Section::Cluster, "keys", Some(vec![1])),
    ];
    for (section, name, successor) in cases {
        let store = tempfile::tempdir().unwrap();
        let mut backend = EmbeddedBackend::open(store.path()).unwrap();
        backend
            .write(&[Change { section, name: name.into(), value: Some(SECRET.into()) }])
            .unwrap();
        let before = files_in(store.path());
        let mut copy = EmbeddedBackend::open(directory_with(&before).path()).unwrap();
        assert_eq!(copy.get(section, &[name.into()]).unwrap(), [Some(SECRET.to_vec())]);

        backend.write(&[Change { section, name: name.into(), value: successor }]).unwrap();
        let after = files_in(store.path());
        assert!(!shows_secret(&before) && !shows_secret(&after));
        // As after a crash that came before the key was erased.
        let mut crashed = after.clone();
        crashed.insert("secrets.keys".into(), before["secrets.keys"].clone());
        let restarted = directory_with(&crashed);
        drop(EmbeddedBackend::open(restarted.path()).unwrap());

        for later in [after, files_in(restarted.path())] {
            let mut files = before.clone();
            files.insert("secrets.keys".into(), later["secrets.keys"].clone());
            let refusal =
                EmbeddedBackend::open(directory_with(&files).path()).err().unwrap().to_string();
            assert!(refusal.contains("or its key in secrets.keys"), "{refusal}");
        }
    }
}

#[test]
fn an_upgrade_leaves_the_free_pages_of_the_first_format_behind() {
    let store = directory_with(&fixture(1));
    let database = redb::Database::open(store.path().join("state.redb")).unwrap();
    let launches = redb::TableDefinition::<&[u8], &[u8]>::new("launches");
    let name = &b"application_1_0001"[..];
    for value in [Some(SECRET.repeat(2000)), None] {
        let transaction = database.begin_write().unwrap();
        let mut table = transaction.open_table(launches).unwrap();
        match value {
            Some(value) => drop(table.insert(name, &value[..]).unwrap()),
            None => drop(table.remove(name).unwrap()),
        }
        drop(table);
        transaction.commit().unwrap();
    }
    let crashed = files_in(store.path());
    assert!(shows_secret(&crashed));
    let upgraded = directory_with(&crashed);
    drop(EmbeddedBackend::open(upgraded.path()).unwrap());
    assert!(!shows_secret(&files_in(upgraded.path())));
}

#[tokio::test]
async fn a_damaged_secret_is_not_kept() {
    let store = tempfile::tempdir().unwrap();
    start(store.path(), &[]).await.unwrap().stop().await;
    damage(store.path(), Section::Cluster, "keys");
    let earlier = "launches.application_1_0001";
    let kept =
        Change { section: Section::Damaged, name: earlier.into(), value: Some(SECRET.into()) };
    EmbeddedBackend::open(store.path()).unwrap().write(&[kept]).unwrap();
    start(store.path(), &[]).await.unwrap().stop().await;
    let names = ["cluster.keys".to_owned(), earlier.to_owned()];
    let values =
        EmbeddedBackend::open(store.path()).unwrap().get(Section::Damaged, &names).unwrap();
    assert_eq!(values, [Some(vec![]), Some(vec![])]);
}
