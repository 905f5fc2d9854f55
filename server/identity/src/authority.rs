//! Certificates: what a CA's and an agent's say, and how the cluster's own CA makes them.

use std::time::{Duration, UNIX_EPOCH};

use aws_lc_rs::digest::{SHA256, digest};
use drover_model::{
    Authority, CertificateInfo, Id, JoinTokenId, MachineId, MachineRole, SecretText, Span,
    Timestamp, TokenSecret,
};
use drover_rpc::Error;
use drover_rpc::methods::cluster::{Applicant, Issued};
use drover_rpc::tls::Role;
use rcgen::{
    BasicConstraints, CertificateParams, CertificateSigningRequestParams, DnType,
    ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose, PublicKey, PublicKeyData,
};

/// A machine whose clock is this far behind still takes a new certificate.
const CLOCK_SKEW: Duration = Duration::from_mins(5);
const AUTHORITY_LIFE: Span = Span::hours(10 * 365 * 24);
/// Whoever has missed this many changes of CA still trusts the servers.
const MAX_CROSS_CERTIFICATES: usize = 3;

/// The first 128 bits of the SHA-256 of a CA's certificate, a public key or a token's secret.
pub fn fingerprint<T: Id>(bytes: impl AsRef<[u8]>) -> T {
    let hash = digest(&SHA256, bytes.as_ref());
    T::from_bits(u128::from_be_bytes(*hash.as_ref().first_chunk().expect("32 bytes")))
}

pub fn join_token_id(secret: TokenSecret) -> JoinTokenId {
    fingerprint(secret.to_string())
}

pub fn ca_params(expiry: Timestamp) -> Result<CertificateParams, Error> {
    // The number tells two CAs apart while one replaces the other.
    let name = format!("Drover CA {:016x}", u64::from_be_bytes(random()?));
    let mut params = params(&name, Vec::new(), expiry)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages.extend([KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign]);
    Ok(params)
}

/// For a holder of `role`, who is also reached at `hosts` and on loopback.
pub fn agent_params(
    role: Role,
    region: &str,
    hosts: &[String],
    expiry: Timestamp,
) -> Result<CertificateParams, Error> {
    let in_name = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    if region.is_empty() || !region.chars().all(in_name) {
        return Err(Error::invalid(format_args!(
            "a region in a certificate has only letters, digits, - and _, unlike {region:?}"
        )));
    }
    let name = role.name_in(region);
    let names = [&name, "localhost", "127.0.0.1"].map(str::to_owned);
    let mut params = params(&name, [&names[..], hosts].concat(), expiry)?;
    params.is_ca = IsCa::ExplicitNoCa;
    params.use_authority_key_identifier_extension = true;
    params.extended_key_usages =
        vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    Ok(params)
}

fn params(name: &str, hosts: Vec<String>, expiry: Timestamp) -> Result<CertificateParams, Error> {
    let unfit = |why| Error::invalid(format_args!("a name does not suit a certificate: {why}"));
    let time = |at: Timestamp| UNIX_EPOCH + Span(at.0).to_std();
    let mut params = CertificateParams::new(hosts).map_err(unfit)?;
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = (time(Timestamp::now()) - CLOCK_SKEW).into();
    params.not_after = time(expiry).into();
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    // The default follows from the key, and browsers refuse a number that they have seen before.
    params.serial_number = Some(random::<16>()?.to_vec().into());
    Ok(params)
}

fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).map_err(Error::failed)?;
    Ok(bytes)
}

/// A new CA, for which the one that it `replaces` vouches.
pub fn new_authority(
    certificate_ttl: Span,
    replaces: Option<&Authority>,
) -> Result<Authority, Error> {
    if !(Span::secs(5)..=Span::hours(365 * 24)).contains(&certificate_ttl) {
        return Err(Error::invalid("a certificate's life is from 5s to 8760h"));
    }
    let expiry = (Timestamp::now() + AUTHORITY_LIFE).to_the_second();
    let (mut params, key) = (ca_params(expiry)?, KeyPair::generate().map_err(Error::failed)?);
    let certificate = params.self_signed(&key).map_err(Error::failed)?.pem();
    params.use_authority_key_identifier_extension = true;
    let mut cross_certificates = String::new();
    if let Some(old) = replaces {
        cross_certificates = sign_with(old, &params, &key)?;
        let earlier = old.cross_certificates.split_inclusive("-----END CERTIFICATE-----\n");
        cross_certificates.extend(earlier.take(MAX_CROSS_CERTIFICATES - 1));
    }
    Ok(Authority {
        id: fingerprint(&certificate),
        certificate,
        key: SecretText(key.serialize_pem()),
        expiry,
        certificate_ttl,
        cross_certificates,
        previous: replaces.map(|old| old.certificate.clone()),
    })
}

fn sign_with(
    authority: &Authority,
    params: &CertificateParams,
    subject: &impl PublicKeyData,
) -> Result<String, Error> {
    let signed = KeyPair::from_pem(&authority.key.0)
        .and_then(|key| Issuer::from_ca_cert_pem(&authority.certificate, key))
        .and_then(|issuer| params.signed_by(subject, &issuer));
    signed.map(|certificate| certificate.pem()).map_err(Error::failed)
}

/// An applicant that has shown that it has a key. Nothing else in its request is used.
pub struct KeyHolder<'a> {
    pub id: MachineId,
    applicant: &'a Applicant,
    key: PublicKey,
}

impl<'a> KeyHolder<'a> {
    pub fn verify(applicant: &'a Applicant) -> Result<Self, Error> {
        applicant.validate()?;
        let unusable = |why| Error::invalid(format_args!("invalid certificate request: {why}"));
        let key = CertificateSigningRequestParams::from_pem(&applicant.csr.0)
            .map_err(unusable)?
            .public_key;
        Ok(Self { id: fingerprint(key.der_bytes()), applicant, key })
    }

    pub fn certify(&self, authority: &Authority, region: &str) -> Result<Issued, Error> {
        let role = match self.applicant.role {
            MachineRole::Server => Role::Server,
            MachineRole::Worker => Role::Client,
        };
        let issued = Timestamp::now();
        let expiry = (issued + authority.certificate_ttl).min(authority.expiry).to_the_second();
        let params = agent_params(role, region, &self.applicant.hosts, expiry)?;
        Ok(Issued {
            chain: sign_with(authority, &params, &self.key)? + &authority.cross_certificates,
            info: CertificateInfo { signed_by: authority.id, issued, expiry },
        })
    }
}
