//! `drover ui`

use anyhow::{Result, anyhow};
use drover_rpc::methods::login::CreatedOneTimeToken;

use super::search;
use crate::api::Api;
use crate::browser;
use crate::terminal::say;

/// The page's section for each kind that the API names.
const SECTIONS: [(&str, &str); 4] =
    [("jobs", "jobs"), ("allocs", "allocations"), ("nodes", "clients"), ("evals", "evaluations")];

#[derive(clap::Args)]
pub struct Ui {
    /// A job, an allocation, a node or an evaluation to show: its ID, or the start of it
    id: Option<String>,
    /// Hand your token to the page, through a link that works once
    #[arg(long)]
    authenticate: bool,
    /// Print the address, and open no browser
    #[arg(long)]
    show_url: bool,
}

impl Ui {
    pub fn run(self, api: &Api) -> Result<()> {
        let mut url = browser::parse(api.address())?;
        let found = self.id.map(|prefix| search::find(api, &prefix, SECTIONS)).transpose()?;
        url.path_segments_mut()
            .map_err(|()| anyhow!("{} can have no path", api.address()))?
            .pop_if_empty()
            .push("ui")
            .extend(found.iter().flat_map(|(id, section)| [*section, id.as_str()]));
        let mut query = Vec::from_iter(api.scope().map(|(name, value)| (name, value.to_owned())));
        if self.authenticate {
            let made: CreatedOneTimeToken =
                api.at(&["acl", "token", "onetime"]).put(None)?.decode()?;
            query.push(("ott", made.one_time_token.secret.to_string()));
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        if !self.show_url {
            browser::open(&url);
        }
        say!("{url}")
    }
}
