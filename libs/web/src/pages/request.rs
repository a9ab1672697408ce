//! The address at which a page was asked for, and links that lead on from it.

use std::fmt::Display;

use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use maud::{Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};

/// No cookie remembers it, since applications' pages could use one. Every link carries it instead.
pub(super) const USER: &str = "user.name";
const MAX_QUERY_BYTES: usize = 4096;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

#[derive(Clone)]
pub struct PageRequest {
    path: String,
    parameters: Vec<(String, String)>,
}

/// For one part of a path, or one value in a query.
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
    pub fn at(uri: &Uri) -> Result<Self, (StatusCode, String)> {
        if uri.query().is_some_and(|query| query.len() > MAX_QUERY_BYTES) {
            let reason = format!("A page's query may have {MAX_QUERY_BYTES} bytes.\n");
            return Err((StatusCode::URI_TOO_LONG, reason));
        }
        let Query(mut parameters) = Query::<Vec<(String, String)>>::try_from_uri(uri)
            .map_err(|rejection| (rejection.status(), rejection.body_text()))?;
        parameters.retain(|(_, value)| !value.trim().is_empty());
        // With a second slash, a link to this page would name another host.
        Ok(PageRequest {
            path: format!("/{}", uri.path().trim_start_matches(['/', '\\'])),
            parameters,
        })
    }

    /// Java's `HttpURLConnection` also asks for `text/html`, but only browsers add XHTML.
    pub fn is_from_browser(headers: &HeaderMap) -> bool {
        let accepted = headers.get(header::ACCEPT).and_then(|value| value.to_str().ok());
        accepted.is_some_and(|types| {
            types.contains("text/html") && types.contains("application/xhtml+xml")
        })
    }

    /// A form's field that was left empty counts as absent.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.parameters.iter().find(|(key, _)| key == name).map(|(_, value)| value.trim())
    }

    /// Who the visitor says they are.
    pub fn claimed(&self) -> Option<&str> {
        self.get(USER)
    }

    pub fn link(&self, address: impl Display) -> String {
        self.link_with(address, &[])
    }

    pub fn link_with(&self, address: impl Display, parameters: &[(&str, &str)]) -> String {
        join(address, parameters.iter().copied().chain(self.claimed().map(|name| (USER, name))))
    }

    /// This page with other values for some parameters. An empty value removes its parameter.
    pub fn changed(&self, changes: &[(&str, &str)]) -> String {
        self.moved(&self.path, changes)
    }

    /// The same for another page, which gets this one's other parameters.
    pub fn moved(&self, path: impl Display, changes: &[(&str, &str)]) -> String {
        let kept = self.pairs().filter(|(name, _)| changes.iter().all(|it| it.0 != *name));
        join(path, kept.chain(changes.iter().copied()))
    }

    /// What a form must send along so that only its `own` parameters change.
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
