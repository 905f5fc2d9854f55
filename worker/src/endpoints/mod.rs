//! Answers the calls that servers make on the worker's connection. They check the caller's token.

mod authorize;
mod exec;
mod files;
mod stats;
mod tail;

use std::sync::Arc;

use drover_model::{AllocId, TaskStatus};
use drover_rpc::methods::client::{
    ApplyMeta, Checks, Collect, CollectAll, Exec, GetAllocStats, GetChecks, GetHostStats,
    ListFiles, Monitor, ReadMeta, Restart, Signal, StatFile, StreamFile, StreamLogs,
};
use drover_rpc::monitor::Reader;
use drover_rpc::{
    Body, Call, Empty, Error, Method, Options, Service, StreamCall, StreamFrame, Wire,
};
use tokio::io::AsyncWrite;

use self::stats::Sampler;
use self::tail::Tail;
use crate::alloc::{Allocs, Handle, launch};
use crate::alloc_dir::AllocDir;
use crate::blocking;
use crate::context::Site;
use crate::process::{Launch, Stream, parse_signal};
use crate::state::Selection;

pub struct Answerer {
    site: Arc<Site>,
    allocs: Arc<Allocs>,
    sampler: Arc<Sampler>,
}

impl Service for Answerer {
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
                let tasks = if all_tasks { Selection::All } else { Selection::named(task_name) };
                self.alloc(alloc_id)?.restart(tasks).await?;
                Ok(Body::encode(&Empty {}))
            }
            Signal::NAME => {
                let Signal { alloc_id, task, signal } = request.decode()?;
                let name = if signal.is_empty() { "SIGKILL" } else { &signal };
                let signal = parse_signal(name).map_err(Error::invalid)?;
                self.alloc(alloc_id)?.signal(Selection::named(task), signal).await?;
                Ok(Body::encode(&Empty {}))
            }
            GetChecks::NAME => {
                let results = self.alloc(request.decode::<GetChecks>()?.alloc_id)?.checks();
                Ok(Body::encode(&Checks { results }))
            }
            Collect::NAME => {
                self.allocs.collect(&self.alloc(request.decode::<Collect>()?.alloc_id)?).await?;
                Ok(Body::encode(&Empty {}))
            }
            CollectAll::NAME => {
                self.allocs.collect_all().await;
                Ok(Body::encode(&Empty {}))
            }
            GetAllocStats::NAME => {
                let GetAllocStats { alloc_id, task } = request.decode()?;
                let states = self.alloc(alloc_id)?.report().task_states;
                let tasks = states.keys().filter(|name| task.is_empty() || **name == task);
                let tasks = tasks.cloned().collect();
                let (site, sampler) = (self.site.clone(), self.sampler.clone());
                let measured =
                    blocking(move || stats::of_tasks(&site, &sampler, alloc_id, tasks)).await;
                Ok(Body::encode(&measured.map_err(Error::failed)?))
            }
            GetHostStats::NAME => {
                let site = self.site.clone();
                Ok(Body::encode(
                    &blocking(move || stats::of_host(&site)).await.map_err(Error::failed)?,
                ))
            }
            ReadMeta::NAME => Ok(Body::encode(&self.site.meta())),
            ApplyMeta::NAME => {
                // Here a nil means something: it removes its key.
                let (ApplyMeta { meta }, site) = (request.decode_exact()?, self.site.clone());
                blocking(move || site.change_meta(meta)).await?;
                Ok(Body::encode(&self.site.meta()))
            }
            _ => Err(unsupported(&method)),
        }
    }

    /// All of them, because a refusal at this point could not say why.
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
                &self.guest(&args, options.auth_token).await?,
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

impl Answerer {
    pub fn new(site: Arc<Site>, allocs: Arc<Allocs>) -> Self {
        Self { site, allocs, sampler: Arc::default() }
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

    async fn guest(&self, args: &Exec, token: String) -> Result<Launch, Error> {
        let (handle, task) = (self.alloc(args.alloc_id)?, args.task.clone());
        authorize::exec(&self.site, token, &handle.assignment().namespace).await?;
        if handle.report().task_states.get(&task).is_some_and(|it| it.state != TaskStatus::Running)
        {
            return Err(Error::not_found(format_args!("task {task:?} is not running.")));
        }
        let (site, assignment) = (self.site.clone(), handle.assignment());
        let line = exec::command_line(&assignment, args)?;
        tracing::info!(alloc_id = %args.alloc_id, task, command = line.first(), "running a command");
        let launch = blocking(move || launch::of_guest(&site, &assignment, &task, &line)).await;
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

    fn alloc(&self, id: AllocId) -> Result<Handle, Error> {
        self.allocs
            .get(id)
            .ok_or_else(|| Error::not_found(format_args!("Unknown allocation \"{id}\"")))
    }

    fn dir(&self, id: AllocId) -> Result<AllocDir, Error> {
        self.alloc(id).map(|_| self.site.alloc_dir(id))
    }
}

fn unsupported(method: &str) -> Error {
    Error::unsupported(format_args!("{method} is not supported by the built-in worker"))
}
