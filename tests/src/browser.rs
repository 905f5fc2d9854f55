//! A headless Chromium, driven through WebDriver as a visitor would drive it.

use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::sandbox::Sandbox;
use crate::{Api, Running, eventually, items, text, until};

const NAMES: [&str; 3] = ["chromium", "chromium-browser", "google-chrome"];
const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --no-proxy-server \
    --disable-background-networking --disable-component-update --disable-sync \
    --disable-dev-shm-usage --remote-debugging-pipe --window-size=1280,800";

pub struct Browser {
    api: Api,
    session: String,
    _driver: Running,
    _sandbox: Sandbox,
}

impl Browser {
    pub const TAB: &str = "\u{e004}";
    pub const ENTER: &str = "\u{e007}";
    pub const ESCAPE: &str = "\u{e00c}";

    /// Every name that ends in `.test` leads to `test_host`, and no other name leads anywhere.
    #[track_caller]
    pub fn start(test_host: IpAddr) -> Self {
        let (sandbox, mut command) = (Sandbox::new(), Command::new("chromedriver"));
        let path = env::var_os("PATH").unwrap_or_default();
        let mut places = env::split_paths(&path).flat_map(|dir| NAMES.map(|name| dir.join(name)));
        let binary = places.find(|place| place.exists());
        let binary = binary.expect("Chromium on PATH: run `make test`, which provides it");
        sandbox.adopt(&mut command);
        command.arg("--port=0").env("HOME", sandbox.path()).stdin(Stdio::null());
        let driver = Running::start(command);
        let port: u16 = eventually("chromedriver to listen", || {
            driver.stdout().split_once("successfully on port ")?.1.split_once('.')?.0.parse().ok()
        });

        let mut flags: Vec<_> = FLAGS.split_whitespace().map(str::to_owned).collect();
        let names = format!("MAP *.test {test_host}, MAP * ~NOTFOUND, EXCLUDE 127.*");
        flags.push(format!("--host-resolver-rules={names}"));
        flags.extend(nix::unistd::geteuid().is_root().then(|| "--no-sandbox".to_owned()));
        let wanted = json!({"capabilities": {"alwaysMatch": {
            "acceptInsecureCerts": true,
            "goog:chromeOptions": {"binary": binary, "args": flags},
            "goog:loggingPrefs": {"browser": "SEVERE"},
        }}});
        let api = Api::new((Ipv4Addr::LOCALHOST, port).into());
        let made = api.request("POST", "/session", &wanted.to_string()).expect("an answer").json();
        let session = format!("/session/{}", text(&made["value"]["sessionId"]));
        Self { api, session, _driver: driver, _sandbox: sandbox }
    }

    #[track_caller]
    pub fn open(&self, url: &str) {
        self.order("url", json!({"url": url})).unwrap();
    }

    /// Runs the body of an async function in the page, and gives what it returns.
    #[track_caller]
    pub fn run(&self, script: &str) -> Value {
        self.try_run(script).unwrap_or_else(|error| panic!("{error} in {script}"))
    }

    /// The visible text of each element that a CSS selector finds.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        // It fails while a page is being replaced.
        let texts = self.try_run(&format!("return {all}.map((it) => it.innerText)"));
        texts.map(items).unwrap_or_default().iter().map(text).collect()
    }

    /// The text of the element that has the focus.
    #[track_caller]
    pub fn focused(&self) -> String {
        text(&self.run("return document.activeElement.innerText"))
    }

    /// Waits until one element that the selector finds shows all of `parts`.
    #[track_caller]
    pub fn sees(&self, selector: &str, parts: &[&str]) {
        until(&format!("{parts:?} in {selector}"), || {
            self.texts(selector).iter().any(|text| parts.iter().all(|part| text.contains(part)))
        });
    }

    /// Waits for a link or button with this label, in the dialog if one is open, and clicks it.
    #[track_caller]
    pub fn click(&self, label: &str) {
        let own = format!("*[self::a or self::button][normalize-space(text())={}]", json!(label));
        self.click_on(&format!("//dialog//{own} | /*[not(//dialog)]//{own}"));
    }

    #[track_caller]
    fn click_on(&self, path: &str) {
        eventually(&format!("a click on {path}"), || {
            let found = self.order("element", json!({"using": "xpath", "value": path})).ok()?;
            let id = text(found.as_object()?.values().next()?);
            self.order(&format!("element/{id}/click"), json!({})).ok()
        });
    }

    /// Types, wherever the focus is.
    #[track_caller]
    pub fn press(&self, keys: &str) {
        let stroke = |key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        let strokes: Vec<_> = keys.chars().flat_map(stroke).collect();
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": strokes});
        self.order("actions", json!({"actions": [keyboard]})).unwrap();
    }

    /// Waits until no element that the selector finds shows `part`.
    #[track_caller]
    pub fn sees_no(&self, selector: &str, part: &str) {
        until(&format!("no {part:?} in {selector}"), || {
            !self.texts(selector).iter().any(|text| text.contains(part))
        });
    }

    /// Waits for the list with this label, and picks the option with this text.
    #[track_caller]
    pub fn choose(&self, label: &str, option: &str) {
        let (label, option) = (json!(label), json!(option));
        self.click_on(&format!("//label[span={label}]//option[.={option}]"));
    }

    #[track_caller]
    pub fn back(&self) {
        self.order("back", json!({})).unwrap();
    }

    /// Opens a tab, does `work` in it, closes it and returns to this one.
    #[track_caller]
    pub fn in_another_tab(&self, work: impl FnOnce()) {
        let first = self.request("GET", "window", "").unwrap();
        let second = self.order("window/new", json!({"type": "tab"})).unwrap();
        self.order("window", second).unwrap();
        work();
        self.request("DELETE", "window", "").unwrap();
        self.order("window", json!({"handle": first})).unwrap();
    }

    /// Sends a command of the DevTools protocol, such as `Emulation.setTimezoneOverride`.
    #[track_caller]
    pub fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.order("goog/cdp/execute", json!({"cmd": command, "params": parameters})).unwrap()
    }

    /// Saves a picture of the whole page, as a PNG.
    #[track_caller]
    pub fn screenshot(&self, file: &Path) {
        let taken = self.devtools("Page.captureScreenshot", json!({"captureBeyondViewport": true}));
        let picture = BASE64_STANDARD.decode(text(&taken["data"])).expect("Base64");
        fs::write(file, picture).expect("a writable directory");
    }

    /// The exceptions and broken security policies since the last call. Failed requests are not.
    #[track_caller]
    pub fn errors(&self) -> Vec<String> {
        let entries = items(self.order("se/log", json!({"type": "browser"})).unwrap());
        let own = entries.iter().filter(|entry| entry["source"] != "network");
        own.map(|entry| text(&entry["message"])).collect()
    }

    fn try_run(&self, script: &str) -> Result<Value, String> {
        let script = format!("return (async () => {{ {script} }})()");
        self.order("execute/sync", json!({"script": script, "args": []}))
    }

    fn order(&self, name: &str, body: Value) -> Result<Value, String> {
        self.request("POST", name, &body.to_string())
    }

    fn request(&self, method: &str, name: &str, body: &str) -> Result<Value, String> {
        let answer = self.api.request(method, &format!("{}/{name}", self.session), body);
        let answer = answer.map_err(|error| error.to_string())?;
        if answer.status == 200 { Ok(answer.json()["value"].take()) } else { Err(answer.text) }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if thread::panicking() {
            let log = self.order("se/log", json!({"type": "browser"})).unwrap_or_default();
            eprintln!("---- the page ----\n{}\n{log:#}", self.texts("body").concat());
        }
        // The sandbox ends whatever is left.
        let _ = self.api.request("DELETE", &self.session, "");
    }
}
