//! Extracts a zip or a jar as Hadoop does: entry by entry, from their local headers.
//!
//! Most tools trust the central directory at the archive's end instead. The two can disagree: 7-Zip
//! records exact times only there, and macOS overflows its count after 65,535 entries. Hadoop never
//! reads it, so it also sees no modes, and a symbolic link becomes a file that holds its target.

mod data;
mod header;
mod name;
mod time;

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::io::{self, BufRead, Read};
use std::path::Path;

use jiff::tz::TimeZone;

use self::header::LocalHeader;
use super::input::Input;
use super::{cut_short, damaged, place};
use crate::localize::copy::LocalCopy;

const LOCAL_HEADER: [u8; 4] = *b"PK\x03\x04";
const CENTRAL_HEADER: [u8; 4] = *b"PK\x01\x02";
const END_OF_DIRECTORY: [u8; 4] = *b"PK\x05\x06";
/// Starts an archive that might have been split, and was not.
const SINGLE_SEGMENT: [u8; 4] = *b"PK00";
const DATA_DESCRIPTOR: [u8; 4] = *b"PK\x07\x08";
/// How far Commons Compress looks for the first entry, as after the `#!` line of a zipapp.
const MAX_PREAMBLE_BYTES: usize = 4096;

/// Which of Hadoop's two readers to follow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// `FileUtil.unZip`, which uses Commons Compress.
    Zip,
    /// `RunJar.unJar`, which uses the JDK's `JarInputStream`.
    Jar,
}

/// The options for unpacking one zip or jar.
pub struct Unzip<'a> {
    pub dialect: Dialect,
    /// Most entries have only a local time, which Java reads in the NodeManager's zone.
    pub time_zone: TimeZone,
    /// Selects the entries to unpack, by name.
    pub is_wanted: &'a dyn Fn(&str) -> bool,
}

impl Unzip<'_> {
    /// Unpacks the wanted entries into the directory `into` of the copy.
    pub fn run(&self, archive: impl Read, copy: &mut LocalCopy<'_>, into: &Path) -> io::Result<()> {
        copy.add_directory(into)?;
        let mut input = Input::new(archive);
        self.skip_preamble(&mut input)?;
        let mut manifest = ManifestSearch::Start;
        let mut lossy_names = LossyNames::default();
        while let Some(header) = next_header(&mut input)? {
            let name = name::decode(&header, self.dialect)?;
            let is_manifest = self.dialect == Dialect::Jar && manifest.finds(&name);
            // Hadoop creates only the directories that hold a file.
            let is_extracted = !is_manifest && !name.ends_with('/') && (self.is_wanted)(&name);
            let unpacked = if is_extracted {
                let path = place(into, Path::new(&name))?;
                lossy_names.check(&path, &name, &header)?;
                self.extract(&header, &mut input, copy, &path)
            } else {
                copy.count(1).and_then(|()| data::read(&header, &mut input, |data| copy.skip(data)))
            };
            unpacked.map_err(|error| io::Error::new(error.kind(), format!("{name:?}: {error}")))?;
        }
        Ok(())
    }

    fn extract(
        &self,
        header: &LocalHeader,
        input: &mut Input<impl Read>,
        copy: &mut LocalCopy<'_>,
        path: &Path,
    ) -> io::Result<()> {
        copy.check_room(header.totals.map_or(0, |totals| totals.bytes))?;
        let file = data::read(header, input, |data| copy.add_file(path, data))?;
        file.set_modified(time::modified(header, self.dialect, &self.time_zone)?)
    }

    fn skip_preamble(&self, input: &mut Input<impl Read>) -> io::Result<()> {
        let signatures = [LOCAL_HEADER, END_OF_DIRECTORY, SINGLE_SEGMENT, DATA_DESCRIPTOR];
        let start = input.peek(MAX_PREAMBLE_BYTES)?;
        let mut candidates = start.array_windows().take(MAX_PREAMBLE_BYTES - 3).enumerate();
        match candidates.find(|(_, bytes)| signatures.contains(bytes)) {
            Some((0, &(LOCAL_HEADER | END_OF_DIRECTORY))) => {}
            _ if self.dialect == Dialect::Jar => {
                return Err(damaged("it does not start with a zip entry, as a jar must"));
            }
            None => return Err(damaged("it is not a zip archive")),
            Some((_, &DATA_DESCRIPTOR)) => return Err(damaged("it is a part of a split archive")),
            Some((offset, &SINGLE_SEGMENT)) => input.consume(offset + SINGLE_SEGMENT.len()),
            Some((offset, _)) => input.consume(offset),
        }
        Ok(())
    }
}

/// Reads the next entry's header. There is none at the central directory. Java takes the end of the
/// file for that too and loses entries, while this fails.
fn next_header(input: &mut Input<impl Read>) -> io::Result<Option<LocalHeader>> {
    let position = input.position();
    match input.peek(4)?.first_chunk().copied().ok_or_else(cut_short)? {
        LOCAL_HEADER => LocalHeader::read(input).map(Some),
        CENTRAL_HEADER | END_OF_DIRECTORY => Ok(None),
        _ => Err(damaged(format!("there is no zip entry at byte {position}"))),
    }
}

/// The state of the search for a jar's manifest. `JarInputStream` keeps the manifest to itself if
/// it is where the `jar` tool puts it, so Hadoop does not unpack it.
#[derive(Clone, Copy)]
enum ManifestSearch {
    Start,
    AfterDirectory,
    /// At the first other entry. If that is the jar's index, the manifest may follow it.
    AfterManifest,
    AfterIndex,
    Over,
}

impl ManifestSearch {
    /// Says whether the next entry, which has this name, is such a manifest.
    fn finds(&mut self, name: &str) -> bool {
        use ManifestSearch::{AfterDirectory, AfterIndex, AfterManifest, Over, Start};
        let is = |expected: &str| name.eq_ignore_ascii_case(expected);
        let is_manifest =
            matches!(self, Start | AfterDirectory | AfterIndex) && is("META-INF/MANIFEST.MF");
        *self = match *self {
            Start if is("META-INF/") => AfterDirectory,
            Start | AfterDirectory if is_manifest => AfterManifest,
            Start | AfterDirectory | AfterManifest if is("META-INF/INDEX.LIST") => AfterIndex,
            _ => Over,
        };
        is_manifest
    }
}

/// Finds two names in a Windows code page that decode to one. Hadoop silently keeps only the last
/// of those files.
#[derive(Default)]
struct LossyNames {
    /// For each path with a `?`, its stored name. Both are hashed, since names may be long.
    stored: HashMap<u64, u64>,
}

impl LossyNames {
    fn check(&mut self, path: &Path, name: &str, header: &LocalHeader) -> io::Result<()> {
        if !name.contains('?') {
            return Ok(());
        }
        let path = self.stored.hasher().hash_one(path);
        let stored = self.stored.hasher().hash_one(&header.name);
        if *self.stored.entry(path).or_insert(stored) == stored {
            return Ok(());
        }
        Err(damaged(format!(
            "two entries would both be unpacked as {name:?}, because their names are not UTF-8; \
             write the archive with UTF-8 names"
        )))
    }
}
