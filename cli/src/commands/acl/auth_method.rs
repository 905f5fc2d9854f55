//! `drover acl auth-method`

use anyhow::{Context, Result, bail};
use drover_model::{AuthMethod, AuthMethodType, Span, TokenLocality, is_zero};
use drover_rpc::methods::login::AuthMethodStub;
use serde_json::{Value, json};

use crate::api::Api;
use crate::flags::Toggle;
use crate::format::Format;
use crate::input;
use crate::table::Table;
use crate::terminal::say;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the auth methods
    List(Format),
    /// Show an auth method, without its secrets
    Info {
        /// Its name
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Create an auth method
    Create {
        /// Its name
        #[arg(long)]
        name: String,
        #[command(flatten)]
        fields: Fields,
    },
    /// Change an auth method. A configuration that is given replaces the one that it has
    Update {
        /// Its name
        name: String,
        #[command(flatten)]
        fields: Fields,
    },
    /// Delete an auth method, with its binding rules and its tokens
    Delete {
        /// Its name
        name: String,
    },
}

#[derive(clap::Args)]
pub struct Fields {
    /// OIDC, for people, or JWT, for programs
    #[arg(long = "type", value_name = "TYPE", value_parser = parse_type)]
    kind: Option<AuthMethodType>,
    /// How long its tokens last
    #[arg(long, value_name = "DURATION")]
    max_token_ttl: Option<Span>,
    /// local, or global for tokens that every region knows
    #[arg(long, value_name = "LOCALITY")]
    token_locality: Option<TokenLocality>,
    /// What its tokens are named [default: ${auth_method_type}-${auth_method_name}]
    #[arg(long, value_name = "TEMPLATE")]
    token_name_format: Option<String>,
    /// Use it for a login that names no method
    #[arg(long, toggle())]
    default: Option<bool>,
    /// Its configuration in JSON, or @FILE, or - for the standard input
    #[arg(long, value_name = "JSON")]
    config: Option<String>,
    #[command(flatten)]
    format: Format,
}

fn parse_type(text: &str) -> Result<AuthMethodType, &'static str> {
    text.to_ascii_uppercase().parse().map_err(|_| "it must be OIDC or JWT")
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        let at = |name: &str| api.at(&["acl", "auth-method", name]);
        match self {
            Self::List(format) => format.show(api.at(&["acl", "auth-methods"]).read()?, print_list),
            Self::Info { name, format } => format.show(at(&name).read()?, print),
            Self::Create { name, fields } => {
                let method = fields.request(&name, false)?;
                fields.format.show(api.at(&["acl", "auth-method"]).put(Some(&method))?, print)
            }
            Self::Update { name, fields } => {
                let stored: AuthMethod = at(&name).get()?;
                let method = fields.request(&name, stored.is_default)?;
                fields.format.show(at(&name).put(Some(&method))?, print)
            }
            Self::Delete { name } => {
                at(&name).delete()?;
                say!("The auth method is deleted, with its binding rules and its tokens")
            }
        }
    }
}

impl Fields {
    /// The server keeps what is null.
    fn request(&self, name: &str, is_default: bool) -> Result<Value> {
        Ok(json!({
            "Name": name,
            "Type": self.kind,
            "MaxTokenTTL": self.max_token_ttl,
            "TokenLocality": self.token_locality,
            "TokenNameFormat": self.token_name_format,
            "Default": self.default.unwrap_or(is_default),
            "Config": self.config.as_deref().map(read_config).transpose()?,
        }))
    }
}

fn read_config(flag: &str) -> Result<Value> {
    match serde_json::from_str(&input::flag_value(flag)?).context("-config is not JSON")? {
        config @ Value::Object(_) => Ok(config),
        _ => bail!("-config must be a JSON object"),
    }
}

fn print_list(methods: Vec<AuthMethodStub>) -> Result<()> {
    let mut table = Table::new(["Name", "Type", "Default"]);
    methods.iter().for_each(|it| table.row([&it.name, &it.kind, &it.is_default]));
    table.print_or("No auth methods")
}

fn print(method: AuthMethod) -> Result<()> {
    Table::fields([
        ("Name", &method.name),
        ("Type", &method.kind),
        ("Locality", &method.token_locality),
        ("Max Token TTL", &method.max_token_ttl),
        ("Token Name Format", &method.token_name_format),
        ("Default", &method.is_default),
    ])
    .print()?;
    let config = json!(method.config);
    let settings = config.as_object().into_iter().flatten().filter(|(_, value)| !is_zero(value));
    let shown = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Table::pairs(settings.map(|(name, value)| (name, shown(value)))).print_under("Config")
}
