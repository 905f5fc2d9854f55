//! Node pools.

use std::sync::Arc;

use drover_model::{JobStatus, NodePool};

use super::Txn;
use crate::{Key, Refusal, Row};

impl Txn<'_> {
    pub(super) fn put_pool(&mut self, mut pool: NodePool) {
        let old = self.state.node_pool(&pool.name);
        pool.create_index = old.map_or(self.index, |old| old.create_index);
        pool.modify_index = self.index;
        self.put(Row::NodePool(Arc::new(pool)));
    }

    /// Creates a node's pool if it does not exist.
    pub(super) fn ensure_pool(&mut self, name: &str) {
        if !name.is_empty() && self.state.node_pool(name).is_none() {
            self.put_pool(NodePool { name: name.to_owned(), ..NodePool::default() });
        }
    }

    pub(super) fn delete_pools(&mut self, names: Vec<String>) -> Result<(), Refusal> {
        let state = &*self.state;
        for name in &names {
            let mut live = (state.job_records(..).filter(|job| job.status != JobStatus::Dead))
                .filter_map(|record| state.job(&record.key));
            if NodePool::is_builtin(name) {
                return Err(Refusal::PoolIsBuiltin(name.clone()));
            } else if state.node_pool(name).is_none() {
                return Err(Refusal::PoolNotFound(name.clone()));
            } else if state.nodes(..).any(|node| node.node_pool == *name) {
                return Err(Refusal::PoolHasNodes(name.clone()));
            } else if live.any(|job| job.node_pool == *name) {
                return Err(Refusal::PoolHasJobs(name.clone()));
            }
        }
        names.into_iter().for_each(|name| self.remove(Key::NodePool(name)));
        Ok(())
    }
}
