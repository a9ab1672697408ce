//! hadoop-env.sh and yarn-env.sh.

mod common;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use common::{problems, site_in};
use spinnery_conf::{Report, Site, to_xml};

fn script(text: &str) -> Site {
    site_in(&[("hadoop-env.sh", text)], &[])
}

fn java_warning(site: &Site) -> Option<String> {
    let problems = Report::of(site).problems;
    problems.iter().find(|it| it.key.as_deref() == Some("JAVA_HOME")).map(|it| it.to_string())
}

#[test]
fn the_scripts_are_shell_and_run_in_order() {
    let hadoop = "set -eux\nIFS=,\necho noise; echo more >&2\nprivate=1\nJAVA_HOME=/jdk$private\n\
                  hadoop_add_classpath x\nexport A=\"$(echo \"$GIVEN\")\n2\" B=first\n\
                  . \"$HADOOP_CONF_DIR/more.sh\"\nsleep 600 &\n";
    let files = [
        ("hadoop-env.sh", hadoop),
        ("more.sh", "export C=more"),
        ("yarn-env.sh", "export B=$B,second"),
    ];
    let site = site_in(&files, &[("GIVEN", "1")]);
    assert_eq!(problems(&site), [""; 0]);
    let found = ["JAVA_HOME", "A", "B", "C", "private", "MALLOC_ARENA_MAX"]
        .map(|name| site.environment().variable(name).unwrap_or("unset"));
    assert_eq!(found, ["/jdk1", "1\n2", "first,second", "more", "unset", "4"]);
}

#[test]
fn a_script_saved_on_windows_gives_the_same() {
    for line_end in ["\r\n", "\r"] {
        let site =
            script(&"\u{feff}# Java\n\nexport \\\n JAVA_HOME=/jdk\n".replace('\n', line_end));
        assert_eq!(problems(&site), [""; 0]);
        assert_eq!(site.environment().variable("JAVA_HOME"), Some("/jdk"));
    }
}

#[test]
fn the_scripts_feed_references() {
    let files = [
        ("hadoop-env.sh", "export HADOOP_HOME=/h ZONE=z\nHADOOP_OPTS=-Dhdp.version=3".into()),
        (
            "yarn-site.xml",
            to_xml([("a", "${yarn.log.dir} ${hdp.version} ${env.ZONE} ${env.HADOOP_YARN_HOME}")]),
        ),
    ];
    assert_eq!(site_in(&files, &[]).resolved()["a"], "/h/logs 3 z /h");
}

#[test]
fn mistakes_are_reported_with_their_line() {
    let site = script("export A=1\nexprot B=2\nif then\n");
    assert_eq!(site.environment().variable("A"), Some("1"));
    let found = problems(&site);
    assert_eq!(found[0], "Warning hadoop-env.sh:2: bash says: exprot: command not found");
    assert!(found[1].starts_with("Warning hadoop-env.sh:3: bash says: syntax error"), "{found:?}");
}

#[test]
fn a_script_that_exits_or_exports_too_much_is_an_error() {
    let found = problems(&site_in(&[("hadoop-env.sh", "A=1"), ("yarn-env.sh", "exit 0")], &[]));
    assert!(found[0].starts_with("Error yarn-env.sh: ends the shell"), "{found:?}");
    let found = problems(&script("printf -v A %9000000s; export A"));
    assert_eq!(found, ["Error hadoop-env.sh: exports over 8 MiB; export less"]);
}

#[test]
fn endless_messages_are_cut_off() {
    assert_eq!(script("yes >&2\nexport A=1").environment().variable("A"), Some("1"));
}

#[test]
fn java_is_found_through_a_link_on_the_path() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path().canonicalize().unwrap();
    let java = root.join("jdk/bin/java");
    fs::create_dir_all(root.join("jdk/bin")).unwrap();
    fs::write(&java, "").unwrap();
    fs::set_permissions(&java, fs::Permissions::from_mode(0o755)).unwrap();
    symlink(&java, root.join("java")).unwrap();
    let site = site_in(&[("yarn-site.xml", "<c/>")], &[("PATH", root.to_str().unwrap())]);
    assert_eq!(site.environment().variable("JAVA_HOME"), root.join("jdk").to_str());
    assert_eq!(java_warning(&site), None);
}

#[test]
fn missing_java_is_a_warning() {
    let wrong = java_warning(&script("export JAVA_HOME=/no/jdk")).unwrap();
    assert!(wrong.contains("Java cannot be found: there is no bin/java in \"/no/jdk\""), "{wrong}");
    let unset = java_warning(&script("export PATH=/no/bin")).unwrap();
    assert!(unset.contains("JAVA_HOME is not set"), "{unset}");
}
