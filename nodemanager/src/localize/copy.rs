//! Writes the copy of one resource, and holds it to its directory and its limits.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{AtFlags, CWD, Mode, Timespec, Timestamps, UTIME_OMIT, mkfifoat, utimensat};
use serde::{Deserialize, Serialize};
use spinnery_conf::node::LocalizerSettings;

use crate::os::IoContext;
use crate::os::confined::ConfinedDirectory;

/// How large one resource may be once unpacked.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    pub bytes: u64,
    pub entries: u64,
}

/// Smaller files are not measured against the free space before they are written.
const LARGE_FILE_BYTES: u64 = 1 << 20;
/// The free space is measured again after this much has been written, in one file or in many.
const STEP_BYTES: u64 = 1 << 20;
/// What a copy leaves free for others, or a twentieth of a disk where that is less.
const RESERVE_BYTES: u64 = 64 << 20;
/// What a file or a directory takes on a usual disk besides its content.
const ENTRY_BYTES: u64 = 4096;
const NANOSECONDS_PER_SECOND: i128 = 1_000_000_000;

/// A copy that is being written. Every file goes through it, so that it can count sizes and
/// entries.
pub struct LocalCopy<'a> {
    root: &'a Path,
    directory: ConfinedDirectory<'a>,
    file_mode: u32,
    limits: Limits,
    entries: u64,
    /// What was read from an archive and not written.
    skipped_bytes: u64,
    /// The copy's size on the disk when the free space was last measured.
    measured_at: u64,
    /// The size of the files so far.
    pub bytes: u64,
}

impl<'a> LocalCopy<'a> {
    /// Begins a copy in `root`. Every file becomes executable and read-only, as in
    /// `FSDownload.changePermissions`.
    pub fn new(root: &'a Path, is_public: bool, limits: Limits) -> Self {
        let (directory_mode, file_mode) = if is_public { (0o755, 0o555) } else { (0o700, 0o500) };
        let directory = ConfinedDirectory::new(root, Some(directory_mode));
        LocalCopy {
            root,
            directory,
            file_mode,
            limits,
            entries: 0,
            skipped_bytes: 0,
            measured_at: 0,
            bytes: 0,
        }
    }

    pub fn add_directory(&mut self, name: &Path) -> io::Result<()> {
        let before = self.directory.directories_created;
        self.directory.create_directory(name)?;
        // Naming one directory again and again must run into the limit too.
        self.count(u64::from(self.directory.directories_created == before))
    }

    /// Adds a directory in place of any earlier file or link of that name.
    pub fn replace_with_directory(&mut self, name: &Path) -> io::Result<()> {
        if fs::symlink_metadata(self.directory.locate(name)?).is_ok_and(|found| !found.is_dir()) {
            self.directory.vacate(name)?;
        }
        self.add_directory(name)
    }

    pub fn add_file(&mut self, name: &Path, mut content: impl Read) -> io::Result<File> {
        let mut file = self.create(name)?;
        // What an archive says of its sizes may be false, so the bytes are counted as they come.
        loop {
            let step = STEP_BYTES.min((self.limits.bytes - self.bytes).saturating_add(1));
            let copied =
                io::copy(&mut content.by_ref().take(step), &mut file).context("copy", name)?;
            self.check_limit(copied)?;
            self.bytes += copied;
            self.check_reserve()?;
            if copied < step {
                return self.protect(file, name);
            }
        }
    }

    /// Adds a file of `bytes` that has `content` in `regions`, and holes elsewhere. The holes count
    /// against the limit, but need no room on the disk.
    pub fn add_sparse_file(
        &mut self,
        name: &Path,
        bytes: u64,
        regions: &[Range<u64>],
        mut content: impl Read,
    ) -> io::Result<File> {
        self.check_limit(bytes)?;
        self.check_room(regions.iter().map(|region| region.end - region.start).sum())?;
        let mut file = self.create(name)?;
        self.bytes += bytes;
        file.set_len(bytes).context("extend", name)?;
        for region in regions {
            file.seek(SeekFrom::Start(region.start))?;
            let mut part = content.by_ref().take(region.end - region.start);
            io::copy(&mut part, &mut file).context("copy", name)?;
        }
        self.protect(file, name)
    }

    fn create(&mut self, name: &Path) -> io::Result<File> {
        let path = self.directory.vacate(name)?;
        self.count(1)?;
        let mut options = OpenOptions::new();
        let opened = options.write(true).create_new(true).mode(0o600).open(&path);
        opened.context("create", &path)
    }

    fn protect(&self, file: File, name: &Path) -> io::Result<File> {
        file.set_permissions(Permissions::from_mode(self.file_mode)).context("protect", name)?;
        Ok(file)
    }

    pub fn add_pipe(&mut self, name: &Path) -> io::Result<()> {
        let path = self.directory.vacate(name)?;
        self.count(1)?;
        mkfifoat(CWD, &path, Mode::RUSR).context("create the pipe", &path)?;
        fs::set_permissions(&path, Permissions::from_mode(self.file_mode)).context("protect", &path)
    }

    /// Adds a symbolic link. The target may lie anywhere, as a packed Python environment's
    /// interpreter does. Nothing is written through a link that leaves the copy, and the job
    /// follows it with its own rights.
    pub fn add_symlink(&mut self, name: &Path, target: &Path) -> io::Result<()> {
        let path = self.directory.vacate(name)?;
        self.count(1)?;
        symlink(target, &path).context("create the link", &path)
    }

    /// Gives a second name to an earlier entry.
    pub fn add_hard_link(&mut self, name: &Path, earlier: &Path) -> io::Result<()> {
        let earlier = self.directory.locate(earlier)?;
        self.count(1)?;
        // tar stores a file that it was given twice as a link to itself.
        if self.directory.locate(name)? == earlier {
            return Ok(());
        }
        let path = self.directory.vacate(name)?;
        fs::hard_link(earlier, &path).context("create the link", &path)
    }

    /// Where `name` really is, if links among its directories lead to somewhere in the directory
    /// `inside`, as `lib64` does to `lib`. Otherwise `name` itself, which is refused if it has such
    /// a link.
    pub fn follow_inner_links(&mut self, inside: &Path, name: PathBuf) -> PathBuf {
        if self.directory.locate(&name).is_ok() {
            return name;
        }
        let followed = || {
            let directory =
                name.ancestors().skip(1).find(|directory| self.root.join(directory).exists())?;
            let real = self.root.join(directory).canonicalize().ok()?;
            let below = real.strip_prefix(self.root.join(inside).canonicalize().ok()?).ok()?;
            Some(inside.join(below).join(name.strip_prefix(directory).ok()?))
        };
        followed().unwrap_or(name)
    }

    /// The time of an earlier entry, if there is one.
    pub fn modified(&mut self, name: &Path) -> Option<SystemTime> {
        fs::symlink_metadata(self.directory.locate(name).ok()?).ok()?.modified().ok()
    }

    /// Sets the time of an earlier entry. A link gets the time itself, and is not followed.
    pub fn set_modified(&mut self, name: &Path, time: SystemTime) -> io::Result<()> {
        let path = self.directory.locate(name)?;
        let nanoseconds =
            jiff::Timestamp::try_from(time).map_err(io::Error::other)?.as_nanosecond();
        let last_modification = Timespec {
            tv_sec: nanoseconds.div_euclid(NANOSECONDS_PER_SECOND) as _,
            tv_nsec: nanoseconds.rem_euclid(NANOSECONDS_PER_SECOND) as _,
        };
        let last_access = Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT };
        let times = Timestamps { last_access, last_modification };
        utimensat(CWD, &path, &times, AtFlags::SYMLINK_NOFOLLOW).context("set the time of", &path)
    }

    /// Reads to the end of something in an archive that is not copied.
    pub fn skip(&mut self, content: impl Read) -> io::Result<()> {
        let room = self.limits.bytes - self.skipped_bytes;
        self.count_skipped(io::copy(&mut content.take(room.saturating_add(1)), &mut io::sink())?)
    }

    /// Counts bytes that were read and not copied. Such bytes take time to decompress, so they have
    /// a limit of the same size as the copy's.
    pub fn count_skipped(&mut self, bytes: u64) -> io::Result<()> {
        if bytes > self.limits.bytes - self.skipped_bytes {
            return Err(self.too_large());
        }
        self.skipped_bytes += bytes;
        Ok(())
    }

    /// Fails if a file of this size cannot be added, before it fills the disk for everyone else.
    pub fn check_room(&self, bytes: u64) -> io::Result<()> {
        self.check_limit(bytes)?;
        let free = (bytes >= LARGE_FILE_BYTES).then(|| free_bytes(self.root)).flatten();
        let Some(free) = free.filter(|free| *free < bytes) else { return Ok(()) };
        Err(io::Error::other(format!(
            "No space left on device: {} MB are to be written to {}, whose disk has {} MB free",
            bytes >> 20,
            self.root.display(),
            free >> 20
        )))
    }

    /// Fails once the disk is nearly full. [`Self::check_room`] cannot foresee that for an archive
    /// that gives no sizes or false ones, nor for many small files.
    fn check_reserve(&mut self) -> io::Result<()> {
        let entries = self.entries + self.directory.directories_created;
        let size = self.bytes.saturating_add(entries.saturating_mul(ENTRY_BYTES));
        if size - self.measured_at < STEP_BYTES {
            return Ok(());
        }
        self.measured_at = size;
        let Some(Space { free, total }) = space(self.root) else { return Ok(()) };
        if free >= RESERVE_BYTES.min(total / 20) + STEP_BYTES {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "No space left on device: it would fill the disk of {}, which has {} MB free after {} MB \
             were written",
            self.root.display(),
            free >> 20,
            self.bytes >> 20
        )))
    }

    fn check_limit(&self, bytes: u64) -> io::Result<()> {
        if bytes <= self.limits.bytes - self.bytes {
            return Ok(());
        }
        Err(self.too_large())
    }

    fn too_large(&self) -> io::Error {
        io::Error::other(format!(
            "it takes more than {} MB, the limit set by {}",
            self.limits.bytes >> 20,
            LocalizerSettings::MAX_SIZE_KEY
        ))
    }

    /// Counts entries against the limit.
    pub fn count(&mut self, entries: u64) -> io::Result<()> {
        self.entries += entries;
        if self.entries + self.directory.directories_created <= self.limits.entries {
            return self.check_reserve();
        }
        Err(io::Error::other(format!(
            "it has more than {} entries, the limit set by {}",
            self.limits.entries,
            LocalizerSettings::MAX_ENTRIES_KEY
        )))
    }
}

/// What a user can still write to a directory's disk, if that is known.
pub fn free_bytes(directory: &Path) -> Option<u64> {
    space(directory).map(|space| space.free)
}

/// A disk's room, in bytes.
struct Space {
    free: u64,
    total: u64,
}

fn space(directory: &Path) -> Option<Space> {
    let disk = rustix::fs::statvfs(directory).ok().filter(|disk| disk.f_blocks > 0)?;
    let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
    Some(Space { free: bytes(disk.f_bavail), total: bytes(disk.f_blocks) })
}
