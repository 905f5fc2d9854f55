//! An HTTP request on its way to an RPC method, and the answer on its way back.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use actix_web::http::header::{AUTHORIZATION, ContentType};
use actix_web::web::{Payload, Query};
use actix_web::{HttpRequest, HttpResponse};
use drover_model::Permission;
use drover_rpc::{Answer, Budget, Charge, Error, Meta, Options};
use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Response, any_case, body};
use crate::Core;
use crate::pipeline::{Call, Endpoint, Grant, Origin, Reply, require};

const MAX_AUDITED_PATH: usize = 256;

pub struct Request {
    pub core: Arc<Core>,
    pub http: HttpRequest,
    pub options: Options,
    /// What the `*` of the route stands for.
    pub path_arg: String,
    query: Vec<(String, String)>,
    payload: Cell<Option<Payload>>,
    /// What the body holds of the caller's budget.
    charge: RefCell<Charge>,
}

impl Request {
    pub fn new(
        core: Arc<Core>,
        http: HttpRequest,
        payload: Payload,
        path_arg: &str,
    ) -> Result<Self, Error> {
        let path_arg = percent_decode_str(path_arg).decode_utf8();
        let path_arg = path_arg.map_err(|_| Error::invalid("the path is not UTF-8"))?.into_owned();
        let Query(query) = Query::from_query(http.query_string()).map_err(Error::invalid)?;
        let payload = Cell::new(Some(payload));
        let (options, charge) = Default::default();
        let mut request = Self { core, http, options, path_arg, query, payload, charge };
        request.options = Options {
            region: request.text("region").into(),
            namespace: request.text("namespace").into(),
            auth_token: request.token().to_owned(),
            min_query_index: request.param("index")?.unwrap_or_default(),
            max_query_time: request.param("wait")?.unwrap_or_default(),
            allow_stale: request.flag("stale")?.unwrap_or_default(),
            prefix: request.text("prefix").to_owned(),
            filter: request.text("filter").to_owned(),
            per_page: request.param("per_page")?.unwrap_or_default(),
            next_token: request.text("next_token").to_owned(),
            reverse: request.is_set("reverse")?,
            ..Options::default()
        };
        Ok(request)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.http.headers().get(name)?.to_str().ok()
    }

    fn token(&self) -> &str {
        let bearer = || self.header(AUTHORIZATION.as_str())?.strip_prefix("Bearer ");
        self.header("x-nomad-token").or_else(bearer).unwrap_or_default().trim()
    }

    pub fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.query.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// A parameter, which is empty if it is not there.
    pub fn text<'a>(&'a self, name: &'a str) -> &'a str {
        self.values(name).next().unwrap_or_default()
    }

    pub fn param<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, Error> {
        let parsed = Some(self.text(name)).filter(|text| !text.is_empty()).map(str::parse);
        parsed.transpose().map_err(|error| Error::invalid(format_args!("invalid {name}: {error}")))
    }

    /// A parameter that is true or false, in any of Go's spellings. Without a value it is true.
    pub fn flag(&self, name: &str) -> Result<Option<bool>, Error> {
        let parse = |text: &str| match text.to_ascii_lowercase().as_str() {
            "" | "1" | "t" | "true" => Ok(true),
            "0" | "f" | "false" => Ok(false),
            _ => Err(Error::invalid(format_args!("invalid {name}: {text:?} is not true or false"))),
        };
        self.values(name).next().map(parse).transpose()
    }

    /// Whether a flag is given as true, with an explicit value.
    pub fn is_set(&self, name: &str) -> Result<bool, Error> {
        Ok(self.flag(name)? == Some(true) && !self.text(name).is_empty())
    }

    /// The path argument, as a UUID.
    pub fn id<T: FromStr<Err: Display>>(&self) -> Result<T, Error> {
        self.path_arg.parse().map_err(Error::invalid)
    }

    /// The path argument, as a name.
    pub fn name<T: for<'a> From<&'a str>>(&self) -> T {
        self.path_arg.as_str().into()
    }

    /// Fails if the path names something, and the body gives it another name.
    pub fn require_same_name(&self, in_body: &str, problem: &str) -> Result<(), Error> {
        require(self.path_arg.is_empty() || self.path_arg == in_body, problem)
    }

    pub fn payload(&self) -> Result<Payload, Error> {
        self.payload.take().ok_or_else(|| Error::failed("the body has been read already"))
    }

    fn budget(&self) -> &Budget {
        self.http.conn_data().unwrap_or(Budget::NONE)
    }

    pub async fn bytes(&self) -> Result<Vec<u8>, Error> {
        let declared = self.header("content-length").and_then(|length| length.parse().ok());
        let mut charge = Charge::default();
        let bytes = body::read(self.payload()?, declared, self.budget(), &mut charge).await?;
        self.charge.replace(charge);
        Ok(bytes)
    }

    /// The body as it came, except that the fields in `names` are given exactly that case.
    pub async fn json(&self, names: &[&str]) -> Result<Value, Error> {
        let bytes = self.bytes().await?;
        let mut object = body::parse(&bytes, self.budget(), &mut self.charge.borrow_mut())?;
        any_case::respell(&mut object, names);
        Ok(object)
    }

    pub async fn body<T: DeserializeOwned>(&self) -> Result<T, Error> {
        any_case::decode(self.json(&[]).await?)
    }

    /// A body whose `field` is set from the path. It may leave that field out, but not contradict it.
    pub async fn body_with_id<T: DeserializeOwned>(&self, field: &str) -> Result<T, Error> {
        let mut body = self.json(&[field]).await?;
        if body[field].as_str().is_some_and(|own| !own.is_empty() && own != self.path_arg) {
            return Err(Error::invalid(format_args!("{field} does not match the path")));
        }
        body[field] = self.path_arg.as_str().into();
        any_case::decode(body)
    }

    pub async fn call<E: Endpoint>(&self, args: E) -> Reply<E> {
        self.as_call().run(&args).await
    }

    pub fn as_call(&self) -> Call<'_> {
        Call::new(&self.core, Origin::Client, self.options.clone())
            .coming_from(self.http.peer_addr())
    }

    /// For a route that this server answers without a method. The grant tells when to end a stream.
    pub async fn authorize(&self, permission: Permission) -> Result<Arc<Grant>, Error> {
        let (verb, path) = (self.http.method(), self.http.path());
        let action = format!("{verb} {}", &path[..path.floor_char_boundary(MAX_AUDITED_PATH)]);
        self.as_call().authorize(&action, permission, Vec::new(), !verb.is_safe()).await
    }

    /// Answers with one part of the method's reply.
    pub async fn reply_with<E: Endpoint, T: Serialize>(
        &self,
        args: E,
        pick: impl FnOnce(E::Reply) -> T,
    ) -> Response {
        let Answer { meta, value } = self.call(args).await?;
        self.respond(Some(&meta), &pick(value))
    }

    /// Answers with one part of the reply, or says that `what` is not found.
    pub async fn reply_or_404<E: Endpoint, T: Serialize>(
        &self,
        args: E,
        what: &str,
        pick: impl FnOnce(E::Reply) -> Option<T>,
    ) -> Response {
        let Answer { meta, value } = self.call(args).await?;
        let value =
            pick(value).ok_or_else(|| Error::not_found(format_args!("{what} not found")))?;
        self.respond(Some(&meta), &value)
    }

    /// Answers with the whole reply, its index included.
    pub async fn reply<E: Endpoint>(&self, args: E) -> Response {
        #[derive(Serialize)]
        struct Whole<'a, T> {
            #[serde(flatten)]
            value: T,
            #[serde(flatten)]
            meta: &'a Meta,
        }
        let Answer { meta, value } = self.call(args).await?;
        self.respond(Some(&meta), &Whole { value, meta: &meta })
    }

    /// Answers with no body.
    pub async fn reply_empty<E: Endpoint>(&self, args: E) -> Response {
        let index = self.call(args).await?.meta.index;
        Ok(HttpResponse::Ok().insert_header(("X-Nomad-Index", index)).finish())
    }

    pub fn respond(&self, meta: Option<&Meta>, value: &impl Serialize) -> Response {
        let mut response = HttpResponse::Ok();
        if let Some(meta) = meta {
            response.insert_header(("X-Nomad-Index", meta.index));
            response.insert_header(("X-Nomad-KnownLeader", meta.known_leader.to_string()));
            response.insert_header(("X-Nomad-LastContact", meta.last_contact.0 / 1_000_000));
            if !meta.next_token.is_empty() {
                response.insert_header(("X-Nomad-NextToken", meta.next_token.as_bytes()));
            }
        }
        let body = if self.flag("pretty")? == Some(true) {
            serde_json::to_string_pretty(value).map(|text| text + "\n")
        } else {
            serde_json::to_string(value)
        };
        let body = body::reply(body.map_err(Error::failed)?, self.budget())?;
        Ok(response.content_type(ContentType::json()).body(body))
    }
}
