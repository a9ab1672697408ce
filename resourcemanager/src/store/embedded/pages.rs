//! Reads a redb file page by page, without using redb.
//!
//! redb trusts a file that was closed cleanly, and may panic if it is damaged. After a crash it
//! refuses the whole file for one wrong bit or, worse, silently rolls back to the previous commit.
//! This reader never writes and never panics. It checks each page against the checksum in its
//! parent, and continues past damage. It follows version 3 of the format, as described in redb's
//! `docs/design.md`.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use xxhash_rust::xxh3::xxh3_128;

pub const HEADER_BYTES: usize = 320;
const MAGIC: &[u8] = b"redb\x1a\n\xa9\r\n";
const FORMAT_VERSION: u8 = 3;
const PAGE_BYTES: u64 = 4096;
const PAGES_PER_REGION: u64 = 1 << 20;
const SLOT_OFFSETS: [usize; 2] = [64, 192];
const FLAGS_OFFSET: usize = 9;
const SECOND_SLOT_IS_PRIMARY: u8 = 1;
const NEEDS_RECOVERY: u8 = 2;
const COMMITTED_IN_TWO_PHASES: u8 = 4;
const LEAF: u8 = 1;
const BRANCH: u8 = 2;
/// Damaged pointers could lead to the same bytes over and over. A pass gives up after reading this
/// multiple of the file's size.
const MAX_READ_FACTOR: u64 = 4;

/// Reads a little-endian number of `width` bytes.
fn number(bytes: &[u8], offset: usize, width: usize) -> Option<u128> {
    let digits = bytes.get(offset..offset.checked_add(width)?)?;
    Some(digits.iter().rev().fold(0, |number, &digit| number << 8 | u128::from(digit)))
}

fn size(bytes: &[u8], offset: usize, width: usize) -> Option<usize> {
    number(bytes, offset, width)?.try_into().ok()
}

/// A reference to a page: its number and its expected checksum.
#[derive(Clone, Copy)]
pub struct Pointer {
    page: u64,
    checksum: u128,
}

impl Pointer {
    fn at(bytes: &[u8], page_offset: usize, checksum_offset: usize) -> Option<Self> {
        let page = number(bytes, page_offset, 8)? as u64;
        Some(Pointer { page, checksum: number(bytes, checksum_offset, 16)? })
    }

    /// The root of a tree, which is absent if the byte at `flag_offset` is zero.
    fn root(bytes: &[u8], flag_offset: usize, offset: usize) -> Option<Self> {
        if *bytes.get(flag_offset)? == 0 {
            return None;
        }
        Pointer::at(bytes, offset, offset + 8)
    }

    /// The page's byte range in the file.
    fn range(self) -> Range<u64> {
        let order = self.page >> 59;
        let index = self.page & (0xF_FFFF >> order);
        let region = (self.page >> 20) & 0xF_FFFF;
        let start = PAGE_BYTES * (1 + region * PAGES_PER_REGION + (index << order));
        start..start + (PAGE_BYTES << order)
    }
}

/// One of the file's two latest commits.
#[derive(Clone, Copy)]
pub struct Commit {
    pub id: u64,
    /// Whether the commit's slot in the header has the right checksum.
    pub is_intact: bool,
    /// The root of our tables.
    pub tables: Option<Pointer>,
    /// The root of redb's own tables.
    pub system_tables: Option<Pointer>,
}

/// The header of a redb file, which has a slot for each of the two latest commits.
#[derive(Clone)]
pub struct Header(pub [u8; HEADER_BYTES]);

impl Header {
    /// Reads the header. The bytes that a short file lacks are taken as zeros.
    pub fn read(file: &File) -> io::Result<Self> {
        let mut bytes = [0; HEADER_BYTES];
        let length = file.metadata()?.len().min(HEADER_BYTES as u64) as usize;
        file.read_exact_at(&mut bytes[..length], 0)?;
        Ok(Header(bytes))
    }

    /// Why redb would not open a file of this length with this header, if it would not.
    pub fn defect(&self, file_length: u64) -> Option<&'static str> {
        let field = |offset| number(&self.0, offset, 4).unwrap_or(0) as u64;
        let full_regions = field(24);
        let trailing_pages = field(28);
        let stated_pages = 1 + full_regions * PAGES_PER_REGION + trailing_pages;
        let is_clean = !self.has_flag(NEEDS_RECOVERY);
        if file_length == 0 {
            Some("is empty")
        } else if !self.0.starts_with(MAGIC) {
            Some("does not start as a store does")
        } else if [field(12), field(16), field(20)] != [PAGE_BYTES, 0, PAGES_PER_REGION]
            || SLOT_OFFSETS.iter().any(|&offset| self.0[offset] != FORMAT_VERSION)
            || (is_clean && stated_pages == 1)
        {
            Some("has a damaged header")
        } else if !file_length.is_multiple_of(PAGE_BYTES)
            || file_length == PAGE_BYTES
            || (is_clean && file_length / PAGE_BYTES < stated_pages)
        {
            Some("does not have the length that its header states")
        } else {
            None
        }
    }

    /// The commit that the header names as the latest.
    pub fn primary(&self) -> Commit {
        self.commit(self.has_flag(SECOND_SLOT_IS_PRIMARY))
    }

    pub fn secondary(&self) -> Commit {
        self.commit(!self.has_flag(SECOND_SLOT_IS_PRIMARY))
    }

    /// The commits that redb would try to open, in its order. The list is empty if the flags cannot
    /// be right.
    pub fn candidates(&self) -> Vec<Commit> {
        let primary = self.primary();
        let secondary = self.secondary();
        if !self.has_flag(NEEDS_RECOVERY) && secondary.is_intact && secondary.id > primary.id {
            return Vec::new();
        }
        let mut commits = match self.has_flag(COMMITTED_IN_TWO_PHASES) {
            true => vec![primary],
            false if secondary.id > primary.id => vec![secondary, primary],
            false => vec![primary, secondary],
        };
        commits.retain(|commit| commit.is_intact);
        if !self.has_flag(NEEDS_RECOVERY) {
            commits.truncate(1);
        }
        commits
    }

    fn has_flag(&self, flag: u8) -> bool {
        self.0[FLAGS_OFFSET] & flag != 0
    }

    fn commit(&self, is_second: bool) -> Commit {
        let slot = &self.0[SLOT_OFFSETS[usize::from(is_second)]..][..128];
        Commit {
            id: number(slot, 104, 8).unwrap_or(0) as u64,
            is_intact: number(slot, 112, 16) == Some(xxh3_128(&slot[..112])),
            tables: Pointer::root(slot, 1, 8),
            system_tables: Pointer::root(slot, 2, 40),
        }
    }
}

/// The sizes of a table's keys and values, if they are fixed. Pages then omit their offsets.
#[derive(Clone, Copy, Default)]
struct Widths {
    key: Option<usize>,
    value: Option<usize>,
}

/// A key and its value, as a leaf page holds them.
pub struct Entry<'a> {
    /// The table's name, or empty if the entry was found by scanning.
    pub table: &'a str,
    pub key: &'a [u8],
    pub value: &'a [u8],
    /// Whether its page has the checksum that it should have.
    pub is_verified: bool,
}

/// A callback for each entry that is found.
pub type EntryVisitor<'a> = dyn FnMut(Entry) -> io::Result<()> + 'a;

/// A page whose checksum is wrong or that cannot be read.
pub struct DamagedPage {
    /// The table's name, or empty for a page of the list of tables.
    pub table: String,
    pub offset: u64,
}

/// One pass over the pages of a file, with a budget for how much it reads.
pub struct Pages<'a> {
    file: &'a File,
    length: u64,
    bytes_left: u64,
    seen: HashSet<u64>,
    damaged: Vec<DamagedPage>,
}

impl<'a> Pages<'a> {
    pub fn of(file: &'a File) -> io::Result<Self> {
        let length = file.metadata()?.len();
        let bytes_left = length.saturating_mul(MAX_READ_FACTOR);
        Ok(Pages { file, length, bytes_left, seen: HashSet::new(), damaged: Vec::new() })
    }

    /// Visits the entries of every table beneath `root`. Only `visit` can cause an error.
    pub fn walk(
        mut self,
        root: Option<Pointer>,
        visit: &mut EntryVisitor,
    ) -> io::Result<Vec<DamagedPage>> {
        let mut tables = Vec::new();
        self.walk_table("", root, Widths::default(), &mut |entry| {
            let width = |offset: usize| match entry.value.get(offset) {
                Some(1..) => size(entry.value, offset + 1, 4),
                _ => None,
            };
            let widths = Widths { key: width(42), value: width(47) };
            let name = String::from_utf8_lossy(entry.key).into_owned();
            tables.push((name, Pointer::root(entry.value, 9, 10), widths));
            Ok(())
        })?;
        for (name, root, widths) in tables {
            self.walk_table(&name, root, widths, visit)?;
        }
        Ok(self.damaged)
    }

    /// Visits the entries of everything that looks like a leaf, including pages that are free.
    pub fn scan(mut self, visit: &mut EntryVisitor) -> io::Result<()> {
        for start in (PAGE_BYTES..self.length).step_by(PAGE_BYTES as usize) {
            let Some(mut page) = self.read(start..start + PAGE_BYTES) else { continue };
            let Some(length) = leaf_length(&page, Widths::default()) else { continue };
            if length > page.len() && is_ascending_leaf(&page) {
                page = self.read(start..start + length as u64).unwrap_or(page);
            }
            for (key, value) in leaf_entries(&page, Widths::default()) {
                visit(Entry { table: "", key, value, is_verified: false })?;
            }
        }
        Ok(())
    }

    fn walk_table(
        &mut self,
        table: &str,
        root: Option<Pointer>,
        widths: Widths,
        visit: &mut EntryVisitor,
    ) -> io::Result<()> {
        let mut pending = Vec::from_iter(root);
        while let Some(pointer) = pending.pop() {
            let is_new = self.seen.insert(pointer.page);
            let page = is_new.then(|| self.read(pointer.range())).flatten().unwrap_or_default();
            let length = leaf_length(&page, widths).or_else(|| branch_length(&page, widths));
            let content = length.and_then(|length| page.get(..length));
            let is_verified = content.is_some_and(|content| xxh3_128(content) == pointer.checksum);
            if !is_verified {
                let offset = pointer.range().start;
                self.damaged.push(DamagedPage { table: table.to_owned(), offset });
            }
            if page.first() == Some(&BRANCH) {
                pending.extend(branch_children(&page).rev());
            } else {
                for (key, value) in leaf_entries(&page, widths) {
                    visit(Entry { table, key, value, is_verified })?;
                }
            }
        }
        Ok(())
    }

    /// Reads as much of the range as the file has. A bad sector counts as damage, not as an error.
    fn read(&mut self, range: Range<u64>) -> Option<Vec<u8>> {
        let length = range.end.min(self.length).checked_sub(range.start)?;
        self.bytes_left = self.bytes_left.checked_sub(length)?;
        let mut bytes = vec![0; usize::try_from(length).ok()?];
        self.file.read_exact_at(&mut bytes, range.start).ok()?;
        Some(bytes)
    }
}

/// The offset of a boundary in a leaf. Boundary 0 is the start of the first key, and the others are
/// the ends of the keys and then of the values.
fn leaf_boundary(page: &[u8], widths: Widths, index: usize) -> Option<usize> {
    let count = size(page, 2, 2)?;
    let offsets_bytes = |width: Option<usize>| if width.is_some() { 0 } else { 4 * count };
    let value_offsets = 4 + offsets_bytes(widths.key);
    let keys = value_offsets + offsets_bytes(widths.value);
    match (index.checked_sub(count), widths.key, widths.value) {
        _ if index == 0 => Some(keys),
        (None | Some(0), Some(width), _) => keys.checked_add(width.checked_mul(index)?),
        (None | Some(0), None, _) => size(page, 4 * index, 4),
        (Some(values), _, Some(width)) => {
            leaf_boundary(page, widths, count)?.checked_add(width.checked_mul(values)?)
        }
        (Some(values), _, None) => size(page, value_offsets + 4 * (values - 1), 4),
    }
}

fn leaf_length(page: &[u8], widths: Widths) -> Option<usize> {
    if page.first() != Some(&LEAF) {
        return None;
    }
    leaf_boundary(page, widths, 2 * size(page, 2, 2)?)
}

fn is_ascending_leaf(page: &[u8]) -> bool {
    let boundaries = 0..=2 * size(page, 2, 2).unwrap_or(0);
    boundaries.map(|index| leaf_boundary(page, Widths::default(), index)).is_sorted()
}

/// A leaf's keys and values. Entries with impossible offsets are left out, as are those that
/// overlap too much.
fn leaf_entries(page: &[u8], widths: Widths) -> impl Iterator<Item = (&[u8], &[u8])> {
    let count = size(page, 2, 2).unwrap_or(0);
    let part = move |index| {
        page.get(leaf_boundary(page, widths, index)?..leaf_boundary(page, widths, index + 1)?)
    };
    let mut bytes_left = 2 * page.len();
    (0..count).filter_map(move |index| {
        let key = part(index)?;
        let value = part(count + index)?;
        bytes_left = bytes_left.checked_sub(key.len() + value.len())?;
        Some((key, value))
    })
}

fn branch_length(page: &[u8], widths: Widths) -> Option<usize> {
    if page.first() != Some(&BRANCH) {
        return None;
    }
    let keys = size(page, 2, 2)?;
    let after_children = 8 + 24 * (keys + 1);
    match widths.key {
        Some(width) => after_children.checked_add(width.checked_mul(keys)?),
        None => size(page, after_children + 4 * keys.checked_sub(1)?, 4),
    }
}

fn branch_children(page: &[u8]) -> impl DoubleEndedIterator<Item = Pointer> {
    let count = size(page, 2, 2).map_or(0, |keys| keys + 1);
    (0..count)
        .filter_map(move |index| Pointer::at(page, 8 + 16 * count + 8 * index, 8 + 16 * index))
}
