//! Converts a URL on the proxy to one on the ApplicationMaster (AM), and back.

use axum::http::{StatusCode, Uri};
use percent_encoding::percent_decode_str;
use spinnery_records::{ApplicationId, MAX_USER_NAME_BYTES};
use spinnery_web::authentication::TOKEN_PARAMETER;
use url::{Position, Url, form_urlencoded};

use super::ProxyError;

pub const PASS_PARAMETER: &str = "spinnery.pass";
const USER_PARAMETER: &str = "user.name";

/// The application, the path and the query that a request to the proxy names.
pub struct ProxyTarget {
    pub application: ApplicationId,
    /// What follows the id, still encoded: nothing, or a path that starts with a slash.
    pub path: String,
    /// The query without the parameters below, which are for the proxy alone.
    query: String,
    pub user: Option<String>,
    /// It may be in the path instead.
    pub pass: Option<String>,
    /// Whether the query had a delegation token.
    pub has_token: bool,
}

impl ProxyTarget {
    pub fn parse(uri: &Uri) -> Result<Self, ProxyError> {
        let rest = uri.path().strip_prefix("/proxy/").unwrap_or_default();
        let (id, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let application = (id.parse())
            .map_err(|error| ProxyError::new(StatusCode::NOT_FOUND, format!("{error}.")))?;
        if has_parent_segment(path) {
            return Err(ProxyError::new(
                StatusCode::BAD_REQUEST,
                "A path may not contain `..`.".into(),
            ));
        }
        let mut kept = Vec::new();
        let mut user = None;
        let (mut pass, path) = split_pass(path);
        let mut has_token = false;
        for pair in uri.query().into_iter().flat_map(|query| query.split('&')) {
            match form_urlencoded::parse(pair.as_bytes()).next() {
                Some((name, value)) if name == USER_PARAMETER => user = Some(value.into_owned()),
                Some((name, value)) if name == PASS_PARAMETER => pass = Some(value.into_owned()),
                Some((name, _)) if name == TOKEN_PARAMETER => has_token = true,
                _ => kept.push(pair),
            }
        }
        if user.as_ref().is_some_and(|user| user.len() > MAX_USER_NAME_BYTES) {
            let reason = format!("A user's name has at most {MAX_USER_NAME_BYTES} bytes.");
            return Err(ProxyError::new(StatusCode::BAD_REQUEST, reason));
        }
        let user = user.filter(|user| !user.is_empty());
        Ok(ProxyTarget {
            application,
            path: path.to_owned(),
            query: kept.join("&"),
            user,
            pass,
            has_token,
        })
    }

    /// The URL on the AM. Only the path and the query of `base` grow, as in
    /// `WebAppProxyServlet.buildTrackingUrl`.
    pub fn beneath(&self, base: &Url) -> Url {
        let mut url = base.clone();
        if self.path.len() > 1 {
            url.set_path(&format!("{}{}", base.path().trim_end_matches('/'), self.path));
        }
        let queries = [base.query().unwrap_or_default(), &self.query];
        let queries: Vec<&str> = queries.into_iter().filter(|query| !query.is_empty()).collect();
        url.set_query((!queries.is_empty()).then(|| queries.join("&")).as_deref());
        url
    }

    /// Where the proxy has what an AM's redirect names, if it lies beneath `base`. An AM
    /// that knows of the proxy puts the proxy's path in front already.
    pub fn redirected(&self, base: &Url, location: &Url) -> Option<ProxyTarget> {
        let prefixes = [&format!("/proxy/{}", self.application), base.path().trim_end_matches('/')];
        let path = (prefixes.iter().filter_map(|prefix| location.path().strip_prefix(prefix)))
            .find(|path| path.is_empty() || path.starts_with('/'))?;
        (location.origin() == base.origin() && !has_parent_segment(path)).then(|| ProxyTarget {
            application: self.application,
            path: path.to_owned(),
            query: location.query().unwrap_or_default().to_owned(),
            user: self.user.clone(),
            pass: None,
            has_token: false,
        })
    }

    /// The address on the proxy, for the same viewer.
    pub fn on_the_proxy(&self) -> String {
        let mut query = form_urlencoded::Serializer::for_suffix(self.query.clone(), 0);
        let query =
            query.extend_pairs(self.user.iter().map(|user| (USER_PARAMETER, user))).finish();
        let path = self.path.strip_prefix('/').unwrap_or_default();
        let mark = if query.is_empty() { "" } else { "?" };
        format!("/proxy/{}/{path}{mark}{query}", self.application)
    }
}

/// Takes off a first segment of the form `spinnery.pass=PASS`.
fn split_pass(path: &str) -> (Option<String>, &str) {
    let rest = path.strip_prefix('/').and_then(|rest| rest.strip_prefix(PASS_PARAMETER));
    let Some(rest) = rest.and_then(|rest| rest.strip_prefix('=')) else { return (None, path) };
    let (pass, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    (Some(pass.to_owned()), path)
}

/// Whether any server might take a part of the path for `..`. Java's drop what follows a `;`.
fn has_parent_segment(path: &str) -> bool {
    let path = percent_decode_str(path).decode_utf8_lossy();
    path.split(['/', '\\']).any(|part| part.split(';').next() == Some(".."))
}

/// Parses the URL that an AM registered. As in Hadoop, one without a scheme, such as `host:4040`,
/// has the `scheme` of the cluster's own web ports.
pub fn tracking_url(text: &str, scheme: &str) -> Option<Url> {
    let text = text.trim();
    let start = text.split(['/', '?']).next().unwrap_or(text);
    let has_scheme = start.ends_with(':') && text[start.len()..].starts_with("//");
    let url = Url::parse(&if has_scheme { text.to_owned() } else { format!("{scheme}://{text}") });
    url.ok().filter(|url| text != "N/A" && ["http", "https"].contains(&url.scheme()))
}

/// The `Host` header and the request line's target.
pub fn host_and_target(url: &Url) -> (&str, &str) {
    (
        &url[Position::BeforeHost..Position::AfterPort],
        &url[Position::BeforePath..Position::AfterQuery],
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const ROOT: &str = "/proxy/application_1_0001";

    fn target(rest: &str) -> Option<ProxyTarget> {
        ProxyTarget::parse(&format!("{ROOT}{rest}").parse().ok()?).ok()
    }

    #[test]
    fn the_rest_goes_beneath_what_was_registered() {
        for (registered, rest, expected) in [
            ("host:4040", "", "http://host:4040/"),
            (
                "host:4040/ui?a=http://b",
                "/x%20y/?c=%2F",
                "http://host:4040/ui/x%20y/?a=http://b&c=%2F",
            ),
            (" HTTP://host/index.html ", "/?user.name=ann", "http://host/index.html"),
            ("host", "/?a=1&delegation=x&%64elegation=y", "http://host/?a=1"),
            ("host/ui", "/spinnery.pass=x/a.js", "http://host/ui/a.js"),
            ("http://[::1]:1/", "//elsewhere:2/", "http://[::1]:1//elsewhere:2/"),
        ] {
            let url = target(rest).unwrap().beneath(&tracking_url(registered, "http").unwrap());
            assert_eq!(url.as_str(), expected);
        }
        for no_page in ["", " ", "N/A", "file:///etc/passwd", "javascript:alert(1)"] {
            assert_eq!(tracking_url(no_page, "http"), None, "{no_page}");
        }
    }

    #[test]
    fn only_a_redirect_beneath_what_was_registered_stays_on_the_proxy() {
        let base = tracking_url("host:1/ui/", "http").unwrap();
        let follow = |location: &str| {
            let next = target("/?user.name=a+b")?.redirected(&base, &base.join(location).ok()?)?;
            Some(next.on_the_proxy())
        };
        let expected = format!("{ROOT}/jobs/?id=1&user.name=a+b");
        for inside in ["jobs/?id=1", "http://host:1/ui/jobs/?id=1", &format!("{ROOT}/jobs/?id=1")] {
            assert_eq!(follow(inside).as_ref(), Some(&expected));
        }
        for outside in ["/uix", "../x", "..%2fx", "//host:2/ui/", "http://host:1@other:1/ui/"] {
            assert_eq!(follow(outside), None, "{outside}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_path_leads_out(rest in r"(/|\\|\.|\.\.|%2e|%2E|%2f|%5c|%09|;|@|:|\?|#|a){0,10}") {
            let base = tracking_url("host:1/ui", "http").unwrap();
            if let Some(url) = target(&rest).map(|target| target.beneath(&base)) {
                prop_assert_eq!(url.origin(), base.origin());
                prop_assert!(url.path() == "/ui" || url.path().starts_with("/ui/"), "{}", url);
                prop_assert!(!has_parent_segment(url.path()));
            }
        }
    }
}
