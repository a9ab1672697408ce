//! Measures `shuffle-rate`. The generator writes a job's map outputs, and fetches them as reducers
//! do.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use axum::body::{Body, to_bytes};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::TryStreamExt;
use futures_util::future::{ready, try_join_all};
use hmac::{Hmac, KeyInit, Mac};
use hyper::Request;
use sha1::Sha1;
use spinnery_protocol::security::{write_bytes, write_length};
use spinnery_protocol::wire;

use super::samples;
use crate::daemons::Site;
use crate::load::clients::{self, USER};
use crate::load::http::HttpClient;
use crate::load::runner::CommandRunner;
use crate::measure::repeat;
use crate::report::Samples;

const SERVICE: &str = "mapreduce_shuffle";
const SECRET: &[u8] = b"the job's secret";
/// The default of `mapreduce.reduce.shuffle.parallelcopies`.
const FETCHERS: usize = 5;
const WINDOW: Duration = Duration::from_secs(3);

/// The shape of a job's map outputs.
#[derive(Clone, Copy)]
pub struct Outputs {
    /// The number of maps, which one request names all at once. MapReduce's fetcher names at most
    /// 20.
    maps: usize,
    reducers: usize,
    partition_bytes: usize,
}

pub const SMALL_OUTPUTS: Outputs = Outputs { maps: 20, reducers: 1000, partition_bytes: 4 << 10 };
pub const LARGE_OUTPUTS: Outputs = Outputs { maps: 4, reducers: 8, partition_bytes: 8 << 20 };

struct Job {
    id: String,
    maps: Vec<String>,
    outputs: Outputs,
    address: SocketAddr,
    /// Every map's `file.out`.
    content: Vec<u8>,
}

/// The shuffle's throughput, in megabytes a second.
pub async fn rate(site: &Site, outputs: Outputs) -> Result<Samples> {
    let environment = site.root().join("shuffle.txt");
    let command = format!("echo $LOCAL_DIRS $NM_AUX_SERVICE_{SERVICE} >{}", environment.display());
    let token = wire::StringBytesMap {
        key: Some(SERVICE.into()),
        value: Some(job_token()),
        ..Default::default()
    };
    let context = wire::ContainerLaunchContext {
        service_data: vec![token],
        ..clients::launch_context(&command)
    };
    let mut runner = CommandRunner::start(site, &mut site.client(USER), context).await?;
    runner.run(1, |runner| runner.ended == 1).await?;
    let environment = fs::read_to_string(environment)?;
    let mut values = environment.split_whitespace();
    let directory = values.next().context("the container has no LOCAL_DIRS")?;
    let metadata =
        BASE64_STANDARD.decode(values.next().context("the container was given no port")?)?;
    let port = u32::from_be_bytes(*metadata.first_chunk().context("the port is cut short")?);

    let id = runner.am.id.to_string().replace("application", "job");
    let map = |number| format!("{}_m_{number:06}_0", id.replace("job", "attempt"));
    let job = Job {
        maps: (0..outputs.maps).map(map).collect(),
        id,
        outputs,
        address: (Ipv4Addr::LOCALHOST, u16::try_from(port)?).into(),
        content: samples::text(outputs.reducers * outputs.partition_bytes),
    };
    job.write(Path::new(directory))?;
    site.sync()?;
    // This checks every byte, and warms the JVM. The timed fetches check only their lengths.
    for reducer in 0..outputs.reducers {
        job.verify(reducer).await?;
    }
    job.fetch_for(WINDOW * 2).await?;
    let rate = repeat(async || job.fetch_for(WINDOW).await).await?;
    runner.am.finish().await?;
    Ok(rate)
}

/// A job token as `Token.write` lays it out: identifier, password, kind and service.
fn job_token() -> Vec<u8> {
    let mut token = Vec::new();
    for part in [b"job".as_slice(), SECRET, b"mapreduce.job", b"job"] {
        write_bytes(&mut token, part);
    }
    token
}

impl Job {
    fn write(&self, application_directory: &Path) -> Result<()> {
        let length = self.outputs.partition_bytes as u64;
        let mut index = Vec::new();
        for reducer in 0..self.outputs.reducers as u64 {
            // The offset, and the lengths before and after compression.
            index.extend([reducer * length, length, length].map(u64::to_be_bytes).as_flattened());
        }
        index.extend(u64::from(crc32fast::hash(&index)).to_be_bytes());
        for map in &self.maps {
            let directory = application_directory.join("output").join(map);
            fs::create_dir_all(&directory)?;
            fs::write(directory.join("file.out"), &self.content)?;
            fs::write(directory.join("file.out.index"), &index)?;
        }
        Ok(())
    }

    /// Requests one reducer's partitions, on a new connection since keep-alive is off by default.
    async fn request(&self, reducer: usize) -> Result<Body> {
        let path =
            format!("/mapOutput?job={}&reduce={reducer}&map={}", self.id, self.maps.join(","));
        let mac = Hmac::<Sha1>::new_from_slice(SECRET)?
            .chain_update(format!("{}{path}", self.address.port()));
        let request = Request::get(&path)
            .header("name", "mapreduce")
            .header("version", "1.0.0")
            .header("UrlHash", BASE64_STANDARD.encode(mac.finalize().into_bytes()));
        let response = HttpClient::connect(self.address).await?.send(request).await?;
        ensure!(response.status().is_success(), "a fetch got {}", response.status());
        Ok(response.into_body())
    }

    /// The `ShuffleHeader` that comes before a partition.
    fn header(&self, map: &str, reducer: usize) -> Vec<u8> {
        let mut header = Vec::new();
        write_bytes(&mut header, map.as_bytes());
        for number in [self.outputs.partition_bytes, self.outputs.partition_bytes, reducer] {
            write_length(&mut header, number);
        }
        header
    }

    async fn verify(&self, reducer: usize) -> Result<()> {
        let length = self.outputs.partition_bytes;
        let mut expected = Vec::new();
        for map in &self.maps {
            expected.extend(self.header(map, reducer));
            expected.extend_from_slice(&self.content[reducer * length..][..length]);
        }
        let body = to_bytes(self.request(reducer).await?, usize::MAX).await?;
        ensure!(body == expected, "reducer {reducer} got the wrong bytes");
        Ok(())
    }

    async fn fetch_for(&self, length: Duration) -> Result<f64> {
        let start = Instant::now();
        let fetcher = async |first: usize| {
            let mut fetched = 0;
            let mut reducer = first;
            while start.elapsed() < length {
                reducer = (reducer + FETCHERS) % self.outputs.reducers;
                let chunks = self.request(reducer).await?.into_data_stream();
                let bytes = chunks.try_fold(0, |sum, chunk| ready(Ok(sum + chunk.len()))).await?;
                let each = self.header(&self.maps[0], reducer).len() + self.outputs.partition_bytes;
                ensure!(bytes == each * self.maps.len(), "reducer {reducer} got {bytes} bytes");
                fetched += bytes;
            }
            Ok(fetched)
        };
        let fetched: usize = try_join_all((0..FETCHERS).map(fetcher)).await?.into_iter().sum();
        Ok(fetched as f64 / f64::from(1 << 20) / start.elapsed().as_secs_f64())
    }
}
