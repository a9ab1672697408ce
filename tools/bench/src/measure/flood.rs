//! Measures the latency of other callers while one user or one ApplicationMaster (AM) floods a port
//! with calls.

use std::cell::Cell;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use futures_util::future::try_join_all;
use hyper::StatusCode;
use spinnery_protocol::rpc::{CallError, Client};
use spinnery_protocol::{Call, ExceptionClass, wire};
use tokio::runtime::Builder;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::daemons::{Implementation, Scheduler, Setup, Site};
use crate::load::am::ApplicationMaster;
use crate::load::http::HttpClient;
use crate::load::nodes::Node;
use crate::load::topology::id_of;
use crate::load::{SMALL, clients};
use crate::queues;
use crate::report::{Report, Samples};

const APPLICATIONS: usize = 1000;
const CONNECTIONS: usize = 1000;
const WINDOW: Duration = Duration::from_secs(10);
/// The time that the flood gets to open all its connections.
const RAMP_UP: Duration = Duration::from_secs(2);

enum Flood {
    /// Lists of all applications, at the client port.
    Lists(Vec<Client>),
    /// Lists of all applications, over REST.
    Web(SocketAddr),
    /// One AM's `allocate`.
    Am(Vec<Client>),
}

/// How many of a flood's calls were served, and how many refused.
#[derive(Default)]
struct Counts {
    served: Cell<f64>,
    refused: Cell<f64>,
}

/// The well-behaved node, AM, RPC client and web client whose latency is measured.
struct OtherCallers {
    tracker: Client,
    node: Node,
    am: ApplicationMaster,
    client: Client,
    http: HttpClient,
}

pub async fn run(ours: &Implementation, report: &mut Report) -> Result<()> {
    let site = Site::new(&Setup::new(ours, Scheduler::Capacity))?;
    let _daemon = site.resource_manager().await?;
    clients::add_ended_applications(&site, APPLICATIONS).await?;
    let mut others = OtherCallers::new(&site).await?;
    others.measure("calm", report).await?;

    let am = ApplicationMaster::start(&site, &mut site.client("mallory"), &queues::path(0)).await?;
    let many = |connect: &dyn Fn() -> Client| Vec::from_iter((0..CONNECTIONS).map(|_| connect()));
    for (name, flood) in [
        ("client-port", Flood::Lists(many(&|| site.client("mallory")))),
        ("web-port", Flood::Web(site.web_address())),
        ("scheduler-port", Flood::Am(many(&|| site.scheduler(am.login.clone())))),
    ] {
        let flooding = spawn_blocking(|| {
            // A real flood's clients run on other machines, so these must not compete for the CPU.
            rustix::process::nice(19)?;
            Builder::new_current_thread().enable_all().build()?.block_on(flood.run())
        });
        sleep(RAMP_UP).await;
        others.measure(name, report).await?;
        let [served, refused] = flooding.await??;
        // A daemon that answers faster than the flood can read has no cause to refuse it.
        ensure!(served > 0.0, "the flood of the {name} got no answer");
        report.add_own(format!("flood/{name}/served"), "calls/s", Samples::one(served));
        report.add_own(format!("flood/{name}/refused"), "calls/s", Samples::one(refused));
    }
    Ok(())
}

impl Flood {
    /// Returns how many calls a second were served, and refused.
    async fn run(self) -> Result<[f64; 2]> {
        let counts = Counts::default();
        let flooding = async {
            match self {
                Flood::Lists(clients) => {
                    counts.call(clients, wire::GetApplicationsRequest::new()).await
                }
                Flood::Am(clients) => counts.call(clients, wire::AllocateRequest::new()).await,
                Flood::Web(address) => counts.get(address).await,
            }
        };
        timeout(RAMP_UP + WINDOW, flooding).await.ok().transpose()?;
        Ok([counts.served, counts.refused]
            .map(|count| count.get() / (RAMP_UP + WINDOW).as_secs_f64()))
    }
}

impl Counts {
    fn add(&self, is_refused: bool) {
        let count = if is_refused { &self.refused } else { &self.served };
        count.update(|count| count + 1.0);
    }

    async fn call(&self, clients: Vec<Client>, request: impl Call) -> Result<()> {
        let repeat = async |mut client: Client| -> Result<()> {
            loop {
                self.add(match client.call(&request).await {
                    Ok(_) => false,
                    Err(CallError::Refused(exception))
                        if exception.class == ExceptionClass::RETRIABLE =>
                    {
                        true
                    }
                    Err(other) => bail!(other),
                });
            }
        };
        try_join_all(clients.into_iter().map(repeat)).await.map(drop)
    }

    async fn get(&self, address: SocketAddr) -> Result<()> {
        let repeat = async |_| -> Result<()> {
            let mut http = HttpClient::connect(address).await?;
            loop {
                self.add(match http.get("/ws/v1/cluster/apps?user.name=mallory").await? {
                    StatusCode::OK => false,
                    StatusCode::SERVICE_UNAVAILABLE => true,
                    other => bail!("a list got {other}"),
                });
            }
        };
        try_join_all((0..CONNECTIONS).map(repeat)).await.map(drop)
    }
}

impl OtherCallers {
    async fn new(site: &Site) -> Result<Self> {
        let mut tracker = site.tracker();
        let mut client = site.client("bob");
        let node = Node::register(&mut tracker, &id_of(0), SMALL, Vec::new()).await?;
        let am = ApplicationMaster::start(site, &mut client, &queues::path(0)).await?;
        let http = HttpClient::connect(site.web_address()).await?;
        Ok(OtherCallers { tracker, node, am, client, http })
    }

    async fn measure(&mut self, phase: &str, report: &mut Report) -> Result<()> {
        let OtherCallers { tracker, node, am, client, http } = self;
        let request = wire::GetClusterMetricsRequest::new();
        let times = tokio::try_join!(
            timed(async || node.heartbeat_idle(tracker).await),
            timed(async || Ok(am.allocate().await.map(drop)?)),
            timed(async || Ok(client.call(&request).await.map(drop)?)),
            timed(async || {
                let status = http.get("/ws/v1/cluster/metrics?user.name=bob").await?;
                ensure!(status == StatusCode::OK, "another web client got {status}");
                Ok(())
            }),
        )?;
        let names = ["heartbeat", "other-master", "other-client", "other-browser"];
        for (caller, times) in names.into_iter().zip(<[Samples; 4]>::from(times)) {
            for (name, quantile) in [("median", 0.5), ("p99", 0.99)] {
                let name = format!("flood/{phase}/{caller}/{name}");
                report.add_own(name, "ms", Samples::one(times.quantile(quantile)));
            }
        }
        Ok(())
    }
}

async fn timed(mut call: impl AsyncFnMut() -> Result<()>) -> Result<Samples> {
    let mut times = Samples::default();
    let end = Instant::now() + WINDOW;
    while Instant::now() < end {
        let start = Instant::now();
        call().await?;
        times.push(start.elapsed().as_secs_f64() * 1e3);
        sleep(Duration::from_millis(fastrand::u64(2..10))).await;
    }
    Ok(times)
}
