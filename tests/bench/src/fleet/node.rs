//! A node that talks as a stock client does, and runs nothing.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use drover_model::{AllocId, ClientStatus, Index};
use drover_rpc::Body;
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use serde_json::json;

use super::link::Link;
use super::machine::Machine;
use super::messages::{self, Assignments, Fetched, Indexed, Lease, Register};

/// What a node reports of an allocation that it has fetched.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conduct {
    Silent,
    Runs,
    /// That it runs, and then that it is complete.
    Completes,
}

/// What all the nodes have seen between them.
#[derive(Default)]
pub struct Tally {
    pub watching: AtomicUsize,
    pub heartbeats: AtomicUsize,
    pub delivered: AtomicUsize,
    /// Allocations that have been through all of the nodes' conduct.
    pub handled: AtomicUsize,
    /// Allocations that a server told to stop.
    pub stopped: AtomicUsize,
    /// Heartbeats of nodes that a server had given up on.
    pub revived: AtomicUsize,
    /// Replies to those that watch a service.
    pub service_replies: AtomicUsize,
    /// When a node last learnt of a new allocation.
    pub woken: Mutex<Option<Instant>>,
}

pub struct Held {
    pub job: Box<str>,
    index: Index,
}

pub struct Node {
    pub machine: Machine,
    pub link: Link,
    pub allocs: Mutex<HashMap<AllocId, Held>>,
    heartbeat: Body,
    tally: Arc<Tally>,
}

impl Node {
    pub fn new(number: usize, servers: Vec<SocketAddr>, tally: Arc<Tally>) -> Self {
        let machine = Machine::new(number);
        let link = Link::new(machine.address(), servers);
        let heartbeat = messages::heartbeat(machine.id);
        Self { machine, link, allocs: Mutex::default(), heartbeat, tally }
    }

    /// Registers, and becomes ready.
    pub async fn join(&self) -> Lease {
        let node = self.machine.description();
        let lease: Lease = self.link.call("Node.Register", Body::encode(&Register { node })).await;
        assert!(lease.signed_identity.is_some(), "a new node was given no identity");
        self.link.heed(&lease);
        self.renew().await
    }

    pub async fn heartbeat(&self) -> Lease {
        let lease = self.renew().await;
        self.tally.heartbeats.fetch_add(1, Relaxed);
        self.tally.revived.fetch_add((lease.node_modify_index > 0).into(), Relaxed);
        lease
    }

    async fn renew(&self) -> Lease {
        let lease: Lease = self.link.call("Node.UpdateStatus", self.heartbeat.clone()).await;
        self.link.heed(&lease);
        lease
    }

    pub async fn keep_alive(&self, mut lease: Lease) {
        loop {
            tokio::time::sleep(lease.ttl.to_std()).await;
            lease = self.heartbeat().await;
        }
    }

    pub async fn watch(self: &Arc<Self>, conduct: Conduct) {
        let mut index = 0;
        loop {
            let watch = messages::watch(self.machine.id, self.machine.secret, index);
            let listed: Assignments = self.link.call("Node.GetClientAllocs", watch).await;
            self.tally.watching.fetch_add((index == 0).into(), Relaxed);
            if listed.index <= index {
                continue;
            }
            index = listed.index;
            let new = self.catch_up(listed.allocs.unwrap_or_default()).await;
            if !new.is_empty() {
                tokio::spawn(self.clone().handle(new, conduct));
            }
        }
    }

    /// Fetches what has changed, and gives the allocations that are new.
    async fn catch_up(&self, listed: HashMap<AllocId, Index>) -> Vec<AllocId> {
        let (wanted, indexes): (Vec<_>, Vec<_>) = {
            let mut held = self.allocs.lock();
            held.retain(|id, _| listed.contains_key(id));
            let is_news = |(id, index): &(_, _)| held.get(id).is_none_or(|it| it.index < *index);
            listed.into_iter().filter(is_news).unzip()
        };
        let Some(newest) = indexes.into_iter().max() else { return Vec::new() };
        *self.tally.woken.lock() = Some(Instant::now());
        let fetch = messages::fetch(&wanted, newest - 1);
        let fetched: Fetched = self.link.call("Alloc.GetAllocs", fetch).await;
        assert_eq!(fetched.allocs.len(), wanted.len(), "allocations are missing from a reply");

        let (mut held, mut new) = (self.allocs.lock(), Vec::new());
        for alloc in fetched.allocs {
            let runs = alloc.desired_status == "run";
            let its = Held { job: alloc.job_id.as_str().into(), index: alloc.alloc_modify_index };
            if held.insert(alloc.id, its).is_none() && runs {
                assert!(alloc.is_whole(), "an allocation lacks its group or an identity");
                new.push(alloc.id);
            }
            self.tally.stopped.fetch_add((!runs).into(), Relaxed);
        }
        self.tally.delivered.fetch_add(new.len(), Relaxed);
        new
    }

    async fn handle(self: Arc<Self>, allocs: Vec<AllocId>, conduct: Conduct) {
        if conduct != Conduct::Silent {
            self.report(&allocs, ClientStatus::Running).await;
        }
        if conduct == Conduct::Completes {
            self.report(&allocs, ClientStatus::Complete).await;
        }
        self.tally.handled.fetch_add(allocs.len(), Relaxed);
    }

    pub async fn report(&self, allocs: &[AllocId], status: ClientStatus) {
        let update = messages::update(self.machine.id, allocs, status);
        let _: IgnoredAny = self.link.call("Node.UpdateAlloc", update).await;
    }

    /// Registers an instance for each allocation, under `name` or else under its job's.
    pub async fn register_services(&self, allocs: &[AllocId], name: Option<&str>, port: u16) {
        let instance = |alloc: &AllocId| {
            let job = self.allocs.lock()[alloc].job.clone();
            messages::instance(self.machine.id, *alloc, &job, name.unwrap_or(&job), port)
        };
        let services = Vec::from_iter(allocs.iter().map(instance));
        if !services.is_empty() {
            let upsert = Body::encode(&json!({"Services": services}));
            let _: IgnoredAny = self.link.call("ServiceRegistration.Upsert", upsert).await;
        }
    }

    /// Follows a service for ever, as a template does.
    pub async fn watch_service(&self, name: &str) {
        let mut index = 0;
        loop {
            let watch = messages::watch_service(name, index);
            let found: Indexed = self.link.call("ServiceRegistration.GetService", watch).await;
            self.tally.service_replies.fetch_add((found.index > index).into(), Relaxed);
            index = found.index;
        }
    }

    pub fn alloc_ids(&self) -> Vec<AllocId> {
        self.allocs.lock().keys().copied().collect()
    }
}
