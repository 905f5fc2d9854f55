//! `provider=aws`: the addresses of the running EC2 instances that have a tag. It blocks.

mod identity;
mod xml;

use std::net::IpAddr;
use std::time::Duration;

use drover_config::{AwsAddressType, AwsQuery};
use drover_rpc::aws::Signer;
use drover_rpc::tls::HttpsClient;
use ureq::http::{Request, Uri};

use crate::http::{self, escape};

const TIMEOUT: Duration = Duration::from_secs(20);
const INSTANCE: &str = "/DescribeInstancesResponse/reservationSet/item/instancesSet/item";

#[derive(Debug, thiserror::Error)]
pub enum AwsError {
    #[error("the entry has no {0}, and the instance's metadata service gives none")]
    Metadata(&'static str),
    #[error("its endpoint or its region does not make a URL")]
    Endpoint,
    #[error("cannot check EC2's certificate: {0}")]
    Tls(String),
    #[error("cannot reach EC2: {0}")]
    Unreachable(#[from] ureq::Error),
    /// It has EC2's code and not its message, which may quote a key.
    #[error("EC2 answered {status} {code:.64}")]
    Refused { status: u16, code: String },
}

pub fn addresses(query: &AwsQuery) -> Result<Vec<String>, AwsError> {
    let (region, credentials) = (identity::region(query)?, identity::keys(query)?);
    let url: Uri = format!("{}/?{}", endpoint(query, &region), parameters(query))
        .parse()
        .map_err(|_| AwsError::Endpoint)?;
    let client =
        HttpsClient { ca_file: None, ca_dir: None, cert_and_key: None, skip_verify: false };
    let tls = (url.scheme_str() == Some("https")).then(|| client.config()).transpose();
    let tls = tls.map_err(|error| AwsError::Tls(error.to_string()))?;

    let host = url.authority().ok_or(AwsError::Endpoint)?.as_str();
    let target = [host, url.path(), url.query().unwrap_or_default()];
    let signer = Signer { credentials, region: &region, service: "ec2" };
    let headers = signer.get(target, jiff::Timestamp::now());
    let head =
        headers.into_iter().fold(Request::get(url), |head, (name, value)| head.header(name, value));
    let reply = http::send(&http::settings(TIMEOUT, tls).new_agent(), head, None)?;
    if !reply.status().is_success() {
        let code = xml::texts(reply.body(), "/Response/Errors/Error/Code").concat();
        return Err(AwsError::Refused { status: reply.status().as_u16(), code });
    }
    Ok(instance_addresses(reply.body(), query.addr_type))
}

fn endpoint(query: &AwsQuery, region: &str) -> String {
    match query.endpoint.as_deref().map(|given| given.trim_end_matches('/')) {
        Some(url) if url.contains("://") => url.to_owned(),
        Some(host) => format!("https://{host}"),
        None if region.starts_with("cn-") => format!("https://ec2.{region}.amazonaws.com.cn"),
        None => format!("https://ec2.{}.amazonaws.com", escape(region)),
    }
}

fn parameters(query: &AwsQuery) -> String {
    Signer::encode_query(&[
        ("Action", "DescribeInstances"),
        ("Version", "2016-11-15"),
        ("Filter.1.Name", &format!("tag:{}", query.tag_key)),
        ("Filter.1.Value.1", &query.tag_value),
        ("Filter.2.Name", "instance-state-name"),
        ("Filter.2.Value.1", "running"),
    ])
}

fn instance_addresses(reply: &str, kind: AwsAddressType) -> Vec<String> {
    let field = match kind {
        AwsAddressType::PrivateV4 => "privateIpAddress",
        AwsAddressType::PublicV4 => "ipAddress",
        AwsAddressType::PublicV6 => "networkInterfaceSet/item/ipv6AddressesSet/item/ipv6Address",
    };
    let texts = xml::texts(reply, &format!("{INSTANCE}/{field}"));
    texts.into_iter().filter(|text| text.parse::<IpAddr>().is_ok()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_type_of_address_is_read_from_its_own_place() {
        let reply = r#"<?xml version="1.0"?>
            <DescribeInstancesResponse xmlns="http://ec2.amazonaws.com/doc/2016-11-15/">
              <reservationSet><item><groupSet/><instancesSet>
                <item>
                  <privateIpAddress>10.0.0.1</privateIpAddress><ipAddress>192.0.2.1</ipAddress>
                  <networkInterfaceSet><item>
                    <privateIpAddress>10.0.0.9</privateIpAddress>
                    <ipv6AddressesSet><item><ipv6Address>2001:db8::1</ipv6Address></item></ipv6AddressesSet>
                  </item></networkInterfaceSet>
                </item>
                <item><ipAddress></ipAddress><privateIpAddress> 10.0.0.2 </privateIpAddress></item>
              </instancesSet></item></reservationSet>
            </DescribeInstancesResponse>"#;
        assert_eq!(instance_addresses(reply, AwsAddressType::PrivateV4), ["10.0.0.1", "10.0.0.2"]);
        assert_eq!(instance_addresses(reply, AwsAddressType::PublicV4), ["192.0.2.1"]);
        assert_eq!(instance_addresses(reply, AwsAddressType::PublicV6), ["2001:db8::1"]);
    }
}
