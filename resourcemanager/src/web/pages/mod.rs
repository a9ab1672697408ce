//! The pages, at Hadoop's addresses. Each reads only what it shows, in short reads of the core.

mod about;
mod application;
mod application_list;
mod attempts;
mod chart;
mod containers;
mod labels;
mod lower_tier;
mod nodes;
mod overview;
mod policies;
mod queue;
mod queue_tree;
mod search;

use std::fmt::Display;
use std::str::FromStr;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get};
use maud::{Markup, html};
use spinnery_records::{ApplicationId, Resources};
use spinnery_web::authentication::WebCaller;
use spinnery_web::pages::{Frame, Page, PageRequest, figures};

use super::WebState;
use crate::core::{Core, Identity, Refusal};
use crate::service::{Caller, ReportService, ServiceError};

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
/// How many rows one read of the core gathers.
const ROWS_PER_READ: usize = 16;

/// One request for a page, with its caller and the way to the services.
struct View {
    state: WebState,
    request: PageRequest,
    caller: Caller,
    /// The last part of the path, where that names what the page is about.
    subject: Option<String>,
}

/// Why a page cannot be shown.
struct PageError {
    status: StatusCode,
    reason: String,
}

pub fn routes() -> Router<WebState> {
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
    let home = async |request: PageRequest| Redirect::temporary(&request.link("/cluster"));
    let router = spinnery_web::pages::routes().route("/", get(home));
    pages.into_iter().fold(router, |router, (path, page)| {
        let path = format!("/cluster{path}");
        router.route(&path, page.clone()).route(&format!("{path}/"), page)
    })
}

/// Answers at every address that nothing else claims.
pub async fn missing(uri: Uri, headers: HeaderMap, request: PageRequest) -> Response {
    if uri.path().starts_with("/ws/") {
        let reason = "Spinnery's ResourceManager has no such REST route.\n";
        return (StatusCode::NOT_IMPLEMENTED, reason).into_response();
    }
    let reason = "Spinnery's ResourceManager has no page at this address.\n";
    match PageRequest::is_from_browser(&headers) {
        true => frame(None, false).render(&request, Page::error(StatusCode::NOT_FOUND, reason)),
        false => (StatusCode::NOT_FOUND, reason).into_response(),
    }
}

fn page<Shown>(show: fn(View) -> Shown) -> MethodRouter<WebState>
where
    Shown: Future<Output = Result<Page, PageError>> + Send + 'static,
{
    get(
        move |State(state): State<WebState>,
              subject: Option<Path<String>>,
              sender: WebCaller,
              request: PageRequest| {
            respond(state, sender, subject.map(|Path(subject)| subject), request, show)
        },
    )
}

async fn respond<Shown: Future<Output = Result<Page, PageError>>>(
    state: WebState,
    sender: WebCaller,
    subject: Option<String>,
    request: PageRequest,
    show: fn(View) -> Shown,
) -> Response {
    let settings = state.configuration.current();
    let caller = match state.reader(&sender).await {
        Ok(caller) => caller,
        Err((status, reason)) => {
            let asked = sender.may_claim_name.then(String::new);
            return frame(asked, true).render(&request, Page::error(status, reason));
        }
    };
    let shows_viewer = settings.acls_enabled || sender.own_name().is_some();
    let frame = frame(shows_viewer.then(|| caller.user().to_string()), sender.may_claim_name);
    let shown = show(View { state, request: request.clone(), caller, subject }).await;
    frame.render(
        &request,
        shown.unwrap_or_else(|PageError { status, reason }| Page::error(status, reason)),
    )
}

fn frame(viewer: Option<String>, may_claim_name: bool) -> Frame {
    let menu = MENU.map(|(name, path)| (name, path.to_owned())).into();
    Frame { daemon: "ResourceManager".into(), menu, viewer, may_claim_name }
}

impl From<ServiceError> for PageError {
    fn from(error: ServiceError) -> Self {
        let status = match error {
            ServiceError::Refused(
                Refusal::UnknownApplication(_)
                | Refusal::UnknownAttempt(_)
                | Refusal::UnknownContainer(_),
            ) => StatusCode::NOT_FOUND,
            ServiceError::Refused(Refusal::MayNotView(..)) => StatusCode::FORBIDDEN,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        PageError::new(status, error.to_string())
    }
}

impl PageError {
    fn new(status: StatusCode, reason: String) -> Self {
        PageError { status, reason }
    }

    fn bad_request(reason: impl Display) -> Self {
        PageError::new(StatusCode::BAD_REQUEST, reason.to_string())
    }
}

impl View {
    fn reports(&self) -> &ReportService {
        &self.state.services.reports
    }

    fn id<Id: FromStr<Err: Display>>(&self) -> Result<Id, PageError> {
        self.subject.as_deref().unwrap_or_default().parse().map_err(PageError::bad_request)
    }

    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Core, &Identity) -> T + Send + 'static,
    ) -> Result<T, ServiceError> {
        let caller = self.caller.identity().clone();
        self.reports().read(move |core| Ok(read(core, &caller))).await
    }

    /// Reads about one application, also if only the store still has it.
    async fn read_application<T: Send + 'static>(
        &self,
        id: ApplicationId,
        read: impl FnOnce(&Core, &Identity) -> Result<T, Refusal> + Clone + Send + 'static,
    ) -> Result<T, ServiceError> {
        self.reports().read_application(&self.caller, id, read).await
    }

    /// Reads one row for each key that still has one, a few at a time.
    async fn read_rows<Key: Clone + Send + Sync + 'static, Row: Send + 'static>(
        &self,
        keys: &[Key],
        read: impl Fn(&Core, &Identity, &Key) -> Option<Row> + Clone + Send + 'static,
    ) -> Result<Vec<Row>, ServiceError> {
        let mut rows = Vec::new();
        for keys in keys.chunks(ROWS_PER_READ) {
            let keys = keys.to_vec();
            let read = read.clone();
            let slice = self.read(move |core, caller| {
                keys.iter().filter_map(|key| read(core, caller, key)).collect::<Vec<_>>()
            });
            rows.extend(slice.await?);
        }
        Ok(rows)
    }

    fn resources(&self, amounts: Resources) -> String {
        figures::resources(self.reports().resource_types(), amounts)
    }

    fn application_link(&self, id: ApplicationId) -> Markup {
        html! { a href=(self.request.link(format_args!("/cluster/app/{id}"))) { (id) } }
    }

    fn queue_address(&self, path: &str) -> String {
        self.request.link_with("/cluster/scheduler", &[("queue", path)])
    }
}
