//! The rules of each command. Every command here also passes the checks in [`World::try_apply`].

mod acl;
mod alloc;
mod collect;
mod job;
mod job_health;
mod node;
mod precondition;
mod restore;
mod secrets;
mod service;
mod service_health;
mod settings;
mod topics;
mod trust;
mod version;

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::*;
use serde_json::{Value, json};

use crate::state::Changes;
use crate::testing::*;
use crate::{
    Applied, Command, CommandResult, DrainChange, EntryVersion, Garbage, Position, Refusal, State,
    Topic,
};

const NONE: [&str; 0] = [];

#[derive(Clone)]
struct World {
    state: State,
    /// The topics of the latest command.
    woken: BTreeSet<Topic>,
}

impl World {
    /// Ready nodes 1 and 2, and the service job `web` with allocation 1 running on node 1.
    fn new() -> Self {
        let position = Position { version: EntryVersion::LATEST, ..Position::default() };
        let mut world = Self { state: State::at(position), woken: BTreeSet::new() };
        world.apply(Command::RegisterNode(node(1, json!({}))));
        world.apply(Command::RegisterNode(node(2, json!({}))));
        world.run("web", json!({}), 1, 1);
        world
    }

    fn try_apply(&mut self, command: Command) -> CommandResult {
        let before = self.state.clone();
        let mut changes = Changes::default();
        self.state.position.index_offset += 1;
        let outcome = self.state.apply(proposal(self.state.index(), command), &mut changes);
        self.woken = changes.topics.into_iter().collect();
        if outcome.is_err() {
            assert!(changes.rows.is_empty() && self.woken.is_empty(), "{outcome:?} wrote");
        }

        let mut reloaded = State::at(self.state.position().clone());
        let kept = before.rows().filter(|row| !changes.rows.contains_key(&row.key()));
        kept.chain(changes.rows.values().flatten().cloned()).for_each(|row| reloaded.load(row));
        for topic in BTreeSet::from_iter(topics(&before).chain(topics(&self.state))) {
            let [was, is] = [&before, &self.state].map(|state| read(state, &topic));
            assert_eq!(is, read(&reloaded, &topic), "a restart changes {topic:?}");
            let [old, new] = [&before, &self.state].map(|state| state.index_of(&topic));
            assert!(old <= new && new <= self.state.index(), "{topic:?} went from {old} to {new}");
            if was != is {
                assert!(old < new && self.woken.contains(&topic), "{topic:?} changed unnoticed");
            }
        }
        outcome
    }

    fn apply(&mut self, command: Command) -> Applied {
        self.try_apply(command).unwrap()
    }

    /// Applies the command, and gives the jobs that it evaluated with the trigger of each.
    fn evals(&mut self, command: Command) -> Vec<String> {
        let applied = self.apply(command);
        let describe = |id: &EvalId| {
            let eval = self.state.eval(*id).unwrap();
            assert_eq!((eval.status, eval.create_index), (EvalStatus::Pending, applied.index));
            let job = eval.job_key().to_string();
            format!("{} {}", job.trim_end_matches("@default"), eval.triggered_by)
        };
        applied.evals.iter().map(describe).collect()
    }

    /// An empty plan for the job as it is, which completes its open evaluations.
    fn plan(&self, job: &str) -> Plan {
        let job = key(job);
        let done = |eval: &Arc<Evaluation>| Evaluation {
            status: EvalStatus::Complete,
            ..(**eval).clone()
        };
        Plan {
            job_modify_index: self.state.job(&job).map_or(0, |job| job.job_modify_index),
            evals: self.state.open_job_evals(&job).map(done).collect(),
            job,
            ..Plan::default()
        }
    }

    fn placing(&self, job: &str, alloc: u64, node: u64) -> Plan {
        let plan = self.plan(job);
        let resources = json!({"Tasks": {"t": {"Memory": {"MemoryMB": 64}}}});
        let alloc = Allocation {
            id: id(alloc),
            node_id: id(node),
            namespace: plan.job.namespace.clone(),
            job_id: plan.job.id.clone(),
            job_modify_index: plan.job_modify_index,
            task_group: "g".into(),
            allocated_resources: Arc::new(from_json(resources).unwrap()),
            ..Allocation::default()
        };
        Plan { placements: vec![Placement { alloc, replaces: None }], ..plan }
    }

    fn stopping(&self, job: &str, alloc: u64, lost: bool) -> Plan {
        let stop = Stop { alloc: id(alloc), description: "not needed".into(), lost };
        Plan { stops: vec![stop], ..self.plan(job) }
    }

    fn commit(&mut self, plan: Plan) {
        assert!(self.apply(Command::ApplyPlans(vec![plan])).void_plans.is_empty());
    }

    /// Registers a job, and has one allocation of it running.
    fn run(&mut self, job: &str, changes: Value, alloc: u64, node: u64) {
        self.apply(register(job, changes));
        self.commit(self.placing(job, alloc, node));
        self.apply(report(alloc, ClientStatus::Running));
    }

    fn add_namespace(&mut self, name: &str) {
        let namespace = NamespaceInfo { name: name.into(), ..NamespaceInfo::default() };
        self.apply(Command::PutNamespaces(vec![namespace]));
    }

    fn node(&self, number: u64) -> Arc<Node> {
        self.state.node(id(number)).unwrap().clone()
    }

    fn alloc(&self, number: u64) -> Arc<Allocation> {
        self.state.alloc(id(number)).unwrap().clone()
    }
}

fn report_of(alloc: u64, client_status: ClientStatus) -> AllocReport {
    AllocReport { id: id(alloc), client_status, ..AllocReport::default() }
}

fn report(alloc: u64, status: ClientStatus) -> Command {
    Command::ReportAllocs(vec![report_of(alloc, status)])
}

fn set_status(node: u64, status: NodeStatus) -> Command {
    Command::SetNodeStatus { node: id(node), status }
}

fn set_eligibility(node: u64, eligibility: Eligibility) -> Command {
    Command::SetEligibility { node: id(node), eligibility }
}

fn drain(node: u64, deadline: Span) -> Command {
    let strategy = Some(DrainStrategy { deadline, ..DrainStrategy::default() });
    Command::SetDrain(DrainChange { node: id(node), strategy, ..DrainChange::default() })
}

fn end_drain(node: u64, mark_eligible: bool) -> Command {
    Command::SetDrain(DrainChange { node: id(node), mark_eligible, ..DrainChange::default() })
}

fn instance(name: &str, alloc: u64) -> ServiceRegistration {
    ServiceRegistration {
        id: format!("{name}-{alloc}").into(),
        service_name: name.into(),
        alloc_id: id(alloc),
        ..ServiceRegistration::default()
    }
}

/// Every topic that something in the state has.
fn topics(state: &State) -> impl Iterator<Item = Topic> {
    use Topic::*;
    [Nodes, Allocs, Evals, Jobs, Services, Acl, Namespaces, NodePools, SchedulerConfig]
        .into_iter()
        .chain(
            state
                .nodes(..)
                .flat_map(|node| [Node(node.id), NodeAllocs(node.id), Assignments(node.id)]),
        )
        .chain(
            state.allocs(..).flat_map(|a| [Alloc(a.id), NodeAllocs(a.node_id), Job(a.job_key())]),
        )
        .chain(state.evals(..).flat_map(|eval| [Eval(eval.id), Job(eval.job_key())]))
        .chain(state.job_records(..).map(|job| Job(job.key.clone())))
        .chain(state.rows().map(|row| row.topic()))
        .chain([Deployments, ScalingPolicies, Quotas, QuotaUsage])
        .chain(state.deployments(..).map(|deployment| Deployment(deployment.id)))
        .chain([Keyring, Variables, VaultAccessors])
        .chain(state.variables(..).map(|one| Variable(one.meta.key())))
        .chain(state.services().map(|s| Service(s.namespace.clone(), s.service_name.clone())))
}

/// All that a reader of the topic can see.
fn read(state: &State, topic: &Topic) -> String {
    fn all<T: std::fmt::Debug>(items: impl IntoIterator<Item = T>) -> String {
        items.into_iter().map(|item| format!("{item:?}")).collect()
    }
    match topic {
        Topic::Nodes => {
            let open = state.cohorts().flat_map(|cohort| cohort.nodes(..));
            all(state.nodes(..)) + &all(state.draining_nodes()) + &all(open)
        }
        Topic::Node(id) => all(state.node(*id)),
        Topic::Assignments(id) => all(state.node_allocs(*id).map(|a| (a.id, a.alloc_modify_index))),
        Topic::NodeAllocs(id) => all(state.node_allocs(*id)) + &all(state.usage(*id)),
        Topic::Allocs => {
            assert_eq!(state.allocs(..).count(), state.allocs_by_age(..).count());
            all(state.allocs_by_age(..))
        }
        Topic::Alloc(id) => all(state.alloc(*id)),
        Topic::Evals => all(state.evals_by_age(..)) + &all(state.open_evals_after(0)),
        Topic::Eval(id) => all(state.eval(*id)),
        Topic::Deployments => all(state.deployments_by_age(..)) + &all(state.running_deployments()),
        Topic::Deployment(id) => all(state.deployment(*id)),
        Topic::ScalingPolicies => all(state.scaling_policies()),
        Topic::Jobs => {
            let jobs = state.job_records(..).map(|job| (job, state.job_summary(&job.key)));
            all(jobs) + &all(state.system_jobs())
        }
        Topic::Job(key) => [
            all(state.job_record(key)),
            all(state.job_versions(key).map(|job| (job, state.job_source(job)))),
            all(state.job_allocs(key)),
            all(state.job_evals(key)),
            all(state.job_deployments(key)),
            all(state.job_scaling(key)),
            all(state.job(key).map(|_| state.child_summary(key))),
        ]
        .concat(),
        Topic::Services => all(state.services()),
        Topic::Service(namespace, name) => all(state.service_instances(namespace, name)),
        Topic::Acl => all(state.acl_rows()),
        Topic::Keyring => all(state.root_keys()),
        Topic::Variables => all(state.variables(..)) + &all(state.locks()),
        Topic::Variable(key) => all(state.variable(key).map(|variable| &variable.meta)),
        Topic::VaultAccessors => all(state.vault_accessors()),
        Topic::Namespaces => all(state.namespaces()),
        Topic::SchedulerConfig => all([state.scheduler_config()]),
        Topic::NodePools => all(state.node_pools()),
        Topic::QuotaUsage => all(state.quotas().map(|quota| state.quota_usage(quota).used)),
        Topic::Capacity | Topic::Schedules => unreachable!("a hint, with nothing to read"),
        table => all(state.rows().filter(|row| row.topic() == *table)),
    }
}
