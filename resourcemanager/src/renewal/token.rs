//! The tokens that the ResourceManager renews, and how they are picked from a job's credentials.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use spinnery_conf::file_systems::RenewalSettings;
use spinnery_filesystems::tokens::{HDFS_KIND, KMS_KIND, TokenIdentifier, parse_tokens_conf};
use spinnery_protocol::security::{Credentials, RmDelegationToken};
use spinnery_protocol::wire;
use spinnery_records::{ApplicationId, Timestamp};

use super::host::RenewalHost;

/// The most tokens that are renewed for one application.
const MAX_TOKENS: usize = 256;

/// The parts of a submission that concern its tokens.
#[derive(Clone)]
pub struct ApplicationTokens {
    pub id: ApplicationId,
    /// The submitter's short name.
    pub user: String,
    /// The token file in the ApplicationMaster's launch context.
    pub credentials: Vec<u8>,
    /// That context's settings for renewal, which may be empty.
    pub tokens_conf: Vec<u8>,
    pub cancel_when_complete: bool,
}

/// Who has issued a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Issuer {
    Hdfs,
    Kms,
    ResourceManager,
}

/// A delegation token that the ResourceManager can renew. It prints without its password.
///
/// Applications share a token only if the password is equal too. A NameNode cancels a token without
/// checking its password, so knowing an identifier must not make a job one of the token's users.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct ManagedToken {
    pub issuer: Issuer,
    pub service: String,
    pub identifier: Vec<u8>,
    pub password: Vec<u8>,
    pub owner: String,
    pub sequence_number: i64,
    pub issued_at: Timestamp,
    /// The time beyond which it cannot be renewed.
    pub max_date: Timestamp,
}

/// A token as applications share it.
pub type Token = Arc<ManagedToken>;

/// The keys of a job's `tokens_conf`.
pub type JobSettings = Arc<BTreeMap<String, String>>;

/// What the renewer takes from a submission.
#[derive(Default)]
pub struct JobTokens {
    pub managed: BTreeSet<Token>,
    /// Whether the job has any token of HDFS, even one that must not be renewed.
    pub has_hdfs_token: bool,
    pub settings: JobSettings,
}

impl JobTokens {
    /// An error is the application's diagnostics.
    pub fn read(
        application: &ApplicationTokens,
        max_tokens_conf_bytes: usize,
        host: &dyn RenewalHost,
    ) -> Result<Self, String> {
        let size = application.tokens_conf.len();
        if size > max_tokens_conf_bytes {
            let key = RenewalSettings::MAX_TOKENS_CONF_KEY;
            return Err(format!(
                "Exceed {key} = {max_tokens_conf_bytes} bytes, current conf size = {size} bytes."
            ));
        }
        let unreadable = |error: &dyn fmt::Display| format!("Failed to renew token: {error}");
        let settings =
            parse_tokens_conf(&application.tokens_conf).map_err(|error| unreadable(&error))?;
        let credentials =
            Credentials::parse(&application.credentials).map_err(|error| unreadable(&error))?;
        let mut managed = BTreeSet::new();
        for token in credentials.tokens.values() {
            if token.kind() != RmDelegationToken::KIND || host.is_own_token(token) {
                managed.extend(ManagedToken::of(token).map_err(|error| unreadable(&error))?);
            }
        }
        if managed.len() > MAX_TOKENS {
            return Err(unreadable(&format!("an application may have at most {MAX_TOKENS}")));
        }
        Ok(JobTokens {
            managed,
            has_hdfs_token: credentials.tokens.values().any(|token| token.kind() == HDFS_KIND),
            settings: Arc::new(settings.into_iter().collect()),
        })
    }
}

impl ManagedToken {
    /// Returns `None` for a token of another kind, and for one whose empty renewer asks that it be
    /// left alone.
    pub fn of(token: &wire::Token) -> Result<Option<Token>, String> {
        let (issuer, identifier) = match token.kind() {
            HDFS_KIND => (Issuer::Hdfs, TokenIdentifier::parse(token.identifier())),
            KMS_KIND => (Issuer::Kms, TokenIdentifier::parse(token.identifier())),
            RmDelegationToken::KIND => (Issuer::ResourceManager, own_identifier(token)),
            _ => return Ok(None),
        };
        let identifier =
            identifier.ok_or_else(|| format!("the identifier of a {} is damaged", token.kind()))?;
        if identifier.renewer.is_empty() {
            return Ok(None);
        }
        Ok(Some(Arc::new(ManagedToken {
            issuer,
            service: token.service().to_owned(),
            identifier: token.identifier().to_vec(),
            password: token.password().to_vec(),
            owner: identifier.owner,
            sequence_number: identifier.sequence_number,
            issued_at: Timestamp::from_i64(identifier.issued_ms),
            max_date: Timestamp::from_i64(identifier.max_date_ms),
        })))
    }

    pub fn to_wire(&self) -> wire::Token {
        wire::Token {
            identifier: Some(self.identifier.clone()),
            password: Some(self.password.clone()),
            kind: Some(self.kind().to_owned()),
            service: Some(self.service.clone()),
            ..Default::default()
        }
    }

    /// When to fetch its successor. A token that lives less than twice the margin is replaced
    /// halfway, because otherwise its successor would be due for replacement at once.
    pub fn replacement_date(&self, margin: Duration) -> Timestamp {
        let lifetime = self.lifetime();
        self.issued_at + (lifetime - margin.min(lifetime / 2))
    }

    pub fn lifetime(&self) -> Duration {
        self.max_date.since(self.issued_at)
    }

    fn kind(&self) -> &'static str {
        match self.issuer {
            Issuer::Hdfs => HDFS_KIND,
            Issuer::Kms => KMS_KIND,
            Issuer::ResourceManager => RmDelegationToken::KIND,
        }
    }
}

/// It begins as Hadoop's `Token.toString` does. The job has chosen both names, so they are cut
/// short and escaped.
impl fmt::Display for ManagedToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Kind: {}, Service: {:.200}, Ident: (owner={:.200}, sequenceNumber={})",
            self.kind(),
            self.service.escape_debug().to_string(),
            self.owner.escape_debug().to_string(),
            self.sequence_number
        )
    }
}

fn own_identifier(token: &wire::Token) -> Option<TokenIdentifier> {
    let (identifier, _) = RmDelegationToken::parse(token.identifier()).ok()?;
    Some(TokenIdentifier {
        owner: identifier.owner,
        renewer: identifier.renewer,
        real_user: identifier.real_user,
        issued_ms: identifier.issued_at.as_i64(),
        max_date_ms: identifier.max_date.as_i64(),
        sequence_number: identifier.sequence_number.into(),
    })
}
