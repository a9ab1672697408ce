//! The pages' style sheet, script and icon, which are compiled into the program.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use axum::Router;
use axum::http::header;
use axum::routing::get;

/// A static file that the pages load.
pub struct Asset {
    path: &'static str,
    content_type: &'static str,
    text: &'static str,
}

pub const STYLE: Asset = Asset {
    path: "/static/spinnery.css",
    content_type: "text/css; charset=utf-8",
    text: include_str!("spinnery.css"),
};
pub const SCRIPT: Asset = Asset {
    path: "/static/spinnery.js",
    content_type: "text/javascript; charset=utf-8",
    text: include_str!("spinnery.js"),
};
pub const ICON: Asset = Asset {
    path: "/static/spinnery.svg",
    content_type: "image/svg+xml",
    text: include_str!("spinnery.svg"),
};
const ALL: [Asset; 3] = [STYLE, SCRIPT, ICON];

/// A hash of all assets, which is part of their URLs. Browsers cache an asset for a year, so its
/// URL must change with its content.
static CONTENT_HASH: LazyLock<u64> = LazyLock::new(|| {
    let mut hasher = DefaultHasher::new();
    ALL.map(|asset| asset.text).hash(&mut hasher);
    hasher.finish()
});

impl Asset {
    pub fn address(&self) -> String {
        format!("{}?{:x}", self.path, *CONTENT_HASH)
    }
}

/// The routes that serve the pages' static files.
pub fn routes<State: Clone + Send + Sync + 'static>() -> Router<State> {
    ALL.into_iter().fold(Router::new(), |router, Asset { path, content_type, text }| {
        let headers = [
            (header::CONTENT_TYPE, content_type),
            (header::CACHE_CONTROL, "max-age=31536000, immutable"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        router.route(path, get(move || std::future::ready((headers.clone(), text))))
    })
}
