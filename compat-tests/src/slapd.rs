//! OpenLDAP's server, from Debian's packages.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use crate::debian;
use crate::process::{Process, wait_for};
use crate::realm::Settings;
use crate::tools::output_of;

/// The only user who may read the directory, and that user's password.
pub const READER: &str = "cn=reader,dc=example";
pub const PASSWORD: &str = "reader's secret";

/// A server on loopback for the suffix `dc=example`. Dropping it kills it.
pub struct Slapd {
    _process: Process,
    pub url: String,
    /// Absent if it has no certificate.
    pub tls_port: Option<u16>,
}

impl Slapd {
    /// Serves the entries of an LDIF file from `directory`. `identity` is a PEM file with the
    /// certificate and the key for TLS.
    pub fn start(directory: &Path, entries: &Path, identity: Option<&Path>) -> Result<Self> {
        let tree = debian::unpacked("slapd", &["slapd"])?;
        let tls = identity.map(Path::display).map(|identity| {
            format!("TLSCertificateFile {identity}\nTLSCertificateKeyFile {identity}\n")
        });
        let configuration = format!(
            "include {schemas}/core.schema\ninclude {schemas}/cosine.schema\n\
             include {schemas}/nis.schema\nmodulepath {modules}\nmoduleload back_mdb\n{tls}\
             database mdb\nsuffix dc=example\ndirectory {directory}\n\
             rootdn {READER}\nrootpw \"{PASSWORD}\"\naccess to * by * none\n",
            schemas = tree.join("etc/ldap/schema").display(),
            modules = tree.join("usr/lib/ldap").display(),
            tls = tls.unwrap_or_default(),
            directory = directory.display(),
        );
        fs::create_dir_all(directory)?;
        fs::write(directory.join("slapd.conf"), configuration)?;
        let libraries = tree.join(format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH));
        let slapd = |arguments: &[&str]| {
            let mut command = Command::new(tree.join("usr/sbin/slapd"));
            command.env("LD_LIBRARY_PATH", &libraries).args(arguments);
            command.arg("-f").arg(directory.join("slapd.conf"));
            command
        };
        output_of(slapd(&["-T", "add"]).arg("-l").arg(entries))?;

        let address = unused_address()?;
        let tls_address = identity.map(|_| unused_address()).transpose()?;
        let url = format!("ldap://{address}");
        let urls = tls_address.map_or(url.clone(), |tls| format!("{url} ldaps://{tls}"));
        let mut command = slapd(&["-d", "none", "-h", &urls]);
        let mut process = Process::start("slapd", &mut command, directory)?;
        wait_for("slapd to start", Duration::from_mins(1), || {
            process.ensure_running()?;
            Ok(TcpStream::connect(tls_address.unwrap_or(address)).ok())
        })?;
        Ok(Slapd { _process: process, url, tls_port: tls_address.map(|tls| tls.port()) })
    }

    /// The keys with which Hadoop finds an `account` and each `groupOfNames` that lists it.
    pub fn group_mapping(&self) -> Settings {
        let keys = [
            ("", "org.apache.hadoop.security.LdapGroupsMapping"),
            (".ldap.url", &self.url),
            (".ldap.base", "dc=example"),
            (".ldap.bind.user", READER),
            (".ldap.bind.password", PASSWORD),
            (".ldap.search.filter.user", "(&(objectClass=account)(uid={0}))"),
            (".ldap.search.filter.group", "(objectClass=groupOfNames)"),
        ];
        keys.map(|(key, value)| (format!("hadoop.security.group.mapping{key}"), value.into()))
            .into()
    }
}

/// The kernel chooses it, since the tests of one program start their servers side by side.
fn unused_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?)
}
