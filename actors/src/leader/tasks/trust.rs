//! Ends a change of CA once no machine needs the old one, and forgets old tokens and machines.

use std::time::Duration;

use drover_model::{Span, Timestamp};
use drover_rpc::Error;
use drover_storage::{Command, State, Topic, TrustCommand};

use super::{LeaderTask, Wake};
use crate::Term;

/// For this long, whoever tries an expired join token is told that it has expired.
const TOKEN_KEPT: Span = Span::hours(24);
/// For this long after its certificate has expired, a machine can come back by itself.
const MACHINE_KEPT: Span = Span::hours(90 * 24);
const MAX_REMOVED_PER_COMMAND: usize = 4096;

#[derive(Clone)]
pub struct TrustUpkeep;

impl LeaderTask for TrustUpkeep {
    const NAME: &str = "certificates";

    async fn run(&mut self, term: &Term) -> Result<Wake, Error> {
        let state = term.store().state();
        if let Some(command) = next_command(&state, Timestamp::now()) {
            term.commit(Command::Trust(command)).await?;
            return Ok(Wake::NOW);
        }
        let is_rotating = state.authority().is_some_and(|it| it.previous.is_some());
        let pause = if is_rotating { Duration::from_secs(1) } else { Duration::from_hours(1) };
        Ok(Wake::on(Topic::Authority).or_after(pause))
    }
}

fn next_command(state: &State, now: Timestamp) -> Option<TrustCommand> {
    let authority = state.authority()?;
    if authority.previous.is_some() {
        let is_needed =
            state.machines(..).any(|it| it.certificate.needs_other_than(authority.id, now));
        return (!is_needed).then_some(TrustCommand::RetirePrevious(authority.id));
    }
    let tokens = state.join_tokens(..).filter(|token| now - token.expiry > TOKEN_KEPT);
    let machines = state.machines(..).filter(|it| now - it.certificate.expiry > MACHINE_KEPT);
    let tokens = Vec::from_iter(tokens.map(|token| token.id));
    let machines = Vec::from_iter(machines.map(|it| it.key()).take(MAX_REMOVED_PER_COMMAND));
    (tokens.len() + machines.len() > 0).then_some(TrustCommand::Remove { tokens, machines })
}

#[cfg(test)]
mod tests {
    use drover_model::{Authority, AuthorityId, CertificateInfo, Id, JoinToken, Machine};
    use drover_storage::Row;

    use super::*;

    #[test]
    fn an_old_ca_is_trusted_while_a_certificate_needs_it_and_what_has_expired_is_forgotten() {
        let day = |days: i64| Timestamp::from_unix_secs(1) + Span::hours(24 * days);
        let [old, new] = [1, 2].map(AuthorityId::from_bits);
        let next = |previous: Option<&str>, signed_by, today| {
            let mut state = State::default();
            let previous = previous.map(str::to_owned);
            state
                .load(Row::Authority(Authority { id: new, previous, ..Default::default() }.into()));
            state.load(Row::JoinToken(JoinToken { expiry: day(1), ..JoinToken::default() }));
            let certificate = CertificateInfo { signed_by, issued: day(0), expiry: day(30) };
            state.load(Row::Machine(Machine { certificate, ..Machine::default() }.into()));
            next_command(&state, day(today))
        };
        let retire = Some(TrustCommand::RetirePrevious(new));
        assert_eq!(next(Some("old"), old, 29), None);
        assert_eq!(next(Some("old"), old, 30), retire);
        assert_eq!(next(Some("old"), new, 0), retire);

        let remove =
            |machines| Some(TrustCommand::Remove { tokens: vec![Default::default()], machines });
        assert_eq!(next(None, new, 2), None);
        assert_eq!(next(None, new, 120), remove(Vec::new()));
        assert_eq!(next(None, new, 121), remove(vec![Machine::default().key()]));
    }
}
