//! Chooses the credentials with which a caller logs in to the NameNodes of one file system.

use std::io;
use std::sync::Arc;

use spinnery_conf::file_systems::{HdfsSecurity, HdfsSettings, NameNodes, TrustedServices};
use spinnery_protocol::rpc::{KerberosLogin, Login};
use spinnery_security::kerberos::ServerPrincipal;
use spinnery_security::sasl::{Protection, Protections};

use super::name_node::NameNodeSet;
use crate::caller::{Caller, CredentialFailure};
use crate::tokens::{self, HDFS_KIND};
use crate::unsupported;

/// The NameNodes with a Kerberos or token login, or `None` if simple authentication applies.
pub fn authenticated(
    settings: &HdfsSettings,
    name_nodes: &NameNodes,
    caller: &Caller,
    is_trusted: bool,
) -> io::Result<Option<NameNodeSet>> {
    let security = &settings.security;
    match caller {
        Caller::Kerberos { initiator, proxied_user } => {
            let protections = if is_trusted {
                security.rpc_protections
            } else {
                protections_for_unknown(security, name_nodes)?
            };
            let any = || ServerPrincipal::Pattern("*".to_owned());
            Ok(Some(NameNodeSet::new(settings, name_nodes, |address| {
                Login::Kerberos(Arc::new(KerberosLogin {
                    initiator: Arc::clone(initiator),
                    server: security.principal_of(name_nodes, address).unwrap_or_else(any),
                    protections,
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

/// The protections of a Kerberos login at NameNodes that the site does not name. Such a server
/// could relay the login to a real one, and would then own a connection that has no protection.
fn protections_for_unknown(
    security: &HdfsSecurity,
    name_nodes: &NameNodes,
) -> io::Result<Protections> {
    let addresses = name_nodes.addresses();
    if addresses.iter().any(|address| security.principal_of(name_nodes, address).is_none()) {
        return Err(not_trusted(name_nodes, "no key says which principal it must have"));
    }
    let protections = security.rpc_protections.iter();
    Protections::new(protections.filter(|protection| *protection != Protection::Authentication))
        .ok_or_else(|| {
            not_trusted(name_nodes, "hadoop.rpc.protection has neither integrity nor privacy")
        })
}

/// The refusal to do something with NameNodes that the site does not name.
pub fn not_trusted(name_nodes: &NameNodes, why: &str) -> io::Error {
    unsupported(format!(
        "the site's files do not name the HDFS at {:.500}, and {why}; if it can be trusted, add \
         it to {}",
        name_nodes.addresses().join(", "),
        TrustedServices::KEY
    ))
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
