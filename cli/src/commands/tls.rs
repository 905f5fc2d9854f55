//! `drover tls`: a CA and certificates, in the files that `nomad tls` would write.

mod info;

use std::fs::{self, File};
use std::io::Write;
use std::net::IpAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use drover_identity::{agent_params, ca_params};
use drover_model::{Span, Timestamp};
use drover_rpc::tls::Role;
use rcgen::{DnType, GeneralSubtree, Issuer, KeyPair, NameConstraints};

use crate::terminal::say;

const CA: &str = "nomad-agent-ca";

#[derive(clap::Subcommand)]
pub enum Command {
    /// The authority that signs a cluster's certificates
    #[command(subcommand)]
    Ca(CaCommand),
    /// Certificates for servers, clients and operators
    #[command(subcommand)]
    Cert(CertCommand),
}

#[derive(clap::Subcommand)]
pub enum CaCommand {
    /// Write nomad-agent-ca.pem and its key
    Create(Box<NewCa>),
    /// Describe the CAs in a file
    Info(info::Info),
}

#[derive(clap::Args)]
pub struct NewCa {
    /// How long it is valid
    #[arg(long, default_value_t = 1825, value_parser = days())]
    days: u16,
    /// Let it vouch for no names but those under nomad and localhost
    #[arg(long)]
    name_constraint: bool,
    /// With -name-constraint, for those under this one too. Repeatable
    #[arg(long, value_name = "DOMAIN", requires = "name_constraint")]
    additional_domain: Vec<String>,
    /// Its name, if not Drover CA and a number
    #[arg(long, value_name = "TEXT")]
    common_name: Option<String>,
    /// Whose it is
    #[arg(long, value_name = "TEXT")]
    organization: Option<String>,
    /// Which part of that organization
    #[arg(long, value_name = "TEXT")]
    organizational_unit: Option<String>,
    /// The organization's country, in two letters
    #[arg(long, value_name = "TEXT")]
    country: Option<String>,
    /// Its state or province
    #[arg(long, value_name = "TEXT")]
    province: Option<String>,
    /// Its town
    #[arg(long, value_name = "TEXT")]
    locality: Option<String>,
    /// Its street
    #[arg(long, value_name = "TEXT")]
    street_address: Option<String>,
    /// Its postal code
    #[arg(long, value_name = "TEXT")]
    postal_code: Option<String>,
}

#[derive(clap::Subcommand)]
pub enum CertCommand {
    /// Write REGION-ROLE-nomad.pem and its key
    Create(NewCert),
    /// Describe the certificates in a file
    Info(info::Info),
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("role").required(true).args(["server", "client", "cli"]))]
pub struct NewCert {
    /// For servers. Whoever has it can read all of the cluster's secrets
    #[arg(long)]
    server: bool,
    /// For stock clients and built-in workers
    #[arg(long)]
    client: bool,
    /// For operators and programs that use the HTTP API
    #[arg(long)]
    cli: bool,
    /// The region in which it has that role
    #[arg(long, default_value = "global")]
    region: String,
    /// The CA's certificate
    #[arg(long, default_value = "nomad-agent-ca.pem", value_name = "FILE")]
    ca: PathBuf,
    /// The CA's key
    #[arg(long, default_value = "nomad-agent-ca-key.pem", value_name = "FILE")]
    key: PathBuf,
    /// How long it is valid
    #[arg(long, default_value_t = 365, value_parser = days())]
    days: u16,
    /// A name beside localhost. Repeatable
    #[arg(long, value_name = "NAME")]
    additional_dnsname: Vec<String>,
    /// An address beside 127.0.0.1. Repeatable
    #[arg(long, value_name = "IP")]
    additional_ipaddress: Vec<IpAddr>,
}

fn days() -> clap::builder::RangedI64ValueParser<u16> {
    clap::value_parser!(u16).range(1..)
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Ca(CaCommand::Create(new)) => new.create(),
            Self::Ca(CaCommand::Info(info)) | Self::Cert(CertCommand::Info(info)) => info.print(),
            Self::Cert(CertCommand::Create(new)) => new.create(),
        }
    }
}

impl NewCa {
    fn create(self) -> Result<()> {
        const STREET: [u64; 4] = [2, 5, 4, 9];
        const POSTAL_CODE: [u64; 4] = [2, 5, 4, 17];
        let mut params = ca_params(expiry(self.days))?;
        for (part, text) in [
            (DnType::CommonName, self.common_name),
            (DnType::OrganizationName, self.organization),
            (DnType::OrganizationalUnitName, self.organizational_unit),
            (DnType::CountryName, self.country),
            (DnType::StateOrProvinceName, self.province),
            (DnType::LocalityName, self.locality),
            (DnType::from_oid(&STREET), self.street_address),
            (DnType::from_oid(&POSTAL_CODE), self.postal_code),
        ] {
            if let Some(text) = text {
                params.distinguished_name.push(part, text);
            }
        }
        let domains =
            ["nomad", "localhost"].map(str::to_owned).into_iter().chain(self.additional_domain);
        params.name_constraints = self.name_constraint.then(|| NameConstraints {
            permitted_subtrees: domains.map(GeneralSubtree::DnsName).collect(),
            excluded_subtrees: Vec::new(),
        });
        let key = KeyPair::generate()?;
        save(CA, &params.self_signed(&key)?.pem(), &key)
    }
}

impl NewCert {
    fn create(self) -> Result<()> {
        let role = match (self.server, self.client) {
            (true, _) => Role::Server,
            (_, true) => Role::Client,
            _ => Role::Cli,
        };
        let (region, mut hosts) = (&self.region, self.additional_dnsname);
        hosts.extend(self.additional_ipaddress.iter().map(IpAddr::to_string));
        let params = agent_params(role, region, &hosts, expiry(self.days))?;
        let ca_key = KeyPair::from_pem(&read(&self.key)?);
        let ca_key = ca_key.with_context(|| format!("{} holds no key", self.key.display()))?;
        let issuer = Issuer::from_ca_cert_pem(&read(&self.ca)?, ca_key);
        let issuer = issuer.with_context(|| format!("{} holds no CA", self.ca.display()))?;
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &issuer)?;
        save(&format!("{region}-{}-nomad", role.as_str()), &certificate.pem(), &key)
    }
}

fn expiry(days: u16) -> Timestamp {
    Timestamp::now() + Span::hours(24 * i64::from(days))
}

fn read(path: &Path) -> Result<String> {
    let advice = || format!("cannot read {}; `drover tls ca create` makes a CA", path.display());
    fs::read_to_string(path).with_context(advice)
}

/// Replaces nothing, since a lost key cannot be made again.
fn save(stem: &str, certificate: &str, key: &KeyPair) -> Result<()> {
    let key = key.serialize_pem();
    let files =
        [(format!("{stem}-key.pem"), &*key, 0o600), (format!("{stem}.pem"), certificate, 0o644)];
    for (path, ..) in &files {
        ensure!(!Path::new(path).exists(), "{path} exists; move it away first");
    }
    for (path, pem, mode) in &files {
        let file = File::options().write(true).create_new(true).mode(*mode).open(path);
        file.and_then(|mut file| file.write_all(pem.as_bytes()))
            .with_context(|| format!("cannot write {path}"))?;
        say!("Wrote {path}")?;
    }
    Ok(())
}
