//! Tests of local files, viewfs mount points, and unreachable NameNodes. The tests against a real
//! HDFS are in `compat-tests`.

use std::fs;
use std::io::{ErrorKind, Write, read_to_string};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::symlink;

use spinnery_conf::Site;
use spinnery_filesystems::{FileSystemClient, FileSystemSettings, FileUrl};

fn files(keys: &[(&str, &str)]) -> FileSystemClient {
    let loaded = Site::from_pairs(keys.iter().copied()).read(FileSystemSettings::read);
    FileSystemClient::new(&loaded.settings, "alice")
}

fn write(files: &FileSystemClient, url: &FileUrl, text: &str) {
    let mut file = files.create(url, 0o666).unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file.finish().unwrap();
}

#[test]
fn every_operation_works_behind_a_mount_point() {
    let real = tempfile::tempdir().unwrap();
    let target = format!("file://{}", real.path().display());
    let files =
        files(&[("fs.defaultFS", "viewfs://t"), ("fs.viewfs.mounttable.t.link./logs", &target)]);
    let directory = FileUrl::parse("/logs/a/b");
    let draft = directory.join("x.tmp");
    let target_file = directory.join("x");

    files.create_directories(&directory, 0o1777).unwrap();
    write(&files, &target_file, "old");
    write(&files, &draft, "wool");
    files.rename(&draft, &target_file).unwrap();
    assert_eq!(fs::read_to_string(real.path().join("a/b/x")).unwrap(), "wool");
    assert_eq!(read_to_string(files.open(&target_file).unwrap()).unwrap(), "wool");
    assert_eq!(files.status(&directory.parent().unwrap()).unwrap().mode, 0o1777);
    let status = files.status(&target_file).unwrap();
    assert_eq!((status.name.as_str(), status.bytes, status.mode), ("x", 4, 0o666));
    assert_eq!(files.list(&directory).unwrap(), std::slice::from_ref(&status));

    files.set_mode(&target_file, 0o640).unwrap();
    assert_eq!(files.status(&target_file).unwrap().mode, 0o640);
    let refusal = files.set_owner(&target_file, None, Some("no such group")).unwrap_err();
    assert!(refusal.to_string().contains("does not know \"no such group\""), "{refusal}");

    assert!(files.delete(&directory).unwrap());
    assert!(!files.delete(&directory).unwrap());
    let missing = files.status(&target_file).unwrap_err();
    assert_eq!(missing.kind(), ErrorKind::NotFound);
    assert!(missing.to_string().starts_with("cannot read viewfs://t/logs/a/b/x: "), "{missing}");
}

#[test]
fn nothing_is_written_listed_or_deleted_through_a_link() {
    let real = tempfile::tempdir().unwrap();
    let files = files(&[]);
    let root = FileUrl::parse(real.path().to_str().unwrap());
    fs::create_dir(real.path().join("kept")).unwrap();
    fs::write(real.path().join("kept/file"), "kept").unwrap();
    symlink("kept", real.path().join("door")).unwrap();
    symlink("kept/file", real.path().join("link")).unwrap();

    let listed = files.list(&root).unwrap();
    assert_eq!(
        listed.iter().map(|status| status.is_directory).collect::<Vec<_>>(),
        [false, true, false]
    );
    write(&files, &root.join("link"), "new");
    assert!(files.delete(&root.join("door")).unwrap());
    assert_eq!(fs::read_to_string(real.path().join("kept/file")).unwrap(), "kept");
}

#[test]
fn calls_to_name_nodes_that_never_answer_time_out() {
    let silent = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [first, second] = [0, 1].map(|index| silent[index].local_addr().unwrap().to_string());
    let files = files(&[
        ("ipc.client.rpc-timeout.ms", "100"),
        ("dfs.ha.namenodes.both", "a,b"),
        ("dfs.namenode.rpc-address.both.a", &first),
        ("dfs.namenode.rpc-address.both.b", &second),
    ]);
    for (authority, peers) in [(&*first, first.clone()), ("both", format!("{first}, {second}"))] {
        let failure = files.status(&FileUrl::new("hdfs", authority, "/a")).unwrap_err();
        assert_eq!(failure.kind(), ErrorKind::TimedOut);
        let expected =
            format!("HDFS at {peers} has not answered in 100ms (ipc.client.rpc-timeout.ms)");
        assert!(failure.to_string().ends_with(&expected), "{failure}");
    }
}

#[test]
fn a_name_service_that_is_down_fails_with_each_name_nodes_error() {
    // The local end of a connection refuses callers, and keeps its port from other tests.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let holders = [(); 2].map(|()| TcpStream::connect(listener.local_addr().unwrap()).unwrap());
    let [first, second] = [0, 1].map(|index| holders[index].local_addr().unwrap().to_string());
    let files = files(&[
        ("dfs.client.failover.max.attempts", "2"),
        ("dfs.client.failover.sleep.base.millis", "10"),
        ("dfs.ha.namenodes.both", "a,b"),
        ("dfs.namenode.rpc-address.both.a", &first),
        ("dfs.namenode.rpc-address.both.b", &second),
    ]);
    let failure = files.status(&FileUrl::parse("hdfs://both/a")).unwrap_err().to_string();
    assert!(failure.contains(&format!("HDFS at {first}, {second} cannot be reached")), "{failure}");
    for address in [first, second] {
        assert!(failure.contains(&format!("NameNode {address}: Connection refused")), "{failure}");
    }
}

#[test]
fn an_unsupported_url_is_a_permanent_failure() {
    for url in ["s3a://bucket/a", "viewfs://unknown/a"] {
        let failure = files(&[]).status(&FileUrl::parse(url)).unwrap_err();
        assert_eq!(failure.kind(), ErrorKind::Unsupported, "{failure}");
    }
}
