//! Writing one node's file of an application's logs, in Hadoop's `AggregatedLogFormat`.
//!
//! Three records say the version, the ACLs and the owner. Each later one is a container, and holds
//! for each of its files a name, a length in decimal, and the bytes.

use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use spinnery_filesystems::{FileUrl, Files, NewFile};

use super::errand::{Finding, Voice};
use super::journal::Header;
use super::remote::{DRAFT_SUFFIX, FILE_MODE, FOLDER_MODE, Layout};
use super::selection::{Part, Selection, Share};
use crate::logs::tfile::{self, java_text};
use crate::now;

const FORMAT_VERSION: i32 = 1;
const BUFFER_BYTES: usize = 256 * 1024;
const BYTES_BETWEEN_WORDS: u64 = 1 << 20;

type Writer = tfile::Writer<BufWriter<Box<dyn NewFile>>>;

#[derive(Serialize, Deserialize)]
pub struct Upload {
    pub application: String,
    pub header: Header,
    pub layout: Layout,
    pub log_folders: Vec<PathBuf>,
    pub shares: Vec<Share>,
    pub is_last: bool,
    pub is_compressed: bool,
    /// Whether the file's name ends with the time, as on a site that allows rolling.
    pub is_stamped: bool,
    /// How many of this node's files may stay.
    pub max_files: Option<usize>,
}

impl Upload {
    pub fn perform(&self, files: &Files, voice: &Voice) -> io::Result<()> {
        // Made on the way, the root would be closed to every other user.
        if !exists(files, &self.layout.root)? {
            return voice.found(Finding::NoRoot);
        }
        let Header { user, node, started_ms, .. } = &self.header;
        let id = self.application.parse().map_err(io::Error::other)?;
        let folder = self.layout.application(user, id);
        files.make_folders(&folder, FOLDER_MODE)?;

        let draft = folder.join(&format!("{node}_{started_ms}{DRAFT_SUFFIX}"));
        let (patterns, is_last) = (&self.header.patterns, self.is_last);
        let selection = Selection::new(id, &self.log_folders, patterns, is_last, voice);
        let uploaded = self.write(files, &draft, &selection, voice).and_then(|has_any| {
            if has_any { files.rename(&draft, &self.free_name(files, &folder)?) } else { Ok(()) }
        });
        if uploaded.is_err() {
            let _ = files.delete(&draft);
        } else if let Some(max_files) = self.max_files {
            // The next upload tries again.
            let _ = self.prune(files, &folder, max_files);
        }
        uploaded
    }

    /// Says whether there was anything to write.
    fn write(
        &self,
        files: &Files,
        draft: &FileUrl,
        selection: &Selection,
        voice: &Voice,
    ) -> io::Result<bool> {
        let mut writer = None;
        for share in &self.shares {
            let id = share.container.parse().map_err(io::Error::other)?;
            let mut parts = selection.parts(id, share).peekable();
            if parts.peek().is_none() {
                continue;
            }
            let writer = match &mut writer {
                Some(writer) => writer,
                None => writer.insert(self.begin(files.create(draft, FILE_MODE)?)?),
            };
            writer.append(&java_text(&share.container)?, |value| {
                parts.try_for_each(|part| copy(part, value, voice))
            })?;
        }
        let Some(writer) = writer else { return Ok(false) };
        writer.finish()?.into_inner()?.finish()?;
        Ok(true)
    }

    fn begin(&self, file: Box<dyn NewFile>) -> io::Result<Writer> {
        let Header { user, view_acl, modify_acl, .. } = &self.header;
        let mut acls = Vec::new();
        for (access, acl) in [("VIEW_APP", view_acl), ("MODIFY_APP", modify_acl)] {
            if let Some(acl) = acl {
                // One that is too long for the format admits nobody.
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

    /// A node that has been restarted under a running application must not replace its own file.
    fn free_name(&self, files: &Files, folder: &FileUrl) -> io::Result<FileUrl> {
        let node = &self.header.node;
        let stamped = || folder.join(&format!("{node}_{}", now().0));
        let mut candidate = if self.is_stamped { stamped() } else { folder.join(node) };
        while exists(files, &candidate)? {
            candidate = stamped();
        }
        Ok(candidate)
    }

    /// Deletes this node's oldest files.
    fn prune(&self, files: &Files, folder: &FileUrl, max_files: usize) -> io::Result<()> {
        let prefix = format!("{}_", self.header.node);
        let stamp_of = |name: &str| name.strip_prefix(&prefix)?.parse::<u64>().ok();
        let mut own: Vec<_> = (files.list(folder)?.into_iter())
            .filter_map(|file| Some((stamp_of(&file.name)?, file.name)))
            .collect();
        own.sort();
        let mut oldest = own.iter().rev().skip(max_files);
        oldest.try_for_each(|(_, name)| files.delete(&folder.join(name)).map(drop))
    }
}

fn copy(Part { name, file, length }: Part, out: &mut impl Write, voice: &Voice) -> io::Result<()> {
    out.write_all(&[java_text(&name)?, java_text(&length.to_string())?].concat())?;
    let mut rest = file.take(length);
    while rest.limit() > 0 {
        if io::copy(&mut rest.by_ref().take(BYTES_BETWEEN_WORDS), out)? == 0 {
            return Err(io::Error::other(format!("{name:?} shrank while it was being read")));
        }
        voice.progress()?;
    }
    Ok(())
}

pub fn exists(files: &Files, url: &FileUrl) -> io::Result<bool> {
    match files.status(url) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        found => found.map(|_| true),
    }
}
