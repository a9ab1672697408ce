//! One connection to an HTTP port.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use axum::body::{Body, Bytes, to_bytes};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::http::request::Builder;
use hyper::{Request, Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

pub struct HttpClient(SendRequest<Body>);

impl HttpClient {
    pub async fn connect(address: SocketAddr) -> Result<Self> {
        let (sender, connection) =
            handshake(TokioIo::new(TcpStream::connect(address).await?)).await?;
        tokio::spawn(connection);
        Ok(HttpClient(sender))
    }

    /// Returns when the whole answer has come.
    pub async fn get(&mut self, path: &str) -> Result<StatusCode> {
        Ok(self.fetch(path).await?.0)
    }

    /// The body of an answer that must be a success.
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

    /// Returns when the head of the answer has come.
    pub async fn send(&mut self, request: Builder) -> Result<Response<Body>> {
        let request = request.header(header::HOST, "127.0.0.1").body(Body::empty())?;
        self.0.ready().await?;
        Ok(self.0.send_request(request).await?.map(Body::new))
    }
}
