//! Removes what the garbage collector chose, unless it has become active again.

use drover_model::{AllocId, Allocation, DeploymentId, EvalId, Index, JobKey, NodeId};

use super::Txn;
use crate::state::counter_for;
use crate::{Garbage, JobRecord, Key, Row};

impl Txn<'_> {
    pub(super) fn collect(&mut self, garbage: Garbage) {
        garbage.jobs.iter().for_each(|(key, index)| self.collect_job(key, *index));
        garbage.allocs.into_iter().for_each(|id| self.collect_alloc(id));
        garbage.evals.into_iter().for_each(|id| self.collect_eval(id));
        garbage.deployments.into_iter().for_each(|id| self.collect_deployment(id));
        garbage.nodes.into_iter().for_each(|id| self.collect_node(id));
    }

    fn collect_job(&mut self, key: &JobKey, chosen_at: Index) {
        let state = &*self.state;
        let unchanged = state.job_record(key).is_some_and(|job| job.modify_index == chosen_at);
        if !unchanged
            || state.is_kept_for_claims(key)
            || state.is_kept_for_dependents(key)
            || state.open_job_evals(key).next().is_some()
            || state.job_allocs(key).any(|alloc| alloc.holds_resources())
        {
            return;
        }
        let allocs = Vec::from_iter(state.job_allocs(key).cloned());
        let evals = Vec::from_iter(state.job_evals(key).map(|eval| Key::Eval(eval.id)));
        allocs.iter().for_each(|alloc| self.remove_alloc(alloc));
        evals.into_iter().for_each(|eval| self.remove(eval));
        self.purge_job(key);
        self.touched.insert(key.clone());
    }

    fn collect_alloc(&mut self, id: AllocId) {
        let Some(alloc) = self.state.alloc(id).filter(|a| !a.holds_resources()).cloned() else {
            return;
        };
        let key = alloc.job_key();
        let counted =
            self.state.job(&key).is_some_and(|job| job.create_index <= alloc.job_modify_index);
        if let Some(record) = self.state.job_record(&key).filter(|_| counted) {
            let mut record = JobRecord::clone(record);
            let counts = record.absent.entry(alloc.task_group.clone()).or_default();
            *counter_for(counts, alloc.client_status) += 1;
            // Its time stays, or each collected allocation would put off the job's own collection.
            record.modify_index = self.index;
            self.put(Row::Job(record.into()));
        }
        self.remove_alloc(&alloc);
        self.touched.insert(key);
    }

    fn remove_alloc(&mut self, alloc: &Allocation) {
        self.record_before_removal(alloc);
        self.remove(Key::Alloc(alloc.id));
    }

    fn collect_eval(&mut self, id: EvalId) {
        if self.state.eval(id).is_some_and(|eval| !eval.is_open()) {
            self.remove(Key::Eval(id));
        }
    }

    pub(super) fn delete_eval(&mut self, id: EvalId) {
        if let Some(job) = self.state.eval(id).map(|eval| eval.job_key()) {
            self.remove(Key::Eval(id));
            self.touched.insert(job);
        }
    }

    fn collect_deployment(&mut self, id: DeploymentId) {
        if self.state.deployment(id).is_some_and(|deployment| !deployment.is_active()) {
            self.remove(Key::Deployment(id));
        }
    }

    fn collect_node(&mut self, id: NodeId) {
        let down = self.state.node(id).is_some_and(|node| node.status.is_silent());
        if down && !self.state.node_allocs(id).any(|alloc| alloc.holds_resources()) {
            self.remove(Key::Node(id));
        }
    }
}
