//! The secrets that a cluster makes once and keeps for good. Each is stored before it is used.

use std::io;
use std::sync::Arc;

use spinnery_tls::CertificateAuthority;

use crate::keys::ClientTokenSecret;
use crate::store::StoreHandle;

/// The secret of client-to-AM tokens.
pub async fn client_token_secret(
    stored: Option<ClientTokenSecret>,
    store: Option<&StoreHandle>,
) -> io::Result<ClientTokenSecret> {
    if let Some(secret) = stored {
        return Ok(secret);
    }
    let secret = ClientTokenSecret::generate();
    if let Some(store) = store {
        store.save_client_token_secret(secret.clone()).await?;
    }
    Ok(secret)
}

/// The authority that certifies ApplicationMasters to the web proxy.
pub async fn certificate_authority(
    stored: Option<CertificateAuthority>,
    store: Option<&StoreHandle>,
) -> io::Result<Arc<CertificateAuthority>> {
    if let Some(authority) = stored {
        return Ok(Arc::new(authority));
    }
    let authority = Arc::new(CertificateAuthority::generate().map_err(io::Error::other)?);
    if let Some(store) = store {
        store.save_certificate_authority(Arc::clone(&authority)).await?;
    }
    Ok(authority)
}
