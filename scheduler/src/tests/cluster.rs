//! A state, and stand-ins for the broker, the drainer, the collector and the clients.

use std::sync::Arc;

use drover_storage::{Applied, DrainChange, EntryVersion, Garbage, Position, Proposal, State};

use super::*;
use crate::collect::{Thresholds, garbage};
use crate::drain::{DrainReview, review};
use crate::random::Random;
use crate::{InFlight, PlanCheck, deadlines, schedule};

/// Something that happens to a cluster, as a cell in a table of cases.
pub type Event = fn(&mut Cluster);

/// How many rounds anything may take to settle.
pub const PATIENCE: usize = 200;

pub struct Cluster {
    pub state: State,
    pub now: Timestamp,
    random: Random,
}

/// The job `id`, with the group `g` of one task (100 MHz, 100 MB).
///
/// `changes` is laid over it: `Group` and `Task` over those, and the rest over the job.
pub fn job(id: &str, changes: Value) -> Arc<Job> {
    let Value::Object(mut changes) = changes else { panic!("{changes} is not an object") };
    let task = json!({
        "Name": "t", "Driver": "raw_exec", "Resources": {"CPU": 100, "MemoryMB": 100},
    });
    let task = merged(task, changes.remove("Task").unwrap_or(json!({})));
    let group = json!({"Name": "g", "Count": changes.remove("Count"), "Tasks": [task]});
    let group = merged(group, changes.remove("Group").unwrap_or(json!({})));
    let job = merged(json!({"ID": id, "TaskGroups": [group]}), changes.into());
    Arc::new(Job::from_api(job, &"global".into(), &"default".into()).unwrap())
}

pub fn merged(base: Value, changes: Value) -> Value {
    match (base, changes) {
        (Value::Object(mut base), Value::Object(changes)) => {
            for (key, change) in changes {
                let old = base.remove(&key).unwrap_or_default();
                base.insert(key, merged(old, change));
            }
            base.into()
        }
        (_, changes) => changes,
    }
}

pub fn constraint(left: &str, operator: &str, right: &str) -> Value {
    json!({"Constraints": [{"LTarget": left, "Operand": operator, "RTarget": right}]})
}

pub fn memory(mb: u32) -> Value {
    json!({"Resources": {"MemoryMB": mb}})
}

/// A task with these resources. `cores` takes the place of its CPU.
pub fn resources(resources: Value) -> Value {
    let cpu = if resources.get("Cores").is_some() { 0 } else { 100 };
    json!({"Task": {"Resources": merged(json!({"CPU": cpu}), resources)}})
}

/// A node's healthy GPUs of one model.
pub fn gpus(model: &str, ids: &str, attributes: Value) -> Value {
    let instances = Vec::from_iter(ids.split(' ').map(|id| json!({"ID": id, "Healthy": true})));
    json!({"Vendor": "acme", "Type": "gpu", "Name": model, "Instances": instances, "Attributes": attributes})
}

pub fn static_port(port: u16) -> Value {
    json!({"Group": {"Networks": [{"ReservedPorts": [{"Label": "p", "Value": port}]}]}})
}

pub fn key(job: &str) -> JobKey {
    JobKey::new("default", job)
}

impl Cluster {
    /// A cluster with a ready node of each name.
    pub fn of(nodes: &str) -> Self {
        let mut cluster = Self::seeded(0);
        nodes.split_whitespace().for_each(|name| cluster.node(name, json!({})));
        cluster
    }

    pub fn seeded(seed: u64) -> Self {
        let now = Timestamp::from_unix_secs(1_700_000_000);
        let position = Position { version: EntryVersion::LATEST, ..Position::default() };
        Self { state: State::at(position), now, random: Random::new(seed) }
    }

    pub fn apply(&mut self, command: Command) -> Applied {
        self.try_apply(command).unwrap()
    }

    /// The error is the refusal's text.
    pub fn try_apply(&mut self, command: Command) -> Result<Applied, String> {
        let proposal = Proposal { at: self.now, seed: self.random.id(), command };
        self.state.apply_next(proposal).map_err(|refusal| refusal.to_string())
    }

    pub fn try_submit(&mut self, id: &str, changes: Value) -> Result<Applied, String> {
        let job = job(id, changes);
        self.try_apply(Command::RegisterJob {
            job,
            source: None,
            enforce_index: None,
            eval_priority: None,
            preserve: None,
        })
    }

    pub fn configure(&mut self, config: Value) {
        let config = from_json(config).unwrap();
        self.apply(Command::SetSchedulerConfig { config, enforce_index: None });
    }

    /// Registers a node (1,000 MHz, 1,000 MB), or describes a known one afresh.
    pub fn node(&mut self, name: &str, changes: Value) {
        let id = self.random.id();
        let known = self.state.nodes(..).find(|node| node.name == name);
        self.node_with_id(known.map_or(id, |node| node.id), name, changes);
    }

    pub fn node_with_id(&mut self, id: NodeId, name: &str, changes: Value) {
        let address = json!({"Address": "10.0.0.1", "Alias": "default", "Family": "ipv4"});
        let node = json!({
            "ID": id, "SecretID": id, "Name": name, "Datacenter": "dc1", "Status": "ready",
            "Attributes": {"kernel.name": "linux"},
            "Drivers": {"raw_exec": {"Detected": true, "Healthy": true}},
            "NodeResources": {
                "Cpu": {"CpuShares": 1000}, "Memory": {"MemoryMB": 1000}, "Disk": {"DiskMB": 9000},
                "NodeNetworks": [{"Mode": "host", "Addresses": [address]}],
            },
        });
        let mut node: Node = from_json(merged(node, changes)).unwrap();
        node.admit().unwrap();
        self.apply(Command::RegisterNode(Arc::new(node)));
    }

    pub fn node_id(&self, name: &str) -> NodeId {
        self.state.nodes(..).find(|node| node.name == name).unwrap().id
    }

    pub fn set_status(&mut self, name: &str, status: NodeStatus) {
        self.apply(Command::SetNodeStatus { node: self.node_id(name), status });
    }

    pub fn set_eligibility(&mut self, name: &str, eligibility: Eligibility) {
        self.apply(Command::SetEligibility { node: self.node_id(name), eligibility });
    }

    pub fn drain(&mut self, name: &str, strategy: Value) {
        let (node, strategy) = (self.node_id(name), Some(from_json(strategy).unwrap()));
        self.apply(Command::SetDrain(DrainChange { node, strategy, ..Default::default() }));
    }

    /// Registers a job, and returns its evaluation without running it.
    pub fn submit(&mut self, id: &str, changes: Value) -> EvalId {
        self.try_submit(id, changes).unwrap().evals[0]
    }

    /// Registers a job, runs the scheduler, and returns the evaluation as that leaves it.
    pub fn run(&mut self, id: &str, changes: Value) -> Arc<Evaluation> {
        let eval = self.submit(id, changes);
        self.commit(self.plan(eval));
        self.schedule();
        self.state.eval(eval).unwrap().clone()
    }

    /// Registers a job, and lets everything that follows happen.
    pub fn start(&mut self, id: &str, changes: Value) {
        self.submit(id, changes);
        self.settle();
    }

    pub fn stop(&mut self, id: &str, purge: bool) {
        let job = key(id);
        self.apply(Command::StopJob { job, purge, no_shutdown_delay: false, eval_priority: None });
    }

    pub fn evaluate(&mut self, id: &str, force_reschedule: bool) -> EvalId {
        self.apply(Command::EvaluateJob { job: key(id), force_reschedule }).evals[0]
    }

    pub fn plan(&self, eval: EvalId) -> Plan {
        self.plan_beside(&InFlight::default(), eval)
    }

    pub fn plan_beside(&self, in_flight: &InFlight, eval: EvalId) -> Plan {
        let seed = self.state.index() ^ eval.bits() as u64;
        schedule(&self.state, in_flight, self.state.eval(eval).unwrap(), self.now, seed).plan
    }

    /// Commits a plan, which has to pass the plan check whole.
    pub fn commit(&mut self, plan: Plan) {
        let (plan, rejections) = PlanCheck::new(&self.state).admit(plan);
        assert_eq!(rejections, []);
        assert!(self.apply(Command::ApplyPlans(vec![plan])).void_plans.is_empty());
    }

    /// The plan of the first open evaluation that is due and has something to do.
    pub fn next_plan(&self) -> Option<Plan> {
        let due = self.state.open_evals_after(0).filter(|eval| eval.wait_until.0 <= self.now);
        due.map(|eval| self.plan(eval.id)).find(|plan| !plan.is_empty())
    }

    pub fn schedule(&mut self) {
        for _ in 0..PATIENCE {
            let Some(plan) = self.next_plan() else { return };
            self.commit(plan);
        }
        panic!("the scheduler does not come to rest");
    }

    /// Lets time pass, with only the deployment watcher awake.
    pub fn pass(&mut self, span: Span) {
        self.now = self.now + span;
        let overdue = deadlines::review(&self.state, Timestamp::NEVER, self.now).overdue;
        if !overdue.is_empty() {
            self.apply(Command::ExpireDeployments(overdue));
        }
    }

    pub fn wait(&mut self, span: Span) {
        self.pass(span);
        self.schedule();
    }

    /// Reviews drains once, and acts on the result.
    pub fn review_drains(&mut self) -> DrainReview {
        let review = review(&self.state, self.now);
        if !review.migrate.is_empty() {
            let (allocs, trigger) = (review.migrate.clone(), Trigger::NodeDrain);
            self.apply(Command::MigrateAllocs { allocs, trigger, no_shutdown_delay: false });
        }
        if !review.start_first.is_empty() {
            self.apply(Command::HandOverAllocs(review.start_first.clone()));
        }
        for &(node, started_at, deadline_reached) in &review.finished {
            self.apply(Command::FinishDrain { node, started_at, deadline_reached });
        }
        review
    }

    pub fn collect(&mut self, thresholds: Thresholds) {
        for _ in 0..PATIENCE {
            match garbage(&self.state, self.now, &thresholds) {
                nothing if nothing == Garbage::default() => return,
                garbage => self.apply(Command::Collect(garbage)),
            };
        }
        panic!("the collector chooses what the state will not forget");
    }

    pub fn report(&mut self, id: AllocId, client_status: ClientStatus) {
        let healthy = Some(client_status == ClientStatus::Running);
        let deployment_status = Some(Health { healthy, ..Health::default() });
        let report = AllocReport { id, client_status, deployment_status, ..Default::default() };
        self.apply(Command::ReportAllocs(vec![report]));
    }

    /// Ends the live allocation that `name` names, and runs the scheduler.
    pub fn end(&mut self, name: &str, status: ClientStatus) -> AllocId {
        let id = self.alloc(name).id;
        self.report(id, status);
        self.schedule();
        id
    }

    /// Has the clients stop and start what they are told to.
    pub fn obey(&mut self) {
        for alloc in self.state.clone().allocs(..).filter(|alloc| alloc.holds_resources()) {
            if alloc.is_terminal() {
                self.report(alloc.id, ClientStatus::Complete);
            } else if !self.state.is_cut_off(alloc)
                && (alloc.client_status == ClientStatus::Pending || alloc.healthy().is_none())
            {
                self.report(alloc.id, ClientStatus::Running);
            }
        }
    }

    pub fn settle(&mut self) {
        for _ in 0..PATIENCE {
            let before = self.state.index();
            self.schedule();
            self.obey();
            self.review_drains();
            if self.state.index() == before {
                return;
            }
        }
        panic!("the cluster does not come to rest");
    }

    pub fn live(&self, job: &str) -> Vec<Arc<Allocation>> {
        let mut live: Vec<_> =
            self.state.job_allocs(&key(job)).filter(|a| !a.is_terminal()).cloned().collect();
        live.sort_by_key(|alloc| (alloc.name.clone(), alloc.node_name.clone()));
        live
    }

    /// The live allocation with a name such as `web.g[0]`.
    pub fn alloc(&self, name: &str) -> Arc<Allocation> {
        let mut live = self.state.allocs(..).filter(|alloc| !alloc.is_terminal());
        live.find(|alloc| *alloc.name == *name).unwrap_or_else(|| panic!("no live {name}")).clone()
    }

    /// The names of the job's live allocations.
    pub fn names(&self, job: &str) -> String {
        Vec::from_iter(self.live(job).iter().map(|alloc| &*alloc.name)).join(" ")
    }

    /// The node of each live allocation of the job, in alphabetical order.
    pub fn nodes(&self, job: &str) -> String {
        let mut nodes = Vec::from_iter(self.live(job).iter().map(|a| a.node_name.clone()));
        nodes.sort();
        nodes.join(" ")
    }

    /// How many live allocations run the job's current version.
    pub fn current(&self, job: &str) -> usize {
        let version = self.state.job(&key(job)).unwrap().job_modify_index;
        self.live(job).iter().filter(|alloc| alloc.job_modify_index == version).count()
    }

    pub fn why_stopped(&self, id: AllocId) -> &str {
        &self.state.alloc(id).unwrap().desired_description
    }

    pub fn open_evals(&self, job: &str) -> Vec<Arc<Evaluation>> {
        self.state.open_job_evals(&key(job)).cloned().collect()
    }

    pub fn queued(&self, job: &str) -> u32 {
        self.state.job_summary(&key(job)).unwrap().values().map(|group| group.queued).sum()
    }

    /// Checks that evaluating the job once more touches no allocation.
    pub fn assert_settled(&mut self, job: &str) {
        let eval = self.evaluate(job, false);
        let plan = self.plan(eval);
        let changes = Plan { evals: Vec::new(), ..plan.clone() };
        assert!(changes.is_empty(), "{job} is not settled: {changes:#?}");
        self.commit(plan);
    }
}
