//! A minimal HTTP client.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use axum::body::{Body, Bytes, to_bytes};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::http::request::Builder;
use hyper::{Request, Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

/// One HTTP/1.1 connection, which is kept open between requests.
pub struct HttpClient {
    sender: SendRequest<Body>,
}

impl HttpClient {
    pub async fn connect(address: SocketAddr) -> Result<Self> {
        let (sender, connection) =
            handshake(TokioIo::new(TcpStream::connect(address).await?)).await?;
        tokio::spawn(connection);
        Ok(HttpClient { sender })
    }

    /// Reads a whole response, and returns its status.
    pub async fn get(&mut self, path: &str) -> Result<StatusCode> {
        let (status, _) = self.fetch(path).await?;
        Ok(status)
    }

    /// Returns a response's body, and fails unless its status is 200.
    pub async fn read(&mut self, path: &str) -> Result<Bytes> {
        let (status, body) = self.fetch(path).await?;
        ensure!(status == StatusCode::OK, "{path} got {status}");
        Ok(body)
    }

    async fn fetch(&mut self, path: &str) -> Result<(StatusCode, Bytes)> {
        let request = Request::get(path).header(header::ACCEPT, "text/html, application/json");
        let (head, body) = self.send(request).await?.into_parts();
        Ok((head.status, to_bytes(body, usize::MAX).await?))
    }

    /// Sends a request, and returns once the response's headers have arrived.
    pub async fn send(&mut self, request: Builder) -> Result<Response<Body>> {
        let request = request.header(header::HOST, "127.0.0.1").body(Body::empty())?;
        self.sender.ready().await?;
        Ok(self.sender.send_request(request).await?.map(Body::new))
    }
}
