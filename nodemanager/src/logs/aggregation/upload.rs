//! Writes one node's file of an application's logs, in Hadoop's `AggregatedLogFormat`.
//!
//! Three records say the version, the ACLs and the owner. Each later one is a container, and holds
//! for each of its files a name, a length in decimal, and the bytes.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use spinnery_filesystems::{FileSystemClient, FileUrl, NewFile};

use super::earlier::EarlierLogs;
use super::journal::Header;
use super::omissions::{self, Omissions};
use super::operation::{Notice, Reporter};
use super::remote::{DIRECTORY_MODE, DRAFT_SUFFIX, FILE_MODE, Layout};
use super::selection::{ContainerUpload, LogSlice, Selection};
use crate::logs::tfile::{self, java_text};
use crate::now;

const FORMAT_VERSION: i32 = 1;
const BUFFER_BYTES: usize = 256 * 1024;
const PRUNING_REASON: &str =
    "the application has more uploads than yarn.nodemanager.log-aggregation.num-log-files-per-app";

type Writer = tfile::Writer<BufWriter<Box<dyn NewFile>>>;

/// The instructions to the helper for one upload.
#[derive(Serialize, Deserialize)]
pub struct Upload {
    pub application: String,
    pub header: Header,
    pub layout: Layout,
    #[serde(rename = "log_folders")]
    pub log_directories: Vec<PathBuf>,
    /// The containers to upload.
    #[serde(rename = "shares")]
    pub containers: Vec<ContainerUpload>,
    /// Whether the application has ended, so that this is not a rolling upload.
    pub is_last: bool,
    pub is_compressed: bool,
    /// Whether the file's name ends with the time, as on a site that allows rolling.
    #[serde(rename = "is_stamped")]
    pub name_has_timestamp: bool,
    /// How many of this node's files may stay.
    pub max_files: Option<usize>,
    /// Whether another NodeManager wrote the logs, and may have uploaded some of them.
    pub is_inherited: bool,
    /// False if the helper can read files that the job could not.
    pub follows_links: bool,
}

impl Upload {
    pub fn perform(&self, files: &FileSystemClient, reporter: &Reporter) -> io::Result<()> {
        // If it were created along with the user's directory, the root would be closed to every
        // other user.
        if !exists(files, &self.layout.root)? {
            return reporter.notify(Notice::NoRoot);
        }
        let Header { user, node, started_ms, .. } = &self.header;
        let id = self.application.parse().map_err(io::Error::other)?;
        let directory = self.layout.application(user, id);
        files.create_directories(&directory, DIRECTORY_MODE)?;

        // Inherited logs may have the header of a journal whose own upload is unfinished.
        let origin = if self.is_inherited { "_inherited" } else { "" };
        let draft = directory.join(&format!("{node}_{started_ms}{origin}{DRAFT_SUFFIX}"));
        let patterns = &self.header.patterns;
        let is_last = self.is_last;
        let selection =
            Selection::new(&self.log_directories, patterns, is_last, self.follows_links, reporter);
        let earlier = match self.is_inherited {
            true => {
                let containers =
                    self.containers.iter().flat_map(|container| container.container.parse());
                EarlierLogs::read(files, &directory, node, &containers.collect(), reporter)?
            }
            false => EarlierLogs::default(),
        };
        let uploaded =
            self.write(files, &draft, &selection, &earlier, reporter).and_then(|has_any| {
                if has_any {
                    files.rename(&draft, &self.free_name(files, &directory)?)
                } else {
                    Ok(())
                }
            });
        if uploaded.is_err() {
            let _ = files.delete(&draft);
        } else if let Some(max_files) = self.max_files {
            // The next upload tries again.
            let _ = self.prune(files, &directory, max_files, reporter);
        }
        uploaded
    }

    /// Writes the draft, and returns whether there was anything to write.
    fn write(
        &self,
        files: &FileSystemClient,
        draft: &FileUrl,
        selection: &Selection,
        earlier: &EarlierLogs,
        reporter: &Reporter,
    ) -> io::Result<bool> {
        let mut writer = None;
        for container in &self.containers {
            let id = container.container.parse().map_err(io::Error::other)?;
            let omissions = Omissions::default();
            let is_new = |slice: &LogSlice| {
                let is_uploaded = earlier.contain(id, slice, reporter).map(Some);
                omissions.or_add(&slice.name, is_uploaded) == Some(false)
            };
            // What a running container's upload lacks, a later one may still bring.
            let has_lost_logs = || !container.is_running && !omissions.is_empty();
            let mut slices = selection.slices(id, container, &omissions).filter(is_new).peekable();
            if slices.peek().is_some() || has_lost_logs() {
                let writer = match &mut writer {
                    Some(writer) => writer,
                    None => writer.insert(self.begin(files.create(draft, FILE_MODE)?)?),
                };
                writer.append(&java_text(&container.container)?, |value| {
                    slices.try_for_each(|slice| {
                        copy(slice, container, value, &omissions, reporter)
                    })?;
                    if has_lost_logs() {
                        let log = omissions.log();
                        begin_log(omissions::LOG_NAME, log.len() as u64, value)?;
                        value.write_all(log.as_bytes())?;
                    }
                    Ok(())
                })?;
            }
            if !omissions.is_empty() {
                let container = container.container.clone();
                reporter.notify(Notice::LeftOut { container, summary: omissions.summary() })?;
            }
        }
        let Some(writer) = writer else { return Ok(false) };
        writer.finish()?.into_inner()?.finish()?;
        Ok(true)
    }

    /// Writes the three records that precede the containers'.
    fn begin(&self, file: Box<dyn NewFile>) -> io::Result<Writer> {
        let Header { user, view_acl, modify_acl, .. } = &self.header;
        let mut acls = Vec::new();
        for (access, acl) in [("VIEW_APP", view_acl), ("MODIFY_APP", modify_acl)] {
            if let Some(acl) = acl {
                // An ACL that is too long for the format admits nobody.
                acls.extend([java_text(access)?, java_text(acl).or_else(|_| java_text(" "))?]);
            }
        }
        let records = [
            ("VERSION", FORMAT_VERSION.to_be_bytes().to_vec()),
            ("APPLICATION_ACL", acls.concat()),
            ("APPLICATION_OWNER", java_text(user)?),
        ];
        let buffered = BufWriter::with_capacity(BUFFER_BYTES, file);
        let mut writer = Writer::new(buffered, self.is_compressed)?;
        for (key, content) in records {
            writer.append(&java_text(key)?, |value| value.write_all(&content))?;
        }
        Ok(writer)
    }

    /// A name for the upload that no file has. A node that has been restarted under a running
    /// application must not replace its own file. The name stays free, since the node runs one
    /// upload of an application at a time.
    fn free_name(&self, files: &FileSystemClient, directory: &FileUrl) -> io::Result<FileUrl> {
        let node = &self.header.node;
        let timestamped = || directory.join(&format!("{node}_{}", now().0));
        let mut candidate =
            if self.name_has_timestamp { timestamped() } else { directory.join(node) };
        while exists(files, &candidate)? {
            candidate = timestamped();
        }
        Ok(candidate)
    }

    /// Deletes the oldest of the files that this node has uploaded since the application's first
    /// container here.
    fn prune(
        &self,
        files: &FileSystemClient,
        directory: &FileUrl,
        max_files: usize,
        reporter: &Reporter,
    ) -> io::Result<()> {
        let prefix = format!("{}_", self.header.node);
        let stamp_of = |name: &str| name.strip_prefix(&prefix)?.parse::<u64>().ok();
        let mut own: Vec<_> = (files.list(directory)?.into_iter())
            .filter_map(|file| Some((stamp_of(&file.name)?, file.name)))
            .filter(|(stamp, _)| *stamp >= self.header.started_ms)
            .collect();
        own.sort();
        let mut oldest = own.iter().rev().skip(max_files);
        oldest
            .try_for_each(|(_, name)| reporter.delete(files, &directory.join(name), PRUNING_REASON))
    }
}

fn begin_log(name: &str, length: u64, out: &mut impl Write) -> io::Result<()> {
    out.write_all(&[java_text(name)?, java_text(&length.to_string())?].concat())
}

/// Copies one log into the upload. A log's length is written before its bytes. If a running
/// container's file then shrinks, the upload fails and the next one takes the file anew. An ended
/// container's would fail every time, as on a bad disk, so its missing bytes become zeros and are
/// listed among the omissions.
fn copy(
    LogSlice { name, mut file, length }: LogSlice,
    container: &ContainerUpload,
    out: &mut impl Write,
    omissions: &Omissions,
    reporter: &Reporter,
) -> io::Result<()> {
    begin_log(&name, length, out)?;
    let mut buffer = vec![0; length.min(BUFFER_BYTES as u64) as usize];
    let mut copied = 0;
    let mut is_cut = false;
    while copied < length {
        let wanted = (length - copied).min(buffer.len() as u64) as usize;
        let read = if is_cut { Ok(wanted) } else { read_some(&mut file, &mut buffer[..wanted]) };
        match read {
            Ok(count) => {
                out.write_all(&buffer[..count])?;
                copied += count as u64;
                reporter.progress()?;
            }
            Err(error) if container.is_running => {
                return Err(io::Error::other(format!("cannot read {name:?}: {error}")));
            }
            Err(error) => {
                let cause = format_args!("all after byte {copied} is replaced by zeros: {error}");
                omissions.add(&name, cause);
                buffer.fill(0);
                is_cut = true;
            }
        }
    }
    Ok(())
}

fn read_some(file: &mut File, buffer: &mut [u8]) -> io::Result<usize> {
    match file.read(buffer)? {
        0 => Err(io::Error::other("it ended before its length")),
        count => Ok(count),
    }
}

pub fn exists(files: &FileSystemClient, url: &FileUrl) -> io::Result<bool> {
    match files.status(url) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        found => found.map(|_| true),
    }
}
