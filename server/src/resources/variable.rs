//! `Variables.*`

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use drover_actors::refused;
use drover_filter::Lazy;
use drover_model::VariableCapability::{Destroy, Write};
use drover_model::{
    Caller, Index, Lock, LockId, Timestamp, Variable, VariableCapability, VariableKey, VariableMeta,
};
use drover_rpc::ErrorKind;
use drover_rpc::methods::variable::*;
use drover_storage::{Command, Refusal, RefusalKind, State, Topic, VariableChange, VariableWrite};
use serde_json::{Value, json};

use super::prelude::*;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: Some(SEARCH) };

endpoints! {
    variable;
    Apply: Recognized, each(var.meta);
    RenewLock: Recognized, one(path);
    Read: Recognized, one(path);
    List: Recognized, none;
}

impl Subject for VariableMeta {
    fn scope(&self, _: &State) -> Scope<'_> {
        Scope::Request
    }

    fn label(&self, _: &State) -> Value {
        let Self { path, namespace, .. } = self;
        let at = if namespace.is_empty() { "" } else { "@" };
        json!({ "Name": format!("{path}{at}{namespace}") })
    }
}

fn variable_key(call: &Call<'_>, path: &str) -> VariableKey {
    VariableKey { namespace: call.options.namespace.clone(), path: path.to_owned() }
}

fn may_on(call: &Call<'_>, key: &VariableKey, wanted: VariableCapability) -> bool {
    call.caller().may_on_variable(&key.namespace, &key.path, wanted)
}

/// A lock's ID is the power to release it, so reading the variable is not enough to learn it.
pub fn redacted(mut meta: VariableMeta, caller: &Caller) -> VariableMeta {
    if let Some(lock) = meta.lock.as_mut().filter(|_| !caller.is_management()) {
        lock.id = LockId::default();
    }
    meta
}

impl Endpoint for Apply {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let variable = required(self.var.as_ref(), "variable must not be nil")?;
        let mut key = variable.meta.key();
        if key.namespace.is_empty() {
            key.namespace = call.options.namespace.clone();
        }
        let deletes = matches!(self.op, Op::Delete | Op::DeleteCas);
        permit(may_on(call, &key, if deletes { Destroy } else { Write }))?;
        key.validate().and_then(|()| variable.items.validate()).map_err(Error::invalid)?;

        let leader = call.leader()?;
        let write = write(self.op, call, &call.state_before_commit(), key.clone(), variable)?;
        let granted = match write.change {
            VariableChange::Put { lock, .. } => lock,
            _ => None,
        };
        match leader.try_commit(Command::WriteVariable(write)).await? {
            Ok(done) => {
                let output = (!deletes).then(|| {
                    let mut meta = written(&call.state_after(&done), key, done.index);
                    meta.lock = granted.or(meta.lock);
                    Variable { meta, items: variable.items.clone() }
                });
                Ok(Answer::at(done.index, Applied { op: self.op, output, ..Applied::default() }))
            }
            Err(why) if why.kind() == RefusalKind::Conflict => conflict(self.op, call, key, &why),
            Err(why) => Err(refused(&why)),
        }
    }
}

fn write(
    op: Op,
    call: &Call<'_>,
    state: &State,
    key: VariableKey,
    Variable { meta, items }: &Variable,
) -> Result<VariableWrite, Error> {
    let sealed = || (!items.is_empty()).then(|| call.core.keys.seal(state, &key, items));
    let mut holder = meta.lock.and_then(|lock| lock.id.get());
    let change = match op {
        Op::Set | Op::Cas => {
            let items = required(sealed(), "variable missing required Items object")??;
            VariableChange::Put { items: Some(items), lock: None }
        }
        Op::Delete | Op::DeleteCas => VariableChange::Delete,
        Op::LockAcquire => {
            holder = None;
            let lock = Lock::granted(meta.lock.unwrap_or_default(), LockId::random());
            let lock = Some(lock.map_err(Error::invalid)?);
            VariableChange::Put { items: sealed().transpose()?, lock }
        }
        Op::LockRelease => {
            require(holder.is_some(), "missing lock information")?;
            require(items.is_empty(), "lock release operation doesn't take variable items")?;
            VariableChange::Unlock
        }
    };
    let check_index = matches!(op, Op::Cas | Op::DeleteCas).then_some(meta.modify_index);
    Ok(VariableWrite { key, check_index, holder, change })
}

/// Replies with the stored variable, unless the conflict was with its lock.
fn conflict(op: Op, call: &Call<'_>, key: VariableKey, refusal: &Refusal) -> Reply<Apply> {
    let state = call.core.ungated_state();
    let stored = state.variable(&key);
    let stored = stored.filter(|_| *refusal == Refusal::VariableChanged);
    let (result, mut conflict) = match stored {
        Some(stored) if may_on(call, &key, VariableCapability::Read) => {
            (OpResult::Conflict, call.core.keys.unseal(&state, stored)?)
        }
        Some(stored) => {
            let meta = stored.meta.clone();
            (OpResult::ConflictRedacted, Variable { meta, ..Variable::default() })
        }
        None => (OpResult::Conflict, Variable { meta: key.into(), ..Variable::default() }),
    };
    conflict.meta = redacted(conflict.meta, &call.caller());
    let applied = Applied { op, result, conflict: Some(conflict), output: None };
    Ok(Answer::at(state.index(), applied))
}

/// The variable as the write at `index` left it. A later write's index or lock is not the caller's.
fn written(state: &State, key: VariableKey, index: Index) -> VariableMeta {
    let now = Timestamp::now();
    let stored = state.variable(&key).map(|stored| stored.meta.clone());
    match stored.filter(|meta| meta.create_index <= index) {
        Some(meta) if meta.modify_index == index => meta,
        Some(meta) => VariableMeta { modify_index: index, modify_time: now, lock: None, ..meta },
        None => VariableMeta { modify_index: index, modify_time: now, ..key.into() },
    }
}

impl Endpoint for RenewLock {
    const IS_IDEMPOTENT: bool = true;

    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let key = variable_key(call, &self.path);
        permit(may_on(call, &key, Write))?;
        let id = required(self.lock_id.get(), "missing lock ID")?;
        // A deposed leader must not promise a lock that its successor is about to release.
        let leader = call.leader()?;
        call.catch_up_with_leader().await?;
        let state = call.core.ungated_state();
        let stored =
            state.variable(&key).ok_or_else(|| Error::not_found("variable doesn't exist"))?;
        let why = match stored.meta.lock {
            Some(lock) if lock.id != id => "attempting to modify locked variable",
            Some(lock) if leader.renew_lock(&lock) => {
                return Ok(Answer::at(state.index(), Renewed { var_meta: stored.meta.clone() }));
            }
            Some(_) => "the lock has lapsed",
            None => "variable doesn't hold a lock",
        };
        Err(Error::new(ErrorKind::Conflict, why))
    }

    /// A holder learns that it has lost the lock by the status, which a client takes from this.
    fn on_error(error: Error) -> Reply<Self> {
        use ErrorKind::{Conflict, Invalid, NotFound};
        let has_status = matches!(error.kind, Conflict | NotFound | Invalid);
        Err(if has_status || error.is_explained_denial() { error.coded() } else { error })
    }
}

impl Endpoint for Read {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let key = variable_key(call, &self.path);
        let check = || permit(may_on(call, &key, VariableCapability::Read));
        check()?;
        call.read(Topic::Variable(key.clone()), |state| {
            check()?;
            let data = state.variable(&key).map(|stored| call.core.keys.unseal(state, stored));
            let show = |one: Variable| Variable { meta: redacted(one.meta, &call.caller()), ..one };
            Ok(OneVariable { data: data.transpose()?.map(show) })
        })
        .await
    }
}

impl Endpoint for List {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let page = |scan: &Scan| {
            let token = |meta: &VariableMeta| name_token(&meta.namespace, &meta.path);
            scan.page(in_range(scan)?, token, |meta| {
                if !scan.has_prefix(&meta.path) || !may_list(scan, meta) {
                    return Ok(None);
                }
                let meta = redacted(meta.clone(), scan.caller());
                // Nomad's filters reach the fields only by this name.
                let is_kept =
                    scan.passes_filter(&[&meta, &Lazy(|| json!({"VariableMetadata": meta}))])?;
                Ok(is_kept.then_some(meta))
            })
        };
        call.list(Topic::Variables, page, |data| Listing { data }).await
    }

    fn row_count(reply: &Listing) -> usize {
        reply.data.len()
    }
}

fn routes(routes: &mut Routes) {
    routes.get("/v1/vars", async |r| r.reply_with(List {}, |list| list.data).await);
    routes.get("/v1/var/*", async |r| {
        r.reply_or_404(Read { path: r.path_arg.clone() }, "variable", |one| one.data).await
    });
    routes.put("/v1/var/*", put);
    routes.delete("/v1/var/*", async |r| {
        let check = r.param("cas")?;
        let op = if check.is_some() { Op::DeleteCas } else { Op::Delete };
        apply(&r, op, check, Variable::default()).await
    });
}

async fn put(request: Request) -> Response {
    let check = request.param("cas")?;
    let mut body = request.json(&["Namespace", "Items", "Lock"]).await?;
    any_case::respell(&mut body["Lock"], &["ID", "TTL", "LockDelay"]);
    // The decoder's complaint could quote an item.
    let variable = any_case::decode::<Variable>(body).map_err(|_| {
        Error::invalid(
            "the body must have Items that are all text, and any Lock's ID, TTL and LockDelay",
        )
    })?;
    let asked = ["lock-acquire", "lock-release", "lock-renew"]
        .map(|name| request.values(name).next().is_some());
    let op = match (asked, check) {
        ([false, false, false], None) => Op::Set,
        ([false, false, false], Some(_)) => Op::Cas,
        (_, Some(_)) => return Err(Error::invalid("CAS can't be used with lock operations")),
        ([true, false, false], _) => Op::LockAcquire,
        ([false, true, false], _) => Op::LockRelease,
        ([false, false, true], _) => {
            let lock_id = variable.meta.lock.unwrap_or_default().id;
            let renew = RenewLock { path: request.path_arg.clone(), lock_id };
            return request.reply_with(renew, |renewed| renewed.var_meta).await;
        }
        _ => return Err(Error::invalid("multiple lock operations")),
    };
    apply(&request, op, check, variable).await
}

async fn apply(
    request: &Request,
    op: Op,
    check: Option<Index>,
    mut variable: Variable,
) -> Response {
    let meta = &mut variable.meta;
    (meta.path, meta.modify_index) = (request.path_arg.clone(), check.unwrap_or_default());
    if !request.options.namespace.is_empty() {
        meta.namespace = request.options.namespace.clone();
    }
    let Answer { meta, value } = request.call(Apply { op, var: Some(variable) }).await?;
    match (value.conflict, value.output) {
        (Some(conflict), _) => {
            let mut response = request.respond(Some(&meta), &conflict)?;
            *response.status_mut() = StatusCode::CONFLICT;
            Ok(response)
        }
        (None, Some(output)) => request.respond(Some(&meta), &output),
        (None, None) => {
            Ok(HttpResponse::NoContent().insert_header(("X-Nomad-Index", meta.index)).finish())
        }
    }
}

const SEARCH: Search = Search {
    context: Context::Vars,
    is_allowed: has_any_policy,
    by_prefix: |scan, found| {
        found.add(in_range(scan)?, |it| may_list(scan, it).then_some(&it.path))
    },
    by_name: Some(|scan, found| {
        for it in scan.walk(in_range(scan)?).filter(|it| may_list(scan, it)) {
            found.offer(Context::Vars, &it.path, &[&it.namespace, &it.path]);
        }
        Ok(())
    }),
};

/// The variables that the request's namespace, prefix and page token leave.
pub fn in_range(scan: &Scan) -> Result<impl DoubleEndedIterator<Item = &VariableMeta>, Error> {
    let keys = scan.name_range(|namespace, path| VariableKey { namespace, path })?;
    Ok(keys.into_iter().flat_map(|keys| scan.state.variables(keys)).map(|stored| &stored.meta))
}

pub fn may_list(scan: &Scan, meta: &VariableMeta) -> bool {
    scan.caller().may_on_variable(&meta.namespace, &meta.path, VariableCapability::List)
}
