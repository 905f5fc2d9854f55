//! Calls to one repository of a registry, with whatever authentication it asks for.

use std::path::Path;

use parking_lot::Mutex;
use serde::Deserialize;
use url::Url;

use super::{Credentials, Reference, manifest};
use crate::http::{Client, Response, Trust, basic_auth, is_loopback};
use crate::{Deadline, Error};

/// As in Docker, a registry's own CAs are in a directory of its name here.
const CA_ROOT: &str = "/etc/docker/certs.d";

pub struct Registry<'a> {
    image: &'a Reference,
    credentials: Option<&'a Credentials>,
    pub deadline: &'a Deadline,
    client: Client,
    /// `SCHEME://HOST/v2/REPOSITORY/`
    base: Mutex<Url>,
    authorization: Mutex<Option<(String, String)>>,
}

#[derive(Deserialize)]
struct Token {
    token: Option<String>,
    access_token: Option<String>,
}

impl<'a> Registry<'a> {
    pub fn new(
        image: &'a Reference,
        credentials: Option<&'a Credentials>,
        deadline: &'a Deadline,
    ) -> Result<Self, Error> {
        let base = Url::parse(&format!("https://{}/v2/{}/", image.host(), image.repository));
        let base = base.map_err(|why| Error::permanent(why).about("its registry"))?;
        let trust = match Path::new(CA_ROOT).join(&image.registry) {
            _ if is_loopback(&base) => Trust::Anyone,
            own if own.is_dir() => Trust::CaDirectory(own),
            _ => Trust::System,
        };
        let (client, authorization) = (Client::new(trust), Mutex::default());
        Ok(Self { image, credentials, deadline, client, base: base.into(), authorization })
    }

    /// `path` is `manifests/NAME` or `blobs/DIGEST`. A token may run out at any time.
    pub fn get(&self, path: &str) -> Result<Response, Error> {
        let mut response = self.send(path)?;
        if response.status() == 401
            && let Some(challenge) = response.header("www-authenticate")
        {
            let authorization = self.answer(challenge)?;
            *self.authorization.lock() = authorization;
            response = self.send(path)?;
        }
        match response.status().as_u16() {
            401 | 403 => Err(self.denied()),
            _ => response.success(self.deadline),
        }
    }

    fn send(&self, path: &str) -> Result<Response, Error> {
        let accept = ("Accept".to_owned(), manifest::ACCEPTED.to_owned());
        let headers = [accept].into_iter().chain(self.authorization.lock().clone()).collect();
        let mut base = self.base.lock().clone();
        let get = |base: &Url| {
            self.client.get(&base.join(path).map_err(Error::permanent)?, &headers, self.deadline)
        };
        match get(&base) {
            // As in Docker, a registry on loopback need not have TLS.
            Err(Error::Transient(_)) if base.scheme() == "https" && is_loopback(&base) => {
                base.set_scheme("http").expect("it is as special as https");
                get(&base).inspect(|_| *self.base.lock() = base)
            }
            response => response,
        }
    }

    fn answer(&self, challenge: &str) -> Result<Option<(String, String)>, Error> {
        let password = match self.credentials {
            Some(Credentials::Password { user, password }) => Some(basic_auth(user, password)),
            _ => None,
        };
        let Some(realm) = parameter(challenge, "realm").filter(|_| is_bearer(challenge)) else {
            return Ok(password);
        };
        let mut realm =
            Url::parse(realm).map_err(|why| Error::permanent(why).about("its token service"))?;
        if realm.scheme() != "https" && !is_loopback(&self.base.lock()) {
            return Err(Error::permanent("its token service has no TLS"));
        }
        let scope = format!("repository:{}:pull", self.image.repository);
        let service = parameter(challenge, "service").map(|service| ("service", service));
        let asked = service.into_iter().chain([("scope", &*scope)]);
        let response = if let Some(Credentials::IdentityToken(token)) = self.credentials {
            let grant = [
                ("grant_type", "refresh_token"),
                ("refresh_token", token),
                ("client_id", "drover"),
            ];
            let form = url::form_urlencoded::Serializer::new(String::new())
                .extend_pairs(asked.chain(grant))
                .finish();
            self.client.post_form(&realm, &form, self.deadline)?
        } else {
            realm.query_pairs_mut().extend_pairs(asked);
            self.client.get(&realm, &Vec::from_iter(password), self.deadline)?
        };
        if [401, 403].contains(&response.status().as_u16()) {
            return Err(self.denied());
        }
        let reply = response.success(self.deadline)?.bytes(self.deadline)?;
        let token =
            serde_json::from_slice(&reply).ok().and_then(|it: Token| it.token.or(it.access_token));
        let token = token.ok_or_else(|| Error::transient("its token service gave no token"))?;
        Ok(Some(("Authorization".to_owned(), format!("Bearer {token}"))))
    }

    fn denied(&self) -> Error {
        Error::permanent(match self.credentials {
            Some(_) => "the registry refuses the credentials, or has no such repository",
            None => "the registry has no such repository, or wants credentials: add an auth block",
        })
    }
}

fn is_bearer(challenge: &str) -> bool {
    challenge.split(' ').next().is_some_and(|scheme| scheme.eq_ignore_ascii_case("bearer"))
}

/// Reads `NAME="VALUE"` in a challenge.
fn parameter<'a>(challenge: &'a str, name: &str) -> Option<&'a str> {
    let parts = Vec::from_iter(challenge.split('"'));
    let is_named = |pair: &&[&str]| pair[0].rsplit([' ', ',']).next() == Some(&format!("{name}="));
    parts.chunks_exact(2).find(is_named).map(|pair| pair[1])
}
