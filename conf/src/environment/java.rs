//! Finds the Java installation that containers start as `$JAVA_HOME/bin/java`.

use std::env::split_paths;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use super::scripts::last_assignment;
use super::shell::HADOOP_ENV;
use crate::{Origin, Problem, Reader, quoted};

/// The home directory of the first `java` on a search path, following links such as /usr/bin/java.
pub(super) fn home_on(search_path: &str) -> Option<PathBuf> {
    let mut candidates = split_paths(search_path).map(|directory| directory.join("java"));
    let java = candidates.find(|file| is_program(file))?;
    let home = java.canonicalize().ok()?.parent()?.parent()?.to_owned();
    is_program(&home.join("bin/java")).then_some(home)
}

fn is_program(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

/// Warns if Java cannot be found. It is not an error, because some containers need no Java.
pub(crate) fn check(reader: &mut Reader) {
    let cause = match reader.site().environment().variable("JAVA_HOME") {
        Some(home) if is_program(&Path::new(home).join("bin/java")) => return,
        Some(home) => format!("there is no bin/java in {}", quoted(home)),
        None => "JAVA_HOME is not set and no java is on the PATH".to_owned(),
    };
    let message = format!(
        "Java cannot be found: {cause}, so Spark's and other Java containers will fail; \
         install it, and export JAVA_HOME in hadoop-env.sh"
    );
    let origin = reader.site().directory().and_then(|path| last_assignment(path, "JAVA_HOME"));
    let origin = origin.unwrap_or_else(|| Origin::file(HADOOP_ENV));
    reader.report(Problem::warning(&origin, message).about("JAVA_HOME"));
}
