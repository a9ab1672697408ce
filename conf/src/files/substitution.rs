//! Substitutes `${name}` in values, as Hadoop's `Configuration.substituteVars` does.

use std::ops::Range;

const MAX_SUBSTITUTIONS: usize = 20;
const MAX_VALUE_BYTES: usize = 1 << 20;

/// Why a value's references cannot be expanded.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SubstitutionError {
    #[error(
        "its ${{...}} references form a cycle, or number {MAX_SUBSTITUTIONS} or more; \
         write some of them out"
    )]
    TooMany,
    #[error("its ${{...}} references expand to more than {} MiB", MAX_VALUE_BYTES >> 20)]
    TooLong,
}

/// Replaces references from the left, and stops at the first that `look_up` does not know.
pub fn expand<'a>(
    value: &str,
    mut look_up: impl FnMut(&str) -> Option<std::borrow::Cow<'a, str>>,
) -> Result<String, SubstitutionError> {
    let mut text = value.to_owned();
    for _ in 0..MAX_SUBSTITUTIONS {
        let Some(reference) = first_reference(&text) else { return Ok(text) };
        let Some(found) = look_up(&text[reference.start + 2..reference.end - 1]) else {
            return Ok(text);
        };
        if found.contains(&text[reference.clone()]) {
            return Ok(value.to_owned());
        }
        if text.len() + found.len() > MAX_VALUE_BYTES {
            return Err(SubstitutionError::TooLong);
        }
        text.replace_range(reference, &found);
    }
    Err(SubstitutionError::TooMany)
}

/// The first `${name}` whose name has no `$` or space, which is the innermost of nested ones.
pub fn first_reference(text: &str) -> Option<Range<usize>> {
    text.match_indices("${").find_map(|(start, _)| {
        let name = &text[start + 2..];
        let length = name.find(['}', '$', ' '])?;
        (length > 0 && name[length..].starts_with('}')).then_some(start..start + length + 3)
    })
}
