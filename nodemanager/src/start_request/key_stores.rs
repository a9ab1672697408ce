//! The keystore and truststore that the ResourceManager issues to an ApplicationMaster (AM), so
//! that the web proxy can reach it over HTTPS.

use spinnery_protocol::security::Credentials;

/// The names that Hadoop uses for one kind of store.
pub struct StoreNames {
    /// Its alias among the credentials' secrets. The password's has `.password` added.
    alias: &'static str,
    /// Its file in the work directory.
    pub file: &'static str,
    pub location_variable: &'static str,
    pub password_variable: &'static str,
}

static NAMES: [StoreNames; 2] = [
    StoreNames {
        alias: "yarn.application.am.keystore",
        file: "yarn_provided.keystore",
        location_variable: "KEYSTORE_FILE_LOCATION",
        password_variable: "KEYSTORE_PASSWORD",
    },
    StoreNames {
        alias: "yarn.application.am.truststore",
        file: "yarn_provided.truststore",
        location_variable: "TRUSTSTORE_FILE_LOCATION",
        password_variable: "TRUSTSTORE_PASSWORD",
    },
];

/// A store that came with a container's credentials.
pub struct KeyStore {
    pub names: &'static StoreNames,
    pub content: Vec<u8>,
    pub password: String,
}

impl KeyStore {
    pub fn all_in(credentials: &Credentials) -> Vec<KeyStore> {
        let find = |names: &'static StoreNames| {
            let content = credentials.secrets.get(names.alias)?.clone();
            let password = credentials.secrets.get(&format!("{}.password", names.alias));
            let password =
                String::from_utf8_lossy(password.map_or(&[], Vec::as_slice)).into_owned();
            Some(KeyStore { names, content, password })
        };
        NAMES.iter().filter_map(find).collect()
    }
}
