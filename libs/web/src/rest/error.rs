//! REST errors, written as the `RemoteException` that Hadoop's clients parse.

use std::fmt::{self, Display};

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use spinnery_records::ApplicationId;

use super::{Document, Format};
use crate::fields;

/// A failed REST request: its HTTP status, the Java exception class that Hadoop would name, and a
/// message.
#[derive(Debug)]
pub struct RestError {
    status: StatusCode,
    class: &'static str,
    message: String,
}

macro_rules! constructors {
    ($($name:ident: $status:ident, $class:literal;)*) => {
        impl RestError {$(
            pub fn $name(message: impl Display) -> Self {
                RestError { status: StatusCode::$status, class: $class, message: message.to_string() }
            }
        )*}
    };
}

constructors! {
    bad_request: BAD_REQUEST, "org.apache.hadoop.yarn.webapp.BadRequestException";
    illegal_argument: BAD_REQUEST, "java.lang.IllegalArgumentException";
    unauthorized: UNAUTHORIZED, "org.apache.hadoop.security.authorize.AuthorizationException";
    forbidden: FORBIDDEN, "org.apache.hadoop.yarn.webapp.ForbiddenException";
    not_found: NOT_FOUND, "org.apache.hadoop.yarn.webapp.NotFoundException";
    not_allowed: METHOD_NOT_ALLOWED, "javax.ws.rs.NotAllowedException";
    too_slow: REQUEST_TIMEOUT, "org.apache.hadoop.yarn.webapp.BadRequestException";
    too_large: PAYLOAD_TOO_LARGE, "org.apache.hadoop.yarn.webapp.BadRequestException";
    not_implemented: NOT_IMPLEMENTED, "java.lang.UnsupportedOperationException";
    unavailable: SERVICE_UNAVAILABLE, "org.apache.hadoop.ipc.RetriableException";
}

impl RestError {
    pub fn no_route(path: &str) -> Self {
        RestError::not_found(format_args!("There is no REST route {path:.200}"))
    }

    pub fn unsupported(feature: &str) -> Self {
        RestError::not_implemented(format_args!("Spinnery does not support {feature}"))
    }

    /// The error as plain text, for the routes that reply in plain text.
    pub fn into_text(self) -> Response {
        (self.status, self.message + "\n").into_response()
    }

    /// The error with its body written, for middleware that runs before any REST route.
    pub(crate) fn into_response_for(self, request_headers: &HeaderMap) -> Response {
        let format = Format::accepted_in(request_headers);
        let content_type = [(header::CONTENT_TYPE, format.content_type())];
        (self.status, content_type, self.into_document().write(format)).into_response()
    }

    fn into_document(self) -> Document {
        let content = fields! {
            "exception": self.class.rsplit('.').next(),
            "message": self.message,
            "javaClassName": self.class,
        };
        Document::named("RemoteException", content)
    }
}

impl Display for RestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for RestError {}

impl IntoResponse for RestError {
    fn into_response(self) -> Response {
        (self.status, self.into_document()).into_response()
    }
}

/// Parses an application's id, with Hadoop's messages if it is invalid.
pub fn application_id(text: &str) -> Result<ApplicationId, RestError> {
    text.parse().map_err(|_| match text.starts_with("application_") {
        true => RestError::bad_request(format_args!("Invalid ApplicationId: {text}")),
        false => RestError::bad_request(format_args!(
            "Invalid ApplicationId prefix: {text}. \
             The valid ApplicationId should start with prefix application"
        )),
    })
}
