//! `drover tls ca info` and `tls cert info`

use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use drover_model::Timestamp;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use x509_parser::prelude::{GeneralName, X509Certificate};

use crate::table::{Table, joined};
use crate::{input, terminal};

#[derive(clap::Args)]
pub struct Info {
    /// A file in PEM, or - for the standard input
    file: PathBuf,
}

impl Info {
    pub fn print(self) -> Result<()> {
        let (text, name) = (input::secret(&self.file)?, input::name(&self.file));
        let all = Vec::from_iter(CertificateDer::pem_slice_iter(text.as_bytes()));
        ensure!(!all.is_empty(), "{name} holds no certificate");
        for (position, der) in all.into_iter().enumerate() {
            let damaged = || format!("certificate {} in {name} is damaged", position + 1);
            let der = der.ok().with_context(damaged)?;
            let (_, certificate) =
                x509_parser::parse_x509_certificate(&der).with_context(damaged)?;
            if position > 0 {
                terminal::line("")?;
            }
            describe(&certificate).with_context(damaged)?.print()?;
        }
        Ok(())
    }
}

fn describe(it: &X509Certificate) -> Result<Table<2>> {
    let validity = it.validity();
    let [from, until] = [validity.not_before, validity.not_after]
        .map(|at| Timestamp::from_unix_secs(at.timestamp()));
    let lapse = if until < Timestamp::now() { " (expired)" } else { "" };
    let names = it.subject_alternative_name()?.map(|names| &names.value.general_names);
    let names = || names.into_iter().flatten();
    let mut fields = Table::fields([
        ("Serial Number", &it.serial),
        ("Subject", it.subject()),
        ("Issuer", it.issuer()),
        ("Valid From", &from),
        ("Valid Until", &format!("{until}{lapse}")),
        ("Is a CA", &it.is_ca()),
    ]);
    if it.is_ca() {
        let permitted = it.name_constraints()?.and_then(|it| it.value.permitted_subtrees.as_ref());
        let domains = joined(permitted.into_iter().flatten().filter_map(|it| dns_name(&it.base)));
        fields.row([&"Permitted Domains", &if domains.is_empty() { "any" } else { &domains }]);
    } else {
        fields.row([&"DNS Names", &joined(names().filter_map(dns_name))]);
        fields.row([&"IP Addresses", &joined(names().filter_map(ip_address))]);
    }
    Ok(fields)
}

fn dns_name<'a>(name: &GeneralName<'a>) -> Option<&'a str> {
    if let GeneralName::DNSName(name) = name { Some(name) } else { None }
}

fn ip_address(name: &GeneralName) -> Option<IpAddr> {
    let GeneralName::IPAddress(bytes) = *name else { return None };
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}
