//! Chooses the credentials with which a caller logs in to the NameNodes of one file system.

use std::io;
use std::sync::Arc;

use spinnery_conf::file_systems::{HdfsSettings, NameNodes};
use spinnery_protocol::rpc::{KerberosLogin, Login};

use super::name_node::NameNodeSet;
use crate::caller::{Caller, CredentialFailure};
use crate::tokens::{self, HDFS_KIND};

/// The NameNodes with a Kerberos or token login, or `None` if simple authentication applies.
pub fn authenticated(
    settings: &HdfsSettings,
    name_nodes: &NameNodes,
    caller: &Caller,
) -> io::Result<Option<NameNodeSet>> {
    let security = &settings.security;
    match caller {
        Caller::Kerberos { initiator, proxied_user } => {
            Ok(Some(NameNodeSet::new(settings, name_nodes, |address| {
                Login::Kerberos(Arc::new(KerberosLogin {
                    initiator: Arc::clone(initiator),
                    server: security.principal_of(name_nodes, address),
                    protections: security.rpc_protections,
                    proxied_user: proxied_user.clone(),
                }))
            })))
        }
        Caller::Tokens { credentials, .. } if security.uses_kerberos => {
            let services = token_services(name_nodes)?;
            match tokens::select(credentials, HDFS_KIND, &services) {
                Some(token) => {
                    let login = Login::Token(token.clone(), security.rpc_protections);
                    Ok(Some(NameNodeSet::new(settings, name_nodes, |_| login.clone())))
                }
                None if security.may_fall_back_to_simple => Ok(None),
                None => {
                    Err(CredentialFailure(tokens::lacks(credentials, HDFS_KIND, &services)).into())
                }
            }
        }
        Caller::Tokens { .. } | Caller::User(_) => Ok(None),
    }
}

/// The NameNodes with a login that only names the user.
pub fn simple(settings: &HdfsSettings, name_nodes: &NameNodes, caller: &Caller) -> NameNodeSet {
    NameNodeSet::new(settings, name_nodes, |_| Login::User(caller.user().to_owned()))
}

/// The services that a token for these NameNodes may have.
fn token_services(name_nodes: &NameNodes) -> io::Result<Vec<String>> {
    match name_nodes {
        NameNodes::Single(address) => tokens::services_of(address),
        NameNodes::Service(service) => Ok(vec![service.token_service()]),
    }
}
