//! What a resource is written with.

pub(super) use drover_rpc::methods::search::Context;
pub(super) use drover_rpc::{Answer, Empty, Error};

pub(super) use super::Resource;
pub(super) use super::dispatch::endpoints;
pub(super) use super::search::{
    NameMatches, READ_JOB, Search, has_any_policy, is_visible, may_search,
};
pub(super) use crate::http::{Request, Response, Routes, any_case};
pub(super) use crate::pipeline::{
    AnsweredBy, Call, Endpoint, Listed, Page, Reply, Scan, Scope, Subject, age_token, name_token,
    permit, require, required, subject,
};
