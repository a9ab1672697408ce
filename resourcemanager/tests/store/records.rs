//! Records that replace earlier ones, written as the core's batches are.

use serde_json::json;
use spinnery_resourcemanager::core::{Batch, NodesDigest, Record, SavedApplication, SavedDrains};
use spinnery_resourcemanager::store::{Contents, PendingWrites, Store, StoreOptions};

use crate::*;

fn open(directory: &Path) -> (Store, Contents) {
    let opening =
        StoreOptions { now: now(), first_epoch: 0, completed_in_memory: 9, completed_in_store: 2 };
    Store::open(Box::new(EmbeddedBackend::open(directory).unwrap()), &opening).unwrap()
}

/// Writes one batch for each record, all at once.
fn write(store: &mut Store, records: impl IntoIterator<Item = Record>) {
    let mut unwritten = PendingWrites::default();
    for (record, number) in records.into_iter().zip(1..) {
        unwritten.add(Batch { number, records: vec![record] });
    }
    unwritten.write_to(store).unwrap();
}

#[test]
fn an_amendment_keeps_its_records_place_and_revives_none() {
    let directory = directory_with(&fixture(1));
    let (mut store, contents) = open(directory.path());
    let template = serde_json::to_value(&contents.recovered.completed[0]).unwrap();
    let ended = |number: u32, name: &str| -> Box<SavedApplication> {
        let mut fields = template.clone();
        fields["id"] = json!(format!("application_1_{number:04}"));
        fields["name"] = json!(name);
        serde_json::from_value(fields).unwrap()
    };
    write(&mut store, [Record::Application(ended(1, "first"))]);
    write(&mut store, [Record::Application(ended(2, "first"))]);
    let last = [
        // It expires in this write, and the next is unknown.
        Record::Amendment(ended(1, "amended")),
        Record::Amendment(ended(9, "amended")),
        Record::Amendment(ended(2, "amended")),
        Record::Application(ended(3, "first")),
        Record::Amendment(ended(3, "amended")),
    ];
    write(&mut store, last);
    drop(store);
    assert_eq!(
        open(directory.path()).1.recovered.completed,
        [*ended(2, "amended"), *ended(3, "amended")]
    );
    assert_eq!(
        EmbeddedBackend::open(directory.path()).unwrap().names(Section::Ended).unwrap().len(),
        2
    );
}

#[test]
fn the_digest_of_the_nodes_is_kept() {
    let directory = tempfile::tempdir().unwrap();
    let fields = json!({ "count": 2, "sum_of_hashes": u64::MAX });
    let digest: NodesDigest = serde_json::from_value(fields).unwrap();
    write(&mut open(directory.path()).0, [Record::Nodes(digest)]);
    assert_eq!(open(directory.path()).1.recovered.nodes, digest);
}

#[test]
fn drains_are_kept() {
    let directory = tempfile::tempdir().unwrap();
    let fields = json!({ "nodes": [{ "node": "host:8041", "since": 7, "timeout_ms": 1000 }] });
    let drains: SavedDrains = serde_json::from_value(fields).unwrap();
    write(&mut open(directory.path()).0, [Record::Drains(drains.clone())]);
    assert_eq!(open(directory.path()).1.recovered.drains, drains);
}

#[tokio::test]
async fn a_record_under_another_name_or_a_missing_epoch_is_damage() {
    let directory = tempfile::tempdir().unwrap();
    fill(directory.path()).await;
    let mut backend = EmbeddedBackend::open(directory.path()).unwrap();
    let names = backend.names(Section::Unended).unwrap();
    let value = backend.get(Section::Unended, &names).unwrap().remove(0);
    let misnamed = Change { section: Section::Unended, name: "application_1_0001".into(), value };
    let no_run = Change { section: Section::Cluster, name: "run".into(), value: None };
    backend.write(&[misnamed, no_run]).unwrap();
    drop(backend);
    let recovered = open(directory.path()).1.recovered;
    assert_eq!(recovered.unfinished.len(), 1);
    assert!(recovered.epoch > 400_000);
}
