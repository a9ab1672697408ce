//! A request for a page, and the links that keep its parameters.

use std::fmt::Display;

use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use maud::{Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};

use crate::authentication::TOKEN_PARAMETER;

/// The parameter that names the user. Every link carries it, because a cookie could be used by
/// applications' pages too.
pub(super) const USER: &str = "user.name";
const MAX_QUERY_BYTES: usize = 4096;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

/// The path and query of a request for a page. Links are built from it, so that they keep the
/// user's name.
#[derive(Clone)]
pub struct PageRequest {
    path: String,
    parameters: Vec<(String, String)>,
}

/// Percent-encodes one segment of a path, or one value in a query.
pub fn encode(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, RESERVED)
}

impl<State: Sync> FromRequestParts<State> for PageRequest {
    type Rejection = (StatusCode, String);

    async fn from_request_parts(request: &mut Parts, _: &State) -> Result<Self, Self::Rejection> {
        PageRequest::at(&request.uri)
    }
}

impl PageRequest {
    /// Parses a page's URI, or gives the status and reason of a refusal.
    pub fn at(uri: &Uri) -> Result<Self, (StatusCode, String)> {
        if uri.query().is_some_and(|query| query.len() > MAX_QUERY_BYTES) {
            let reason = format!("A page's query may have {MAX_QUERY_BYTES} bytes.\n");
            return Err((StatusCode::URI_TOO_LONG, reason));
        }
        let Query(mut parameters) = Query::<Vec<(String, String)>>::try_from_uri(uri)
            .map_err(|rejection| (rejection.status(), rejection.body_text()))?;
        parameters.retain(|(name, value)| name != TOKEN_PARAMETER && !value.trim().is_empty());
        // With a second slash, a link to this page would name another host.
        Ok(PageRequest {
            path: format!("/{}", uri.path().trim_start_matches(['/', '\\'])),
            parameters,
        })
    }

    /// Whether the request comes from a browser. Java's `HttpURLConnection` also accepts
    /// `text/html`, but only browsers add XHTML.
    pub fn is_from_browser(headers: &HeaderMap) -> bool {
        let accepted = headers.get(header::ACCEPT).and_then(|value| value.to_str().ok());
        accepted.is_some_and(|types| {
            types.contains("text/html") && types.contains("application/xhtml+xml")
        })
    }

    /// A parameter's value. A form field that was left empty counts as absent.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.parameters.iter().find(|(key, _)| key == name).map(|(_, value)| value.trim())
    }

    /// The user name that the request gives.
    fn claimed(&self) -> Option<&str> {
        self.get(USER)
    }

    /// A link to another page, which keeps the user's name.
    pub fn link(&self, address: impl Display) -> String {
        self.link_with(address, &[])
    }

    pub fn link_with(&self, address: impl Display, parameters: &[(&str, &str)]) -> String {
        join(address, parameters.iter().copied().chain(self.claimed().map(|name| (USER, name))))
    }

    /// A link to this page with other values for some parameters. An empty value removes its
    /// parameter.
    pub fn changed(&self, changes: &[(&str, &str)]) -> String {
        self.moved(&self.path, changes)
    }

    /// Like [`PageRequest::changed`], but to another path.
    pub fn moved(&self, path: impl Display, changes: &[(&str, &str)]) -> String {
        let kept =
            self.pairs().filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        join(path, kept.chain(changes.iter().copied()))
    }

    /// The hidden inputs with which a form keeps all parameters except its `form_fields`.
    pub fn hidden_fields(&self, form_fields: &[&str]) -> Markup {
        html! {
            @for (name, value) in self.pairs().filter(|(name, _)| !form_fields.contains(name)) {
                input type="hidden" name=(name) value=(value);
            }
        }
    }

    fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.parameters.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

fn join<'a>(address: impl Display, pairs: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let mut link = address.to_string();
    for (index, (name, value)) in pairs.filter(|(_, value)| !value.is_empty()).enumerate() {
        link +=
            &format!("{}{}={}", if index == 0 { '?' } else { '&' }, encode(name), encode(value));
    }
    link
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(address: &str) -> PageRequest {
        PageRequest::at(&address.parse().unwrap()).unwrap()
    }

    #[test]
    fn every_link_keeps_the_users_name() {
        let request = request("/cluster/apps?search=a+%26+b&queue=&page=3&user.name=%E6%9D%8E");
        assert_eq!((request.get("search"), request.get("queue")), (Some("a & b"), None));
        assert_eq!(request.link("/cluster"), "/cluster?user.name=%E6%9D%8E");
        assert_eq!(
            request.changed(&[("page", ""), ("user", "x&y")]),
            "/cluster/apps?search=a%20%26%20b&user.name=%E6%9D%8E&user=x%26y"
        );
    }

    #[test]
    fn no_link_repeats_a_token() {
        assert_eq!(request("/cluster?delegation=x&page=2").changed(&[]), "/cluster?page=2");
    }

    #[test]
    fn a_link_to_the_same_page_stays_on_this_host() {
        assert_eq!(request("//elsewhere/x").changed(&[]), "/elsewhere/x");
    }

    #[test]
    fn an_overlong_query_is_refused() {
        let address = format!("/?search={}", "a".repeat(MAX_QUERY_BYTES)).parse().unwrap();
        assert_eq!(PageRequest::at(&address).err().unwrap().0, StatusCode::URI_TOO_LONG);
    }

    #[test]
    fn a_java_program_is_no_browser() {
        let asks = |accept: &str| {
            let headers = HeaderMap::from_iter([(header::ACCEPT, accept.parse().unwrap())]);
            PageRequest::is_from_browser(&headers)
        };
        assert!(asks("text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"));
        assert!(!asks("text/html, image/gif, image/jpeg, */*; q=0.2") && !asks("*/*"));
    }
}
