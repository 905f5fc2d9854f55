//! `drover tls`: a CA and certificates, in the files that `nomad tls` would write.

use std::fs::{self, File};
use std::io::Write;
use std::net::IpAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use drover_rpc::tls::Role;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};

use crate::terminal::say;

const CA: &str = "nomad-agent-ca";
/// A machine whose clock is this far behind still takes a new certificate.
const CLOCK_SKEW: Duration = Duration::from_mins(5);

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
    Create {
        /// How long it is valid
        #[arg(long, default_value_t = 1825, value_parser = days())]
        days: u16,
    },
}

#[derive(clap::Subcommand)]
pub enum CertCommand {
    /// Write REGION-ROLE-nomad.pem and its key
    Create(NewCert),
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
            Self::Ca(CaCommand::Create { days }) => create_ca(days),
            Self::Cert(CertCommand::Create(new)) => new.create(),
        }
    }
}

fn create_ca(days: u16) -> Result<()> {
    // The number tells two CAs apart while one replaces the other.
    let mut params =
        params(&format!("Drover CA {:016x}", rand::random::<u64>()), Vec::new(), days)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages.extend([KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign]);
    let key = KeyPair::generate()?;
    save(CA, &params.self_signed(&key)?.pem(), &key)
}

impl NewCert {
    fn create(self) -> Result<()> {
        let role = match (self.server, self.client) {
            (true, _) => Role::Server,
            (_, true) => Role::Client,
            _ => Role::Cli,
        };
        let in_name = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        let region = &self.region;
        ensure!(
            !region.is_empty() && region.chars().all(in_name),
            "a region in a certificate has only letters, digits, - and _, unlike {region:?}"
        );
        let name = role.name_in(region);
        let mut names = vec![name.clone(), "localhost".to_owned(), "127.0.0.1".to_owned()];
        names.extend(self.additional_dnsname);
        names.extend(self.additional_ipaddress.iter().map(IpAddr::to_string));

        let mut params = params(&name, names, self.days)?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        let ca_key = KeyPair::from_pem(&read(&self.key)?);
        let ca_key = ca_key.with_context(|| format!("{} holds no key", self.key.display()))?;
        let issuer = Issuer::from_ca_cert_pem(&read(&self.ca)?, ca_key);
        let issuer = issuer.with_context(|| format!("{} holds no CA", self.ca.display()))?;
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &issuer)?;
        save(&format!("{region}-{}-nomad", role.as_str()), &certificate.pem(), &key)
    }
}

fn params(common_name: &str, names: Vec<String>, days: u16) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(names).context("a name does not suit a certificate")?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = (SystemTime::now() - CLOCK_SKEW).into();
    params.not_after = (SystemTime::now() + Duration::from_hours(24) * days.into()).into();
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    Ok(params)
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
