//! Measures whether the web pages are as fast with 10,000 applications as with 100.

use std::time::Instant;

use anyhow::{Result, ensure};
use hyper::StatusCode;
use spinnery_protocol::rpc::Client;

use crate::daemons::{Implementation, Scheduler, Setup, Site};
use crate::load::clients::{self, USER};
use crate::load::http::HttpClient;
use crate::queues;
use crate::report::{Report, Samples};

const WAITING: usize = 100;
const ENDED: usize = 9900;
const REQUESTS: usize = 200;

pub async fn run(ours: &Implementation, report: &mut Report) -> Result<()> {
    let site = Site::new(&Setup::new(ours, Scheduler::Capacity))?;
    let _daemon = site.resource_manager().await?;
    let submit = async |client: &mut Client, number: usize| {
        clients::submit(
            client,
            &queues::path(number % site.tree().leaves()),
            Some(clients::launch_context("true")),
        )
        .await
    };
    let waiting = clients::in_parallel(&site, WAITING, submit).await?;
    let pages = [
        ("overview", "/cluster?"),
        ("list", "/cluster/apps?"),
        ("waiting", "/cluster/apps/WAITING?"),
        ("application", &format!("/cluster/app/{}?", waiting[0])),
        ("queues", "/cluster/scheduler?"),
        ("search", "/cluster/apps?search=nightly&"),
        ("vain-search", "/cluster/apps?search=absent&"),
        ("by-memory", "/cluster/apps?order=memory&"),
    ];
    for ended in [0, ENDED] {
        clients::add_ended_applications(&site, ended).await?;
        let mut http = HttpClient::connect(site.web_address()).await?;
        for (name, address) in pages {
            let median = median_ms(&mut http, &format!("{address}user.name={USER}")).await?;
            report.add_own(format!("pages/{}/{name}", WAITING + ended), "ms", Samples::one(median));
        }
    }
    Ok(())
}

async fn median_ms(http: &mut HttpClient, address: &str) -> Result<f64> {
    let mut times = Samples::default();
    for _ in 0..REQUESTS {
        let start = Instant::now();
        let status = http.get(address).await?;
        ensure!(status == StatusCode::OK, "{address} got {status}");
        times.push(start.elapsed().as_secs_f64() * 1e3);
    }
    Ok(times.median())
}
