//! Keeps the pages of other sites from reading or changing anything through a visitor's browser.

use std::net::IpAddr;

use drover_rpc::{Error, ErrorKind};

use super::Request;

impl Request {
    /// Browsers let any page post, or open a WebSocket, to any address, and say which page it was.
    pub fn refuse_cross_site(&self) -> Result<(), Error> {
        let origin = self.header("origin").map(|it| it.split_once("://").unwrap_or(("", it)));
        // Browsers send this only over HTTPS or to loopback. Unlike `Host`, proxies leave it alone.
        let is_own = match (self.header("sec-fetch-site"), origin) {
            (Some(site), _) => site == "same-origin",
            (None, Some((_, site))) => Some(site) == self.header("host"),
            (None, None) => true,
        };
        match origin {
            _ if !is_own => Err(refusal("a page from another site may not change anything")),
            Some(("http", site)) => self.refuse_other_name(site, "change"),
            _ => Ok(()),
        }
    }

    /// A page's read of its own site names no origin, so the name that it used is in `Host`.
    pub fn refuse_rebound_read(&self) -> Result<(), Error> {
        match self.header("host") {
            Some(site) if self.is_page_on_plain_http() => self.refuse_other_name(site, "read"),
            _ => Ok(()),
        }
    }

    /// A page can change some headers, but can neither remove `Accept-Language` nor add
    /// `Sec-Fetch-Mode`. Browsers send that over HTTPS, and so do tools that imitate `fetch`.
    fn is_page_on_plain_http(&self) -> bool {
        let agent = self.header("user-agent").unwrap_or_default();
        let is_browser = self.http.headers().contains_key("accept-language")
            || (agent.starts_with("Mozilla/") && !agent.contains("PowerShell"));
        is_browser && !self.core.config.tls.http && self.header("sec-fetch-mode").is_none()
    }

    fn refuse_other_name(&self, site: &str, act: &str) -> Result<(), Error> {
        if self.is_own_name(site) || self.has_known_token() {
            return Ok(());
        }
        Err(refusal(&format!(
            "a page at {site} may not {act} anything, since another site could have pointed that \
             name here: use HTTPS or an IP address, or list the name in ui {{ allowed_hosts }}"
        )))
    }

    /// For a GET that changes something. Any page can have a browser send one, as for an image,
    /// and over plain HTTP nothing says which page it was.
    pub fn refuse_browsers(&self) -> Result<(), Error> {
        if self.header("user-agent").is_some_and(|agent| agent.starts_with("Mozilla/")) {
            return Err(refusal("a browser may not change anything with GET: use PUT"));
        }
        Ok(())
    }

    /// Whoever owns a name can point it at this server, and so give a page of theirs its origin.
    fn is_own_name(&self, site: &str) -> bool {
        let port = site.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
        let host = port.map_or(site, |(host, _)| host);
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || host == "localhost"
            || self.core.config.ui.allowed_hosts.iter().any(|own| own.eq_ignore_ascii_case(host))
    }

    /// No browser adds a token by itself, so the page was given it.
    fn has_known_token(&self) -> bool {
        let state = self.core.ungated_state();
        let secret = self.options.auth_token.parse();
        secret.is_ok_and(|secret| state.acl().token_with_secret(secret).is_some())
    }
}

fn refusal(reason: &str) -> Error {
    Error::new(ErrorKind::Denied, reason)
}
