//! The keys and variables that give a command its delegation tokens.

use crate::Reader;
use crate::keys::{Key, keys};
use crate::values::{List, list};

keys! {
    "Tokens of commands", read by "the command line, under Kerberos";
    TOKEN_FILES: List = "hadoop.token.files",
        "Token files that commands use, beside those in `HADOOP_TOKEN_FILE_LOCATION`.";
    TOKENS: List = "hadoop.tokens",
        "Tokens in Base64 that commands use, beside those in `HADOOP_TOKEN`.";
}

/// One entry of a list of tokens or of token files.
pub struct TokenSource {
    /// The key or variable that has it, for messages.
    pub origin: &'static str,
    pub text: String,
}

/// Where a command's delegation tokens are, in the order in which `UserGroupInformation` loads
/// them. Of two tokens for one service, the later counts.
pub struct TokenSources {
    pub files: Vec<TokenSource>,
    /// Each is a whole token, and so a secret.
    pub encoded: Vec<TokenSource>,
}

impl TokenSources {
    pub fn read(reader: &mut Reader) -> Self {
        TokenSources {
            files: TokenSource::read_all(reader, &TOKEN_FILES, "HADOOP_TOKEN_FILE_LOCATION"),
            encoded: TokenSource::read_all(reader, &TOKENS, "HADOOP_TOKEN"),
        }
    }
}

impl TokenSource {
    /// The entries of the JVM's property with the key's name, of the key, and of the variable.
    fn read_all(reader: &mut Reader, key: &Key<List>, variable: &'static str) -> Vec<Self> {
        let configured = reader.get(key).join(",");
        let environment = reader.site().environment();
        let lists = [
            (key.name, environment.system_properties.get(key.name).map(String::as_str)),
            (key.name, Some(configured.as_str())),
            (variable, environment.variable(variable)),
        ];
        let mut sources = Vec::new();
        for (origin, entries) in lists {
            let entries = list(entries.unwrap_or_default());
            sources.extend(entries.map(|text| TokenSource { origin, text: text.to_owned() }));
        }
        sources
    }
}
