//! Output to the user's terminal. Text from the cluster may be anyone's, so it is escaped before a
//! terminal can interpret it.

use std::fmt::{Display, Write as _};
use std::io::{self, Write};

/// Whether this is a control character, or one that breaks a line or changes the text direction.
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

/// Escapes every character that a terminal would act on, except newlines and tabs.
pub fn escape_controls(text: impl Display) -> String {
    escaped(text, &['\n', '\t'])
}

/// Like [`escape_controls`], but also escapes newlines and tabs, which could pass for the start of
/// another row or field.
pub fn escape_to_one_line(text: impl Display) -> String {
    escaped(text, &[])
}

/// Rewrites the characters that a terminal would act on as `\u` escapes, where JSON does not
/// require that. The JSON's meaning is unchanged.
pub fn escape_json(json: String) -> String {
    json.chars().fold(String::with_capacity(json.len()), |mut safe, character| {
        match character != '\n' && is_terminal_control(character) {
            true => drop(write!(safe, "\\u{:04x}", u32::from(character))),
            false => safe.push(character),
        }
        safe
    })
}

/// Quotes any text as a single shell argument.
pub fn shell_quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A writer that escapes control characters other than newline, tab and carriage return. The bytes
/// need not be valid UTF-8.
pub struct EscapingWriter<W> {
    out: W,
    /// Whether the last byte was 0xc2. In UTF-8 it begins the C1 control characters, so it is held
    /// until the next byte arrives.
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

/// Prints one of Spinnery's own messages on standard error, after the program's name.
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
