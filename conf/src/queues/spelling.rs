//! Suggests corrections for misspelt words in the schedulers' files.

/// The candidate with the smallest edit distance from `word`, if any is close enough.
pub(super) fn nearest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let most = (word.len() / 4).clamp(1, 4);
    let plain = |text: &str| text.to_lowercase().replace('_', "-");
    let word = plain(word);
    let alike =
        candidates.into_iter().filter(|candidate| candidate.len().abs_diff(word.len()) <= most);
    let distances =
        alike.map(|candidate| (strsim::osa_distance(&word, &plain(candidate)), candidate));
    distances.filter(|&(distance, _)| distance <= most).min().map(|(_, candidate)| candidate)
}

/// Ends a message with the likely spelling or, failing that, with another remedy.
pub(super) fn remedy(meant: Option<&str>, otherwise: &str) -> String {
    meant.map_or_else(|| otherwise.to_owned(), |meant| format!("did you mean {meant}?"))
}
