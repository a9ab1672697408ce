//! What all routes to containers' logs need: who may read them, and a file as a reply's body.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::ops::Range;

use axum::body::Bytes;
use futures_util::Stream;
use spinnery_records::{Acl, ApplicationId};
use spinnery_web::authentication::WebCaller;
use tokio::io::AsyncReadExt;

use crate::web::NodeView;

const CHUNK_BYTES: usize = 64 * 1024;

/// Fails unless the caller may read an application's logs. This may block.
pub fn authorize(node: &NodeView, id: ApplicationId, caller: &WebCaller) -> Result<(), String> {
    let user = caller.user().map_err(|(_, why)| why)?;
    let Some(access) = &node.settings.access else { return Ok(()) };
    let viewers = node.logs.viewers(id);
    let is_owner = viewers.as_ref().is_some_and(|viewers| *viewers.owner == *user);
    let view_acl = viewers.and_then(|viewers| viewers.acl).map(|acl| Acl::parse(&acl));
    let admits = |groups: &[String]| {
        view_acl.iter().chain([&access.admins]).any(|acl| acl.allows(user, groups))
    };
    if is_owner || admits(&[]) || admits(&node.groups.of(user)) {
        return Ok(());
    }
    let advice = if caller.may_claim_name { " Say who you are with ?user.name=NAME." } else { "" };
    Err(format!(
        "User [{}] is not authorized to view the logs for application {id}.{advice}",
        user.escape_debug()
    ))
}

/// The position in a file of `length` bytes that an offset means. A negative one counts from the
/// end.
pub fn position(offset: i64, length: u64) -> u64 {
    u64::try_from(offset)
        .map_or_else(|_| length.saturating_add_signed(offset), |offset| offset.min(length))
}

/// Streams this range of a file and no more, however fast the job writes.
pub fn chunks(
    mut file: File,
    range: Range<u64>,
) -> io::Result<impl Stream<Item = io::Result<Bytes>> + Send + 'static> {
    file.seek(SeekFrom::Start(range.start))?;
    let rest = tokio::fs::File::from_std(file).take(range.end - range.start);
    Ok(futures_util::stream::try_unfold(rest, |mut rest| async move {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        let read = rest.read_buf(&mut chunk).await?;
        io::Result::Ok((read > 0).then_some((Bytes::from(chunk), rest)))
    }))
}
