//! The fuzz targets `delegation-tokens` and `tokens-conf`: what a submitter says about the tokens
//! of a job.

use spinnery_filesystems::tokens::{TokenIdentifier, parse_tokens_conf};
use spinnery_protocol::security::{MasterKey, RmDelegationToken};
use spinnery_records::Timestamp;

/// The input as the identifier of a ResourceManager's token, and of a NameNode's or a KMS's.
pub fn identifiers(input: &[u8]) -> bool {
    let own = RmDelegationToken::parse(input).inspect(|(token, key_id)| {
        let signed = token.sign(&MasterKey::new(*key_id, b"secret"));
        let again = RmDelegationToken::parse(signed.identifier());
        assert_eq!(again, Ok((token.clone(), *key_id)), "we read what we write");
    });
    own.is_ok() | TokenIdentifier::parse(input).is_some()
}

pub fn identifier_samples() -> Vec<Vec<u8>> {
    let own = RmDelegationToken {
        owner: "alice".into(),
        renewer: "yarn".into(),
        real_user: "oozie/host@EXAMPLE.COM".into(),
        issued_at: Timestamp(1),
        max_date: Timestamp(2),
        sequence_number: 3,
    };
    let own = own.sign(&MasterKey::new(1, b"secret"));
    let hdfs = b"\0\x05alice\x04yarn\0\x8a\x01\xa2\xd7\0\0\x01\x8a\x01\xa2\xd7\0\0\x02\x8f\x80\x02";
    vec![own.identifier().to_vec(), hdfs.to_vec()]
}

pub fn tokens_conf(input: &[u8]) -> bool {
    let Ok(pairs) = parse_tokens_conf(input) else { return false };
    let bytes: usize = pairs.iter().map(|(key, value)| 1 + key.len() + value.len()).sum();
    assert!(bytes <= input.len(), "the settings are larger than their encoding");
    !pairs.is_empty()
}

pub fn tokens_conf_samples() -> Vec<Vec<u8>> {
    let without_sources = b"\x01\x10dfs.nameservices\x03ns1\xff\xff\xff\xff";
    let with_a_source = b"\x01\x01k\x01v\0\0\0\x01\0\0\0\x02\x1f\x8b";
    vec![without_sources.to_vec(), with_a_source.to_vec()]
}
