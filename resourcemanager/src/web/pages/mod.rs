//! The pages, at Hadoop's addresses. Each reads only what it shows, in short turns with the core.

mod about;
mod application;
mod application_list;
mod attempts;
mod chart;
mod containers;
mod history;
mod labels;
mod nodes;
mod overview;
mod policies;
mod queue;
mod queue_tree;
mod search;
mod sightings;

use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get};
use maud::{Markup, html};
use spinnery_conf::Viewers;
use spinnery_records::{ApplicationId, Resources};
use spinnery_web::callers::viewer;
use spinnery_web::pages::{Frame, Page, PageRequest, figures};

use crate::Cluster;
use crate::core::{Caller, Core, Refusal};
pub use history::keep_history;

const OVERVIEW: &str = "Overview";
const APPLICATIONS: &str = "Applications";
const QUEUES: &str = "Queues";
const POLICIES: &str = "Policies";
const NODES: &str = "Nodes";
const ABOUT: &str = "About";
const MENU: [(&str, &str); 6] = [
    (OVERVIEW, "/cluster"),
    (APPLICATIONS, "/cluster/apps"),
    (QUEUES, "/cluster/scheduler"),
    (POLICIES, "/cluster/policies"),
    (NODES, "/cluster/nodes"),
    (ABOUT, "/cluster/cluster"),
];
/// How many rows are read from the core in one turn.
const ROWS_PER_TURN: usize = 16;

/// What the pages remember that the core has no use for. It lasts for one term.
#[derive(Default)]
pub struct Recent {
    history: history::History,
    pub sightings: sightings::Sightings,
}

/// One request for a page.
struct View {
    cluster: Arc<Cluster>,
    visit: PageRequest,
    caller: Caller,
    /// The last part of the path, where that names what the page is about.
    subject: Option<String>,
}

struct RestError(StatusCode, String);

pub fn routes() -> Router<Arc<Cluster>> {
    let pages = [
        ("", page(overview::show)),
        ("/apps", page(application_list::show)),
        ("/apps/{state}", page(application_list::show)),
        ("/app/{id}", page(application::show)),
        ("/appattempt/{id}", page(attempts::show)),
        ("/container/{id}", page(containers::show)),
        ("/scheduler", page(queue_tree::show)),
        ("/policies", page(policies::show)),
        ("/nodes", page(nodes::show)),
        ("/nodes/{state}", page(nodes::show)),
        ("/nodelabels", page(labels::show)),
        ("/cluster", page(about::show)),
    ];
    let home = async |visit: PageRequest| Redirect::temporary(&visit.link("/cluster"));
    let router = spinnery_web::pages::routes().route("/", get(home));
    pages.into_iter().fold(router, |router, (path, page)| {
        let path = format!("/cluster{path}");
        router.route(&path, page.clone()).route(&format!("{path}/"), page)
    })
}

/// Answers at every address that nothing else claims.
pub async fn missing(uri: Uri, headers: HeaderMap, visit: PageRequest) -> Response {
    if uri.path().starts_with("/ws/") {
        let reason = "Spinnery's ResourceManager has no such REST route.\n";
        return (StatusCode::NOT_IMPLEMENTED, reason).into_response();
    }
    let reason = "Spinnery's ResourceManager has no page at this address.\n";
    match PageRequest::is_from_browser(&headers) {
        true => frame(None).around(&visit, Page::fault(StatusCode::NOT_FOUND, reason)),
        false => (StatusCode::NOT_FOUND, reason).into_response(),
    }
}

fn page<Shown>(show: fn(View) -> Shown) -> MethodRouter<Arc<Cluster>>
where
    Shown: Future<Output = Result<Page, RestError>> + Send + 'static,
{
    get(
        move |State(cluster): State<Arc<Cluster>>,
              subject: Option<Path<String>>,
              visit: PageRequest| {
            answer(cluster, subject.map(|Path(subject)| subject), visit, show)
        },
    )
}

async fn answer<Shown: Future<Output = Result<Page, RestError>>>(
    cluster: Arc<Cluster>,
    subject: Option<String>,
    visit: PageRequest,
    show: fn(View) -> Shown,
) -> Response {
    let viewers = &cluster.settings.web_proxy.viewers;
    let user = match viewer(viewers, visit.claimed()) {
        Ok(user) => user,
        Err((status, reason)) => {
            let asked = matches!(viewers, Viewers::Named).then(String::new);
            return frame(asked).around(&visit, Page::fault(status, reason));
        }
    };
    let matters = cluster.settings.acls_enabled || visit.claimed().is_some();
    let frame = frame(matters.then(|| user.clone()));
    let caller = super::reader(&cluster, user).await;
    let shown = show(View { cluster, visit: visit.clone(), caller, subject }).await;
    frame.around(
        &visit,
        shown.unwrap_or_else(|RestError(status, reason)| Page::fault(status, reason)),
    )
}

fn frame(viewer: Option<String>) -> Frame {
    let menu = MENU.map(|(name, path)| (name, path.to_owned())).into();
    Frame { daemon: "ResourceManager".into(), menu, viewer }
}

impl From<Refusal> for RestError {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal {
            Refusal::UnknownApplication(_)
            | Refusal::UnknownAttempt(_)
            | Refusal::UnknownContainer(_) => StatusCode::NOT_FOUND,
            Refusal::MayNotView(..) => StatusCode::FORBIDDEN,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        RestError(status, refusal.to_string())
    }
}

impl RestError {
    fn bad_request(reason: impl Display) -> Self {
        RestError(StatusCode::BAD_REQUEST, reason.to_string())
    }
}

impl View {
    fn id<Id: FromStr<Err: Display>>(&self) -> Result<Id, RestError> {
        self.subject.as_deref().unwrap_or_default().parse().map_err(RestError::bad_request)
    }

    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Core, &Caller) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let caller = self.caller.clone();
        self.cluster.core.read(move |core| Ok(read(core, &caller))).await
    }

    /// About one application, also if only the store still knows it.
    async fn read_about<T: Send + 'static>(
        &self,
        id: ApplicationId,
        read: impl FnOnce(&Core, &Caller) -> Result<T, Refusal> + Clone + Send + 'static,
    ) -> Result<T, Refusal> {
        let caller = self.caller.clone();
        self.cluster.read_about(id, move |core| read(core, &caller)).await
    }

    /// One row for each key that still has one.
    async fn read_rows<Key: Clone + Send + Sync + 'static, Row: Send + 'static>(
        &self,
        keys: &[Key],
        read: impl Fn(&Core, &Caller, &Key) -> Option<Row> + Clone + Send + 'static,
    ) -> Result<Vec<Row>, Refusal> {
        let mut rows = Vec::new();
        for keys in keys.chunks(ROWS_PER_TURN) {
            let keys = keys.to_vec();
            let read = read.clone();
            let turn = self.read(move |core, caller| {
                keys.iter().filter_map(|key| read(core, caller, key)).collect::<Vec<_>>()
            });
            rows.extend(turn.await?);
        }
        Ok(rows)
    }

    fn resources(&self, amounts: Resources) -> String {
        figures::resources(&self.cluster.types, amounts)
    }

    fn application_link(&self, id: ApplicationId) -> Markup {
        html! { a href=(self.visit.link(format_args!("/cluster/app/{id}"))) { (id) } }
    }

    fn queue_address(&self, path: &str) -> String {
        self.visit.link_with("/cluster/scheduler", &[("queue", path)])
    }
}
