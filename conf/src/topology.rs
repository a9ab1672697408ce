//! How a host's rack is found.

use std::collections::BTreeMap;

use std::path::{Path, PathBuf};

use crate::files::text::read_bytes;
use crate::keys::keys;
use crate::values::Text;
use crate::{Origin, Problem, Reader, quoted};

keys! {
    "Racks", read by "the ResourceManager";
    MAPPING: Text = "net.topology.node.switch.mapping.impl" or "org.apache.hadoop.net.ScriptBasedMapping",
        "`ScriptBasedMapping` or `TableMapping`, both in `org.apache.hadoop.net`.";
    SCRIPT: Text = "net.topology.script.file.name",
        "A program that is given a node's address and prints its rack. Unset, there is one rack.";
    TABLE: Text = "net.topology.table.file.name",
        "A file with a host or address and its rack on each line.";
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Topology {
    Flat,
    Script(PathBuf),
    /// Racks by host name or address.
    Table(BTreeMap<String, String>),
}

impl Topology {
    pub(crate) fn read(reader: &mut Reader) -> Self {
        let (mapping, script, table) =
            (reader.get(&MAPPING), reader.get(&SCRIPT), reader.get(&TABLE));
        let flat = |reader: &mut Reader, key, why: String| {
            reader.warn(key, format!("{why}; every node will be in /default-rack"));
            Topology::Flat
        };
        match mapping.strip_prefix("org.apache.hadoop.net.") {
            Some("ScriptBasedMapping" | "ScriptBasedMappingWithDependency")
                if script.is_empty() =>
            {
                Topology::Flat
            }
            Some("ScriptBasedMapping" | "ScriptBasedMappingWithDependency") => {
                if script.contains('/') && !Path::new(&script).is_file() {
                    let message = format!(
                        "there is no file {}; until there is, nodes join /default-rack",
                        quoted(&script)
                    );
                    reader.warn(SCRIPT.name, message);
                }
                Topology::Script(script.into())
            }
            Some("TableMapping") => match read_bytes(table.as_ref()) {
                Ok(bytes) => {
                    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
                    Topology::Table(parse_table(reader, &table, &text))
                }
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

fn parse_table(reader: &mut Reader, file: &str, text: &str) -> BTreeMap<String, String> {
    let mut racks = BTreeMap::new();
    for (line, number) in text.lines().zip(1..) {
        let content = line.split('#').next().unwrap_or(line);
        match content.split_whitespace().collect::<Vec<_>>()[..] {
            [] => {}
            [host, rack] => drop(racks.insert(host.to_owned(), rack.to_owned())),
            _ => {
                let message =
                    format!("{} is passed over; write a host, a space and its rack", quoted(line));
                reader.report(Problem::warning(
                    &Origin { file: file.into(), line: Some(number) },
                    message,
                ));
            }
        }
    }
    racks
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Site;

    #[test]
    fn a_table_is_read_as_editors_save_it_and_a_bad_line_is_named() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(
            &file,
            "\u{feff}a /one\r\n# a comment\r\n\r\n b\t/two # moved\r\nc,/three\r\n",
        )
        .unwrap();
        let pairs = [
            (MAPPING.name, "org.apache.hadoop.net.TableMapping"),
            (TABLE.name, file.path().to_str().unwrap()),
        ];
        let loaded = Site::from_pairs(pairs).read(Topology::read);
        let racks = [("a".into(), "/one".into()), ("b".into(), "/two".into())];
        assert_eq!(loaded.settings, Topology::Table(racks.into()));
        assert_eq!(
            loaded.problems.iter().map(|problem| problem.line).collect::<Vec<_>>(),
            [Some(5)]
        );
    }

    #[test]
    fn a_table_that_is_a_pipe_is_not_waited_for() {
        let folder = tempfile::tempdir().unwrap();
        let pipe = folder.path().join("racks");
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
