//! `Cluster.*`, which is Drover's own: how machines join, and keep their certificates fresh.

use drover_model::{
    AuthorityId, CertificateInfo, JoinToken, JoinTokenId, Machine, MachineId, MachineRole, Region,
    SecretText, ServerAddresses, Span, Timestamp, TokenSecret,
};

use super::{messages, methods};
use crate::{Empty, Error};

pub const MAX_NAME_BYTES: usize = 128;
const MAX_ADDRESS_BYTES: usize = 260;
const MAX_HOSTS: usize = 32;
const MAX_REQUEST_BYTES: usize = 8 << 10;

methods! {
    Status "Cluster.GetCA": GetCa => Ca;
    Write "Cluster.RotateCA": RotateCa => Empty;
    Read "Cluster.Status": GetStatus => Status;
    Write "Cluster.CreateToken": CreateToken => Invitation;
    Read "Cluster.ListTokens": ListTokens => Tokens;
    Write "Cluster.RevokeToken": RevokeToken => Empty;
    Write "Cluster.Join": Join => Joined;
    Read "Cluster.CheckIn": CheckIn => Standing;
    Write "Cluster.Sign": Sign => Issued;
    Write "Cluster.Confirm": Confirm => Empty;
    Write "Cluster.RemoveMachine": RemoveMachine => Empty;
}

messages! {
    GetCa {}

    Ca { region: Region, certificate: String }

    /// Starts a change of CA, unless one is under way.
    RotateCa {
        /// Zero leaves it as it is.
        #[serde(rename = "CertificateTTL", with = "drover_model::text_in_json")]
        certificate_ttl: Span,
        /// Ends the trust in the old CA at once.
        force: bool,
    }

    GetStatus {}

    Status {
        authority: AuthorityId,
        expiry: Timestamp,
        #[serde(rename = "CertificateTTL")] certificate_ttl: Span,
        /// Whether the CA before this one is still trusted.
        is_rotating: bool,
        trusted: String,
        machines: Vec<Machine>,
    }

    CreateToken {
        role: MachineRole,
        /// Zero stands for the role's default.
        #[serde(rename = "TTL", with = "drover_model::text_in_json")] ttl: Span,
    }

    /// All that a join command is made of.
    Invitation { token: JoinToken, secret: TokenSecret, authority: AuthorityId, address: String }

    ListTokens {}

    Tokens { tokens: Vec<JoinToken> }

    RevokeToken { #[serde(rename = "ID")] id: JoinTokenId }

    /// What a machine says of itself.
    Applicant {
        role: MachineRole,
        name: String,
        pool: String,
        addresses: Option<ServerAddresses>,
        /// The names and IP addresses that a server's certificate is also for.
        hosts: Vec<String>,
        /// A certificate signing request in PEM. It proves that the caller has the machine's key.
        #[serde(rename = "CSR")] csr: SecretText,
    }

    /// The token is for the role of `machine`. A server may bring a `worker` that runs beside it.
    Join {
        token: TokenSecret,
        machine: Applicant,
        worker: Option<Applicant>,
        /// The same machines under the keys of an earlier join, which the new ones replace.
        former: Vec<Applicant>,
    }

    Joined {
        machine: Admission,
        worker: Option<Admission>,
        /// Only a server is given these two.
        gossip_key: SecretText,
        key_file: SecretText,
    }

    Admission { issued: Issued, standing: Standing }

    CheckIn { machine: Applicant }

    /// What a machine needs to know of the cluster.
    Standing {
        authority: AuthorityId,
        trusted: String,
        servers: Vec<ServerAddresses>,
        /// The token with which a worker registers.
        introduction: SecretText,
        /// The certificate that the servers believe it to use.
        recorded: CertificateInfo,
    }

    Sign { machine: Applicant }

    Issued { chain: String, info: CertificateInfo }

    /// Says that the machine now uses this certificate, and trusts the CA that signed it.
    Confirm { machine: Applicant, certificate: CertificateInfo }

    RemoveMachine { #[serde(rename = "ID")] id: MachineId }
}

impl Applicant {
    /// What passes here is safe to put in a certificate, and in other machines' configuration.
    pub fn validate(&self) -> Result<(), Error> {
        check_name("name", &self.name)?;
        check_name("node pool", &self.pool)?;
        let addresses = self.addresses.iter().flat_map(|it| [&it.http, &it.rpc, &it.gossip]);
        for address in addresses.chain(&self.hosts) {
            check_text("address", address, "-_.:[]", MAX_ADDRESS_BYTES)?;
        }
        let is_server = self.role == MachineRole::Server;
        let problem = if self.csr.0.len() > MAX_REQUEST_BYTES {
            format!("the certificate request is over {MAX_REQUEST_BYTES} bytes")
        } else if self.hosts.len() > MAX_HOSTS {
            format!("a certificate is for up to {MAX_HOSTS} hosts")
        } else if is_server != self.addresses.is_some() || !(is_server || self.hosts.is_empty()) {
            // With a server's address in its certificate, a worker could pose as that server.
            "a server must give its addresses, and a worker may give none".to_owned()
        } else if self.hosts.iter().any(|host| host.to_ascii_lowercase().ends_with(".nomad")) {
            "a host name cannot end in .nomad, since such names grant roles".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::invalid(problem))
    }
}

/// For the name of a machine, a pool, a datacenter or a region.
pub fn check_name(what: &str, name: &str) -> Result<(), Error> {
    check_text(what, name, "-_.", MAX_NAME_BYTES)
}

fn check_text(what: &str, text: &str, marks: &str, most: usize) -> Result<(), Error> {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c));
    if is_plain && (1..=most).contains(&text.len()) {
        return Ok(());
    }
    Err(Error::invalid(format_args!(
        "the {what} {text:?} must have 1 to {most} letters, digits or any of {marks}",
        text = &text[..text.floor_char_boundary(most)]
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_applicant_cannot_claim_a_name_or_a_role_that_is_not_its_own() {
        let worker = Applicant { name: "w1".into(), pool: "default".into(), ..Default::default() };
        let at = || "[::1]:4646".to_owned();
        let addresses = Some(ServerAddresses { http: at(), rpc: at(), gossip: at() });
        let server = Applicant { role: MachineRole::Server, addresses, ..worker.clone() };
        let with =
            |base: &Applicant, host: &str| Applicant { hosts: vec![host.into()], ..base.clone() };
        assert_eq!((worker.validate(), with(&server, "s1.example").validate()), (Ok(()), Ok(())));
        for (applicant, expected) in [
            (with(&worker, "10.0.0.1"), "a worker may give none"),
            (Applicant { role: MachineRole::Worker, ..server.clone() }, "a worker may give none"),
            (Applicant { addresses: None, ..server.clone() }, "must give its addresses"),
            (with(&server, "server.eu.NOMAD"), "grant roles"),
            (with(&server, "*.example"), "letters, digits"),
            (Applicant { name: "a\"\nb".into(), ..worker.clone() }, "letters, digits"),
            (Applicant { name: "é".repeat(99), ..worker.clone() }, "1 to 128"),
        ] {
            let refusal = applicant.validate().unwrap_err().message;
            assert!(refusal.contains(expected), "{refusal}");
        }
    }
}
