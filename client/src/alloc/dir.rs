//! An allocation's directory, and the one way to open what is in it.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Component, Path, PathBuf};

use drover_model::Task;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use nix::unistd::{User, geteuid};

/// The directory that a group's tasks share.
const SHARED: &str = "alloc";
/// The directories of a task that are never served.
const UNSERVED: [&str; 2] = ["secrets", "private"];

/// Creates the directory of all allocations. Tasks' users can pass through it, but not list it.
pub fn prepare_root(root: &Path) -> io::Result<PathBuf> {
    if !root.is_dir() {
        fs::create_dir_all(root)?;
        fs::set_permissions(root, Permissions::from_mode(0o711))?;
    }
    root.canonicalize()
}

/// Whether a task can have a directory of this name.
pub fn is_task_name(name: &str) -> bool {
    !["", ".", "..", SHARED].contains(&name) && !name.contains(['/', '\0'])
}

#[derive(Clone)]
pub struct AllocDir(PathBuf);

impl AllocDir {
    pub const LOGS: &str = "alloc/logs";

    /// The path must have no link in it.
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn shared(&self) -> PathBuf {
        self.0.join(SHARED)
    }

    pub fn task(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Creates whatever is missing.
    pub fn build(&self, task: &Task) -> io::Result<()> {
        make(&self.0, 0o755, None)?;
        make(&self.shared(), 0o777, None)?;
        for name in ["data", "logs", "tmp"] {
            make(&self.shared().join(name), 0o777, None)?;
        }
        let dir = self.task(&task.name);
        make(&dir, 0o777, None)?;
        make(&dir.join("local"), 0o777, None)?;
        make(&dir.join("tmp"), 0o1777, None)?;
        // A user that does not exist is reported when the task starts.
        let owner = User::from_name(&task.user).ok().flatten().filter(|_| geteuid().is_root());
        UNSERVED.iter().try_for_each(|name| make(&dir.join(name), 0o700, owner.as_ref()))
    }

    /// Opens a file or directory for reading, unless it is secret or lies outside.
    pub fn open(&self, path: &str) -> io::Result<File> {
        let refuse = |why: &str| io::Error::new(io::ErrorKind::PermissionDenied, why);
        let outside = || refuse("Path escapes the alloc directory");
        let check = |relative: &Path| {
            let mut parts = relative.iter();
            let in_task = parts.next().is_some_and(|first| first != SHARED);
            if in_task && parts.next().is_some_and(|part| UNSERVED.iter().any(|name| part == *name))
            {
                return Err(refuse(&format!("Reading secret file prohibited: {path}")));
            }
            Ok(())
        };
        // The text is judged first, so that an error does not tell whether such a file exists.
        let mut asked = PathBuf::new();
        for part in Path::new(path).components() {
            match part {
                Component::Normal(name) => asked.push(name),
                Component::ParentDir if !asked.pop() => return Err(outside()),
                _ => {}
            }
        }
        check(&asked)?;
        let real = self.0.join(asked).canonicalize()?;
        let relative = real.strip_prefix(&self.0).map_err(|_| outside())?;
        check(relative)?;
        // A task may put a link in the way meanwhile, so this walk follows none. Nor does it wait
        // for the other end of a FIFO.
        let flags = OFlag::O_RDONLY | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
        relative.iter().try_fold(File::open(&self.0)?, |parent, name| {
            Ok(openat(&parent, name, flags | OFlag::O_NOCTTY, Mode::empty())?.into())
        })
    }
}

/// The names in an open directory, wherever its path leads by now.
pub fn entry_names(dir: &File) -> io::Result<impl Iterator<Item = OsString>> {
    let entries = fs::read_dir(open_path(dir))?;
    Ok(entries.filter_map(|entry| Some(entry.ok()?.file_name())))
}

/// A path to exactly what `file` has open.
pub fn open_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn make(path: &Path, mode: u32, owner: Option<&User>) -> io::Result<()> {
    match fs::create_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(()),
        created => created?,
    }
    let flags = OFlag::O_NOFOLLOW | OFlag::O_DIRECTORY;
    let dir = File::options().read(true).custom_flags(flags.bits()).open(path)?;
    if let Some(owner) = owner {
        fchown(&dir, Some(owner.uid.as_raw()), Some(owner.gid.as_raw()))?;
    }
    dir.set_permissions(Permissions::from_mode(mode))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn nothing_secret_or_outside_is_opened() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path().canonicalize().unwrap();
        let dir = AllocDir::at(root.join("a"));
        dir.build(&Task { name: "t".into(), ..Task::default() }).unwrap();
        for file in ["other", "a/t/local/file", "a/t/secrets/key", "a/t/private/key"] {
            fs::write(root.join(file), "content").unwrap();
        }
        for (link, target) in [
            ("near", "local/file".into()),
            ("absolute", dir.task("t").join("local/file")),
            ("out", root.join("other")),
            ("up", "../..".into()),
            ("hidden", "secrets".into()),
        ] {
            symlink::<PathBuf, _>(target, dir.task("t").join(link)).unwrap();
        }
        for (path, expected) in [
            ("/t/local/file", "content"),
            ("alloc/../t/./local/file", "content"),
            ("t/near", "content"),
            ("t/absolute", "content"),
            ("../other", "Path escapes"),
            ("../absent", "Path escapes"),
            ("t/out", "Path escapes"),
            ("t/up/other", "Path escapes"),
            ("t/secrets", "Reading secret"),
            ("t/secrets/absent", "Reading secret"),
            ("t/local/../private/key", "Reading secret"),
            ("t/hidden/key", "Reading secret"),
        ] {
            let read = dir.open(path).and_then(io::read_to_string);
            let text = read.unwrap_or_else(|error| error.to_string());
            assert!(text.starts_with(expected), "{path}: {text}");
        }
    }
}
