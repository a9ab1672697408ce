//! The cache, as containers see it. Archives' contents are tested beside the code that reads them.

use std::fs;
use std::io::Write;
use std::process::Command;

use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};
use spinnery_protocol::ExceptionClass;
use spinnery_protocol::wire::local_resource::{LocalResourceType, LocalResourceVisibility};

use crate::rig::{ATTEMPT, Host, Job, Site, assert_has, names_in, until};

#[tokio::test]
async fn containers_share_one_copy_in_the_cache_of_its_visibility() {
    let rig = Site::default().start().await;
    let file = rig.path("a file");
    let archive = rig.path("env.tar.gz");
    fs::write(&file, "echo fetched").unwrap();
    let mut tar = Command::new("tar");
    assert!(
        tar.arg("czf")
            .arg(&archive)
            .arg("-C")
            .arg(rig.path(""))
            .arg("a file")
            .status()
            .unwrap()
            .success()
    );
    let job = Job::script("./public; bin/private; env/'a file'; readlink public bin/private env")
        .resource("public", &file, LocalResourceType::FILE, LocalResourceVisibility::PUBLIC)
        .resource("bin/private", &file, LocalResourceType::FILE, LocalResourceVisibility::PRIVATE)
        .resource(
            "env",
            &archive,
            LocalResourceType::ARCHIVE,
            LocalResourceVisibility::APPLICATION,
        );
    let (first, second) = tokio::join!(rig.output_of(&job), rig.output_of(&job));
    assert_eq!(first, second);
    assert_has(&first, "fetched\nfetched\nfetched\n");
    let own = format!("usercache/alice/appcache/{}/filecache", ATTEMPT.application);
    let caches = ["filecache", "usercache/alice/filecache", &own].map(|cache| rig.local(cache));
    for cache in &caches {
        assert_has(&first, &format!("\n{}/", cache.display()));
        assert_eq!(names_in(cache).len(), 1);
    }

    fs::remove_file(&archive).unwrap();
    fs::remove_dir_all(caches[0].join(&names_in(&caches[0])[0])).unwrap();
    assert_has(&rig.output_of(&job).await, "fetched\nfetched\nfetched\n");

    rig.end_application();
    until("the application's copy is gone", || !caches[2].exists()).await;
    assert_eq!(names_in(&caches[1]).len(), 1);
}

#[tokio::test]
async fn an_oversized_cache_loses_only_what_is_not_in_use() {
    let site = Site::default().set(".localizer.cache.target-size-mb", 0);
    let rig = site.set(".localizer.cache.cleanup.interval-ms", 20).start().await;
    let job = |script, name| {
        fs::write(rig.path(name), name).unwrap();
        Job::script(script).resource(
            name,
            &rig.path(name),
            LocalResourceType::FILE,
            LocalResourceVisibility::PRIVATE,
        )
    };
    let user = rig.start_ready(&job("echo ready; sleep 600", "used")).await;
    rig.output_of(&job("true", "unused")).await;
    let cache = rig.local("usercache/alice/filecache");
    until("one copy is left", || names_in(&cache).len() == 1).await;
    assert_eq!(fs::read_to_string(rig.work_directory(user).join("used")).unwrap(), "used");
    rig.stop(user).await;
    until("none is left", || names_in(&cache).is_empty()).await;
}

#[tokio::test]
async fn a_failed_fetch_fails_its_container_and_leaves_nothing() {
    let rig =
        Site::default().set("spinnery.nodemanager.localizer.max-resource-size-mb", 1).start().await;
    let job = |name| {
        Job::script("true").resource(
            "r",
            &rig.path(name),
            LocalResourceType::ARCHIVE,
            LocalResourceVisibility::PUBLIC,
        )
    };
    fs::write(rig.path("large"), vec![0; 2 << 20]).unwrap();
    fs::write(rig.path("broken.zip"), "PK").unwrap();
    let mut remote = job("large");
    let url = remote.context.local_resources[0]
        .value
        .mut_or_insert_default()
        .resource
        .mut_or_insert_default();
    url.scheme = Some("s3a".to_owned());
    let failures = [
        (job("missing"), "/missing does not exist"),
        (job("large"), "more than 1 MB"),
        (job("broken.zip"), "Failed to download resource file:"),
        (remote, "No FileSystem for scheme \"s3a\""),
    ];
    for (job, cause) in failures {
        let status = rig.run(&job).await;
        assert_eq!(status.exit_status.0, -1000);
        assert_has(&status.diagnostics, cause);
        assert_eq!(names_in(&rig.local("filecache")), [""; 0]);
    }
}

#[tokio::test]
async fn a_name_that_leaves_the_work_directory_is_refused() {
    let rig = Site::default().start().await;
    for name in ["../other", "a/../../other", "/tmp/other", "", ".", "./launch_container.sh"] {
        let job = Job::script("true").resource(
            name,
            &rig.path("yarn-site.xml"),
            LocalResourceType::FILE,
            LocalResourceVisibility::PRIVATE,
        );
        let refusal = rig.try_start(rig.sign(&rig.grant(job.size)), &job).await.unwrap_err();
        assert_eq!(refusal.class, ExceptionClass::YARN);
        assert_has(&refusal.message, "Invalid local resource name");
    }
}

/// A jar with one entry of zeros, whose size follows its data as the `jar` tool writes it.
fn jar_of_zeros(bytes: u32) -> Vec<u8> {
    let zeros = vec![0; bytes as usize];
    let mut checksum = Crc::new();
    checksum.update(&zeros);
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&zeros).unwrap();
    let data = encoder.finish().unwrap();
    let header = b"PK\x03\x04\x14\0\x08\0\x08\0\0\0\x21\x50\0\0\0\0\0\0\0\0\0\0\0\0\x01\0\0\0z";
    let totals = [checksum.sum(), data.len() as u32, bytes].map(u32::to_le_bytes).concat();
    // Unpacking stops at the central directory's signature.
    [&header[..], &data, b"PK\x07\x08", &totals, b"PK\x01\x02", &[0; 42]].concat()
}

#[tokio::test]
async fn a_jar_that_expands_beyond_the_free_space_does_not_fill_the_disk() {
    // Only root can give the daemon a small disk of its own.
    let Some(_root) = Host::without_cgroups() else { return };
    let site = Site::default();
    let local = site.directory("local-dirs");
    fs::create_dir_all(&local).unwrap();
    let mut command = Command::new("unshare");
    command.args([
        "--mount",
        "sh",
        "-c",
        r#"mount -t tmpfs -o size=16m,mode=755 tmpfs "$0" && exec "$@""#,
    ]);
    command.arg(local).arg(Site::command().get_program());
    let rig = site.start_with(command).await;
    let job = |name, bytes| {
        fs::write(rig.path(name), jar_of_zeros(bytes)).unwrap();
        Job::script("wc -c <r/z").resource(
            "r",
            &rig.path(name),
            LocalResourceType::ARCHIVE,
            LocalResourceVisibility::PRIVATE,
        )
    };
    assert_eq!(rig.output_of(&job("small.jar", 3 << 20)).await, "3145728\n");
    assert_has(&rig.run(&job("large.jar", 20 << 20)).await.diagnostics, "it would fill the disk");
}
