// What the server says of services, volumes, runs, rebalances, quotas, events and ACLs.

declare namespace Api {
  interface Group {
    Services: Service[] | null;
  }

  interface Task {
    Services: Service[] | null;
  }

  interface Service {
    Provider: string;
  }

  interface ServiceRow {
    Name: string;
    Namespace: string;
    State: string;
    Health: Record<string, number>;
    Instances: number;
    HandedOut: number;
    Jobs: string[];
  }

  interface InstanceRow {
    Instance: {
      ID: string;
      ServiceName: string;
      Namespace: string;
      JobID: string;
      AllocID: string;
      NodeID: string;
      Address: string;
      Port: number;
      Tags: string[] | null;
      Withheld?: boolean;
    };
    State: string;
    NodeName: string;
  }

  interface HostVolumeStub {
    ID: string;
    Name: string;
    Namespace: string;
    NodeID: string;
    NodePool: string;
    PluginID: string;
    CapacityBytes: number;
    State: string;
    CreateTime: Time;
  }

  interface HostVolumeRow {
    Volume: HostVolumeStub;
    NodeName: string;
    Holders: number;
    Claims: number;
  }

  interface HostVolume extends HostVolumeStub {
    HostPath: string;
    RequestedCapabilities: { AccessMode: string }[] | null;
    Allocations: AllocationStub[] | null;
  }

  interface HostVolumeClaim {
    ID: string;
    Namespace: string;
    JobID: string;
    AllocID: string;
    AllocName: string;
  }

  interface CsiVolumeStub {
    ID: string;
    Name: string;
    Namespace: string;
    PluginID: string;
    Provider: string;
    ExternalID: string;
    AccessMode: string;
    Schedulable: boolean;
    CurrentReaders: number;
    CurrentWriters: number;
    ControllerRequired: boolean;
    ControllersHealthy: number;
    ControllersExpected: number;
    NodesHealthy: number;
    NodesExpected: number;
    CreateTime: Time;
  }

  interface CsiVolume extends CsiVolumeStub {
    Capacity: number;
    WriteAllocs: Record<string, null>;
    Allocations: AllocationStub[];
  }

  interface Run {
    AllocID: string;
    AllocName: string;
    Namespace: string;
    JobID: string;
    ParentID: string;
    JobVersion: number;
    ParentVersion?: number;
    JobCreateIndex: number;
    NodeID: string;
    NodeName: string;
    Outcome: "complete" | "failed" | "lost" | "stopped";
    Description: string;
    CreateTime: number;
    EndTime: number;
    Tasks: Record<string, TaskRun>;
    StderrError?: string;
  }

  interface TaskRun {
    Failed: boolean;
    ExitCode: number | null;
    Signal: number;
    Restarts: number;
    StartTime: number;
    EndTime: number;
    Events: { Type: string; Time: Time; Message: string }[];
    Stderr?: string;
  }

  interface Job {
    CreateIndex: number;
  }

  interface Explanation {
    Held: boolean;
  }

  interface Dependencies {
    Namespace: string;
    Version: number;
    Status: "released" | "waiting" | "failed" | "stopped";
    Description: string;
    ServingVersion: number | null;
    After: { JobID: string; Met: boolean; Description: string }[];
    Step: { JobID: string; RunID: string; Status: string } | null;
    Dependents: string[];
  }

  interface Rebalance {
    Namespace: string;
    JobID: string;
    Status: string;
    StatusDescription: string;
    Moves: Move[];
    CreateIndex: number;
    CreateTime: Time;
  }

  interface Move {
    AllocID: string;
    Name: string;
    FromNodeID: string;
    FromNodeName: string;
    ToNodeID: string;
    ToNodeName: string;
    Reason: string;
    Stage: number;
    Status: string;
    Description: string;
  }

  interface RebalancePlan {
    Jobs: Rebalance[];
    Kept: { Namespace: string; JobID: string; TaskGroup: string; Reason: string }[];
    Truncated: boolean;
  }

  interface QuotaRow {
    Name: string;
    Description: string;
    State: string;
    Namespaces: string[];
    Lines: QuotaLine[];
  }

  interface QuotaLine {
    NodePool: string;
    Resource: string;
    Unit: string;
    Used: number;
    Limit: number;
  }

  interface ClusterEvent {
    Index: number;
    Topic: string;
    Type: string;
    Key: string;
    Namespace?: string;
    Time?: Time;
    Payload: Record<string, Record<string, string> | undefined> | null;
  }

  interface EventLine {
    Index?: number;
    Events?: ClusterEvent[];
    More?: boolean;
    Gap?: { From: number; To: number };
    Error?: string;
  }

  interface Variable {
    ModifyIndex: number;
    Lock?: { TTL: string };
  }

  interface Token {
    AccessorID: string;
    Name: string;
    Type: "client" | "management";
    Policies: string[] | null;
    Roles: { ID: string; Name: string }[] | null;
    Global: boolean;
    AuthMethod?: string;
    CreateTime: Time;
    ExpirationTime: Time;
    ModifyIndex: number;
  }

  interface TokenRow {
    Token: Token;
    State: string;
    IsOwn: boolean;
  }

  interface Policy {
    Name: string;
    Description: string;
    Rules?: string;
    JobACL: Record<"Namespace" | "JobID" | "Group" | "Task", string> | null;
    ModifyIndex: number;
  }

  interface Role {
    ID: string;
    Name: string;
    Description: string;
    Policies: { Name: string }[];
    ModifyIndex: number;
  }
}
