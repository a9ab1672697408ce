//! The settings of rack resolution.

use std::collections::BTreeMap;
use std::net::IpAddr;

use crate::files::text::{lines, read_text};
use crate::keys::keys;
use crate::values::Text;
use crate::{Address, Origin, Problem, Program, Reader, quoted};

keys! {
    "Racks", read by "the ResourceManager";
    MAPPING: Text = "net.topology.node.switch.mapping.impl" or "org.apache.hadoop.net.ScriptBasedMapping",
        "`ScriptBasedMapping` or `TableMapping`, both in `org.apache.hadoop.net`.";
    SCRIPT: Text = "net.topology.script.file.name",
        "A program that is given a node's address and prints its rack. If unset, all nodes are in \
         one rack.";
    TABLE: Text = "net.topology.table.file.name",
        "A file with a host or address and its rack on each line.";
}

/// The most problems reported for one file. A file of the wrong kind has one on every line.
const MAX_PROBLEMS_SHOWN: usize = 20;

/// How a host's rack is found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Topology {
    /// Every host is in the default rack.
    Flat,
    Script(Program),
    Table(RackTable),
}

/// Racks by host name or address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RackTable {
    racks: BTreeMap<String, String>,
}

impl Topology {
    pub(crate) fn read(reader: &mut Reader) -> Self {
        let mapping = reader.get(&MAPPING);
        let script = reader.get(&SCRIPT);
        let table = reader.get(&TABLE);
        let flat = |reader: &mut Reader, key, why: String| {
            reader.warn(key, format!("{why}; every node will be in /default-rack"));
            Topology::Flat
        };
        match mapping.strip_prefix("org.apache.hadoop.net.") {
            Some("ScriptBasedMapping" | "ScriptBasedMappingWithDependency") => {
                if script.is_empty() {
                    return Topology::Flat;
                }
                let program = Program::new(&script, reader.site().environment());
                if let Some(defect) = program.defect() {
                    let effect = "while it fails, nodes join /default-rack";
                    reader.warn(SCRIPT.name, format!("{} {defect}; {effect}", quoted(&script)));
                }
                Topology::Script(program)
            }
            Some("TableMapping") => match read_text(table.as_ref()) {
                Ok(text) => Topology::Table(RackTable::parse(reader, &table, &text)),
                Err(error) => {
                    flat(reader, TABLE.name, format!("{} cannot be read: {error}", quoted(&table)))
                }
            },
            _ => flat(
                reader,
                MAPPING.name,
                format!("{} is not supported, only a script or a table", quoted(&mapping)),
            ),
        }
    }
}

impl RackTable {
    /// The rack of a host name or address, if the table lists it.
    pub fn rack_of(&self, host: &str) -> Option<&str> {
        self.racks.get(&canonical(host)?).map(String::as_str)
    }

    fn parse(reader: &mut Reader, file: &str, text: &str) -> Self {
        let mut table = RackTable::default();
        let problems =
            lines(text).filter_map(|(number, line)| Some((number, table.add(line).err()?)));
        for (count, (number, message)) in problems.enumerate() {
            if count < MAX_PROBLEMS_SHOWN {
                let origin = Origin { file: file.into(), line: Some(number) };
                reader.report(Problem::warning(&origin, message));
            }
        }
        if table.racks.is_empty() {
            let effect = "every node will be in /default-rack";
            reader.warn(TABLE.name, format!("{} names no host; {effect}", quoted(file)));
        }
        table
    }

    fn add(&mut self, line: &str) -> Result<(), String> {
        let content = line.split('#').next().unwrap_or(line);
        let ignored = |remedy| format!("{} is ignored; {remedy}", quoted(content.trim()));
        let words = content.split_whitespace().map(|word| word.trim_matches('"'));
        let (host, rack) = match words.take(3).collect::<Vec<_>>()[..] {
            [] => return Ok(()),
            [host, rack] if !rack.is_empty() => (canonical(host), rack),
            _ => (None, ""),
        };
        let host = host.ok_or_else(|| ignored("write a host, a space and its rack"))?;
        // Different racks whose names cannot be decoded could be mistaken for one.
        if rack.contains(|character: char| {
            character.is_control() || character == char::REPLACEMENT_CHARACTER
        }) {
            return Err(ignored("save the file as UTF-8"));
        }
        match self.racks.insert(host.clone(), rack.to_owned()) {
            Some(earlier) if earlier != rack => {
                Err(format!("replaces the rack {} of {host}; remove one line", quoted(&earlier)))
            }
            _ => Ok(()),
        }
    }
}

/// The normalized spelling of a host name or address, or `None` if the text is neither.
fn canonical(host: &str) -> Option<String> {
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => Some(address.to_string()),
        Err(_) => Some(Address::host_in(host)?.trim_end_matches('.').to_ascii_lowercase()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Site;

    /// The table, and the lines that drew a warning.
    fn table(content: impl AsRef<[u8]>) -> (Topology, Vec<Option<u32>>) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, content).unwrap();
        let pairs = [
            (MAPPING.name, "org.apache.hadoop.net.TableMapping"),
            (TABLE.name, file.path().to_str().unwrap()),
        ];
        let loaded = Site::from_pairs(pairs).read(Topology::read);
        (loaded.settings, loaded.problems.iter().map(|problem| problem.line).collect())
    }

    #[test]
    fn a_table_is_read_as_editors_save_it_and_a_bad_line_is_named() {
        let text = "\u{feff}# hosts\nA. /one\n\n\u{feff} b\t\"/two\" # moved\nc,/three\nd, /four\n";
        let racks = [("a".into(), "/one".into()), ("b".into(), "/two".into())];
        let expected = (Topology::Table(RackTable { racks: racks.into() }), vec![Some(5), Some(6)]);
        for line_end in ["\n", "\r\n", "\r"] {
            let text = text.replace('\n', line_end);
            assert_eq!(table(&text), expected, "{line_end:?}");
            let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            assert_eq!(table(wide), expected, "{line_end:?} in UTF-16");
        }
    }

    #[test]
    fn a_second_rack_an_undecodable_one_and_an_empty_table_are_named() {
        assert_eq!(table(b"a /one\na /two\na /two\nb /\xbb\xfa\n").1, [Some(2), Some(4)]);
        assert_eq!(table("# nothing\n").1, [None]);
    }

    #[test]
    fn a_table_that_is_a_pipe_is_not_waited_for() {
        let directory = tempfile::tempdir().unwrap();
        let pipe = directory.path().join("racks");
        rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::RWXU).unwrap();
        let pairs = [
            (MAPPING.name, "org.apache.hadoop.net.TableMapping"),
            (TABLE.name, pipe.to_str().unwrap()),
        ];
        let loaded = Site::from_pairs(pairs).read(Topology::read);
        assert_eq!(loaded.settings, Topology::Flat);
        assert!(loaded.problems[0].message.contains("not a regular file"));
    }
}
