//! Every field that Nomad 1.11 knows in a job, with its type and its fixed default.
//!
//! The tables cover both the shape that the HTTP API takes and the stored one.

use super::shape::Preset::{self, Defaults, Number, Word, Words, Yes};
use super::shape::Type::{self, Any, Between, Flag, List, Map, Name, Object, Text};
use super::shape::{Field, dropped, field, optional};
use crate::{DEFAULT_HOST_NETWORK, DEFAULT_NODE_POOL, Span};

const INT: Type = Between(i64::MIN, i64::MAX);
/// Amounts of resources have this type, so that their sums fit in 64 bits.
const INT32: Type = Between(i32::MIN as i64, i32::MAX as i64);
const COUNT: Type = Between(0, i32::MAX as i64);
const WEIGHT: Type = Between(i8::MIN as i64, i8::MAX as i64);
/// Nanoseconds.
const SPAN: Type = INT;
const TEXTS: Type = List(&Text);
const TEXT_MAP: Type = Map(&Text);
/// A block that is always refused. It needs a table of its own before it can be accepted.
const OPAQUE: Type = Object(&[]);

const fn seconds(count: i64) -> Preset {
    Number(Span::secs(count).0)
}

/// The fields of [`crate::Job`] that the server sets.
pub const STAMPS: &[&str] =
    &["Status", "Version", "SubmitTime", "CreateIndex", "ModifyIndex", "JobModifyIndex"];

pub const JOB: &[Field] = &[
    field("ID", Name),
    field("Name", Name),
    field("Namespace", Name),
    field("Region", Name),
    field("Type", Text),
    field("Priority", INT32).or(Number(50)),
    field("AllAtOnce", Flag),
    field("Datacenters", TEXTS).or(Words(&["*"])),
    field("NodePool", Name).or(Word(DEFAULT_NODE_POOL)),
    field("Constraints", List(&Object(CONSTRAINT))),
    field("Affinities", List(&Object(AFFINITY))),
    field("Spreads", List(&Object(SPREAD))),
    field("TaskGroups", List(&Object(GROUP))),
    field("Update", Object(UPDATE)),
    field("Reschedule", Object(RESCHEDULE)),
    field("Migrate", Object(MIGRATE)),
    field("Meta", TEXT_MAP),
    field("UI", Object(UI)),
    field("Stop", Flag),
    field("Payload", Text),
    field("ConsulNamespace", Text),
    field("VaultNamespace", Text),
    field("Periodic", Object(PERIODIC)),
    field("ParameterizedJob", Object(PARAMETERIZED)),
    field("Multiregion", OPAQUE),
    field("Status", Any),
    field("Version", Any),
    field("SubmitTime", Any),
    field("CreateIndex", Any),
    field("ModifyIndex", Any),
    field("JobModifyIndex", Any),
    dropped("StatusDescription"),
    dropped("Stable"),
    dropped("VersionTag"),
    dropped("ParentID"),
    dropped("Dispatched"),
    dropped("DispatchIdempotencyToken"),
    dropped("NomadTokenID"),
    dropped("ConsulToken"),
    dropped("VaultToken"),
];

const PERIODIC: &[Field] = &[
    optional("Enabled", Flag).or(Yes),
    field("SpecType", Text).or(Word("cron")),
    field("Spec", Name),
    field("Specs", List(&Name)),
    field("TimeZone", Name).or(Word("UTC")),
    field("ProhibitOverlap", Flag),
];

const PARAMETERIZED: &[Field] =
    &[field("Payload", Text), field("MetaRequired", TEXTS), field("MetaOptional", TEXTS)];

const UI: &[Field] = &[field("Description", Text), field("Links", List(&Object(LINK)))];

const LINK: &[Field] = &[field("Label", Text), field("Url", Text)];

const CONSTRAINT: &[Field] =
    &[field("LTarget", Text), field("Operand", Text), field("RTarget", Text)];

const AFFINITY: &[Field] = &[
    field("LTarget", Text),
    field("Operand", Text),
    field("RTarget", Text),
    optional("Weight", WEIGHT).or(Number(50)),
];

const SPREAD: &[Field] = &[
    field("Attribute", Text),
    optional("Weight", WEIGHT).or(Number(50)),
    field("SpreadTarget", List(&Object(SPREAD_TARGET))),
];

const SPREAD_TARGET: &[Field] = &[field("Value", Text), field("Percent", Between(0, 255))];

const UPDATE: &[Field] = &[
    optional("Stagger", SPAN),
    optional("MaxParallel", COUNT),
    optional("HealthCheck", Name),
    optional("MinHealthyTime", SPAN),
    optional("HealthyDeadline", SPAN),
    optional("ProgressDeadline", SPAN),
    optional("AutoRevert", Flag),
    optional("AutoPromote", Flag),
    optional("Canary", COUNT),
];

const MIGRATE: &[Field] = &[
    optional("MaxParallel", COUNT),
    optional("HealthCheck", Name),
    optional("MinHealthyTime", SPAN),
    optional("HealthyDeadline", SPAN),
];

const RESCHEDULE: &[Field] = &[
    optional("Attempts", COUNT),
    optional("Interval", SPAN),
    optional("Delay", SPAN),
    field("DelayFunction", Name),
    optional("MaxDelay", SPAN),
    optional("Unlimited", Flag),
];

const RESTART: &[Field] = &[
    optional("Attempts", COUNT),
    optional("Interval", SPAN),
    optional("Delay", SPAN),
    field("Mode", Name),
    optional("RenderTemplates", Flag),
];

const GROUP: &[Field] = &[
    field("Name", Name),
    optional("Count", COUNT),
    field("Constraints", List(&Object(CONSTRAINT))),
    field("Affinities", List(&Object(AFFINITY))),
    field("Spreads", List(&Object(SPREAD))),
    field("Tasks", List(&Object(TASK))),
    field("Networks", List(&Object(NETWORK))),
    field("Services", List(&Object(SERVICE))),
    field("Volumes", Map(&Object(VOLUME))),
    field("EphemeralDisk", Object(DISK)).or(Defaults),
    field("RestartPolicy", Object(RESTART)),
    field("ReschedulePolicy", Object(RESCHEDULE)),
    field("Update", Object(UPDATE)),
    field("Migrate", Object(MIGRATE)),
    field("Scaling", Object(SCALING)),
    field("Consul", Object(CONSUL)),
    field("Disconnect", Object(DISCONNECT)),
    optional("ShutdownDelay", SPAN),
    field("Meta", TEXT_MAP),
    field("MaxClientDisconnect", SPAN),
    field("StopAfterClientDisconnect", SPAN),
    field("PreventRescheduleOnLost", Flag),
];

const DISK: &[Field] =
    &[optional("SizeMB", INT32).or(Number(300)), field("Sticky", Flag), field("Migrate", Flag)];

const SCALING: &[Field] = &[
    field("Type", Text).or(Word("horizontal")),
    optional("Min", INT),
    optional("Max", INT),
    optional("Enabled", Flag).or(Yes),
    field("Policy", Map(&Any)),
    dropped("Target"),
    dropped("ID"),
    dropped("Namespace"),
    dropped("CreateIndex"),
    dropped("ModifyIndex"),
];

const CONSUL: &[Field] = &[
    field("Namespace", Text),
    field("Cluster", Name).or(Word("default")),
    field("Partition", Name),
];

const DISCONNECT: &[Field] = &[
    field("LostAfter", SPAN),
    optional("StopOnClientAfter", SPAN),
    optional("Replace", Flag).or(Yes),
    field("Reconcile", Text).or(Word("best_score")),
];

const VOLUME: &[Field] = &[
    field("Name", Text),
    field("Type", Text),
    field("Source", Text),
    field("ReadOnly", Flag),
    field("Sticky", Flag),
    field("PerAlloc", Flag),
    field("AccessMode", Text),
    field("AttachmentMode", Text),
    field("MountOptions", OPAQUE),
];

const NETWORK: &[Field] = &[
    field("Mode", Text),
    field("Device", Text),
    field("CIDR", Text),
    field("IP", Text),
    field("Hostname", Text),
    field("MBits", INT),
    field("DNS", Object(DNS)),
    field("CNI", Object(CNI)),
    field("ReservedPorts", List(&Object(PORT))),
    field("DynamicPorts", List(&Object(PORT))),
];

const DNS: &[Field] = &[field("Servers", TEXTS), field("Searches", TEXTS), field("Options", TEXTS)];

const CNI: &[Field] = &[field("Args", TEXT_MAP)];

const PORT: &[Field] = &[
    field("Label", Name),
    field("Value", Between(0, 65_535)),
    field("To", Between(-1, 65_535)),
    field("HostNetwork", Name).or(Word(DEFAULT_HOST_NETWORK)),
    field("IgnoreCollision", Flag),
];

const SERVICE: &[Field] = &[
    field("Name", Name),
    field("Provider", Text),
    field("Cluster", Name).or(Word("default")),
    field("Namespace", Text),
    field("Kind", Text),
    field("TaskName", Name),
    field("PortLabel", Text),
    field("Address", Text),
    field("AddressMode", Text).or(Word("auto")),
    field("TaggedAddresses", TEXT_MAP),
    field("Tags", TEXTS),
    field("CanaryTags", TEXTS),
    field("EnableTagOverride", Flag),
    field("Meta", TEXT_MAP),
    field("CanaryMeta", TEXT_MAP),
    field("Weights", Object(WEIGHTS)),
    field("OnUpdate", Name).or(Word("require_healthy")),
    field("Checks", List(&Object(CHECK))),
    field("CheckRestart", Object(CHECK_RESTART)),
    field("Connect", OPAQUE),
    field("Identity", Object(IDENTITY)),
];

const WEIGHTS: &[Field] =
    &[field("Passing", COUNT).or(Number(1)), field("Warning", COUNT).or(Number(1))];

const CHECK: &[Field] = &[
    field("Name", Text),
    field("Type", Text),
    field("TaskName", Name),
    field("PortLabel", Text),
    field("AddressMode", Text),
    field("Interval", SPAN),
    field("Timeout", SPAN),
    field("InitialStatus", Text),
    field("Notes", Text),
    field("Command", Text),
    field("Args", TEXTS),
    field("Protocol", Text),
    field("Method", Text),
    field("Path", Text),
    field("Header", Map(&TEXTS)),
    field("Body", Text),
    field("TLSServerName", Text),
    field("TLSSkipVerify", Flag),
    field("GRPCService", Text),
    field("GRPCUseTLS", Flag),
    field("SuccessBeforePassing", COUNT),
    field("FailuresBeforeCritical", COUNT),
    field("FailuresBeforeWarning", COUNT),
    field("OnUpdate", Name),
    field("CheckRestart", Object(CHECK_RESTART)),
    field("Expose", Flag),
    dropped("Advertise"),
];

const CHECK_RESTART: &[Field] =
    &[field("Limit", INT), optional("Grace", SPAN), field("IgnoreWarnings", Flag)];

const TASK: &[Field] = &[
    field("Name", Name),
    field("Driver", Text),
    field("User", Text),
    field("Kind", Text),
    field("Config", Map(&Any)),
    field("Env", TEXT_MAP),
    field("Meta", TEXT_MAP),
    field("Constraints", List(&Object(CONSTRAINT))),
    field("Affinities", List(&Object(AFFINITY))),
    field("Services", List(&Object(SERVICE))),
    field("Resources", Object(RESOURCES)).or(Defaults),
    field("RestartPolicy", Object(RESTART)),
    field("Lifecycle", Object(LIFECYCLE)),
    field("Leader", Flag),
    field("KillSignal", Text),
    optional("KillTimeout", SPAN).or(seconds(5)),
    field("ShutdownDelay", SPAN),
    field("LogConfig", Object(LOGS)).or(Defaults),
    field("Templates", List(&Object(TEMPLATE))),
    field("Artifacts", List(&Object(ARTIFACT))),
    field("VolumeMounts", List(&Object(MOUNT))),
    field("Actions", List(&Object(ACTION))),
    field("DispatchPayload", Object(DISPATCH_PAYLOAD)),
    field("ScalingPolicies", List(&Object(SCALING))),
    field("Consul", Object(CONSUL)),
    field("Identity", Object(IDENTITY)).or(Defaults),
    field("Identities", List(&Object(IDENTITY))),
    field("Vault", Object(VAULT)),
    field("Secrets", List(&OPAQUE)),
    field("Schedule", OPAQUE),
    field("CSIPluginConfig", OPAQUE),
];

const RESOURCES: &[Field] = &[
    optional("CPU", INT32),
    optional("MemoryMB", INT32).or(Number(300)),
    field("MemoryMaxMB", INT32),
    field("SecretsMB", COUNT),
    field("IOPS", INT),
    field("Cores", Between(0, 65_535)),
    field("Networks", List(&Object(NETWORK))),
    field("Devices", List(&Object(DEVICE))),
    field("NUMA", Object(NUMA)),
    dropped("DiskMB"),
];

const DEVICE: &[Field] = &[
    field("Name", Name),
    optional("Count", COUNT).or(Number(1)),
    field("Constraints", List(&Object(CONSTRAINT))),
    field("Affinities", List(&Object(AFFINITY))),
];

const NUMA: &[Field] = &[field("Affinity", Text).or(Word("none")), field("Devices", TEXTS)];

const LIFECYCLE: &[Field] = &[field("Hook", Text), field("Sidecar", Flag)];

const LOGS: &[Field] = &[
    optional("MaxFiles", COUNT).or(Number(10)),
    optional("MaxFileSizeMB", COUNT).or(Number(10)),
    field("Disabled", Flag),
];

const TEMPLATE: &[Field] = &[
    field("SourcePath", Text),
    field("EmbeddedTmpl", Text),
    field("DestPath", Text),
    field("ChangeMode", Text).or(Word("restart")),
    field("ChangeSignal", Text),
    field("ChangeScript", Object(CHANGE_SCRIPT)),
    field("Once", Flag),
    optional("Splay", SPAN).or(seconds(5)),
    optional("Perms", Text).or(Word("0644")),
    optional("Uid", INT),
    optional("Gid", INT),
    field("LeftDelim", Text).or(Word("{{")),
    field("RightDelim", Text).or(Word("}}")),
    field("Envvars", Flag),
    field("VaultGrace", SPAN),
    field("Wait", Object(WAIT)),
    field("ErrMissingKey", Flag),
];

const CHANGE_SCRIPT: &[Field] = &[
    field("Command", Text),
    field("Args", TEXTS),
    optional("Timeout", SPAN).or(seconds(5)),
    field("FailOnError", Flag),
];

const WAIT: &[Field] = &[optional("Min", SPAN), optional("Max", SPAN)];

const ARTIFACT: &[Field] = &[
    field("GetterSource", Text),
    field("GetterMode", Text).or(Word("any")),
    field("GetterOptions", TEXT_MAP),
    field("GetterHeaders", TEXT_MAP),
    field("GetterInsecure", Flag),
    optional("RelativeDest", Text),
    field("Chown", Flag),
];

const MOUNT: &[Field] = &[
    field("Volume", Text),
    field("Destination", Text),
    field("ReadOnly", Flag),
    field("PropagationMode", Text).or(Word("private")),
    field("SELinuxLabel", Text),
];

const ACTION: &[Field] = &[field("Name", Name), field("Command", Text), field("Args", TEXTS)];

const DISPATCH_PAYLOAD: &[Field] = &[field("File", Text)];

const IDENTITY: &[Field] = &[
    field("Name", Name).or(Word("default")),
    field("Audience", TEXTS),
    field("ChangeMode", Text),
    field("ChangeSignal", Text),
    field("Env", Flag),
    field("File", Flag),
    field("Filepath", Text),
    field("ServiceName", Text),
    field("TTL", SPAN),
];

const VAULT: &[Field] = &[
    field("Role", Name),
    field("Policies", List(&Name)),
    field("Namespace", Name),
    field("Cluster", Name).or(Word("default")),
    optional("Env", Flag).or(Yes),
    field("DisableFile", Flag),
    field("ChangeMode", Text).or(Word("restart")),
    field("ChangeSignal", Text).or(Word("SIGHUP")),
    field("AllowTokenExpiration", Flag),
];
