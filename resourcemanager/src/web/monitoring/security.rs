//! Prometheus's metrics on authentication and on the renewal of jobs' tokens.

use spinnery_web::metrics::Scrape;

use crate::service::Services;

pub fn add(scrape: &mut Scrape, services: &Services) {
    scrape
        .counter("spinnery_rpc_refused_connections", "RPC connections that failed to authenticate.")
        .set(services.authenticator.refused_connections() as f64);
    let Some(renewer) = &services.renewer else { return };
    let metrics = renewer.metrics();
    scrape
        .gauge("spinnery_tokens", "The delegation tokens that applications have now.")
        .set(metrics.tokens as f64);
    scrape
        .gauge("spinnery_tokens_failing_renewal", "Those whose latest renewal has failed.")
        .set(metrics.failing_tokens as f64);
    for (name, help, count) in [
        ("token_renewals", "Renewals that succeeded.", metrics.renewals),
        ("token_renewal_failures", "Renewals that failed.", metrics.renewal_failures),
        ("tokens_expired", "Tokens whose renewal has failed for good.", metrics.expired_tokens),
        ("token_cancellations", "Cancellations that succeeded.", metrics.cancellations),
        (
            "token_cancellation_failures",
            "Cancellations that failed.",
            metrics.cancellation_failures,
        ),
        ("token_fetches", "Requests for system credentials that succeeded.", metrics.fetches),
        ("token_fetch_failures", "Requests for them that failed.", metrics.fetch_failures),
    ] {
        scrape.counter(&format!("spinnery_{name}"), help).set(count as f64);
    }
}
