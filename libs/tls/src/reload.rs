//! Keeps a value up to date with the files that it is built from.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock, Weak};
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use tracing::{error, info};

use crate::TlsError;

/// A value that a thread builds again when one of its files changes. If that fails, the earlier
/// value stays. The thread ends after the last clone is dropped.
pub(crate) struct Reloading<T>(Arc<RwLock<Arc<T>>>);

impl<T: Send + Sync + 'static> Reloading<T> {
    pub fn fixed(value: T) -> Self {
        Reloading(Arc::new(RwLock::new(Arc::new(value))))
    }

    pub fn start(
        paths: Vec<PathBuf>,
        interval: Option<Duration>,
        build: impl Fn() -> Result<T, TlsError> + Send + 'static,
    ) -> Result<Self, TlsError> {
        // The versions come first, so that a change during the build is noticed.
        let loaded = versions(&paths);
        let reloading = Reloading::fixed(build()?);
        if let Some(interval) = interval
            && !paths.is_empty()
        {
            let value = Arc::downgrade(&reloading.0);
            let watch = move || watch(&value, &paths, loaded, interval, build);
            thread::Builder::new().name("keystores".into()).spawn(watch).map_err(|error| {
                TlsError::Settings(format!("cannot start the thread that reloads stores: {error}"))
            })?;
        }
        Ok(reloading)
    }

    pub fn current(&self) -> Arc<T> {
        Arc::clone(&self.0.read().unwrap_or_else(PoisonError::into_inner))
    }
}

impl<T> Clone for Reloading<T> {
    fn clone(&self) -> Self {
        Reloading(Arc::clone(&self.0))
    }
}

fn watch<T>(
    value: &Weak<RwLock<Arc<T>>>,
    paths: &[PathBuf],
    mut loaded: Vec<Option<FileVersion>>,
    interval: Duration,
    build: impl Fn() -> Result<T, TlsError>,
) {
    let mut reported = None;
    loop {
        thread::sleep(interval);
        let Some(value) = value.upgrade() else { return };
        let found = versions(paths);
        if found == loaded {
            continue;
        }
        // A failure is tried again each time, since its cause may pass, but is logged only once.
        match build() {
            Ok(built) => {
                *value.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(built);
                info!("reloaded {paths:?}");
                loaded = found;
            }
            Err(_) if reported.as_ref() == Some(&found) => {}
            Err(cause) => {
                error!("{cause}. The earlier certificates stay in use");
                reported = Some(found);
            }
        }
    }
}

/// What changes when a file is written or replaced, even by one with an older date.
#[derive(PartialEq)]
struct FileVersion {
    inode: u64,
    size: u64,
    modified: SystemTime,
    changed_s: i64,
}

fn versions(paths: &[PathBuf]) -> Vec<Option<FileVersion>> {
    paths.iter().map(|path| version(path)).collect()
}

fn version(path: &Path) -> Option<FileVersion> {
    let file = fs::metadata(path).ok()?;
    let modified = file.modified().ok()?;
    Some(FileVersion { inode: file.ino(), size: file.len(), modified, changed_s: file.ctime() })
}
