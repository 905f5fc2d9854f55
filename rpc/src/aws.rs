//! Signs a GET for AWS, with its Signature Version 4. AWS's own crates bring a second HTTP stack.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hmac;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const RESERVED_IN_PATH: &AsciiSet = &RESERVED.remove(b'/');

pub struct Credentials {
    pub key_id: String,
    pub secret: String,
    pub session_token: Option<String>,
}

pub struct Signer<'a> {
    pub credentials: Credentials,
    pub region: &'a str,
    pub service: &'a str,
}

impl Signer<'_> {
    pub fn encode_path(path: &str) -> String {
        utf8_percent_encode(path, RESERVED_IN_PATH).to_string()
    }

    /// In the one order and spelling that a signature covers.
    pub fn encode_query(pairs: &[(&str, &str)]) -> String {
        let encode = |text| utf8_percent_encode(text, RESERVED).to_string();
        let mut pairs =
            Vec::from_iter(pairs.iter().map(|(name, value)| [encode(name), encode(value)]));
        pairs.sort();
        Vec::from_iter(pairs.iter().map(|pair| pair.join("="))).join("&")
    }

    /// The headers to send. `host` is as in the `Host` header, and the rest is encoded as above.
    pub fn get(
        &self,
        [host, path, query]: [&str; 3],
        now: jiff::Timestamp,
    ) -> Vec<(String, String)> {
        let Self { credentials: Credentials { key_id, secret, session_token }, region, service } =
            self;
        let hash = |text: &str| hex::encode(digest(&SHA256, text.as_bytes()));
        let (time, no_body) = (now.strftime("%Y%m%dT%H%M%SZ").to_string(), hash(""));
        let mut headers =
            vec![("host", host), ("x-amz-content-sha256", &no_body), ("x-amz-date", &time)];
        headers.extend(session_token.as_deref().map(|token| ("x-amz-security-token", token)));

        let names = Vec::from_iter(headers.iter().map(|(name, _)| *name)).join(";");
        let lines =
            String::from_iter(headers.iter().map(|(name, value)| format!("{name}:{value}\n")));
        let request = format!("GET\n{path}\n{query}\n{lines}\n{names}\n{no_body}");
        let scope = [&time[..8], region, service, "aws4_request"];
        let message = format!("AWS4-HMAC-SHA256\n{time}\n{}\n{}", scope.join("/"), hash(&request));
        let sign = |key: Vec<u8>, text: &str| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
        };
        let key = scope.into_iter().fold(format!("AWS4{secret}").into_bytes(), sign);
        let authorization = format!(
            "AWS4-HMAC-SHA256 Credential={key_id}/{}, SignedHeaders={names}, Signature={}",
            scope.join("/"),
            hex::encode(sign(key, &message)),
        );
        headers.push(("authorization", &authorization));
        headers.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The keys and the result are those of the example of listing a bucket in S3's reference.
    #[test]
    fn a_signature_is_the_published_one() {
        let credentials = Credentials {
            key_id: "AKIAIOSFODNN7EXAMPLE".to_owned(),
            secret: "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY".to_owned(),
            session_token: None,
        };
        let query = Signer::encode_query(&[("prefix", "J"), ("max-keys", "2")]);
        let headers = Signer { credentials, region: "us-east-1", service: "s3" }.get(
            ["examplebucket.s3.amazonaws.com", "/", &query],
            "2013-05-24T00:00:00Z".parse().unwrap(),
        );
        let signature = "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7";
        assert!(headers.last().unwrap().1.ends_with(signature), "{headers:?}");
    }
}
