//! A keystore and a truststore for `localhost`, made by Java's `keytool` as a site's would be.

use std::path::Path;

use anyhow::Result;
use spinnery_testbed::set_mode;

use crate::java::CHEAP_JVM;
use crate::tools::{Tool, output_of};

pub const KEYSTORE: &str = "keystore.jks";
const TRUSTSTORE: &str = "truststore.jks";
/// The server's certificate, for clients that are not Java's.
const CERTIFICATE: &str = "certificate.pem";
const PASSWORD: &str = "store-password";

/// Writes both stores and the certificate into `directory`.
pub fn create(directory: &Path) -> Result<()> {
    let keytool = |store: &str, arguments: &[&str]| -> Result<()> {
        let mut command = Tool::KEYTOOL.command()?;
        command.current_dir(directory).args(CHEAP_JVM.map(|option| format!("-J{option}")));
        command.args(arguments).args(["-alias", "localhost", "-keystore", store]);
        output_of(command.args(["-storetype", "jks", "-storepass", PASSWORD])).map(drop)
    };
    let key = ["-genkeypair", "-keyalg", "RSA", "-keysize", "2048", "-keypass", PASSWORD];
    let names = ["-dname", "CN=localhost", "-ext", "san=dns:localhost,ip:127.0.0.1"];
    keytool(KEYSTORE, &[key.as_slice(), &names].concat())?;
    keytool(KEYSTORE, &["-exportcert", "-rfc", "-file", CERTIFICATE])?;
    keytool(TRUSTSTORE, &["-importcert", "-noprompt", "-file", CERTIFICATE])?;
    set_mode(&directory.join(KEYSTORE), 0o600);
    Ok(())
}

/// The keys of ssl-server.xml or ssl-client.xml, as `side` says, for the stores in `directory`.
pub fn settings(side: &str, directory: &Path) -> Vec<(String, String)> {
    let location = |store| directory.join(store).display().to_string();
    let mut keys = vec![
        ("truststore.location", location(TRUSTSTORE)),
        ("truststore.password", PASSWORD.to_owned()),
    ];
    if side == "server" {
        keys.push(("keystore.location", location(KEYSTORE)));
        keys.push(("keystore.password", PASSWORD.to_owned()));
        keys.push(("keystore.keypassword", PASSWORD.to_owned()));
    }
    keys.into_iter().map(|(key, value)| (format!("ssl.{side}.{key}"), value)).collect()
}
