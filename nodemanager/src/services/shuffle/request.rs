//! Parses a reducer's request, and verifies its proof that it belongs to the job.

use axum::extract::Query;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::Mac;

use super::{Job, Jobs};
use crate::lock;

/// Both sides send these headers, and refuse a peer that does not.
pub const PROTOCOL_HEADERS: [(&str, &str); 2] = [("name", "mapreduce"), ("version", "1.0.0")];

/// The status and the body of an error response. The text is Hadoop's, where it has any.
pub type Failure = (StatusCode, String);

/// A verified request for one reducer's partition of some maps' outputs.
pub struct Fetch {
    pub job: Job,
    pub maps: Vec<String>,
    pub reducer: u32,
    pub wants_keep_alive: bool,
    /// Proves to the reducer that this node knows the job's secret too.
    pub reply_hash: String,
}

impl Fetch {
    /// Parses a request that came to `port`, and fails unless the job's secret signed it.
    pub fn admit(request: &Parts, port: u16, jobs: &Jobs) -> Result<Fetch, Failure> {
        let bad = |message: &str| (StatusCode::BAD_REQUEST, message.to_owned());
        let unauthenticated = |message: &str| (StatusCode::UNAUTHORIZED, message.to_owned());
        let header = |name| request.headers.get(name).map(|value| value.as_bytes());
        if request.method != Method::GET {
            return Err((StatusCode::METHOD_NOT_ALLOWED, String::new()));
        }
        if PROTOCOL_HEADERS.iter().any(|&(name, value)| header(name) != Some(value.as_bytes())) {
            return Err(bad("Incompatible shuffle request version"));
        }
        let Query(query) = Query::<Vec<(String, String)>>::try_from_uri(&request.uri)
            .map_err(|rejection| bad(&rejection.body_text()))?;
        let values = |name: &str| -> Vec<&str> {
            query.iter().filter(|(key, _)| key == name).map(|(_, value)| value.as_str()).collect()
        };
        let job = values("job");
        let reducer = values("reduce");
        let maps = values("map");
        if job.is_empty() || reducer.is_empty() || maps.is_empty() {
            return Err(bad("Required param job, map and reduce"));
        }
        let ([job], [reducer]) = (&job[..], &reducer[..]) else {
            return Err(bad("Too many job/reduce parameters"));
        };
        let reducer = reducer.parse().map_err(|_| bad("Bad reduce parameter"))?;

        let id =
            job.strip_prefix("job_").and_then(|rest| format!("application_{rest}").parse().ok());
        let job = id.and_then(|id| lock(jobs).get(&id).cloned());
        let job = job.ok_or_else(|| unauthenticated("Can't find job token for this job"))?;
        let hash =
            header("UrlHash").ok_or_else(|| unauthenticated("fetcher cannot be authenticated"))?;
        let path = request.uri.path();
        let asked = request.uri.query().unwrap_or_default();
        let expected = job.mac.clone().chain_update(format!("{port}{path}?{asked}"));
        if !BASE64_STANDARD.decode(hash).is_ok_and(|hash| expected.verify_slice(&hash).is_ok()) {
            return Err(unauthenticated("Verification of the hashReply failed"));
        }

        let maps: Vec<String> =
            maps.iter().flat_map(|list| list.split_terminator(',')).map(str::to_owned).collect();
        if maps.is_empty() || !maps.iter().all(|map| is_map_id(map)) {
            return Err(bad("Bad map parameter"));
        }
        let wants_keep_alive =
            matches!(values("keepAlive")[..], [value] if value.eq_ignore_ascii_case("true"));
        Ok(Fetch {
            reply_hash: BASE64_STANDARD
                .encode(job.mac.clone().chain_update(hash).finalize().into_bytes()),
            wants_keep_alive,
            job,
            maps,
            reducer,
        })
    }
}

/// Whether a text can be a map's id, which names a directory. Tez's ids have more parts than
/// MapReduce's, so only the characters are checked.
fn is_map_id(text: &str) -> bool {
    (1..=255).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}
