//! The flags that reads share: what form the answer takes, and which part of a list it is.

use anyhow::{Context, Result, anyhow};
use drover_template::{Error, Template};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::api::{Reply, Request};
use crate::terminal;

#[derive(clap::Args, Default)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Print through a Go template, which is given the JSON
    #[arg(short = 't', conflicts_with = "json")]
    pub template: Option<String>,
}

impl Format {
    /// Whether a program is to read the output.
    pub fn wants_data(&self) -> bool {
        self.json || self.template.is_some()
    }

    /// Prints data for a program.
    pub fn print(&self, data: &impl Serialize) -> Result<()> {
        let Some(template) = &self.template else { return terminal::json(data) };
        let data = serde_json::to_value(data)?;
        let text = Template::parse(template, "", "").and_then(|template| template.apply(data));
        let text = text.map_err(|error| match error {
            Error::UnknownFunction { name, .. } => anyhow!("there is no function {name:?}"),
            other => other.into(),
        });
        terminal::data(text.context("cannot use the template; -json shows its data")? + "\n")
    }

    /// Prints an answer as it is for a program, or has `plain` print it for a person.
    pub fn show<T: DeserializeOwned>(
        &self,
        mut reply: Reply,
        plain: impl FnOnce(T) -> Result<()>,
    ) -> Result<()> {
        let next_page = reply.next_page.take();
        if self.wants_data() { self.print(&reply.json) } else { plain(reply.decode()?) }?;
        if let Some(token) = next_page {
            terminal::warn(format_args!("There is more. For it, add: -page-token '{token}'"));
        }
        Ok(())
    }
}

#[derive(clap::Args, Default)]
pub struct Page {
    /// Keep what matches an expression, such as 'Status == "running"'
    #[arg(long, value_name = "EXPRESSION")]
    filter: Option<String>,
    /// List this many at most
    #[arg(long, value_name = "N")]
    per_page: Option<u32>,
    /// Go on where an earlier page ended
    #[arg(long, value_name = "TOKEN")]
    page_token: Option<String>,
}

impl Page {
    pub fn read(&self, list: Request) -> Result<Reply> {
        list.optional("filter", self.filter.as_ref())
            .optional("per_page", self.per_page)
            .optional("next_token", self.page_token.as_ref())
            .read()
    }
}

// The flags of a command that does nothing but list.
#[derive(clap::Args, Default)]
pub struct Listing {
    #[command(flatten)]
    pub page: Page,
    #[command(flatten)]
    pub format: Format,
}

impl Listing {
    pub fn show<T: DeserializeOwned>(
        &self,
        list: Request,
        plain: impl FnOnce(T) -> Result<()>,
    ) -> Result<()> {
        self.format.show(self.page.read(list)?, plain)
    }
}
