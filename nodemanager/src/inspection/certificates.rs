//! Checks the keystores and truststores that this host's daemons would use. Everything here
//! blocks.

use std::time::{Duration, SystemTime};

use spinnery_conf::Daemon;
use spinnery_conf::node::{NodeManagerSettings, ServiceSettings, ShuffleSettings};
use spinnery_tls::CertificateSummary;

use super::{Finding, check_private};
use crate::os;

const POLICY_KEY: &str = "yarn.http.policy";
const KEYSTORE_KEY: &str = "ssl.server.keystore.location";
const TRUSTSTORE_KEY: &str = "ssl.client.truststore.location";
/// How long before a certificate expires that is warned of.
const NOTICE: Duration = Duration::from_hours(30 * 24);
const RENEW: &str = "replace it in the keystore; the daemons load a changed keystore by themselves";

pub fn inspect(settings: &NodeManagerSettings) -> Vec<Finding> {
    let tls = &settings.tls;
    let mut servers = Vec::new();
    if settings.security.uses_https {
        servers.push((POLICY_KEY, &Daemon::ALL[..], tls.server()));
    }
    let is_encrypted_shuffle = |service: &ServiceSettings| match service {
        ServiceSettings::Shuffle(shuffle) => shuffle.uses_tls,
        ServiceSettings::Java(_) => false,
    };
    if settings.services.values().any(is_encrypted_shuffle) {
        servers.push((ShuffleSettings::TLS_KEY, &[Daemon::NodeManager], tls.shuffle_server()));
    }
    let mut findings = Vec::new();
    let mut chain = Vec::new();
    for (key, daemons, server) in servers {
        match server {
            // Both ports have the same keystore.
            Ok(server) => chain = server.chain(),
            Err(error) => findings.push(
                Finding::new("tls", Some(key), error.to_string())
                    .fatal_for(daemons, "correct ssl-server.xml, or the store that it names"),
            ),
        }
    }
    let now = SystemTime::now();
    findings.extend(chain.iter().map(|certificate| validity(certificate, now)));
    if let Some(own) = chain.first() {
        findings.extend(fitness(own, &os::host::node_name(settings)));
        let keystore = tls.server_options().ok().map(|options| options.keystore.store.path);
        findings.extend(keystore.and_then(|path| check_private("tls", KEYSTORE_KEY, &path)));
    }
    if settings.security.uses_https {
        findings.extend(client(settings, now));
    }
    findings
}

fn validity(certificate: &CertificateSummary, now: SystemTime) -> Finding {
    let finding = |verb: &str, time| {
        let time = jiff::Timestamp::try_from(time).unwrap_or(jiff::Timestamp::MAX);
        let found = format!("the certificate {} {verb} {time}", certificate.subject);
        Finding::new("tls", Some(KEYSTORE_KEY), found)
    };
    if now < certificate.not_before {
        finding("is not valid before", certificate.not_before).error("check this host's clock")
    } else if certificate.not_after < now {
        finding("expired at", certificate.not_after).error(RENEW)
    } else if certificate.not_after < now + NOTICE {
        finding("expires at", certificate.not_after).warning(RENEW)
    } else {
        finding("is valid until", certificate.not_after)
    }
}

/// Why clients would refuse the server's own certificate, if they would.
fn fitness(certificate: &CertificateSummary, host: &str) -> Option<Finding> {
    let finding = |what: String| {
        Finding::new(
            "tls",
            Some(KEYSTORE_KEY),
            format!("the certificate {} {what}", certificate.subject),
        )
    };
    let reissue = format!("have one issued with the subject alternative name {host}");
    if !certificate.is_for_host(host) {
        Some(finding(format!("is not for {host}, the name of this node")).error(reissue))
    } else if certificate.version < 3 {
        Some(
            finding("is older than X.509 version 3, which Spinnery's clients need".into())
                .warning(reissue),
        )
    } else {
        None
    }
}

/// The stores of the web proxy and the command line. A NodeManager does not need them.
fn client(settings: &NodeManagerSettings, now: SystemTime) -> Vec<Finding> {
    let finding = |found: String| Finding::new("tls", Some(TRUSTSTORE_KEY), found);
    let client = match settings.tls.client() {
        Ok(client) => client,
        Err(error) => {
            let remedy = "correct ssl-client.xml, or the store that it names";
            return vec![finding(error.to_string()).warning(remedy)];
        }
    };
    let mut findings = Vec::new();
    for certificate in client.chain() {
        let key = Some("ssl.client.keystore.location");
        findings.push(Finding { key, ..validity(&certificate, now) });
    }
    let trusted = client.trusted();
    let lasting =
        trusted.iter().filter(|certificate| certificate.is_valid_at(now + NOTICE)).count();
    if lasting == 0 && !trusted.is_empty() {
        let found = "every certificate that clients trust has expired, or will within 30 days";
        findings.push(finding(found.into()).warning("add the authority's new certificate"));
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Status;

    #[test]
    fn a_certificate_is_warned_of_for_a_month_before_it_expires() {
        let day = |number: u64| SystemTime::UNIX_EPOCH + Duration::from_hours(24 * number);
        let certificate = CertificateSummary {
            subject: "CN=a".into(),
            issuer: "CN=a".into(),
            common_name: Some("a".into()),
            dns_names: Vec::new(),
            addresses: Vec::new(),
            not_before: day(10),
            not_after: day(100),
            version: 3,
        };
        assert_eq!(
            [9, 69, 71, 101].map(|number| validity(&certificate, day(number)).status),
            [Status::Error, Status::Ok, Status::Warning, Status::Error]
        );
        assert!(fitness(&certificate, "a").is_none() && fitness(&certificate, "b").is_some());
    }
}
