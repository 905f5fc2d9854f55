//! Signals, heard on a thread of their own so that a stuck agent can still be ended.

use std::{io, process, thread};

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};

#[derive(Clone, Copy, Debug)]
pub enum Stop {
    Interrupt,
    Terminate,
}

pub struct Signals {
    /// SIGHUP. Those that arrive during a reload merge into one more.
    pub reload: mpsc::Receiver<()>,
    /// The first SIGINT or SIGTERM. The second ends the process.
    pub stop: oneshot::Receiver<Stop>,
}

pub fn listen() -> io::Result<Signals> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let (mut hangup, mut interrupt, mut terminate) = {
        let _context = runtime.enter();
        let hangup = signal(SignalKind::hangup())?;
        (hangup, signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    let (ask_reload, reload) = mpsc::channel(1);
    let (ask_stop, stop) = oneshot::channel();
    let mut next_stop = async move || loop {
        tokio::select! {
            _ = interrupt.recv() => break Stop::Interrupt,
            _ = terminate.recv() => break Stop::Terminate,
            _ = hangup.recv() => { let _ = ask_reload.try_send(()); }
        }
    };
    thread::Builder::new().name("signals".to_owned()).spawn(move || {
        let _ = ask_stop.send(runtime.block_on(next_stop()));
        runtime.block_on(next_stop());
        tracing::warn!("exiting at once on a second signal");
        process::exit(1);
    })?;
    Ok(Signals { reload, stop })
}
