//! The words of the event stream.

use crate::keyword::keywords;

keywords! {
    /// What an event is about. The events of one index come in this order.
    EventTopic "unknown topic" {
        Job = "Job",
        Evaluation = "Evaluation",
        Deployment = "Deployment",
        Allocation = "Allocation",
        Service = "Service",
        Node = "Node",
        NodePool = "NodePool",
        AclPolicy = "ACLPolicy",
        AclRole = "ACLRole",
        AclToken = "ACLToken",
        /// Drover's own: the servers.
        Member = "Member",
    }

    /// What brought an event about. One cause may touch several topics.
    EventType "unknown event type" {
        JobRegistered = "JobRegistered",
        JobDeregistered = "JobDeregistered",
        JobCollected = "JobBatchDeregistered",
        EvaluationUpdated = "EvaluationUpdated",
        PlanResult = "PlanResult",
        DeploymentStatusUpdate = "DeploymentStatusUpdate",
        DeploymentPromotion = "DeploymentPromotion",
        DeploymentAllocHealth = "DeploymentAllocHealth",
        AllocationUpdated = "AllocationUpdated",
        AllocationMoved = "AllocationUpdateDesiredStatus",
        ServiceRegistration = "ServiceRegistration",
        ServiceDeregistration = "ServiceDeregistration",
        NodeRegistration = "NodeRegistration",
        NodeDeregistration = "NodeDeregistration",
        NodeDrain = "NodeDrain",
        NodeEvent = "NodeStreamEvent",
        NodePoolUpserted = "NodePoolUpserted",
        NodePoolDeleted = "NodePoolDeleted",
        AclPolicyUpserted = "ACLPolicyUpserted",
        AclPolicyDeleted = "ACLPolicyDeleted",
        AclRoleUpserted = "ACLRoleUpserted",
        AclRoleDeleted = "ACLRoleDeleted",
        AclTokenUpserted = "ACLTokenUpserted",
        AclTokenDeleted = "ACLTokenDeleted",
        MemberJoined = "MemberJoined",
        MemberUpdated = "MemberUpdated",
        MemberLeft = "MemberLeft",
        MemberFailed = "MemberFailed",
        MemberReaped = "MemberReaped",
        LeaderElected = "LeaderElected",
        LeaderLost = "LeaderLost",
    }
}
