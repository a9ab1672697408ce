//! Copies a container's logs to this process's output as they grow.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::time::Duration;

use anyhow::{Context, anyhow};
use spinnery_records::ContainerId;
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use ureq::Agent;

use crate::session::Session;
use crate::web_client::{WebClient, WebError};

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A longer line is written in pieces, and other containers' lines may come between them.
const MAX_LINE_BYTES: u64 = 64 * 1024;

/// The client that all the followers of one job share.
pub fn web_client(session: &Session) -> anyhow::Result<WebClient> {
    let timeout = Some(Duration::from_secs(30));
    let timeouts = Agent::config_builder().timeout_connect(timeout).timeout_recv_response(timeout);
    WebClient::new(&session.settings, &session.credentials, timeouts)
}

/// A reader that polls one container's stdout and stderr from its NodeManager.
pub struct Follower {
    logs: [Log; 2],
}

/// One log file, and how much of it has been copied.
struct Log {
    url: String,
    web: WebClient,
    open_sink: fn() -> Box<dyn Write>,
    label: String,
    offset: u64,
    /// The current line, held until it is complete so that containers' lines do not mix.
    line: Vec<u8>,
}

impl Follower {
    pub fn new(
        web: &WebClient,
        node_web_address: &str,
        container: ContainerId,
        label: String,
    ) -> Self {
        let log = |file, open_sink| Log {
            url: web
                .url(node_web_address, &format!("/spinnery/v1/containers/{container}/logs/{file}")),
            web: web.clone(),
            open_sink,
            label: label.clone(),
            offset: 0,
            line: Vec::new(),
        };
        let stdout = log("stdout", || Box::new(io::stdout().lock()));
        Follower { logs: [stdout, log("stderr", || Box::new(io::stderr().lock()))] }
    }

    /// Copies output until the container has ended and its last output is copied.
    pub async fn follow(mut self, mut ended: oneshot::Receiver<()>) -> anyhow::Result<()> {
        let mut interval = MIN_POLL_INTERVAL;
        loop {
            let has_ended = timeout(interval, &mut ended).await.is_ok();
            let copied;
            (self, copied) = spawn_blocking(move || {
                let copied = self.logs.iter_mut().map(|log| log.copy_new_output(has_ended)).sum();
                (self, copied)
            })
            .await?;
            let copied: anyhow::Result<u64> = copied;
            interval =
                if copied? > 0 { MIN_POLL_INTERVAL } else { MAX_POLL_INTERVAL.min(interval * 2) };
            if has_ended {
                return Ok(());
            }
        }
    }
}

impl Log {
    /// Copies what was appended since the last call, and returns the number of bytes.
    fn copy_new_output(&mut self, is_last: bool) -> anyhow::Result<u64> {
        let mut body = match self.open() {
            Ok(Some(body)) => BufReader::new(body),
            Ok(None) => return Ok(0),
            Err(error) if is_last => {
                return Err(error).with_context(|| format!("cannot read {}", self.url));
            }
            Err(_) => return Ok(0),
        };
        let start = self.offset;
        while let read @ 1.. =
            body.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut self.line)?
        {
            self.offset += read as u64;
            if self.line.ends_with(b"\n") || self.line.len() as u64 >= MAX_LINE_BYTES {
                self.write_line()?;
            }
        }
        if is_last && !self.line.is_empty() {
            self.write_line()?;
        }
        Ok(self.offset - start)
    }

    /// Opens the file at the offset. Returns `None` if the node does not have it.
    fn open(&self) -> Result<Option<impl Read + use<>>, WebError> {
        let response = self.web.get(&self.url, &[("offset", self.offset.to_string())], "*/*")?;
        match response.status().as_u16() {
            200..300 => Ok(Some(response.into_body().into_reader())),
            404 => Ok(None),
            403 => Err(anyhow!(
                "it answers 403 Forbidden; on a Kerberized site the nodes' web ports need SPNEGO \
                 to know who asks"
            )
            .into()),
            _ => Err(anyhow!("it answers {}", response.status()).into()),
        }
    }

    fn write_line(&mut self) -> io::Result<()> {
        if !self.label.is_empty() && !self.line.ends_with(b"\n") {
            self.line.push(b'\n');
        }
        let mut sink = (self.open_sink)();
        sink.write_all(self.label.as_bytes())?;
        sink.write_all(&self.line)?;
        self.line.clear();
        sink.flush()
    }
}
