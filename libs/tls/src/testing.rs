//! Stores for tests, which need no `keytool`.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};

use crate::authority::named;
use crate::keystore::jks;
use crate::stores::certificates_as_pem;
use crate::{KeystoreFile, Password, StoreFile};

/// The password of every store here.
pub const PASSWORD: &str = "test-store-password";

/// A key for `localhost` and 127.0.0.1, and the new authority that signed it.
#[derive(Clone, Debug)]
pub struct TestStores {
    pub keystore: KeystoreFile,
    pub truststore: StoreFile,
    /// The authority's certificate as PEM, for `curl --cacert`.
    pub authority_pem: PathBuf,
}

impl TestStores {
    /// Writes the stores into the directory, with an ssl-server.xml and an ssl-client.xml that name
    /// them.
    pub fn write(directory: &Path) -> Result<Self, Box<dyn Error + Send + Sync>> {
        let authority_key = KeyPair::generate()?;
        let mut parameters = named(DnType::CommonName, "Test authority");
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = parameters.self_signed(&authority_key)?;
        let issuer = Issuer::new(parameters, authority_key);
        let key = KeyPair::generate()?;
        let names = ["localhost".to_owned(), "127.0.0.1".to_owned()];
        let certificate = CertificateParams::new(names)?.signed_by(&key, &issuer)?;

        let password = Password::new(PASSWORD);
        let store =
            |name| StoreFile { path: directory.join(name), password: Some(password.clone()) };
        let stores = TestStores {
            keystore: KeystoreFile { store: store("keystore.jks"), key_password: None },
            truststore: store("truststore.jks"),
            authority_pem: directory.join("authority.pem"),
        };
        let chain: [&[u8]; 2] = [certificate.der(), authority.der()];
        let keystore = jks::write_keystore("localhost", &key.serialize_der(), &chain, &password);
        fs::write(&stores.keystore.store.path, keystore.map_err(|error| error.to_string())?)?;
        fs::write(
            &stores.truststore.path,
            jks::write_truststore("ca", authority.der(), &password),
        )?;
        fs::write(&stores.authority_pem, certificates_as_pem(&[authority.der().clone()]))?;
        for side in ["server", "client"] {
            fs::write(directory.join(format!("ssl-{side}.xml")), stores.to_xml(side))?;
        }
        Ok(stores)
    }

    fn to_xml(&self, side: &str) -> String {
        let property = |name: &str, value: &str| {
            format!("<property><name>ssl.{side}.{name}</name><value>{value}</value></property>\n")
        };
        let properties = [
            property("keystore.location", &self.keystore.store.path.to_string_lossy()),
            property("keystore.password", PASSWORD),
            property("truststore.location", &self.truststore.path.to_string_lossy()),
            property("truststore.password", PASSWORD),
        ];
        format!("<configuration>\n{}</configuration>\n", properties.concat())
    }
}
