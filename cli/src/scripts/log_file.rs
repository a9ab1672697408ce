//! The log file of a background daemon, which rolls over as it does with Hadoop's log4j.properties.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 256 << 20;
const OLD_FILES: u32 = 20;

/// A log file that is rotated when it reaches a size limit.
pub struct LogFile {
    path: PathBuf,
    file: File,
    max_bytes: u64,
}

impl LogFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().append(true).create(true).open(path)?;
        Ok(LogFile { path: path.to_owned(), file, max_bytes: MAX_BYTES })
    }
}

impl Write for LogFile {
    /// Each line arrives in one call, so no line is split between files.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.file.metadata()?.len() >= self.max_bytes {
            rotate(&self.path, OLD_FILES)?;
            self.file = LogFile::open(&self.path)?.file;
        }
        self.file.write_all(line).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Renames the file to NAME.1, NAME.1 to NAME.2, and so on, keeping `kept` old files.
pub fn rotate(path: &Path, kept: u32) -> io::Result<()> {
    let aged = |age: u32| {
        if age == 0 { path.to_owned() } else { path.with_added_extension(age.to_string()) }
    };
    (0..kept).rev().try_for_each(|age| match fs::rename(aged(age), aged(age + 1)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        renamed => renamed,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_log_is_rotated_and_the_oldest_file_is_deleted() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("daemon.log");
        let mut log = LogFile { max_bytes: 1, ..LogFile::open(&path).unwrap() };
        (0..30).for_each(|line| log.write_all(line.to_string().as_bytes()).unwrap());
        let text = |name| fs::read_to_string(directory.path().join(name)).unwrap();
        assert_eq!(["daemon.log", "daemon.log.1", "daemon.log.20"].map(text), ["29", "28", "9"]);
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 21);
    }
}
