//! Checks that each module directly under `src` imports only those that `lib.rs` lists before it.

use std::fs;
use std::path::Path;

use regex_lite::Regex;

/// The text of a file, or of all files below a directory.
fn source_of(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| source_of(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap_or_default(),
    }
}

fn captures<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    let pattern = Regex::new(pattern).unwrap();
    pattern.captures_iter(text).map(|found| found.get(1).unwrap().as_str()).collect()
}

#[test]
fn a_module_imports_only_those_listed_before_it() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = source_of(&src.join("lib.rs"));
    let table = captures(r"(?m)^//! \|(.*)", &lib).concat();
    let order = captures(r"`(\w+)`", &table);
    let mut listed = order.clone();
    listed.sort_unstable();
    assert_eq!(listed, captures(r"(?m)^mod (\w+);", &lib));

    for (position, module) in order.iter().enumerate() {
        let source = source_of(&src.join(module)) + &source_of(&src.join(format!("{module}.rs")));
        let mut imports = captures(r"\bcrate::(\w+)", &source);
        for group in captures(r"\bcrate::\{([^}]*)\}", &source) {
            imports.extend(captures(r"(?:^|,)\s*(\w+)", group));
        }
        for import in imports {
            let is_allowed =
                order[..=position].contains(&import) || ["lock", "now"].contains(&import);
            assert!(is_allowed, "{module} imports {import}, which lib.rs does not list before it");
        }
    }
}
