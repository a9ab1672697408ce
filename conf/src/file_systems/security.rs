//! How the HDFS client authenticates, and what it requires of NameNodes and DataNodes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use spinnery_security::kerberos::ServerPrincipal;
use spinnery_security::sasl::Protections;

use super::{FALLS_BACK, NameNodes, PRINCIPAL, PRINCIPAL_PATTERN, TRANSFER_PROTECTION, USE_IP};
use crate::Reader;
use crate::security::{RPC_PROTECTION, read_protections, uses_kerberos};
use crate::values::Text;

/// The security settings of the HDFS client.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HdfsSecurity {
    pub uses_kerberos: bool,
    pub rpc_protections: Protections,
    /// What DataNodes on unprivileged ports must offer. Without it they are called without SASL.
    pub transfer_protections: Option<Protections>,
    /// Whether an HDFS that has only simple authentication may be used under Kerberos.
    pub may_fall_back_to_simple: bool,
    /// Whether a new token names its server by address, instead of by host name.
    pub token_services_use_ip: bool,
    /// The principals, by what follows `dfs.namenode.kerberos.principal` in their keys.
    principals: BTreeMap<String, ServerPrincipal>,
}

impl HdfsSecurity {
    /// The key of `transfer_protections`, for messages.
    pub const TRANSFER_PROTECTION_KEY: &str = TRANSFER_PROTECTION.name;
    /// The keys that say which principals NameNodes may have, for messages.
    pub const PRINCIPAL_KEYS: [&str; 2] = [PRINCIPAL.name, PRINCIPAL_PATTERN.name];

    pub(super) fn read(reader: &mut Reader) -> Self {
        let rpc_protections = read_protections(reader, &RPC_PROTECTION).unwrap_or_default();
        if !uses_kerberos(reader) {
            return HdfsSecurity { rpc_protections, ..HdfsSecurity::default() };
        }
        HdfsSecurity {
            uses_kerberos: true,
            rpc_protections,
            transfer_protections: read_protections(reader, &TRANSFER_PROTECTION),
            may_fall_back_to_simple: reader.get(&FALLS_BACK),
            token_services_use_ip: reader.get(&USE_IP),
            principals: read_principals(reader),
        }
    }

    /// The principals that the NameNode at `address` may have, if any key says.
    ///
    /// Hadoop's clients have the default pattern `*`, and so never compare the configured
    /// principal. Here it is compared unless the site sets a pattern.
    pub fn principal_of(&self, name_nodes: &NameNodes, address: &str) -> Option<ServerPrincipal> {
        let mut suffixes = vec![".pattern".to_owned()];
        if let NameNodes::Service(service) = name_nodes {
            suffixes.extend(service.id_of(address).map(|id| format!(".{}.{id}", service.name)));
            suffixes.push(format!(".{}", service.name));
        }
        suffixes.push(String::new());
        suffixes.iter().find_map(|suffix| self.principals.get(suffix)).cloned()
    }
}

fn read_principals(reader: &mut Reader) -> BTreeMap<String, ServerPrincipal> {
    let mut principals = BTreeMap::new();
    for key in reader.names_under(PRINCIPAL.name) {
        let Some(text) = reader.named::<Text>(&key).filter(|text| !text.is_empty()) else {
            continue;
        };
        let principal = match text.parse() {
            _ if key == PRINCIPAL_PATTERN.name => ServerPrincipal::Pattern(text),
            Ok(principal) => ServerPrincipal::Configured(principal),
            Err(error) => {
                reader.error(&key, format!("{error}"));
                continue;
            }
        };
        principals.insert(key[PRINCIPAL.name.len()..].to_owned(), principal);
    }
    principals
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Site;
    use crate::file_systems::FileSystemSettings;

    fn expected(keys: &[(&str, &str)], service: &str, address: &str) -> String {
        let site = Site::from_pairs([
            ("hadoop.security.authentication", "kerberos"),
            ("dfs.ha.namenodes.pair", "a,b"),
            ("dfs.namenode.rpc-address.pair.a", "first:8020"),
            ("dfs.namenode.rpc-address.pair.b", "second:8020"),
        ]);
        let hdfs = site.with(keys.iter().copied()).read(FileSystemSettings::read).settings.hdfs;
        match hdfs.security.principal_of(&hdfs.name_nodes_of_token(service).unwrap(), address) {
            Some(ServerPrincipal::Configured(principal)) => principal.to_string(),
            Some(ServerPrincipal::Pattern(pattern)) => pattern,
            None => "none".to_owned(),
        }
    }

    #[test]
    fn a_pattern_wins_and_then_the_most_specific_principal() {
        let keys = [
            ("dfs.namenode.kerberos.principal", "all/_HOST@R"),
            ("dfs.namenode.kerberos.principal.pair", "pair/_HOST@R"),
            ("dfs.namenode.kerberos.principal.pair.b", "b/_HOST@R"),
            ("dfs.namenode.kerberos.principal.pattern", "nn/*"),
        ];
        assert_eq!(expected(&keys, "ha-hdfs:pair", "second:8020"), "nn/*");
        assert_eq!(expected(&keys[..3], "ha-hdfs:pair", "second:8020"), "b/_HOST@R");
        assert_eq!(expected(&keys[..3], "ha-hdfs:pair", "first:8020"), "pair/_HOST@R");
        assert_eq!(expected(&keys[..3], "other:8020", "other:8020"), "all/_HOST@R");
        assert_eq!(expected(&[], "other:8020", "other:8020"), "none");
    }
}
