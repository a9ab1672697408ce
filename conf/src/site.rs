//! A configuration directory, loaded in Hadoop's order.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::files::properties::Properties;
use crate::files::substitution::{self, SubstitutionError};
use crate::files::text::MAX_FILE_BYTES;
use crate::keys::{self, hadoop};
use crate::secrets::{HIDDEN, Secrets};
use crate::values::trim;
use crate::{Daemon, Environment, Origin, Problem, environment, xml};

pub(crate) const YARN_SITE: &str = "yarn-site.xml";

/// One cluster's configuration directory, as untyped keys and values with the environment that its
/// scripts set.
#[derive(Clone, Debug, Default)]
pub struct Site {
    directory: Option<PathBuf>,
    environment: Environment,
    pub(crate) properties: Properties,
    /// The pairs given to [`Site::with`]. They also override files that are added later.
    overrides: Vec<(String, String)>,
    pub(crate) problems: Vec<Problem>,
}

impl Site {
    /// Runs the site's scripts, and reads core-site.xml, yarn-site.xml and resource-types.xml as a
    /// client would. Their problems are returned later, with the settings that are read from the
    /// site.
    pub fn load(directory: &Path) -> Self {
        Site::load_in(directory, environment::process_variables())
    }

    /// As [`Site::load`], for a process that was started with these variables.
    pub fn load_in(directory: &Path, variables: BTreeMap<String, String>) -> Self {
        let absolute = std::path::absolute(directory).unwrap_or_else(|_| directory.to_owned());
        let environment = Environment::new(Some(&absolute), variables);
        Site::load_files(absolute, environment)
    }

    /// Reads the files again. The environment stays the same, as that of a running JVM would.
    pub fn reload(&self) -> Self {
        let Some(directory) = &self.directory else { return self.clone() };
        Site::load_files(directory.clone(), self.environment.clone()).with(self.overrides.clone())
    }

    fn load_files(directory: PathBuf, environment: Environment) -> Self {
        let mut site = Site {
            directory: Some(directory.clone()),
            problems: environment.problems().to_vec(),
            environment,
            ..Site::default()
        };
        if let Err(error) = directory.read_dir() {
            let message = format!("cannot be read as the configuration directory: {error}");
            let origin = Origin::file(&directory.display().to_string());
            site.problems.push(Problem::error(&origin, message));
            return site;
        }
        site.add_file("core-site.xml");
        // yarn-default.xml loads between the two site files.
        for lost in site.properties.remove(|name| hadoop::default_of(name).is_some()) {
            let message = "is ignored here, as YARN's defaults override core-site.xml; \
                           move it to yarn-site.xml";
            site.problems.push(Problem::warning(&lost.origin, message).about(&lost.name));
        }
        site.add_file(YARN_SITE);
        site.add_file("resource-types.xml");
        site
    }

    /// A site without files.
    pub fn from_pairs(pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        let environment = Environment::new(None, environment::process_variables());
        Site { environment, ..Site::default() }.with(pairs)
    }

    /// The site as this daemon sees it: with its own JVM options, and no other program's.
    pub fn for_daemon(mut self, daemon: Daemon) -> Self {
        self.environment = self.environment.for_daemon(daemon);
        self
    }

    /// Sets these keys, whatever any file says and even if it calls them final.
    pub fn with(
        mut self,
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Self {
        let owned =
            pairs.into_iter().map(|(name, value)| (name.as_ref().into(), value.as_ref().into()));
        self.overrides.extend(owned);
        self.apply_overrides();
        self
    }

    fn apply_overrides(&mut self) {
        for (name, value) in &self.overrides {
            self.properties.set(name, value, Origin::file(YARN_SITE));
        }
    }

    /// Adds one more of the directory's files over the others, and returns whether it exists.
    pub(crate) fn add_file(&mut self, name: &str) -> bool {
        let Some(directory) = &self.directory else { return false };
        // A dangling link is a file that cannot be read, not one that is absent.
        if directory.join(name).symlink_metadata().is_err() {
            return false;
        }
        let earlier = self.properties.clone();
        match xml::read(directory, Path::new(name)) {
            Ok(root) => self.properties.add(&root, &mut self.problems),
            Err(problem) => self.problems.push(problem),
        }
        if self.expands_too_far() {
            let limit = MAX_FILE_BYTES >> 20;
            let message =
                format!("${{...}} references bring in over {limit} MiB in all; use fewer");
            self.problems.push(Problem::error(&Origin::file(name), message));
            self.properties = earlier;
        }
        self.apply_overrides();
        true
    }

    fn expands_too_far(&self) -> bool {
        let mut bytes = 0;
        self.properties.iter().any(|property| {
            // A single value that cannot be expanded is reported under its key.
            let _ = substitution::expand(&property.value, |name| {
                let value = self.look_up(name).unwrap_or_default();
                bytes += value.len() as u64;
                Some(value)
            });
            bytes > MAX_FILE_BYTES
        })
    }

    /// The directory's absolute path, or `None` for a site built from pairs.
    pub fn directory(&self) -> Option<&Path> {
        self.directory.as_deref()
    }

    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// Whether a key that has no default here is set to the text in yarn-default.xml. Tools that
    /// generate a site write out every default, so such a key counts as not set.
    pub(crate) fn is_set_to_hadoop_default(&self, name: &str) -> bool {
        let written = self.properties.get(name).map(|property| property.value.trim());
        keys::declared(name).is_some_and(|key| key.default.is_none())
            && written.is_some_and(|written| hadoop::default_of(name) == Some(written))
    }

    /// Every key that is set, with its value as written, for [`crate::to_xml`].
    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.properties.iter().map(|property| (property.name.as_str(), property.value.as_str()))
    }

    /// Every key that is set, with `${...}` expanded wherever that can be done.
    ///
    /// Defaults fill references only in the keys that Spinnery honours, because the programs that
    /// read the other keys have their own defaults.
    pub fn resolved(&self) -> BTreeMap<String, String> {
        let resolve = |(name, value): (&str, &str)| {
            let is_honoured = keys::is_declared(name) && !self.is_set_to_hadoop_default(name);
            let expanded = match is_honoured {
                true => self.expand(value),
                false => substitution::expand(value, |name| self.look_up_set(name)),
            };
            (name.to_owned(), expanded.unwrap_or_else(|_| value.to_owned()))
        };
        self.pairs().map(resolve).collect()
    }

    /// As [`Site::resolved`], with [`HIDDEN`] in the place of each secret.
    pub fn shown(&self) -> BTreeMap<String, String> {
        let secrets = Secrets::of(self);
        let mut shown = self.resolved();
        for (name, written) in self.pairs() {
            if secrets.covers(name, written) {
                shown.insert(name.to_owned(), HIDDEN.to_owned());
            }
        }
        shown
    }

    pub(crate) fn expand(&self, value: &str) -> Result<String, SubstitutionError> {
        substitution::expand(value, |name| self.look_up(name))
    }

    /// The value of `${name}`: from the environment, or else the files, or else the key's default.
    pub(crate) fn look_up(&self, name: &str) -> Option<Cow<'_, str>> {
        self.look_up_set(name).or_else(|| keys::default_of(name).map(Cow::Borrowed))
    }

    fn look_up_set(&self, name: &str) -> Option<Cow<'_, str>> {
        let in_files =
            || self.properties.get(trim(name)).map(|property| Cow::from(&property.value));
        self.environment.look_up(name).map(Cow::Owned).or_else(in_files)
    }
}
