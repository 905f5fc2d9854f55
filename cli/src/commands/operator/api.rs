//! `drover operator api`

use std::io::{self, IsTerminal, Read};

use anyhow::{Context, Result, ensure};
use ureq::http::{HeaderName, HeaderValue, Method};

use crate::api::Api;
use crate::table::is_verbose;
use crate::terminal::{self, OutputStream};

#[derive(clap::Args)]
#[command(after_help = "What is piped in is the body. Like curl, it exits with 0 on any answer.")]
pub struct Call {
    /// A path with any query, such as /v1/jobs?prefix=web
    path: String,
    /// The method. It is POST if there is a body, and otherwise GET
    #[arg(short = 'X')]
    method: Option<Method>,
    /// A header to add; repeatable
    #[arg(short = 'H', value_name = "NAME: VALUE", value_parser = header)]
    headers: Vec<(HeaderName, HeaderValue)>,
    /// Keep what matches an expression
    #[arg(long, value_name = "EXPRESSION")]
    filter: Option<String>,
}

fn header(text: &str) -> Result<(HeaderName, HeaderValue)> {
    let (name, value) = text.split_once(':').context("write it as 'NAME: VALUE'")?;
    Ok((name.trim().parse()?, value.trim().parse()?))
}

impl Call {
    pub fn run(self, api: &Api) -> Result<()> {
        // The token goes to the given address and nowhere else.
        ensure!(
            self.path.starts_with('/'),
            "give a path such as /v1/jobs, and the agent's address with -address"
        );
        let mut body = Vec::new();
        if !io::stdin().is_terminal() && self.method != Some(Method::GET) {
            io::stdin().read_to_end(&mut body).context("cannot read the standard input")?;
        }
        let method =
            self.method.unwrap_or(if body.is_empty() { Method::GET } else { Method::POST });
        let with_header = |api: Api, (name, value)| api.with_header(name, value);
        let api = self.headers.into_iter().fold(api.clone(), with_header);
        let request = api.at_encoded(self.path).optional("filter", self.filter);
        let response = match method {
            Method::GET | Method::HEAD | Method::DELETE if body.is_empty() => {
                request.exchange(method, ())
            }
            _ => request.exchange(method, &body[..]),
        }?;
        if is_verbose() || !response.status().is_success() {
            terminal::warn(format_args!("< {}", response.status()));
        }
        for (name, value) in response.headers().iter().filter(|_| is_verbose()) {
            terminal::warn(format_args!("< {name}: {}", String::from_utf8_lossy(value.as_bytes())));
        }
        OutputStream::stdout().copy(response.into_body().into_reader())
    }
}
