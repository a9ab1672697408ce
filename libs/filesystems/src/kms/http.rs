//! Sends one HTTP request to a KMS host, on a connection of its own.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::Pin;

use hyper::body::Body;
use hyper::header::{CONTENT_LENGTH, HOST};
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use spinnery_conf::file_systems::{KmsSettings, KmsUrl};
use spinnery_tls::rustls::pki_types::ServerName;
use spinnery_tls::tokio_rustls::client::TlsStream;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::new_runtime;

const MAX_REPLY_BYTES: usize = 1 << 20;

/// One host of a KMS.
pub struct Endpoint<'a> {
    pub settings: &'a KmsSettings,
    pub url: &'a KmsUrl,
    pub host: &'a str,
}

impl Endpoint<'_> {
    /// Returns the whole response, whatever its status. Redirects are not followed.
    pub fn send(&self, mut request: Request<String>) -> io::Result<Response<Vec<u8>>> {
        let address = format!("{}:{}", self.host, self.url.port);
        let length = request.body().len();
        request.headers_mut().insert(HOST, address.parse().map_err(io::Error::other)?);
        request.headers_mut().insert(CONTENT_LENGTH, length.into());
        let sending = async {
            let socket = TcpStream::connect(&address).await?;
            socket.set_nodelay(true)?;
            if self.url.uses_https {
                return exchange(self.start_tls(socket).await?, request).await;
            }
            exchange(socket, request).await
        };
        let limit = self.settings.timeout;
        new_runtime()?.block_on(async { timeout(limit, sending).await }).unwrap_or_else(|_| {
            let message = format!("no answer in {limit:?} ({})", KmsSettings::TIMEOUT_KEY);
            Err(io::Error::new(ErrorKind::TimedOut, message))
        })
    }

    async fn start_tls(&self, socket: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        let trust = self.settings.trust().map_err(io::Error::other)?;
        let connector = trust.client().map_err(io::Error::other)?.connector();
        let name = ServerName::try_from(self.host.to_owned()).map_err(io::Error::other)?;
        let stream = connector.connect(name, socket).await;
        stream.map_err(|error| io::Error::other(spinnery_tls::explain(&error)))
    }
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    request: Request<String>,
) -> io::Result<Response<Vec<u8>>> {
    let handshake = hyper::client::conn::http1::handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
    // It ends with the runtime.
    tokio::spawn(connection);
    let (head, mut body) =
        sender.send_request(request).await.map_err(io::Error::other)?.into_parts();
    let mut bytes = Vec::new();
    while let Some(frame) = poll_fn(|context| Pin::new(&mut body).poll_frame(context)).await {
        bytes.extend_from_slice(&frame.map_err(io::Error::other)?.into_data().unwrap_or_default());
        if bytes.len() > MAX_REPLY_BYTES {
            return Err(io::Error::new(ErrorKind::InvalidData, "its reply is too large"));
        }
    }
    Ok(Response::from_parts(head, bytes))
}
