//! A provider on loopback, with HTTPS under a CA of its own.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread;

use parking_lot::Mutex;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::*;

#[derive(Clone)]
pub struct Mock {
    pub url: String,
    pub ca: String,
    /// By path.
    replies: Arc<Mutex<BTreeMap<String, Value>>>,
    requests: Arc<Mutex<Vec<Request>>>,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    pub authorization: Option<String>,
    pub form: BTreeMap<String, String>,
}

impl Mock {
    pub fn start() -> Self {
        let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let tls =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let key = own.signing_key.serialize_der().try_into().unwrap();
        let tls = tls.unwrap().with_no_client_auth();
        let tls = Arc::new(tls.with_single_cert(vec![own.cert.der().clone()], key).unwrap());

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let mock =
            Self { url, ca: own.cert.pem(), replies: Arc::default(), requests: Arc::default() };
        mock.announce(&json!({}));
        let server = mock.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let connection = ServerConnection::new(tls.clone()).unwrap();
                // Some tests have the client refuse the certificate.
                let _ = server.answer(StreamOwned::new(connection, socket));
            }
        });
        mock
    }

    /// A reply with an `error` has the status 400.
    pub fn set(&self, path: &str, reply: Value) {
        self.replies.lock().insert(path.to_owned(), reply);
    }

    pub fn announce(&self, changes: &Value) {
        let url = &self.url;
        let usual = json!({
            "issuer": url, "jwks_uri": format!("{url}/keys"),
            "authorization_endpoint": format!("{url}/authorize?tenant=1"),
            "token_endpoint": format!("{url}/token"), "userinfo_endpoint": format!("{url}/user"),
        });
        self.set("/.well-known/openid-configuration", merged(usual, changes));
    }

    pub fn publish(&self, id: &str, key: &KeyPair) {
        let x = BASE64.encode(key.public_key_raw());
        let own = json!({"kty": "OKP", "crv": "Ed25519", "kid": id, "x": x});
        self.set("/keys", json!({"keys": [{"kty": "unheard of"}, own]}));
    }

    pub fn requests_for(&self, path: &str) -> Vec<Request> {
        self.requests.lock().iter().filter(|it| it.path == path).cloned().collect()
    }

    fn answer(&self, stream: impl Read + Write) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        let lines = stream.by_ref().lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else {
            return Ok(());
        };
        let header = |name| head.iter().find_map(|line| line.strip_prefix(name));
        let mut body = vec![0; header("content-length: ").map_or(0, |it| it.parse().unwrap())];
        stream.read_exact(&mut body)?;
        self.requests.lock().push(Request {
            path: path.to_owned(),
            authorization: header("authorization: ").map(str::to_owned),
            form: url::form_urlencoded::parse(&body).into_owned().collect(),
        });
        let reply = self.replies.lock().get(path).cloned().unwrap_or(json!({"error": "not_found"}));
        let (status, reply) = (if reply["error"].is_null() { 200 } else { 400 }, reply.to_string());
        let head = format!("HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n", reply.len());
        stream.get_mut().write_all((head + &reply).as_bytes())?;
        stream.get_mut().flush()
    }
}
