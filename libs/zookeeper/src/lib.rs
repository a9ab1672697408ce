//! Sets up ZooKeeper's client with a site's logins and TLS.

mod kerberos;
#[cfg(feature = "tls")]
mod tls;

use spinnery_conf::recovery::{ZooKeeperSasl, ZooKeeperSettings};
use zookeeper_client::{Client, Connector, Error, SaslOptions};

/// Opens a session. `configure` sets the timeouts. The stores are read, and a Kerberos login is
/// made, on a blocking thread.
pub async fn connect(
    settings: &ZooKeeperSettings,
    configure: impl FnOnce(Connector) -> Connector,
) -> Result<Client, Error> {
    let owned = settings.clone();
    let built = tokio::task::spawn_blocking(move || build(&owned)).await;
    let connector =
        built.unwrap_or_else(|error| Err(error.to_string())).map_err(Error::UnexpectedError)?;
    let connector = configure(connector);
    let outcome = match settings.tls {
        // `connect` would ignore the stores, and send everything in the clear.
        #[cfg(feature = "tls")]
        Some(_) => connector.secure_connect(&settings.quorum).await,
        _ => connector.connect(&settings.quorum).await,
    };
    match outcome {
        // The client retries a failed login until its timeout, and then reports only that.
        Err(Error::Timeout) => Err(match kerberos::take_failure() {
            Some(cause) => Error::UnexpectedError(cause),
            None if settings.tls.is_some() => Error::UnexpectedError(
                "timeout; if the servers are up, check that the port is their secureClientPort, and \
                 that each side's truststore has the other's issuer"
                    .into(),
            ),
            None => Error::Timeout,
        }),
        outcome => outcome,
    }
}

fn build(settings: &ZooKeeperSettings) -> Result<Connector, String> {
    let mut connector = Client::connector();
    for (scheme, secret) in &settings.logins {
        connector = connector.with_auth(scheme, secret.as_bytes());
    }
    match &settings.sasl {
        None => {}
        Some(ZooKeeperSasl::DigestMd5 { user, password }) => {
            let options = SaslOptions::digest_md5(user.clone(), password.expose().to_owned());
            connector = connector.with_sasl(options);
        }
        Some(ZooKeeperSasl::Kerberos(login)) => {
            kerberos::log_in(login).map_err(|error| error.to_string())?;
            connector = connector.with_sasl(SaslOptions::gssapi());
        }
    }
    match &settings.tls {
        None => Ok(connector),
        #[cfg(feature = "tls")]
        Some(stores) => {
            Ok(connector.with_tls(tls::options(stores).map_err(|error| error.to_string())?))
        }
        #[cfg(not(feature = "tls"))]
        Some(_) => Err("this build has no TLS to ZooKeeper".into()),
    }
}
