//! Generates docs/keys.md from the key declarations.

use super::AREAS;

const INTRODUCTION: &str = "\
# Configuration keys

<!-- Generated. To update: UPDATE_DOCS=1 cargo test -p spinnery-conf --test manual -->

This page lists the keys that Spinnery honours, then those [without effect](#keys-without-effect) and
those of [unsupported features](#unsupported-features). [configuration.md](configuration.md) says how files
are read and how each type is spelled. A part in angle brackets stands for a name of your own.

A changed key takes effect when its daemon restarts, unless the table names the flag of `rmadmin` that
[applies it](resourcemanager.md#changes-while-it-runs).
";

/// The text of docs/keys.md.
pub fn manual() -> String {
    let mut page = String::from(INTRODUCTION);
    for area in AREAS {
        page += &format!("\n## {}\n\nRead by {}.\n\n", area.title, area.readers);
        let has_refreshes = area.keys.iter().any(|key| key.refresh.flag().is_some());
        page += match has_refreshes {
            true => "| Key | Type | Default | Meaning | Applied by |\n|---|---|---|---|---|\n",
            false => "| Key | Type | Default | Meaning |\n|---|---|---|---|\n",
        };
        for key in area.keys {
            let default =
                key.default.filter(|default| !default.is_empty()).map(code).unwrap_or_default();
            let applied_by = key.refresh.flag().map_or("A restart".into(), code);
            let cells = [&code(key.name), key.kind, &default, key.about, &applied_by];
            page += &row(if has_refreshes { &cells } else { &cells[..4] });
        }
    }
    page += "\n## Keys without effect\n\nThese keys cause no warning. A key that is listed above is honoured even if a pattern here matches it.\n";
    page += &crate::key_support::manual::keys_without_effect();
    page + &crate::key_support::manual::unsupported_features()
}

pub(crate) fn code(text: &str) -> String {
    format!("`{text}`")
}

pub(crate) fn row(cells: &[&str]) -> String {
    cells.iter().map(|cell| format!("| {} ", cell.replace('|', "\\|"))).collect::<String>() + "|\n"
}
