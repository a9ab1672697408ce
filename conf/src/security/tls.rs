//! The keystores and truststores of ssl-server.xml and ssl-client.xml.

use crate::Reader;
use crate::keys::keys;

keys! {
    "TLS", read by "both daemons";
}

/// The keystores and truststores of ssl-server.xml and ssl-client.xml.
#[derive(Clone, Debug, Default)]
pub struct TlsSettings {}

impl TlsSettings {
    pub(crate) fn read(_reader: &mut Reader) -> Self {
        TlsSettings {}
    }
}
