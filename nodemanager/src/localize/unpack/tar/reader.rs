//! Reads a tar's members, with everything that extension headers say about them.
//!
//! The `tar` crate decodes each 512-byte header. Its own iterator is not used, because it ignores
//! pax's times, global headers and sparse files, and misreads pax records that hold a line break.

use std::ffi::OsString;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::SystemTime;

use tar::Header;

use super::pax::{self, Extensions};
use super::sparse;
use crate::localize::unpack::damaged;
use crate::localize::unpack::input::Input;

pub const BLOCK_BYTES: usize = 512;
/// The most that extension headers may spend on one member. They are held in memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;
const CHECKSUM_FIELD: Range<usize> = 148..156;

/// One entry of a tar, without its data.
pub struct Member {
    pub name: PathBuf,
    pub kind: Kind,
    pub modified: SystemTime,
    /// The size of its extension headers and its sparse map.
    pub header_bytes: u64,
}

/// The type of a member, with what only that type has.
pub enum Kind {
    File {
        bytes: u64,
    },
    /// Only `regions` are stored. The rest is zeros.
    SparseFile {
        bytes: u64,
        regions: Vec<Range<u64>>,
    },
    Directory,
    /// A directory whose data lists its contents, from `--listed-incremental`.
    IncrementalDirectory,
    Symlink {
        target: PathBuf,
    },
    HardLink {
        target: PathBuf,
    },
    Pipe,
    /// The archive's volume label, which is not a file.
    Label,
}

/// Reads the members of a tar in order.
pub struct Reader<R> {
    input: Input<R>,
    /// What the latest global header says of every member after it.
    global: Extensions,
    /// Where the current member's data ends.
    data_end: u64,
}

impl<R: Read> Reader<R> {
    pub fn new(archive: R) -> Self {
        Reader { input: Input::new(archive), global: Extensions::default(), data_end: 0 }
    }

    /// The current member's data, which must be read before the next member.
    pub fn data(&mut self) -> impl Read {
        self.input.exactly(self.data_end.saturating_sub(self.input.position()))
    }

    /// What follows the end of the archive.
    pub fn into_rest(self) -> impl Read {
        self.input
    }

    pub fn next_member(&mut self) -> io::Result<Option<Member>> {
        self.skip_padding()?;
        let start = self.input.position();
        let mut local = Extensions::default();
        let mut long_name = None;
        let mut long_target = None;
        let header = loop {
            let Some(header) = self.next_header()? else { return Ok(None) };
            match header.as_old().linkflag[0] {
                b'L' => long_name = Some(up_to_nul(self.extension(&header, start)?)),
                b'K' => long_target = Some(up_to_nul(self.extension(&header, start)?)),
                b'x' | b'X' => local = Extensions::parse(&self.extension(&header, start)?)?,
                b'g' => self.global = Extensions::parse(&self.extension(&header, start)?)?,
                _ => break header,
            }
        };

        let name = (local.sparse.name.take().or(local.path.take()))
            .or_else(|| self.global.path.clone())
            .or(long_name)
            .unwrap_or_else(|| header.path_bytes().into_owned());
        let target = (local.link_path.take().or_else(|| self.global.link_path.clone()))
            .or(long_target)
            .unwrap_or_else(|| header.link_name_bytes().unwrap_or_default().into_owned());
        let modified = match local.modified.or(self.global.modified) {
            Some(modified) => modified,
            // A time before 1970 is stored in two's complement.
            None => pax::whole_time(header.mtime().unwrap_or(0).cast_signed())?,
        };
        let name = path_from(name);
        let kind = self
            .kind(&header, local, name.as_os_str().as_encoded_bytes().ends_with(b"/"), target)
            .map_err(|error| io::Error::new(error.kind(), format!("{name:?}: {error}")))?;
        let header_bytes = self.input.position() - start - BLOCK_BYTES as u64;
        Ok(Some(Member { name, kind, modified, header_bytes }))
    }

    /// Decodes a member's type. It also reads a sparse file's map, and notes where the member's
    /// data ends.
    fn kind(
        &mut self,
        header: &Header,
        local: Extensions,
        ends_in_slash: bool,
        target: Vec<u8>,
    ) -> io::Result<Kind> {
        let stored = || local.size.or(self.global.size).map_or_else(|| size_field(header), Ok);
        let (kind, stored) = match header.as_old().linkflag[0] {
            b'1' => (Kind::HardLink { target: path_from(target) }, 0),
            b'2' => (Kind::Symlink { target: path_from(target) }, 0),
            b'3' | b'4' => return Err(damaged("it is a device, which only root can create")),
            b'5' => (Kind::Directory, 0),
            b'6' => (Kind::Pipe, 0),
            b'D' => (Kind::IncrementalDirectory, stored()?),
            b'M' => return Err(damaged("it is continued from another volume")),
            b'V' => (Kind::Label, stored()?),
            b'S' => {
                let stored = stored()?;
                let map = sparse::read_gnu_map(header, &mut self.input)?;
                (map.into_kind(stored)?, stored)
            }
            _ if local.sparse.is_present() => {
                let stored = stored()?;
                let map_start = self.input.position();
                let map = local.sparse.read_map(self.input.exactly(stored))?;
                let stored = stored - (self.input.position() - map_start);
                (map.into_kind(stored)?, stored)
            }
            // Old archives mark a directory by a final slash alone.
            _ if ends_in_slash => (Kind::Directory, stored()?),
            // POSIX has every unknown type extracted as a regular file.
            _ => (Kind::File { bytes: stored()? }, stored()?),
        };
        self.data_end = self.input.position().saturating_add(stored);
        Ok(kind)
    }

    /// Reads a header. There is none at the end, which is a block of zeros or, from some writers,
    /// the end of the stream.
    fn next_header(&mut self) -> io::Result<Option<Header>> {
        let position = self.input.position();
        let available = self.input.peek(BLOCK_BYTES)?.len();
        if position == 0 && available < BLOCK_BYTES {
            return Err(not_a_tar());
        } else if available == 0 {
            return Ok(None);
        }
        let block: [u8; BLOCK_BYTES] = self.input.array()?;
        if block == [0; BLOCK_BYTES] {
            return Ok(None);
        }
        let header = Header::from_byte_slice(&block);
        if has_right_checksum(header) {
            Ok(Some(header.clone()))
        } else if position == 0 {
            Err(not_a_tar())
        } else {
            Err(damaged(format!("the tar header at byte {position} has a wrong checksum")))
        }
    }

    /// The data of an extension header for the member whose headers began at `start`.
    fn extension(&mut self, header: &Header, start: u64) -> io::Result<Vec<u8>> {
        let bytes = header.entry_size()?;
        if bytes.saturating_add(self.input.position() - start) > MAX_HEADER_BYTES {
            return Err(damaged("an entry's header exceeds 1 MB"));
        }
        let data = self.input.vector(bytes)?;
        self.skip_padding()?;
        Ok(data)
    }

    fn skip_padding(&mut self) -> io::Result<()> {
        let position = self.input.position();
        self.input.vector(position.next_multiple_of(BLOCK_BYTES as u64) - position).map(drop)
    }
}

/// The size in a header. An empty field, as a volume label has, means 0.
fn size_field(header: &Header) -> io::Result<u64> {
    if header.as_old().size == [0; 12] { Ok(0) } else { header.entry_size() }
}

/// Verifies a header's checksum. Some old writers summed the bytes as signed numbers.
fn has_right_checksum(header: &Header) -> bool {
    let mut block = *header.as_bytes();
    block[CHECKSUM_FIELD].fill(b' ');
    let unsigned: i64 = block.iter().map(|&byte| i64::from(byte)).sum();
    let signed: i64 = block.iter().map(|&byte| i64::from(byte.cast_signed())).sum();
    header.cksum().is_ok_and(|stored| [unsigned, signed].contains(&stored.into()))
}

fn not_a_tar() -> io::Error {
    damaged("it does not look like a tar archive; only .tar.gz and .tgz may be compressed, by gzip")
}

fn up_to_nul(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.truncate(bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len()));
    bytes
}

fn path_from(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}
