//! Streams a long list page by page, so that only one page of it is in memory.

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};

use super::{Format, RestError, Value, XML_DECLARATION};

/// The writer of a reply that consists of one long list.
pub struct Listing {
    format: Format,
    root: &'static str,
    item: &'static str,
    /// Whether JSON wraps the list in the root's name.
    is_named_in_json: bool,
    has_begun: bool,
    has_items: bool,
}

impl Listing {
    /// A list of `item` elements, wrapped in `root` as in [`super::Document::named`].
    pub fn named(format: Format, root: &'static str, item: &'static str) -> Self {
        Listing { format, root, item, is_named_in_json: true, has_begun: false, has_items: false }
    }

    /// A list whose root appears only in XML, as in [`super::Document::bare`].
    pub fn bare(format: Format, root: &'static str, item: &'static str) -> Self {
        Listing { is_named_in_json: false, ..Listing::named(format, root, item) }
    }

    /// Streams the list as a response. `read_after` returns a page, and the cursor of the next one
    /// if there is one. An error after the first page breaks the connection, so that no caller
    /// mistakes a part of the list for the whole.
    pub async fn answer<Cursor, Reading>(
        mut self,
        read_after: impl Fn(Option<Cursor>) -> Reading + Send + 'static,
    ) -> Result<Response, RestError>
    where
        Cursor: Send + 'static,
        Reading: Future<Output = Result<(Vec<Value>, Option<Cursor>), RestError>> + Send + 'static,
    {
        let content_type = [(header::CONTENT_TYPE, self.format.content_type())];
        let first = read_after(None);
        let (items, cursor) = first.await?;
        let start = self.write(&items, cursor.is_none());
        if cursor.is_none() {
            return Ok((content_type, start).into_response());
        }
        let rest = stream::try_unfold((self, cursor), move |(mut listing, cursor)| {
            let reading = cursor.map(|cursor| read_after(Some(cursor)));
            async move {
                let Some(reading) = reading else { return Ok::<_, RestError>(None) };
                let (items, cursor) = reading.await?;
                let page = listing.write(&items, cursor.is_none());
                Ok(Some((page, (listing, cursor))))
            }
        });
        Ok((content_type, Body::from_stream(stream::iter([Ok(start)]).chain(rest))).into_response())
    }

    fn write(&mut self, items: &[Value], is_last: bool) -> Vec<u8> {
        let root = self.root;
        let item = self.item;
        let mut out = Vec::new();
        let (opening, closing) = match self.format {
            Format::Xml => (format!("{XML_DECLARATION}<{root}>"), format!("</{root}>")),
            Format::Json if self.is_named_in_json => (format!(r#"{{"{root}":{{"#), "}}".into()),
            Format::Json => ("{".into(), "}".into()),
        };
        if !std::mem::replace(&mut self.has_begun, true) {
            out.extend(opening.as_bytes());
        }
        for value in items {
            if self.format == Format::Xml {
                value.write_xml(item, &mut out);
                continue;
            }
            match std::mem::replace(&mut self.has_items, true) {
                true => out.push(b','),
                false => out.extend(format!(r#""{item}":["#).as_bytes()),
            }
            value.write_json(&mut out);
        }
        if is_last {
            out.extend(self.has_items.then_some(b']'));
            out.extend(closing.as_bytes());
        }
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fields;
    use crate::rest::Document;

    #[test]
    fn however_it_falls_into_pages_a_list_is_the_same_document() {
        for format in [Format::Json, Format::Xml] {
            for sizes in [&[0][..], &[0, 0], &[2], &[0, 2, 0, 1], &[1, 0]] {
                let page = |size| vec![fields! { "id": 1 }; size];
                let mut listing = Listing::named(format, "apps", "app");
                let written = (1..)
                    .zip(sizes)
                    .flat_map(|(number, &size)| listing.write(&page(size), number == sizes.len()));
                let whole = fields! { "app": Value::List(page(sizes.iter().sum())) };
                assert_eq!(Vec::from_iter(written), Document::named("apps", whole).write(format));
            }
        }
    }
}
