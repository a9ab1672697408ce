//! `/cluster/cluster`: what this ResourceManager is, and how it is set up.

use maud::html;
use spinnery_conf::queues::SchedulerKind;
use spinnery_protocol::HADOOP_VERSION;
use spinnery_web::pages::Page;
use spinnery_web::pages::figures::{count, local_time};
use spinnery_web::pages::parts::{badge, card, fact, heading};

use super::{ABOUT, PageError, View};

const API_LINKS: [(&str, &str); 5] = [
    ("Configuration", "/conf"),
    ("REST", "/ws/v1/cluster/metrics"),
    ("Prometheus", "/prom"),
    ("JMX", "/jmx"),
    ("Health", "/health"),
];

pub fn name_of(kind: SchedulerKind) -> &'static str {
    match kind {
        SchedulerKind::Capacity => "Capacity Scheduler",
        SchedulerKind::Fair => "Fair Scheduler",
        SchedulerKind::Fifo => "FIFO Scheduler",
    }
}

pub async fn show(view: View) -> Result<Page, PageError> {
    let read = view.read(|core, _| {
        let plan = core.scheduler().plan();
        (core.started_at(), plan.kind, plan.allocation, plan.preemption.is_some())
    });
    let (started_at, kind, allocation, preempts) = read.await?;
    let cluster = view.reports().info();
    let settings = view.state.configuration.current();
    let switch = |is_on: bool| if is_on { "On" } else { "Off" };
    let members = settings.recovery.failover.iter().flat_map(|failover| &failover.members);
    let daemon = html! {
        dl {
            (fact("Spinnery", env!("CARGO_PKG_VERSION")))
            (fact("Speaks the protocols of", format!("Hadoop {HADOOP_VERSION}")))
            (fact("Cluster id", cluster.id))
            (fact("Active since", local_time(started_at)))
            (fact("Runs as", &settings.user))
            (fact("Address for clients", cluster.client_address.to_string()))
            (fact("Recovery", switch(cluster.has_store)))
            (fact("High availability", html! {
                @for member in members { span.tag { (member.id) " " (member.addresses.web) } }
                @if settings.recovery.failover.is_none() { "Off" }
            }))
        }
    };
    let rules = html! {
        dl {
            (fact("Queues of the", name_of(kind)))
            (fact("Smallest container", view.resources(allocation.minimum)))
            (fact("Largest container", view.resources(allocation.maximum)))
            (fact("Resource types", html! {
                @for (name, _) in cluster.resource_types.iter() { span.tag { (name) } }
            }))
            (fact("Preemption", switch(preempts)))
            (fact("ACLs", switch(settings.acls_enabled)))
            (fact("Log aggregation", switch(settings.log_timeout.is_some())))
            (fact("Ended applications in lists", count(settings.max_completed_applications)))
        }
    };
    let addresses = html! {
        dl {
            @for (name, path) in API_LINKS {
                (fact(name, html! { a href=(view.request.link(path)) { (path) } }))
            }
        }
    };
    let body = html! {
        (heading("This ResourceManager", ABOUT, badge("ACTIVE")))
        (card("daemon", "The daemon", daemon))
        (card("rules", "Its rules", rules))
        (card("addresses", "For programs", addresses))
    };
    Ok(Page::new(ABOUT, ABOUT, body))
}
