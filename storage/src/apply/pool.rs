//! Node pools.

use std::sync::Arc;

use drover_model::NodePool;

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
            if NodePool::is_builtin(name) {
                return Err(Refusal::PoolIsBuiltin(name.clone()));
            } else if state.node_pool(name).is_none() {
                return Err(Refusal::PoolNotFound(name.clone()));
            }
            state.check_pool_is_unused(name)?;
        }
        names.into_iter().for_each(|name| self.remove(Key::NodePool(name)));
        Ok(())
    }
}
