//! Passes the site's Kerberos configuration to the GSSAPI library, which takes it only from this
//! process's environment.
//!
//! Hadoop's programs find krb5.conf through the JVM option `-Djava.security.krb5.conf`, and they
//! inherit variables such as `KRB5CCNAME` from hadoop-env.sh. Spinnery has no JVM, and runs those
//! scripts in a child process, so it copies both.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::{env, io};

use anyhow::{Context, ensure};
use spinnery_conf::{ClientSettings, Environment, Site};

const KRB5_CONF_PROPERTY: &str = "java.security.krb5.conf";

/// Sets this process's `KRB5*` variables as the site's scripts ask. It fails if it has something to
/// change and another thread exists, so it must be called before any runtime is built.
pub fn apply(site: &Site) -> anyhow::Result<()> {
    check_krb5_conf(site)?;
    for (name, value) in wanted_variables(site.environment()) {
        if env::var_os(name).is_none_or(|current| current != value) {
            set_variable(name, value)?;
        }
    }
    Ok(())
}

/// The library ignores a missing file, and then complains that it knows no realm.
fn check_krb5_conf(site: &Site) -> anyhow::Result<()> {
    if !site.environment().system_properties.contains_key(KRB5_CONF_PROPERTY) {
        return Ok(());
    }
    let kerberos = ClientSettings::load(site).settings.security.kerberos;
    let Some(path) = kerberos.and_then(|kerberos| kerberos.krb5_conf) else { return Ok(()) };
    File::open(&path).map(drop).with_context(|| {
        format!("cannot read {}, which -D{KRB5_CONF_PROPERTY} names", path.display())
    })
}

/// The JVM option wins over `KRB5_CONFIG`, which Java does not read.
fn wanted_variables(environment: &Environment) -> BTreeMap<&str, &str> {
    let exported =
        environment.variables.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let mut variables: BTreeMap<_, _> =
        exported.filter(|(name, _)| name.starts_with("KRB5")).collect();
    if let Some(path) = environment.system_properties.get(KRB5_CONF_PROPERTY) {
        variables.insert("KRB5_CONFIG", path);
    }
    variables
}

#[allow(unsafe_code)]
fn set_variable(name: &str, value: &str) -> anyhow::Result<()> {
    let cannot_set = || format!("cannot set {name}; export it before this command");
    ensure!(!name.contains(['=', '\0']) && !value.contains('\0'), cannot_set());
    ensure!(thread_count().with_context(cannot_set)? == 1, cannot_set());
    // SAFETY: this is the only thread, so nothing can read the environment while it changes.
    unsafe { env::set_var(name, value) };
    Ok(())
}

fn thread_count() -> io::Result<usize> {
    Ok(fs::read_dir("/proc/self/task")?.count())
}
