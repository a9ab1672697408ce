//! Running a site's hadoop-env.sh and yarn-env.sh.

mod common;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use common::{problems, site_in};
use spinnery_conf::{Daemon, Report, Site, to_xml};

fn script(text: &str) -> Site {
    site_in(&[("hadoop-env.sh", text)], &[])
}

fn java_warning(site: &Site) -> Option<String> {
    let problems = Report::of(site).problems;
    problems
        .iter()
        .find(|problem| problem.key.as_deref() == Some("JAVA_HOME"))
        .map(|problem| problem.to_string())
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
fn a_script_saved_on_windows_sets_the_same_variables() {
    for line_end in ["\r\n", "\r"] {
        let site =
            script(&"\u{feff}# Java\n\nexport \\\n JAVA_HOME=/jdk\n".replace('\n', line_end));
        assert_eq!(problems(&site), [""; 0]);
        assert_eq!(site.environment().variable("JAVA_HOME"), Some("/jdk"));
    }
}

#[test]
fn references_see_what_the_scripts_set() {
    let files = [
        ("hadoop-env.sh", "export HADOOP_HOME=/h ZONE=z\nHADOOP_OPTS=-Dhdp.version=3".into()),
        (
            "yarn-site.xml",
            to_xml([("a", "${yarn.log.dir} ${hdp.version} ${env.ZONE} ${env.HADOOP_YARN_HOME}")]),
        ),
    ];
    assert_eq!(site_in(&files, &[]).resolved()["a"], "/h/logs 3 z /h");
}

/// What `${x}` is for a client, the ResourceManager, the NodeManager and the proxy server.
fn x_for_each(yarn_env: &str) -> Vec<String> {
    let files = [("yarn-env.sh", yarn_env.into()), ("yarn-site.xml", to_xml([("a", "${x}")]))];
    let site = site_in(&files, &[]);
    let daemons = Daemon::ALL.map(|daemon| site.clone().for_daemon(daemon));
    [site].iter().chain(&daemons).map(|site| site.resolved()["a"].clone()).collect()
}

#[test]
fn each_program_has_its_own_options_on_top_of_the_common_ones() {
    let own = "HADOOP_CLIENT_OPTS=-Dx=client YARN_RESOURCEMANAGER_OPTS=-Dx=manager \
               YARN_NODEMANAGER_OPTS=-Dx=node YARN_PROXYSERVER_OPTS=-Dx=proxy HADOOP_OPTS=-Dx=all";
    assert_eq!(x_for_each(own), ["client", "manager", "node", "proxy"]);
    assert_eq!(x_for_each("YARN_NODEMANAGER_OPTS=-Dx"), ["${x}", "${x}", "", "${x}"]);
    assert_eq!(x_for_each("hadoop_add_param HADOOP_OPTS Dx= -Dx=added"), ["added"; 4]);
    assert_eq!(x_for_each("export JAVA_TOOL_OPTIONS=-Dx=1 HADOOP_OPTS=-Dx=2"), ["2"; 4]);
    assert_eq!(x_for_each("export _JAVA_OPTIONS=-Dx=3 HADOOP_OPTS=-Dx=2"), ["3"; 4]);
}

#[test]
fn an_older_name_replaces_the_newer_one() {
    assert_eq!(x_for_each("HADOOP_OPTS=-Dx=1 YARN_OPTS=-Xmx1g"), ["${x}"; 4]);
    let older = "HADOOP_NODEMANAGER_OPTS=-Dx=older YARN_NODEMANAGER_OPTS=-Dx=newer \
                 YARN_CLIENT_OPTS=-Dx=yarn HADOOP_CLIENT_OPTS=-Dx=hadoop";
    assert_eq!(x_for_each(older), ["yarn", "${x}", "older", "${x}"]);
    let site = script("export HADOOP_LOG_DIR=/new; YARN_LOG_DIR=/old");
    assert_eq!(site.environment().variable("HADOOP_LOG_DIR"), Some("/old"));
}

#[test]
fn each_script_sees_what_hadoop_has_set_by_then() {
    let seen = r#""$HADOOP_OS_TYPE $HADOOP_COMMON_DIR $HADOOP_YARN_HOME $HADOOP_LOG_DIR $HADOOP_IDENT_STRING""#;
    let files = [
        ("hadoop-env.sh", format!("export A={seen}")),
        ("yarn-env.sh", format!("export B={seen}")),
    ];
    let site = site_in(&files, &[("HADOOP_PREFIX", "/h"), ("USER", "ann")]);
    let variable = |name| site.environment().variable(name);
    assert_eq!(variable("A"), Some("Linux share/hadoop/common   "));
    assert_eq!(variable("B"), Some("Linux share/hadoop/common /h /h/logs ann"));
    assert_eq!([variable("HADOOP_HOME"), variable("HADOOP_LOG_DIR")], [Some("/h"), None]);
    assert!(variable("HADOOP_OPTS").unwrap().contains(" -Dhadoop.log.dir=/h/logs "));
}

#[test]
fn profiles_and_the_users_own_files_run_in_hadoops_order() {
    let home = tempfile::tempdir().unwrap();
    fs::create_dir(home.path().join("libexec")).unwrap();
    for name in ["libexec/hadoop-layout.sh", ".hadoop-env", ".hadooprc"] {
        fs::write(home.path().join(name), format!("export RAN+=' {name}'")).unwrap();
    }
    let files = [
        ("hadoop-env.sh", "RAN+=' hadoop'"),
        ("shellprofile.d/a.sh", "hadoop_add_profile a; _a_hadoop_finalize() { RAN+=' profile'; }"),
        ("hadoop-user-functions.sh", "RAN+=' functions'"),
        ("yarn-env.sh", "RAN+=' yarn'"),
    ];
    let home = home.path().to_str().unwrap();
    let site = site_in(&files, &[("HOME", home), ("HADOOP_HOME", home)]);
    let expected = " libexec/hadoop-layout.sh hadoop functions .hadoop-env yarn .hadooprc profile";
    assert_eq!(site.environment().variable("RAN"), Some(expected));
}

#[test]
fn a_scripts_path_is_never_taken_for_shell() {
    let site = site_in(&[("shellprofile.d/it's $(exit); a.sh", "export A=1")], &[]);
    assert_eq!(problems(&site), [""; 0]);
    assert_eq!(site.environment().variable("A"), Some("1"));
}

#[test]
fn a_script_that_the_caller_has_read_does_not_run_again() {
    let files = [("hadoop-env.sh", "export RAN+=h"), ("yarn-env.sh", "export RAN+=y")];
    let first = site_in(&files, &[]);
    let inherited = &first.environment().variables;
    let inherited: Vec<_> = inherited.iter().map(|(name, value)| (&**name, &**value)).collect();
    assert_eq!(site_in(&files, &inherited).environment().variable("RAN"), Some("hy"));
}

#[test]
fn a_script_that_points_to_another_directory_is_named() {
    let found = problems(&script("\nexport HADOOP_CONF_DIR=/elsewhere"));
    assert!(
        found[0].starts_with("Warning hadoop-env.sh:2: HADOOP_CONF_DIR: is changed"),
        "{found:?}"
    );
}

#[test]
fn mistakes_are_reported_in_a_sourced_file_and_with_any_line_ends() {
    let wide = "\u{feff}export A=1\r\nexprot B\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    let files = [
        ("hadoop-env.sh", Vec::from(". $HADOOP_CONF_DIR/more.sh\rexprot C\r")),
        ("more.sh", "exprot D".into()),
        ("yarn-env.sh", wide.collect()),
    ];
    let site = site_in(&files, &[]);
    assert_eq!(site.environment().variable("A"), Some("1"));
    let places = ["hadoop-env.sh:2", "more.sh:1", "yarn-env.sh:2"];
    let expected =
        places.map(|place| format!("Warning {place}: bash says: exprot: command not found"));
    assert_eq!(problems(&site), expected);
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
