//! The copy of one resource as it is being written, held to its folder and its limits.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::Path;

use serde::{Deserialize, Serialize};
use spinnery_conf::node::LocalizerSettings;

use crate::confined::Confined;
use crate::os::Doing;

/// How large one resource may be once unpacked.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    pub bytes: u64,
    pub entries: u64,
}

/// Smaller files cannot do much harm by running into a full disk, and are not measured against it.
const LARGE_FILE_BYTES: u64 = 1 << 20;

pub struct LocalCopy<'a> {
    root: &'a Path,
    folder: Confined<'a>,
    file_mode: u32,
    limits: Limits,
    entries: u64,
    pub bytes: u64,
}

impl<'a> LocalCopy<'a> {
    /// Every file becomes executable and read-only, as in `FSDownload.changePermissions`.
    pub fn new(root: &'a Path, is_public: bool, limits: Limits) -> Self {
        let (folder_mode, file_mode) = if is_public { (0o755, 0o555) } else { (0o700, 0o500) };
        let folder = Confined::new(root, Some(folder_mode));
        LocalCopy { root, folder, file_mode, limits, entries: 0, bytes: 0 }
    }

    pub fn add_folder(&mut self, name: &Path) -> io::Result<()> {
        let before = self.folder.folders_made;
        self.folder.make_folder(name)?;
        // Naming one folder again and again must run into the limit too.
        self.count(u64::from(self.folder.folders_made == before))
    }

    pub fn add_file(&mut self, name: &Path, content: impl Read) -> io::Result<File> {
        let path = self.folder.vacate(name)?;
        self.count(1)?;
        let mut options = OpenOptions::new();
        let opened = options.write(true).create_new(true).mode(0o600).open(&path);
        let mut file = opened.doing("create", &path)?;
        // What an archive says of its sizes may be a lie, so the bytes are counted as they come.
        let room = self.limits.bytes - self.bytes;
        let copied = io::copy(&mut content.take(room.saturating_add(1)), &mut file);
        let copied = copied.doing("copy", name)?;
        self.check_limit(copied)?;
        self.bytes += copied;
        file.set_permissions(Permissions::from_mode(self.file_mode)).doing("protect", &path)?;
        Ok(file)
    }

    /// The target may lie anywhere, as a packed Python environment's interpreter does. Nothing is
    /// written through a link, and the job follows it with its own rights.
    pub fn add_symlink(&mut self, name: &Path, target: &Path) -> io::Result<()> {
        let path = self.folder.vacate(name)?;
        self.count(1)?;
        symlink(target, &path).doing("make the link", &path)
    }

    /// Gives a second name to an earlier entry.
    pub fn add_hard_link(&mut self, name: &Path, earlier: &Path) -> io::Result<()> {
        let earlier = self.folder.locate(earlier)?;
        self.count(1)?;
        // tar stores a file that it was given twice as a link to itself.
        if self.folder.locate(name)? == earlier {
            return Ok(());
        }
        let path = self.folder.vacate(name)?;
        fs::hard_link(earlier, &path).doing("make the link", &path)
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

    fn check_limit(&self, bytes: u64) -> io::Result<()> {
        if bytes <= self.limits.bytes - self.bytes {
            return Ok(());
        }
        let megabytes = self.limits.bytes >> 20;
        Err(io::Error::other(format!(
            "it takes more than {megabytes} MB, the limit set by {}",
            LocalizerSettings::MAX_SIZE_KEY
        )))
    }

    /// Counts entries against the limit.
    pub fn count(&mut self, entries: u64) -> io::Result<()> {
        self.entries += entries;
        if self.entries + self.folder.folders_made <= self.limits.entries {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "it has more than {} entries, the limit set by {}",
            self.limits.entries,
            LocalizerSettings::MAX_ENTRIES_KEY
        )))
    }
}

/// What a user can still write to a folder's disk, if that is known.
pub fn free_bytes(folder: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(folder).ok().filter(|disk| disk.f_blocks > 0)?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}
