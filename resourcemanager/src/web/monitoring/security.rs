//! Prometheus's metrics on authentication and on the renewal of jobs' tokens.

use spinnery_web::metrics::Scrape;

use crate::service::Services;

pub fn add(scrape: &mut Scrape, services: &Services) {
    scrape
        .counter("spinnery_rpc_refused_connections", "RPC connections that failed to authenticate.")
        .set(services.authenticator.refused_connections() as f64);
}
