//! The layout around every page: its head, its menu and its security headers.

use std::fmt::Display;

use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use super::PageRequest;
use super::assets::{ICON, SCRIPT, STYLE};
use super::request::USER;

/// The parts that all pages of one daemon share.
pub struct Frame {
    /// The daemon's name in the top bar.
    pub daemon: String,
    /// Each entry's name and address. The first is the daemon's home.
    pub menu: Vec<(&'static str, String)>,
    /// The user whom the pages are shown to, if that decides what they show.
    pub viewer: Option<String>,
    /// Whether the reader may enter another name there.
    pub may_claim_name: bool,
}

/// The content of one page, without the [`Frame`].
pub struct Page {
    status: StatusCode,
    title: String,
    /// The menu entry that the page belongs to.
    section: &'static str,
    body: Markup,
}

impl Page {
    pub fn new(section: &'static str, title: impl Display, body: Markup) -> Self {
        Page { status: StatusCode::OK, title: title.to_string(), section, body }
    }

    /// An error page.
    pub fn error(status: StatusCode, reason: impl Display) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        let body = html! {
            section.card.fault { h1 { (title) } p.prose { (reason) } }
        };
        Page::new("", title, body).with_status(status)
    }

    pub fn with_status(self, status: StatusCode) -> Self {
        Page { status, ..self }
    }
}

impl Frame {
    /// Renders a page inside this frame, as a complete response.
    pub fn render(&self, request: &PageRequest, page: Page) -> Response {
        // A nonce is needed because applications' scripts are served from this address too, so
        // `'self'` would allow them.
        let (Ok(high), Ok(low)) = (getrandom::u64(), getrandom::u64()) else {
            return StatusCode::INTERNAL_SERVER_ERROR.into_response();
        };
        let nonce = format!("{high:016x}{low:016x}");
        let policy = format!(
            "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; \
             img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; \
             frame-ancestors 'none'"
        );
        let headers = [
            (header::CONTENT_SECURITY_POLICY, policy.as_str()),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "same-origin"),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        let document = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (page.title) " · Spinnery" }
                    link rel="icon" href=(ICON.address());
                    link rel="stylesheet" href=(STYLE.address()) nonce=(nonce);
                    script defer src=(SCRIPT.address()) nonce=(nonce) {}
                }
                body data-status=(page.status.as_u16()) {
                    a.skip href="#content" { "Skip to the content" }
                    (self.top_bar(request, page.section))
                    main #content tabindex="-1" { (page.body) }
                    footer {
                        span { "Spinnery " (env!("CARGO_PKG_VERSION")) }
                        span.keys {
                            kbd { "/" } " search" kbd { "j" } kbd { "k" } " next and previous row"
                            kbd { "p" } " pause"
                        }
                    }
                }
            }
        };
        (page.status, headers, Html(with_visible_controls(&document.0))).into_response()
    }

    fn top_bar(&self, request: &PageRequest, section: &str) -> Markup {
        let home = self.menu.first().map_or("/", |(_, address)| address);
        html! {
            header.top {
                a.brand href=(request.link(home)) {
                    img src=(ICON.address()) alt="" width="26" height="26";
                    "Spinnery" small { (self.daemon) }
                }
                nav aria-label="Pages" {
                    @for (name, address) in &self.menu {
                        a href=(request.link(address))
                            aria-current=[(*name == section).then_some("page")] {
                            (name)
                        }
                    }
                }
                @if let (Some(viewer), false) = (&self.viewer, self.may_claim_name) {
                    span.viewer { "Viewing as " (viewer) }
                } @else if let Some(viewer) = &self.viewer {
                    form.viewer {
                        (request.hidden_fields(&[USER]))
                        label { "Viewing as" input name=(USER) value=(viewer) size="10"; }
                    }
                }
                button #live type="button" hidden {}
            }
        }
    }
}

/// Escapes control characters and the characters that reverse the direction of text. Our markup has
/// none of them, so one pass over the whole page covers all of its text.
fn with_visible_controls(page: &str) -> String {
    let mut shown = String::with_capacity(page.len());
    for character in page.replace("\r\n", "\n").chars() {
        match character {
            '\n' | '\t' => shown.push(character),
            '\0'..' ' | '\x7f'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                shown.extend(character.escape_default());
            }
            _ => shown.push(character),
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_shown_and_other_text_is_kept() {
        let text = "a\0b\x1b[31m\u{202e}\u{85}\r\n\t数据\r";
        assert_eq!(with_visible_controls(text), "a\\u{0}b\\u{1b}[31m\\u{202e}\\u{85}\n\t数据\\r");
    }
}
