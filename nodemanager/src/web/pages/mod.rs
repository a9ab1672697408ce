//! The HTML pages, at Hadoop's addresses.

mod applications;
mod containers;
pub mod logs;
mod lower_tier;
mod overview;

use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{Redirect, Response};
use axum::routing::{MethodRouter, get};
use maud::{Markup, html};
use spinnery_records::ApplicationId;
use spinnery_web::authentication::WebCaller;
use spinnery_web::pages::{Frame, Page, PageRequest};

use super::log_access::authorize;
use crate::tasks::blocking;
use crate::web::NodeView;

const NODE: &str = "Node";
const APPLICATIONS: &str = "Applications";
const CONTAINERS: &str = "Containers";
const MENU: [(&str, &str); 3] =
    [(NODE, "/node"), (APPLICATIONS, "/node/allApplications"), (CONTAINERS, "/node/allContainers")];

/// One request for a page. Rendering a page may block, on a disk or on a user's groups.
pub struct View<'a> {
    pub node: &'a NodeView,
    pub caller: &'a WebCaller,
    pub request: &'a PageRequest,
}

/// The status and the text of an error page.
pub type PageError = (StatusCode, String);

/// A function that renders a page. Its second argument is the last part of the path, where that
/// names what the page is about.
type Show = fn(&View, &str) -> Result<Page, PageError>;

pub fn routes() -> Router<Arc<NodeView>> {
    let pages: [(&str, Show); 6] = [
        ("", overview::show),
        ("/node", overview::show),
        ("/allApplications", applications::show_all),
        ("/application/{id}", applications::show),
        ("/allContainers", containers::show_all),
        ("/container/{id}", containers::show),
    ];
    let home = async |request: PageRequest| Redirect::temporary(&request.link("/node"));
    let router = spinnery_web::pages::routes().route("/", get(home));
    pages.into_iter().fold(router, |router, (path, show)| {
        router
            .route(&format!("/node{path}"), page(show))
            .route(&format!("/node{path}/"), page(show))
    })
}

fn page(show: Show) -> MethodRouter<Arc<NodeView>> {
    get(
        move |State(node): State<Arc<NodeView>>,
              subject: Option<Path<String>>,
              caller: WebCaller,
              request: PageRequest| {
            blocking(move || {
                let view = View { node: &node, caller: &caller, request: &request };
                let subject = subject.as_ref().map_or("", |Path(subject)| subject);
                view.respond(caller.user().and_then(|_| show(&view, subject)))
            })
        },
    )
}

pub fn parse<Id: FromStr<Err: Display>>(text: &str) -> Result<Id, PageError> {
    text.parse().map_err(|error: Id::Err| (StatusCode::BAD_REQUEST, error.to_string()))
}

impl View<'_> {
    /// Puts the menu around a page, or around its error.
    pub fn respond(&self, page: Result<Page, PageError>) -> Response {
        let mut menu: Vec<_> = MENU.map(|(name, path)| (name, path.to_owned())).into();
        menu.extend(self.resource_manager_url().map(|url| ("The cluster", url + "/cluster")));
        let anonymous =
            self.node.settings.access.as_ref().map(|access| access.anonymous_user.as_str());
        let viewer = self.caller.own_name().or(anonymous).map(str::to_owned);
        let frame = Frame {
            daemon: format!("NodeManager {}", self.node.id),
            menu,
            viewer,
            may_claim_name: self.caller.may_claim_name,
        };
        frame.render(
            self.request,
            page.unwrap_or_else(|(status, reason)| Page::error(status, reason)),
        )
    }

    fn resource_manager_url(&self) -> Option<String> {
        let address = self.node.settings.resource_manager_web_address.as_ref()?;
        let scheme = self.node.settings.security.web_scheme();
        (!address.is_wildcard()).then(|| format!("{scheme}://{address}"))
    }

    /// Fails unless the caller may see an application. Whoever may read its logs may see the rest
    /// of it.
    fn check_access(&self, id: ApplicationId) -> Result<(), PageError> {
        authorize(self.node, id, self.caller).map_err(|refusal| (StatusCode::FORBIDDEN, refusal))
    }

    fn application_link(&self, id: ApplicationId) -> Markup {
        html! { a href=(self.request.link(format_args!("/node/application/{id}"))) { (id) } }
    }

    /// A button that leads to the ResourceManager's page of an application.
    fn cluster_button(&self, id: ApplicationId) -> Markup {
        html! {
            @if let Some(url) = self.resource_manager_url() {
                a.button href=(self.request.link(format_args!("{url}/cluster/app/{id}"))) {
                    "The whole application"
                }
            }
        }
    }
}
