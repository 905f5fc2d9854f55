//! `Alloc.*`

use std::sync::Arc;

use drover_filter::Lazy;
use drover_model::{
    AllocId, Allocation, ClientStatus, DesiredStatus, Job, Namespace, NodeId, Trigger,
};
use drover_rpc::methods::alloc::*;
use drover_storage::{Command, Refusal, State, Topic};
use serde::Serialize;

use super::identity::sign_default_identities;
use super::prelude::*;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: Some(SEARCH) };

endpoints! {
    alloc;
    GetAllocs: Client, each(alloc_ids);
    GetAlloc: AnyOf(&[Namespace(ReadJob), AnyClient]), one(alloc_id);
    List: Namespace(ReadJob), none;
    Stop: Namespace(AllocLifecycle), one(alloc_id);
}

subject! {
    AllocId, "Alloc", |id, state| Scope::Own(state.alloc(*id).map(|alloc| &alloc.namespace)),
    fn owner(&self, state: &State, _: &Namespace) -> Option<NodeId> {
        Some(state.alloc(*self)?.node_id)
    }
}

pub const MISSING_ID: &str = "AllocID: missing allocation ID";

impl Endpoint for GetAlloc {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let id = required(self.alloc_id.get(), MISSING_ID)?;
        call.read(Topic::Alloc(id), |state| {
            let mut alloc = state.alloc(id).and_then(|alloc| view(state, alloc));
            // A node waits on its predecessors elsewhere, and has no need of their jobs' settings.
            if let (Some(view), Some(node)) = (&mut alloc, call.caller().node())
                && view.alloc.node_id != node
            {
                view.job = Arc::default();
                let own = state.node_allocs(node).map(|alloc| &**alloc);
                alloc.take_if(|view| has_outlived_successor(&view.alloc, own));
            }
            Ok(OneAlloc { alloc })
        })
        .await
    }
}

/// Whether `original` came back from a disconnection and stays, while its replacement among `allocs`
/// was stopped. A stock client would go on waiting for it to end, and the replacement would hold its
/// room for ever. So that client is told that the original is gone.
fn has_outlived_successor<'a>(
    original: &Allocation,
    allocs: impl Iterator<Item = &'a Allocation>,
) -> bool {
    let mut successors = allocs.filter(|alloc| alloc.previous_allocation == original.id).peekable();
    !original.is_terminal()
        && successors.peek().is_some()
        && successors.all(Allocation::is_terminal)
}

impl Endpoint for GetAllocs {
    fn validate(&self) -> Result<(), Error> {
        require(!self.alloc_ids.iter().any(AllocId::is_unset), "AllocIDs: missing allocation ID")
    }

    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let query = |state: &State| {
            let allocs = self.alloc_ids.iter().filter_map(|id| for_node(state, state.alloc(*id)?));
            Ok(AllocViews { allocs: allocs.collect() })
        };
        let mut answer = call.read(Topic::Allocs, query).await?;
        sign_default_identities(call, &mut answer.value.allocs).await?;
        Ok(answer)
    }
}

impl Endpoint for List {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let fields = self.fields.clone().unwrap_or(StubFields::USUAL);
        let page = move |scan: &Scan| {
            scan.page_by_age(
                |ages| scan.state.allocs_by_age(ages),
                |ids| scan.state.allocs(ids),
                |alloc: &Allocation| (alloc.create_index, alloc.id),
                |alloc| listed(scan, alloc, &fields),
            )
        };
        call.list(Topic::Allocs, page, |allocations| AllocStubs { allocations }).await
    }

    fn row_count(reply: &AllocStubs) -> usize {
        reply.allocations.len()
    }
}

pub fn listed(scan: &Scan, alloc: &Allocation, fields: &StubFields) -> Listed<AllocStub> {
    #[derive(Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct Owner<'a> {
        job: Option<&'a Arc<Job>>,
    }

    let owner = Lazy(|| Owner { job: scan.state.job_of(alloc) });
    let stub = || Some(AllocStub::new(alloc, scan.state.job_of(alloc)?, fields));
    let is_listed =
        scan.covers(&alloc.namespace) && scan.passes_filter(&[alloc, &owner, &Lazy(stub)])?;
    Ok(is_listed.then(stub).flatten())
}

impl Endpoint for Stop {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let id = required(self.alloc_id.get(), MISSING_ID)?;
        let command = Command::MigrateAllocs {
            allocs: vec![id],
            trigger: Trigger::AllocStop,
            no_shutdown_delay: self.no_shutdown_delay,
        };
        let applied = call.commit(command).await?;
        let eval_id = *applied.evals.first().ok_or_else(|| unknown_alloc(id))?;
        Ok(Answer::at(applied.index, Stopped { eval_id }))
    }
}

pub fn unknown_alloc(id: AllocId) -> Error {
    Error::not_found(Refusal::AllocNotFound(id))
}

pub fn view(state: &State, alloc: &Arc<Allocation>) -> Option<AllocView> {
    Some(AllocView::new(alloc, state.job_of(alloc)?))
}

fn for_node(state: &State, alloc: &Arc<Allocation>) -> Option<AllocView> {
    let job = state.job_of(alloc)?.with_only(&alloc.task_group);
    if alloc.stop_held {
        let (desired_status, desired_description) = (DesiredStatus::Run, String::new());
        let running =
            Allocation { desired_status, desired_description, ..Allocation::clone(alloc) };
        return Some(AllocView::new(&Arc::new(running), &job));
    }
    if !state.is_unheard_since_restore(alloc) {
        return Some(AllocView::new(&after_lost_writers(state, alloc), &job));
    }
    let unknown = Allocation {
        // It may have ended since the snapshot was taken. This status makes its client say so.
        client_status: ClientStatus::Unknown,
        // A stock client that has forgotten it would take these over, and never start its tasks.
        task_states: Default::default(),
        ..Allocation::clone(alloc)
    };
    Some(AllocView::new(&Arc::new(unknown), &job))
}

/// A lost allocation is still running when its node returns, and nothing cuts it off from a volume
/// there. So it is shown to the node as stopping, and as one that the volume's next user waits for.
/// A node that no longer has it does not wait.
fn after_lost_writers(state: &State, alloc: &Arc<Allocation>) -> Arc<Allocation> {
    let shares = |one: &Allocation, other: &Allocation| {
        let mounted = |id| other.host_volume_mounts.iter().any(|it| it.volume == id);
        let claimed = |key| state.csi_requests_of(other).any(|(own, _)| own == key);
        one.host_volume_mounts.iter().any(|it| mounted(it.volume))
            || state.csi_requests_of(one).any(|(key, _)| claimed(key))
    };
    let is_lost = |it: &Allocation| {
        it.client_status == ClientStatus::Lost && it.desired_status != DesiredStatus::Run
    };
    if !shares(alloc, alloc) {
        return alloc.clone();
    }
    let mut shown = Allocation::clone(alloc);
    if is_lost(alloc) {
        (shown.client_status, shown.task_states) = (ClientStatus::Running, Default::default());
    } else if !alloc.is_terminal() {
        let lost = state.node_allocs(alloc.node_id).filter(|it| is_lost(it) && shares(it, alloc));
        shown.preempted_allocations.extend(lost.map(|it| it.id));
    }
    Arc::new(shown)
}

pub fn stubs<'a>(state: &State, allocs: impl Iterator<Item = &'a Arc<Allocation>>) -> AllocStubs {
    let stub =
        |alloc: &Arc<_>| Some(AllocStub::new(alloc, state.job_of(alloc)?, &StubFields::USUAL));
    AllocStubs { allocations: allocs.filter_map(stub).collect() }
}

/// As in Nomad, the API lists the ports of tasks among the shared ones too.
fn with_all_ports(mut view: AllocView) -> AllocView {
    let given = &view.alloc.allocated_resources;
    if given.tasks.values().any(|task| !task.networks.is_empty()) {
        let ports = given.ports().map(|port| port.into_owned()).collect();
        Arc::make_mut(&mut Arc::make_mut(&mut view.alloc).allocated_resources).shared.ports = ports;
    }
    view
}

fn routes(routes: &mut Routes) {
    routes.get("/v1/allocations", async |r| {
        let fields = StubFields {
            resources: r.is_set("resources")?,
            task_states: r.flag("task_states")?.unwrap_or(true),
        };
        r.reply_with(List { fields: Some(fields) }, |list| list.allocations).await
    });
    routes.get("/v1/allocation/*", async |r| {
        r.reply_or_404(GetAlloc { alloc_id: r.id()? }, "alloc", |one| one.alloc.map(with_all_ports))
            .await
    });
    routes.put("/v1/allocation/*/stop", async |r| {
        let no_shutdown_delay = r.is_set("no_shutdown_delay")?;
        r.reply(Stop { alloc_id: r.id()?, no_shutdown_delay }).await
    });
}

const SEARCH: Search = Search {
    context: Context::Allocs,
    is_allowed: |scan| may_search(scan, READ_JOB),
    by_prefix: |scan, found| {
        let rows = found.id_range::<AllocId>().flat_map(|ids| scan.state.allocs(ids));
        found.add(rows, |it| is_visible(scan, &it.namespace, READ_JOB).then_some(it.id))
    },
    by_name: Some(|scan, found| {
        for alloc in scan.walk(scan.state.allocs(..)) {
            if is_visible(scan, &alloc.namespace, READ_JOB) {
                found.offer(Context::Allocs, &alloc.name, &[&alloc.namespace, &alloc.id]);
            }
        }
        Ok(())
    }),
};

#[cfg(test)]
mod tests {
    use drover_model::DesiredStatus::{Run, Stop};
    use drover_model::{AllocId, Allocation};

    use super::has_outlived_successor;

    #[test]
    fn only_a_stopped_replacement_of_a_live_allocation_ceases_to_wait() {
        for (original, successors, expected) in [
            (Run, &[Stop][..], true),
            (Run, &[], false),
            (Run, &[Run], false),
            (Run, &[Stop, Run], false),
            // The next allocation in the slot waits for it through the stopped one.
            (Stop, &[Stop], false),
        ] {
            let id = AllocId::random();
            let original = Allocation { id, desired_status: original, ..Allocation::default() };
            let successors = Vec::from_iter(successors.iter().map(|&desired_status| Allocation {
                previous_allocation: id,
                desired_status,
                ..Allocation::default()
            }));
            assert_eq!(has_outlived_successor(&original, successors.iter()), expected);
        }
    }
}
