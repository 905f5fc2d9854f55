//! What the history holds after commands, snapshots, restores and restarts.

use std::io::Cursor;
use std::sync::Arc;

use drover_model::*;
use openraft::EntryPayload;
use serde_json::json;
use tempfile::TempDir;

use super::{Disk, DiskError, HistoryReceiver, ListedRun, Prefix, Row, State};
use crate::disk::tests::{log_id, open};
use crate::testing::{id, key, node, proposal, register, stop};
use crate::{
    Command, Entry, EntryVersion, Garbage, KeyFile, Machine, RestoreStep, Snapshot, SnapshotHeader,
};

const SECRET: &str = "5ec2e7f1-83a9-4d06-b7c4";

struct Server {
    machine: Machine,
    disk: Disk,
    log: Vec<Entry>,
    directory: TempDir,
}

impl Server {
    fn empty() -> Self {
        let directory = TempDir::new().unwrap();
        let disk = open(&directory);
        Self { machine: Machine::load(disk.clone()).unwrap(), disk, log: Vec::new(), directory }
    }

    fn at(version: EntryVersion) -> Self {
        let mut server = Self::empty();
        server.apply(Command::Upgrade(version));
        server.apply(Command::RegisterNode(node(1, json!({}))));
        server
    }

    fn new() -> Self {
        Self::at(EntryVersion::V2)
    }

    fn restart(self, keys: &KeyFile) -> Self {
        let Self { machine, disk, log, directory } = self;
        drop((machine, disk));
        let disk = open(&directory).with_key_file(keys.clone()).unwrap();
        let disk = if disk.needs_encrypting().unwrap() { disk.encrypt().unwrap() } else { disk };
        Self { machine: Machine::load(disk.clone()).unwrap(), disk, log, directory }
    }

    fn state(&self) -> &State {
        self.machine.state()
    }

    /// Each command is a second later than the last.
    fn apply(&mut self, command: Command) {
        let number = self.log.len() as u64;
        let payload = EntryPayload::Normal(proposal(number, command).into());
        self.log.push(Entry { log_id: log_id(number), payload });
        let (mut outcomes, _) = self.machine.apply(self.log.last().cloned()).unwrap();
        outcomes.remove(0).unwrap();
    }

    fn plan(&mut self, job: &str, change: impl FnOnce(&mut Plan)) {
        let job = key(job);
        let done = |eval: &Arc<Evaluation>| Evaluation {
            status: EvalStatus::Complete,
            ..Evaluation::clone(eval)
        };
        let mut plan = Plan {
            job_modify_index: self.state().job(&job).unwrap().job_modify_index,
            evals: self.state().open_job_evals(&job).map(done).collect(),
            job,
            ..Plan::default()
        };
        change(&mut plan);
        self.apply(Command::ApplyPlans(vec![plan]));
    }

    fn start(&mut self, job: &str, number: u64) {
        let group = json!([{"Name": "g", "Count": 1}]);
        let parent = job.rsplit_once('/').map_or("", |(parent, _)| parent);
        let spec = json!({"Type": "batch", "ParentID": parent, "TaskGroups": group});
        self.apply(register(job, spec));
        self.plan(job, |plan| {
            let alloc = Allocation {
                id: id(number),
                node_id: id(1),
                namespace: plan.job.namespace.clone(),
                job_id: plan.job.id.clone(),
                job_modify_index: plan.job_modify_index,
                task_group: "g".into(),
                ..Allocation::default()
            };
            plan.placements.push(Placement { alloc, replaces: None });
        });
    }

    fn exit(&mut self, number: u64, code: i64) {
        let task = json!({
            "State": "dead", "Failed": code != 0, "StartedAt": "2024-05-06T07:08:09Z",
            "Events": [{"Type": "Terminated", "ExitCode": code}],
        });
        let (id, status) = (id::<AllocId>(number), if code == 0 { "complete" } else { "failed" });
        let report = json!({"ID": id, "ClientStatus": status, "TaskStates": {"t": task}});
        self.apply(Command::ReportAllocs(vec![from_json(report).unwrap()]));
    }

    fn add_stderr(&mut self, run: RunKey, text: &str) {
        let tasks = [("t".to_owned(), text.to_owned())].into();
        self.apply(Command::AddStderr(vec![RunStderr { run, tasks, error: String::new() }]));
    }

    /// One that fails leaves `stderr`.
    fn run(&mut self, job: &str, number: u64, code: i64, stderr: &str) {
        self.start(job, number);
        self.exit(number, code);
        if let Some(run) = self.state().awaits_stderr(id(number)) {
            self.add_stderr(run, stderr);
        }
    }

    fn collect(&mut self, number: u64) {
        self.apply(Command::Collect(Garbage { allocs: vec![id(number)], ..Garbage::default() }));
    }

    fn add_namespace(&mut self, name: &str) {
        let namespace = NamespaceInfo { name: name.into(), ..NamespaceInfo::default() };
        self.apply(Command::PutNamespaces(vec![namespace]));
    }

    /// The allocation, the outcome and any standard error of each, the latest first.
    fn runs(&self, job: &str) -> Vec<String> {
        let history = self.disk.history(self.state()).unwrap();
        let all = RunKey::default()..=RunKey { end_time: Timestamp(i64::MAX), alloc: AllocId::MAX };
        let describe = |listed: Result<ListedRun, DiskError>| {
            let ListedRun { key, is_failure } = listed.unwrap();
            let run = history.run(key).unwrap().unwrap();
            assert_eq!(is_failure, run.outcome.is_failure());
            let stderr = history.stderr(key).unwrap().unwrap_or_default();
            let stderr =
                String::from_iter(stderr.tasks.values().map(|text| format!(" {text:.24}")));
            format!("{} {}{stderr}", key.alloc.bits(), run.outcome)
        };
        history.list(&key(job), all, false).map(describe).collect()
    }

    /// Every key of every copy and generation, without the copy's number.
    fn stored(&self) -> Vec<(Vec<u8>, Box<[u8]>)> {
        let all = self.disk.scan(Prefix::everything().range()).map(Result::unwrap);
        all.map(|(key, value)| (key[Prefix::of_copy(0).0.len()..].to_vec(), value)).collect()
    }

    fn save(&self, redacted: bool, keys: &KeyFile) -> Snapshot<Cursor<Vec<u8>>> {
        let (header, mut file) = (SnapshotHeader { redacted, ..Default::default() }, Vec::new());
        self.disk.history(self.state()).unwrap().write_snapshot(&header, keys, &mut file).unwrap();
        Snapshot::open(Cursor::new(file)).unwrap()
    }

    /// Receives the history as `leader` has it now, for a state that may be older.
    fn receive(&self, leader: &Self, state: &State) -> HistoryReceiver {
        let (history, receiver) =
            (leader.disk.history(state).unwrap(), self.disk.receive_history());
        let (receiver, live) = (receiver.unwrap(), state.history_generation());
        receiver.add(live, history.rows().map(Result::unwrap).collect()).unwrap();
        receiver.add(live + 1, history.incoming_rows().map(Result::unwrap).collect()).unwrap();
        receiver
    }

    fn install(&mut self, leader: &Self, mut state: State) {
        self.receive(leader, &state).finish(&mut state);
        self.machine.install(state).unwrap();
    }

    fn follow(&mut self, leader: &Self) {
        let next = self.state().position().applied.map_or(0, |id| id.index as usize + 1);
        self.machine.apply(leader.log[next..].to_vec()).unwrap();
    }
}

#[test]
fn runs_outlast_collection_a_purge_and_a_restart_and_are_listed_under_their_ancestors() {
    let mut server = Server::new();
    server.run("a/dispatch-1/periodic-1", 1, 0, "");
    server.run("a/dispatch-2", 2, 3, "boom");
    server.run("ab", 3, 0, "");
    let outcomes = ["ab", "a/dispatch-2"].map(|job| server.state().job_outcome(&key(job)));
    assert_eq!(outcomes, [Some(RunOutcome::Complete), Some(RunOutcome::Failed)]);
    (1..=3).for_each(|number| server.collect(number));
    server.apply(stop("ab", true));
    server.run("ab", 4, 1, "again");

    let server = server.restart(&KeyFile::default());
    assert_eq!(server.runs("a"), ["2 failed boom", "1 complete"]);
    assert_eq!(server.runs("a/dispatch-1"), ["1 complete"]);
    assert_eq!(server.runs("ab"), ["4 failed again", "3 complete"]);
    assert!(!server.state().rows().any(|row| matches!(row, Row::History(_))));
}

#[test]
fn a_childs_run_has_the_version_that_its_parent_had_at_the_launch() {
    let mut server = Server::new();
    let parent = |priority: u8| {
        register("a", json!({"Type": "batch", "ParameterizedJob": {}, "Priority": priority}))
    };
    server.apply(parent(10));
    server.apply(parent(11));
    server.start("a/dispatch-1", 1);
    server.start("a/dispatch-2", 2);
    server.apply(parent(12));
    server.exit(1, 0);
    server.apply(stop("a", true));
    server.apply(parent(13));
    server.exit(2, 0);

    let history = server.disk.history(server.state()).unwrap();
    let versions = [1, 2].map(|number| {
        let alloc = server.state().alloc(id(number)).unwrap();
        let key = RunKey { end_time: alloc.ended_at.unwrap(), alloc: alloc.id };
        history.run(key).unwrap().unwrap().parent_version
    });
    assert_eq!(versions, [Some(1), None]);
}

#[test]
fn a_failure_that_was_retried_is_not_the_jobs_outcome() {
    let mut server = Server::new();
    server.run("a", 1, 1, "boom");
    server.start("a", 2);
    assert_eq!(server.state().job_outcome(&key("a")), None);
    server.exit(2, 0);
    assert_eq!(server.state().job_outcome(&key("a")), Some(RunOutcome::Complete));
}

#[test]
fn an_allocation_that_is_lost_and_then_reported_has_one_record() {
    let mut server = Server::new();
    server.start("a", 1);
    server.apply(Command::ExpireNode(id(1)));
    let lost = Stop { alloc: id(1), description: "silent".into(), lost: true };
    server.plan("a", |plan| plan.stops.push(lost));
    assert_eq!(server.runs("a"), ["1 lost"]);
    assert_eq!(server.state().awaits_stderr(id(1)), None);

    server.exit(1, 3);
    let run = server.state().awaits_stderr(id(1)).unwrap();
    server.add_stderr(run, "boom");
    // A client repeats a report, and a deposed leader's fetch may still be committed.
    server.exit(1, 3);
    server.add_stderr(run, "late");
    server.collect(1);
    assert_eq!(server.runs("a"), ["1 failed boom"]);
}

#[test]
fn what_ends_under_version_1_is_recorded_when_version_2_collects_it() {
    let mut server = Server::at(EntryVersion::V1);
    server.run("a", 1, 0, "");
    server.run("a", 2, 3, "");
    server.collect(1);
    assert!(server.stored().is_empty() && server.state().history_periods(..).next().is_none());
    assert_eq!(server.state().alloc(id(2)).unwrap().ended_at, None);
    server.apply(Command::Upgrade(EntryVersion::V2));
    server.collect(2);
    assert_eq!(server.runs("a"), ["2 failed"]);
}

#[test]
fn a_namespace_takes_its_history_with_it_and_its_name_inherits_none() {
    let mut server = Server::new();
    server.run("a", 1, 0, "");
    let others = server.stored();
    server.add_namespace("team");
    server.run("a@team", 2, 3, SECRET);
    server.apply(stop("a@team", true));
    server.apply(Command::DeleteNamespaces(vec!["team".into()]));
    server.add_namespace("team");
    server.exit(2, 0);
    server.collect(2);
    assert_eq!((server.runs("a@team"), server.stored()), (Vec::new(), others));
}

#[test]
fn the_oldest_periods_go_for_size_and_for_age() {
    let mut server = Server::new();
    let large = "x".repeat(300 << 10);
    (1..=4).for_each(|number| server.run("a", number, 1, &large));
    let now = server.state().history_periods(..).next_back().unwrap().last;
    let mut forget = |max_age, max_bytes| {
        let until = server.state().history_to_forget(now, max_age, max_bytes);
        until.into_iter().for_each(|until| server.apply(Command::ForgetHistory(until)));
        (String::from_iter(server.runs("a").iter().map(|run| &run[..1])), server.stored().len())
    };
    assert_eq!(forget(Span::hours(1), 2 << 20), ("4321".to_owned(), 12));
    assert_eq!(forget(Span::hours(1), 1 << 20), ("432".to_owned(), 9));
    assert_eq!(forget(Span::secs(5), 1 << 20), ("43".to_owned(), 6));
    assert_eq!(forget(Span::ZERO, 1 << 20), (String::new(), 0));
}

#[test]
fn a_server_that_is_sent_later_rows_than_its_snapshots_state_comes_to_agree() {
    let (mut leader, mut follower) = (Server::new(), Server::empty());
    leader.run("old", 1, 0, "");
    follower.follow(&leader);
    leader.apply(Command::ForgetHistory(Timestamp(i64::MAX)));
    leader.add_namespace("team");
    leader.run("a@team", 2, 1, "hidden");
    leader.start("a", 3);
    leader.exit(3, 1);
    let sent = leader.state().clone();
    leader.add_stderr(sent.awaits_stderr(id(3)).unwrap(), "boom");
    leader.apply(stop("a@team", true));
    leader.apply(Command::DeleteNamespaces(vec!["team".into()]));
    leader.run("a", 4, 0, "");

    // One transfer breaks off, and another is whole but never installed.
    let before = follower.stored();
    drop(follower.receive(&leader, &sent));
    assert_eq!(follower.stored(), before);
    follower.receive(&leader, &sent).finish(&mut sent.clone());
    let mut follower = follower.restart(&KeyFile::default());
    assert_eq!(follower.stored(), before);

    let replaced = follower.state().clone();
    follower.install(&leader, sent);
    assert!(matches!(follower.disk.history(&replaced), Err(DiskError::Replaced)));
    follower.follow(&leader);
    let follower = follower.restart(&KeyFile::default());
    assert_eq!(follower.runs("a"), ["4 complete", "3 failed boom"]);
    assert_eq!(follower.stored(), leader.stored());
    follower.disk.start_rebuilding().unwrap();
    assert!(follower.stored().is_empty());
}

#[test]
fn a_restore_replaces_the_history_on_a_server_that_joins_in_its_middle_too() {
    let (mut leader, mut follower) = (Server::new(), Server::empty());
    leader.run("a", 1, 3, "boom");
    let (saved, mut file) = (leader.stored().len(), leader.save(false, &KeyFile::default()));
    let rows = file.next_rows(usize::MAX).unwrap();
    leader.run("a", 2, 0, "");
    let both = leader.stored();
    let begun = [RestoreStep::Begin { index: 9 }, RestoreStep::Rows(rows)].map(Command::Restore);
    begun.clone().into_iter().for_each(|step| leader.apply(step));
    leader.apply(Command::Restore(RestoreStep::Abandon));
    assert_eq!(leader.stored(), both);

    begun.into_iter().for_each(|step| leader.apply(step));
    follower.install(&leader, leader.state().clone());
    assert_eq!(follower.runs("a"), ["2 complete", "1 failed boom"]);
    leader.apply(Command::Restore(RestoreStep::Finish));
    follower.follow(&leader);
    for server in [leader, follower] {
        assert_eq!(server.runs("a"), ["1 failed boom"]);
        assert_eq!(server.restart(&KeyFile::default()).stored().len(), saved);
    }
}

#[test]
fn a_new_database_takes_the_history_of_a_loaded_snapshot() {
    let (mut old, new) = (Server::new(), Server::empty());
    old.run("a", 1, 3, "boom");
    let (mut state, mut file) = (State::default(), old.save(false, &KeyFile::default()));
    file.next_rows(usize::MAX).unwrap().into_iter().for_each(|row| state.load(row));
    new.disk.bootstrap(state).unwrap();
    let new = new.restart(&KeyFile::default());
    assert_eq!(new.runs("a"), ["1 failed boom"]);
    assert!(!new.state().rows().any(|row| matches!(row, Row::History(_))));
}

#[test]
fn standard_error_is_encrypted_with_a_key_file_and_left_out_of_a_redacted_snapshot() {
    let holds_secret = |bytes: &[u8]| bytes.windows(SECRET.len()).any(|it| it == SECRET.as_bytes());
    let is_on_disk = |server: &Server| {
        let mut files = std::fs::read_dir(server.directory.path()).unwrap();
        files.any(|file| holds_secret(&std::fs::read(file.unwrap().path()).unwrap_or_default()))
    };
    let mut server = Server::new();
    server.run("a", 1, 3, SECRET);
    assert!(is_on_disk(&server));
    let keys = KeyFile::from_iter([[1; 32]]);
    let mut server = server.restart(&keys);
    server.run("a", 2, 3, SECRET);
    let server = server.restart(&keys);
    assert!(!is_on_disk(&server));
    assert_eq!(server.runs("a"), [2, 1].map(|number| format!("{number} failed {SECRET}")));

    let counts = |mut file: Snapshot<_>| {
        let rows = file.next_rows(usize::MAX).unwrap();
        ["Runs", "Standard error of runs"]
            .map(|kind| rows.iter().filter(|it| it.kind() == kind).count())
    };
    assert_eq!(counts(server.save(false, &keys).with_key_file(keys.clone())), [2, 2]);
    assert_eq!(counts(server.save(false, &keys)), [2, 0]);
    assert_eq!(counts(server.save(true, &keys).with_key_file(keys)), [2, 0]);
}

#[test]
fn the_journal_finds_the_first_index_since_a_time() {
    let mut server = Server::new();
    (1..=3).for_each(|number| server.run("a", number, 0, ""));
    let last = server.state().index();
    let time_of = |index: Index| proposal(index - 1, Command::SetLongestTtl(Span::ZERO)).at;
    for index in 1..=last + 1 {
        assert_eq!(server.disk.first_index_since(time_of(index), last).unwrap(), index);
    }
}
