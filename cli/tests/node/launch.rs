//! What a container is given, and how its end is reported.

use std::fs;

use spinnery_protocol::security::Credentials;
use spinnery_protocol::wire::container_launch_context::ContainerRetryContext;
use spinnery_protocol::wire::container_launch_context::container_retry_context::ContainerRetryPolicy;
use spinnery_protocol::{ExceptionClass, enumeration, field, wire};
use spinnery_records::Resources;

use crate::rig::{Job, Site, assert_has, eventually, until};

#[tokio::test]
async fn a_container_gets_hadoops_variables_and_none_of_the_daemons_others() {
    let site =
        Site::default().set(".admin-env", "SITE=east,LIBS=/site").set(".force.path", "/first");
    fs::write(site.path("yarn-env.sh"), "export JAVA_HOME=/opt/java\n").unwrap();
    let mut command = Site::command();
    command.env("SECRET", "the daemon's").env("TZ", "UTC");
    let rig = site.start_with(command).await;
    let job = Job::script("test -d tmp && test $$ = $JVM_PID && head -c4 container_tokens && env")
        .variable("CLASSPATH", "{{PWD}}<CPS>$LIBS<CPS>{{JAVA_HOME}}")
        .variable("LIBS", "/own")
        .variable("CONTAINER_ID", "forged");
    let id = rig.run(&job).await.id;
    let output = rig.output(id);
    let work = rig.work_directory(id);
    let expected = [
        format!("CLASSPATH={}:/own:/site:/opt/java\n", work.display()),
        format!("HADOOP_TOKEN_FILE_LOCATION={}/container_tokens\n", work.display()),
        format!("LOCAL_DIRS={}\n", work.parent().unwrap().display()),
        format!("LOG_DIRS={}\n", rig.log_directory(id).display()),
        format!("CONTAINER_ID={id}\n"),
        format!("NM_PORT={}\n", rig.node().port),
    ];
    let fixed =
        ["HDTS", "USER=alice\n", "HOME=/home/\n", "TZ=UTC\n", "SITE=east\n", "\nPATH=/first:"];
    expected.iter().map(String::as_str).chain(fixed).for_each(|part| assert_has(&output, part));
    assert!(!output.contains("SECRET"));
}

#[tokio::test]
async fn a_failure_is_reported_at_once_with_the_end_of_stderr() {
    let mut site = Site::default();
    site.heartbeat_ms = 3_600_000;
    let rig = site.start().await;
    let status = rig.run(&Job::script("seq 5000 >&2; echo out of cheese >&2; exit 3")).await;
    assert_eq!(status.exit_status.0, 3);
    assert_has(&status.diagnostics, "Container exited with a non-zero exit code 3. ");
    assert_has(&status.diagnostics, "Last 4096 bytes of stderr :\n");
    assert_has(&status.diagnostics, "5000\nout of cheese\n");
    assert!(!status.diagnostics.contains("\n1000\n"));

    let unbalanced = rig.run(&Job::script("true").variable("A", "\"")).await;
    assert_has(&unbalanced.diagnostics, "unexpected EOF");
}

#[tokio::test]
async fn what_the_node_cannot_give_is_refused_and_not_run_without() {
    let rig = Site::default().start().await;
    let job = Job::script(&format!("touch {}", rig.path("ran").display()));
    let docker = rig.run(&job.clone().variable("YARN_CONTAINER_RUNTIME_TYPE", "docker")).await;
    assert_eq!(docker.exit_status.0, -1);
    assert_has(&docker.diagnostics, "Requested runtime not allowed");
    assert_has(&rig.run(&job.clone().variable("A;B", "")).await.diagnostics, "not a valid name");

    let mut shuffling = job;
    let key = Some("spark_shuffle".to_owned());
    shuffling.context.service_data.push(wire::StringBytesMap { key, ..Default::default() });
    let refusal = rig.try_start(rig.sign(&rig.grant(shuffling.size)), &shuffling).await;
    let expected =
        ExceptionClass::INVALID_AUX_SERVICE.with("The auxService:spark_shuffle does not exist");
    assert_eq!(refusal, Err(expected));
    assert!(!rig.path("ran").exists());
}

#[tokio::test]
async fn a_container_that_asks_for_retries_runs_again_in_its_directory() {
    let rig = Site::default().set(".container-retry-minimum-interval-ms", 0).start().await;
    let mut job = Job::script("echo run >> runs; cat runs; exit 3");
    let policy = enumeration(ContainerRetryPolicy::RETRY_ON_ALL_ERRORS);
    job.context.container_retry_context = field(ContainerRetryContext {
        retry_policy: policy,
        max_retries: Some(2),
        ..Default::default()
    });
    let status = rig.run(&job).await;
    assert_eq!((status.exit_status.0, rig.output(status.id).as_str()), (3, "run\nrun\nrun\n"));
}

#[tokio::test]
async fn use_is_measured_and_an_overrun_ends_with_the_text_that_spark_reads() {
    let rig = Site::default().set(".resource-monitor.interval-ms", 50).start().await;
    let allocate = "printf -v hoard %30000000s; echo ready; while :; do sleep 0.1; done";
    let id = rig.start_ready(&Job::script(&format!("setsid bash -c '{allocate}' & wait"))).await;
    let status = eventually("a heartbeat shows the memory", || {
        let status = rig.manager.state().status.clone();
        (status.containers_utilization.pmem() >= 28).then_some(status)
    });
    let status = status.await;
    let own = status.containers_statuses[0].usage.memory_mb();
    assert_eq!(own as i32, status.containers_utilization.pmem());
    let request =
        wire::GetContainerStatusesRequest { container_id: vec![id.into()], ..Default::default() };
    let attribute = &rig.call(&request).await.unwrap().status[0].container_attributes[0];
    assert_eq!(attribute.key(), "spinnery.used-memory-mb");
    assert!(attribute.value().parse::<u64>().unwrap() >= 28);
    assert!(status.node_utilization.pmem() >= 28);

    let token = field(rig.resize_token(id, 1, Resources::new(20, 1)));
    let shrunk = wire::Container { id: field(id), container_token: token, ..Default::default() };
    rig.manager.state().next_reply.containers_to_update.push(shrunk);
    let status = rig.ended(id).await;
    assert_eq!(status.exit_status.0, -104);
    let final_usage = rig.manager.state().final_usage[&id].clone();
    assert!(final_usage.peak_memory_mb() >= 28);
    assert_eq!(rig.status(id).await.unwrap().container_attributes, []);
    rig.next_heartbeat().await;
    assert_eq!(rig.manager.state().status.containers_utilization.pmem(), 0);
    for part in ["beyond the 'PHYSICAL' memory limit", "MB of 20 MB physical memory used", "Peak"] {
        assert_has(&status.diagnostics, part);
    }

    let busy = rig.start(&Job::script("while ((SECONDS < 600)); do :; done")).await;
    until("a heartbeat shows the CPU", || {
        rig.manager.state().status.containers_utilization.cpu() > 0.0
    })
    .await;
    rig.stop(busy).await;
}

#[tokio::test]
async fn a_containers_end_is_reported_with_its_peak_memory() {
    let rig = Site::default().set(".resource-monitor.interval-ms", 50).start().await;
    let allocate = format!("(printf -v hoard %30000000s; {})", rig.gate("free"));
    let id = rig.start(&Job::script(&format!("{allocate}; {}", rig.gate("end")))).await;
    let used_mb = || rig.manager.state().status.containers_utilization.pmem();
    until("a heartbeat shows the memory", || used_mb() >= 28).await;
    rig.open_gate("free");
    until("a heartbeat shows it freed", || used_mb() < 28).await;
    rig.open_gate("end");

    assert_eq!(rig.ended(id).await.exit_status.0, 0);
    let usage = rig.manager.state().final_usage[&id].clone();
    assert!(usage.memory_mb() < 28 && usage.peak_memory_mb() >= 28, "{usage:?}");
}

#[tokio::test]
async fn virtual_memory_counts_only_where_the_site_says_so() {
    let site = || {
        Site::default().set(".resource-monitor.interval-ms", 20).set(".pmem-check-enabled", false)
    };
    let rig = site().set(".vmem-check-enabled", true).start().await;
    let status = rig.run(&Job::script("sleep 600").size(1, 1)).await;
    assert_eq!(status.exit_status.0, -103);
    assert_has(&status.diagnostics, "of 2.1 MB virtual memory used");
    assert_eq!(
        site().start().await.output_of(&Job::script("sleep 0.3; echo done").size(1, 1)).await,
        "done\n"
    );
}

#[tokio::test]
async fn growth_is_confirmed_to_the_resource_manager_once() {
    let rig = Site::default().start().await;
    let id = rig.start(&Job::script("sleep 600")).await;
    rig.resize(id, 1, Resources::new(512, 2)).await.unwrap();
    assert_eq!(rig.status(id).await.unwrap().capability.memory(), 512);
    let stale = rig.resize(id, 1, Resources::new(1024, 2)).await.unwrap_err();
    assert_has(&stale.message, "has update version [1] >= requested version [1]");
    rig.next_heartbeat().await;
    rig.next_heartbeat().await;
    let increased = rig.manager.state().increased.clone();
    assert_eq!(
        increased.iter().map(|container| container.resource.memory()).collect::<Vec<_>>(),
        [512]
    );
}

#[tokio::test]
async fn an_application_master_gets_its_keystores_and_their_passwords_stay_out_of_the_logs() {
    let rig = Site::default().start().await;
    let secrets = [
        ("keystore", "KEYS"),
        ("keystore.password", "first $secret"),
        ("truststore", "TRUST"),
        ("truststore.password", "second secret"),
    ];
    let secrets =
        secrets.map(|(name, value)| (format!("yarn.application.am.{name}"), value.into()));
    let credentials = Credentials { secrets: secrets.into(), ..Default::default() };
    let script = "cat $KEYSTORE_FILE_LOCATION $TRUSTSTORE_FILE_LOCATION; \
                  stat -c ' %a' yarn_provided.keystore; \
                  echo $KEYSTORE_PASSWORD, $TRUSTSTORE_PASSWORD";
    let job = Job::script(script).variable("KEYSTORE_PASSWORD", "own").credentials(&credentials);
    let id = rig.run(&job).await.id;
    assert_eq!(rig.output(id), "KEYSTRUST 600\nfirst $secret, second secret\n");
    let copy = std::fs::read_to_string(rig.log_directory(id).join("launch_container.sh")).unwrap();
    assert!(!copy.contains("secret"), "{copy}");
}
