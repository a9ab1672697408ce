//! The thread that writes the store. A change that fails holds back those after it, so the files
//! always show some earlier moment.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use tokio::sync::oneshot;

use crate::lock;
use crate::os::IoContext;

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// The handle through which changes reach the writer thread.
pub struct Writer {
    requests: Sender<Request>,
    failure: Arc<Mutex<Option<String>>>,
}

enum Request {
    Change(Change),
    Confirm(oneshot::Sender<Result<(), String>>),
}

struct Change {
    file: String,
    action: Action,
}

enum Action {
    Write(Vec<u8>),
    Rewrite(Edit),
    Remove,
}

/// A function that gives a record's new content, or none to leave it as it is.
type Edit = fn(&[u8]) -> Option<Vec<u8>>;

/// The state of the writer thread.
struct WriterThread {
    directory: PathBuf,
    /// The changes that have yet to be written, with at most one write or removal for each file.
    backlog: VecDeque<Change>,
    next_try: Instant,
    failure: Arc<Mutex<Option<String>>>,
    _lock: File,
}

impl Writer {
    pub fn start(directory: &Path, lock: File) -> io::Result<Writer> {
        let (requests, received) = mpsc::channel();
        let failure = Arc::default();
        let thread = WriterThread {
            directory: directory.to_owned(),
            backlog: VecDeque::new(),
            next_try: Instant::now(),
            failure: Arc::clone(&failure),
            _lock: lock,
        };
        std::thread::Builder::new().name("store".into()).spawn(move || thread.run(&received))?;
        Ok(Writer { requests, failure })
    }

    /// Writes a file, or removes it if there is no content.
    pub fn change(&self, file: String, content: Option<Vec<u8>>) {
        let action = content.map_or(Action::Remove, Action::Write);
        let _ = self.requests.send(Request::Change(Change { file, action }));
    }

    /// Changes a record if it exists.
    pub fn rewrite(&self, file: String, edit: Edit) {
        let _ = self.requests.send(Request::Change(Change { file, action: Action::Rewrite(edit) }));
    }

    /// Asks whether all earlier changes have been written.
    pub fn confirm(&self) -> oneshot::Receiver<Result<(), String>> {
        let (reply, answer) = oneshot::channel();
        let _ = self.requests.send(Request::Confirm(reply));
        answer
    }

    pub fn failure(&self) -> Option<String> {
        lock(&self.failure).clone()
    }
}

impl WriterThread {
    fn run(mut self, requests: &Receiver<Request>) {
        loop {
            let request = match self.backlog.is_empty() {
                true => requests.recv().map_err(RecvTimeoutError::from),
                false => {
                    requests.recv_timeout(self.next_try.saturating_duration_since(Instant::now()))
                }
            };
            match request {
                Ok(Request::Change(change)) => {
                    if !matches!(change.action, Action::Rewrite(_)) {
                        self.backlog.retain(|waiting| waiting.file != change.file);
                    }
                    self.backlog.push_back(change);
                }
                Ok(Request::Confirm(reply)) => {
                    let _ = reply.send(lock(&self.failure).clone().map_or(Ok(()), Err));
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if self.next_try <= Instant::now() {
                self.flush_backlog();
            }
        }
    }

    fn flush_backlog(&mut self) {
        while let Some(change) = self.backlog.front() {
            if let Err(error) = self.apply(change) {
                let failure = format!("the NodeManager's store is failing: {error}");
                if lock(&self.failure).replace(failure.clone()).is_none() {
                    tracing::error!("{failure}; new containers are refused");
                }
                self.next_try = Instant::now() + RETRY_PAUSE;
                return;
            }
            self.backlog.pop_front();
        }
        if lock(&self.failure).take().is_some() {
            tracing::info!("the store can be written again");
        }
    }

    fn apply(&self, Change { file, action }: &Change) -> io::Result<()> {
        let path = self.directory.join(file);
        match action {
            Action::Write(content) => {
                let written = self.draft(content).and_then(|draft| fs::rename(draft, &path));
                written.context("write in", &self.directory)
            }
            Action::Rewrite(edit) => match fs::read(&path).ok().and_then(|old| edit(&old)) {
                Some(content) => self.replace(&path, &content).context("write in", &self.directory),
                None => Ok(()),
            },
            Action::Remove => match fs::remove_file(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                removed => removed.context("remove", &path),
            },
        }
    }

    /// Writes a temporary file, which is then renamed so that no record is ever half written.
    fn draft(&self, content: &[u8]) -> io::Result<PathBuf> {
        let draft = self.directory.join("draft");
        let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft);
        file?.write_all(content)?;
        Ok(draft)
    }

    /// Replaces a file that exists. ext4 writes a file to the disk when it is renamed over another,
    /// and launches would wait behind that. It does not when the two are exchanged.
    fn replace(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let draft = self.draft(content)?;
        match renameat_with(CWD, &draft, CWD, path, RenameFlags::EXCHANGE) {
            Ok(()) => fs::remove_file(&draft),
            Err(_) => fs::rename(&draft, path),
        }
    }
}
