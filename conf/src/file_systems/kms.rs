//! Hadoop's key management server (KMS), which holds the keys of encryption zones.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use spinnery_tls::ClientTrust;

use super::{IGNORES_NAME_NODES_PROVIDER, KEY_PROVIDER, KMS_TIMEOUT, OLD_KEY_PROVIDER};
use crate::Reader;
use crate::security::tls::TlsSettings;
use crate::security::uses_kerberos;
use crate::values::Address;

/// The settings of the KMS client.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KmsSettings {
    /// The site's key provider, which need not be a KMS.
    pub provider: Option<String>,
    /// Whether `provider` applies even if the NameNode names another.
    pub ignores_name_nodes_provider: bool,
    /// How long one KMS host may take to answer. Never zero.
    pub timeout: Duration,
    /// Whom to trust over HTTPS, or why the truststore cannot be read. Absent at a site that has
    /// neither Kerberos nor a KMS over HTTPS.
    trust: Option<Result<ClientTrust, String>>,
}

impl KmsSettings {
    /// The key of `provider`, for messages.
    pub const PROVIDER_KEY: &str = KEY_PROVIDER.name;
    /// The key of `timeout`, for messages.
    pub const TIMEOUT_KEY: &str = KMS_TIMEOUT.name;

    /// Whom to trust over HTTPS.
    pub fn trust(&self) -> Result<ClientTrust, String> {
        self.trust.clone().unwrap_or_else(|| Ok(ClientTrust::default()))
    }

    pub(super) fn read(reader: &mut Reader) -> Self {
        let providers = [reader.get(&KEY_PROVIDER), reader.get(&OLD_KEY_PROVIDER)];
        let provider = providers.into_iter().find(|provider| !provider.is_empty());
        let url = provider.as_deref().and_then(KmsUrl::parse);
        if provider.is_some() && url.is_none() {
            let message = "is not a KMS such as kms://https@host:9600/kms, so containers' files \
                           and logs cannot be in an encryption zone";
            reader.warn(KEY_PROVIDER.name, message);
        }
        let uses_https = url.is_some_and(|url| url.uses_https);
        // Under Kerberos, a NameNode or a job's token may name a KMS that the site does not.
        let trust = (uses_https || uses_kerberos(reader)).then(|| {
            TlsSettings::of(reader.site()).client_trust().map_err(|error| error.to_string())
        });
        if uses_https && let Some(Err(why)) = &trust {
            reader.warn(KEY_PROVIDER.name, format!("cannot be called: {why}"));
        }
        KmsSettings {
            provider,
            trust,
            ignores_name_nodes_provider: reader.get(&IGNORES_NAME_NODES_PROVIDER),
            timeout: match reader.get(&KMS_TIMEOUT) {
                Duration::ZERO => Duration::from_mins(1),
                timeout => timeout,
            },
        }
    }
}

/// A key provider such as `kms://https@host1;host2:9600/kms`, whose hosts are equivalent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KmsUrl {
    /// The whole URL without a fragment, which is also the service of its tokens.
    pub text: String,
    pub uses_https: bool,
    /// There is at least one.
    pub hosts: Vec<String>,
    pub port: u16,
    /// Empty, or a path that starts with a slash and does not end with one.
    pub path: String,
}

impl KmsUrl {
    pub const PREFIX: &str = "kms://";
    const MAX_HOSTS: usize = 32;
    const MAX_BYTES: usize = 4096;

    /// Returns `None` for any other kind of URL. A job's token can supply the text, so the path
    /// may hold nothing that would change the meaning of a request.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.split('#').next()?;
        let (protocol, rest) = text.strip_prefix(Self::PREFIX)?.split_once('@')?;
        let (uses_https, default_port) = match protocol {
            "http" => (false, 80),
            "https" => (true, 443),
            _ => return None,
        };
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (hosts, port) = match authority.split_once(':') {
            Some((hosts, port)) => (hosts, port.parse().ok()?),
            None => (authority, default_port),
        };
        let hosts = hosts.split(';').map(|host| Address::host_in(host).map(str::to_owned));
        let hosts: Vec<_> = hosts.collect::<Option<_>>()?;
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte);
        if hosts.len() > Self::MAX_HOSTS || text.len() > Self::MAX_BYTES {
            return None;
        }
        path.bytes().all(is_plain).then(|| KmsUrl {
            text: text.to_owned(),
            uses_https,
            hosts,
            port,
            path: path.trim_end_matches('/').to_owned(),
        })
    }

    /// Whether it is that provider, or has only some of that provider's hosts.
    pub fn is_part_of(&self, provider: &str) -> bool {
        let Some(whole) = KmsUrl::parse(provider) else { return false };
        let is_among =
            |host: &String| whole.hosts.iter().any(|each| each.eq_ignore_ascii_case(host));
        (self.uses_https, self.port, &self.path) == (whole.uses_https, whole.port, &whole.path)
            && self.hosts.iter().all(is_among)
    }

    /// The provider that has only this one of the hosts.
    pub fn text_for(&self, host: &str) -> String {
        let protocol = if self.uses_https { "https" } else { "http" };
        format!("{}{protocol}@{host}:{}{}", Self::PREFIX, self.port, self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_provider_may_have_several_hosts() {
        let url = KmsUrl::parse("kms://https@a;b.example:9600/kms/#name").unwrap();
        assert_eq!(url.text, "kms://https@a;b.example:9600/kms/");
        assert_eq!(url.hosts, ["a", "b.example"]);
        assert_eq!(url.text_for("a"), "kms://https@a:9600/kms");
        assert_eq!(KmsUrl::parse("kms://http@a").unwrap().port, 80);
    }

    #[test]
    fn nothing_that_would_change_a_request_is_accepted() {
        for rest in
            ["ftp@a/kms", "http@/kms", "http@a;/kms", "http@a:x", "http@a/k?op=", "http@a/k k"]
        {
            assert_eq!(KmsUrl::parse(&format!("kms://{rest}")), None, "{rest}");
        }
        assert_eq!(KmsUrl::parse("jceks://file/keys"), None);
    }
}
