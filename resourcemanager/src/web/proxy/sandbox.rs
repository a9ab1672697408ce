//! Keeps an application's pages from acting as the cluster's own.
//!
//! They come from the cluster's address, so a browser would let their scripts do whatever the
//! cluster's pages can. A sandbox gives each an origin of its own instead. That also cuts a page
//! off from its own ApplicationMaster (AM), so it gets a pass: a secret, good for one application,
//! which a script adds to its requests, and for which alone the proxy lets the browser show it the
//! response.

use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::METHODS;
use super::exchange::text;

pub const SCRIPT_PATH: &str = "/proxy/sandbox.js";
/// How far into a page its first element is looked for.
pub const MAX_PROLOGUE_BYTES: usize = 64 * 1024;

/// The sandbox, which above all lacks `allow-same-origin`. Windows that a page opens stay in it.
const POLICY: &str = "sandbox allow-scripts allow-forms allow-modals allow-popups allow-downloads";
const ANYONE: HeaderValue = HeaderValue::from_static("*");

/// Puts the script before anything else in the start of a page that has these `headers`.
/// `needs_credentials` tells it that the proxy serves nothing without a login, so that the page's
/// resources need the pass too.
pub fn inject_script(
    pass: &str,
    needs_credentials: bool,
    headers: &HeaderMap,
    start: &mut Vec<u8>,
) {
    let is_utf16 = matches!(start[..], [0xfe | 0xff, ..]);
    if !is_utf16 && let Some(place) = end_of_prologue(start) {
        let mut attributes = format!(r#"src="{SCRIPT_PATH}" data-pass="{pass}""#);
        if needs_credentials {
            attributes += " data-credentials";
        }
        if let Some(nonce) = script_nonce(headers) {
            attributes += &format!(r#" nonce="{nonce}""#);
        }
        start.splice(place..place, format!("<script {attributes}></script>").into_bytes());
    }
}

/// The nonce by which a page's own policy admits inline scripts, as Spark's does. The import map
/// that the script adds is one.
fn script_nonce(headers: &HeaderMap) -> Option<&str> {
    let policy = headers.get(header::CONTENT_SECURITY_POLICY)?.to_str().ok()?;
    let directive =
        |name| policy.split(';').find(|each| each.split_whitespace().next() == Some(name));
    let sources = directive("script-src").or_else(|| directive("default-src"))?;
    let mut sources = sources.split_whitespace();
    let nonce = sources.find_map(|source| source.strip_prefix("'nonce-")?.strip_suffix('\''))?;
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/-_=".contains(&byte);
    nonce.bytes().all(is_base64).then_some(nonce)
}

pub async fn script() -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "text/javascript; charset=utf-8")], include_str!("sandbox.js"))
}

/// Adds the headers that put a response in the sandbox.
pub fn add_policy_headers(headers: &mut HeaderMap, has_pass: bool) {
    // A browser obeys each policy that it is sent, so the AM's own cannot loosen this one.
    headers.append(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    // The browser fetches modules and fonts itself, without the pass. Any site can already run
    // another's scripts.
    let kind = text(headers, header::CONTENT_TYPE);
    let kind = kind.split(';').next().unwrap_or_default();
    if has_pass || kind.ends_with("javascript") || kind.contains("font") {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, ANYONE);
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, ANYONE);
    }
}

/// Answers the `OPTIONS` request that a browser sends before a page's `PUT`. Only a page with a
/// pass is allowed to go on.
pub fn preflight(request: &HeaderMap, has_pass: bool) -> Response {
    let mut response = (StatusCode::OK, [(header::ALLOW, METHODS)]).into_response();
    if has_pass {
        let asked = request.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
        response.headers_mut().extend([
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, ANYONE),
            (header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static(METHODS)),
            (header::ACCESS_CONTROL_ALLOW_HEADERS, asked.unwrap_or(ANYONE)),
        ]);
    }
    response
}

/// Where the doctype and the comments around it end, once that can be told. A script before the
/// doctype would change how the page is laid out.
pub fn end_of_prologue(page: &[u8]) -> Option<usize> {
    const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
    let after = |rest: &[u8], end: &[u8]| {
        rest.windows(end.len()).position(|window| window == end).map(|at| at + end.len())
    };
    let mut rest = page.strip_prefix(BYTE_ORDER_MARK).unwrap_or(page);
    loop {
        rest = rest.trim_ascii_start();
        rest = match rest {
            [] | [_] | [_, _] | [_, _, _] => return None,
            [b'<', b'!', b'-', b'-', ..] => &rest[after(rest, b"-->")?..],
            [b'<', b'!' | b'?', ..] => &rest[after(rest, b">")?..],
            _ => return Some(page.len() - rest.len()),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_script_has_the_nonce_that_the_page_requires_of_scripts() {
        let page_under = |policy: &str| {
            let headers = [(header::CONTENT_SECURITY_POLICY, policy.parse().unwrap())];
            let mut page = b"<html>".to_vec();
            inject_script("pass", true, &HeaderMap::from_iter(headers), &mut page);
            String::from_utf8(page).unwrap()
        };
        let sparks = "default-src 'self'; style-src 'nonce-b'; script-src 'self' 'nonce-A-1'";
        assert!(page_under(sparks).contains(r#" nonce="A-1">"#));
        for other in ["script-src 'self'", r#"script-src 'nonce-"><b>'"#] {
            assert!(!page_under(other).contains("nonce"), "{other}");
        }
    }

    #[test]
    fn the_script_follows_the_doctype_however_the_page_arrives() {
        for prologue in ["", "\u{feff}<!DOCTYPE html>\n", "<?xml?><!-- a > b --> <!doctype html>"] {
            let page = format!("{prologue}<html>");
            let places =
                (0..=page.len()).filter_map(|end| end_of_prologue(&page.as_bytes()[..end]));
            assert_eq!(places.collect::<Vec<_>>(), [prologue.len(); 3], "{prologue:?}");
        }
    }
}
