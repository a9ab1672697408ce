//! Reads logs from NodeManagers. It uses Hadoop's REST API, so Apache's NodeManagers work too.

use std::io::{self, BufRead, BufReader, Read};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, bail};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use spinnery_records::{ApplicationId, ContainerId};
use ureq::Agent;

use super::LogFile;
use crate::web_client::{WebClient, WebError};
use crate::yarn::YarnClient;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_LISTING_BYTES: u64 = 64 << 20;
const MAX_HEADER_BYTES: u64 = 16 << 10;
const MAX_ERROR_BYTES: u64 = 500;
/// How much a file may grow between its listing and its reading, without another request.
const GROWTH_BYTES: u64 = 16 << 10;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

type Body = Box<dyn BufRead>;

/// A container, and the node that has its logs.
#[derive(Clone)]
pub struct ContainerLocation {
    pub container: ContainerId,
    pub node: String,
    pub web_address: String,
}

/// An HTTP client for the log resources of any NodeManager.
#[derive(Clone)]
pub struct NodeLogClient {
    web: WebClient,
    retries: u32,
    retry_interval: Duration,
}

impl NodeLogClient {
    pub fn new(
        client: &YarnClient,
        retries: u32,
        retry_interval: Duration,
    ) -> anyhow::Result<Self> {
        let timeouts = Agent::config_builder()
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_recv_response(Some(RESPONSE_TIMEOUT));
        let web = WebClient::new(&client.settings, &client.credentials, timeouts)?;
        Ok(NodeLogClient { web, retries, retry_interval })
    }

    pub fn without_retries(&self) -> Self {
        NodeLogClient { retries: 0, ..self.clone() }
    }

    /// The application's containers, running or ended, that have logs on a node. Apache's
    /// NodeManager lacks this resource, and so reports none.
    pub fn containers(
        &self,
        web_address: &str,
        id: ApplicationId,
    ) -> anyhow::Result<Vec<ContainerId>> {
        let url = self.web.url(web_address, &format!("/spinnery/v1/applications/{id}/logs"));
        let listing = self.json(&url)?;
        Ok(as_list(&listing["containers"]).filter_map(|id| id.as_str()?.parse().ok()).collect())
    }

    pub fn list(&self, location: &ContainerLocation) -> anyhow::Result<Vec<LogFile>> {
        let listing = self.json(&self.url_of(location))?;
        // Hadoop's releases wrap the listing in different objects.
        let listing = listing.get("containerLogsInfoes").unwrap_or(&listing);
        let groups = as_list(listing.get("containerLogsInfo").unwrap_or(listing));
        let files = groups
            .flat_map(|group| as_list(&group["containerLogInfo"]).map(move |file| (group, file)));
        let log = |(group, file): (&Value, &Value)| {
            let size = &file["fileSize"];
            Some(LogFile {
                container: location.container,
                node: location.node.clone(),
                name: file["fileName"].as_str()?.to_owned(),
                bytes: size.as_u64().or_else(|| size.as_str()?.parse().ok())?,
                modified: file["lastModifiedTime"].as_str().unwrap_or("N/A").to_owned(),
                is_aggregated: group["logAggregationType"] == "AGGREGATED",
            })
        };
        Ok(files.filter_map(log).collect())
    }

    /// Opens a log file as the node sends it, between a header and a trailer.
    pub fn open_with_header(
        &self,
        location: &ContainerLocation,
        name: &str,
        size: Option<i64>,
    ) -> anyhow::Result<Body> {
        let url = format!("{}/{}", self.url_of(location), utf8_percent_encode(name, RESERVED));
        let body = self.get(&url, "text/plain", size)?;
        body.with_context(|| {
            format!("{name:?} of {} has left {}", location.container, location.node)
        })
    }

    /// Opens a log file past the node's header, and also returns the file's current length.
    pub fn content(
        &self,
        location: &ContainerLocation,
        name: &str,
        size: Option<i64>,
    ) -> anyhow::Result<(u64, Body)> {
        let mut body = self.open_with_header(location, name, size)?;
        let mut length = None;
        for line in body.by_ref().take(MAX_HEADER_BYTES).split(b'\n') {
            match (&*String::from_utf8_lossy(&line?), length) {
                ("LogContents:", Some(length)) => return Ok((length, body)),
                (line, _) => {
                    length = line.strip_prefix("LogLength:").and_then(|digits| digits.parse().ok())
                }
            }
        }
        bail!("{} sent {name:?} without its length", location.node)
    }

    /// Opens a log file from `offset` to its end. The API counts only from the end, which moves as
    /// the file grows, so this requests extra bytes and skips those before `offset`.
    pub fn open_from(
        &self,
        location: &ContainerLocation,
        log: &LogFile,
        offset: u64,
    ) -> anyhow::Result<impl Read + use<>> {
        let mut wanted = (log.bytes - offset).saturating_add(GROWTH_BYTES);
        loop {
            let size = -i64::try_from(wanted)?;
            let (length, mut body) = self.content(location, &log.name, Some(size))?;
            if let Some(already_read) = offset.checked_sub(length.saturating_sub(wanted)) {
                io::copy(&mut body.by_ref().take(already_read), &mut io::sink())?;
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

    /// Fetches a URL, with retries. Returns `None` on a 404.
    fn get(&self, url: &str, media_type: &str, size: Option<i64>) -> anyhow::Result<Option<Body>> {
        let mut retries = 0..self.retries;
        let query = size.map(|size| ("size", size.to_string()));
        let reply = loop {
            match self.web.get(url, query.as_slice(), media_type) {
                Err(WebError::Unreachable(_)) if retries.next().is_some() => {
                    sleep(self.retry_interval)
                }
                reply => break reply.with_context(|| format!("cannot read {url}"))?,
            }
        };
        let status = reply.status();
        let body = reply.into_body().into_reader();
        match status.as_u16() {
            200 => Ok(Some(Box::new(BufReader::new(body)))),
            404 => Ok(None),
            _ => {
                let mut message = Vec::new();
                body.take(MAX_ERROR_BYTES).read_to_end(&mut message)?;
                bail!("{url} answers {status}: {}", String::from_utf8_lossy(&message).trim())
            }
        }
    }

    fn url_of(&self, location: &ContainerLocation) -> String {
        let path = format!("/ws/v1/node/containers/{}/logs", location.container);
        self.web.url(&location.web_address, &path)
    }
}

/// The items of a JSON list. Hadoop writes a list of one item as the bare item.
fn as_list(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice).iter()
}
