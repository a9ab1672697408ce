//! The cfg parser, on real files and on generated ones.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use spinnery_container_executor::config::{Config, GROUP, MAX_FILE_BYTES, Remark};

fn sound(text: impl AsRef<[u8]>) -> Config {
    let parsed = Config::parse(text.as_ref());
    assert_eq!(parsed.errors, []);
    parsed.config
}

fn lines(remarks: &[Remark]) -> Vec<usize> {
    remarks.iter().map(|remark| remark.line).collect()
}

#[test]
fn defaults_are_hadoops() {
    let config = sound("banned.users=#none given\n");
    assert_eq!(config.banned_users, ["yarn", "mapred", "hdfs", "bin"]);
    assert_eq!((config.group, config.min_user_id, config.may_mount_cgroups), (None, 1000, false));
}

#[test]
fn the_first_value_wins_and_sections_merge() {
    let text = "min.user.id=\nmin.user.id=5\nmin.user.id=6\nfeature.tc.enabled=0\n\
                [cgroups]\nroot=/a\n[gpu]\nroot=/b\nbanned.users=x\n[cgroups]\nyarn-hierarchy=/y/";
    let parsed = Config::parse(text.as_bytes());
    assert_eq!(parsed.config.min_user_id, 5);
    assert_eq!(parsed.config.cgroup_root, Some("/a".into()));
    assert_eq!(parsed.config.cgroup_hierarchy, Some("y".into()));
    assert_eq!(lines(&parsed.ignored), [3, 8, 9]);
}

#[test]
fn a_comment_may_be_in_any_encoding() {
    assert_eq!(sound(b"min.user.id=7 # \xd7\xee\xd0\xa1\n").min_user_id, 7);
}

#[test]
fn what_could_be_misread_is_an_error() {
    for line in [
        "banned.users=alice bob",
        "banned.users=alice;bob",
        "banned.users=alice，bob",
        "banned.users=\"alice\"",
        "banned.users: alice",
        "min.user.id=1,000",
        "min.user.id=-1",
        "feature.mount-cgroup.enabled=yes",
        "yarn.nodemanager.log-dirs=/a,b",
        "[]",
    ] {
        assert_eq!(lines(&Config::parse(format!("#\r\n{line}").as_bytes()).errors), [2], "{line}");
    }
    let utf16: Vec<u8> = "a=b".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(Config::parse(&utf16).errors[0].message.contains("UTF-8"));
    assert!(Config::parse(&vec![b'#'; MAX_FILE_BYTES + 1]).errors[0].message.contains("larger"));
}

#[test]
fn the_corpus_parses() {
    let corpus =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/corpus/container-executor");
    let Ok(files) = fs::read_dir(&corpus) else {
        return io::stderr().write_all(b"SKIPPED the_corpus_parses: no ../shared\n").unwrap();
    };
    for file in files {
        assert!(sound(fs::read(file.unwrap().path()).unwrap()).group.is_some());
    }
    let read = |name| sound(fs::read(corpus.join(name)).unwrap());
    let plain = read("plain.cfg");
    assert_eq!((plain.min_user_id, plain.local_dirs.len(), plain.log_dirs.len()), (500, 1, 1));
    assert_eq!(read("docker-indented.cfg").cgroup_hierarchy, Some("hadoop-yarn".into()));
    let commented = read("gpu-docker-inline-comments.cfg");
    assert_eq!((commented.group.as_deref(), commented.banned_users.len()), (Some("hadoop"), 4));
    assert!(commented.allowed_system_users.is_empty());
}

const NAME: &str = "[a-z_][a-z0-9_.@-]{0,8}";
const DIRECTORY: &str = "(/[a-z0-9%=]{1,5}){1,3}";

prop_compose! {
    fn any_config()(
        group in NAME,
        min_user_id: u32,
        banned_users in prop::collection::vec(NAME, 1..4),
        allowed_system_users in prop::collection::vec(NAME, 0..4),
        [local_dirs, log_dirs] in prop::array::uniform(prop::collection::vec(DIRECTORY.prop_map(PathBuf::from), 0..3)),
        cgroup_root in prop::option::of(DIRECTORY.prop_map(PathBuf::from)),
        cgroup_hierarchy in prop::option::of(NAME.prop_map(PathBuf::from)),
        may_mount_cgroups: bool,
    ) -> Config {
        let group = Some(group);
        Config {
            group, min_user_id, banned_users, allowed_system_users, local_dirs, log_dirs,
            cgroup_root, cgroup_hierarchy, may_mount_cgroups,
        }
    }
}

/// The lines of a file that says `config`, with `pad` wherever people put spaces.
fn spell(config: &Config, pad: &str) -> Vec<String> {
    let comma = format!("{pad},{pad}");
    let paths = |paths: &[PathBuf]| {
        paths.iter().map(|path| path.to_str().unwrap()).collect::<Vec<_>>().join(&comma)
    };
    let line = |key: &str, value: String| format!("{pad}{key}{pad}={pad}{value}{pad}");
    vec![
        line(GROUP, config.group.clone().unwrap()),
        line("min.user.id", config.min_user_id.to_string()),
        line("banned.users", config.banned_users.join(&comma)),
        line("allowed.system.users", config.allowed_system_users.join(&comma)),
        line("yarn.nodemanager.local-dirs", paths(&config.local_dirs)),
        line("yarn.nodemanager.log-dirs", paths(&config.log_dirs)),
        line("feature.mount-cgroup.enabled", config.may_mount_cgroups.to_string()),
        line("min.user.id", "0".to_owned()),
        "[cgroups]".to_owned(),
        line("root", paths(config.cgroup_root.as_slice())),
        "[docker]".to_owned(),
        line("allowed.system.users", "intruder".to_owned()),
        format!("{pad}[cgroups]{pad}"),
        line("yarn-hierarchy", paths(config.cgroup_hierarchy.as_slice())),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6050), ..Default::default() })]

    #[test]
    fn layout_never_changes_the_meaning(
        config in any_config(),
        mark in "\u{feff}?",
        pad in "[ \t\u{a0}]{0,2}",
        line_end in "(#[ -~é核]{0,12})?(\n|\r\n|\r){1,2}",
    ) {
        prop_assert_eq!(sound(mark + &spell(&config, &pad).join(&line_end)), config);
    }

    #[test]
    fn any_bytes_give_remarks_on_lines_that_exist(
        text in "([\\[\\]=#, \n\r/é]|banned.users|min.user.id|cgroups|root){0,40}",
        noise in prop::collection::vec(any::<u8>(), 0..8),
    ) {
        let content = [text.as_bytes(), &noise].concat();
        let last = 1 + content.iter().filter(|byte| b"\r\n".contains(byte)).count();
        let parsed = Config::parse(&content);
        for remark in parsed.errors.iter().chain(&parsed.ignored) {
            prop_assert!((1..=last).contains(&remark.line));
        }
    }
}
