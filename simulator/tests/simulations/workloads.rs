//! Tests of the three trace formats: SWIM, SLS and a saved list of applications.

use spinnery_simulator::Millis;

use super::*;

fn with_trace(workload: &str, trace: &str) -> Directory {
    let scenario = format!(
        "nodes = [{{ vcores = 100, memory-mb = 400_000 }}]\n[workload]\nfile = 'trace'\n{workload}"
    );
    Directory::with(&[("s.toml", &scenario), ("trace", trace)])
}

#[track_caller]
fn assert_rejected(format: &str, trace: &str, start: &str) {
    let error = with_trace(&format!("format = '{format}'"), trace).load().err().expect(trace);
    assert!(error.starts_with(start), "{trace}\n{error}");
}

const SWIM: &str = "job0\t9\t9\t2684354560\t1048576\t0\njob1\t1000\t991\t0\t0\t0\n";

#[test]
fn a_swim_job_reduces_after_all_its_maps() {
    let workload = "format = 'swim'\ntenants = [{ queue = 'q', user = 'u', vcores = 2 }]";
    let directory = with_trace(workload, SWIM);
    let outcome = directory.run();
    let [a, b, c, reduce, empty] = spans(&outcome, "root.q")[..] else { panic!("{outcome:?}") };
    // Each map reads 853 MB at 8 MB a second after a start-up of 10 seconds, give or take a
    // quarter.
    assert!(
        [a, b, c]
            .iter()
            .all(|(start, end)| *start == 9.0 && (87.0..147.0).contains(&(end - start)))
    );
    assert_eq!((reduce.0, empty.0), (a.1.max(b.1).max(c.1), 1000.0));
    assert!(
        outcome.containers.iter().all(|container| container.vcores == 2 && &*container.user == "u")
    );
    assert!(directory.load().unwrap().notes[0].contains("invented"));
}

#[test]
fn swim_reads_the_same_however_it_was_saved() {
    let containers =
        |trace: &str| format!("{:?}", with_trace("format = 'swim'", trace).run().containers);
    let retyped =
        format!("\u{feff}# A sample\n\n{}", SWIM.replace('\t', "  ").replace('\n', " \r\n"));
    assert_eq!(containers(&retyped), containers(SWIM));
    let exported = SWIM.replace("1000", "\"1.0E+03\"").replace("991", "991.0").replace('\n', "\r");
    assert_eq!(containers(&exported), containers(SWIM));
    assert_rejected("swim", &format!("{SWIM}Total\t1\t1\t1\t1\t1"), "trace:3: this row looks like");
    assert_rejected("swim", "a\t1\t1\t1\t1\t1\nb\t1\t1\t1\t1", "trace:2: a SWIM row has 6 columns");
    assert_rejected(
        "swim",
        "a\t1\t1\t1.024\t1\t1",
        "trace:1: the input bytes \"1.024\" is not valid",
    );
    assert_rejected(
        "swim",
        &format!("a\t1\t1\t{}\t0\t0", u64::MAX),
        "trace:1: there are more than",
    );
    assert_rejected("swim", "\n", "s.toml:2: trace has no job");
}

#[test]
fn a_whole_swim_day_loads() {
    let trace = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../shared/traces/FB-2010_samples_24_times_1hr_0.tsv");
    if !trace.exists() {
        return eprintln!("SKIPPED: there is no {}", trace.display());
    }
    let overrides = Overrides { workload: Some(trace), ..Overrides::default() };
    let scenario = Scenario::load(&example("scenarios/swim-day.toml"), overrides).unwrap();
    assert_eq!(scenario.job_count(), 24_442);
}

const SLS_JOBS: [&str; 2] = [
    r#"{"am.type": "mapreduce", "job.start.ms": 5000, "job.queue.name": "q", "job.id": "first",
        "job.user": "u", "am.memory-mb": 2048, "job.tasks": [
        {"container.type": "reduce", "container.priority": 10, "container.duration.ms": 1500},
        {"container.host": "/r/n", "container.start.ms": 6000, "container.end.ms": 9000},
        {"count": "2", "duration.ms": 1000, "container.memory-mb": 3000, "container.vcores": 2}]}"#,
    r#"{"job.start.ms": 65000, "job.count": 2, "job.tasks": [{"container.duration.ms": 1000}]}"#,
];

#[test]
fn sls_jobs_have_ams_and_stages() {
    let [first, second] = SLS_JOBS;
    let in_a_row = format!("{{\"num.nodes\": 3, \"num.racks\": 1}}\n{first}\n{second}");
    for trace in [in_a_row, format!("[{first},\r\n{second}]")] {
        let outcome = with_trace("format = 'sls'", &trace).run();
        let expected = [(0.0, 4.5), (0.0, 1.0), (0.0, 1.0), (0.0, 3.0), (3.0, 4.5)];
        assert_eq!(spans(&outcome, "root.q"), expected);
        let sizes =
            outcome.containers[..3].iter().map(|container| (container.memory_mb, container.vcores));
        assert_eq!(sizes.collect::<Vec<_>>(), [(2048, 1), (3000, 2), (3000, 2)]);
        assert_eq!(spans(&outcome, "root.default"), [(60.0, 61.0); 4]);
    }
    assert_eq!(with_trace("format = 'sls'\nmasters = false", second).run().containers.len(), 2);
}

/// Hadoop 3.4.2's `RumenToSLSConverter` wrote the file, from a Rumen trace of two made-up jobs.
#[test]
fn what_hadoops_converter_writes_is_read() {
    let outcome =
        with_trace("format = 'sls'\nmasters = false", include_str!("../fixtures/rumen2sls.json"))
            .run();
    assert_eq!(spans(&outcome, "root.etl"), [(0.0, 20.0), (0.0, 30.0), (30.0, 40.0)]);
    assert_eq!(spans(&outcome, "root.adhoc"), [(100.0, 107.0)]);
}

#[test]
fn mistakes_in_sls() {
    for (job, error) in [
        ("{\"job.start.ms\": 0}", "trace:2: this job has no job.tasks"),
        ("{\"job.tasks\": [{}]}", "trace:2: task 1 of this job: it needs container.duration.ms"),
        (
            "{\"job.tasks\": [\n{\"count\": \"x\"}]}",
            "trace:3: invalid value: string \"x\", expected a whole",
        ),
        ("{\"job.tasks\": [{\"duration.ms\": -1}]}", "trace:2: task 1 of this job: it lasts -1 ms"),
        (
            "{\"job.tasks\": [{\"duration.ms\": 1, \"count\": 1e12}]}",
            "trace:2: there are more than",
        ),
        ("{\"job.tasks\": [\n", "trace:3: this is not valid JSON"),
    ] {
        assert_rejected("sls", &format!("{}\n{job}", SLS_JOBS[1]), error);
    }
}

const APPS: &str = r#"{"apps": {"app": [
    {"id": "application_1_0002", "user": "u", "queue": "default", "state": "KILLED", "startedTime": 1700000000000,
     "launchTime": 0, "elapsedTime": 5000, "memorySeconds": 0, "vcoreSeconds": 0},
    {"id": "application_1_0001", "user": "u", "name": "etl", "queue": "root.q", "state": "FINISHED",
     "priority": 0, "startedTime": 1700000100000, "launchTime": 1700000400000, "finishedTime": 1700001000000,
     "elapsedTime": 900000, "memorySeconds": 3686400, "vcoreSeconds": 1800, "allocatedMB": -1}]}}"#;

#[test]
fn a_saved_application_is_replayed_with_its_parallelism_and_without_its_wait() {
    let directory = with_trace("format = 'apps'", &format!("{APPS}\n{APPS}"));
    let outcome = directory.run();
    assert_eq!(spans(&outcome, "root.q"), [[(0.0, 300.0); 3], [(300.0, 600.0); 3]].concat());
    assert!(
        outcome
            .containers
            .iter()
            .all(|container| (container.memory_mb, container.vcores) == (2048, 1))
    );
    assert!(directory.load().unwrap().notes[1].contains("1 of 2 applications"));

    let overrides = Overrides {
        config: Some(example("fair")),
        workload: Some(directory.root.path().join("trace")),
        ..Overrides::default()
    };
    let replay = Scenario::load(&example("scenarios/last-week.toml"), overrides).unwrap();
    for outcome in run_all(&replay) {
        assert_eq!((&*outcome.jobs[0].queue, outcome.makespan), ("root.people.u", Millis(600_000)));
    }
}

/// The file is an unedited reply of Apache YARN 3.5.0.
#[test]
fn a_reply_that_apache_yarn_wrote_is_replayed() {
    let directory = with_trace("format = 'apps'", include_str!("apache-apps.json"));
    let outcome = directory.run();
    assert_eq!(spans(&outcome, "root.default"), [(0.0, 1.0)]);
    assert_eq!(spans(&outcome, "root.eng.etl"), [(2.308, 7.308); 2]);
    let notes = directory.load().unwrap().notes;
    assert!(notes[1].contains("held nothing: 2 of 5"), "{notes:?}");
    assert!(notes[2].contains("hid them: 1 of 5"), "{notes:?}");
}

#[test]
fn mistakes_in_a_saved_reply() {
    assert_rejected("apps", "{\"apps\": null}", "s.toml:2: trace has no job");
    assert_rejected(
        "apps",
        &APPS.replace("1700000100000", "1700000100"),
        "trace:4: startedTime is",
    );
    assert_rejected("apps", "{\"apps\": {}}", "s.toml:2: trace has no job");
    assert_rejected("apps", "{\"clusterInfo\": {}}", "trace:1: missing field `apps`");
    assert_rejected("apps", "<?xml version=\"1.0\"?><apps/>", "trace:1: this is not valid JSON");
    assert_rejected("apps", &APPS.replace("1800", "true"), "trace:6: invalid type: boolean");
    assert_rejected("apps", &APPS.replace("1800", "9e18"), "trace:4: there are more than");
}
