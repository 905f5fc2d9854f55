// What the tools for jobs, allocations and nodes read of the server's answers.

declare namespace Api {
  interface Job {
    Region: string;
    Stable: boolean;
    ModifyIndex: number;
    VersionTag: { Name: string; Description: string } | null;
    Meta: Record<string, string> | null;
  }

  interface Group {
    Scaling: { Min: number; Max: number; Enabled: boolean } | null;
    Update: { AutoRevert: boolean } | null;
  }

  interface Task {
    Vault: { Policies: string[] | null } | null;
    Actions: { Name: string; Command: string; Args: string[] | null }[] | null;
  }

  /** A job as a file gives it, with null for what is unset. */
  type ParsedJob = { [Field in keyof Job]: Job[Field] | null };

  interface JobSource {
    Source: string;
    Variables: string;
    VariableFlags: Record<string, string>;
  }

  type DiffType = "None" | "Added" | "Deleted" | "Edited";

  interface FieldDiff {
    Type: DiffType;
    Name: string;
    Old: string;
    New: string;
    Annotations: string[];
  }

  /** Of a job, a group, a task or a block. */
  interface Diff {
    Type: DiffType;
    Name: string;
    Fields: FieldDiff[];
    Objects: Diff[];
    TaskGroups?: Diff[];
    Tasks?: Diff[];
    Annotations?: string[];
  }

  interface Versions {
    Versions: Job[];
    Diffs: Diff[] | null;
  }

  interface Plan {
    JobModifyIndex: number;
    Diff: Diff;
    Annotations: {
      DesiredTGUpdates: Record<string, Record<string, number>>;
      PreemptedAllocs: AllocationStub[] | null;
    };
    FailedTGAllocs: Record<string, PlacementMetrics> | null;
    NextPeriodicLaunch: Time;
    Warnings: string;
  }

  interface File {
    Name: string;
    IsDir: boolean;
    Size: number;
    FileMode: string;
    ModTime: Time;
  }

  interface TaskUsage {
    CpuStats: { TotalTicks: number; Measured: string[] | null };
    MemoryStats: { RSS: number; Usage?: number; Measured: string[] | null };
  }

  interface AllocationStats {
    Tasks: Record<string, { ResourceUsage: TaskUsage }> | null;
  }

  interface NodeMap extends Listing<Holder> {
    Zones: Zone[];
  }

  interface Zone {
    Datacenter: string;
    NodePool: string;
    Names: string[];
    States: string[];
    CPU: number[];
    Memory: number[];
  }

  interface Holder {
    Node: NodeRow;
    Allocs: HeldAllocation[];
  }

  interface HeldAllocation {
    ID: string;
    JobID: string;
    Namespace: string;
    ClientStatus: string;
    CPU: number;
    Memory: number;
  }
}
