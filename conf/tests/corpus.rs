//! Real sites' files, in ../shared/corpus, resolve to the same values as in Hadoop 3.5.0.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use spinnery_conf::Site;

fn files(directory: &str) -> Vec<PathBuf> {
    let directory =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/corpus").join(directory);
    let Ok(entries) = fs::read_dir(&directory) else {
        eprintln!("SKIPPED: there is no {}", directory.display());
        return Vec::new();
    };
    let paths = entries.map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "xml")).collect()
}

/// Loads a file as yarn-site.xml, beside the files that it may include.
fn load(file: &Path) -> Site {
    let directory = tempfile::tempdir().unwrap();
    for sibling in fs::read_dir(file.parent().unwrap()).unwrap().map(Result::unwrap) {
        fs::copy(sibling.path(), directory.path().join(sibling.file_name())).unwrap();
    }
    fs::copy(file, directory.path().join("yarn-site.xml")).unwrap();
    Site::load_in(directory.path(), BTreeMap::new())
}

#[test]
fn every_file_resolves_to_its_recorded_map() {
    for file in ["spellings", "yarn-site", "capacity-scheduler"].into_iter().flat_map(files) {
        let Ok(recorded) = fs::read(file.with_extension("expected.json")) else { continue };
        let expected: BTreeMap<String, String> = serde_json::from_slice(&recorded).unwrap();
        let site = load(&file);
        let mut resolved = site.resolved();
        // The maps leave out values that depend on the machine.
        for (name, _) in site
            .pairs()
            .filter(|(name, value)| value.contains("${") && !expected.contains_key(*name))
        {
            resolved.remove(name);
        }
        assert_eq!(resolved, expected, "{}", file.display());
    }
}

#[test]
fn every_bad_file_is_refused_for_its_cause() {
    let causes = BTreeMap::from([
        ("bare-ampersand", "bare ampersand"),
        ("blank-before-declaration", "blank line"),
        ("double-hyphen-comment", "double hyphen"),
        ("gbk-undeclared", "declare its encoding"),
        ("include-missing", "absent.xml"),
        ("trailing-text", "outside the root"),
        ("two-roots", "second root"),
        ("zero-length", "empty"),
    ]);
    for file in files("spellings") {
        let stem = file.file_stem().unwrap().to_str().unwrap();
        let Some(fault) = stem.strip_prefix("bad-") else { continue };
        let refusal = load(&file).read(|_| ()).accept().unwrap_err().to_string();
        assert!(refusal.contains(causes[fault]), "{stem}: {refusal}");
    }
}
