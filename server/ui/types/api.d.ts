// The parts of the server's answers that the page reads. Another file may add to any interface.

declare namespace Api {
  /** Nanoseconds or RFC 3339. An unset one is zero, null or the year 1. */
  type Time = number | string | null;

  interface Visitor {
    ACLsEnabled: boolean;
    TokenStatus: "none" | "valid" | "expired" | "unknown";
    TokenName: string;
    TokenExpiry: Time;
    IsManagement: boolean;
    Namespaces: Record<string, string[]>;
    Cluster: string[];
    Variable: string[];
    KnowsLeader: boolean;
    Now: number;
  }

  interface Listing<Row> {
    Counts: Record<string, number>;
    Matching: number;
    Page: number;
    PerPage: number;
    Rows: Row[];
  }

  interface Job {
    ID: string;
    Name: string;
    Namespace: string;
    ParentID: string;
    Type: string;
    Status: string;
    Stop: boolean;
    Version: number;
    JobModifyIndex: number;
    Priority: number;
    Datacenters: string[];
    NodePool: string;
    SubmitTime: Time;
    Periodic: Periodic | null;
    ParameterizedJob: Parameterized | null;
    TaskGroups: Group[];
  }

  interface Periodic {
    Enabled: boolean;
    Spec: string;
    Specs: string[];
    TimeZone: string;
  }

  interface Parameterized {
    Payload: string;
    MetaRequired: string[];
    MetaOptional: string[];
  }

  interface Group {
    Name: string;
    Count: number;
    Tasks: Task[];
  }

  interface Task {
    Name: string;
    Driver: string;
    Leader: boolean;
    Lifecycle: { Hook: string; Sidecar: boolean } | null;
    Resources: Resources | null;
  }

  interface Resources {
    CPU: number;
    MemoryMB: number;
  }

  type GroupSummary = Record<
    "Queued" | "Starting" | "Running" | "Unknown" | "Complete" | "Failed" | "Lost",
    number
  >;

  interface JobSummary {
    Summary: Record<string, GroupSummary>;
    Children: { Pending: number; Running: number; Dead: number };
  }

  interface JobRow {
    Job: JobStub;
    Health: JobHealth;
    NextLaunch: Time;
  }

  interface JobHealth
    extends Record<
      "Wanted" | "Up" | "Done" | "Unsteady" | "Failed" | "Unknown" | "Queued",
      number
    > {
    Condition: string;
    Restarts: number;
    Rollout: "failed" | "paused" | "promotion" | "held" | "abandoned" | null;
  }

  interface JobStub {
    ID: string;
    Name: string;
    Namespace: string;
    ParentID: string;
    Type: string;
    Status: string;
    Stop: boolean;
    SubmitTime: Time;
    Periodic: boolean;
    ParameterizedJob: boolean;
    JobSummary: JobSummary;
  }

  interface Explanation {
    Notes: string[];
    Groups: GroupExplanation[];
  }

  interface GroupExplanation {
    Name: string;
    Placed: number;
    Queued: number;
    Nodes: number;
    Fitting: number;
    Notes: string[];
    Reasons: { Reason: string; Nodes: number }[];
    Closest: { NodeID: string; NodeName: string; Lacks: string[] }[];
  }

  interface AllocationRow {
    Alloc: AllocationStub;
    State: string;
    Restarts: number;
  }

  interface AllocationStub {
    ID: string;
    Name: string;
    Namespace: string;
    JobID: string;
    JobVersion: number;
    TaskGroup: string;
    NodeID: string;
    NodeName: string;
    ClientStatus: string;
    DesiredStatus: string;
    DeploymentStatus: { Healthy: boolean | null; Canary: boolean } | null;
    CreateTime: Time;
  }

  interface Allocation extends Omit<AllocationStub, "JobVersion"> {
    Job: Job;
    EvalID: string;
    PreviousAllocation: string;
    NextAllocation: string;
    DesiredDescription: string;
    TaskStates: Record<string, TaskState> | null;
    TaskResources: Record<string, Resources>;
    AllocatedResources: { Shared: { Ports: Port[] } };
  }

  interface Port {
    Label: string;
    HostIP: string;
    Value: number;
  }

  interface TaskState {
    State: string;
    Failed: boolean;
    Restarts: number;
    StartedAt: Time;
    LastRestart: Time;
    Events: TaskEvent[];
  }

  interface TaskEvent {
    Type: string;
    Time: Time;
    DisplayMessage: string;
    Message: string;
    FailsTask: boolean;
    ExitCode: number;
  }

  interface Deployment {
    ID: string;
    Namespace: string;
    JobID: string;
    JobVersion: number;
    Status: string;
    StatusDescription: string;
    CreateTime: Time;
    TaskGroups: Record<string, DeploymentGroup>;
  }

  interface DeploymentGroup {
    DesiredTotal: number;
    DesiredCanaries: number;
    PlacedAllocs: number;
    PlacedCanaries: string[];
    HealthyAllocs: number;
    UnhealthyAllocs: number;
    Promoted: boolean;
    AutoPromote: boolean;
    AutoRevert: boolean;
    RequireProgressBy: Time;
  }

  interface Evaluation {
    ID: string;
    Namespace: string;
    JobID: string;
    NodeID: string;
    Status: string;
    StatusDescription: string;
    TriggeredBy: string;
    Priority: number;
    CreateTime: Time;
    WaitUntil: Time;
    PreviousEval: string;
    BlockedEval: string;
    FailedTGAllocs: Record<string, PlacementMetrics> | null;
  }

  interface PlacementMetrics {
    NodesEvaluated: number;
    CoalescedFailures: number;
    ConstraintFiltered: Record<string, number>;
    DimensionExhausted: Record<string, number>;
    QuotaExhausted: string[] | null;
  }

  interface Share {
    Used: number;
    Total: number;
  }

  interface Load {
    Allocs: number;
    CPU: Share;
    Memory: Share;
  }

  interface NodeRow {
    ID: string;
    Name: string;
    State: string;
    Datacenter: string;
    NodePool: string;
    NodeClass: string;
    Load: Load;
  }

  interface NodeListing extends Listing<NodeRow> {
    Pools: Record<string, Load>;
    HiddenAllocs: number;
    Load: Load;
  }

  interface Node {
    ID: string;
    Name: string;
    Status: string;
    HTTPAddr: string;
    Datacenter: string;
    NodePool: string;
    NodeClass: string;
    SchedulingEligibility: string;
    Drain: boolean;
    LastDrain: { Status: string; StartedAt: Time; UpdatedAt: Time } | null;
    Attributes: Record<string, string>;
    Meta: Record<string, string>;
    Drivers: Record<string, { Healthy: boolean }>;
    Events: { Timestamp: Time; Message: string }[];
    NodeResources: { Cpu: { CpuShares: number } };
  }

  interface Drain {
    DrainStrategy: { StartedAt: Time; Deadline: number; ForceDeadline: Time } | null;
    Hidden: number;
    Waiting: { AllocID: string; JobID: string; Namespace: string; Reason: string }[];
  }

  interface NodeStats {
    CPUTicksConsumed: number;
    Memory: Share;
  }

  interface Member {
    Name: string;
    Status: string;
    Tags: Record<string, string>;
  }

  interface MemberEvent {
    Type: string;
    Key: string;
    Payload: { Time: Time; Member: Member };
  }

  interface Variable {
    Path: string;
    Namespace: string;
    CreateTime: Time;
    ModifyTime: Time;
    Items?: Record<string, string>;
  }
}
