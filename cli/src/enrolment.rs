//! A machine that has joined a cluster: what it keeps in `DATA_DIR/cluster`, and how it renews that.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, anyhow, bail, ensure};
use drover_config::AgentConfig;
use drover_model::{CertificateInfo, Region, SecretText, ServerAddresses, Timestamp};
use drover_rpc::methods::cluster::{
    Admission, Applicant, CheckIn, Confirm, Issued, Sign, Standing,
};
use rand::seq::SliceRandom;
use rcgen::{CertificateParams, KeyPair};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use ureq::http::StatusCode;

use crate::api::{Api, Failure, Target, has_status};
use crate::output::{self, PRIVATE, PUBLIC};

pub const CA_FILE: &str = "cluster/ca.pem";
pub const CERT_FILE: &str = "cluster/cert.pem";
const RECORD_FILE: &str = "cluster/machine.json";
/// Where the built-in worker and a stock client both look for it.
const INTRODUCTION_FILE: &str = "client/intro_token.jwt";
/// These two are in the directory of the configuration, so that a copy of the data lacks the key.
pub const KEY_FILE: &str = "machine-key.pem";
const SERVERS_FILE: &str = "servers.hcl";

/// A certificate is renewed with this share of its life left.
const RENEW_AT_PERCENT: i64 = 50;
/// Longer than a server holds a call for want of a leader.
const CALL_TIMEOUT: Duration = Duration::from_secs(15);

/// Has the agent reread its certificates.
pub type Reload<'a> = &'a dyn Fn() -> Result<()>;

/// It holds no secret.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Enrolment {
    #[serde(skip)]
    data_dir: PathBuf,
    config_dir: PathBuf,
    region: Region,
    /// Without its certificate request.
    machine: Applicant,
    servers: Vec<ServerAddresses>,
    /// These two are what the agent has loaded, which the files may be ahead of.
    trusted: String,
    pub certificate: CertificateInfo,
}

impl Enrolment {
    /// Writes all the files of a machine that has just been admitted.
    pub fn create(
        (config_dir, data_dir): (&Path, &Path),
        region: &Region,
        (machine, key): (&Applicant, &KeyPair),
        Admission { issued, standing }: &Admission,
    ) -> Result<()> {
        let mut enrolment = Self {
            data_dir: data_dir.to_owned(),
            config_dir: config_dir.to_owned(),
            region: region.clone(),
            machine: Applicant { csr: SecretText::default(), ..machine.clone() },
            ..Self::default()
        };
        output::replace(&config_dir.join(KEY_FILE), &key.serialize_pem(), PRIVATE)?;
        enrolment.note(standing)?;
        enrolment.install(&standing.trusted, Some(issued), &|| Ok(()))
    }

    /// `None` if neither `cluster init` nor `cluster join` has set up this data directory.
    pub fn load(data_dir: &Path) -> Result<Option<Self>> {
        let path = data_dir.join(RECORD_FILE);
        let record = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.and_then(|bytes| Ok(serde_json::from_slice::<Self>(&bytes)?)),
        };
        let record = record.with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Some(Self { data_dir: data_dir.to_owned(), ..record }))
    }

    /// Whether it knows a cluster by this CA's certificate, or by this server's HTTP address.
    pub fn knows(&self, authority: &str, server: &str) -> bool {
        self.trusted.contains(authority.trim()) || self.servers.iter().any(|it| it.http == server)
    }

    /// The gossip addresses of the other servers.
    pub fn peers(&self) -> impl Iterator<Item = String> {
        let others = self.servers.iter().filter(|it| Some(*it) != self.machine.addresses.as_ref());
        others.map(|server| server.gossip.clone())
    }

    /// Makes a server's certificate due if the configuration gives it other addresses or names.
    pub fn follow(&mut self, config: &AgentConfig) {
        let described = describe_server(config, self.machine.clone());
        if described != self.machine {
            (self.machine, self.certificate.expiry) = (described, self.certificate.issued);
        }
    }

    /// Checks in with the servers, and takes a new certificate or CA if it is time. Returns whether
    /// it did.
    pub fn renew(&mut self, reload: Reload) -> Result<bool> {
        let machine = self.applicant()?;
        let (api, standing) = self.check_in(&machine)?;
        self.note(&standing)?;
        let is_due = self.certificate.is_within_last(RENEW_AT_PERCENT, Timestamp::now())
            || self.certificate.signed_by != standing.authority;
        let sign = || call::<Issued>(&api, "sign", &Sign { machine: machine.clone() });
        let issued = is_due.then(sign).transpose()?;
        ensure!(
            issued.iter().all(|issued| issued.info.signed_by == standing.authority),
            "the cluster's CA has just changed; try again"
        );
        let has_news = is_due || self.trusted != standing.trusted;
        if has_news {
            self.install(&standing.trusted, issued.as_ref(), reload)?;
        }
        if standing.recorded != self.certificate {
            let confirm = Confirm { machine, certificate: self.certificate };
            call::<serde_json::Value>(&api, "confirm", &confirm)?;
        }
        Ok(has_news)
    }

    /// Takes a certificate from `certify`, in place of one from the leader.
    pub fn renew_by(
        &mut self,
        certify: impl FnOnce(&Applicant) -> Result<Issued>,
        reload: Reload,
    ) -> Result<()> {
        let issued = certify(&self.applicant()?)?;
        self.install(&self.trusted.clone(), Some(&issued), reload)
    }

    pub fn applicant(&self) -> Result<Applicant> {
        let path = self.config_dir.join(KEY_FILE);
        let read = || anyhow::Ok(KeyPair::from_pem(&fs::read_to_string(&path)?)?);
        let key = read().with_context(|| format!("cannot use {}", path.display()))?;
        with_proof(self.machine.clone(), &key)
    }

    fn check_in(&self, machine: &Applicant) -> Result<(Api, Standing)> {
        let own = self.machine.addresses.iter().filter(|own| !self.servers.contains(own));
        let mut servers = Vec::from_iter(self.servers.iter().chain(own));
        servers.shuffle(&mut rand::rng());
        let mut failures = Vec::new();
        for server in servers {
            let api = Target::server(&server.http, &self.region, &self.data_dir.join(CA_FILE))?;
            match call(&api, "check-in", &CheckIn { machine: machine.clone() }) {
                Ok(standing) => return Ok((api, standing)),
                Err(refusal) if has_status(&refusal, StatusCode::FORBIDDEN) => return Err(refusal),
                Err(failure) => failures.push(format!("{failure:#}")),
            }
        }
        failures.sort();
        bail!("cannot check in with any server: {}", failures.join("; "))
    }

    /// Keeps what a worker needs in order to find the servers and to register.
    fn note(&mut self, standing: &Standing) -> Result<()> {
        let is_worker = self.machine.addresses.is_none();
        if is_worker {
            let path = self.data_dir.join(INTRODUCTION_FILE);
            output::replace(&path, &standing.introduction.0, PRIVATE)?;
        }
        if standing.servers.is_empty() || standing.servers == self.servers {
            return Ok(());
        }
        self.servers.clone_from(&standing.servers);
        if is_worker {
            let list = Vec::from_iter(self.servers.iter().map(|server| &server.rpc));
            let hcl = format!(
                "# Drover keeps this list up to date.\nclient {{\n  servers = {list:?}\n}}\n"
            );
            output::replace(&self.config_dir.join(SERVERS_FILE), &hcl, PUBLIC)?;
        }
        self.save()
    }

    /// The record changes last, so that whatever fails is done again.
    fn install(&mut self, trusted: &str, issued: Option<&Issued>, reload: Reload) -> Result<()> {
        output::replace(&self.data_dir.join(CA_FILE), trusted, PUBLIC)?;
        if let Some(issued) = issued {
            output::replace(&self.data_dir.join(CERT_FILE), &issued.chain, PUBLIC)?;
        }
        reload().context("cannot reload the certificates")?;
        trusted.clone_into(&mut self.trusted);
        self.certificate = issued.map_or(self.certificate, |issued| issued.info);
        self.save()
    }

    fn save(&self) -> Result<()> {
        output::replace(
            &self.data_dir.join(RECORD_FILE),
            &serde_json::to_string_pretty(self)?,
            PUBLIC,
        )
    }
}

/// Adds the request that proves the possession of `key`.
pub fn with_proof(machine: Applicant, key: &KeyPair) -> Result<Applicant> {
    let csr = CertificateParams::default().serialize_request(key)?.pem()?;
    Ok(Applicant { csr: SecretText(csr), ..machine })
}

/// Fills in where a server is reached. It changes nothing unless all three addresses are advertised.
pub fn describe_server(config: &AgentConfig, machine: Applicant) -> Applicant {
    let (advertise, ports) = (&config.advertise, config.ports);
    let (Some(http), Some(rpc), Some(serf)) = (&advertise.http, &advertise.rpc, &advertise.serf)
    else {
        return machine;
    };
    let http = with_port(http, ports.http);
    let host = http.rsplit_once(':').map_or("", |(host, _)| host).trim_matches(['[', ']']);
    let hosts = [&[host.to_owned()], &config.ui.allowed_hosts[..]].concat();
    let (rpc, gossip) = (with_port(rpc, ports.rpc), with_port(serf, ports.serf));
    Applicant { addresses: Some(ServerAddresses { http, rpc, gossip }), hosts, ..machine }
}

/// `HOST:PORT`, with `port` unless `address` has its own.
pub fn with_port(address: &str, port: u16) -> String {
    match address.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(ip) => SocketAddr::new(ip, port).to_string(),
        Err(_) if address.contains(':') => address.to_owned(),
        Err(_) => format!("{address}:{port}"),
    }
}

/// Calls a route under `/v1/cluster` as a machine.
pub fn call<T: DeserializeOwned>(api: &Api, route: &str, body: &impl Serialize) -> Result<T> {
    let request = api.at(&["cluster", route]).within(CALL_TIMEOUT);
    request.put(Some(&serde_json::to_value(body)?)).map_err(without_advice)?.decode()
}

/// The advice that follows a failure is about flags that only operators' commands have.
pub fn without_advice(error: anyhow::Error) -> anyhow::Error {
    let cause = |text: &str| text.lines().next().unwrap_or_default().to_owned();
    match error.downcast() {
        Ok(Failure::Refused(status, text)) => Failure::Refused(status, cause(&text)).into(),
        Ok(other) => anyhow!(cause(&other.to_string())),
        Err(other) => other,
    }
}

#[cfg(test)]
mod tests {
    use drover_model::Span;

    use super::*;

    #[test]
    fn a_new_address_or_name_makes_a_servers_certificate_due() {
        let (mut config, now) = (AgentConfig::default(), Timestamp::now());
        let host = || Some("fd00::1".to_owned());
        config.advertise = drover_config::Addresses { http: host(), rpc: host(), serf: host() };
        let machine = describe_server(&config, Applicant::default());
        assert_eq!(machine.addresses.clone().unwrap().rpc, "[fd00::1]:4647");
        let certificate =
            CertificateInfo { issued: now, expiry: now + Span::hours(1), ..Default::default() };
        let mut enrolment = Enrolment { machine, certificate, ..Enrolment::default() };
        let mut is_due = |config: &AgentConfig| {
            enrolment.follow(config);
            enrolment.certificate.is_within_last(RENEW_AT_PERCENT, now)
        };
        assert!(!is_due(&config));
        config.ui.allowed_hosts.push("drover.example".to_owned());
        assert!(is_due(&config));
        assert_eq!(enrolment.machine.hosts, ["fd00::1", "drover.example"]);
    }
}
