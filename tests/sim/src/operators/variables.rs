//! Writes and reads variables, whose outcome shows what became of each write.

use std::rc::Rc;
use std::time::Duration;

use drover_model::{Items, Variable, VariableKey};
use drover_rpc::methods::variable::{Apply, Op, OpResult, Read};
use drover_rpc::{Error, ErrorKind, Options};

use crate::caller::{Caller, dawdle};
use crate::checks::{Check, Witness, WriteOutcome, require};
use crate::world::now;

const PACE: Duration = Duration::from_millis(800);
/// The variable that all of them write.
const SHARED: &str = "shared";

pub struct Scribe {
    pub caller: Caller,
    pub witness: Rc<Witness>,
}

impl Scribe {
    /// Ends with the first write that succeeds after `calm`.
    pub async fn run(self, calm: Duration) {
        for number in 0.. {
            dawdle(PACE).await;
            let name = format!("{}-{number}", self.caller.ip).replace('.', "-");
            let is_calm = now() >= calm;
            let outcome = match rand::random_range(0..5) {
                _ if is_calm => self.create(name).await,
                0 | 1 => self.create(name).await,
                2 => self.overwrite(&name).await,
                other => self.read(other == 3).await,
            };
            if is_calm && outcome.is_ok() {
                return;
            }
        }
    }

    /// Nobody else writes this path, so the write can only conflict with itself.
    async fn create(&self, path: String) -> Result<(), Error> {
        let seen = self.witness.newest_index();
        let write = Apply { op: Op::Cas, var: Some(variable(&path, "")) };
        let answer = self.caller.call_as_client(&Options::default(), &write).await;
        match &answer {
            Ok(answer) => {
                let (index, is_new) = (answer.meta.index, answer.value.result == OpResult::Ok);
                require!(is_new, Check::WritesHappenOnce, "the write of {path} met itself");
                require!(index > seen, Check::IndexesRise, "{path} got {index}, after {seen}");
                self.witness.wrote(key(&path), WriteOutcome::Acknowledged);
            }
            Err(error) if error.kind == ErrorKind::Unavailable => {
                self.witness.wrote(key(&path), WriteOutcome::Refused);
            }
            Err(_) => {}
        }
        answer.map(drop)
    }

    async fn overwrite(&self, value: &str) -> Result<(), Error> {
        let write = Apply { op: Op::Set, var: Some(variable(SHARED, value)) };
        let answer = self.caller.call(&Options::default(), &write).await?;
        self.witness.saw_version(answer.meta.index, value);
        Ok(())
    }

    /// A stale read names the index that it knows of, and any other must be up to date by itself.
    async fn read(&self, allow_stale: bool) -> Result<(), Error> {
        let known = self.witness.latest_version();
        let options = Options {
            allow_stale,
            min_query_index: if allow_stale { known } else { 0 },
            max_query_time: Duration::from_millis(if allow_stale { 200 } else { 0 }).into(),
            ..Options::default()
        };
        let found = self.caller.call(&options, &Read { path: SHARED.to_owned() }).await?.value.data;
        let version = found.as_ref().map_or(0, |found| found.meta.modify_index);
        require!(
            version >= known,
            Check::IndexesRise,
            "a read (stale: {allow_stale}) gave version {version} of a variable known at {known}"
        );
        found.inspect(|found| self.witness.saw_version(version, &found.items.0["value"]));
        Ok(())
    }
}

fn key(path: &str) -> VariableKey {
    VariableKey { namespace: "default".into(), path: path.to_owned() }
}

fn variable(path: &str, value: &str) -> Variable {
    let items = Items([("value".to_owned(), value.to_owned())].into());
    Variable { meta: key(path).into(), items }
}
