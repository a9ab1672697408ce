//! Turns Java's stores into the PEM that zookeeper-client takes.

use std::error::Error;

use spinnery_conf::recovery::ZooKeeperTls;
use zookeeper_client::TlsOptions;

/// Blocking.
pub fn options(stores: &ZooKeeperTls) -> Result<TlsOptions, Box<dyn Error>> {
    // zookeeper-client uses the process's default provider, and panics if rustls has two to choose
    // from. This fails only if there is a default already.
    let _ = spinnery_tls::provider().install_default();
    let options = TlsOptions::new().with_pem_ca(&stores.truststore.trusted_as_pem()?)?;
    let Some(keystore) = &stores.keystore else { return Ok(options) };
    let identity = keystore.identity_as_pem()?;
    Ok(options.with_pem_identity(&identity.chain, identity.key.expose())?)
}
