//! Reads an include or exclude file, in plain text or in XML. Its host names are never resolved.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv6Addr};
use std::path::Path;
use std::time::Duration;

use spinnery_records::NodeId;

use super::drain_timeout;
use crate::files::text::{lines, read_text};
use crate::keys::Key;
use crate::values::Text;
use crate::xml::{self, Element};
use crate::{Address, Origin, Problem, Reader, Severity, quoted};

const MAX_HOST_BYTES: usize = 255;
/// The most problems reported for one file. A file of the wrong kind has one on every line.
const MAX_PROBLEMS_SHOWN: usize = 20;

/// The hosts and nodes of an include or exclude file.
#[derive(Clone, Debug, Default)]
pub struct HostList {
    /// Port 0 stands for every node on the host.
    entries: BTreeMap<NodeId, HostEntry>,
}

/// What a host list says about one host or node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostEntry {
    /// How long this host may take to drain, if the file says. `Some(None)` is no limit.
    pub timeout: Option<Option<Duration>>,
    pub origin: Origin,
}

impl HostList {
    pub(super) fn read(reader: &mut Reader, key: &Key<Text>, if_missing: Severity) -> Self {
        let path = reader.get(key);
        let mut parser = Parser::default();
        match (read_text(path.as_ref()), if_missing) {
            _ if path.is_empty() || path == "/dev/null" => {}
            (Ok(text), _) => parser.file(&path, &text),
            (Err(error), Severity::Warning) if error.kind() == ErrorKind::NotFound => {
                let message = "and until there is, it keeps no node out; create it, even if empty";
                reader.warn(key.name, format!("there is no file {}, {message}", quoted(&path)));
            }
            (Err(error), _) => {
                reader.error(key.name, format!("{} cannot be read: {error}", quoted(&path)));
            }
        }
        for problem in parser.problems {
            reader.report(problem.about(key.name));
        }
        parser.list
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The entries. Port 0 stands for every node on the host.
    pub fn iter(&self) -> impl Iterator<Item = (&NodeId, &HostEntry)> {
        self.entries.iter()
    }

    /// The most specific entry for a node: its host name is tried before its addresses, and each of
    /// them with the node's port first.
    pub fn find(&self, node: &NodeId, addresses: &[IpAddr]) -> Option<&HostEntry> {
        if self.is_empty() {
            return None;
        }
        Self::spellings(node, addresses).find_map(|spelling| self.entries.get(&spelling))
    }

    /// Every entry that would match the node, from the most specific to the least.
    pub fn spellings(node: &NodeId, addresses: &[IpAddr]) -> impl Iterator<Item = NodeId> {
        let hosts = [canonical(&node.host)].into_iter();
        (hosts.chain(addresses.iter().map(IpAddr::to_string)))
            .flat_map(|host| [NodeId::new(&host, node.port), NodeId::new(&host, 0)])
    }
}

/// The normalized spelling of a host name or address.
fn canonical(host: &str) -> String {
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_string(),
        Err(_) => host.trim_end_matches('.').to_ascii_lowercase(),
    }
}

/// Parses `host` or `host:port`. A host alone gets port 0.
pub(super) fn parse_node(text: &str) -> Option<NodeId> {
    if text.parse::<Ipv6Addr>().is_ok() {
        return Some(NodeId::new(text, 0));
    }
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => (host, port.parse().ok()?),
        _ => (text, 0),
    };
    let is_name = |host: &&str| host.len() <= MAX_HOST_BYTES && !host.starts_with(['-', '.']);
    Address::host_in(host).filter(is_name).map(|host| NodeId::new(host, port))
}

/// Collects the entries and the problems of one file.
#[derive(Default)]
struct Parser {
    list: HostList,
    problems: Vec<Problem>,
}

impl Parser {
    /// Parses a file, and detects XML by its content. Hadoop goes by the file's name instead, and
    /// reads XML under any other name as a list of meaningless hosts.
    fn file(&mut self, path: &str, text: &str) {
        if text.trim_start().starts_with('<') {
            return match xml::read(Path::new(""), Path::new(path)) {
                Ok(root) if root.name == "host" => self.host(&root),
                Ok(root) => self.hosts(&root),
                Err(problem) => self.problems.push(problem),
            };
        }
        let file = Origin::file(path).file;
        for (number, line) in lines(text) {
            let names = line.split('#').next().unwrap_or(line);
            self.add(names, None, &Origin { file: file.clone(), line: Some(number) });
        }
    }

    fn hosts(&mut self, parent: &Element) {
        if !parent.text.trim().is_empty() || ["name", "timeout"].contains(&&*parent.name) {
            let message = format!(
                "{} in <{}> is no entry; write <host><name>HOST</name></host>",
                quoted(parent.text.trim()),
                parent.name
            );
            return self.report(&parent.origin, message);
        }
        for child in &parent.children {
            if child.name == "host" { self.host(child) } else { self.hosts(child) }
        }
    }

    fn host(&mut self, host: &Element) {
        let parts = |tag: &'static str| host.children.iter().filter(move |child| child.name == tag);
        if parts("name").next().is_none() {
            let message = "this <host> has no <name>; write <host><name>HOST</name></host>";
            return self.report(&host.origin, message.into());
        }
        for other in
            host.children.iter().filter(|child| !["name", "timeout"].contains(&&*child.name))
        {
            let message = format!("<{}> means nothing here; write <name> or <timeout>", other.name);
            self.report(&other.origin, message);
        }
        let mut timeout = None;
        if let Some(element) = parts("timeout").find(|child| !child.text.trim().is_empty()) {
            let text = element.text.trim();
            match text.parse() {
                Ok(seconds) => timeout = Some(drain_timeout(seconds)),
                Err(_) => {
                    let remedy = "write a whole number of seconds, or -1 for no limit";
                    self.report(
                        &element.origin,
                        format!("{} is no timeout; {remedy}", quoted(text)),
                    );
                }
            }
        }
        parts("name").for_each(|name| self.add(&name.text, timeout, &name.origin));
    }

    fn add(&mut self, names: &str, timeout: Option<Option<Duration>>, origin: &Origin) {
        // Concatenating files that were saved on Windows leaves byte order marks between lines.
        let words = names
            .split(|character: char| character.is_whitespace() || ",;\u{feff}".contains(character));
        for word in words.map(|word| word.trim_matches(['"', '\''])).filter(|word| !word.is_empty())
        {
            match parse_node(word) {
                Some(NodeId { host, port }) => {
                    let entry = HostEntry { timeout, origin: origin.clone() };
                    self.list.entries.insert(NodeId::new(&canonical(&host), port), entry);
                }
                None => {
                    let remedy = "write names or addresses in full, and # before a comment";
                    self.report(origin, format!("{} is not a host; {remedy}", quoted(word)));
                }
            }
        }
    }

    fn report(&mut self, origin: &Origin, message: String) {
        if self.problems.len() < MAX_PROBLEMS_SHOWN {
            self.problems.push(Problem::error(origin, message));
        }
    }
}
