//! Requests that follow redirects and outlast a server's passing trouble.

use std::io::{self, Read};
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_rpc::tls::HttpsClient;
use percent_encoding::percent_decode_str;
use ureq::http::{self, StatusCode};
use ureq::{Agent, Body};
use url::{Host, Url};

use crate::bounds::Quota;
use crate::{Deadline, Error};

const MAX_REDIRECTS: usize = 10;
const TRIES: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(if cfg!(test) { 5 } else { 500 });
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a server may send nothing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// The most that is read into memory.
const MAX_DOCUMENT_BYTES: u64 = 8 << 20;

pub type Headers = Vec<(String, String)>;

/// How the server that a request names is checked. Any that it redirects to needs a public CA.
#[derive(Default)]
pub enum Trust {
    #[default]
    System,
    CaDirectory(PathBuf),
    Anyone,
}

#[derive(Default)]
pub struct Client {
    trust: Trust,
    /// For plain HTTP, for the named server, and for others. Loading CAs takes a while.
    agents: [OnceLock<Result<Agent, String>>; 3],
}

pub struct Response {
    /// Of the last request, as it may be shown.
    place: String,
    inner: http::Response<Body>,
}

impl Client {
    pub fn new(trust: Trust) -> Self {
        Self { trust, ..Self::default() }
    }

    /// A redirect to another server is followed without `headers`, which may hold credentials.
    pub fn get(
        &self,
        url: &Url,
        headers: &Headers,
        deadline: &Deadline,
    ) -> Result<Response, Error> {
        let mut at = url.clone();
        for _ in 0..MAX_REDIRECTS {
            let is_named = at.origin() == url.origin() || is_upgrade(url, &at);
            let headers = if is_named { &headers[..] } else { &[] };
            let response = self.send((&at, is_named), headers, None, deadline)?;
            let is_redirect = response.status().is_redirection();
            let Some(location) = response.header("location").filter(|_| is_redirect) else {
                return Ok(response);
            };
            at = at.join(location).map_err(|why| Error::permanent(why).about(&response.place))?;
        }
        Err(Error::permanent(format_args!(
            "{} redirects more than {MAX_REDIRECTS} times",
            shown(url)
        )))
    }

    pub fn post_form(&self, url: &Url, form: &str, deadline: &Deadline) -> Result<Response, Error> {
        let kind = ("Content-Type".to_owned(), "application/x-www-form-urlencoded".to_owned());
        self.send((url, true), &[kind], Some(form), deadline)
    }

    fn send(
        &self,
        (url, is_named): (&Url, bool),
        headers: &[(String, String)],
        body: Option<&str>,
        deadline: &Deadline,
    ) -> Result<Response, Error> {
        deadline.check()?;
        let (place, agent) = (shown(url), self.agent(url, is_named)?);
        let mut request = http::Request::builder().uri(without_user(url).as_str());
        for (name, value) in headers.iter().chain(&user_of(url)) {
            request = request.header(name, value);
        }
        let invalid = |why| Error::permanent(format_args!("cannot ask for {place}: {why}"));
        let sent = match body {
            Some(body) => request.method("POST").body(body).map(|it| run(agent, it, deadline)),
            None => request.body(()).map(|it| run(agent, it, deadline)),
        };
        let inner = sent.map_err(invalid)?.map_err(|why| Error::transient(why).about(&place))?;
        Ok(Response { place, inner })
    }

    fn agent(&self, url: &Url, is_named: bool) -> Result<&Agent, Error> {
        let (slot, trust) = match (url.scheme(), &self.trust) {
            ("http", _) => (0, None),
            ("https", trust) if is_named || matches!(trust, Trust::Anyone) => (1, Some(trust)),
            ("https", _) => (2, Some(&Trust::System)),
            (other, _) => return Err(Error::permanent(format_args!("{other:?} is not HTTP"))),
        };
        self.agents[slot].get_or_init(|| new_agent(trust)).as_ref().map_err(Error::permanent)
    }
}

fn run(
    agent: &Agent,
    request: http::Request<impl ureq::AsSendBody>,
    deadline: &Deadline,
) -> Result<http::Response<Body>, ureq::Error> {
    // Further than this, the time could not be added to the clock.
    let left = deadline.left().min(Duration::from_hours(24 * 365));
    agent.run(agent.configure_request(request).timeout_global(Some(left)).build())
}

fn new_agent(trust: Option<&Trust>) -> Result<Agent, String> {
    let mut config = Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .user_agent(concat!("drover/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_per_read(Some(IDLE_TIMEOUT));
    if let Some(trust) = trust {
        let tls = HttpsClient {
            ca_file: None,
            ca_dir: if let Trust::CaDirectory(path) = trust { Some(path) } else { None },
            cert_and_key: None,
            skip_verify: matches!(trust, Trust::Anyone),
        };
        config = config.tls_config(tls.config().map_err(|why| why.to_string())?);
    }
    Ok(config.build().new_agent())
}

impl Response {
    pub fn status(&self) -> StatusCode {
        self.inner.status()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.inner.headers().get(name)?.to_str().ok()
    }

    /// Fails on any status but success. If the server asks for a pause, that comes first.
    pub fn success(self, deadline: &Deadline) -> Result<Self, Error> {
        let status = self.status();
        let why = format!("{} answered {status}", self.place);
        if status.is_success() {
            return Ok(self);
        }
        if !status.is_server_error() && ![408, 429].contains(&status.as_u16()) {
            return Err(Error::Permanent(why));
        }
        let asked = self.header("retry-after").and_then(|seconds| seconds.parse().ok());
        let pause = Duration::from_secs(asked.unwrap_or_default()).min(LONGEST_PAUSE);
        deadline.sleep(pause).map_err(|error| error.about(&why))?;
        Err(Error::Transient(why))
    }

    pub fn body(self) -> impl Read {
        Download { place: self.place, from: self.inner.into_body().into_reader() }
    }

    pub fn bytes(self, deadline: &Deadline) -> Result<Vec<u8>, Error> {
        let (quota, mut bytes) = (Quota::new(MAX_DOCUMENT_BYTES, "bytes"), Vec::new());
        quota.reader(self.body(), deadline).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

/// Tells a failure of the network from one of the disk that it is copied to.
struct Download<R> {
    place: String,
    from: R,
}

impl<R: Read> Read for Download<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.from.read(buffer).map_err(|why| Error::transient(why).about(&self.place).into())
    }
}

/// Tries again after a transient failure, with longer and longer pauses.
pub fn with_retries<T>(
    deadline: &Deadline,
    mut attempt: impl FnMut() -> Result<T, Error>,
) -> Result<T, Error> {
    for failures in 0..TRIES - 1 {
        match attempt() {
            Err(error) if error.is_transient() => {
                deadline
                    .sleep(FIRST_PAUSE * 2_u32.pow(failures))
                    .map_err(|end| end.about(error))?;
            }
            outcome => return outcome,
        }
    }
    attempt()
}

pub fn basic_auth(user: &str, password: &str) -> (String, String) {
    let credentials = BASE64_STANDARD.encode(format!("{user}:{password}"));
    ("Authorization".to_owned(), format!("Basic {credentials}"))
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(ip)) => IpAddr::from(ip).is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        None => false,
    }
}

/// The URL without what may be secret.
pub fn shown(url: &Url) -> String {
    without_user(url)[..url::Position::AfterPath].to_owned()
}

pub fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn user_of(url: &Url) -> Option<(String, String)> {
    let password = decoded(url.password().unwrap_or_default());
    (!url.username().is_empty()).then(|| basic_auth(&decoded(url.username()), &password))
}

fn without_user(url: &Url) -> Url {
    let mut url = url.clone();
    // They fail only for a URL that can have neither.
    let _ = (url.set_username(""), url.set_password(None));
    url
}

fn is_upgrade(from: &Url, to: &Url) -> bool {
    to.scheme() == "https" && from.host() == to.host() && from.port().or(to.port()).is_none()
}
