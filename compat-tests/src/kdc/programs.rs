//! MIT Kerberos's server and client programs, unpacked from Debian's packages into the cache.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

/// Installing these would also write a krb5.conf for the whole machine, so they are only unpacked.
const PACKAGES: [&str; 3] = ["krb5-kdc", "krb5-admin-server", "krb5-user"];

/// The tree into which the packages were unpacked.
pub struct Programs(PathBuf);

impl Programs {
    pub fn fetch() -> Result<Self> {
        crate::debian::unpacked("kerberos", &PACKAGES).map(Programs)
    }

    pub fn command(&self, program: &str) -> Result<Command> {
        let candidates =
            ["usr/sbin", "usr/bin"].map(|directory| self.0.join(directory).join(program));
        let path = candidates.into_iter().find(|path| path.exists());
        let mut command =
            Command::new(path.with_context(|| format!("{program} is in no package"))?);
        command.env("LD_LIBRARY_PATH", self.libraries());
        Ok(command)
    }

    pub(crate) fn database_modules(&self) -> PathBuf {
        self.libraries().join("krb5/plugins/kdb")
    }

    fn libraries(&self) -> PathBuf {
        self.0.join(format!("usr/lib/{}-linux-gnu", env::consts::ARCH))
    }
}
