//! Tests with damaged files: the daemon either has all of its records or refuses to start, `verify`
//! agrees with it, and `restore` salvages the rest.

use std::collections::BTreeMap;
use std::ops::Range;

use spinnery_resourcemanager::store::verify_file;

use crate::*;

/// Enough applications for tables of several pages.
const APPLICATIONS: usize = 24;
const HEADER_BYTES: usize = 320;

type Records = BTreeMap<(Section, String), Vec<u8>>;

/// A store's files after `kill -9`, and after a clean stop.
async fn stores() -> [Files; 2] {
    let store = tempfile::tempdir().unwrap();
    let mut running = start(store.path(), &FIXTURE_SITE).await.unwrap();
    running.add_label("gpu").await;
    for _ in 0..APPLICATIONS / 2 {
        running.submit_and_kill("ended").await;
        running.submit("waiting").await;
    }
    let crashed = files_at_rest(store.path());
    running.stop().await;
    [crashed, files_in(store.path())]
}

fn records_in(directory: &Path) -> Result<Records, String> {
    let mut backend = EmbeddedBackend::open(directory).map_err(|error| error.to_string())?;
    let mut records = Records::new();
    for section in Section::ALL {
        let names = backend.names(section).unwrap();
        for (name, value) in names.iter().zip(backend.get(section, &names).unwrap()) {
            records.insert((section, name.clone()), value.unwrap());
        }
    }
    Ok(records)
}

/// Returns `None` if the damage is harmless, and otherwise how many records a restore loses.
fn try_damaged(files: &Files, intact: &Records, what: &str) -> Option<usize> {
    let store = directory_with(files);
    let damage = verify_file(store.path()).unwrap().damage;
    let refusal = match records_in(store.path()) {
        Ok(records) => {
            assert!(records == *intact, "{what}: it opens with other records");
            assert_eq!(damage, [""; 0], "{what}: it opens");
            return None;
        }
        Err(refusal) => refusal,
    };
    assert!(!damage.is_empty(), "{what}: `verify` finds nothing, and yet {refusal}");
    assert!(refusal.contains("spinnery store restore"), "{what}: {refusal}");
    assert!(files_in(store.path()) == *files, "{what}: a refused store was changed");

    let report = maintenance(store.path()).restore(store.path(), now()).unwrap().report;
    assert!(!report.damage.is_empty(), "{what}");
    let restored = records_in(store.path()).unwrap();
    let mut lost = 0;
    for (record @ (section, name), value) in intact {
        match (section, name.as_str(), restored.get(record)) {
            (Section::History, ..) | (_, "run" | "history", _) => {}
            (_, _, None) => lost += 1,
            // These are marked as restored, or may be earlier copies.
            (Section::Unended, ..) | (_, "ledgers", _) => {}
            (_, _, Some(found)) => assert!(found == value, "{what}: {record:?} has changed"),
        }
    }
    Some(lost)
}

/// `SEEDS=0..5000` tries more.
fn seeds() -> Range<u64> {
    let text = std::env::var("SEEDS").unwrap_or("0..100".into());
    let (start, end) = text.split_once("..").unwrap();
    start.parse().unwrap()..end.parse().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flipped_bit_is_harmless_or_reported_and_costs_at_most_a_few_records() {
    for (files, stop) in stores().await.into_iter().zip(["kill -9", "a clean stop"]) {
        let intact = records_in(directory_with(&files).path()).unwrap();
        let database = &files["state.redb"];
        let used: Vec<usize> = (0..database.len()).filter(|&at| database[at] != 0).collect();
        let page_starts: Vec<usize> = used.iter().copied().filter(|at| at % 4096 < 64).collect();
        // Flip every bit of the flags, and then bits of the header, of page starts and of any used
        // byte.
        let flags = (0..8).map(|bit| (9, bit));
        let seeded = seeds().map(|seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            let offset = match seed % 4 {
                0 => random.usize(..HEADER_BYTES),
                1 => page_starts[random.usize(..page_starts.len())],
                _ => used[random.usize(..used.len())],
            };
            (offset, random.u8(..8))
        });
        let mut outcomes = BTreeMap::<Option<usize>, usize>::new();
        for (offset, bit) in flags.chain(seeded) {
            let mut damaged = files.clone();
            damaged.get_mut("state.redb").unwrap()[offset] ^= 1 << bit;
            let what = format!("after {stop}, bit {bit} of byte {offset}");
            let lost = try_damaged(&damaged, &intact, &what);
            // A wrong count of entries spoils one page's records, and an application's launch
            // context goes with it.
            assert!(lost.unwrap_or(0) <= APPLICATIONS / 2, "{what}: {lost:?} records are lost");
            *outcomes.entry(lost).or_default() += 1;
        }
        println!("after {stop}, flips by records lost (None is harmless): {outcomes:?}");
        assert!(outcomes.keys().any(Option::is_some));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn larger_damage_is_reported_and_salvaged() {
    type Damage = fn(&mut Vec<u8>);
    let cases: [(&str, Damage, usize); 5] = [
        ("state.redb", |bytes| bytes[..4096].fill(0), 2),
        ("state.redb", |bytes| bytes.extend(b"wool"), 0),
        ("state.redb", |bytes| bytes.truncate(bytes.len() - 1), 1),
        ("secrets.keys", |bytes| bytes.clear(), APPLICATIONS / 2 + 1),
        (
            "secrets.keys",
            |bytes| bytes.iter_mut().for_each(|byte| *byte ^= 1),
            APPLICATIONS / 2 + 1,
        ),
    ];
    for files in stores().await {
        let intact = records_in(directory_with(&files).path()).unwrap();
        for (index, (name, damage, max_lost)) in cases.into_iter().enumerate() {
            let mut damaged = files.clone();
            damage(damaged.get_mut(name).unwrap());
            let lost = try_damaged(&damaged, &intact, &format!("case {index}"));
            assert!(lost.is_some_and(|lost| lost <= max_lost), "case {index}: {lost:?}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_empty_or_missing_database_is_no_new_cluster() {
    let [_, current] = stores().await;
    for intact in [current, fixture(1)] {
        for database in [Some(Vec::new()), None] {
            let mut files = intact.clone();
            files.remove("state.redb");
            files.extend(database.map(|bytes| ("state.redb".to_owned(), bytes)));
            let store = directory_with(&files);
            assert!(refusal(store.path(), &[]).await.contains("it is damaged: the file"));
            assert!(!verify_file(store.path()).unwrap().damage.is_empty());
            let refusal = maintenance(store.path()).restore(store.path(), now()).err().unwrap();
            assert!(refusal.to_string().contains("holds no record"), "{refusal}");
            assert!(files_in(store.path()) == files);
        }
    }
}

/// A damaged last write is rolled back only if the daemon had not finished and acknowledged it.
#[tokio::test(flavor = "multi_thread")]
async fn a_write_that_a_crash_cut_short_is_undone_but_a_finished_one_never_is() {
    let store = tempfile::tempdir().unwrap();
    let mut backend = EmbeddedBackend::open(store.path()).unwrap();
    let mut write = |name: &str, value: &[u8]| {
        let change =
            Change { section: Section::Damaged, name: name.into(), value: Some(value.into()) };
        backend.write(&[change]).unwrap();
        files_in(store.path())
    };
    let before = write("first", b"spun");
    let mut after = write("second", b"woven");
    let database = after.get_mut("state.redb").unwrap();
    let offset = database.windows(5).position(|window| window == b"woven").unwrap();
    database[offset] = 0;
    assert!(records_in(directory_with(&after).path()).unwrap_err().contains("damaged page"));

    let mut outdated = after.clone();
    outdated.insert("state.redb".into(), before["state.redb"].clone());
    assert!(records_in(directory_with(&outdated).path()).unwrap_err().contains("last write"));

    after.insert("last-commit".into(), before["last-commit"].clone());
    let records = records_in(directory_with(&after).path()).unwrap();
    assert_eq!(Vec::from_iter(records.into_values()), [b"spun"]);
}

#[test]
fn a_damaged_store_of_the_first_format_is_refused_unchanged_and_can_be_salvaged() {
    let intact = records_in(directory_with(&fixture(1)).path()).unwrap();
    let mut files = fixture(1);
    let database = files.get_mut("state.redb").unwrap();
    for offset in 0..database.len() {
        if database[offset..].starts_with(b"name\xa7waiting") {
            database[offset] ^= 1;
        }
    }
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let _entered = runtime.enter();
    assert_eq!(try_damaged(&files, &intact, "format 1"), Some(2));
}
