//! Plays an allocation's life on a made-up clock, and compares what it does with a transcript.

use drover_model::{
    DeploymentId, DesiredStatus, JobType, NodeId, RUN_JOB_META, Span, TaskStatus, Timestamp,
};
use serde_json::{Value, json};

use super::progress::{Action, Conditions, Progress};
use super::requests::TaskSelector;
use super::task::{AfterStop, HookStatus};
use crate::assignment::Assignment;
use crate::process::{Exit, Outcome};
use crate::testing::assignment;

const SECOND: i64 = 1_000_000_000;

struct Play {
    assignment: Assignment,
    progress: Progress,
    predecessors_done: bool,
    checks: Option<Timestamp>,
    disconnected_at: Option<Timestamp>,
    halted: bool,
    now: Timestamp,
}

/// Each line is `input => actions | status`, where the status is given when it has changed.
#[track_caller]
fn play(group: Value, transcript: &str) -> Progress {
    let (assignment, now) = (assignment(group), Timestamp::from_unix_secs(1000));
    let progress = Progress::new(&assignment, crate::hooks::are_needed, "boot", now);
    let mut play = Play {
        assignment,
        progress,
        predecessors_done: true,
        checks: Some(now),
        disconnected_at: None,
        halted: false,
        now,
    };
    let mut status = String::new();
    for line in transcript.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (inputs, expected) = line.split_once("=>").unwrap();
        inputs.split(',').for_each(|input| play.input(input));
        let mut said = play.settle();
        if status != play.status() {
            status = play.status();
            said.push(format!("| {status}"));
        }
        assert_eq!(said.join(" "), expected.trim(), "at: {line}");
    }
    play.progress
}

impl Play {
    fn input(&mut self, input: &str) {
        let now = self.now;
        match input.split_whitespace().collect::<Vec<_>>()[..] {
            ["begin"] => {}
            ["batch"] => self.assignment.job.kind = JobType::Batch,
            ["step"] => _ = self.assignment.job.meta.insert(RUN_JOB_META.into(), "web".into()),
            ["deploy"] => self.assignment.deployment_id = DeploymentId::random(),
            ["blocked"] => self.predecessors_done = false,
            ["refuse"] => self.progress.refuse("unsupported".to_owned()),
            ["unblocked"] => self.predecessors_done = true,
            ["checks", verdict] => self.checks = (verdict == "pass").then_some(now),
            ["link", state] => self.disconnected_at = (state == "down").then_some(now),
            ["hooks", name] => {
                self.progress.tasks.get_mut(name).unwrap().set_hooks(HookStatus::Done)
            }
            ["stop"] => self.assignment.desired_status = DesiredStatus::Stop,
            ["hurry"] => self.assignment.desired_transition.no_shutdown_delay = true,
            ["halt"] => self.halted = true,
            ["resume"] => self.progress.resume(),
            ["confirm"] => self.progress.confirm(),
            ["reboot"] => {
                let running = self.progress.tasks.values_mut().filter(|task| task.has_process());
                running.for_each(|task| {
                    task.interrupt(crate::event::lost(), &self.assignment.job, now)
                });
                self.progress.await_confirmation(now);
            }
            [order @ ("restart" | "unhealthy"), name] => {
                let tasks =
                    if name == "all" { TaskSelector::All } else { TaskSelector::One(name.into()) };
                let then = if order == "restart" { AfterStop::Restart } else { AfterStop::Retry };
                self.progress.restart(&tasks, then, "", now).unwrap();
            }
            ["pass", span] => self.now = now + span.parse().unwrap(),
            ["timer", span] => {
                let deadline = self.progress.deadline(&self.conditions(&self.assignment));
                self.now = now + span.parse().unwrap();
                assert_eq!(deadline, Some(self.now));
            }
            [name, "exits", code] => {
                let outcome =
                    Outcome::Exited(Exit { code: code.parse().unwrap(), ..Exit::default() });
                let (task, kind) = (self.assignment.task(name).unwrap(), self.assignment.job.kind);
                self.progress.tasks.get_mut(name).unwrap().ended(outcome, task, kind, now, 0.0);
            }
            _ => panic!("unknown input {input:?}"),
        }
    }

    fn conditions<'a>(&self, assignment: &'a Assignment) -> Conditions<'a> {
        let Self { predecessors_done, checks, disconnected_at, halted, now, .. } = *self;
        let max_kill_timeout = Span::secs(30);
        Conditions {
            assignment,
            predecessors_done,
            checks,
            disconnected_at,
            halted,
            max_kill_timeout,
            now,
        }
    }

    fn settle(&mut self) -> Vec<String> {
        let mut said = Vec::new();
        loop {
            let conditions = self.conditions(&self.assignment);
            let actions = self.progress.advance(&conditions);
            if actions.is_empty() {
                // A deadline that has passed would make the runner spin.
                assert!(self.progress.deadline(&conditions).is_none_or(|at| at > self.now));
                return said;
            }
            for action in actions {
                said.push(match action {
                    Action::Signal(name, signal) => format!("{signal}:{name}"),
                    Action::Launch(name) => {
                        self.progress.tasks.get_mut(&name).unwrap().started(self.now);
                        format!("start:{name}")
                    }
                });
            }
        }
    }

    fn status(&self) -> String {
        let report = self.progress.report(self.assignment.id, NodeId::default());
        let health = match report.deployment_status.and_then(|health| health.healthy) {
            None => "",
            Some(true) => " healthy",
            Some(false) => " unhealthy",
        };
        format!("{}{health}", report.client_status)
    }
}

fn hook(name: &str, hook: &str, sidecar: bool) -> Value {
    json!({"Name": name, "Lifecycle": {"Hook": hook, "Sidecar": sidecar}})
}

fn with_every_hook() -> Value {
    json!({"Tasks": [
        {"Name": "main"},
        hook("init", "prestart", false),
        hook("proxy", "prestart", true),
        hook("notify", "poststart", false),
        hook("clean", "poststop", false),
    ]})
}

fn retrying(attempts: u32) -> Value {
    let policy = json!({"Attempts": attempts, "Interval": 600 * SECOND, "Delay": 2 * SECOND});
    json!({"Name": "t", "RestartPolicy": policy})
}

fn events(progress: &Progress, task: &str) -> String {
    let kinds: Vec<_> = progress.tasks[task].state.events.iter().map(|it| &*it.kind).collect();
    kinds.join(", ")
}

#[test]
fn hooks_run_around_the_main_task() {
    let transcript = "
        batch           => start:init start:proxy | running
        init exits 0    => start:main start:notify
        notify exits 0  =>
        main exits 0    => SIGINT:proxy
        proxy exits 130 => start:clean
        clean exits 0   => | complete";
    assert_eq!(
        events(&play(with_every_hook(), transcript), "proxy"),
        "Received, Task Setup, Started, Main Tasks Dead, Killing, Terminated, Killed"
    );
}

#[test]
fn a_failed_prestart_task_keeps_the_main_task_from_starting() {
    let transcript = "
        begin           => start:init start:proxy | running
        init exits 1    => SIGINT:proxy | running unhealthy
        proxy exits 130 => start:clean
        clean exits 0   => | failed unhealthy";
    let progress = play(with_every_hook(), transcript);
    assert_eq!(events(&progress, "main"), "Received, Task Setup, Sibling Task Failed");
    assert_eq!(progress.tasks["main"].state.events[1].message, "Waiting for the prestart tasks");
}

#[test]
fn restarting_everything_runs_the_hooks_again() {
    let transcript = "
        begin                             => start:init start:proxy | running
        init exits 0                      => start:main start:notify
        notify exits 0, restart main      => SIGINT:main
        main exits 130                    => start:main
        restart all                       => SIGINT:main start:init SIGINT:proxy
        main exits 130, init exits 0      =>
        proxy exits 130                   => start:proxy start:main start:notify";
    assert_eq!(play(with_every_hook(), transcript).tasks["main"].state.restarts, 2);
}

#[test]
fn the_leader_stops_first_and_its_end_stops_the_rest() {
    let group = json!({"Tasks": [{"Name": "a"}, {"Name": "lead", "Leader": true}, hook("s", "poststart", true)]});
    let stopped = "
        batch        => start:a start:lead start:s | running
        stop         => SIGINT:lead
        lead exits 0 => SIGINT:a
        a exits 0    => SIGINT:s
        s exits 1    => | complete";
    play(group.clone(), stopped);
    let finished = "
        batch        => start:a start:lead start:s | running
        lead exits 0 => SIGINT:a";
    assert!(events(&play(group, finished), "a").ends_with("Leader Task Dead, Killing"));
}

#[test]
fn delays_come_before_the_signal_and_the_node_caps_the_time_out() {
    let task = json!({
        "Name": "t", "ShutdownDelay": 2 * SECOND, "KillSignal": "SIGTERM", "KillTimeout": 99 * SECOND,
    });
    let group = json!({"ShutdownDelay": 3 * SECOND, "Tasks": [task]});
    let patient = "
        begin       => start:t | running
        stop        =>
        timer 3s    =>
        timer 2s    => SIGTERM:t
        timer 30s   => SIGKILL:t
        t exits 137 => | complete";
    play(group.clone(), patient);
    for haste in ["hurry", "halt", "pass 3s, begin => \n hurry"] {
        play(
            group.clone(),
            &format!("begin => start:t | running \n stop => \n {haste} => SIGTERM:t"),
        );
    }
}

#[test]
fn halting_skips_poststop_tasks() {
    let transcript = "
        begin           => start:init start:proxy | running
        halt            => SIGINT:init
        init exits 130  => SIGINT:proxy
        proxy exits 130 => | complete";
    play(with_every_hook(), transcript);
}

#[test]
fn a_service_restarts_even_after_a_clean_exit_until_its_policy_is_spent() {
    let transcript = "
        begin     => start:t | running
        t exits 0 => | pending
        timer 2s  => start:t | running
        t exits 0 => | failed unhealthy";
    let progress = play(json!({"Tasks": [retrying(1)]}), transcript);
    assert!(events(&progress, "t").ends_with("Restarting, Started, Terminated, Not Restarting"));
}

#[test]
fn health_needs_an_unbroken_run_and_each_deployment_judges_afresh() {
    let update = json!({"MinHealthyTime": 5 * SECOND, "HealthyDeadline": 12 * SECOND});
    let transcript = "
        deploy             => start:t | running
        pass 4s, t exits 1 => | pending
        timer 2s           => start:t | running
        timer 5s           => | running healthy
        deploy             => | running
        pass 4s, t exits 1 => | pending
        timer 2s           => start:t | running
        pass 1s, t exits 1 => | pending
        timer 2s           => start:t | running
        timer 3s           => | running unhealthy
        pass 1h            =>";
    let progress = play(json!({"Update": update, "Tasks": [retrying(9)]}), transcript);
    assert!(events(&progress, "t").ends_with("Alloc Unhealthy"));
}

#[test]
fn the_time_without_an_agent_makes_nothing_unhealthy() {
    let update = json!({"MinHealthyTime": SECOND, "HealthyDeadline": 9 * SECOND});
    let transcript = "
        deploy                       => start:t | running
        pass 1m, resume, checks fail =>
        pass 1s, checks pass         =>
        timer 1s                     => | running healthy
        pass 1m, resume, checks fail =>";
    play(json!({"Update": update, "Tasks": [{"Name": "t"}]}), transcript);
}

#[test]
fn outside_a_deployment_the_migrate_block_decides_health() {
    let migrate = json!({"MinHealthyTime": SECOND, "HealthyDeadline": 9 * SECOND});
    let group =
        json!({"Migrate": migrate, "Update": {"HealthCheck": "manual"}, "Tasks": [{"Name": "t"}]});
    play(group.clone(), "begin => start:t | running \n timer 1s => | running healthy");
    play(group.clone(), "deploy => start:t | running \n pass 1h =>");
    play(group, "batch => start:t | running \n pass 1h =>");
}

#[test]
fn a_replacement_waits() {
    let waited = "
        blocked   => | pending
        pass 1h   =>
        unblocked => start:t | running
        timer 10s => | running healthy";
    play(json!({"Tasks": [{"Name": "t"}]}), waited);
    let stopped = "blocked => | pending \n stop => \n unblocked => | complete";
    let progress = play(with_every_hook(), stopped);
    assert_eq!(progress.tasks["clean"].state.state, TaskStatus::Dead);
    play(with_every_hook(), "blocked, refuse => | pending \n unblocked => | failed unhealthy");
    play(with_every_hook(), "blocked => | pending \n halt => | complete");
}

#[test]
fn after_a_reboot_nothing_starts_until_a_server_agrees() {
    let group = json!({"Tasks": [retrying(0)]});
    let rebooted = "begin => start:t | running \n reboot => | pending \n pass 1m => \n";
    play(group.clone(), &format!("{rebooted} confirm => start:t | running"));
    play(group, &format!("{rebooted} stop, confirm => | complete"));
}

#[test]
fn a_step_that_a_reboot_cuts_off_fails() {
    let transcript = "batch, step => start:t | running \n reboot, confirm => | failed";
    play(json!({"Tasks": [retrying(0)]}), transcript);
}

#[test]
fn health_needs_checks_that_keep_passing_unless_the_job_says_otherwise() {
    let group = |check: &str| {
        let update =
            json!({"HealthCheck": check, "MinHealthyTime": SECOND, "HealthyDeadline": 9 * SECOND});
        json!({"Update": update, "Tasks": [{"Name": "t"}]})
    };
    let begin = "deploy, checks fail => start:t | running \n";
    let flapping = "
        pass 2s, checks pass      =>
        pass 500ms, checks fail   =>
        pass 2s, checks pass      =>
        timer 1s                  => | running healthy";
    play(group("checks"), &format!("{begin} {flapping}"));
    play(group("checks"), &format!("{begin} timer 9s => | running unhealthy"));
    play(group("task_states"), &format!("{begin} timer 1s => | running healthy"));
}

#[test]
fn a_restart_for_a_failing_check_counts_against_the_policy() {
    let transcript = "
        batch       => start:t | running
        unhealthy t => SIGINT:t
        t exits 0   => | pending
        timer 2s    => start:t | running
        unhealthy t => SIGINT:t
        t exits 0   => | failed";
    play(json!({"Tasks": [retrying(1)]}), transcript);
}

#[test]
fn a_task_waits_for_its_templates_once_and_again_after_a_reboot() {
    let mut task = retrying(1);
    task["Templates"] = json!([{}]);
    let transcript = "
        batch           => | pending
        hooks t         => start:t | running
        t exits 1       => | pending
        timer 2s        => start:t | running
        reboot, confirm => | pending
        hooks t         => start:t | running";
    play(json!({"Tasks": [task]}), transcript);
}

#[test]
fn only_a_disconnect_block_stops_tasks_on_a_node_that_is_cut_off() {
    let begin = "batch, link down => start:t | running \n";
    play(json!({"Tasks": [{"Name": "t"}]}), &format!("{begin} pass 999h =>"));
    let transcript = "
        pass 59s, link up =>
        pass 1h           =>
        link down         =>
        timer 1m          => SIGINT:t
        t exits 0         => | failed";
    let group = json!({"Disconnect": {"StopOnClientAfter": 60 * SECOND}, "Tasks": [{"Name": "t"}]});
    play(group, &format!("{begin} {transcript}"));
}

#[test]
fn progress_is_saved_under_the_names_that_version_0_1_used() {
    let group = json!({"Tasks": [{"Name": "t", "Templates": [{}]}]});
    let waiting = json!(play(group.clone(), "begin => | pending"));
    assert_eq!(waiting["tasks"]["t"]["supplies"], "Awaited");
    let running = json!(play(group, "hooks t => start:t | running"));
    assert_eq!(running["tasks"]["t"]["supplies"], "Written");
    assert_eq!(running["health"].get("verdict"), Some(&Value::Null));
}
