//! How callers of the web ports authenticate.

use crate::Reader;
use crate::keys::keys;

keys! {
    "Authentication on the web ports", read by "both daemons";
}

/// How callers of the web ports authenticate.
#[derive(Clone, Debug, Default)]
pub struct WebAuthenticationSettings {}

impl WebAuthenticationSettings {
    pub(crate) fn read(_reader: &mut Reader) -> Self {
        WebAuthenticationSettings {}
    }
}
