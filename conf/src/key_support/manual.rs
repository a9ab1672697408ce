//! Generates the sections of docs/keys.md about the keys that Spinnery does not honour.

use std::collections::BTreeSet;

use super::no_effect::GROUPS;
use super::unsupported::FEATURES;
use crate::keys::manual::{code, row};

const UNSUPPORTED: &str = "
## Unsupported features

`spinnery check` lists a feature as missing if your configuration enables it, and `check --json` calls it
by the name in the first column. The feature's other keys cause a warning, unless they are set to Hadoop's
default. So does any key of Apache YARN 3.5.0 that this page does not name; `check` lists those as
`other-settings`.

A daemon refuses to start if running without the feature would be less safe than you configured.
[Configuration](configuration.md#features-that-stop-a-daemon) says when.

| Feature | What happens | Switched on by | Other keys |
|---|---|---|---|
";

pub fn keys_without_effect() -> String {
    let rows = GROUPS.iter().map(|group| row(&[&listed(group.keys), &sentence(group.about)]));
    format!("\n| Keys | Why |\n|---|---|\n{}", rows.collect::<String>())
}

pub fn unsupported_features() -> String {
    let rows = FEATURES.iter().map(|feature| {
        let switches: BTreeSet<_> = feature.switches.iter().map(|switch| switch.key).collect();
        row(&[
            &format!("{} ({})", feature.title, code(feature.name)),
            &sentence(feature.consequence),
            &listed(&Vec::from_iter(switches)),
            &listed(feature.settings),
        ])
    });
    UNSUPPORTED.to_owned() + &rows.collect::<String>()
}

fn listed(keys: &[&str]) -> String {
    Vec::from_iter(keys.iter().copied().map(code)).join(", ")
}

fn sentence(text: &str) -> String {
    let (first, rest) = text.split_at(1);
    format!("{}{rest}.", first.to_uppercase())
}
