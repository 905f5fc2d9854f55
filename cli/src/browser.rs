//! The user's web browser.

use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use url::Url;

/// Any other kind of address could have the desktop open a file or start a program.
pub fn parse(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.with_context(|| format!("{text:?} is not the address of a web page"))
}

/// Does not wait, since the opener may last as long as the browser. The caller prints the address
/// too, for a machine that has no desktop.
pub fn open(url: &Url) {
    let mut opener = Command::new("xdg-open");
    opener.arg(url.as_str()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    drop(opener.spawn());
}
