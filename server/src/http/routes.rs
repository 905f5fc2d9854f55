//! Finds a request's handler. A job's ID may hold slashes, so patterns are not cut into segments.

use std::rc::Rc;
use std::sync::Arc;

use actix_web::http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use actix_web::http::{Method, StatusCode};
use actix_web::web::Payload;
use actix_web::{HttpRequest, HttpResponse};
use drover_rpc::Error;
use futures::FutureExt;
use futures::future::LocalBoxFuture;

use super::{Request, Response};
use crate::unsupported::FEATURES;
use crate::{Core, resources};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verb {
    Get,
    /// Nomad takes POST for PUT.
    Put,
    Delete,
}

struct Route {
    verb: Verb,
    /// A `*` in it stands for the name or ID that the request is about.
    pattern: &'static str,
    handler: Box<dyn Fn(Request) -> LocalBoxFuture<'static, Response>>,
}

#[derive(Default)]
pub struct Routes(Vec<Route>);

pub trait Handler: AsyncFn(Request) -> Response + Copy + 'static {}

impl<H: AsyncFn(Request) -> Response + Copy + 'static> Handler for H {}

impl Routes {
    pub fn get(&mut self, pattern: &'static str, handler: impl Handler) {
        self.add(Verb::Get, pattern, handler);
    }

    pub fn put(&mut self, pattern: &'static str, handler: impl Handler) {
        self.add(Verb::Put, pattern, handler);
    }

    pub fn delete(&mut self, pattern: &'static str, handler: impl Handler) {
        self.add(Verb::Delete, pattern, handler);
    }

    fn add(&mut self, verb: Verb, pattern: &'static str, handler: impl Handler) {
        let handler = Box::new(move |request| async move { handler(request).await }.boxed_local());
        self.0.push(Route { verb, pattern, handler });
    }

    #[cfg(test)]
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|route| format!("{:?}", route.verb).to_uppercase() + " " + route.pattern)
    }

    pub async fn answer(
        self: Rc<Self>,
        core: Arc<Core>,
        http: HttpRequest,
        body: Payload,
    ) -> HttpResponse {
        let is_asked_for = |pattern: &&str| path_arg(pattern, http.uri().path()).is_some();
        if let Some(feature) = FEATURES.iter().find(|it| it.routes.iter().any(is_asked_for)) {
            return failure(feature.refusal());
        }
        let (route, path_arg) = match self.find(http.method(), http.uri().path()) {
            Ok((route, path_arg)) => (route, path_arg.to_owned()),
            Err(status @ StatusCode::NOT_FOUND) => {
                return text(
                    status,
                    "Drover has no such route; see docs/compatibility.md".to_owned(),
                );
            }
            Err(status) => return text(status, "Invalid method".to_owned()),
        };
        let answered = async {
            let request = Request::new(core, http, body, &path_arg)?;
            request.refuse_unknown_task().await?;
            if route.verb != Verb::Get || request.header("upgrade").is_some() {
                request.refuse_cross_site()?;
            } else if !resources::PAGE_ROUTES.contains(&route.pattern) {
                request.refuse_rebound_read()?;
            }
            (route.handler)(request).await
        };
        answered.await.unwrap_or_else(failure)
    }

    /// The pattern that leaves least to its `*` decides, and only then the verb.
    fn find<'a>(&self, method: &Method, path: &'a str) -> Result<(&Route, &'a str), StatusCode> {
        let verb = match *method {
            Method::GET => Some(Verb::Get),
            Method::PUT | Method::POST => Some(Verb::Put),
            Method::DELETE => Some(Verb::Delete),
            _ => None,
        };
        let matching =
            self.0.iter().filter_map(|route| Some((route, path_arg(route.pattern, path)?)));
        let best =
            matching.min_by_key(|(route, path_arg)| (path_arg.len(), Some(route.verb) != verb));
        let (route, path_arg) = best.ok_or(StatusCode::NOT_FOUND)?;
        if Some(route.verb) == verb {
            Ok((route, path_arg))
        } else {
            Err(StatusCode::METHOD_NOT_ALLOWED)
        }
    }
}

fn path_arg<'a>(pattern: &str, path: &'a str) -> Option<&'a str> {
    match pattern.split_once('*') {
        Some((before, after)) => path.strip_prefix(before)?.strip_suffix(after),
        None => (pattern == path).then_some(""),
    }
}

fn failure(error: Error) -> HttpResponse {
    let status = StatusCode::from_u16(error.kind.status());
    text(status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), error.message)
}

/// An error may quote its caller, so no browser is to take it for a page.
fn text(status: StatusCode, message: String) -> HttpResponse {
    HttpResponse::build(status)
        .insert_header((CONTENT_TYPE, "text/plain; charset=utf-8"))
        .insert_header((X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .body(message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_closest_pattern_wins() {
        let routes = crate::resources::routes();
        let find = |method, path| {
            routes.find(&method, path).map(|(route, path_arg)| (route.pattern, path_arg))
        };
        assert_eq!(find(Method::GET, "/v1/job/a/b"), Ok(("/v1/job/*", "a/b")));
        assert_eq!(find(Method::GET, "/v1/job/a/b/summary"), Ok(("/v1/job/*/summary", "a/b")));
        assert_eq!(find(Method::GET, "/v1/job/summary"), Ok(("/v1/job/*", "summary")));
        assert_eq!(find(Method::POST, "/v1/jobs"), Ok(("/v1/jobs", "")));
        assert_eq!(find(Method::DELETE, "/v1/job/a/summary"), Err(StatusCode::METHOD_NOT_ALLOWED));
        assert_eq!(
            find(Method::DELETE, "/v1/job/a/versions/b/tag"),
            Ok(("/v1/job/*/tag", "a/versions/b"))
        );
        assert_eq!(find(Method::GET, "/v1/nothing"), Err(StatusCode::NOT_FOUND));
    }
}
