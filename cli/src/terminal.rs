//! Messages to the person at the terminal.

use std::fmt::Display;
use std::io::{self, Write};

use spinnery_conf::printable;

/// Text from the cluster or its users, with nothing left in it that a terminal would act on.
pub fn plain(text: impl Display) -> String {
    let line = |line: &str| {
        line.split('\t').map(|part| printable(part).to_string()).collect::<Vec<_>>().join("\t")
    };
    text.to_string().split('\n').map(line).collect::<Vec<_>>().join("\n")
}

/// One message of our own on standard error, apart from any command's output.
pub fn note(message: impl Display) {
    let _ = writeln!(io::stderr(), "spinnery: {}", plain(message).trim_end());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_and_tabs_stay_and_escape_sequences_do_not() {
        assert_eq!(plain("\"集群\"\n\tat \x1b[2J\r"), "\"集群\"\n\tat \\u{1b}[2J\\r");
    }
}
