//! Tests of the commands on a Kerberized cluster, with a real KDC.

mod check;
mod cluster;
mod refusals;
mod site;
mod tokens;

use spinnery_testbed::wait_until;

use crate::cluster::get;
use site::SecureSite;

/// A scrape of a Kerberized ResourceManager, which has metrics that others lack.
pub fn resource_manager_metrics() -> String {
    let mut site = SecureSite::new();
    let address = site.key("yarn.resourcemanager.webapp.https.address");
    site.set([
        ("hadoop.http.authentication.type", "simple"),
        ("yarn.http.policy", "HTTP_ONLY"),
        ("yarn.resourcemanager.webapp.address", &address),
    ]);
    let _resource_manager = site.start_resource_manager();
    let scrape = || get(&address, "/metrics");
    wait_until("it is active", || scrape().contains("\nspinnery_resourcemanager_active 1\n"));
    scrape()
}
