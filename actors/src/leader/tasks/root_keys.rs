//! Rotates root keys, moves variables to the active one, and removes those that nothing needs.

use drover_config::KeyringConfig;
use drover_identity::RootKeys;
use drover_model::{KeyId, KeyState, SealedVariable, Span, Timestamp};
use drover_rpc::Error;
use drover_storage::{Command, KeyChange, State, Topic};

use super::{LeaderTask, Wake};
use crate::Term;

/// With the largest variables, a command is then 4 MiB.
const MAX_RESEALED_PER_COMMAND: usize = 64;

#[derive(Debug, PartialEq)]
enum Step {
    Activate(KeyId),
    Prepublish(Timestamp),
    Rekey(KeyId),
    Remove(KeyId),
    Wait(Span),
}

pub async fn create_first_key(term: &Term, keys: &RootKeys) -> Result<(), Error> {
    let state = term.store().state();
    if state.active_key().is_none() {
        let key = keys.generate(&state).await?;
        term.commit(Command::ChangeKeyring(KeyChange::Add { key, rekey: false })).await?;
    }
    Ok(())
}

#[derive(Clone)]
pub struct KeyRotation {
    pub keys: RootKeys,
    pub settings: KeyringConfig,
}

impl LeaderTask for KeyRotation {
    const NAME: &str = "root_keys";

    async fn run(&mut self, term: &Term) -> Result<Wake, Error> {
        let (keys, state) = (&self.keys, term.store().state());
        let change = match next_step(&state, Timestamp::now(), &self.settings) {
            Step::Wait(span) => return Ok(Wake::on(Topic::Keyring).or_after(span.to_std())),
            Step::Activate(key) => KeyChange::Activate(key),
            Step::Remove(key) => KeyChange::Remove { key, force: false },
            Step::Prepublish(at) => {
                let mut key = keys.generate(&state).await?;
                key.publish_time = at;
                KeyChange::Add { key, rekey: false }
            }
            Step::Rekey(key) => {
                let batch = state.variables_sealed_by(key).take(MAX_RESEALED_PER_COMMAND);
                let resealed = batch.map(|variable| {
                    let items = keys.unseal(&state, variable)?.items;
                    let items = Some(keys.seal(&state, &variable.meta.key(), &items)?);
                    Ok(SealedVariable { meta: variable.meta.clone(), items })
                });
                match resealed.collect::<Result<Vec<_>, Error>>()? {
                    none if none.is_empty() => KeyChange::FinishRekeying(key),
                    resealed => KeyChange::Reseal(resealed),
                }
            }
        };
        term.commit(Command::ChangeKeyring(change)).await?;
        Ok(Wake::NOW)
    }
}

fn next_step(state: &State, now: Timestamp, settings: &KeyringConfig) -> Step {
    let keys = |wanted| state.root_keys().filter(move |key| key.state == wanted);
    let half_life = Span::from(settings.root_key_rotation_threshold / 2);
    let upcoming = keys(KeyState::Prepublished).min_by_key(|key| key.publish_time);
    let due = match (upcoming, state.active_key()) {
        (Some(key), _) => Some((key.publish_time, Step::Activate(key.id))),
        (None, active) => active.map(|key| {
            (key.create_time.max(key.publish_time) + half_life, Step::Prepublish(now + half_life))
        }),
    };
    let mut wait = Span::from(settings.root_key_gc_interval);
    match due {
        Some((at, step)) if at <= now => return step,
        Some((at, _)) => wait = wait.min(at - now),
        None => {}
    }
    if let Some(key) = keys(KeyState::Rekeying).next() {
        return Step::Rekey(key.id);
    }
    let unneeded = keys(KeyState::Inactive).find(|key| {
        now - key.retire_time >= settings.root_key_gc_threshold.into()
            && state.variables_sealed_by(key.id).next().is_none()
            && !state.has_live_identities(key)
    });
    unneeded.map_or(Step::Wait(wait), |key| Step::Remove(key.id))
}

#[cfg(test)]
mod tests {
    use drover_model::{EvalId, Id, RootKey};
    use drover_storage::{Position, Proposal};

    use super::*;

    #[test]
    fn a_key_is_published_for_half_a_term_serves_one_and_is_then_removed() {
        let hour = |hours| Timestamp::from_unix_secs(1) + Span::hours(hours);
        let step = |state: &State, at| next_step(state, hour(at), &KeyringConfig::default());
        let change = |state: &mut State, at, change| {
            let command = Command::ChangeKeyring(change);
            state.apply_next(Proposal { at: hour(at), seed: EvalId::random(), command }).unwrap();
        };
        let add = |id, publish_time| {
            let key = Box::new(RootKey { id, publish_time, ..RootKey::default() });
            KeyChange::Add { key, rekey: false }
        };
        let [first, second] = [1, 2].map(KeyId::from_bits);
        let (mut state, idle) = (State::at(Position::default()), Step::Wait(Span::mins(10)));

        change(&mut state, 0, add(first, Timestamp::NEVER));
        assert_eq!(step(&state, 359), idle);
        assert_eq!(step(&state, 360), Step::Prepublish(hour(720)));
        change(&mut state, 360, add(second, hour(720)));
        assert_eq!(step(&state, 719), idle);
        assert_eq!(step(&state, 720), Step::Activate(second));
        change(&mut state, 720, KeyChange::Activate(second));
        assert_eq!(step(&state, 720), idle);
        assert_eq!(step(&state, 721), Step::Remove(first));
        assert_eq!(step(&state, 1080), Step::Prepublish(hour(1440)));
    }
}
