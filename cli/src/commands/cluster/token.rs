//! `drover cluster token`, and the text of a join token.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result};
use drover_model::{AuthorityId, Id, JoinToken, MachineRole, Span, Timestamp, TokenSecret};
use drover_rpc::methods::cluster::{CreateToken, Invitation};

use crate::api::Api;
use crate::commands::lookup::Kind;
use crate::format::Format;
use crate::table::{Table, date, short};
use crate::terminal::{self, say};

const TOKENS: Kind = Kind {
    noun: "join token",
    list: &["cluster", "tokens"],
    key: "ID",
    label: "Role",
    lister: "cluster token list",
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a token, and print the command that joins with it
    Create {
        /// server or worker
        role: MachineRole,
        /// How long it admits machines [default: 1h for servers, 24h for workers]
        #[arg(long, value_name = "DURATION")]
        ttl: Option<Span>,
    },
    /// List the tokens, without their secrets
    List(Format),
    /// Admit no more machines by a token. Those that have joined stay
    Revoke {
        /// The token's ID, the start of it, or the token itself
        id: String,
    },
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::Create { role, ttl } => {
                anyhow::ensure!(ttl != Some(Span::ZERO), "a join token's TTL is above 0");
                let wanted =
                    serde_json::to_value(CreateToken { role, ttl: ttl.unwrap_or_default() })?;
                let invitation: Invitation = api.at(TOKENS.list).put(Some(&wanted))?.decode()?;
                let JoinToken { id, expiry, .. } = invitation.token;
                terminal::warn(format_args!(
                    "Token {} admits {role}s until {}:",
                    short(id),
                    date(expiry)
                ));
                say!("{}", join_command(&invitation))
            }
            Self::List(format) => format.show(api.at(TOKENS.list).read()?, print),
            Self::Revoke { id } => {
                let id = match id.parse::<TokenText>() {
                    Ok(token) => drover_identity::join_token_id(token.secret).to_string(),
                    // An error must not repeat what may be most of a secret.
                    Err(damaged) if id.starts_with("drover-") => return Err(damaged),
                    Err(_) => TOKENS.id(api, &id)?,
                };
                api.at(&["cluster", "token", &id]).delete()?;
                say!("Join token {} revoked", short(id))
            }
        }
    }
}

fn print(tokens: Vec<JoinToken>) -> Result<()> {
    let mut table = Table::new(["ID", "Role", "Expires", "Expired"]);
    for JoinToken { id, role, expiry } in tokens {
        table.row([&short(id), &role, &date(expiry), &(expiry <= Timestamp::now())]);
    }
    table.print_or("No join tokens")
}

pub fn join_command(invitation: &Invitation) -> String {
    let Invitation { token, secret, authority, address } = invitation;
    let text = TokenText { role: token.role, pin: *authority, secret: *secret };
    format!("drover cluster join {} {text}", super::system::quoted(address))
}

/// `drover-ROLE-PIN-SECRET`
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TokenText {
    pub role: MachineRole,
    pub pin: AuthorityId,
    pub secret: TokenSecret,
}

impl fmt::Display for TokenText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "drover-{}-{:032x}-{:032x}", self.role, self.pin.bits(), self.secret.bits())
    }
}

impl FromStr for TokenText {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bits = |hex: &str| u128::from_str_radix(hex, 16).ok().filter(|_| hex.len() == 32);
        let parse = || {
            let words = Vec::from_iter(text.trim_start_matches('\u{feff}').trim().split('-'));
            let ["drover", role, pin, secret] = words[..] else { return None };
            let (pin, secret) = (Id::from_bits(bits(pin)?), Id::from_bits(bits(secret)?));
            Some(Self { role: role.parse().ok()?, pin, secret })
        };
        parse().context("that is not a whole join token; `drover cluster token create` makes one")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_reads_back_from_a_file_and_a_damaged_one_is_refused() {
        let (pin, secret) = (AuthorityId::from_bits(7), TokenSecret::random());
        let token = TokenText { role: MachineRole::Server, pin, secret };
        let text = token.to_string();
        assert_eq!(format!("\u{feff}{text}\r\n").parse::<TokenText>().unwrap(), token);
        for damaged in ["", &text[..text.len() - 1], &text.replace("server", "root"), &text[1..]] {
            assert!(damaged.parse::<TokenText>().is_err(), "{damaged}");
        }
    }
}
