//! The delegation tokens with which the node reads and writes files for a job.

use std::collections::{BTreeMap, HashMap};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use spinnery_protocol::security::Credentials;
use spinnery_protocol::wire;
use spinnery_records::ApplicationId;
use tokio::sync::watch;

const HDFS_KIND: &str = "HDFS_DELEGATION_TOKEN";
const KMS_KIND: &str = "kms-dt";

/// A job's tokens for HDFS and the KMS, by alias. The node has no use for its other tokens and its
/// secrets, and so keeps them from its helpers and its disks.
#[derive(Clone, Default, PartialEq)]
pub struct JobTokens(BTreeMap<String, wire::Token>);

impl JobTokens {
    /// The most bytes of tokens that are kept for one application.
    pub const MAX_BYTES: usize = 1 << 20;

    /// Takes the tokens that fit in [`JobTokens::MAX_BYTES`].
    pub fn of(credentials: &Credentials) -> Self {
        let tokens = credentials.tokens.iter();
        JobTokens::within_limit(
            tokens.filter(|(_, token)| [HDFS_KIND, KMS_KIND].contains(&token.kind())),
        )
    }

    /// Of two tokens with one alias, the first counts.
    fn within_limit<'a>(tokens: impl Iterator<Item = (&'a String, &'a wire::Token)>) -> Self {
        // The alias and the four parts each have a length of up to five bytes.
        const OVERHEAD: usize = 25;
        let mut kept = BTreeMap::new();
        let mut room = JobTokens::MAX_BYTES;
        for (alias, token) in tokens {
            let texts = alias.len() + token.kind().len() + token.service().len();
            let bytes = OVERHEAD + texts + token.identifier().len() + token.password().len();
            if bytes <= room && !kept.contains_key(alias) {
                room -= bytes;
                kept.insert(alias.clone(), token.clone());
            }
        }
        JobTokens(kept)
    }

    pub fn without_kms_tokens(mut self) -> Self {
        self.0.retain(|_, token| token.kind() != KMS_KIND);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds tokens, which replace those of the same alias. Returns whether anything has changed.
    pub fn update(&mut self, newer: &JobTokens) -> bool {
        let has_news = newer.0.iter().any(|(alias, token)| self.0.get(alias) != Some(token));
        if has_news {
            *self = JobTokens::within_limit(newer.0.iter().chain(&self.0));
        }
        has_news
    }

    pub fn to_credentials(&self) -> Credentials {
        Credentials { tokens: self.0.clone(), ..Default::default() }
    }
}

/// The serialized form is Hadoop's token file, in base64.
impl Serialize for JobTokens {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(self.to_credentials().to_bytes()))
    }
}

impl<'de> Deserialize<'de> for JobTokens {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
        let bytes = bytes.map_err(|_| Error::custom("the tokens are not in base64"))?;
        Ok(JobTokens::of(&Credentials::parse(&bytes).map_err(Error::custom)?))
    }
}

/// The tokens that the ResourceManager has fetched for applications whose own are missing, or near
/// their maximum lifetime. They serve localization and log uploads, and never reach a container.
///
/// They are sent only when they change, so those of applications that do not run here yet are kept
/// too. They are not stored, since a node that registers is sent them all again.
#[derive(Default)]
pub struct SystemCredentials(watch::Sender<HashMap<ApplicationId, JobTokens>>);

impl SystemCredentials {
    pub fn replace(&self, all: HashMap<ApplicationId, JobTokens>) {
        self.0.send_replace(all);
    }

    pub fn of(&self, application: ApplicationId) -> JobTokens {
        self.0.borrow().get(&application).cloned().unwrap_or_default()
    }

    /// Waits until an application has system credentials other than `known`.
    pub async fn changed(&self, application: ApplicationId, known: &JobTokens) {
        let mut all = self.0.subscribe();
        let _ =
            all.wait_for(|all| all.get(&application).is_some_and(|tokens| tokens != known)).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tokens(entries: &[(&str, &str, usize)]) -> JobTokens {
        let entry = |&(alias, kind, bytes): &(&str, &str, usize)| {
            let token = wire::Token {
                identifier: Some(vec![1]),
                password: Some(vec![2; bytes]),
                kind: Some(kind.to_owned()),
                service: Some(alias.to_owned()),
                ..Default::default()
            };
            (alias.to_owned(), token)
        };
        let secrets = [("key".to_owned(), vec![3])].into();
        JobTokens::of(&Credentials { tokens: entries.iter().map(entry).collect(), secrets })
    }

    #[test]
    fn only_the_tokens_of_file_systems_are_kept() {
        let kept = tokens(&[("a", HDFS_KIND, 1), ("b", KMS_KIND, 1), ("c", "YARN_AM_RM_TOKEN", 1)]);
        let sent: JobTokens = serde_json::from_str(&serde_json::to_string(&kept).unwrap()).unwrap();
        let credentials = sent.to_credentials();
        assert!(credentials.tokens.keys().eq(["a", "b"]) && credentials.secrets.is_empty());
    }

    #[test]
    fn newer_tokens_replace_those_of_their_alias_and_come_first_at_the_limit() {
        let half = JobTokens::MAX_BYTES / 2;
        let mut kept = tokens(&[("a", HDFS_KIND, 1), ("b", KMS_KIND, half)]);
        assert!(kept.update(&tokens(&[("a", HDFS_KIND, 2)])));
        assert!(!kept.update(&tokens(&[("a", HDFS_KIND, 2)])));
        assert!(kept == tokens(&[("a", HDFS_KIND, 2), ("b", KMS_KIND, half)]));
        kept.update(&tokens(&[("c", KMS_KIND, half)]));
        assert!(kept == tokens(&[("a", HDFS_KIND, 2), ("c", KMS_KIND, half)]));
    }
}
