//! A container's first process: its command, user, environment and capabilities.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::ops::RangeInclusive;
use std::path::Path;

use drover_config::Capabilities;
use nix::unistd::{self, User};
use serde_json::{Value, json};

use super::etc::{Account, Accounts};
use super::mounts::INIT;
use super::plan::Plan;
use crate::alloc_dir::host_user;

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const MAX_OOM_SCORE: u64 = 1000;

impl Plan<'_> {
    pub fn process(&self, granted: Capabilities, hostname: Option<&str>) -> Result<Value, String> {
        let (settings, account) = (&self.settings, self.account()?);
        let image = self.image.as_ref().map(|image| &image.config);
        let mut env = BTreeMap::from([("PATH", DEFAULT_PATH), ("HOME", &*account.home)]);
        env.extend(hostname.filter(|_| image.is_some()).map(|name| ("HOSTNAME", name)));
        env.extend(image.is_none().then(|| ("USER", host_user(self.task.task))));
        env.extend(image.iter().flat_map(|it| &it.env).filter_map(|it| it.split_once('=')));
        env.extend(self.task.env.variables.iter().map(|(name, value)| (&**name, &**value)));

        let given = settings.text("work_dir")?.or(settings.text("working_dir")?);
        if given.as_ref().is_some_and(|dir| !dir.starts_with('/')) {
            return Err("\"work_dir\" must be an absolute path".to_owned());
        }
        let work_dir = given.or(image.map(|it| it.working_dir.clone())).unwrap_or_default();
        let score = settings.number("oom_score_adj")?.unwrap_or(0);
        if score > MAX_OOM_SCORE {
            return Err("\"oom_score_adj\" must be from 0 to 1000".to_owned());
        }
        // Going below the agent's own score takes a privilege that it may lack.
        let own = procfs::process::Process::myself().and_then(|it| it.oom_score_adj());
        let score = score.max(own.unwrap_or(0).try_into().unwrap_or(0));
        // A user other than root keeps only ambient ones, and in Docker there are none.
        let ambient = if image.is_some() { 0 } else { self.listed("cap_add")?.0 & granted.0 };
        let [granted, ambient] = [granted, Capabilities(ambient)]
            .map(|set| Vec::from_iter(set.names().map(|it| format!("CAP_{}", it.to_uppercase()))));
        Ok(json!({
            "args": self.command_line()?,
            "cwd": Path::new("/").join(work_dir),
            "env": Vec::from_iter(env.iter().map(|(name, value)| format!("{name}={value}"))),
            "user": {"uid": account.uid, "gid": account.gid, "additionalGids": account.groups},
            "capabilities": {
                "bounding": granted,
                "effective": granted,
                "permitted": granted,
                "inheritable": ambient,
                "ambient": ambient,
            },
            // The only `security_opt` that gets this far asks for it.
            "noNewPrivileges": image.is_none() || !settings.list("security_opt")?.is_empty(),
            "oomScoreAdj": score,
            "rlimits": self.rlimits()?,
        }))
    }

    fn command_line(&self) -> Result<Vec<String>, String> {
        let (settings, args) = (&self.settings, self.settings.list("args")?);
        let Some(image) = &self.image else {
            return Ok([vec![self.own_program(settings.required("command")?)], args].concat());
        };
        let mut entrypoint = settings.list("entrypoint")?;
        let mut command = Vec::from_iter(settings.text("command")?.into_iter().chain(args));
        if entrypoint.is_empty() {
            entrypoint.clone_from(&image.config.entrypoint);
            if command.is_empty() {
                command.clone_from(&image.config.cmd);
            }
        }
        // An entry point of `[""]` turns the image's off.
        entrypoint.retain(|word| !word.is_empty());
        if entrypoint.is_empty() && command.is_empty() {
            return Err("neither the task nor its image has a command".to_owned());
        }
        let init = if settings.flag("init")? { vec![INIT.into(), "--".into()] } else { Vec::new() };
        Ok([init, entrypoint, command].concat())
    }

    /// The task's own files come before the `PATH`, and its directory is its root.
    fn own_program(&self, command: String) -> String {
        let (dir, root) = (&self.task.dir, self.task.dir.task(&self.task.task.name));
        let own = [Path::new("/local").join(&command), Path::new("/").join(&command)];
        let on_host = |path: &Path| root.join(path.strip_prefix("/").unwrap_or(path));
        let Some(found) = own.iter().find(|path| on_host(path).is_file()) else { return command };
        // If it cannot be, starting it says why.
        let _ = dir.make_executable(&on_host(found));
        found.display().to_string()
    }

    fn account(&self) -> Result<Account, String> {
        let Some(image) = &self.image else { return self.host_account() };
        let (accounts, user) = (Accounts::of(&image.layers), &self.task.task.user);
        let mut account = accounts.find(if user.is_empty() { &image.config.user } else { user })?;
        for group in self.settings.list("group_add")? {
            account.groups.push(accounts.group(&group)?);
        }
        Ok(account)
    }

    /// An `exec` task sees the host's `/etc`, so root could read the node's keys there.
    fn host_account(&self) -> Result<Account, String> {
        let (name, config) = (host_user(self.task.task), &self.runtime.config.exec);
        let user = User::from_name(name).ok().flatten();
        let user = user.ok_or_else(|| format!("there is no user {name:?} on this node"))?;
        let groups =
            CString::new(name).ok().and_then(|it| unistd::getgrouplist(&it, user.gid).ok());
        let groups = groups.ok_or_else(|| format!("cannot list the groups of {name:?}"))?;
        let groups = Vec::from_iter(groups.into_iter().map(|group| group.as_raw()));
        let is_in =
            |ranges: &[RangeInclusive<u32>], id: u32| ranges.iter().any(|it| it.contains(&id));
        if user.uid.is_root()
            || is_in(&config.denied_host_uids, user.uid.as_raw())
            || groups.iter().any(|group| is_in(&config.denied_host_gids, *group))
        {
            return Err(format!("this node does not run exec tasks as {name:?}"));
        }
        let home = user.dir.display().to_string();
        Ok(Account { uid: user.uid.as_raw(), gid: user.gid.as_raw(), groups, home })
    }

    /// None is beyond the agent's own bounding set, or the runtime would fail.
    pub fn capabilities(&self, is_privileged: bool) -> Result<Capabilities, String> {
        let status = procfs::process::Process::myself().and_then(|it| it.status());
        let available = status.ok().and_then(|it| it.capbnd).unwrap_or(u64::MAX);
        if is_privileged {
            return Ok(Capabilities(available));
        }
        let (allowed, plugin) = match self.image {
            Some(_) => (self.runtime.config.docker.allow_caps.0, "docker"),
            None => (self.runtime.config.exec.allow_caps.0, "exec"),
        };
        let (added, dropped) = (self.listed("cap_add")?.0, self.listed("cap_drop")?.0);
        if let Some(name) = Capabilities(added & !allowed).names().next() {
            return Err(format!("{name} is not in allow_caps of this node's plugin {plugin:?}"));
        }
        // With `all` in one list, the other holds the exceptions.
        let wanted = match added {
            u64::MAX => !dropped,
            _ => Capabilities::usual().0 & allowed & !dropped | added,
        };
        Ok(Capabilities(wanted & available))
    }

    fn listed(&self, key: &str) -> Result<Capabilities, String> {
        let names = self.settings.list(key)?;
        Capabilities::parse(names.iter().map(String::as_str)).map_err(|it| format!("{key:?} {it}"))
    }

    fn rlimits(&self) -> Result<Vec<Value>, String> {
        let number = |text: &str| if text == "-1" { Some(u64::MAX) } else { text.parse().ok() };
        let limit = |(name, value): (String, String)| {
            let (soft, hard) = value.split_once(':').unwrap_or((&value, &value));
            let malformed = || format!("the ulimit {name:?} must be a number, or SOFT:HARD");
            let (soft, hard) = number(soft).zip(number(hard)).ok_or_else(malformed)?;
            Ok(
                json!({"type": format!("RLIMIT_{}", name.to_uppercase()), "soft": soft, "hard": hard}),
            )
        };
        self.settings.pairs("ulimit")?.into_iter().map(limit).collect()
    }
}
