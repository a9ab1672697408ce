//! The pages of a container's logs.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use axum::http::StatusCode;
use maud::{Markup, html};
use spinnery_records::{ApplicationId, ContainerId};
use spinnery_web::pages::figures::{bytes, count, duration_text};
use spinnery_web::pages::parts::{Paging, card, heading, table};
use spinnery_web::pages::{Page, encode};

use super::{CONTAINERS, PageError, View};
use crate::logs::ContainerLogs;
use crate::web::log_access::position;

/// How much of a file its own page shows.
const WINDOW_BYTES: u64 = 64 * 1024;
/// How much of each file the page of all files shows.
const PREVIEW_BYTES: u64 = 8 * 1024;
const MAX_PREVIEWS: usize = 4;
/// The files that are shown first, since they usually have the cause of a failure.
const FIRST_FILES: [&str; 4] = ["stderr", "syslog", "stdout", "prelaunch.err"];
/// The job wrote none of these, so they are only listed.
const LAUNCH_FILES: [&str; 3] = ["directory.info", "launch_container.sh", "prelaunch.out"];

pub fn address(view: &View, id: ContainerId, user: &str) -> String {
    view.request.link(format_args!("/node/containerlogs/{id}/{}", encode(user)))
}

/// The page of one file, or of all.
pub fn show(
    view: &View,
    id: ContainerId,
    user: &str,
    file: Option<&str>,
    logs: &ContainerLogs,
) -> Result<Page, PageError> {
    let reader = Reader { view, id, user, logs };
    let (body, status) = if logs.exist() {
        view.check_access(id.application())?;
        (file.map_or_else(|| reader.all(), |name| reader.one(name))?, StatusCode::OK)
    } else {
        (missing_logs_card(view, id.application(), Some(id)), StatusCode::NOT_FOUND)
    };
    let above = html! { "Logs of a container of " (view.application_link(id.application())) };
    let beside = html! {
        @if file.is_some() { a.button href=(address(view, id, user)) { "All its files" } }
        (view.cluster_button(id.application()))
    };
    let body = html! { (heading(above, id.to_string(), beside)) (body) };
    let title = format!("{} of {id}", file.unwrap_or("Logs"));
    Ok(Page::new(CONTAINERS, title, body).with_status(status))
}

/// Says where to find logs that are not on this node.
pub fn missing_logs_card(
    view: &View,
    application: ApplicationId,
    container: Option<ContainerId>,
) -> Markup {
    let settings = &view.node.settings.logs;
    let is_to_come = container.is_some_and(|id| {
        view.node.state.with_container(id, |container| !container.has_ended()).unwrap_or(false)
    });
    let body = html! {
        @if is_to_come {
            p.prose { "Its files are still being fetched. Its logs appear here once it starts." }
        } @else if let Some(aggregation) = &settings.aggregation {
            p.prose {
                "Logs leave a node once they have been uploaded to " code { (aggregation.root) }
                ". To read them, run:"
            }
            pre {
                "spinnery logs -applicationId " (application)
                @if let Some(id) = container { " -containerId " (id) }
            }
            p.note {
                "With " code { "yarn.log.server.url" }
                ", a browser is sent to your log server instead."
            }
        } @else {
            p.prose {
                "Either nothing started here, or the logs have been deleted. They stay for "
                (duration_text(settings.local_retention)) " after an application's end ("
                code { "yarn.nodemanager.log.retain-seconds" } "). "
                code { "yarn.log-aggregation-enable" } " keeps them for longer."
            }
        }
    };
    card("whereabouts", "No logs on this node", body)
}

struct Reader<'a> {
    view: &'a View<'a>,
    id: ContainerId,
    user: &'a str,
    logs: &'a ContainerLogs,
}

impl Reader<'_> {
    /// The page of all files: the ends of the most telling ones, and a list.
    fn all(&self) -> Result<Markup, PageError> {
        let files = self.logs.list();
        let mut written: Vec<_> = files.iter().filter(|file| file.length > 0).collect();
        written.retain(|file| !LAUNCH_FILES.contains(&file.name.as_str()));
        written.sort_by_key(|file| {
            FIRST_FILES.iter().position(|name| file.name.ends_with(name)).unwrap_or(usize::MAX)
        });
        let mut previews = Vec::new();
        for name in written.iter().take(MAX_PREVIEWS).map(|file| &file.name) {
            let Some((file, length)) = self.logs.open(name) else { continue };
            let text = excerpt(file, length.saturating_sub(PREVIEW_BYTES)..length)?;
            previews.push(html! {
                figure.card id={ "end-of-" (name) } {
                    figcaption {
                        h2 { (name) }
                        span.quiet { @if length > PREVIEW_BYTES { "The end of " } (bytes(length)) }
                        a href=(self.page_of(name)) { "Open" }
                        a href=(self.text_of(name)) { "Plain text" }
                    }
                    pre.follows tabindex="0" { "\n" (text) }
                }
            });
        }
        let paging = Paging::of(self.view.request);
        let rows = html! {
            @for file in paging.slice(&files) {
                tr id={ "file-" (file.name) } {
                    th.clips scope="row" { a href=(self.page_of(&file.name)) { (file.name) } }
                    td.figure { (bytes(file.length)) }
                }
            }
        };
        let listing = html! {
            (table(&[("File", ""), ("Size", "figure")], rows, "It has written no file."))
            (paging.links(self.view.request, files.len(), &[]))
        };
        Ok(html! { @for preview in previews { (preview) } (card("files", "All files", listing)) })
    }

    /// The page of one file. A negative `start` counts from the end, and so follows a growing file.
    fn one(&self, name: &str) -> Result<Markup, PageError> {
        let missing =
            || (StatusCode::NOT_FOUND, format!("{} has no log {name} on this node.", self.id));
        let (file, length) = self.logs.open(name).ok_or_else(missing)?;
        let request = self.view.request;
        let asked = request.get("start").and_then(|text| text.parse::<i64>().ok());
        let asked = asked.unwrap_or(-WINDOW_BYTES.cast_signed());
        let start = position(asked, length);
        let end = length.min(start + WINDOW_BYTES);
        let follows = asked < 0 && end == length;
        let text = excerpt(file, start..end)?;
        let from = |start: u64| request.changed(&[("start", &start.to_string())]);
        Ok(html! {
            figure.card #file {
                figcaption {
                    h2 { (name) }
                    span.quiet {
                        "Bytes " (count(start)) " to " (count(end)) " of " (count(length))
                    }
                    @if start > 0 {
                        a href=(from(0)) { "Start" }
                        a rel="prev" href=(from(start.saturating_sub(WINDOW_BYTES))) { "Earlier" }
                    }
                    @if end < length { a rel="next" href=(from(end)) { "Later" } }
                    @if !follows { a href=(request.changed(&[("start", "")])) { "Follow the end" } }
                    a href=(self.text_of(name)) { "Plain text" }
                }
                // A browser drops the first line break in this element.
                pre.tall.follows[follows] tabindex="0" { "\n" (text) }
            }
        })
    }

    fn page_of(&self, name: &str) -> String {
        let id = self.id;
        let user = encode(self.user);
        let name = encode(name);
        self.view.request.link(format_args!("/node/containerlogs/{id}/{user}/{name}"))
    }

    fn text_of(&self, name: &str) -> String {
        self.view.request.link(format_args!(
            "/spinnery/v1/containers/{}/logs/{}",
            self.id,
            encode(name)
        ))
    }
}

/// Reads a range of a file as text. A character that the range cuts in two goes to the excerpt in
/// which it starts.
fn excerpt(mut file: File, range: Range<u64>) -> Result<String, PageError> {
    let mut bytes = Vec::new();
    let length = range.end - range.start;
    let read = file.seek(SeekFrom::Start(range.start));
    let read = read.and_then(|_| file.take(length + 3).read_to_end(&mut bytes));
    read.map_err(|error: io::Error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    let boundary = |from: usize| {
        let continued = bytes.iter().skip(from).take(3).take_while(|&&byte| byte & 0xc0 == 0x80);
        (from + continued.count()).min(bytes.len())
    };
    let start = if range.start > 0 { boundary(0) } else { 0 };
    let end = boundary(length as usize);
    Ok(String::from_utf8_lossy(&bytes[start.min(end)..end]).into_owned())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn neighbouring_excerpts_make_the_whole_text_wherever_they_meet() {
        let text = "a数据🧵b";
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(text.as_bytes()).unwrap();
        let length = text.len() as u64;
        for cut in 1..=length {
            let part = |range| excerpt(file.try_clone().unwrap(), range).unwrap();
            assert_eq!(part(0..cut) + &part(cut..length), text, "at {cut}");
        }
    }
}
