//! A suite is a directory under `suites/`: one cluster, and the cases that share it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::hdfs::Topology;
use crate::java::{Case, Java};
use crate::programs::Program;
use crate::realm::Security;
use crate::{crate_directory, files_under};

/// A case of this name stands for one case per file with this extension in the suite's directory.
const SCENARIO: &str = "scenario";

/// The contents of `suite.json`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Suite {
    /// The directory's path below `suites/`.
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    pub directory: PathBuf,
    /// The Java class whose `@Case` methods are the cases.
    pub class: String,
    /// How many real NodeManagers run. With none, the cases simulate their nodes.
    #[serde(default)]
    pub nodes: usize,
    /// The daemons that are Apache's also when Spinnery is under test: `resourcemanager`,
    /// `node1`...
    #[serde(default)]
    pub apache: Vec<String>,
    #[serde(default)]
    pub launch: Launch,
    /// The releases of Spark that the cases need, such as `4.3`.
    #[serde(default)]
    pub spark: Releases,
    /// The other programs that the cases need.
    #[serde(default)]
    pub programs: Vec<Program>,
    /// An HDFS to start, which becomes the default file system.
    pub hdfs: Option<Topology>,
    /// Puts the daemons, HDFS and the cases in a Kerberos realm.
    pub secure: Option<Security>,
    /// Whether the site has ssl-server.xml and ssl-client.xml, and the stores that they name.
    #[serde(default)]
    pub keystores: bool,
    /// Whether the NodeManager is a user of its own, with the setuid executor and a CPU cgroup.
    #[serde(default)]
    pub other_users: bool,
    /// The size of a disk of its own for each NodeManager's local directory.
    pub local_disk_mb: Option<u32>,
    /// Whether the daemons have a `HADOOP_HOME`, which the cases find as `hadoop` in the run's
    /// directory.
    #[serde(default)]
    pub hadoop_home: bool,
    /// The daemons' `TZ`, for cases that record local times.
    pub time_zone: Option<String>,
    /// Whether every case is left to `--slow`.
    #[serde(default)]
    pub slow: bool,
    /// A directory outside the checkout, and relative to it, without which the suite is skipped.
    /// The cases find it in `COMPAT_NEEDED`.
    pub needs: Option<PathBuf>,
    /// Added to yarn-site.xml.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
    /// Added to hdfs-site.xml. HDFS's own daemons do not see them.
    #[serde(default)]
    pub hdfs_settings: BTreeMap<String, String>,
}

/// The value of `spark` in `suite.json`: one release, or a list of them.
#[derive(Deserialize)]
#[serde(untagged, expecting = r#"expected a release such as "4.3", or a list of them"#)]
pub enum Releases {
    One(String),
    Many(Vec<String>),
}

impl Default for Releases {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}

impl Releases {
    pub fn names(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Many(names) => names,
        }
    }
}

/// How Spinnery is started. Apache YARN always runs as separate daemons.
#[derive(Clone, Copy, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum Launch {
    #[default]
    Daemons,
    /// The cases start daemons themselves. `COMPAT_SPINNERY` names the program, if it is under
    /// test.
    ByCases,
    /// `spinnery local`, which writes its own configuration.
    Local,
    /// `spinnery local`, after `cargo install --path`.
    InstalledFromPath,
    /// `spinnery local`, after `cargo install --git`.
    InstalledFromGit,
}

impl Suite {
    pub fn all() -> Result<Vec<Self>> {
        let root = crate_directory().join("suites");
        files_under(&root)?
            .iter()
            .filter(|file| file.ends_with("suite.json"))
            .map(|file| Self::read(&root, file).with_context(|| file.display().to_string()))
            .collect()
    }

    fn read(root: &Path, file: &Path) -> Result<Self> {
        let mut suite: Self = serde_json::from_slice(&fs::read(file)?)?;
        suite.directory = file.with_file_name("").components().collect();
        suite.name = suite.directory.strip_prefix(root)?.display().to_string();
        Ok(suite)
    }

    /// The class's cases, with one for each scenario file in place of the case `scenario`.
    pub fn cases(&self, java: &Java) -> Result<Vec<Case>> {
        let mut cases = java.cases_of(&self.class)?.to_vec();
        if let Some(template) = cases.extract_if(.., |case| case.name == SCENARIO).last() {
            let mut files = files_under(&self.directory)?;
            files.retain(|file| file.extension().is_some_and(|suffix| suffix == SCENARIO));
            let names = files.iter().filter_map(|file| file.file_stem()?.to_str());
            cases.extend(names.map(|name| Case { name: name.to_owned(), ..template.clone() }));
        }
        Ok(cases)
    }

    /// The recording of what Apache YARN did.
    pub fn recording_file(&self) -> PathBuf {
        self.directory.join("apache.txt")
    }

    /// The file that lists where Spinnery is meant to differ from the recording, and why.
    pub fn differences_file(&self) -> PathBuf {
        self.directory.join("spinnery.txt")
    }
}
