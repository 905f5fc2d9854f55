//! The port on this machine to which an OIDC provider sends the browser back.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

const PATH: &str = "/oidc/callback";
/// The servers take no login that is older.
const PATIENCE: Duration = Duration::from_mins(10);
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: u64 = 64 << 10;

pub struct Callback {
    listener: TcpListener,
    uri: String,
}

/// A browser that waits for its page.
pub struct Visit {
    stream: TcpStream,
    query: BTreeMap<String, String>,
}

impl Callback {
    pub fn listen(address: &str) -> Result<Self> {
        let listen = || {
            let mut candidates = Vec::from_iter(address.to_socket_addrs()?);
            // Were another address tried, the browser might bring the code to whoever has this one.
            candidates.sort_by_key(SocketAddr::is_ipv6);
            candidates.truncate(1);
            let listener = TcpListener::bind(&candidates[..])?;
            let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
            let uri = format!("http://{host}:{}{PATH}", listener.local_addr()?.port());
            io::Result::Ok(Self { listener, uri })
        };
        listen().with_context(|| {
            format!("cannot listen on {address}; name another address with -oidc-callback-addr")
        })
    }

    pub fn uri(&self) -> &str {
        &self.uri
    }

    /// Any page can send a browser here, so only a visit with this login's `state` counts.
    pub fn wait(self, state: &str) -> Result<Visit> {
        let (sender, visits) = mpsc::channel();
        let state = state.to_owned();
        thread::spawn(move || {
            for stream in self.listener.incoming().map_while(Result::ok) {
                let (sender, state) = (sender.clone(), state.clone());
                // A browser also opens connections on which it sends nothing.
                thread::spawn(move || match Visit::read(stream) {
                    Some(visit) if visit.parameter("state") == state => drop(sender.send(visit)),
                    Some(visit) => {
                        visit.answer("404 Not Found", "This is not the login under way.")
                    }
                    None => {}
                });
            }
        });
        visits.recv_timeout(PATIENCE).map_err(|_| anyhow!("the browser has not come back"))
    }
}

impl Visit {
    fn read(stream: TcpStream) -> Option<Self> {
        stream.set_read_timeout(Some(READ_TIMEOUT)).ok()?;
        let lines = BufReader::new((&stream).take(MAX_HEAD_BYTES)).lines().map_while(Result::ok);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let target = head.first()?.split(' ').nth(1)?;
        let query = target.strip_prefix(PATH).and_then(|it| it.strip_prefix('?'));
        let query = url::form_urlencoded::parse(query.unwrap_or_default().as_bytes());
        Some(Self { query: query.into_owned().collect(), stream })
    }

    /// It is empty if it is not there.
    pub fn parameter(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    pub fn code(&self) -> Result<&str> {
        let [error, why] = ["error", "error_description"].map(|name| self.parameter(name));
        let code = Some(self.parameter("code")).filter(|code| !code.is_empty());
        code.with_context(|| format!("the provider has refused the login: {error} {why}"))
    }

    pub fn finish(self, has_succeeded: bool) {
        if has_succeeded {
            self.answer("200 OK", "You are signed in to Drover, and can close this page.");
        } else {
            self.answer("400 Bad Request", "The login has failed. Your terminal says why.");
        }
    }

    fn answer(mut self, status: &str, text: &str) {
        let length = text.len();
        let response = format!(
            "HTTP/1.1 {status}\r\nContent-Type: text/plain; charset=utf-8\r\n\
             Content-Length: {length}\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n{text}"
        );
        // The login stands even if the browser has gone.
        let _ = self.stream.write_all(response.as_bytes());
    }
}
