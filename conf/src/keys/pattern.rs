//! Patterns for families of keys. In a pattern, `*` or a `<part>` is a wildcard for any text.

use std::collections::HashSet;

/// A set of keys and families.
pub struct Names {
    single: HashSet<&'static str>,
    families: HashSet<&'static str>,
}

impl Names {
    pub fn of(names: impl Iterator<Item = &'static str>) -> Self {
        let (families, single) = names.partition(|name| is_family(name));
        Names { single, families }
    }

    pub fn has(&self, name: &str) -> bool {
        self.single.contains(name) || self.families.iter().any(|family| matches(family, name))
    }
}

/// The literal text between a pattern's wildcards.
fn fixed_pieces(pattern: &str) -> impl Iterator<Item = &str> {
    pattern.split(['*', '<']).map(|piece| piece.split_once('>').map_or(piece, |(_, rest)| rest))
}

/// Whether the pattern has a wildcard.
pub fn is_family(pattern: &str) -> bool {
    pattern.contains(['*', '<'])
}

pub fn matches(pattern: &str, name: &str) -> bool {
    // An unknown key is tried against every pattern, and most differ before their first wildcard.
    let start = pattern.bytes().take_while(|byte| !matches!(byte, b'*' | b'<'));
    if start.zip(name.bytes()).any(|(fixed, given)| fixed != given) {
        return false;
    }
    let mut pieces = fixed_pieces(pattern).peekable();
    let Some(mut rest) = name.strip_prefix(pieces.next().unwrap_or_default()) else { return false };
    while let Some(piece) = pieces.next() {
        if pieces.peek().is_none() {
            return rest.ends_with(piece);
        }
        let Some((_, after)) = rest.split_once(piece) else { return false };
        rest = after;
    }
    rest.is_empty()
}

/// The family's member that is most like `name`: each wildcard becomes the part that `name` has
/// there.
pub fn member_like(pattern: &str, name: &str) -> String {
    let mut given = name.split('.');
    let parts = pattern.split('.').map(|part| match given.next() {
        Some(given) if part == "*" || part.starts_with('<') => given,
        _ => part,
    });
    parts.collect::<Vec<_>>().join(".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_match_any_text() {
        assert!(matches("a.<type>.units", "a.yarn.io/gpu.units"));
        assert!(matches("a.*.b.*", "a.x.b.y"));
        assert!(matches("a.b", "a.b"));
        assert!(!matches("a.b", "a.b.c"));
        assert!(!matches("a.<type>.units", "a.units"));
        assert_eq!(member_like("a.<type>.units", "a.fpga.unit"), "a.fpga.units");
    }
}
