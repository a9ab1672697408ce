//! A cluster whose masters always want more, and release containers as fast as it refills.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use spinnery_protocol::rpc::Client;
use spinnery_protocol::wire;
use spinnery_records::Resources;
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::books::{Books, Holdings};
use super::clients::in_parallel;
use super::master::Master;
use super::nodes::Nodes;
use super::pause;
use crate::daemons::{Daemon, Setup, Site};
use crate::queues;
use crate::report::Runs;
use crate::usage::Pid;

/// Gigabytes and vcores. Every leaf has as many masters of each size.
const SIZES: [(u64, u64); 5] = [(2, 1), (4, 1), (4, 3), (8, 2), (12, 6)];
/// Masters release containers only while they hold this much of the cluster.
const NEARLY_FULL: f64 = 0.9;
const WANTED: u32 = 64;
/// A master releases a tenth of its containers in a call, up to this many.
const MOST_RELEASES: usize = 16;
const CALLS_AT_ONCE: usize = 32;
/// How often a master calls when it has nothing to say, as MapReduce's does.
const MASTER_INTERVAL: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(2);
const FILL_LIMIT: Duration = Duration::from_mins(4);

#[derive(Clone, Copy)]
pub struct Shape {
    pub nodes: usize,
    pub node_size: Resources,
    pub heartbeat_interval: Duration,
    pub masters: usize,
}

/// Ending it ends the daemon.
pub struct Cluster {
    pub books: Books,
    /// The one that called longest ago comes first.
    masters: VecDeque<Player>,
    wanted: u32,
    granted_at: Instant,
    rng: fastrand::Rng,
    nodes: Nodes,
    pub daemon: Daemon,
    pub site: Site,
}

struct Player {
    master: Master,
    holdings: Holdings,
    called_at: Instant,
}

/// What happened in one stretch of time. CPU is in cores.
pub struct Window {
    pub grants_per_second: f64,
    pub heartbeats_per_second: f64,
    pub daemon_cpu: f64,
    /// The part of that which its system calls and wake-ups took.
    pub daemon_cpu_in_kernel: f64,
    pub generator_cpu: f64,
}

impl Cluster {
    /// Returns when it is nearly full.
    pub async fn filled(setup: &Setup, shape: Shape) -> Result<Self> {
        let (site, began) = (Site::new(setup)?, Instant::now());
        let daemon = site.resource_manager().await?;
        let Shape { nodes: count, node_size, heartbeat_interval, .. } = shape;
        let mut nodes = Nodes::register(&site, count, node_size).await?;
        let start = async |client: &mut Client, number: usize| {
            let (leaf, (gigabytes, vcores)) =
                (number % queues::LEAVES, SIZES[number / queues::LEAVES % SIZES.len()]);
            let holdings = Holdings::new(leaf, Resources::new(gigabytes * 1024, vcores));
            let mut master = Master::start(&site, client, leaf).await?;
            master.want(holdings.size, WANTED);
            Ok(Player { master, holdings, called_at: Instant::now() })
        };
        let mut masters = in_parallel(&site, shape.masters, start).await?;
        // Any sooner, and each step of a master's start would wait behind them in Apache's queue.
        nodes.begin_heartbeats(heartbeat_interval);
        let mut rng = fastrand::Rng::with_seed(1);
        rng.shuffle(&mut masters);
        // Spreads their idle calls over the interval.
        let now = Instant::now();
        for (place, player) in masters.iter_mut().enumerate() {
            player.called_at =
                now - MASTER_INTERVAL + MASTER_INTERVAL * place as u32 / shape.masters as u32;
        }
        let books = Books::new(nodes.key.clone(), count, node_size);
        let mut cluster = Cluster {
            books,
            masters: masters.into(),
            wanted: WANTED,
            granted_at: now,
            rng,
            nodes,
            daemon,
            site,
        };
        while cluster.books.fullness() < NEARLY_FULL {
            let fullness = cluster.books.fullness();
            ensure!(now.elapsed() < FILL_LIMIT, "{setup} filled only {fullness:.2} of the cluster");
            cluster.churn(Duration::from_millis(500), f64::MAX).await?;
        }
        let [ready, full] = [now - began, now.elapsed()].map(|it| it.as_secs());
        eprintln!("  all had registered after {ready} s, and it filled in {full} s");
        Ok(cluster)
    }

    /// Releases at most `pace` containers a second.
    pub async fn churn(&mut self, length: Duration, pace: f64) -> Result<Window> {
        self.watch(async |cluster| cluster.exchange(length, pace).await).await
    }

    /// Only the nodes call.
    pub async fn rest(&mut self, length: Duration) -> Result<Window> {
        self.watch(async |_| {
            sleep(length).await;
            Ok(())
        })
        .await
    }

    async fn watch(&mut self, load: impl AsyncFnOnce(&mut Self) -> Result<()>) -> Result<Window> {
        let counts = |cluster: &mut Self| {
            let (daemon, own) = (cluster.daemon.pid.cpu()?, Pid::own().cpu()?);
            let (granted, beats) = (cluster.books.granted, cluster.nodes.beats()?);
            anyhow::Ok([granted as f64, beats as f64, daemon.all, daemon.in_kernel, own.all])
        };
        let (before, start) = (counts(self)?, Instant::now());
        let outcome = load(self).await;
        self.daemon.ensure_running()?;
        outcome?;
        let (after, seconds) = (counts(self)?, start.elapsed().as_secs_f64());
        let each_second = |which: usize| (after[which] - before[which]) / seconds;
        Ok(Window {
            grants_per_second: each_second(0),
            heartbeats_per_second: each_second(1),
            daemon_cpu: each_second(2),
            daemon_cpu_in_kernel: each_second(3),
            generator_cpu: each_second(4),
        })
    }

    async fn exchange(&mut self, length: Duration, pace: f64) -> Result<()> {
        let (start, mut released, mut calls) = (Instant::now(), 0, FuturesUnordered::new());
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let now = Instant::now();
            while now < start + length && calls.len() < CALLS_AT_ONCE {
                // Reservations can hold the last of the room until some container ends.
                let is_stalled = now > self.granted_at + MASTER_INTERVAL;
                let may_release = (is_stalled || self.books.fullness() >= NEARLY_FULL)
                    && (released as f64) < pace * (now - start).as_secs_f64();
                let is_due = |it: &mut Player| may_release || now >= it.called_at + MASTER_INTERVAL;
                let Some(mut player) = self.masters.pop_front_if(is_due) else { break };
                if may_release {
                    let count = player.holdings.count().div_ceil(10).min(MOST_RELEASES);
                    self.release(&mut player, count);
                    released += count;
                }
                player.called_at = now;
                calls.push(async move { (player.master.allocate().await, player) });
            }
            tokio::select! {
                biased;
                Some((reply, mut player)) = calls.next() => {
                    self.take(&mut player, reply?)?;
                    self.masters.push_back(player);
                }
                _ = ticks.tick() => if now >= start + length && calls.is_empty() {
                    return Ok(());
                }
            }
        }
    }

    fn release(&mut self, player: &mut Player, count: usize) {
        for _ in 0..count {
            let position = self.rng.usize(..player.holdings.count());
            player.master.release(self.books.strike(&mut player.holdings, position));
        }
    }

    /// Returns how many containers came.
    fn take(&mut self, player: &mut Player, reply: wire::AllocateReply) -> Result<usize> {
        for container in &reply.granted {
            self.books.enter(&mut player.holdings, container)?;
        }
        if !reply.granted.is_empty() {
            player.master.want(player.holdings.size, self.wanted);
            self.granted_at = Instant::now();
        }
        Ok(reply.granted.len())
    }

    /// Withdraws every request, and then releases a fifth of the containers.
    pub async fn make_room(&mut self) -> Result<()> {
        self.wanted = 0;
        self.masters.iter_mut().for_each(|player| player.master.want(player.holdings.size, 0));
        self.churn(MASTER_INTERVAL * 2, 0.0).await?;
        for mut player in std::mem::take(&mut self.masters) {
            let count = player.holdings.count() / 5;
            self.release(&mut player, count);
            self.masters.push_back(player);
        }
        self.churn(MASTER_INTERVAL * 3, 0.0).await.map(drop)
    }

    /// Milliseconds from an ask to its grant, for one master after another. One that waits calls
    /// every millisecond, which no real master does, so that this is the daemon's time alone.
    pub async fn grant_latencies(&mut self, length: Duration) -> Result<Runs> {
        let (mut latencies, start) = (Runs::default(), Instant::now());
        while start.elapsed() < length
            && let Some(mut player) = self.masters.pop_front()
        {
            player.master.want(player.holdings.size, 1);
            let asked_at = Instant::now();
            let reply = loop {
                let reply = player.master.allocate().await?;
                if !reply.granted.is_empty() {
                    break reply;
                }
                ensure!(asked_at.elapsed() < FILL_LIMIT, "an ask got nothing, with room free");
                pause().await?;
            };
            latencies.push(asked_at.elapsed().as_secs_f64() * 1e3);
            let count = self.take(&mut player, reply)?;
            self.release(&mut player, count);
            let reply = player.master.allocate().await?;
            self.take(&mut player, reply)?;
            self.masters.push_back(player);
            pause().await?;
        }
        Ok(latencies)
    }
}
