//! Finds a password as Hadoop's `Configuration.getPassword` does: in the credential providers, and
//! then in the key itself.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use spinnery_tls::keystore::KeystoreError;
use spinnery_tls::{Password, StoreFile, TlsError};

use super::{CLEAR_TEXT_FALLBACK, PROVIDER_PASSWORD_FILE, PROVIDERS};
use crate::Reader;
use crate::files::text::read_text;
use crate::values::Verbatim;

const PASSWORD_VARIABLE: &str = "HADOOP_CREDSTORE_PASSWORD";
const DEFAULT_PASSWORD: &str = "none";

/// The password under this key, unless there is none or it is empty. Blocking.
///
/// A provider that cannot be read is only a warning, because the list is shared with programs that
/// keep their own secrets in HDFS.
pub(crate) fn read(reader: &mut Reader, key: &str) -> Option<Password> {
    let search = Search::everywhere(reader, key);
    search.report(reader, key, false)
}

/// As [`read`], where going without the password is not an option. If it is found nowhere, a
/// provider that cannot be read is an error.
pub(crate) fn read_needed(reader: &mut Reader, key: &str) -> Option<Password> {
    let search = Search::everywhere(reader, key);
    search.report(reader, key, true)
}

/// As [`read_needed`], for an alias that is not also a key.
pub(crate) fn read_alias(reader: &mut Reader, alias: &str) -> Option<Password> {
    let search = Search::in_providers(reader, alias);
    search.report(reader, alias, true)
}

/// The outcome of looking for one password.
#[derive(Default)]
struct Search {
    found: Option<Password>,
    /// Why some providers could not be asked.
    failures: Vec<String>,
}

impl Search {
    fn in_providers(reader: &mut Reader, alias: &str) -> Self {
        let mut search = Search::default();
        for provider in reader.get(&PROVIDERS) {
            match look_up(reader, &provider, alias) {
                Ok(None) => {}
                Ok(found) => return Search { found, ..search },
                Err(failure) => search.failures.push(failure),
            }
        }
        search
    }

    fn everywhere(reader: &mut Reader, key: &str) -> Self {
        let mut search = Search::in_providers(reader, key);
        if search.found.is_none() && reader.get(&CLEAR_TEXT_FALLBACK) {
            search.found = reader.named::<Verbatim>(key).map(Password::new);
        }
        search
    }

    fn report(self, reader: &mut Reader, name: &str, is_needed: bool) -> Option<Password> {
        let found = self.found.filter(|password| !password.is_empty());
        for failure in self.failures {
            match is_needed && found.is_none() {
                true => reader.error(PROVIDERS.name, format!("{name} was not found: {failure}")),
                false => reader.warn(PROVIDERS.name, failure),
            }
        }
        found
    }
}

/// The trimmed contents of a file that holds a password.
pub(crate) fn read_file(path: &Path) -> Result<Password, String> {
    let text =
        read_text(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    Ok(Password::new(text.trim()))
}

fn look_up(reader: &mut Reader, provider: &str, alias: &str) -> Result<Option<Password>, String> {
    // This provider holds the secrets of a job's credentials, and a daemon has none.
    if provider.starts_with("user:") {
        return Ok(None);
    }
    let path = local_path(provider).ok_or_else(|| {
        format!(
            "only providers on the local disk are supported, and {} is not one; copy the store to \
             each host, and write localjceks://file/PATH",
            provider.escape_debug()
        )
    })?;
    let password = store_password(reader)?;
    let file = StoreFile { path, password: Some(password.clone()) };
    let secret = file
        .open()
        .and_then(|store| store.secret(alias, &password).map_err(|cause| file.error(cause)));
    match secret {
        // Hadoop takes a store that does not exist as an empty one.
        Err(TlsError::Unreadable { cause, .. }) if cause.kind() == ErrorKind::NotFound => {
            let message =
                format!("{} does not exist, so it holds no password", file.path.display());
            reader.warn(PROVIDERS.name, message);
            Ok(None)
        }
        Err(TlsError::Store { cause: KeystoreError::WrongPassword, .. }) => Err(format!(
            "{}: has another password, or is damaged; put its password in {PASSWORD_VARIABLE}, or \
             in the file that {} names",
            file.path.display(),
            PROVIDER_PASSWORD_FILE.name
        )),
        other => other.map_err(|error| error.to_string()),
    }
}

fn local_path(provider: &str) -> Option<PathBuf> {
    let (scheme, rest) = provider.split_once("://")?;
    let path = rest.strip_prefix("file@").or(rest.strip_prefix("file"))?;
    (["jceks", "localjceks"].contains(&scheme) && path.starts_with('/')).then(|| path.into())
}

fn store_password(reader: &mut Reader) -> Result<Password, String> {
    if let Some(password) = reader.site().environment().variable(PASSWORD_VARIABLE) {
        return Ok(Password::new(password));
    }
    let file = reader.get(&PROVIDER_PASSWORD_FILE);
    if file.is_empty() {
        return Ok(Password::new(DEFAULT_PASSWORD));
    }
    // Hadoop seeks the file on its class path, which starts with the configuration directory.
    read_file(&reader.site().directory().unwrap_or(Path::new("")).join(file))
}
