//! Answers the calls that servers make on the worker's connection. They check the caller's token.

mod authorize;
mod disk_port;
mod disk_server;
mod dns;
mod exec;
mod files;
mod metrics;
mod stats;
mod tail;

use std::sync::Arc;

use drover_model::{AllocId, TaskStatus};
use drover_rpc::methods::client::{
    ApplyMeta, Checks, Collect, CollectAll, Exec, GetAllocStats, GetChecks, GetHostStats,
    ListFiles, Monitor, ReadMeta, Restart, Signal, StatFile, StreamFile, StreamLogs,
};
use drover_rpc::methods::host_volume::on_node;
use drover_rpc::monitor::Reader;
use drover_rpc::{
    Body, Call, Empty, Error, Method, Options, Service, StreamCall, StreamFrame, Wire,
};
use tokio::io::AsyncWrite;

pub use self::disk_server::{DiskServer, Transfers};
pub use self::dns::DnsServer;
use self::tail::Tail;
use crate::alloc::{AllocHandle, Allocs, gc, launch};
use crate::alloc_dir::AllocDir;
use crate::context::NodeContext;
use crate::process::{LaunchSpec, Stream, parse_signal};
use crate::runtime::blocking;
use crate::state::TaskSelector;

pub struct Endpoints {
    ctx: Arc<NodeContext>,
    allocs: Arc<Allocs>,
}

impl Service for Endpoints {
    async fn call(&self, Call { method, request, .. }: Call) -> Result<Body, Error> {
        match method.as_str() {
            ListFiles::NAME => {
                let ListFiles { alloc_id, path } = request.decode()?;
                let dir = self.dir(alloc_id)?;
                Ok(Body::encode(&blocking(move || files::list(&dir, &path)).await?))
            }
            StatFile::NAME => {
                let StatFile { alloc_id, path } = request.decode()?;
                let dir = self.dir(alloc_id)?;
                Ok(Body::encode(&blocking(move || files::stat(&dir, &path)).await?))
            }
            Restart::NAME => {
                let Restart { alloc_id, task_name, all_tasks } = request.decode()?;
                let tasks =
                    if all_tasks { TaskSelector::All } else { TaskSelector::from_name(task_name) };
                self.alloc(alloc_id)?.restart(tasks).await?;
                Ok(Body::encode(&Empty {}))
            }
            Signal::NAME => {
                let Signal { alloc_id, task, signal } = request.decode()?;
                let name = if signal.is_empty() { "SIGKILL" } else { &signal };
                let signal = parse_signal(name).map_err(Error::invalid)?;
                self.alloc(alloc_id)?.signal(TaskSelector::from_name(task), signal).await?;
                Ok(Body::encode(&Empty {}))
            }
            GetChecks::NAME => {
                let results = self.alloc(request.decode::<GetChecks>()?.alloc_id)?.checks();
                Ok(Body::encode(&Checks { results }))
            }
            Collect::NAME => {
                gc::collect(&self.alloc(request.decode::<Collect>()?.alloc_id)?).await?;
                Ok(Body::encode(&Empty {}))
            }
            CollectAll::NAME => {
                gc::collect_all(&self.allocs).await;
                Ok(Body::encode(&Empty {}))
            }
            GetAllocStats::NAME => {
                let GetAllocStats { alloc_id, task } = request.decode()?;
                let (ctx, assignment) = (self.ctx.clone(), self.alloc(alloc_id)?.assignment());
                let measured = blocking(move || stats::of_tasks(&ctx, &assignment, &task)).await;
                Ok(Body::encode(&measured.map_err(Error::failed)?))
            }
            GetHostStats::NAME => {
                let ctx = self.ctx.clone();
                Ok(Body::encode(
                    &blocking(move || stats::of_host(&ctx)).await.map_err(Error::failed)?,
                ))
            }
            ReadMeta::NAME => Ok(Body::encode(&self.ctx.meta())),
            ApplyMeta::NAME => {
                // Here a nil means something: it removes its key.
                let (ApplyMeta { meta }, ctx) = (request.decode_exact()?, self.ctx.clone());
                blocking(move || ctx.change_meta(meta)).await?;
                Ok(Body::encode(&self.ctx.meta()))
            }
            on_node::Create::NAME => {
                let (on_node::Create { volume }, ctx) = (request.decode()?, self.ctx.clone());
                let host_path = blocking(move || ctx.volumes.create(&volume, &ctx.node)).await?;
                Ok(Body::encode(&on_node::Created { host_path, capacity_bytes: 0 }))
            }
            on_node::Register::NAME => {
                let (on_node::Register { volume }, ctx) = (request.decode()?, self.ctx.clone());
                blocking(move || ctx.volumes.register(&volume, &ctx.node)).await?;
                Ok(Body::encode(&Empty {}))
            }
            on_node::Delete::NAME => {
                let (on_node::Delete { volume }, ctx) = (request.decode()?, self.ctx.clone());
                blocking(move || ctx.volumes.delete(&volume, &ctx.node)).await?;
                Ok(Body::encode(&Empty {}))
            }
            _ => Err(unsupported(&method)),
        }
    }

    /// Accepts every method, because only an accepted stream can carry the reason for a refusal.
    fn streams(&self, _method: &str) -> bool {
        true
    }

    async fn stream(&self, StreamCall { method, request, mut wire }: StreamCall) {
        if method != Exec::NAME {
            let sent = self.send(&method, &request, &mut wire).await;
            return finish(wire, sent).await;
        }
        let (mut from_caller, mut to_caller) = wire.split();
        let ran = async {
            let (args, options): (Exec, Options) = (request.decode()?, request.decode()?);
            exec::run(
                &self.prepare_exec(&args, options.auth_token).await?,
                args.tty,
                &mut from_caller,
                &mut to_caller,
            )
            .await
        };
        let ran = ran.await;
        finish(to_caller, ran).await;
    }
}

async fn finish(mut wire: Wire<impl AsyncWrite + Unpin>, result: Result<(), Error>) {
    if let Err(error) = result {
        // If this fails too, the caller has gone.
        let _ = wire.write(&StreamFrame::encode(Err(error))).await;
    }
    wire.close().await;
}

impl Endpoints {
    pub fn new(ctx: Arc<NodeContext>, allocs: Arc<Allocs>) -> Self {
        Self { ctx, allocs }
    }

    async fn send(&self, method: &str, request: &Body, wire: &mut Wire) -> Result<(), Error> {
        match method {
            StreamFile::NAME => {
                let args: StreamFile = request.decode()?;
                let (dir, follow, plain) = (self.dir(args.alloc_id)?, args.follow, args.plain_text);
                blocking(move || Tail::of_file(dir, &args)).await?.send(wire, follow, plain).await
            }
            StreamLogs::NAME => {
                let args: StreamLogs = request.decode()?;
                let stream = self.log_stream(&args)?;
                let (dir, follow, plain) = (self.dir(args.alloc_id)?, args.follow, args.plain_text);
                let tail = blocking(move || Tail::of_log(dir, stream, &args)).await?;
                tail.send(wire, follow, plain).await
            }
            Monitor::NAME => Reader::new(request.decode()?)?.send(wire).await,
            _ => Err(unsupported(method)),
        }
    }

    async fn prepare_exec(&self, args: &Exec, token: String) -> Result<LaunchSpec, Error> {
        let (handle, task) = (self.alloc(args.alloc_id)?, args.task.clone());
        authorize::exec(&self.ctx, token, &handle.assignment(), &task).await?;
        if handle.report().task_states.get(&task).is_some_and(|it| it.state != TaskStatus::Running)
        {
            return Err(Error::not_found(format_args!("task {task:?} is not running.")));
        }
        let (ctx, assignment) = (self.ctx.clone(), handle.assignment());
        let line = exec::command_line(&assignment, args)?;
        tracing::info!(alloc_id = %args.alloc_id, task, command = line.first(), "running a command");
        let tty = args.tty;
        let launch = blocking(move || launch::exec(&ctx, &assignment, &task, &line, tty)).await;
        launch.map_err(Error::invalid)
    }

    fn log_stream(&self, args: &StreamLogs) -> Result<Stream, Error> {
        let (states, task) = (self.alloc(args.alloc_id)?.report().task_states, &args.task);
        let unknown = || Error::invalid(format_args!("unknown task name {task:?}"));
        if states.get(task).ok_or_else(unknown)?.started_at.get().is_none() {
            return Err(Error::not_found(format_args!(
                "task {task:?} not started yet. No logs available"
            )));
        }
        match args.log_type.as_str() {
            "stdout" => Ok(Stream::Stdout),
            "stderr" => Ok(Stream::Stderr),
            _ => Err(Error::invalid("must provide log type (stdout/stderr)")),
        }
    }

    fn alloc(&self, id: AllocId) -> Result<AllocHandle, Error> {
        self.allocs
            .get(id)
            .ok_or_else(|| Error::not_found(format_args!("Unknown allocation \"{id}\"")))
    }

    fn dir(&self, id: AllocId) -> Result<AllocDir, Error> {
        self.alloc(id).map(|_| self.ctx.alloc_dir(id))
    }
}

fn unsupported(method: &str) -> Error {
    Error::unsupported(format_args!("{method} is not supported by the built-in worker"))
}
