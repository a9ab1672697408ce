//! Messages to the person at the terminal.

use std::fmt::Display;
use std::io::{self, Write};

/// Text from the cluster or its users, with nothing left in it that a terminal would act on.
pub fn plain(text: impl Display) -> String {
    let mut plain = String::new();
    for character in text.to_string().chars() {
        match character {
            '\n' | '\t' => plain.push(character),
            _ if character.is_control() => plain.extend(character.escape_default()),
            _ => plain.push(character),
        }
    }
    plain
}

/// One message of our own on standard error, apart from any command's output.
pub fn note(message: impl Display) {
    let _ = writeln!(io::stderr(), "spinnery: {}", plain(message).trim_end());
}
