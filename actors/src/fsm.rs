//! The actor that applies committed commands, and openraft's view of it.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use actix::{Actor, Context, Handler};
use actix_rt::ArbiterHandle;
use drover_meters::Metrics;
use drover_storage::{CommandResult, DiskError, Entry, LogId, Machine, RaftTypes, State};
use futures::{Stream, StreamExt};
use openraft::storage::{EntryResponder, RaftSnapshotBuilder, RaftStateMachine};
use openraft::type_config::alias::{SnapshotMetaOf, SnapshotOf, StoredMembershipOf};

use crate::Store;
use crate::mailbox::{Envelope, Mailbox, Request, messages, metered};

/// How many entries share one write to RocksDB and one new state.
const MAX_BATCH: usize = 256;

/// The only writer of the state. Readers never come here: they use the [`Store`].
struct Fsm {
    machine: Machine,
    store: Store,
    metrics: Arc<Metrics>,
}

struct Apply(Vec<Entry>);
struct Install(State);
/// Asks for a snapshot, which is the immutable state itself once that is durable.
struct Checkpoint;

messages! {
    Apply => Result<Vec<CommandResult>, DiskError>;
    Install => Result<(), DiskError>;
    Checkpoint => Result<State, DiskError>;
}

metered!(Fsm);

impl Actor for Fsm {
    type Context = Context<Self>;
}

impl Handler<Envelope<Apply>> for Fsm {
    type Result = ();

    fn handle(&mut self, Envelope(Apply(entries), reply): Envelope<Apply>, _: &mut Context<Self>) {
        let (restores, start) = (self.machine.state().position().restores.count, Instant::now());
        reply.send(self.machine.apply(entries).map(|(outcomes, topics)| {
            let state = self.machine.state().clone();
            let is_replaced = state.position().restores.count != restores;
            self.store.publish(state, (!is_replaced).then_some(&topics));
            self.metrics.apply_batch.since(start);
            outcomes
        }));
    }
}

impl Handler<Envelope<Install>> for Fsm {
    type Result = ();

    fn handle(
        &mut self,
        Envelope(Install(state), reply): Envelope<Install>,
        _: &mut Context<Self>,
    ) {
        reply.send(self.machine.install(state.clone()).map(|()| self.store.publish(state, None)));
    }
}

impl Handler<Envelope<Checkpoint>> for Fsm {
    type Result = ();

    fn handle(&mut self, Envelope(Checkpoint, reply): Envelope<Checkpoint>, _: &mut Context<Self>) {
        reply.send(self.machine.sync().map(|()| self.machine.state().clone()));
    }
}

#[derive(Clone)]
pub(crate) struct StateMachine {
    mailbox: Mailbox<Fsm>,
    pub store: Store,
}

impl StateMachine {
    pub fn start(thread: &ArbiterHandle, machine: Machine, metrics: &Arc<Metrics>) -> Self {
        let store = Store::new(machine.state().clone());
        let fsm = Fsm { machine, store: store.clone(), metrics: metrics.clone() };
        Self { mailbox: Mailbox::start(thread, 4, &metrics.mailboxes.fsm, fsm), store }
    }

    async fn ask<T, R>(&self, request: R) -> io::Result<T>
    where
        R: Request<Answer = Result<T, DiskError>>,
        Fsm: Handler<Envelope<R>>,
    {
        Ok(self
            .mailbox
            .ask(request)
            .await
            .map_err(|_| io::Error::other("the FSM has stopped"))??)
    }
}

pub(crate) fn snapshot_of(state: State) -> SnapshotOf<RaftTypes, State> {
    let position = state.position().clone();
    let meta = SnapshotMetaOf::<RaftTypes> {
        last_log_id: position.applied,
        last_membership: position.membership,
    };
    SnapshotOf::<RaftTypes, State> { meta, snapshot: state }
}

impl RaftStateMachine<RaftTypes> for StateMachine {
    type SnapshotData = State;
    type SnapshotBuilder = Self;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogId>, StoredMembershipOf<RaftTypes>)> {
        let position = self.store.state().position().clone();
        Ok((position.applied, position.membership))
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<RaftTypes>>> + Unpin + Send,
    {
        let mut batches = entries.ready_chunks(MAX_BATCH);
        while let Some(batch) = batches.next().await {
            let (entries, callers): (Vec<_>, Vec<_>) =
                batch.into_iter().collect::<io::Result<_>>()?;
            let outcomes = self.ask(Apply(entries)).await?;
            for (caller, outcome) in callers.into_iter().zip(outcomes) {
                if let Some(caller) = caller {
                    caller.send(outcome);
                }
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(
        &mut self,
        _: &SnapshotMetaOf<RaftTypes>,
        state: State,
    ) -> io::Result<()> {
        self.ask(Install(state)).await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<RaftTypes, State>>> {
        Ok(Some(self.build_snapshot().await?)
            .filter(|snapshot| snapshot.meta.last_log_id.is_some()))
    }
}

impl RaftSnapshotBuilder<RaftTypes> for StateMachine {
    type SnapshotData = State;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<RaftTypes, State>> {
        self.ask(Checkpoint).await.map(snapshot_of)
    }
}

#[cfg(test)]
mod tests {
    use actix_rt::System;
    use drover_storage::{Disk, LogStore};
    use openraft::StorageError;
    use openraft::testing::log::{StoreBuilder, Suite};
    use tempfile::TempDir;

    use super::*;

    struct OnDisk(ArbiterHandle);

    impl StoreBuilder<RaftTypes, LogStore, StateMachine, TempDir> for OnDisk {
        async fn build(
            &self,
        ) -> Result<(TempDir, LogStore, StateMachine), StorageError<RaftTypes>> {
            let directory = TempDir::new().unwrap();
            let disk = Disk::open(directory.path()).unwrap();
            let machine = Machine::load(disk.clone()).unwrap();
            let machine = StateMachine::start(&self.0, machine, &Arc::default());
            let (log, writer) = LogStore::new(disk);
            self.0.spawn(writer);
            Ok((directory, log, machine))
        }
    }

    #[test]
    fn openrafts_storage_suite_passes() {
        System::new().block_on(async {
            Suite::test_all(OnDisk(actix_rt::Arbiter::current())).await.unwrap();
        });
    }
}
