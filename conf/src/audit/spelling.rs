//! Which key a misspelt one was meant to be.

use crate::keys::{self, hadoop, pattern};

/// No key is this long, so a longer name is not worth comparing.
const MAX_NAME_BYTES: usize = 200;

/// Other software's keys that are a slip of the finger away from one of ours.
const LOOKALIKES: [&str; 2] = ["fs.*.impl", "dfs.ha.namenode.id"];

/// Whether a name is, or was probably meant to be, one of YARN's or Spinnery's.
pub fn is_in_our_namespace(name: &str) -> bool {
    let first = name.trim().split('.').next().unwrap_or_default().to_lowercase();
    name.contains('.')
        && ["yarn", "spinnery"].iter().any(|ours| distance(&first, ours, 1).is_some())
}

pub fn meant_by(name: &str) -> Option<String> {
    if name.len() > MAX_NAME_BYTES || LOOKALIKES.iter().any(|it| pattern::matches(it, name)) {
        return None;
    }
    let is_ours = is_in_our_namespace(name);
    // Other software has keys that we do not know, so there only a slip of the finger counts.
    let tolerance = if is_ours { (name.len() / 8).clamp(2, 4) } else { 2 };
    let typed = plain(name);
    let known = || keys::declarations().map(|key| key.name).chain(hadoop::names());
    let candidates = known()
        .filter(|key| is_ours || !key.starts_with("yarn."))
        .map(|key| pattern::member_like(key, name))
        .filter(|key| !pattern::is_family(key));
    let near = candidates.filter_map(|key| Some((distance(&typed, &plain(&key), tolerance)?, key)));
    near.min_by_key(|(distance, _)| *distance).map(|(_, key)| key).or_else(|| {
        // The right ending, under the wrong daemon or none, or without its `yarn.`.
        let tails = [ending(name), name.strip_prefix("yarn.")];
        let is_telling = |tail: &&str| is_ours && tail.contains(['.', '-']);
        let is_meant = |key: &&str| {
            key.strip_prefix("yarn.") == Some(name)
                || ending(key).filter(is_telling).is_some_and(|tail| tails.contains(&Some(tail)))
        };
        known().find(is_meant).map(str::to_owned)
    })
}

fn ending(name: &str) -> Option<&str> {
    name.splitn(3, '.').nth(2)
}

/// Without the differences that people make most: case, separators and stray spaces.
fn plain(name: &str) -> String {
    name.trim().to_lowercase().replace(['-', '_'], ".")
}

fn distance(typed: &str, key: &str, tolerance: usize) -> Option<usize> {
    if typed.len().abs_diff(key.len()) > tolerance {
        return None;
    }
    let common = typed.bytes().zip(key.bytes()).take_while(|(a, b)| a == b && a.is_ascii()).count();
    Some(strsim::osa_distance(&typed[common..], &key[common..])).filter(|&it| it <= tolerance)
}
