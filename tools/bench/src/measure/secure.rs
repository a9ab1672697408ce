//! Measures `secure-allocation-rate` and `secure-login-time`: the scheduling load with Kerberos for
//! nodes and clients, and with every connection encrypted.
//!
//! The ciphers are those that Java's clients choose: the ticket's AES under Kerberos, and triple
//! DES under the ApplicationMasters' tokens.

use std::rc::Rc;

use anyhow::Result;

use super::scheduling::{MIN_SHARE, Throughput, measure_throughput};
use crate::daemons::{Implementation, Krb5ConfLocation, Realm, Scheduler, Setup};
use crate::load::cluster::Cluster;
use crate::load::workload::ClusterShape;
use crate::report::{Metric, Report, Samples};

const TARGET: f64 = 10.0;

struct Measurements {
    throughput: Throughput,
    /// From when all nodes connect at once until the last has registered.
    login_ms: Samples,
}

pub async fn run(
    ours: &Implementation,
    apache: Option<&Implementation>,
    shape: ClusterShape,
    krb5_conf: &Krb5ConfLocation,
    report: &mut Report,
) -> Result<()> {
    let realm = Rc::new(Realm::start(krb5_conf)?);
    let secure = |implementation| Setup {
        realm: Some(Rc::clone(&realm)),
        ..Setup::new(implementation, Scheduler::Capacity)
    };
    // Tuned Capacity is Apache's fastest scheduler without security.
    let apache_result = match apache {
        Some(apache) => Some(measure(&Setup { is_tuned: true, ..secure(apache) }, shape).await?),
        None => None,
    };
    let own = measure(&secure(ours), shape).await?;
    let metric = |name, unit, pick: fn(&Measurements) -> &Samples| {
        Metric::new(name, unit, pick(&own).clone(), apache_result.as_ref().map(pick).cloned())
    };
    report.add_with_target(
        metric("secure-allocation-rate", "containers/s", |measured| &measured.throughput.rate),
        TARGET,
    );
    report.add(metric("secure-login-time", "ms", |measured| &measured.login_ms));
    report.add(metric("rm-load-flat-out/secure", "cores", |measured| {
        &measured.throughput.daemon_cpu
    }));
    report.add(metric("generator-load-flat-out/secure", "cores", |measured| {
        &measured.throughput.generator_cpu
    }));
    Ok(())
}

async fn measure(setup: &Setup, shape: ClusterShape) -> Result<Measurements> {
    eprintln!("{setup}: {} nodes, with Kerberos and privacy", shape.nodes);
    let mut cluster = Cluster::busy(setup, shape).await?;
    let login_ms = Samples::one(cluster.nodes_registered_in.as_secs_f64() * 1e3);
    let floor = if setup.is_apache() { 0.0 } else { MIN_SHARE };
    let throughput = measure_throughput(&mut cluster, floor).await?;
    cluster.finish().await?;
    Ok(Measurements { throughput, login_ms })
}
