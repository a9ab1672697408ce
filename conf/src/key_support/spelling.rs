//! Suggests the known key that a misspelt key was probably meant to be.

use std::sync::LazyLock;

use crate::keys::{self, hadoop, pattern};

/// No key is this long, so a longer name is not worth comparing.
const MAX_NAME_BYTES: usize = 200;

/// Keys of other software that are within typo distance of a known key, and must get no suggestion.
const LOOKALIKES: [&str; 2] = ["fs.*.impl", "dfs.ha.namenode.id"];

/// Every known key with its spelling. A family of keys has none until its wildcards are filled in.
static KNOWN: LazyLock<Vec<(&str, Option<Spelling>)>> = LazyLock::new(|| {
    let names = keys::declarations().map(|key| key.name).chain(hadoop::names());
    names.map(|name| (name, (!pattern::is_family(name)).then(|| Spelling::of(name)))).collect()
});

/// Whether a name is, or was probably meant to be, one of YARN's or Spinnery's.
pub fn is_in_our_namespace(name: &str) -> bool {
    let first = name.trim().split('.').next().unwrap_or_default().to_lowercase();
    name.contains('.')
        && ["yarn", "spinnery"].iter().any(|ours| {
            first.len().abs_diff(ours.len()) <= 1 && distance(&first, ours, 1).is_some()
        })
}

/// The known key that `name` is most likely a misspelling of.
pub fn suggestion_for(name: &str) -> Option<String> {
    if name.len() > MAX_NAME_BYTES || LOOKALIKES.iter().any(|family| pattern::matches(family, name))
    {
        return None;
    }
    let is_ours = is_in_our_namespace(name);
    // Other software has keys that we do not know, so outside our namespace only a small typo
    // counts.
    let tolerance = if is_ours { (name.len() / 8).clamp(2, 4) } else { 2 };
    let typed = Spelling::of(name);
    let candidates = KNOWN.iter().filter(|(key, _)| is_ours || !key.starts_with("yarn."));
    let near = candidates.filter_map(|(key, spelling)| {
        let edits = match spelling {
            Some(spelling) => typed.edit_distance(spelling, tolerance),
            None => {
                let member = pattern::member_like(key, name);
                let is_complete = !pattern::is_family(&member);
                is_complete.then(|| typed.edit_distance(&Spelling::of(&member), tolerance))?
            }
        };
        Some((edits?, key))
    });
    let nearest = near.min_by_key(|(edits, _)| *edits);
    nearest.map(|(_, key)| pattern::member_like(key, name)).or_else(|| {
        // The name may have the right ending under the wrong daemon or under none, or lack `yarn.`.
        let is_distinctive = |tail: &&str| is_ours && tail.contains(['.', '-']);
        let tails =
            [ending(name), name.strip_prefix("yarn.")].map(|tail| tail.filter(is_distinctive));
        let is_meant = |key: &&str| {
            key.strip_prefix("yarn.") == Some(name)
                || (tails.iter().flatten())
                    .any(|&tail| key.ends_with(tail) && ending(key) == Some(tail))
        };
        KNOWN.iter().map(|(key, _)| *key).find(is_meant).map(str::to_owned)
    })
}

/// What follows the first two parts of a key's name.
fn ending(name: &str) -> Option<&str> {
    name.splitn(3, '.').nth(2)
}

/// A name normalized for comparison, without differences in case, separators and outer spaces.
struct Spelling {
    plain: String,
    /// How often each letter occurs. Other characters share the letters' counters.
    letters: [u8; 32],
}

impl Spelling {
    fn of(name: &str) -> Self {
        let plain = name.trim().to_lowercase().replace(['-', '_'], ".");
        let mut letters = [0u8; 32];
        for character in plain.chars() {
            let count = &mut letters[character as usize % 32];
            *count = count.saturating_add(1);
        }
        Spelling { plain, letters }
    }

    /// The edit distance to `key`, if it is within `tolerance`. One edit changes the letter counts
    /// by at most two, so comparing the counts first rules out nearly every key cheaply.
    fn edit_distance(&self, key: &Spelling, tolerance: usize) -> Option<usize> {
        let moved = self.letters.iter().zip(key.letters).map(|(a, b)| usize::from(a.abs_diff(b)));
        let may_be_near = self.plain.len().abs_diff(key.plain.len()) <= tolerance
            && moved.sum::<usize>() <= 2 * tolerance;
        may_be_near.then(|| distance(&self.plain, &key.plain, tolerance))?
    }
}

fn distance(typed: &str, key: &str, tolerance: usize) -> Option<usize> {
    let common = typed.bytes().zip(key.bytes()).take_while(|(a, b)| a == b && a.is_ascii()).count();
    Some(strsim::osa_distance(&typed[common..], &key[common..])).filter(|&edits| edits <= tolerance)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counting_letters_rules_out_no_key_that_is_near() {
        let key = Spelling::of("yarn.acl.enable");
        let cases = [
            ("yarn.acl.enable", 0),
            ("YARN_acl-enable", 0),
            ("yarn.cal.enabel", 2),
            ("yarn.xyz.enable", 3),
            ("yarn.acl.enabled!!", 3),
            ("yarn.enable", 4),
        ];
        for (typed, edits) in cases {
            let within = |tolerance| Spelling::of(typed).edit_distance(&key, tolerance);
            assert_eq!((within(edits), edits.checked_sub(1).and_then(within)), (Some(edits), None));
        }
    }
}
