//! Answers the calls that servers make on the worker's connection. They check the caller's token.

mod files;
mod stats;
mod tail;

use std::sync::Arc;

use drover_model::AllocId;
use drover_rpc::methods::client::{
    Checks, GetAllocStats, GetChecks, GetHostStats, ListFiles, NodeMeta, ReadMeta, Restart, Signal,
    StatFile, StreamFile, StreamLogs,
};
use drover_rpc::{Body, Call, Empty, Error, Method, Service, StreamCall, StreamFrame, Wire};

use self::stats::Sampler;
use self::tail::Tail;
use crate::alloc::{AllocDir, Allocs, Handle, Selection, Site};
use crate::blocking;
use crate::process::{Stream, parse_signal};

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
                let tasks = if all_tasks { Selection::All } else { selection(task_name) };
                self.alloc(alloc_id)?.restart(tasks).await?;
                Ok(Body::encode(&Empty {}))
            }
            Signal::NAME => {
                let Signal { alloc_id, task, signal } = request.decode()?;
                let name = if signal.is_empty() { "SIGKILL" } else { &signal };
                let signal = parse_signal(name).map_err(Error::invalid)?;
                self.alloc(alloc_id)?.signal(selection(task), signal).await?;
                Ok(Body::encode(&Empty {}))
            }
            GetChecks::NAME => {
                // An allocation with services is refused, so none here has checks.
                self.alloc(request.decode::<GetChecks>()?.alloc_id)?;
                Ok(Body::encode(&Checks::default()))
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
            ReadMeta::NAME => {
                let meta = self.site.node.meta.clone();
                Ok(Body::encode(&NodeMeta {
                    configured: meta.clone(),
                    meta,
                    ..NodeMeta::default()
                }))
            }
            _ => Err(unsupported(&method)),
        }
    }

    /// All of them, because a refusal at this point could not say why.
    fn streams(&self, _method: &str) -> bool {
        true
    }

    async fn stream(&self, StreamCall { method, request, mut wire }: StreamCall) {
        if let Err(error) = self.send(&method, &request, &mut wire).await {
            // If this fails too, the caller has gone.
            let _ = wire.write(&StreamFrame::encode(Err(error))).await;
        }
        wire.close().await;
    }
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
            _ => Err(unsupported(method)),
        }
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

fn selection(task: String) -> Selection {
    if task.is_empty() { Selection::Running } else { Selection::One(task) }
}

fn unsupported(method: &str) -> Error {
    Error::unsupported(format_args!("{method} is not supported by the built-in worker"))
}
