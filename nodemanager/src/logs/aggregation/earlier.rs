//! Finds what a host has already uploaded of inherited logs, so that nothing is uploaded twice.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use sha1::{Digest, Sha1};
use spinnery_filesystems::{FileSystemClient, FileUrl};
use spinnery_records::ContainerId;

use super::archive::{Entry, NodeFile, OpenNodeFile, is_upload};
use super::operation::Reporter;
use super::selection::LogSlice;

const BUFFER_BYTES: u64 = 256 * 1024;

type Checksum = [u8; 20];

/// The checksums of the uploaded logs. A name and a length do not identify a log: a rolling logger
/// fills one name again and again, up to the same length.
#[derive(Default)]
pub struct EarlierLogs(HashMap<LogKey, Vec<Checksum>>);

#[derive(PartialEq, Eq, Hash)]
struct LogKey {
    container: ContainerId,
    name: String,
    bytes: u64,
}

impl EarlierLogs {
    /// Reads what the host of `node` has uploaded of these containers, under any port.
    pub fn read(
        files: &FileSystemClient,
        directory: &FileUrl,
        node: &str,
        containers: &HashSet<ContainerId>,
        reporter: &Reporter,
    ) -> io::Result<Self> {
        let host = node.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let mut logs = EarlierLogs::default();
        for status in files.list(directory)? {
            if !status.name.starts_with(host) || !is_upload(&status.name) {
                continue;
            }
            let file = NodeFile { url: directory.join(&status.name), status };
            let mut found = Vec::new();
            let visited = OpenNodeFile::open(files, &file).and_then(|open| {
                open.visit(
                    |id| containers.contains(&id),
                    |Entry { container, name, bytes, content }| {
                        let key = LogKey { container, name, bytes };
                        found.push((key, checksum(content, bytes, reporter)?));
                        reporter.progress()
                    },
                )
            });
            // The logs of a file that is damaged, or in another format, are uploaded again.
            if visited.is_ok() {
                for (key, checksum) in found {
                    logs.0.entry(key).or_default().push(checksum);
                }
            }
        }
        Ok(logs)
    }

    /// Whether these very bytes were uploaded. The slice's file is left at its position.
    pub fn contain(
        &self,
        container: ContainerId,
        slice: &LogSlice,
        reporter: &Reporter,
    ) -> io::Result<bool> {
        let key = LogKey { container, name: slice.name.clone(), bytes: slice.length };
        let Some(uploaded) = self.0.get(&key) else { return Ok(false) };
        let mut file: &File = &slice.file;
        let start = file.stream_position()?;
        let local = checksum(file, slice.length, reporter);
        file.seek(SeekFrom::Start(start))?;
        // The upload reports a file that cannot be read.
        Ok(local.is_ok_and(|local| uploaded.contains(&local)))
    }
}

fn checksum(mut content: impl Read, bytes: u64, reporter: &Reporter) -> io::Result<Checksum> {
    let mut hasher = Sha1::new();
    let mut buffer = vec![0; bytes.min(BUFFER_BYTES) as usize];
    let mut left = bytes;
    while left > 0 {
        let chunk = &mut buffer[..left.min(BUFFER_BYTES) as usize];
        content.read_exact(chunk)?;
        hasher.update(&*chunk);
        left -= chunk.len() as u64;
        reporter.progress()?;
    }
    Ok(hasher.finalize().into())
}
