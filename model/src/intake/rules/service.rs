//! Rules for services and their checks.

use std::collections::BTreeSet;

use super::{Report, identity, network, repeats, require};
use crate::intake::defaults::NAME_VARIABLES;
use crate::{Job, STOP_DELAY_META, Service, ServiceCheck, ServiceProvider, Span, TaskGroup};

const MIN_CHECK_SPAN: Span = Span::secs(1);

/// What a service may refer to.
struct Scope<'a> {
    ports: &'a BTreeSet<&'a str>,
    tasks: &'a BTreeSet<&'a str>,
    in_task: bool,
}

/// Checks the services of a group and of its tasks.
pub fn check(group: &TaskGroup, report: &mut Report) {
    let ports: &BTreeSet<_> = &network::labels(&group.networks).collect();
    let tasks = &group.tasks.iter().map(|task| task.name.as_str()).collect();
    check_all(&group.services, &Scope { ports, tasks, in_task: false }, report);
    for task in &group.tasks {
        let ports = &(task.resources.networks.iter().flat_map(|network| network.ports()))
            .map(|port| port.label.as_str())
            .chain(ports.iter().copied())
            .collect();
        report.within(format_args!("Task {}", task.name), |report| {
            check_all(&task.services, &Scope { ports, tasks, in_task: true }, report);
        });
    }

    let providers: BTreeSet<_> = group.all_services().map(|service| service.provider).collect();
    require!(
        report,
        providers.len() <= 1,
        "Multiple service providers used: task group services must use the same provider"
    );
}

pub fn check_health_meta(job: &Job, group: &TaskGroup, report: &mut Report) {
    if let Err(problem) = job.stop_delay(group) {
        report.problem(problem);
    }
    if let Some(problem) = group.all_services().find_map(|it| job.health_policy(group, it).err()) {
        report.problem(problem);
    }
    require!(
        report,
        group.all_services().all(|service| !service.meta.contains_key(STOP_DELAY_META)),
        "{STOP_DELAY_META} belongs in the meta of a group or a job, and not of a service"
    );
}

fn check_all(services: &[Service], scope: &Scope, report: &mut Report) {
    let keys = services.iter().map(|one| (&one.name, &one.port_label, &one.task_name));
    for ((name, ..), ..) in repeats(keys) {
        report.problem(format_args!("Services are not unique: service {name:?} is duplicate"));
    }
    for service in services {
        report.within(format_args!("Service {}", service.name), |report| {
            check_service(service, scope, report);
            report.numbered("Check", &service.checks, |check, report| {
                check_probe(check, service, scope, report);
                check_reaction(check, service.provider, report);
            });
        });
    }
}

fn check_service(service: &Service, scope: &Scope, report: &mut Report) {
    let name = &service.name;
    require!(
        report,
        is_service_name(name),
        "Service name must be valid per RFC 1123 and can contain only alphanumeric characters or \
         dashes and must be no longer than 63 characters: {name:?}"
    );
    let mode = &service.address_mode;
    require!(
        report,
        mode == "auto" || service.address.is_empty(),
        "Service address_mode must be \"auto\" if address is set"
    );
    check_address(mode, &service.port_label, scope, report);
    check_on_update(&service.on_update, report);
    if let Some(identity) = &service.identity {
        report.within("Identity", |report| identity::check_named(identity, report));
    }
}

/// A variable that the client fills in counts as one letter.
fn is_service_name(name: &str) -> bool {
    let mut plain = String::new();
    let mut rest = name;
    while let Some((before, variable)) = rest.split_once("${") {
        let Some((_, after)) = variable.split_once('}') else { return false };
        plain.extend([before, "x"]);
        rest = after;
    }
    network::is_dns_label(&(plain + rest))
        && !NAME_VARIABLES.iter().any(|variable| name.contains(variable))
}

fn check_address(mode: &str, port: &str, scope: &Scope, report: &mut Report) {
    match mode {
        "" | "auto" | "host" => {}
        "driver" => require!(
            report,
            scope.in_task,
            "cannot use address_mode={mode:?}, only services defined in a \"task\" block can"
        ),
        "alloc" | "alloc_ipv6" => require!(
            report,
            !scope.in_task,
            "cannot use address_mode={mode:?}, only services defined in a \"group\" block can"
        ),
        _ => report.problem(format_args!(
            "address_mode must be \"auto\", \"host\", \"driver\" or \"alloc\"; not {mode:?}"
        )),
    }
    // Nomad leaves a group's labels to the client, which may build them from variables.
    let literal = mode == "driver" && port.parse::<u16>().is_ok();
    require!(
        report,
        !scope.in_task || port.is_empty() || literal || scope.ports.contains(port),
        "port label {port:?} does not exist"
    );
}

fn check_on_update(choice: &str, report: &mut Report) {
    require!(
        report,
        matches!(choice, "require_healthy" | "ignore_warnings" | "ignore"),
        "on_update must be \"require_healthy\", \"ignore_warnings\", or \"ignore\"; not {choice:?}"
    );
}

/// Checks what a check probes, and how often.
fn check_probe(check: &ServiceCheck, service: &Service, scope: &Scope, report: &mut Report) {
    let kind = check.kind.to_ascii_lowercase();
    let kinds: &[&str] = match service.provider {
        ServiceProvider::Consul => &["grpc", "tcp", "http", "script"],
        ServiceProvider::Nomad => &["tcp", "http"],
    };
    require!(
        report,
        kinds.contains(&kind.as_str()),
        "invalid check type ({kind:?}), must be one of {}",
        kinds.join(", ")
    );

    let task = &*check.task_name;
    require!(
        report,
        task.is_empty() || scope.tasks.contains(task),
        "refers to non-existent task {task}"
    );
    if kind == "script" {
        require!(report, !check.command.is_empty(), "script type must have a valid script path");
        require!(report, !task.is_empty(), "script check must specify task parameter");
    } else {
        require!(
            report,
            !check.port_label.is_empty() || !service.port_label.is_empty(),
            "check requires a port but neither check nor service {:?} have a port",
            service.name
        );
    }
    if kind == "http" {
        let path = &check.path;
        let absolute = path.split_once("://").is_some_and(|(start, _)| !start.contains(['/', '?']));
        require!(report, !path.is_empty(), "http type must have http path");
        require!(report, !absolute, "http type must have relative http path");
    }

    let mode = &check.address_mode;
    require!(
        report,
        mode != "auto",
        "invalid address_mode \"auto\" - auto only valid for services"
    );
    check_address(mode, &check.port_label, scope, report);
    for (span, word) in [(check.interval, "interval"), (check.timeout, "timeout")] {
        require!(
            report,
            span >= MIN_CHECK_SPAN,
            "{word} ({span}) cannot be lower than {MIN_CHECK_SPAN}"
        );
    }
}

/// Checks what follows from a check's results.
fn check_reaction(check: &ServiceCheck, provider: ServiceProvider, report: &mut Report) {
    let (status, on_update) = (&*check.initial_status, &*check.on_update);
    require!(
        report,
        matches!(status, "" | "passing" | "warning" | "critical"),
        "invalid initial check state ({status}), must be one of \"passing\", \"warning\", \
         \"critical\" or empty"
    );
    check_on_update(on_update, report);
    let restart = check.check_restart.as_ref();
    if let Some(restart) = restart {
        let (limit, grace) = (restart.limit, restart.grace.unwrap_or_default());
        require!(report, limit >= 0, "limit must be greater than or equal to 0 but found {limit}");
        require!(
            report,
            grace >= Span::ZERO,
            "grace period must be greater than or equal to 0 but found {grace}"
        );
        require!(
            report,
            on_update != "ignore",
            "on_update value \"ignore\" is not compatible with check_restart"
        );
    }
    if provider == ServiceProvider::Nomad {
        for (setting, used) in [
            ("success_before_passing", check.success_before_passing != 0),
            ("failures_before_critical", check.failures_before_critical != 0),
            ("failures_before_warning", check.failures_before_warning != 0),
            ("on_update = \"ignore_warnings\"", on_update == "ignore_warnings"),
            ("ignore_warnings", restart.is_some_and(|restart| restart.ignore_warnings)),
        ] {
            require!(report, !used, "{setting} may only be set for Consul service checks");
        }
    }
}
