//! The small part of HTTP/1.1 that the shuffle needs. hyper is not used, because it cannot send a
//! body with `sendfile`.

use std::fmt::Write;
use std::io;

use axum::http::request::Parts;
use axum::http::{Request, StatusCode, header};
use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::request::{Failure, PROTOCOL_HEADERS};

const MAX_REQUEST_BYTES: usize = 64 * 1024;
const MAX_HEADERS: usize = 100;
const READ_BYTES: usize = 4096;

/// Reads the head of the next request. What follows it stays in `received`.
pub async fn read_request(
    socket: &mut (impl AsyncRead + Unpin),
    received: &mut BytesMut,
) -> io::Result<Result<Parts, Failure>> {
    loop {
        if let Some(request) = take_request(received).transpose() {
            return Ok(request);
        }
        if received.len() >= MAX_REQUEST_BYTES {
            return Ok(Err((StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, String::new())));
        }
        received.reserve(READ_BYTES);
        let limit = MAX_REQUEST_BYTES - received.len();
        if (&mut *socket).take(limit as u64).read_buf(received).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
}

fn take_request(received: &mut BytesMut) -> Result<Option<Parts>, Failure> {
    let bad = |error: &dyn std::error::Error| (StatusCode::BAD_REQUEST, error.to_string());
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut head = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(length) = head.parse(received).map_err(|error| bad(&error))?
    else {
        return Ok(None);
    };
    let mut request = Request::builder()
        .method(head.method.unwrap_or_default())
        .uri(head.path.unwrap_or_default());
    for field in head.headers.iter() {
        request = request.header(field.name, field.value);
    }
    let (request, ()) = request.body(()).map_err(|error| bad(&error))?.into_parts();
    received.advance(length);
    Ok(Some(request))
}

pub fn asks_to_close(request: &Parts) -> bool {
    let connection = request.headers.get(header::CONNECTION);
    connection.is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"close"))
}

/// The status line and the headers of a response whose body has `length` bytes.
pub fn head(status: StatusCode, headers: &[(&str, &str)], length: u64) -> Vec<u8> {
    let mut head = format!("HTTP/1.1 {status}\r\ncontent-length: {length}\r\n");
    for (name, value) in PROTOCOL_HEADERS.iter().chain(headers) {
        let _ = write!(head, "{name}: {value}\r\n");
    }
    (head + "\r\n").into_bytes()
}
