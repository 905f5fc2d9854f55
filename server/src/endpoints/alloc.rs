//! `Alloc.*`

use std::sync::Arc;

use drover_model::{AllocId, Allocation, ClientStatus, Id, Trigger};
use drover_rpc::methods::alloc::*;
use drover_rpc::{Answer, Error};
use drover_storage::{Command, Refusal, State, Topic};

use super::list::{Page, by_age};
use super::{named, require};
use crate::pipeline::{Call, Endpoint, Reply};

pub(super) const MISSING_ID: &str = "AllocID: missing allocation ID";

impl Endpoint for GetAlloc {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let id = named(self.alloc_id.get(), MISSING_ID)?;
        call.read(Topic::Alloc(id), |state| {
            let mut alloc = state.alloc(id).and_then(|alloc| view(state, alloc));
            // A node waits on its predecessors elsewhere, and has no need of their jobs' settings.
            if let (Some(view), Some(node)) = (&mut alloc, call.caller().node())
                && view.alloc.node_id != node
            {
                view.job = Arc::default();
            }
            Ok(OneAlloc { alloc })
        })
        .await
    }
}

impl Endpoint for GetAllocs {
    fn validate(&self) -> Result<(), Error> {
        require(!self.alloc_ids.iter().any(AllocId::is_unset), "AllocIDs: missing allocation ID")
    }

    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let look = |state: &State| {
            let allocs = self.alloc_ids.iter().filter_map(|id| for_node(state, state.alloc(*id)?));
            Ok(AllocViews { allocs: allocs.collect() })
        };
        let mut answer = call.read(Topic::Allocs, look).await?;
        call.sign_default_identities(&mut answer.value.allocs).await?;
        Ok(answer)
    }
}

impl Endpoint for List {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let fields = self.fields.as_ref().unwrap_or(&StubFields::USUAL);
        let page = |state: &State| {
            let ids = AllocId::with_prefix(&call.options.prefix);
            let allocs = ids.into_iter().flat_map(|ids| state.allocs(ids));
            let allocs = allocs.filter(|alloc| call.covers(&alloc.namespace));
            Page::of(allocs, |alloc| by_age(alloc.create_index, alloc.id), &call.options)
                .show(|alloc| Some(AllocStub::new(alloc, state.job_of(alloc)?, fields)))
        };
        call.list(Topic::Allocs, page, |allocations| AllocStubs { allocations }).await
    }
}

impl Endpoint for Stop {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let id = named(self.alloc_id.get(), MISSING_ID)?;
        let command = Command::MigrateAllocs {
            allocs: vec![id],
            trigger: Trigger::AllocStop,
            no_shutdown_delay: self.no_shutdown_delay,
        };
        let applied = call.leader()?.commit(command).await?;
        let eval_id = *applied.evals.first().ok_or_else(|| unknown_alloc(id))?;
        Ok(Answer::at(applied.index, Stopped { eval_id }))
    }
}

pub fn unknown_alloc(id: AllocId) -> Error {
    Error::not_found(Refusal::AllocNotFound(id))
}

pub(super) fn view(state: &State, alloc: &Arc<Allocation>) -> Option<AllocView> {
    Some(AllocView::new(alloc, state.job_of(alloc)?))
}

fn for_node(state: &State, alloc: &Arc<Allocation>) -> Option<AllocView> {
    let job = state.job_of(alloc)?.with_only(&alloc.task_group);
    if !state.is_unheard_since_restore(alloc) {
        return Some(AllocView::new(alloc, &job));
    }
    // It may have ended since the snapshot was taken. This status makes its client say so.
    let unknown = Allocation { client_status: ClientStatus::Unknown, ..Allocation::clone(alloc) };
    Some(AllocView::new(&Arc::new(unknown), &job))
}

pub(super) fn stubs<'a>(
    state: &State,
    allocs: impl Iterator<Item = &'a Arc<Allocation>>,
) -> AllocStubs {
    let stub =
        |alloc: &Arc<_>| Some(AllocStub::new(alloc, state.job_of(alloc)?, &StubFields::USUAL));
    AllocStubs { allocations: allocs.filter_map(stub).collect() }
}
