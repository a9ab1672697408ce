//! Logs that are on NodeManagers, through Hadoop's REST API, so that Apache's will do too.

use std::io::{self, BufRead, BufReader, Read};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, bail};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use spinnery_records::{ApplicationId, ContainerId};
use ureq::Agent;

use super::Log;

const CONNECT_LIMIT: Duration = Duration::from_secs(5);
const REPLY_LIMIT: Duration = Duration::from_secs(60);
const MAX_LISTING_BYTES: u64 = 64 << 20;
const MAX_HEADER_BYTES: u64 = 16 << 10;
const MAX_REFUSAL_BYTES: u64 = 500;
/// How much a file may grow between its listing and its reading, without another request.
const GROWTH_BYTES: u64 = 16 << 10;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

type Body = Box<dyn BufRead>;

/// A container, and the node that has its logs.
#[derive(Clone)]
pub struct Place {
    pub container: ContainerId,
    pub node: String,
    pub web_address: String,
}

#[derive(Clone)]
pub struct Nodes {
    http: Agent,
    user: String,
    retries: u32,
    pause: Duration,
}

impl Nodes {
    pub fn new(user: &str, retries: u32, pause: Duration) -> Self {
        let settings = Agent::config_builder().proxy(None).http_status_as_error(false);
        let settings =
            settings.timeout_connect(Some(CONNECT_LIMIT)).timeout_recv_response(Some(REPLY_LIMIT));
        Nodes { http: settings.build().into(), user: user.to_owned(), retries, pause }
    }

    pub fn without_retries(&self) -> Self {
        Nodes { retries: 0, ..self.clone() }
    }

    /// Those that have logs on a node, ended or not. Apache's NodeManager names none.
    pub fn containers(
        &self,
        web_address: &str,
        id: ApplicationId,
    ) -> anyhow::Result<Vec<ContainerId>> {
        let listing =
            self.json(&format!("http://{web_address}/spinnery/v1/applications/{id}/logs"))?;
        Ok(each(&listing["containers"]).filter_map(|id| id.as_str()?.parse().ok()).collect())
    }

    pub fn list(&self, place: &Place) -> anyhow::Result<Vec<Log>> {
        let listing = self.json(&url_of(place))?;
        // Hadoop's releases differ in what they wrap it in.
        let listing = listing.get("containerLogsInfoes").unwrap_or(&listing);
        let groups = each(listing.get("containerLogsInfo").unwrap_or(listing));
        let files =
            groups.flat_map(|group| each(&group["containerLogInfo"]).map(move |it| (group, it)));
        let log = |(group, file): (&Value, &Value)| {
            let size = &file["fileSize"];
            Some(Log {
                container: place.container,
                node: place.node.clone(),
                name: file["fileName"].as_str()?.to_owned(),
                bytes: size.as_u64().or_else(|| size.as_str()?.parse().ok())?,
                modified: file["lastModifiedTime"].as_str().unwrap_or("N/A").to_owned(),
                is_aggregated: group["logAggregationType"] == "AGGREGATED",
            })
        };
        Ok(files.filter_map(log).collect())
    }

    /// A file between the node's header and trailer.
    pub fn framed(&self, place: &Place, name: &str, size: Option<i64>) -> anyhow::Result<Body> {
        let url = format!("{}/{}", url_of(place), utf8_percent_encode(name, RESERVED));
        let body = self.get(&url, "text/plain", size)?;
        body.with_context(|| format!("{name:?} of {} has left {}", place.container, place.node))
    }

    /// A file's present length, and what follows the header.
    pub fn content(
        &self,
        place: &Place,
        name: &str,
        size: Option<i64>,
    ) -> anyhow::Result<(u64, Body)> {
        let mut body = self.framed(place, name, size)?;
        let mut length = None;
        for line in body.by_ref().take(MAX_HEADER_BYTES).split(b'\n') {
            match (&*String::from_utf8_lossy(&line?), length) {
                ("LogContents:", Some(length)) => return Ok((length, body)),
                (line, _) => {
                    length = line.strip_prefix("LogLength:").and_then(|it| it.parse().ok())
                }
            }
        }
        bail!("{} sent {name:?} without its length", place.node)
    }

    /// All of a file from `offset` on. The API counts only from the end, which moves.
    pub fn rest(&self, place: &Place, log: &Log, offset: u64) -> anyhow::Result<impl Read + use<>> {
        let mut wanted = (log.bytes - offset).saturating_add(GROWTH_BYTES);
        loop {
            let size = -i64::try_from(wanted)?;
            let (length, mut body) = self.content(place, &log.name, Some(size))?;
            if let Some(known) = offset.checked_sub(length.saturating_sub(wanted)) {
                io::copy(&mut body.by_ref().take(known), &mut io::sink())?;
                return Ok(body.take(length.saturating_sub(offset)));
            }
            wanted = (length - offset).saturating_mul(2);
        }
    }

    fn json(&self, url: &str) -> anyhow::Result<Value> {
        let Some(body) = self.get(url, "application/json", None)? else { return Ok(Value::Null) };
        serde_json::from_reader(body.take(MAX_LISTING_BYTES))
            .with_context(|| format!("cannot read {url}"))
    }

    /// `None` where there is no such thing.
    fn get(&self, url: &str, form: &str, size: Option<i64>) -> anyhow::Result<Option<Body>> {
        let mut retries = 0..self.retries;
        let reply = loop {
            let request = self.http.get(url).header("Accept", form).query("user.name", &self.user);
            match request.query_pairs(size.map(|size| ("size", size.to_string()))).call() {
                Err(_) if retries.next().is_some() => sleep(self.pause),
                reply => break reply.with_context(|| format!("cannot read {url}"))?,
            }
        };
        let status = reply.status();
        let body = reply.into_body().into_reader();
        match status.as_u16() {
            200 => Ok(Some(Box::new(BufReader::new(body)))),
            404 => Ok(None),
            _ => {
                let mut refusal = Vec::new();
                body.take(MAX_REFUSAL_BYTES).read_to_end(&mut refusal)?;
                bail!("{url} answers {status}: {}", String::from_utf8_lossy(&refusal).trim())
            }
        }
    }
}

fn url_of(place: &Place) -> String {
    format!("http://{}/ws/v1/node/containers/{}/logs", place.web_address, place.container)
}

/// Hadoop writes a list of one as that one.
fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice).iter()
}
