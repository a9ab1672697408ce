//! An XML file as a tree of elements, with its entities expanded and its includes in place.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use quick_xml::events::Event;
use roxmltree::{Document, Error, Node, ParsingOptions};

use super::text::{Lines, MAX_FILE_BYTES, read_bytes, without_file_scheme};
use crate::{Origin, Problem, quoted, secrets};

const MAX_DEPTH: usize = 200;
const MAX_INCLUDE_DEPTH: usize = 16;
const MAX_INCLUDES: usize = 10_000;
const MAX_NODES: u32 = 4_000_000;

/// An XML element with its contents and its place in a file.
#[derive(Clone, Debug)]
pub struct Element {
    /// The tag, without a namespace prefix.
    pub name: String,
    pub attributes: Vec<(String, String)>,
    /// The text directly inside, joined across comments and CDATA, and not trimmed.
    pub text: String,
    pub children: Vec<Element>,
    pub origin: Origin,
}

impl Element {
    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

/// Reads the root element of `file`, which is relative to `directory` unless it is absolute.
pub fn read(directory: &Path, file: &Path) -> Result<Element, Problem> {
    let mut loader = Loader { directory, open: Vec::new(), bytes: 0, includes: 0 };
    let path = directory.join(file);
    let bytes = read_bytes(&path).map_err(|error| {
        Problem::error(&Origin::file(&loader.name_of(&path)), format!("cannot be read: {error}"))
    })?;
    loader.document(&path, &bytes, 0)
}

/// Reads one file with its includes, and enforces the limits on their total size and number.
struct Loader<'a> {
    directory: &'a Path,
    /// The chain of including files, ending with the one being read.
    open: Vec<PathBuf>,
    bytes: u64,
    includes: usize,
}

/// The file that an element comes from.
struct Source<'a> {
    path: &'a Path,
    name: Arc<str>,
    lines: Lines,
}

impl Source<'_> {
    fn origin(&self, offset: usize) -> Origin {
        Origin { file: self.name.clone(), line: Some(self.lines.at(offset)) }
    }
}

impl Loader<'_> {
    fn name_of(&self, path: &Path) -> String {
        path.strip_prefix(self.directory).unwrap_or(path).display().to_string()
    }

    fn document(&mut self, path: &Path, bytes: &[u8], depth: usize) -> Result<Element, Problem> {
        let name = self.name_of(path);
        let start = Origin { file: name.as_str().into(), line: Some(1) };
        let declared = declared_encoding(bytes).map_err(|cause| Problem::error(&start, cause))?;
        let (text, encoding, is_malformed) = declared.decode(bytes);
        let source = Source { path, name: name.into(), lines: Lines::of(&text) };
        if is_malformed {
            let origin = source.origin(text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
            let message = format!(
                "the bytes here are not valid {}; save the file as UTF-8, or declare its encoding \
                 on the first line, as in <?xml version=\"1.0\" encoding=\"GBK\"?>",
                encoding.name()
            );
            return Err(Problem::error(&origin, message));
        }
        self.bytes += (bytes.len() as u64).saturating_add(entity_growth(&text));
        if self.bytes > MAX_FILE_BYTES {
            let message = format!(
                "with its includes and entities expanded, the file may pass the limit of {} MiB",
                MAX_FILE_BYTES >> 20
            );
            return Err(Problem::error(&start, message));
        }
        let options =
            ParsingOptions { allow_dtd: true, nodes_limit: MAX_NODES, ..Default::default() };
        let document = Document::parse_with_options(&text, options)
            .map_err(|error| explain(&error, &text, &source))?;
        self.open.push(path.canonicalize().unwrap_or_else(|_| path.to_owned()));
        let root = self.element(document.root_element(), &source, depth);
        self.open.pop();
        root
    }

    fn element(&mut self, node: Node, source: &Source, depth: usize) -> Result<Element, Problem> {
        let origin = source.origin(node.range().start);
        if depth >= MAX_DEPTH {
            let message = format!("elements are nested more than {MAX_DEPTH} deep");
            return Err(Problem::error(&origin, message));
        }
        // `Configuration.Parser` reads the text of a value through any tags in it.
        let inside: Vec<_> = match node.tag_name().name() {
            "value" => node.descendants().filter(Node::is_text).collect(),
            _ => node.children().collect(),
        };
        let mut children = Vec::new();
        for &child in inside.iter().filter(|child| child.is_element()) {
            // `Configuration.Parser` goes by the local name, whatever the namespace.
            match child.tag_name().name() {
                "include" => children.extend(self.include(child, source, depth + 1)?),
                _ => children.push(self.element(child, source, depth + 1)?),
            }
        }
        Ok(Element {
            name: node.tag_name().name().to_owned(),
            attributes: node
                .attributes()
                .map(|attribute| (attribute.name().into(), attribute.value().into()))
                .collect(),
            text: inside
                .into_iter()
                .filter(Node::is_text)
                .filter_map(|piece| piece.text())
                .collect(),
            children,
            origin,
        })
    }

    fn include(
        &mut self,
        node: Node,
        source: &Source,
        depth: usize,
    ) -> Result<Vec<Element>, Problem> {
        let refuse = |message: String| Problem::error(&source.origin(node.range().start), message);
        let href = node.attribute("href").ok_or_else(|| refuse("xi:include has no href".into()))?;
        let local = without_file_scheme(href);
        let href = quoted(href);
        if local.contains("://") {
            return Err(refuse(format!("xi:include names {href}; only local files are read")));
        }
        self.includes += 1;
        if self.includes > MAX_INCLUDES {
            return Err(refuse(format!("there are more than {MAX_INCLUDES} includes")));
        }
        let path = source.path.parent().unwrap_or(self.directory).join(local);
        if path.canonicalize().is_ok_and(|path| self.open.contains(&path)) {
            return Err(refuse(format!("xi:include makes a cycle: {href} includes itself")));
        }
        if self.open.len() > MAX_INCLUDE_DEPTH {
            return Err(refuse(format!("includes are nested more than {MAX_INCLUDE_DEPTH} deep")));
        }
        let fallback = node.children().find(|child| child.tag_name().name() == "fallback");
        match (read_bytes(&path), fallback) {
            (Ok(bytes), _) => Ok(vec![self.document(&path, &bytes, depth)?]),
            (Err(_), Some(fallback)) if !path.exists() => {
                Ok(self.element(fallback, source, depth)?.children)
            }
            (Err(error), _) => Err(refuse(format!(
                "xi:include names {href}, which is missing or cannot be read: {error}; \
                 provide the file, or add an xi:fallback"
            ))),
        }
    }
}

fn declared_encoding(bytes: &[u8]) -> Result<&'static Encoding, String> {
    let detected = quick_xml::encoding::detect_encoding(bytes).map(|found| found.encoding());
    if let Some(utf16) = detected.filter(|encoding| !encoding.is_ascii_compatible()) {
        return Ok(utf16);
    }
    let Ok(Event::Decl(declaration)) = quick_xml::Reader::from_reader(bytes).read_event() else {
        return Ok(UTF_8);
    };
    let Some(Ok(label)) = declaration.encoding() else { return Ok(UTF_8) };
    match declaration.encoder() {
        Some(encoding) if encoding.is_ascii_compatible() => Ok(encoding),
        _ => Err(format!(
            "the file is not in the encoding that it declares, {}, or that is unknown; \
             save it as UTF-8 and declare that",
            quoted(&label)
        )),
    }
}

/// An upper bound on the bytes that entities add. The parser allows each reference 255 nested
/// ones, but does not limit their size.
fn entity_growth(text: &str) -> u64 {
    let declarations = text.split("<!ENTITY").skip(1);
    let values = declarations.filter_map(|declaration| {
        let open = declaration.find(['"', '\''])?;
        let (quote, value) = declaration[open..].split_at(1);
        // A value that does not end here holds the next declaration, and may be of any length.
        Some(value.split_once(quote).map_or(text, |(value, _)| value))
    });
    let (longest, nests) = values.fold((0, false), |(longest, nests), value| {
        (value.len().max(longest), nests || longest == text.len() || value.contains('&'))
    });
    let references = text.matches('&').count() as u64;
    references
        .saturating_mul(longest as u64)
        .saturating_mul(if nests { 256 } else { 1 })
        .min(MAX_FILE_BYTES + 1)
}

/// Puts the parser's error in an administrator's words.
fn explain(error: &Error, text: &str, source: &Source) -> Problem {
    // The parser counts only line feeds.
    let mut rows = text.split_inclusive('\n');
    let row_start: usize = rows.by_ref().take(error.pos().row as usize - 1).map(str::len).sum();
    let before = rows.next().unwrap_or_default().chars().take(error.pos().col as usize - 1);
    let offset = row_start + before.map(char::len_utf8).sum::<usize>();
    let mut line = source.lines.at(offset);
    // Only up to the end of a tag, as a password may follow.
    let rest = text[offset..].split(['\n', '\r']).next().unwrap_or_default();
    let rest = rest.split_inclusive('>').next().unwrap_or_default();
    let property_so_far = text[..offset].rsplit("<property").next().unwrap_or_default();
    let message = match error {
        Error::NoRootNode if text.trim().is_empty() => {
            "the file is empty; remove it, or give it a root element such as <configuration/>"
                .into()
        }
        Error::NoRootNode => "there is no root element, such as <configuration>".into(),
        Error::UnexpectedDeclaration(_) => {
            "the XML declaration <?xml ...?> must be at the very start of the file; \
             remove the blank line, space or comment before it"
                .into()
        }
        Error::InvalidComment(_) => {
            "a comment contains a double hyphen (--), which XML forbids; remove one hyphen".into()
        }
        Error::MalformedEntityReference(_) => {
            "a bare ampersand (&) starts no entity; write it as &amp;".into()
        }
        Error::UnknownEntityReference(..) if secrets::may_hold_secret(property_so_far) => {
            "an ampersand (&) starts an entity that is not declared; write it as &amp;".into()
        }
        Error::UnknownEntityReference(name, _) => format!(
            "the entity &{name}; is not declared with a value in this file; write the text itself, \
             &amp; for an ampersand, or xi:include for another file"
        ),
        Error::EntityReferenceLoop(_) => {
            "entities refer to each other in a loop, over 10 deep or over 255 times".into()
        }
        Error::UnexpectedCloseTag(open, closed, _) => {
            format!("</{closed}> comes while <{open}> is still open; close it with </{open}>")
        }
        Error::UnknownNamespace(prefix, _) if prefix == "xi" => "the prefix xi is not declared; \
             add xmlns:xi=\"http://www.w3.org/2001/XInclude\" to the root element"
            .into(),
        Error::UnclosedRootNode | Error::UnexpectedEndOfStream => {
            line = source.lines.at(text.trim_end().len());
            "the file ends before its elements are closed; is it cut short?".into()
        }
        Error::NodesLimitReached => format!("there are more than {MAX_NODES} XML nodes"),
        Error::UnknownToken(_) if rest.starts_with("</") => {
            format!("the closing tag {} has no element to close; remove it", quoted(rest))
        }
        Error::UnknownToken(_) if rest.starts_with("<!") => {
            format!("{} is not XML; a comment starts with <!--", quoted(rest))
        }
        Error::UnknownToken(_) if rest.starts_with('<') => format!(
            "{} is a second root element, after the end of the first; move its content inside that",
            quoted(rest)
        ),
        Error::UnknownToken(_) => format!(
            "the text {} is outside the root element; remove trailing or leading text",
            quoted(rest)
        ),
        Error::InvalidName(_) => "a tag has no valid name; in text, write < as &lt;".into(),
        _ => format!("this is not well-formed XML: {error}"),
    };
    Problem::error(&Origin { file: source.name.clone(), line: Some(line) }, message)
}
