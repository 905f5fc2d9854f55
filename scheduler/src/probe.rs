//! Asks whether a waiting group could use a node, without planning its job.

use std::cell::OnceCell;

use drover_model::{AllocId, AllocatedResources, Job, Node, ResourceClaim, Slot, TaskGroup};
use drover_storage::{Ledger, State};

use crate::filter::{Filter, is_open};
use crate::offer::Ask;
use crate::peers::{Peers, residents};
use crate::preempt;
use crate::random::Random;

/// How many slots are tried, if the volumes depend on the slot and the empty ones are not known.
const MAX_SLOTS: u32 = 64;

/// The filter and the peers are costly to prepare, so they wait until a node has the resources.
pub struct Probe<'a> {
    state: &'a State,
    job: &'a Job,
    group: &'a TaskGroup,
    /// The slots to fill, if they are known.
    pub slots: Option<&'a [Slot]>,
    ask: Ask<'a>,
    random: Random,
    filter: OnceCell<Filter<'a>>,
    peers: Option<Peers<'a>>,
}

impl<'a> Probe<'a> {
    pub fn new(state: &'a State, job: &'a Job, group: &'a TaskGroup) -> Self {
        let (ask, random) = (Ask::new(group, &state.scheduler_config_for(job)), Random::new(0));
        Self { state, job, group, slots: None, ask, random, filter: OnceCell::new(), peers: None }
    }

    /// Whether the node could run the group if it were empty.
    pub fn is_feasible(&self, node: &Node) -> bool {
        self.suits_a_slot(node, None)
    }

    /// With a ledger, the node's host volumes must also be free of rival writers.
    fn suits_a_slot(&self, node: &Node, ledger: Option<&Ledger>) -> bool {
        let filter = self.filter.get_or_init(|| Filter::new(self.state, self.job, self.group));
        let admits = |slot| {
            let may_write = |ledger| {
                filter.host_volumes.admit_writer(node, slot, AllocId::default(), ledger).is_ok()
            };
            filter.admit(node, slot).is_ok() && ledger.is_none_or(may_write)
        };
        match self.slots {
            _ if !filter.depends_on_slot() => admits(Slot(0)),
            Some(slots) => slots.iter().copied().any(admits),
            None => (0..self.group.count.min(MAX_SLOTS)).map(Slot).any(admits),
        }
    }

    /// What an allocation would get on the node, wherever the job's others are.
    pub fn offer(&mut self, node: &Node, ledger: &Ledger) -> Option<AllocatedResources> {
        if (self.slots.is_none() && self.group.count == 0) || !is_open(self.job, node) {
            return None;
        }
        let offer = self.ask.offer(node, ledger.usage(node.id), &mut self.random).ok()?;
        self.suits_a_slot(node, Some(ledger)).then(|| self.ask.accept(offer))
    }

    /// The same, if the job's other allocations allow one more there.
    pub fn fit(&mut self, node: &Node, ledger: &Ledger) -> Option<AllocatedResources> {
        let resources = self.offer(node, ledger)?;
        let Self { state, job, group, .. } = *self;
        let peers = self.peers.get_or_insert_with(|| Peers::new(job, group, residents(state, job)));
        let is_served = job.kind.on_every_node() && peers.on(node) >= group.count.max(1);
        (!is_served && peers.admit(node).is_ok()).then_some(resources)
    }

    pub fn fits_by_preemption(&mut self, node: &Node, ledger: &Ledger) -> bool {
        self.state.scheduler_config().preemption_config.allows(self.job.kind)
            && self.is_feasible(node)
            && preempt::make_room(self.job, &mut self.ask, node, ledger, &mut self.random).is_some()
    }

    /// Sets room aside for one allocation, if it fits.
    pub fn reserve(&mut self, node: &Node, ledger: &mut Ledger) -> bool {
        let Some(resources) = self.fit(node, ledger) else { return false };
        ledger.hold(ResourceClaim::Node(node.id, &resources));
        if let Some(peers) = &mut self.peers {
            peers.add(node);
        }
        true
    }

    /// Sets room aside for up to `count` allocations, and returns how many found none.
    pub fn reserve_among<'n>(
        &mut self,
        mut count: u32,
        mut nodes: impl Iterator<Item = &'n Node>,
        ledger: &mut Ledger,
    ) -> u32 {
        while count > 0
            && let Some(node) = nodes.next()
        {
            while count > 0 && self.reserve(node, ledger) {
                count -= 1;
            }
        }
        count
    }
}
