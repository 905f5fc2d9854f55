//! Hands a task to its driver.

use std::sync::Arc;

use drover_model::Task;

use crate::assignment::Assignment;
use crate::context::NodeContext;
use crate::driver::{Prepared, StartError, TaskConfig, TaskDriver, TaskHandle};
use crate::network::PortMapping;
use crate::network::dns_stub::DnsStub;
use crate::process::LaunchSpec;
use crate::runtime::blocking;
use crate::{event, hooks};

/// Builds the task's directories, and has its driver prepare it.
pub async fn prepare(
    ctx: &Arc<NodeContext>,
    assignment: &Arc<Assignment>,
    name: &str,
) -> Result<Prepared, StartError> {
    let (ctx, assignment, name) = (ctx.clone(), assignment.clone(), name.to_owned());
    blocking(move || prepare_files(&ctx, &assignment, &name)).await
}

pub async fn start(
    ctx: &NodeContext,
    assignment: &Assignment,
    name: &str,
    launch: LaunchSpec,
) -> Result<Arc<dyn TaskHandle>, StartError> {
    let driver = ctx.drivers.of_started(assignment.task(name));
    let started = driver.start(ctx.store.run_dir(assignment.id, name), launch).await;
    started.map_err(|error| StartError::from_io(error, event::driver_failure))
}

fn prepare_files(
    ctx: &NodeContext,
    assignment: &Assignment,
    name: &str,
) -> Result<Prepared, StartError> {
    let task =
        assignment.task(name).ok_or_else(|| event::setup_failure("the task has left its job"))?;
    ctx.build_directories(assignment)
        .map_err(|it| StartError::from_io(it, event::setup_failure))?;
    join_network(ctx, assignment)?;
    let (driver, config) =
        resolve(ctx, assignment, task).map_err(|it| event::setup_failure(&it))?;
    driver.prepare(config)
}

/// The first task to start, since the allocation began or the machine rebooted, makes the network.
fn join_network(ctx: &NodeContext, assignment: &Assignment) -> Result<(), StartError> {
    let Some(network) = assignment.own_network() else { return Ok(()) };
    let namespace = ctx.store.network(assignment.id);
    if namespace.status().is_some() {
        return Ok(());
    }
    let ports = assignment.allocated_resources.shared.ports.iter().map(PortMapping::from).collect();
    let attachment = ctx.networks.attachment(&network.mode, assignment.id.to_string(), ports);
    let mut attachment = attachment.map_err(|it| event::setup_failure(&it))?;
    let env = ctx.environment(assignment, None, Default::default());
    let own = network.cni.iter().flat_map(|cni| &cni.args);
    attachment.args.extend(own.map(|(key, value)| (key.clone(), env.expand(value))));
    for name in
        ["NOMAD_ALLOC_ID", "NOMAD_GROUP_NAME", "NOMAD_JOB_ID", "NOMAD_NAMESPACE", "NOMAD_REGION"]
    {
        attachment.args.extend(env.lookup(name).map(|value| (name.to_owned(), value)));
    }
    // A plugin would read what follows either as another argument, or fail.
    attachment.args.values_mut().for_each(|value| *value = value.replace([';', '='], "_"));
    namespace
        .ensure(&attachment)
        .map(drop)
        .map_err(|it| StartError::from_io(it, event::setup_failure))
}

/// Describes how to run another command in a running task. It blocks.
pub fn exec(
    ctx: &NodeContext,
    assignment: &Assignment,
    name: &str,
    command_line: &[String],
    on_terminal: bool,
) -> Result<LaunchSpec, String> {
    let task = assignment.task(name).ok_or_else(|| format!("unknown task name {name:?}"))?;
    command_line.first().ok_or("command is not present")?;
    let (driver, config) = resolve(ctx, assignment, task)?;
    driver.exec(config, command_line, on_terminal)
}

fn resolve<'a>(
    ctx: &'a NodeContext,
    assignment: &'a Assignment,
    task: &'a Task,
) -> Result<(&'a dyn TaskDriver, TaskConfig<'a>), String> {
    let driver = ctx.drivers.get(&task.driver).ok_or("the task's driver is unknown")?;
    let namespace = ctx.store.network(assignment.id);
    let network = namespace.status().map(|status| (namespace, status));
    if network.is_none() && assignment.own_network().is_some() {
        return Err("the group's network is down".to_owned());
    }
    let mut env = ctx.environment(assignment, Some(task), hooks::variables(ctx, assignment, task)?);
    if let Some((_, status)) = &network {
        env.set_network(&assignment.allocated_resources.shared.ports, status);
    }
    let config = TaskConfig {
        assignment,
        task,
        node: ctx.node(),
        network,
        dns: ctx.config.containers.dns.then(|| DnsStub {
            domain: ctx.dns_domain.clone(),
            agent: ctx.store.dns_dir(),
            alloc: assignment.id,
            task: task.name.clone(),
            ..DnsStub::default()
        }),
        env,
        dir: ctx.alloc_dir(assignment.id),
        run_dir: ctx.store.run_dir(assignment.id, &task.name),
    };
    Ok((driver, config))
}
