//! Configuration directories for tests.

use std::fs;

use spinnery_conf::Site;

/// Loads a directory with these files, in an environment of only these variables and a PATH.
pub fn site_in(files: &[(&str, impl AsRef<[u8]>)], variables: &[(&str, &str)]) -> Site {
    let directory = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    let variables = [("PATH", "/usr/bin:/bin")].iter().chain(variables);
    let variables = variables.map(|(name, value)| (name.to_string(), value.to_string()));
    Site::load_in(directory.path(), variables.collect())
}

/// What is wrong with the files themselves.
pub fn problems(site: &Site) -> Vec<String> {
    site.read(|_| ())
        .problems
        .iter()
        .map(|problem| format!("{:?} {problem}", problem.severity))
        .collect()
}
