//! The names and dates in a certificate.

use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use x509_parser::extensions::GeneralName;
use x509_parser::time::ASN1Time;

/// What an administrator needs to know about one certificate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CertificateSummary {
    pub subject: String,
    pub issuer: String,
    /// The subject's first CN.
    pub common_name: Option<String>,
    /// The host names among the subject alternative names.
    pub dns_names: Vec<String>,
    pub addresses: Vec<IpAddr>,
    pub not_before: SystemTime,
    pub not_after: SystemTime,
    /// Java accepts a server with a certificate of version 1, but our own clients need version 3.
    pub version: u32,
}

impl CertificateSummary {
    /// Returns `None` if the bytes are not a certificate.
    pub fn of(der: &[u8]) -> Option<Self> {
        let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
        let mut dns_names = Vec::new();
        let mut addresses = Vec::new();
        let alternatives = certificate.subject_alternative_name().ok()?;
        for name in alternatives.iter().flat_map(|extension| &extension.value.general_names) {
            match *name {
                GeneralName::DNSName(name) => dns_names.push(name.to_owned()),
                GeneralName::IPAddress(octets) => addresses.extend(address(octets)),
                _ => {}
            }
        }
        let common_name = certificate.subject().iter_common_name().next();
        Some(CertificateSummary {
            subject: certificate.subject().to_string(),
            issuer: certificate.issuer().to_string(),
            common_name: common_name.and_then(|name| name.as_str().ok()).map(str::to_owned),
            dns_names,
            addresses,
            not_before: system_time(certificate.validity().not_before),
            not_after: system_time(certificate.validity().not_after),
            version: certificate.version().0.saturating_add(1),
        })
    }

    pub fn is_valid_at(&self, time: SystemTime) -> bool {
        (self.not_before..=self.not_after).contains(&time)
    }

    /// Whether the certificate is for this host name or address. As in Java, the common name counts
    /// if there is no alternative host name.
    pub fn is_for_host(&self, host: &str) -> bool {
        if let Ok(address) = host.parse::<IpAddr>() {
            return self.addresses.contains(&address);
        }
        let names = match self.dns_names.is_empty() {
            true => self.common_name.as_slice(),
            false => &self.dns_names,
        };
        names.iter().any(|pattern| matches_host(pattern, host.trim_end_matches('.')))
    }
}

/// A wildcard stands for the whole first label, and needs two labels after it.
fn matches_host(pattern: &str, host: &str) -> bool {
    match pattern.strip_prefix("*.").zip(host.split_once('.')) {
        Some((domain, (_, rest))) => domain.contains('.') && domain.eq_ignore_ascii_case(rest),
        None => pattern.eq_ignore_ascii_case(host),
    }
}

fn address(octets: &[u8]) -> Option<IpAddr> {
    let version_4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
    version_4.or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from)).ok()
}

fn system_time(time: ASN1Time) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(time.timestamp().try_into().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::matches_host;

    #[test]
    fn a_wildcard_stands_for_one_label() {
        assert!(matches_host("*.example.com", "Node1.EXAMPLE.com"));
        assert!(!matches_host("*.example.com", "a.b.example.com"));
        assert!(!matches_host("*.example.com", "example.com"));
        assert!(!matches_host("*.com", "example.com"));
        assert!(!matches_host("*", "localhost"));
    }
}
