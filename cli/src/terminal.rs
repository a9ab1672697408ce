//! Messages to the person at the terminal, and keeping others' text from steering it.

use std::fmt::{Display, Write as _};
use std::io::{self, Write};

/// Control characters, and those that break a line or turn its direction.
fn is_terminal_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escaped(text: impl Display, kept: &[char]) -> String {
    let mut safe = String::new();
    for character in text.to_string().chars() {
        match is_terminal_control(character) && !kept.contains(&character) {
            true => safe.extend(character.escape_default()),
            false => safe.push(character),
        }
    }
    safe
}

/// Text from the cluster or its users, with nothing left in it that a terminal would act on.
pub fn escape_controls(text: impl Display) -> String {
    escaped(text, &['\n', '\t'])
}

/// As [`escape_controls`], for a place where a tab or a line break would pass for another field.
pub fn escape_to_one_line(text: impl Display) -> String {
    escaped(text, &[])
}

/// The same JSON, with escapes also for the characters that need none but are not [`escape_controls`].
pub fn escape_json(json: String) -> String {
    json.chars().fold(String::with_capacity(json.len()), |mut safe, character| {
        match character != '\n' && is_terminal_control(character) {
            true => drop(write!(safe, "\\u{:04x}", u32::from(character))),
            false => safe.push(character),
        }
        safe
    })
}

/// One word for a shell, whatever is in it.
pub fn shell_quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Passes on bytes that need not be text, with escapes for control characters other than spacing.
pub struct EscapingWriter<W> {
    out: W,
    /// In UTF-8 this byte begins the second range of control characters, so it awaits the next.
    holds_c2: bool,
}

impl<W: Write> EscapingWriter<W> {
    pub fn new(out: W) -> Self {
        EscapingWriter { out, holds_c2: false }
    }
}

impl<W: Write> Write for EscapingWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut safe = Vec::with_capacity(bytes.len());
        for &byte in bytes {
            let follows_c2 = std::mem::replace(&mut self.holds_c2, byte == 0xc2);
            let is_control = (byte.is_ascii_control() && !b"\n\t\r".contains(&byte))
                || (follows_c2 && (0x80..0xa0).contains(&byte));
            if is_control {
                safe.extend(escape_to_one_line(char::from(byte)).bytes());
            } else {
                safe.extend(
                    follows_c2.then_some(0xc2).into_iter().chain((byte != 0xc2).then_some(byte)),
                );
            }
        }
        self.out.write_all(&safe).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// One message of our own on standard error, apart from any command's output.
pub fn print_note(message: impl Display) {
    let _ = writeln!(io::stderr(), "spinnery: {}", escape_controls(message).trim_end());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_and_tabs_stay_and_escape_sequences_do_not() {
        assert_eq!(escape_controls("\"集群\"\n\tat \x1b[2J\r"), "\"集群\"\n\tat \\u{1b}[2J\\r");
        assert_eq!(escape_controls("\u{9b}\u{202e}"), "\\u{9b}\\u{202e}");
    }

    #[test]
    fn text_in_any_writing_system_is_unchanged() {
        let text = "日报\u{3000}任务 हिन्दी น้ำ e\u{301} 👩\u{200d}🔬";
        assert_eq!(escape_to_one_line(text), text);
    }

    #[test]
    fn json_keeps_its_meaning() {
        let value = serde_json::json!(["\x1b\x7f\u{9b}\u{202e}集群\n"]);
        let safe = escape_json(format!("{value:#}"));
        assert_eq!(escape_controls(&safe), safe);
        assert_eq!(serde_json::from_str::<serde_json::Value>(&safe).unwrap(), value);
    }

    #[test]
    fn bytes_are_escaped_however_they_are_split() {
        let bytes = "a\x1b[2J\u{9b}£日\r\n".as_bytes();
        for size in 1..bytes.len() {
            let mut writer = EscapingWriter::new(Vec::new());
            bytes.chunks(size).for_each(|chunk| writer.write_all(chunk).unwrap());
            assert_eq!(String::from_utf8(writer.out).unwrap(), "a\\u{1b}[2J\\u{9b}£日\r\n");
        }
    }
}
