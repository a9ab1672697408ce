//! `/ws/v1/cluster`, in Hadoop's shapes. Each handler decodes its request, calls the service
//! layer as RPC does, and encodes the result.

mod application;
mod applications;
mod attempts;
mod capacity;
mod changes;
pub mod daemon;
mod delegation_tokens;
mod labels;
mod launch_context;
mod lower_tier;
mod metrics;
mod nodes;
mod request;
mod scheduler;
mod submission;

use axum::Router;
use axum::http::Uri;
use axum::routing::{any, get, post, put};
use spinnery_records::{ResourceTypes, Resources};
use spinnery_web::fields;
use spinnery_web::rest::{RestError, Value, api};

use super::WebState;
use request::RestRequest;

const PREFIX: &str = "/ws/v1/cluster";

/// Hadoop's routes that are not served, by how they start.
const UNSUPPORTED_ROUTES: [(&str, &str); 5] = [
    ("/scheduler-conf", "changing queues over REST: edit their file, and refresh them"),
    ("/scheduler-overview", "the scheduler's overview: see /ws/v1/cluster/scheduler"),
    ("/scheduler/", "the scheduler's activities or logs: diagnostics say what a job waits for"),
    ("/queues/", "asking about another user's access to a queue"),
    ("/reservation/", "the reservation system"),
];

pub fn routes() -> Router<WebState> {
    let routes = [
        ("/userinfo", get(daemon::user_info)),
        ("/metrics", get(metrics::show)),
        ("/scheduler", get(scheduler::show)),
        ("/appstatistics", get(applications::statistics)),
        ("/apps", get(applications::list).post(submission::submit)),
        ("/apps/new-application", post(submission::new_application)),
        ("/apps/{id}", get(application::show)),
        ("/apps/{id}/state", get(changes::state).put(changes::set_state)),
        ("/apps/{id}/queue", get(changes::queue).put(changes::set_queue)),
        ("/apps/{id}/priority", get(changes::priority).put(changes::set_priority)),
        ("/apps/{id}/timeouts", get(changes::timeouts)),
        ("/apps/{id}/timeouts/{kind}", get(changes::timeout)),
        ("/apps/{id}/timeout", put(changes::set_timeout)),
        ("/apps/{id}/appattempts", get(attempts::list)),
        ("/apps/{id}/appattempts/{attempt}", get(attempts::show)),
        ("/apps/{id}/appattempts/{attempt}/containers", get(attempts::containers)),
        ("/apps/{id}/appattempts/{attempt}/containers/{container}", get(attempts::container)),
        ("/containers/{container}/signal/{command}", post(changes::signal)),
        ("/delegation-token", post(delegation_tokens::issue).delete(delegation_tokens::cancel)),
        ("/delegation-token/expiration", post(delegation_tokens::renew)),
        ("/nodes", get(nodes::list)),
        ("/nodes/{node}", get(nodes::show)),
        ("/nodes/{node}/resource", post(nodes::resize)),
        ("/nodes/{node}/get-labels", get(labels::of_node)),
        ("/nodes/{node}/replace-labels", post(labels::replace_on_node)),
        ("/get-node-labels", get(labels::list)),
        ("/get-rm-node-labels", get(labels::partitions)),
        ("/get-node-to-labels", get(labels::by_node)),
        ("/label-mappings", get(labels::nodes_by_label)),
        ("/add-node-labels", post(labels::add)),
        ("/remove-node-labels", post(labels::remove)),
        ("/replace-node-to-labels", post(labels::replace)),
        ("/{*other}", any(missing)),
    ];
    api(PREFIX, routes)
}

async fn missing(uri: Uri) -> RestError {
    let path = uri.path().strip_prefix(PREFIX).unwrap_or_default();
    match UNSUPPORTED_ROUTES.iter().find(|(start, _)| path.starts_with(start)) {
        Some((_, feature)) => RestError::unsupported(feature),
        None => RestError::no_route(uri.path()),
    }
}

/// Hadoop's `ResourceInfo`.
fn amounts(types: &ResourceTypes, resources: Resources) -> Value {
    let each = types.iter().enumerate().map(|(index, (name, units))| {
        fields! {
            "maximumAllocation": i64::MAX,
            "minimumAllocation": 0,
            "name": name,
            "resourceType": "COUNTABLE",
            "units": units,
            "value": resources[index],
        }
    });
    fields! {
        "memory": resources.memory_mb(),
        "vCores": i32::try_from(resources.vcores()).unwrap_or(i32::MAX),
        "resourceInformations": fields! { "resourceInformation": Value::from_iter(each) },
    }
}

/// A map from each resource's name to its amount.
fn amounts_by_name(types: &ResourceTypes, resources: Resources) -> Value {
    Value::entries(types.iter().enumerate().map(|(index, (name, _))| (name, resources[index])))
}
