//! `drover login`

mod callback;

use anyhow::{Context, Result, anyhow, bail};
use drover_model::{AuthMethodType, LOGIN_CALLBACK_PORT, TokenSecret};
use drover_rpc::methods::login::{AuthMethodStub, AuthUrl};
use serde_json::json;

use self::callback::Callback;
use super::acl;
use crate::api::{Api, Reply};
use crate::format::Format;
use crate::{browser, input, terminal};

#[derive(clap::Args)]
pub struct Login {
    /// The auth method, if not the default one
    #[arg(long, value_name = "NAME")]
    method: Option<String>,
    /// For a JWT method: the JWT, or @FILE, or - for the standard input
    #[arg(long, value_name = "JWT")]
    login_token: Option<String>,
    /// For an OIDC method: where the provider sends the browser back to
    #[arg(long, value_name = "HOST:PORT", default_value_t = format!("localhost:{LOGIN_CALLBACK_PORT}"))]
    oidc_callback_addr: String,
    #[command(flatten)]
    format: Format,
}

impl Login {
    pub fn run(self, api: &Api) -> Result<()> {
        let AuthMethodStub { name, kind, .. } = self.find_method(api)?;
        let reply = match (kind.known(), &self.login_token) {
            (Some(AuthMethodType::Oidc), None) => self.through_browser(api, &name)?,
            (Some(AuthMethodType::Oidc), Some(_)) => {
                bail!("{name} is an OIDC method, which takes no -login-token")
            }
            (_, Some(token)) => {
                let token = input::flag_value(token)?;
                let login = json!({ "AuthMethodName": name, "LoginToken": token.trim() });
                api.at(&["acl", "login"]).put(Some(&login))?
            }
            (_, None) => bail!("{name} is a {kind} method, which needs -login-token"),
        };
        self.format.show(reply, acl::print_token)
    }

    fn find_method(&self, api: &Api) -> Result<AuthMethodStub> {
        let methods: Vec<AuthMethodStub> =
            api.at(&["acl", "auth-methods"]).read_retrying()?.decode()?;
        let found = match &self.method {
            Some(name) => (methods.into_iter().find(|it| *it.name == **name))
                .ok_or_else(|| format!("there is no auth method {name:?}")),
            None => (methods.into_iter().find(|it| it.is_default))
                .ok_or_else(|| "no auth method is the default, so name one with -method".into()),
        };
        found.map_err(|why| anyhow!("{why}; `drover acl auth-method list` lists them"))
    }

    fn through_browser(&self, api: &Api, method: &str) -> Result<Reply> {
        let callback = Callback::listen(&self.oidc_callback_addr)?;
        let mut login = json!({
            "AuthMethodName": method,
            "RedirectURI": callback.uri(),
            "ClientNonce": TokenSecret::random(),
        });
        let AuthUrl { url } = api.at(&["acl", "oidc", "auth-url"]).put(Some(&login))?.decode()?;
        let url = browser::parse(&url)?;
        let state = url.query_pairs().find(|(name, _)| name == "state");
        let state = state.context("the provider's address has no state")?.1.into_owned();
        terminal::warn(format_args!("Sign in with your browser, at:\n{url}"));
        browser::open(&url);

        let visit = callback.wait(&state)?;
        let outcome = visit.code().and_then(|code| {
            (login["State"], login["Code"]) = (state.into(), code.into());
            login["Iss"] = visit.parameter("iss").into();
            api.at(&["acl", "oidc", "complete-auth"]).put(Some(&login))
        });
        visit.finish(outcome.is_ok());
        outcome
    }
}
