//! The web page: its files, which are in the binary.

use std::sync::LazyLock;

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use actix_web::http::header::*;

use super::prelude::*;

pub const RESOURCE: Resource = Resource { endpoints: &[], routes, search: None };

/// Nothing from elsewhere, nothing inline, no frame around it, and no way from text to markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../../ui/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files! {
    "index.html"
    "icon.svg"
    "style/theme.css"
    "style/parts.css"
    "style/layout.css"
    "style/tools.css"
    "style/resources.css"
    "api.js"
    "app.js"
    "dom.js"
    "format.js"
    "keys.js"
    "links.js"
    "live.js"
    "routes.js"
    "sections.js"
    "shell.js"
    "visitor.js"
    "access/common.js"
    "access/policies.js"
    "access/roles.js"
    "access/section.js"
    "access/tokens.js"
    "parts/basics.js"
    "parts/code.js"
    "parts/dependencies.js"
    "parts/deployment.js"
    "parts/dialog.js"
    "parts/diff.js"
    "parts/drain.js"
    "parts/files.js"
    "parts/forms.js"
    "parts/health.js"
    "parts/job-actions.js"
    "parts/lifecycle.js"
    "parts/listing.js"
    "parts/login.js"
    "parts/logs.js"
    "parts/lookup.js"
    "parts/placement.js"
    "parts/plan.js"
    "parts/rows.js"
    "parts/states.js"
    "parts/steering.js"
    "parts/submission.js"
    "parts/tabs.js"
    "parts/token.js"
    "parts/usage.js"
    "parts/versions.js"
    "terminal/display.js"
    "terminal/emulator.js"
    "terminal/grid.js"
    "terminal/keyboard.js"
    "terminal/pen.js"
    "terminal/session.js"
    "terminal/tab.js"
    "parts/variable-editor.js"
    "views/allocation.js"
    "views/allocations.js"
    "views/deployments.js"
    "views/editor.js"
    "views/evaluations.js"
    "views/events.js"
    "views/job.js"
    "views/jobs.js"
    "views/map.js"
    "views/node.js"
    "views/nodes.js"
    "views/overview.js"
    "views/quotas.js"
    "views/rebalancing.js"
    "views/runs.js"
    "views/servers.js"
    "views/services.js"
    "views/variables.js"
    "views/volumes.js"
};

/// The style sheets are served as one, in the order in which they are listed.
static STYLE: LazyLock<String> = LazyLock::new(|| {
    FILES.iter().filter(|(name, _)| name.ends_with(".css")).map(|(_, text)| *text).collect()
});

/// Changes with any file, so that a browser asks each time and is sent them once per build.
static VERSION: LazyLock<String> = LazyLock::new(|| {
    let mut hash = blake2b_simd::Params::new().hash_length(16).to_state();
    for (_, text) in FILES {
        hash.update(text.as_bytes());
    }
    format!("\"{}\"", hash.finalize().to_hex())
});

/// They hold nothing of the cluster, and a visitor needs them in order to enter a token.
pub const PAGE_ROUTES: [&str; 3] = ["/", "/ui", "/ui/*"];

fn routes(routes: &mut Routes) {
    let [root, folder, files] = PAGE_ROUTES;
    routes.get(root, redirect);
    routes.get(folder, redirect);
    routes.get(files, async |r| file(&r));
}

pub fn require_enabled(request: &Request) -> Result<(), Error> {
    if request.core.config.ui.enabled {
        return Ok(());
    }
    Err(Error::not_found("the web page is turned off on this server, by ui { enabled = false }"))
}

async fn redirect(request: Request) -> Response {
    require_enabled(&request)?;
    let query = request.http.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
    Ok(HttpResponse::TemporaryRedirect().insert_header((LOCATION, format!("/ui/{query}"))).finish())
}

/// Any path outside `files/` is a view, which the page picks by itself.
fn file(request: &Request) -> Response {
    require_enabled(request)?;
    let wanted = request.path_arg.strip_prefix("files/").unwrap_or("index.html");
    let mut all = FILES.iter().copied().chain([("style.css", STYLE.as_str())]);
    let found = all.find(|(name, _)| *name == wanted);
    let (name, text) = found.ok_or_else(|| Error::not_found("the web page has no such file"))?;
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let mut response = HttpResponse::Ok();
    response
        .insert_header((CONTENT_TYPE, kind))
        .insert_header((CONTENT_SECURITY_POLICY, POLICY))
        .insert_header((X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .insert_header((REFERRER_POLICY, "same-origin"))
        .insert_header((CACHE_CONTROL, "no-cache"))
        .insert_header((ETAG, VERSION.as_str()));
    if request.header(IF_NONE_MATCH.as_str()) == Some(&VERSION) {
        return Ok(response.status(StatusCode::NOT_MODIFIED).finish());
    }
    Ok(response.body(text))
}
