//! What an earlier run of the NodeManager left in the log folders, and what becomes of it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use spinnery_conf::node::LogSettings;
use spinnery_records::{ApplicationId, Timestamp};

use super::aggregation::journal::{PENDING, UPLOADED};
use super::{Kept, Stay};

#[derive(Default)]
struct Traces {
    changed: Timestamp,
    journals: Vec<PathBuf>,
    is_uploaded: bool,
}

/// Logs expire from the time they last changed, but never while they may await an upload.
pub(super) fn take(folders: &[PathBuf], settings: &LogSettings) -> (Kept, Vec<Stay>) {
    let (mut kept, mut unfinished) = (Kept::default(), Vec::new());
    for (id, Traces { changed, journals, is_uploaded }) in traces(folders) {
        kept.set_expiry(id, Some(changed + settings.local_retention));
        if settings.aggregation.is_some() && journals.is_empty() && !is_uploaded {
            leave(&mut kept, id, "nothing says whose they are");
        }
        for journal in journals {
            match settings.aggregation.as_ref().map(|it| Stay::resume(id, journal, it)) {
                Some(Ok(stay)) => {
                    kept.hold(id, Some(stay.viewers()));
                    unfinished.push(stay);
                }
                Some(Err(error)) => leave(&mut kept, id, &error.to_string()),
                None => leave(&mut kept, id, "yarn.log-aggregation-enable is false"),
            }
        }
    }
    (kept, unfinished)
}

fn leave(kept: &mut Kept, id: ApplicationId, cause: &str) {
    tracing::warn!("the logs of {id} were never uploaded, and stay until you remove them: {cause}");
    kept.hold(id, None);
}

fn traces(folders: &[PathBuf]) -> BTreeMap<ApplicationId, Traces> {
    let mut found: BTreeMap<_, Traces> = BTreeMap::new();
    for entry in folders.iter().flat_map(std::fs::read_dir).flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let mut parts = name.split('.');
        let (Some(Ok(id)), kind) = (parts.next().map(str::parse), parts.next_back()) else {
            continue;
        };
        let Ok(changed) = entry.metadata().and_then(|it| it.modified()) else { continue };
        if matches!(kind, None | Some(PENDING | UPLOADED)) {
            let traces = found.entry(id).or_default();
            traces.changed = traces.changed.max(changed.into());
            traces.journals.extend((kind == Some(PENDING)).then(|| entry.path()));
            traces.is_uploaded |= kind == Some(UPLOADED);
        }
    }
    found
}
