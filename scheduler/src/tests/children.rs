//! Periodic and parameterized jobs.

use drover_storage::{Launch, State};

use super::*;
use crate::LaunchSchedule;
use crate::collect::Thresholds;

/// Every cluster starts 20 seconds into a minute, so this is the first whole one.
const FIRST: i64 = 1_700_000_040;

fn minutely(periodic: Value) -> Value {
    json!({"Type": "batch", "Periodic": merged(json!({"Specs": ["* * * * *"]}), periodic)})
}

fn parameterized() -> Value {
    json!({"Type": "batch", "ParameterizedJob": {}})
}

impl Cluster {
    fn due(&self) -> Vec<Launch> {
        LaunchSchedule::default().review(&self.state, self.now).0
    }

    fn pass_minutes(&mut self, minutes: i64) {
        self.now = self.now + Span::mins(minutes);
        self.apply(Command::LaunchJobs(self.due()));
        self.settle();
    }

    /// The minutes for which `cron` has launched, counted from the first.
    fn launches(&self) -> Vec<i64> {
        let ids = self.state.job_records(..).map(|record| &record.key.id);
        let times = ids.filter_map(|id| id.strip_prefix("cron/periodic-")?.parse::<i64>().ok());
        times.map(|time| (time - FIRST) / 60).collect()
    }

    fn dispatch(&mut self, id: &str, suffix: &str, token: &str) -> Result<String, String> {
        let arguments = Arguments { idempotency_token: token.to_owned(), ..Arguments::default() };
        let command = Command::DispatchJob { job: key(id), arguments, suffix: suffix.to_owned() };
        Ok(self.try_apply(command)?.dispatched.unwrap().0.id.to_string())
    }

    fn children(&self, id: &str) -> [u64; 3] {
        let ChildSummary { pending, running, dead } = self.state.child_summary(&key(id));
        [pending, running, dead]
    }

    fn restart(&mut self) {
        let mut state = State::at(self.state.position().clone());
        Vec::from_iter(self.state.rows()).into_iter().rev().for_each(|row| state.load(row));
        self.state = state;
    }
}

#[test]
fn a_periodic_job_launches_once_for_each_time_that_comes() {
    let cases: [(Value, Event, &[i64]); 9] = [
        (json!({}), |_| {}, &[0, 1, 2]),
        (json!({}), Cluster::restart, &[0, 1, 2]),
        (json!({"Enabled": false}), |_| {}, &[]),
        (json!({"ProhibitOverlap": true}), |_| {}, &[0]),
        (
            json!({"ProhibitOverlap": true}),
            |c| {
                c.pass_minutes(1);
                c.end(&format!("cron/periodic-{FIRST}.g[0]"), ClientStatus::Complete);
            },
            &[0, 2],
        ),
        // One launch stands for all that were missed without a leader.
        (json!({}), |c| c.now = c.now + Span::mins(10), &[0, 1, 12]),
        (json!({}), |c| c.stop("cron", false), &[0]),
        (json!({}), |c| c.stop("cron", true), &[0]),
        // A job that is started again does not make up for the time when it was stopped.
        (
            json!({}),
            |c| {
                c.stop("cron", false);
                c.now = c.now + Span::mins(10);
                c.try_submit("cron", minutely(json!({}))).unwrap();
            },
            &[0, 11, 12],
        ),
    ];
    for (periodic, event, expected) in cases {
        let mut cluster = Cluster::of("a");
        assert_eq!(cluster.try_submit("cron", minutely(periodic.clone())).unwrap().evals, []);
        cluster.pass_minutes(1);
        event(&mut cluster);
        (0..2).for_each(|_| cluster.pass_minutes(1));
        assert_eq!(cluster.launches(), expected, "{periodic}");
        assert_eq!(cluster.live("cron"), []);
    }
}

#[test]
fn a_second_leader_cannot_repeat_a_launch_even_after_it_is_collected() {
    let mut cluster = Cluster::of("a");
    cluster.try_submit("cron", minutely(json!({}))).unwrap();
    let next = LaunchSchedule::default().review(&cluster.state, cluster.now);
    assert_eq!(next, (vec![], Some(Timestamp::from_unix_secs(FIRST))));
    cluster.now = cluster.now + Span::mins(1);
    // A new version on the same schedule loses no launch.
    cluster.try_submit("cron", merged(minutely(json!({})), json!({"Priority": 7}))).unwrap();
    let launch = Command::LaunchJobs(cluster.due());
    cluster.apply(launch.clone());
    cluster.settle();
    cluster.end(&format!("cron/periodic-{FIRST}.g[0]"), ClientStatus::Complete);
    cluster.collect(Thresholds::default());
    cluster.apply(launch);
    assert_eq!((cluster.launches(), cluster.children("cron")), (vec![], [0, 0, 1]));
}

#[test]
fn an_idempotency_token_holds_for_as_long_as_its_job_is_stored() {
    let mut cluster = Cluster::of("a");
    cluster.try_submit("task", parameterized()).unwrap();
    for (suffix, token, expected) in
        [("1", "t", "1"), ("2", "t", "1"), ("3", "", "3"), ("4", "", "4")]
    {
        assert_eq!(
            cluster.dispatch("task", suffix, token),
            Ok(format!("task/dispatch-{expected}"))
        );
        cluster.restart();
    }
    assert_eq!(cluster.children("task"), [3, 0, 0]);
    cluster.settle();
    cluster.end("task/dispatch-1.g[0]", ClientStatus::Complete);
    assert_eq!(cluster.children("task"), [0, 2, 1]);
    assert_eq!(cluster.dispatch("task", "5", "t").unwrap(), "task/dispatch-1");
    cluster.collect(Thresholds::default());
    assert_eq!(cluster.dispatch("task", "6", "t").unwrap(), "task/dispatch-6");
}

#[test]
fn a_job_that_is_both_hands_its_schedule_to_what_is_dispatched() {
    let mut cluster = Cluster::of("a");
    cluster.try_submit("both", merged(parameterized(), minutely(json!({})))).unwrap();
    cluster.pass_minutes(1);
    let child = cluster.dispatch("both", "1", "").unwrap();
    cluster.pass_minutes(1);
    assert_eq!((cluster.children("both"), cluster.children(&child)), ([0, 1, 0], [0, 1, 0]));
    assert_eq!(cluster.live(&child), []);
}

#[test]
fn what_does_not_suit_a_jobs_role_is_refused() {
    type Attempt = fn(&mut Cluster) -> Option<String>;
    fn force(cluster: &mut Cluster, id: &str) -> Option<String> {
        cluster.try_apply(Command::ForceLaunch(key(id))).err()
    }
    let cases: [(Attempt, _); 9] = [
        (
            |c| c.try_submit("cron", json!({"Type": "batch"})).err(),
            "periodic job to being non-periodic",
        ),
        (
            |c| c.try_submit("plain", parameterized()).err(),
            "non-parameterized job to being parameterized",
        ),
        (
            |c| {
                c.try_apply(Command::EvaluateJob { job: key("cron"), force_reschedule: false })
                    .err()
            },
            "can't evaluate periodic job",
        ),
        (|c| force(c, "plain"), "non-periodic job"),
        (|c| force(c, "none"), "job not found"),
        (
            |c| {
                c.stop("cron", false);
                force(c, "cron")
            },
            "is stopped",
        ),
        (|c| c.dispatch("plain", "1", "").err(), "is not a parameterized job"),
        (|c| c.dispatch("none", "1", "").err(), "parameterized job not found"),
        (
            |c| {
                c.stop("task", false);
                c.dispatch("task", "1", "").err()
            },
            "is stopped",
        ),
    ];
    for (attempt, expected) in cases {
        let mut cluster = Cluster::of("");
        cluster.submit("plain", json!({"Type": "batch"}));
        cluster.try_submit("cron", minutely(json!({}))).unwrap();
        cluster.try_submit("task", parameterized()).unwrap();
        let refusal = attempt(&mut cluster).unwrap_or_default();
        assert!(refusal.contains(expected), "{refusal:?} lacks {expected:?}");
    }
}
