//! `drover acl token`

use std::path::PathBuf;

use anyhow::Result;
use drover_model::{RoleLink, Span, Time, Timestamp, TokenType};
use serde::Deserialize;
use serde_json::{Value, json};

use super::role::ROLES;
use crate::api::Api;
use crate::commands::lookup::Kind;
use crate::format::Format;
use crate::input;
use crate::table::{Table, date_if_set, joined};
use crate::terminal::say;

const TOKENS: Kind = Kind {
    noun: "token",
    list: &["acl", "tokens"],
    key: "AccessorID",
    label: "Name",
    lister: "acl token list",
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the tokens, without their secrets
    List(Format),
    /// Show the token in use
    #[command(name = "self")]
    Own(Format),
    /// Show a token
    Info {
        #[command(flatten)]
        which: Selector,
        #[command(flatten)]
        format: Format,
    },
    /// Create a token
    Create {
        #[command(flatten)]
        fields: Fields,
        /// Make it known in every region
        #[arg(long)]
        global: bool,
        /// How long it lasts, if not for ever
        #[arg(long, value_name = "DURATION")]
        ttl: Option<Span>,
        /// Its accessor ID, a UUID, for a client token that is brought from elsewhere
        #[arg(long, value_name = "ID", requires = "secret_file")]
        accessor: Option<String>,
        /// With -accessor, a file that holds its secret, or - for the standard input
        #[arg(requires = "accessor")]
        secret_file: Option<PathBuf>,
    },
    /// Change a token. Policies or roles that are given replace those that it has
    Update {
        #[command(flatten)]
        which: Selector,
        #[command(flatten)]
        fields: Fields,
    },
    /// Delete a token
    Delete(Selector),
}

#[derive(clap::Args)]
pub struct Selector {
    /// The token's accessor ID, or the start of it
    accessor: String,
}

#[derive(clap::Args)]
pub struct Fields {
    /// Whose it is, or what for
    #[arg(long)]
    name: Option<String>,
    /// client, the default, has what its policies and roles allow. management may do anything
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<TokenType>,
    /// A policy that it has; repeatable
    #[arg(long, value_name = "NAME")]
    policy: Vec<String>,
    /// A role that it has; repeatable
    #[arg(long, value_name = "NAME")]
    role_name: Vec<String>,
    /// The same, by ID
    #[arg(long, value_name = "ID")]
    role_id: Vec<String>,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        let at = |which: Selector| {
            anyhow::Ok(api.at(&["acl", "token", &TOKENS.id(api, &which.accessor)?]))
        };
        match self {
            Self::List(format) => format.show(api.at(TOKENS.list).read()?, print_list),
            Self::Own(format) => format.show(api.at(&["acl", "token", "self"]).read()?, print),
            Self::Info { which, format } => format.show(at(which)?.read()?, print),
            Self::Create { fields, global, ttl, accessor, secret_file } => {
                let blank = json!({
                    "Type": "client", "Global": global, "ExpirationTTL": ttl,
                    "AccessorID": accessor,
                    "SecretID": secret_file.as_deref().map(input::secret).transpose()?,
                });
                let token = fields.set_on(api, blank)?;
                fields.format.show(api.at(&["acl", "token"]).put(Some(&token))?, print)
            }
            Self::Update { which, fields } => {
                let request = at(which)?;
                let token = fields.set_on(api, request.clone().read()?.json)?;
                fields.format.show(request.put(Some(&token))?, print)
            }
            Self::Delete(which) => {
                at(which)?.delete()?;
                say!("The token is deleted")
            }
        }
    }
}

impl Fields {
    fn set_on(&self, api: &Api, mut token: Value) -> Result<Value> {
        let by_id = self.role_id.iter().map(|id| Ok(json!({ "ID": ROLES.id(api, id)? })));
        let by_name = self.role_name.iter().map(|name| Ok(json!({ "Name": name })));
        let roles: Vec<_> = by_id.chain(by_name).collect::<Result<_>>()?;
        let replaces_all = self.kind == Some(TokenType::Management);
        for (field, value, is_given) in [
            ("Name", json!(self.name), self.name.is_some()),
            ("Type", json!(self.kind), self.kind.is_some()),
            ("Policies", json!(self.policy), replaces_all || !self.policy.is_empty()),
            ("Roles", json!(roles), replaces_all || !roles.is_empty()),
        ] {
            if is_given {
                token[field] = value;
            }
        }
        Ok(token)
    }
}

/// Unlike a stored token, the anonymous one has no UUID for an accessor.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Token {
    #[serde(rename = "AccessorID")]
    accessor: String,
    #[serde(rename = "SecretID")]
    secret: String,
    name: String,
    #[serde(rename = "Type")]
    kind: TokenType,
    global: bool,
    policies: Vec<String>,
    roles: Vec<RoleLink>,
    create_time: Time,
    expiration_time: Time,
}

fn print_list(tokens: Vec<Token>) -> Result<()> {
    let now = Timestamp::now();
    let mut table = Table::new(["Name", "Type", "Global", "Accessor ID", "Expired"]);
    for token in tokens {
        let expired = token.expiration_time.get().is_some_and(|at| at <= now);
        table.row([&token.name, &token.kind, &token.global, &token.accessor, &expired]);
    }
    table.print_or("No tokens")
}

pub fn print(token: Token) -> Result<()> {
    Table::fields([
        ("Accessor ID", &token.accessor),
        ("Secret ID", &token.secret),
        ("Name", &token.name),
        ("Type", &token.kind),
        ("Global", &token.global),
        ("Create Time", &date_if_set(token.create_time)),
        ("Expiry Time", &date_if_set(token.expiration_time)),
        ("Policies", &joined(&token.policies)),
        ("Roles", &joined(token.roles.iter().map(|role| &role.name))),
    ])
    .print()
}
