//! `Variables.*`

use drover_actors::refused;
use drover_filter::Lazy;
use drover_model::VariableCapability::{self, Destroy, Write};
use drover_model::{Caller, Index, Lock, LockId, Timestamp, Variable, VariableKey, VariableMeta};
use drover_rpc::methods::variable::*;
use drover_rpc::{Answer, Error, ErrorKind};
use drover_storage::{Command, Refusal, RefusalKind, State, Topic, VariableChange, VariableWrite};
use serde_json::json;

use super::{named, require};
use crate::pipeline::page::name_token;
use crate::pipeline::scan::Scan;
use crate::pipeline::{Call, Endpoint, Reply, permit};

impl Call<'_> {
    fn variable_key(&self, path: &str) -> VariableKey {
        VariableKey { namespace: self.options.namespace.clone(), path: path.to_owned() }
    }

    fn may_on(&self, key: &VariableKey, wanted: VariableCapability) -> bool {
        self.caller().may_on_variable(&key.namespace, &key.path, wanted)
    }
}

/// A lock's ID is the power to release it, so reading the variable is not enough to learn it.
fn shown(mut meta: VariableMeta, caller: &Caller) -> VariableMeta {
    if let Some(lock) = meta.lock.as_mut().filter(|_| !caller.is_management()) {
        lock.id = LockId::default();
    }
    meta
}

impl Endpoint for Apply {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let variable = named(self.var.as_ref(), "variable must not be nil")?;
        let mut key = variable.meta.key();
        if key.namespace.is_empty() {
            key.namespace = call.options.namespace.clone();
        }
        let deletes = matches!(self.op, Op::Delete | Op::DeleteCas);
        permit(call.may_on(&key, if deletes { Destroy } else { Write }))?;
        key.validate().and_then(|()| variable.items.validate()).map_err(Error::invalid)?;

        let (leader, store) = (call.leader()?, call.core.consensus.store());
        let write = write(self.op, call, &store.state(), key.clone(), variable)?;
        let granted = match write.change {
            VariableChange::Put { lock, .. } => lock,
            _ => None,
        };
        match leader.try_commit(Command::WriteVariable(write)).await? {
            Ok(done) => {
                let output = (!deletes).then(|| {
                    let mut meta = written(&store.state(), key, done.index);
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
            let items = named(sealed(), "variable missing required Items object")??;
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

/// Shows what is there instead, unless it is a lock that stood in the way.
fn conflict(op: Op, call: &Call<'_>, key: VariableKey, refusal: &Refusal) -> Reply<Apply> {
    let state = call.core.consensus.store().state();
    let stored = state.variable(&key);
    let stored = stored.filter(|_| *refusal == Refusal::VariableChanged);
    let (result, mut conflict) = match stored {
        Some(stored) if call.may_on(&key, VariableCapability::Read) => {
            (Verdict::Conflict, call.core.keys.unseal(&state, stored)?)
        }
        Some(stored) => {
            let meta = stored.meta.clone();
            (Verdict::ConflictRedacted, Variable { meta, ..Variable::default() })
        }
        None => (Verdict::Conflict, Variable { meta: key.into(), ..Variable::default() }),
    };
    conflict.meta = shown(conflict.meta, &call.caller());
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
        let key = call.variable_key(&self.path);
        permit(call.may_on(&key, Write))?;
        let id = named(self.lock_id.get(), "missing lock ID")?;
        // A deposed leader must not promise a lock that its successor is about to release.
        let leader = call.leader()?;
        call.catch_up_with_leader().await?;
        let state = call.core.consensus.store().state();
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
    fn failure(error: Error) -> Reply<Self> {
        use ErrorKind::{Conflict, Invalid, NotFound};
        Err(if matches!(error.kind, Conflict | NotFound | Invalid) { error.coded() } else { error })
    }
}

impl Endpoint for Read {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let key = call.variable_key(&self.path);
        let check = || permit(call.may_on(&key, VariableCapability::Read));
        check()?;
        call.read(Topic::Variable(key.clone()), |state| {
            check()?;
            let data = state.variable(&key).map(|stored| call.core.keys.unseal(state, stored));
            let show = |one: Variable| Variable { meta: shown(one.meta, &call.caller()), ..one };
            Ok(OneVariable { data: data.transpose()?.map(show) })
        })
        .await
    }
}

impl Endpoint for List {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let page = |scan: &Scan| {
            let keys = scan.names(|namespace, path| VariableKey { namespace, path })?;
            let all = keys.into_iter().flat_map(|keys| scan.state.variables(keys));
            let token = |meta: &VariableMeta| name_token(&meta.namespace, &meta.path);
            scan.page(all.map(|stored| &stored.meta), token, |meta| {
                let (caller, VariableMeta { namespace, path, .. }) = (scan.caller(), meta);
                if !scan.has_prefix(path)
                    || !caller.may_on_variable(namespace, path, VariableCapability::List)
                {
                    return Ok(None);
                }
                let meta = shown(meta.clone(), caller);
                // Nomad's filters reach the fields only by this name.
                let is_kept = scan.keeps(&[&meta, &Lazy(|| json!({"VariableMetadata": meta}))])?;
                Ok(is_kept.then_some(meta))
            })
        };
        call.list(Topic::Variables, page, |data| Listing { data }).await
    }

    fn length(reply: &Listing) -> usize {
        reply.data.len()
    }
}
