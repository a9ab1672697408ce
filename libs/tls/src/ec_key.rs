//! Completes an elliptic-curve key that Java wrote.
//!
//! Java leaves out the public key, which is optional in PKCS#8, and `ring` refuses such a key. The
//! certificate has it, and `ring` then checks that the two belong together.

use x509_parser::der_parser::asn1_rs::{
    Any, Class, FromDer, Header, Length, OctetString, Sequence, Tag, ToDer,
};
use x509_parser::oid_registry::OID_KEY_TYPE_EC_PUBLIC_KEY;
use x509_parser::x509::SubjectPublicKeyInfo;

/// The key in PKCS#8, with this public key. Returns `None` for any other kind of key.
pub(crate) fn with_public_key(key: &[u8], public: &SubjectPublicKeyInfo) -> Option<Vec<u8>> {
    if public.algorithm.algorithm != OID_KEY_TYPE_EC_PUBLIC_KEY {
        return None;
    }
    let (_, info) = Sequence::from_der(key).ok()?;
    let (version_and_algorithm, rest) = split_two_values(&info.content)?;
    let (_, inner) = <&[u8]>::from_der(rest).ok()?;
    let (_, inner) = Sequence::from_der(inner).ok()?;
    let (version_and_secret, _) = split_two_values(&inner.content)?;

    // A bit string starts with the number of its unused bits.
    let bits = [&[0], &*public.subject_public_key.data].concat();
    let bits = Any::from_tag_and_data(Tag::BitString, &bits).to_der_vec().ok()?;
    let header = Header::new(Class::ContextSpecific, true, Tag(1), Length::Definite(bits.len()));
    let inner = sequence(version_and_secret, &Any::new(header, &bits).to_der_vec().ok()?)?;
    sequence(version_and_algorithm, &OctetString::new(&inner).to_der_vec().ok()?)
}

/// The first two values in DER, and what follows them.
fn split_two_values(der: &[u8]) -> Option<(&[u8], &[u8])> {
    let (rest, _) = Any::from_der(der).ok()?;
    let (rest, _) = Any::from_der(rest).ok()?;
    Some(der.split_at(der.len() - rest.len()))
}

fn sequence(start: &[u8], end: &[u8]) -> Option<Vec<u8>> {
    Sequence::new([start, end].concat().into()).to_der_vec().ok()
}
