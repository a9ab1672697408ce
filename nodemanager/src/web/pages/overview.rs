//! `/node`: a summary of the node, and its health.

use std::path::PathBuf;

use maud::html;
use spinnery_protocol::HADOOP_VERSION;
use spinnery_records::Resources;
use spinnery_web::pages::Page;
use spinnery_web::pages::figures::{count, counted, duration_text, local_time, memory, resources};
use spinnery_web::pages::parts::{badge, bar, capacity_bar, card, fact, heading, tile};

use super::{NODE, PageError, View, containers, lower_tier};

pub fn show(view: &View, _: &str) -> Result<Page, PageError> {
    let node = view.node;
    let settings = &view.node.settings;
    let health = node.health.status();
    let state = node.state.lock();
    let capacity = state.capacity();
    let machine = state.machine_usage();
    let running = || state.containers().filter(|container| !container.has_ended());
    let held: Resources = running().map(|container| container.grant().resources).sum();
    let grants = running().map(|container| container.grant());
    let guaranteed: Resources =
        grants.filter(|grant| grant.class.is_guaranteed()).map(|grant| grant.resources).sum();
    let measurements = || running().filter_map(|container| container.usage());
    let used_mb: u64 = measurements().map(|measurement| measurement.physical_bytes >> 20).sum();
    let cores = measurements().fold(0.0, |sum, measurement| sum + f64::from(measurement.cores));
    let container_count = running().count();
    let applications = state.applications().len();
    drop(state);

    let gauge = |kind: usize, used: f64| {
        let lower_tier = held - guaranteed;
        capacity_bar(capacity[kind] as f64, guaranteed[kind] as f64, lower_tier[kind] as f64, used)
    };
    let hardware = &settings.hardware;
    let machine_mb = machine.physical_bytes >> 20;
    let directories =
        |paths: &[PathBuf]| html! { @for path in paths { span.tag { (path.display()) } } };
    let held_mb = held.memory_mb();
    let installed = hardware.memory_mb as f64;
    let has_cgroups = settings.executor.linux.as_ref().is_some_and(|linux| linux.cgroups.is_some());
    let is_setuid = settings.executor.linux.is_some();
    let facts = html! {
        dl {
            (fact("Offers", resources(&settings.resource_types, capacity)))
            (fact("Health checked", local_time(health.checked_at)))
            (fact("Executor", if is_setuid { "Setuid" } else { "The NodeManager's own user" }))
            (fact("cgroups", if has_cgroups { "In use" } else { "Not in use" }))
            (fact("Local directories", directories(&node.settings.disks.local)))
            (fact("Log directories", directories(&node.settings.disks.logs)))
            (fact("After an application's end", html! {
                @match &settings.logs.aggregation {
                    Some(aggregation) => { "Its logs go to " (aggregation.root) }
                    None => { "Its logs stay for " (duration_text(settings.logs.local_retention)) }
                }
            }))
            @if !settings.services.is_empty() {
                (fact("Auxiliary services", html! {
                    @for name in settings.services.keys() { span.tag { (name) } }
                }))
            }
            (fact("Speaks the protocols of", format!("Hadoop {HADOOP_VERSION}")))
        }
    };
    let health_badge = badge(if health.is_healthy { "HEALTHY" } else { "UNHEALTHY" });
    let of = |part: String, whole: String| html! { (part) small { " of " (whole) } };
    let body = html! {
        (heading("Node", node.id.to_string(), health_badge))
        @if !health.report.is_empty() {
            section.card.bad[!health.is_healthy].waits[health.is_healthy] #health {
                h2 { "What is wrong" }
                pre { (health.report) }
            }
        }
        div.tiles #tiles {
            (tile("Memory granted", of(memory(held_mb), memory(capacity.memory_mb())), html! {
                (gauge(Resources::MEMORY, used_mb as f64))
                p { (memory(used_mb)) " really used" }
            }))
            (tile("Vcores granted", of(count(held.vcores()), count(capacity.vcores())), html! {
                (gauge(Resources::VCORES, 0.0))
                p { (format!("{cores:.2}")) " cores really used" }
            }))
            (tile("Containers", count(container_count), html! {
                p { "Of " (counted(applications, "application")) }
            }))
            (tile("The machine uses", of(memory(machine_mb), memory(hardware.memory_mb)), html! {
                (bar(installed, &[("track", installed), ("used", machine_mb as f64)]))
                p {
                    (format!("{:.2}", machine.cores)) " of "
                    (counted(hardware.logical_processors, "core"))
                }
            }))
        }
        (card("containers", "Containers", containers::list(view, None)))
        (card("lower-tier", "Best-effort containers", lower_tier::facts(node)))
        (card("facts", "Facts", facts))
    };
    Ok(Page::new(NODE, &node.id, body))
}
