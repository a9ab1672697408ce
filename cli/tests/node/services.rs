//! Auxiliary services' limits and guards. Hadoop's own reducers and services are in `compat-tests`.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use spinnery_conf::security::tls::TlsSettings;
use spinnery_protocol::security::MasterKey;
use spinnery_protocol::{ExceptionClass, wire};
use spinnery_testbed::set_mode;
use spinnery_tls::rustls::{ClientConnection, StreamOwned};
use spinnery_tls::testing::TestStores;

use crate::rig::{ATTEMPT, Host, Job, Rig, Site, assert_has, until};

const SHUFFLE: &str = "mapreduce_shuffle";
const TOKEN: &[u8] = b"\x00\x06secret\x00\x00";

fn shuffling(site: Site) -> Site {
    site.set(".aux-services", SHUFFLE).set("mapreduce.shuffle.port", 0)
}

fn with_data(mut job: Job, service: &str, data: &[u8]) -> Job {
    let key = Some(service.to_owned());
    let value = Some(data.to_vec());
    job.context.service_data.push(wire::StringBytesMap { key, value, ..Default::default() });
    job
}

/// A job whose one map, `m`, has left one partition of zeros.
struct MapOutput {
    port: u16,
    directory: PathBuf,
}

impl MapOutput {
    async fn run(rig: &Rig, bytes: u64) -> MapOutput {
        let script = "mkdir -p ../output/m; touch ../output/m/file.out{,.index}; \
                      echo -n $NM_AUX_SERVICE_mapreduce_shuffle";
        let metadata = rig.output_of(&with_data(Job::script(script), SHUFFLE, TOKEN)).await;
        let port =
            i32::from_be_bytes(BASE64_STANDARD.decode(metadata).unwrap().try_into().unwrap());
        let directory =
            rig.local(&format!("usercache/alice/appcache/{}/output/m", ATTEMPT.application));
        File::create(directory.join("file.out")).unwrap().set_len(bytes).unwrap();
        let entry = [0, bytes, bytes].map(u64::to_be_bytes).concat();
        let mut crc = flate2::Crc::new();
        crc.update(&entry);
        let checksum = u64::from(crc.sum()).to_be_bytes();
        fs::write(directory.join("file.out.index"), [&entry[..], &checksum].concat()).unwrap();
        MapOutput { port: port.try_into().unwrap(), directory }
    }

    fn connect(&self) -> BufReader<TcpStream> {
        BufReader::new(TcpStream::connect(("127.0.0.1", self.port)).unwrap())
    }

    /// Asks for the partition, and reads the head of the answer.
    fn ask(&self, socket: &mut BufReader<impl Read + Write>, more: &str) -> String {
        let path = format!("/mapOutput?job=job_1_0001&reduce=0&map=m{more}");
        let hash = MasterKey::new(0, b"secret").password(format!("{}{path}", self.port).as_bytes());
        let hash = BASE64_STANDARD.encode(hash);
        let request = format!(
            "GET {path} HTTP/1.1\r\nname: mapreduce\r\nversion: 1.0.0\r\nUrlHash: {hash}\r\n\r\n"
        );
        // The node may hang up on a request that it will not read to its end.
        let _ = socket.get_mut().write_all(request.as_bytes());
        let lines = socket.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        lines.collect::<Vec<_>>().join("\n")
    }

    fn fetch(&self) -> String {
        let mut socket = self.connect();
        self.ask(&mut socket, "") + &io::read_to_string(socket).unwrap()
    }
}

fn peak_memory_kb(rig: &Rig) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", rig.daemon.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_output_is_streamed_in_little_memory() {
    const BYTES: u64 = 256 << 20;
    let rig = shuffling(Site::default()).start().await;
    let map_output = MapOutput::run(&rig, BYTES).await;
    let before = peak_memory_kb(&rig);
    let [mut stalled, mut reading] = [map_output.connect(), map_output.connect()];
    assert_has(&map_output.ask(&mut stalled, ""), "200 OK");
    assert_has(&map_output.ask(&mut reading, ""), &format!("content-length: {}", BYTES + 13));
    assert_eq!(io::copy(&mut reading, &mut io::sink()).unwrap(), BYTES + 13);
    assert!(peak_memory_kb(&rig) - before < 32 << 10);
}

#[tokio::test(flavor = "multi_thread")]
async fn connections_and_requests_have_limits() {
    let site = shuffling(Site::default()).set("mapreduce.shuffle.max.connections", 1);
    let rig = site.set("mapreduce.shuffle.connection-keep-alive.timeout", 3600).start().await;
    let map_output = MapOutput::run(&rig, 3).await;
    let _unauthenticated = map_output.connect();
    let mut kept = map_output.connect();
    for _ in 0..2 {
        assert_has(&map_output.ask(&mut kept, "&keepAlive=true"), "keep-alive: timeout=3600");
        let mut body = [0; 8];
        kept.read_exact(&mut body).unwrap();
        assert_eq!(&body, b"\x01m\x03\x03\0\0\0\0");
    }
    let refusal = map_output.fetch();
    assert_has(&refusal, "429 Too Many Requests");
    assert_has(&refusal, "retry-after: 1000");
    assert!(!map_output.ask(&mut kept, &",m".repeat(100_000)).contains("200 OK"));
    until("a connection is allowed again", || map_output.fetch().contains("200 OK")).await;

    let job = with_data(Job::script("true"), SHUFFLE, &vec![0; (1 << 20) + 1]);
    let refusal = rig.try_start(rig.sign(&rig.grant(job.size)), &job).await.unwrap_err();
    assert_has(&refusal.to_string(), "has 1048577 bytes, and the limit is 1048576");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_idle_connection_is_closed() {
    let site =
        shuffling(Site::default()).set("mapreduce.shuffle.connection-keep-alive.enable", true);
    let rig = site.set("mapreduce.shuffle.connection-keep-alive.timeout", 1).start().await;
    assert_has(&MapOutput::run(&rig, 3).await.fetch(), "connection: Keep-Alive");
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_job_users_own_files_are_served() {
    let Some(host) = Host::without_cgroups() else { return };
    let rig = shuffling(host.site()).start_with(host.command()).await;
    let map_output = MapOutput::run(&rig, 3).await;
    for name in ["file.out", "file.out.index"] {
        assert_has(&map_output.fetch(), "200 OK");
        let file = map_output.directory.join(name);
        host.bed.nodemanager.own(&file);
        set_mode(&file, 0o644);
        assert_has(&map_output.fetch(), "its owner is not the job's user");
        host.bed.job_user.own(&file);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn map_outputs_are_served_on_the_same_port_after_a_restart() {
    let mut rig = shuffling(Site::default()).start().await;
    let map_output = MapOutput::run(&rig, 3).await;
    // The node hangs up first, so this connection lingers and keeps the port from other tests.
    assert_has(&map_output.fetch(), "200 OK");
    rig.kill().await;
    rig.restart(Site::command()).await;
    assert!(map_output.fetch().ends_with("\x01m\x03\x03\0\0\0\0"));
    rig.end_application();
    until("the job is forgotten", || map_output.fetch().contains(" 401 ")).await;
}

#[tokio::test]
async fn a_node_runs_without_a_service_that_cannot_start() {
    let site = Site::default().set(".aux-services", "x").set(".aux-services.x.class", "org.X");
    let mut command = Site::command();
    command.env("JAVA_HOME", site.path("no-java"));
    let rig = site.start_with(command).await;
    assert_eq!(rig.output_of(&Job::script("echo ${NM_AUX_SERVICE_x-unset}")).await, "unset\n");
    let job = with_data(Job::script("true"), "x", b"");
    let refusal = rig.try_start(rig.sign(&rig.grant(job.size)), &job).await;
    let expected = "The auxService:x does not exist, as it has not been able to start: \
                    it needs a JDK; install one, and export JAVA_HOME in hadoop-env.sh";
    assert_eq!(refusal, Err(ExceptionClass::INVALID_AUX_SERVICE.with(expected)));
}

#[tokio::test]
async fn a_taken_shuffle_port_stops_the_start() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let site = shuffling(Site::default()).set("mapreduce.shuffle.port", port);
    assert_has(&site.failure(Site::command()).await, "(see mapreduce.shuffle.port)");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_encrypted_shuffle_needs_a_keystore_and_serves_only_tls() {
    const BYTES: u64 = 3 << 20;
    let encrypted = || shuffling(Site::default()).set("mapreduce.shuffle.ssl.enabled", true);
    assert_has(&encrypted().failure(Site::command()).await, "ssl.server.keystore.location");

    let site = encrypted();
    TestStores::write(site.scratch.path()).unwrap();
    let rig = site.start().await;
    let map_output = MapOutput::run(&rig, BYTES).await;
    assert!(!map_output.ask(&mut map_output.connect(), "").contains("HTTP/1.1"));

    let stores = TlsSettings::of(&spinnery_conf::Site::load(&rig.path("")));
    let name = "localhost".try_into().unwrap();
    let client = ClientConnection::new(stores.client().unwrap().config(), name).unwrap();
    let mut socket = BufReader::new(StreamOwned::new(client, map_output.connect().into_inner()));
    assert_has(&map_output.ask(&mut socket, "&keepAlive=true"), "200 OK");
    io::copy(&mut socket.by_ref().take(BYTES + 11), &mut io::sink()).unwrap();
    assert_has(&map_output.ask(&mut socket, ""), &format!("content-length: {}", BYTES + 11));
    assert_eq!(io::copy(&mut socket, &mut io::sink()).unwrap(), BYTES + 11);
}
