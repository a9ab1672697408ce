//! One connection to an LDAP server, on which every operation has a timeout.

use std::time::Duration;

use ldap3::asn1::StructureTag;
use ldap3::{LdapConn, LdapConnSettings, LdapError, ResultEntry, Scope, SearchOptions};
use percent_encoding::percent_decode_str;
use spinnery_conf::users::{BindUser, LdapServer, LdapSettings};

/// The most entries that one search may return. Windows allows a user about 1,000 groups.
pub const MAX_ENTRIES: usize = 10_000;

const INVALID_CREDENTIALS: u32 = 49;
const NO_SUCH_OBJECT: u32 = 32;

/// Why one attempt at a lookup failed.
#[derive(Debug, thiserror::Error)]
pub enum LdapFailure {
    #[error("the server refused the bind user {0:?}; check the name and the password")]
    BindRefused(String),
    #[error("the base {0:?} does not exist, or the bind user may not see it")]
    NoBase(String),
    #[error("the filter {0:?} is not valid; check the search.filter keys")]
    InvalidFilter(String),
    #[error("the entry {entry:?} lacks the attribute {attribute}")]
    MissingAttribute { entry: String, attribute: String },
    #[error("more than {MAX_ENTRIES} entries match; narrow the filters")]
    TooManyEntries,
    #[error("the server sent a malformed reply")]
    MalformedReply,
    #[error("the server did not answer in time")]
    Timeout,
    #[error("{0}")]
    Other(String),
}

impl From<LdapError> for LdapFailure {
    fn from(error: LdapError) -> Self {
        match error {
            LdapError::Timeout { .. } => LdapFailure::Timeout,
            LdapError::Io { source } => LdapFailure::Other(spinnery_tls::explain(&source)),
            other => LdapFailure::Other(other.to_string().escape_debug().to_string()),
        }
    }
}

/// An entry that a search found.
pub struct Entry {
    /// The distinguished name.
    pub name: String,
    attributes: Vec<Attribute>,
}

struct Attribute {
    name: String,
    values: Vec<String>,
}

impl Entry {
    pub fn values(&self, attribute: &str) -> &[String] {
        let found = self.attributes.iter().find(|each| each.name.eq_ignore_ascii_case(attribute));
        found.map_or(&[], |found| &found.values)
    }

    pub fn first(&self, attribute: &str) -> Result<&str, LdapFailure> {
        let missing = || LdapFailure::MissingAttribute {
            entry: self.name.clone(),
            attribute: attribute.into(),
        };
        self.values(attribute).first().map(String::as_str).ok_or_else(missing)
    }

    /// ldap3's own `SearchEntry::construct` panics on a malformed entry.
    fn parse(entry: ResultEntry) -> Option<Self> {
        let pair =
            |tag: StructureTag| <[StructureTag; 2]>::try_from(tag.expect_constructed()?).ok();
        let text = |tag: StructureTag| String::from_utf8(tag.expect_primitive()?).ok();
        let attribute = |tag: StructureTag| {
            let [name, values] = pair(tag)?;
            let values = values.expect_constructed()?.into_iter().filter_map(text).collect();
            Some(Attribute { name: text(name)?, values })
        };
        let [name, attributes] = pair(entry.0)?;
        let attributes = attributes.expect_constructed()?.into_iter().map(attribute);
        Some(Entry { name: text(name)?, attributes: attributes.collect::<Option<_>>()? })
    }
}

/// A connection to one server.
pub struct Connection {
    ldap: LdapConn,
    /// The entry that bases are relative to.
    root: String,
    read_timeout: Duration,
    search_time_limit_s: i32,
}

impl Connection {
    pub fn open(settings: &LdapSettings, server: &LdapServer) -> Result<Self, LdapFailure> {
        let mut options = LdapConnSettings::new().set_conn_timeout(settings.connect_timeout);
        if let Some(tls) = &settings.tls {
            options = options.set_config(tls.config());
        }
        let seconds = settings.search_time_limit.as_millis().div_ceil(1000);
        Ok(Connection {
            ldap: LdapConn::with_settings(options, &server.url)?,
            root: percent_decode_str(&server.root).decode_utf8_lossy().into_owned(),
            read_timeout: settings.read_timeout,
            search_time_limit_s: seconds.try_into().unwrap_or(i32::MAX),
        })
    }

    pub fn bind(&mut self, user: &BindUser) -> Result<(), LdapFailure> {
        let ldap = self.ldap.with_timeout(self.read_timeout);
        let result = ldap.simple_bind(&user.name, user.password.expose())?;
        if result.rc == INVALID_CREDENTIALS {
            return Err(LdapFailure::BindRefused(user.name.clone()));
        }
        result.success()?;
        Ok(())
    }

    /// Searches the whole subtree. As in Hadoop, referrals to other servers are not followed.
    pub fn search(
        &mut self,
        base: &str,
        filter: &str,
        attributes: &[&str],
    ) -> Result<Vec<Entry>, LdapFailure> {
        if ldap3::parse_filter(filter).is_err() {
            return Err(LdapFailure::InvalidFilter(filter.to_owned()));
        }
        let separator = if base.is_empty() || self.root.is_empty() { "" } else { "," };
        let base = format!("{base}{separator}{}", self.root);
        let options = SearchOptions::new().timelimit(self.search_time_limit_s);
        let ldap = self.ldap.with_timeout(self.read_timeout).with_search_options(options);
        let mut stream = ldap.streaming_search(&base, Scope::Subtree, filter, attributes)?;
        let mut entries = Vec::new();
        for _ in 0..=MAX_ENTRIES {
            let Some(found) = stream.next()? else {
                let result = stream.result();
                if result.rc == NO_SUCH_OBJECT {
                    return Err(LdapFailure::NoBase(base));
                }
                result.non_error()?;
                return Ok(entries);
            };
            if !found.is_ref() && !found.is_intermediate() {
                entries.push(Entry::parse(found).ok_or(LdapFailure::MalformedReply)?);
            }
        }
        Err(LdapFailure::TooManyEntries)
    }

    pub fn close(mut self) {
        // The answer is known already, and the socket closes in any case.
        let _ = self.ldap.with_timeout(self.read_timeout).unbind();
    }
}
