//! The jobs that operators submit, and how nodes and checks read them.

use drover_model::CsiAccessMode::{self, MultiNodeMultiWriter, SingleNodeWriter};
use drover_model::{
    AFTER_META, Job, JobKey, JobType, MIGRATE_META, NodeId, Reconcile, STEP_META, STOP_DELAY_META,
    Span, TaskGroup, from_json,
};
use drover_tests::Job as Builder;
use rand::seq::IndexedRandom;
use rand::{random_range, random_ratio};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const MAX_COUNT: u32 = 5;
const NODE_ID: &str = "${node.unique.id}";
/// Each node has a dynamic host volume of this name.
pub const HOST_VOLUME: &str = "data";
/// The jobs that an ordered job names, and the `meta` key that tells its step which release it is.
pub const DEPENDENCY: &str = "base";
pub const STEP: &str = "migrate";
pub const RELEASE_META: &str = "release";
pub const STOP_DELAY: Span = Span::secs(2);
const BEHAVIOR: &str = "BEHAVIOR";
const MIN_HEALTHY_TIME: Span = Span::millis(500);
const HEALTHY_DEADLINE: Span = Span::secs(2);
/// The least that a job may ask for.
const RESCHEDULE_DELAY: Span = Span::secs(5);

/// What a version's task does once it has started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Behavior {
    #[default]
    Works,
    FailsAtOnce,
    /// With status 0, though it is a service.
    ExitsAtOnce,
    StaysUnhealthy,
}

impl Behavior {
    pub fn of(job: &Job) -> Self {
        let word = group(job).tasks[0].env.get(BEHAVIOR);
        word.map_or(Self::Works, |word| from_json(word.as_str().into()).expect("a behavior"))
    }
}

/// Every job has one group, of one task.
pub fn group(job: &Job) -> &TaskGroup {
    &job.task_groups[0]
}

/// In MB, with the secrets directory. It is the only resource that the jobs exhaust.
pub fn memory(job: &Job) -> i64 {
    let resources = &group(job).tasks[0].resources;
    resources.memory_mb + resources.secrets_mb
}

pub fn may_run_on(job: &Job, node: NodeId) -> bool {
    job.constraints.iter().all(|it| it.l_target != NODE_ID || it.r_target == node.to_string())
}

pub fn is_sticky(job: &Job) -> bool {
    group(job).host_volumes().any(|volume| volume.sticky)
}

/// Whether going from one version to the other takes a new allocation.
pub fn needs_replacing(old: &Job, new: &Job) -> bool {
    memory(old) != memory(new) || group(old).tasks[0].env != group(new).tasks[0].env
}

pub fn only_on(job: Builder, node: NodeId) -> Builder {
    job.set("Constraints", json!([{"LTarget": NODE_ID, "Operand": "=", "RTarget": node}]))
}

pub fn build(job: &Builder) -> Job {
    let spec = job.request()["Job"].take();
    let job = Job::from_api(spec, &"global".into(), &"default".into()).expect("a job");
    job.clone().admit().expect("a valid job");
    job
}

pub fn any<T: Clone>(choices: &[T]) -> T {
    choices.choose(&mut rand::rng()).expect("a choice").clone()
}

/// Far enough apart to preempt each other, and often equal.
pub fn any_priority() -> i32 {
    any(&[20, 50, 50, 50, 80])
}

/// A job as its owner last wrote it. But for its affinity, its policies are the same in every version.
pub struct JobFile {
    pub key: JobKey,
    pub kind: JobType,
    /// Its owner rebalances it before each burst of actions.
    pub is_restless: bool,
    policies: Builder,
    count: u32,
    memory: u32,
    secrets: u32,
    release: u32,
    behavior: Behavior,
    kill_timeout: Span,
    is_ordered: bool,
}

impl JobFile {
    pub fn new(id: &str, kind: JobType, nodes: &[NodeId]) -> Self {
        let mut job = match kind {
            JobType::Service => service(id),
            JobType::Batch => Builder::batch(id).group("ReschedulePolicy", reschedule()),
            JobType::System => Builder::system(id).group("Update", update(any(&[0, 0, 40]))),
            JobType::SysBatch => Builder::batch(id).set("Type", kind.as_str()),
        };
        let is_pinned = !kind.on_every_node() && random_ratio(1, 5);
        if is_pinned || random_ratio(2, 5) {
            job = job.group("Disconnect", disconnect());
        }
        if is_pinned {
            job = only_on(job, any(nodes));
        }
        let mut file = Self {
            key: JobKey::new("default", id),
            kind,
            is_restless: false,
            policies: job.set("Priority", any_priority()),
            count: 1,
            memory: if is_pinned { 256 } else { any(&[256, 512, 1024, 1536]) },
            secrets: any(&[0, 0, 0, 64]),
            release: 0,
            behavior: Behavior::Works,
            kill_timeout: Span::secs(2),
            is_ordered: false,
        };
        file.change_count();
        file
    }

    /// A service with a CSI volume for each slot, and one for all. Neither a canary nor a
    /// replacement that starts first could have the slot's.
    pub fn with_volumes(id: &str, nodes: &[NodeId]) -> Self {
        let mut file = Self::new(id, JobType::Service, nodes);
        let mut own = csi_request("own", SingleNodeWriter);
        own["PerAlloc"] = true.into();
        let volumes = json!({"own": own, "common": csi_request("common", MultiNodeMultiWriter)});
        file.policies = (file.policies.group("Volumes", volumes).group("Update", update(0)))
            .group("Meta", json!({}));
        file
    }

    /// A job with a dependency and a step.
    pub fn ordered(id: &str, kind: JobType, nodes: &[NodeId]) -> Self {
        Self { is_ordered: true, ..Self::new(id, kind, nodes) }
    }

    pub fn any_count(&self) -> u32 {
        match random_ratio(1, 12) {
            true => 0,
            false if self.kind == JobType::SysBatch => any(&[1, 1, 2]),
            false if self.kind == JobType::System => 1,
            false => random_range(1..=MAX_COUNT),
        }
    }

    /// A service whose slots keep to their host volumes.
    pub fn sticky(id: &str, nodes: &[NodeId]) -> Self {
        let mode = any(&["single-node-writer", "single-node-single-writer"]);
        let volume =
            json!({"Type": "host", "Source": HOST_VOLUME, "AccessMode": mode, "Sticky": true});
        let mut file = Self::new(id, JobType::Service, nodes);
        file.policies = file.policies.group("Volumes", json!({"v": volume}));
        file
    }

    /// A small service that mostly has no deployment, and so is mostly free to be rebalanced.
    pub fn restless(id: &str, nodes: &[NodeId]) -> Self {
        let mut file = Self::new(id, JobType::Service, nodes);
        let update = health(json!({"MaxParallel": any(&[0, 0, 0, 5])}));
        file.policies = file.policies.group("Update", update).set("Constraints", json!([]));
        Self { count: MAX_COUNT, memory: 256, is_restless: true, ..file }
    }

    pub fn change_count(&mut self) {
        self.count = self.any_count();
    }

    /// An update in place, after which a rebalance has something to move.
    pub fn prefer(&mut self, node: NodeId) {
        let affinity = json!({"LTarget": NODE_ID, "Operand": "=", "RTarget": node, "Weight": 100});
        self.policies = self.policies.clone().set("Affinities", json!([affinity]));
    }

    pub fn change_in_place(&mut self) {
        self.kill_timeout = Span(self.kill_timeout.0 + Span::millis(1).0);
    }

    pub fn release(&mut self, behavior: Behavior) {
        (self.release, self.behavior) = (self.release + 1, behavior);
        if random_ratio(1, 4) {
            self.memory = any(&[256, 512, 1024]);
        }
    }

    pub fn job(&self) -> Job {
        let env = json!({"RELEASE": self.release.to_string(), BEHAVIOR: self.behavior});
        let resources =
            json!({"CPU": 20, "MemoryMB": self.memory - self.secrets, "SecretsMB": self.secrets});
        let mut job = self.policies.clone().group("Count", self.count).task("Resources", resources);
        if self.is_ordered {
            let release = self.release.to_string();
            job = job.set(
                "Meta",
                json!({AFTER_META: DEPENDENCY, STEP_META: STEP, RELEASE_META: release,
                    STOP_DELAY_META: STOP_DELAY.to_string()}),
            );
        }
        build(&job.task("Env", env).task("KillTimeout", self.kill_timeout.0))
    }
}

/// Its owner submits it once, so no change excuses the end of an allocation.
pub fn steady() -> Job {
    let job = Builder::service("steady").count(4).memory(256).set("Priority", 100);
    let job = job.group("Update", health(json!({}))).group("Migrate", health(json!({})));
    build(&job.group("ReschedulePolicy", reschedule()))
}

/// What ordered jobs wait for. Only faults make it unhealthy.
pub fn dependency() -> Job {
    let job = Builder::service(DEPENDENCY).set("Priority", 80).group("Update", health(json!({})));
    build(&job.group("Migrate", health(json!({}))).group("ReschedulePolicy", reschedule()))
}

/// One of the jobs that want the same volume.
pub fn contender(id: &str) -> Job {
    let job = Builder::service(id).group("Update", health(json!({"ProgressDeadline": 0})));
    let job = job.group("Migrate", health(json!({}))).group("ReschedulePolicy", reschedule());
    build(&job.group("Volumes", json!({"v": csi_request("contended", SingleNodeWriter)})))
}

/// All the CSI volumes that jobs ask for.
pub fn volumes() -> impl Iterator<Item = (String, CsiAccessMode)> {
    let own = (0..MAX_COUNT).map(|slot| (format!("own[{slot}]"), SingleNodeWriter));
    own.chain([("common".into(), MultiNodeMultiWriter), ("contended".into(), SingleNodeWriter)])
}

fn csi_request(source: &str, mode: CsiAccessMode) -> Value {
    json!({"Type": "csi", "Source": source, "AccessMode": mode, "AttachmentMode": "file-system"})
}

fn service(id: &str) -> Builder {
    let check = json!({"Type": "tcp", "Interval": Span::secs(1), "Timeout": Span::secs(1)});
    let checked = json!({"Name": id, "Provider": "nomad", "PortLabel": "http", "Checks": [check]});
    Builder::service(id)
        .dynamic_port("http")
        .group("Services", if random_ratio(2, 3) { json!([checked]) } else { json!([]) })
        .set("Meta", json!({STOP_DELAY_META: STOP_DELAY.to_string()}))
        .group("Update", update(any(&[0, 0, 1, 2])))
        .group("Migrate", health(json!({"MaxParallel": random_range(1..=2)})))
        .group("ReschedulePolicy", reschedule())
        .group("Meta", any(&[json!({}), json!({MIGRATE_META: "start-first"})]))
}

fn update(canary: u32) -> Value {
    health(json!({
        "MaxParallel": any(&[0, 1, 2, 2, 5]),
        "Canary": canary,
        "AutoPromote": canary > 0 && random_ratio(1, 3),
        "AutoRevert": random_ratio(1, 2),
        "HealthCheck": any(&["checks", "checks", "manual"]),
        "ProgressDeadline": any(&[Span::ZERO, Span::secs(4), Span::secs(10), Span::hours(1)]),
    }))
}

fn health(mut policy: Value) -> Value {
    policy["MinHealthyTime"] = MIN_HEALTHY_TIME.0.into();
    policy["HealthyDeadline"] = HEALTHY_DEADLINE.0.into();
    policy
}

fn reschedule() -> Value {
    let attempts = any(&[0, 0, 0, 1]);
    json!({
        "Attempts": attempts,
        "Interval": Span::hours(1),
        "Unlimited": attempts == 0,
        "Delay": RESCHEDULE_DELAY,
        "DelayFunction": any(&["constant", "exponential"]),
        "MaxDelay": Span::secs(10),
    })
}

fn disconnect() -> Value {
    use Reconcile::*;
    json!({
        "LostAfter": Span::secs(random_range(4..=20)),
        "Replace": random_ratio(5, 6),
        "Reconcile": any(&[BestScore, KeepOriginal, KeepReplacement, LongestRunning]),
    })
}
