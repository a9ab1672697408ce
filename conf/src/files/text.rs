//! Reads files of bounded size, and splits them into lines.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

/// The most that one file may hold, with all that it includes.
pub const MAX_FILE_BYTES: u64 = 64 << 20;

/// Reads a regular file of at most [`MAX_FILE_BYTES`].
pub fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a named pipe would wait for a writer.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is over {} MiB", MAX_FILE_BYTES >> 20)));
    }
    Ok(bytes)
}

/// The file's text: UTF-8, or what its byte order mark says. Bytes that are neither become U+FFFD,
/// since a comment may be in any encoding.
pub fn read_text(path: &Path) -> io::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&read_bytes(path)?).0.into_owned())
}

/// Each line with its number. As in Java, a line ends at LF, at CR, or at CR and LF.
///
/// Byte order marks at the starts of lines are dropped. They come from concatenating files that
/// were saved on Windows.
pub fn lines(text: &str) -> impl Iterator<Item = (u32, &str)> {
    let between_feeds = text.split_terminator('\n');
    let lines = between_feeds.flat_map(|part| part.strip_suffix('\r').unwrap_or(part).split('\r'));
    (1..).zip(lines.map(|line| line.trim_start_matches('\u{feff}')))
}

/// `file:///a` and `file:/a` as `/a`, and anything else as it is.
pub fn without_file_scheme(name: &str) -> &str {
    name.strip_prefix("file://").or(name.strip_prefix("file:")).unwrap_or(name)
}

/// An index of a text's line ends, which finds the line of a byte offset without counting from the
/// start each time.
pub struct Lines {
    ends: Vec<usize>,
}

impl Lines {
    pub fn of(text: &str) -> Self {
        let breaks = text.match_indices(['\n', '\r']).map(|(offset, _)| offset);
        Lines { ends: breaks.filter(|&offset| !text[offset..].starts_with("\r\n")).collect() }
    }

    /// The number of the line that holds this offset, counted from 1.
    pub fn at(&self, offset: usize) -> u32 {
        self.ends.partition_point(|&end| end < offset) as u32 + 1
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_mix_of_line_ends_gives_the_same_lines(
            rows in prop::collection::vec(("[a-zé #]{1,5}", "\n|\r|\r\n"), 0..8),
        ) {
            let text: String = rows.iter().map(|(line, end)| format!("{line}{end}")).collect();
            let expected: Vec<_> = (1..).zip(rows.iter().map(|(line, _)| line.as_str())).collect();
            prop_assert_eq!(lines(&text).collect::<Vec<_>>(), expected);
            let index = Lines::of(&text);
            for (number, line) in lines(&text) {
                prop_assert_eq!(index.at(line.as_ptr().addr() - text.as_ptr().addr()), number);
            }
        }
    }
}
