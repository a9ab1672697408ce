//! The search for applications. The core hands out summaries, and they are matched here, off its
//! thread.

use std::cmp::Reverse;
use std::fmt::Write;
use std::ops::Bound;

use spinnery_records::ApplicationId;
use spinnery_web::pages::PageRequest;

use super::{PageError, View};
use crate::core::{ApplicationSelection, ApplicationSummary};
use crate::service::ServiceError;

const MAX_TERMS: usize = 16;
/// The parameter that names the newest application of a list's first page, so that later pages do
/// not shift.
pub const ANCHOR: &str = "from";

/// The conditions and the order of a list of applications.
pub struct Search<'a> {
    selection: ApplicationSelection,
    terms: SearchTerms,
    user: Option<&'a str>,
    queue: Option<&'a str>,
    kind: Option<&'a str>,
    start: Bound<ApplicationId>,
    pub is_by_memory: bool,
}

/// The words that were typed. Each must be part of the id, name, user, queue, type or a tag, in
/// upper or lower case.
#[derive(Default)]
struct SearchTerms {
    lowered: Vec<String>,
    /// Whether any term could be part of an id. To format an id costs more than the rest of a
    /// match.
    may_be_in_id: bool,
}

impl<'a> Search<'a> {
    pub fn at(selection: ApplicationSelection) -> Self {
        Search {
            selection,
            terms: SearchTerms::default(),
            user: None,
            queue: None,
            kind: None,
            start: Bound::Unbounded,
            is_by_memory: false,
        }
    }

    pub fn from_request(
        selection: ApplicationSelection,
        request: &'a PageRequest,
    ) -> Result<Self, PageError> {
        let anchor = request.get(ANCHOR).map(str::parse::<ApplicationId>).transpose();
        Ok(Search {
            selection,
            terms: SearchTerms::new(request.get("search").unwrap_or_default())?,
            user: request.get("user"),
            queue: request.get("queue"),
            kind: request.get("type"),
            start: anchor
                .map_err(PageError::bad_request)?
                .map_or(Bound::Unbounded, Bound::Included),
            is_by_memory: request.get("order") == Some("memory"),
        })
    }

    /// The first `limit` applications that match. In the order of age, it reads no further than it
    /// must.
    pub async fn run(&self, view: &View, limit: usize) -> Result<Vec<ApplicationId>, ServiceError> {
        let mut found = Vec::new();
        let mut next = Some(self.start);
        let selection = self.selection;
        let max_items = if self.matches_everything() { limit } else { usize::MAX };
        let mut buffer = String::new();
        while let Some(start) = next
            && (self.is_by_memory || found.len() < limit)
        {
            let page = view
                .read(move |core, caller| core.summaries(caller, selection, start, max_items))
                .await?;
            let matches =
                page.items.iter().filter(|summary| self.matches_summary(summary, &mut buffer));
            let matches =
                matches.take(if self.is_by_memory { usize::MAX } else { limit - found.len() });
            found.extend(matches.map(|summary| (summary.context.id, summary.held.memory_mb())));
            next = page.continues_after.map(Bound::Excluded);
        }
        if self.is_by_memory {
            found.sort_by_key(|&(_, held)| Reverse(held));
        }
        Ok(found.into_iter().take(limit).map(|(id, _)| id).collect())
    }

    fn matches_everything(&self) -> bool {
        self.terms.lowered.is_empty()
            && self.user.or(self.queue).or(self.kind).is_none()
            && !self.is_by_memory
    }

    fn matches_summary(
        &self,
        ApplicationSummary { context, queue, .. }: &ApplicationSummary,
        buffer: &mut String,
    ) -> bool {
        let texts = [&*context.name, &context.user, queue, &context.kind];
        let texts = texts.into_iter().chain(context.tags.iter().map(String::as_str));
        self.user.is_none_or(|user| user == &*context.user)
            && self.kind.is_none_or(|kind| kind.eq_ignore_ascii_case(&context.kind))
            && self.queue.is_none_or(|wanted| is_within(queue, wanted))
            && self.terms.are_in(context.id, texts, buffer)
    }
}

impl SearchTerms {
    fn new(typed: &str) -> Result<Self, PageError> {
        let mut text = String::new();
        push_lowered(&mut text, typed);
        let lowered: Vec<String> = text.split_whitespace().map(str::to_owned).collect();
        if lowered.len() > MAX_TERMS {
            return Err(PageError::bad_request(format!("A search may have {MAX_TERMS} words.")));
        }
        let is_of_id =
            |character: char| character.is_ascii_digit() || "application_".contains(character);
        Ok(SearchTerms {
            may_be_in_id: lowered.iter().any(|term| term.chars().all(is_of_id)),
            lowered,
        })
    }

    /// `buffer` is reused, so that an application costs no allocation.
    fn are_in<'a>(
        &self,
        id: ApplicationId,
        texts: impl Iterator<Item = &'a str>,
        buffer: &mut String,
    ) -> bool {
        if self.lowered.is_empty() {
            return true;
        }
        buffer.clear();
        if self.may_be_in_id {
            let _ = write!(buffer, "{id}");
        }
        for text in texts {
            buffer.push(' ');
            push_lowered(buffer, text);
        }
        self.lowered.iter().all(|term| buffer.contains(term))
    }
}

fn push_lowered(to: &mut String, text: &str) {
    if text.is_ascii() {
        let start = to.len();
        to.push_str(text);
        to[start..].make_ascii_lowercase();
    } else {
        // By way of capitals, both forms of sigma become one.
        to.extend(text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase));
    }
}

/// Whether `wanted` is a run of whole names in `path`. So a queue matches those beneath it too.
fn is_within(path: &str, wanted: &str) -> bool {
    let mut tails = path.match_indices('.').map(|(dot, _)| &path[dot + 1..]).chain([path]);
    tails.any(|tail| {
        tail.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_word_is_found_in_any_text_and_in_either_case() {
        let id = ApplicationId { cluster_timestamp: 1700, number: 42 };
        let finds = |typed| {
            let texts = ["Nightly ETL", "Überblick οδος 数据"].into_iter();
            SearchTerms::new(typed).is_ok_and(|terms| terms.are_in(id, texts, &mut "stale".into()))
        };
        let found = ["", "etl NIGHT", "üBER", "ΟΔΟΣ", "数据", "0042 etl", "Application_1700_0042"];
        assert_eq!(found.map(finds), [true; 7]);
        assert_eq!(["etl daily", "0043", "etlüber", "stale"].map(finds), [false; 4]);
    }

    #[test]
    fn a_queue_is_found_by_whole_names() {
        let finds = |wanted| is_within("root.eng.etl", wanted);
        assert!(
            ["root", "root.eng", "eng", "etl", "eng.etl", "root.eng.etl"].into_iter().all(finds)
        );
        assert!(!["en", "tl", "root.etl", "root.eng.etl.x", "."].into_iter().any(finds));
    }
}
