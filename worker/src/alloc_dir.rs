//! An allocation's directory, and the one way to reach what is in it.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};

use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Component, Path, PathBuf};

use drover_model::{DriverKind, Task};
use nix::errno::Errno;
use nix::fcntl::{OFlag, openat, renameat};
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{UnlinkatFlags, User, geteuid, unlinkat};

use crate::files::open_entry;

const SECRETS: &str = "secrets";
/// The directories of a task that are never served.
const UNSERVED: [&str; 2] = [SECRETS, "private"];
const OUTSIDE: &str = "Path escapes the alloc directory";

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
    !["", ".", "..", AllocDir::SHARED].contains(&name) && !name.contains(['/', '\0'])
}

fn has_image(task: &Task) -> bool {
    task.driver_kind().is_some_and(DriverKind::runs_images)
}

/// The host's user that a task runs as. It is empty for the agent's own, and for an image's.
pub fn host_user(task: &Task) -> &str {
    match task.driver_kind() {
        _ if has_image(task) => "",
        Some(DriverKind::Exec) if task.user.is_empty() => "nobody",
        _ => &task.user,
    }
}

/// The mode of a file that only the task may read. An image's processes may become any user, so
/// what keeps the host's users out is the directory around the task's mounts.
pub fn secret_mode(task: &Task) -> u32 {
    if has_image(task) { 0o644 } else { 0o600 }
}

#[derive(Clone, Copy, Default)]
pub struct Ownership {
    pub mode: u32,
    /// `None` leaves the agent's.
    pub uid: Option<u32>,
    pub gid: Option<u32>,
}

impl Ownership {
    fn of_agent(mode: u32) -> Self {
        Self { mode, ..Self::default() }
    }

    /// A user that does not exist is reported when the task starts.
    pub fn of_task(task: &Task, mode: u32) -> Self {
        if has_image(task) {
            // Names are the image's own, and it may not have arrived yet.
            let (user, group) = task.user.split_once(':').unwrap_or((&task.user, "0"));
            let uid = user.parse().ok();
            return Self { mode, uid, gid: uid.and(group.parse().ok()) };
        }
        let name = host_user(task);
        let user = (!name.is_empty() && geteuid().is_root()).then(|| User::from_name(name).ok()?);
        let (uid, gid) = user.flatten().map(|user| (user.uid.as_raw(), user.gid.as_raw())).unzip();
        Self { mode, uid, gid }
    }

    fn apply(self, file: &File) -> io::Result<()> {
        fchown(file, self.uid, self.gid)?;
        file.set_permissions(Permissions::from_mode(self.mode))
    }
}

#[derive(Clone)]
pub struct AllocDir(PathBuf);

impl AllocDir {
    /// The directory that a group's tasks share.
    pub const SHARED: &str = "alloc";
    pub const LOGS: &str = "alloc/logs";

    /// The path must have no link in it.
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn shared(&self) -> PathBuf {
        self.0.join(Self::SHARED)
    }

    pub fn task(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Lets only the agent's user in.
    pub fn close(&self) -> io::Result<()> {
        fs::set_permissions(&self.0, Permissions::from_mode(0o700))
    }

    /// Creates whatever is missing.
    pub fn build(&self, task: &Task) -> io::Result<()> {
        let open = Ownership::of_agent(0o777);
        make(&self.0, Ownership::of_agent(0o755))?;
        make(&self.shared(), open)?;
        for name in ["data", "logs", "tmp"] {
            make(&self.shared().join(name), open)?;
        }
        let dir = self.task(&task.name);
        let closed = if has_image(task) {
            Ownership::of_agent(0o700)
        } else {
            Ownership::of_task(task, 0o700)
        };
        let is_new = make(&dir, closed)?;
        if has_image(task) {
            // The directory stays closed. The container gets what is in it as mounts.
            make(&dir.join(SECRETS), open)?;
            make(&dir.join("local"), open)?;
        }
        for name in UNSERVED {
            make(&dir.join(name), closed)?;
        }
        make(&dir.join("tmp"), Ownership::of_agent(0o1777))?;
        // Other tasks may add files, but the sticky bit keeps them from replacing this one's.
        let sticky = Ownership { mode: 0o1777, ..closed };
        make(&dir.join("local"), sticky)?;
        let dir = open_directory(&dir)?;
        if !has_image(task) && (is_new || dir.metadata()?.permissions().mode() & 0o7777 == 0o777) {
            sticky.apply(&dir)?;
        }
        Ok(())
    }

    pub fn secrets(&self, task: &Task) -> PathBuf {
        self.task(&task.name).join(SECRETS)
    }

    /// Opens a file or directory for reading, unless it is secret or lies outside.
    pub fn open(&self, path: &str) -> io::Result<File> {
        self.open_if(Path::new(path), |relative| {
            let mut parts = relative.iter();
            let in_task = parts.next().is_some_and(|first| first != Self::SHARED);
            if in_task && parts.next().is_some_and(|part| UNSERVED.iter().any(|name| part == *name))
            {
                return Err(refusal(&format!("Reading secret file prohibited: {path}")));
            }
            Ok(())
        })
    }

    /// Lets a program in the directory run: a download or a template has no mode of its own.
    pub fn make_executable(&self, program: &Path) -> io::Result<()> {
        let Ok(inside) = program.strip_prefix(&self.0) else { return Ok(()) };
        let file = self.open_if(inside, |_| Ok(()))?;
        let found = file.metadata()?;
        // A task could have linked a file of another's here.
        if found.is_file() && found.nlink() == 1 && found.mode() & 0o111 == 0 {
            let mode = found.mode() & 0o777;
            file.set_permissions(Permissions::from_mode(mode | (mode & 0o444) >> 2))?;
        }
        Ok(())
    }

    /// Reads a text file for the worker's own use, so the secret directories are allowed.
    pub fn read(&self, path: &Path, max_bytes: u64) -> io::Result<String> {
        let file = self.open_if(path, |_| Ok(()))?;
        if file.metadata()?.len() > max_bytes {
            return Err(io::Error::other(format!("it is longer than {max_bytes} bytes")));
        }
        io::read_to_string(file.take(max_bytes))
    }

    /// Replaces a file in one step, and makes its directories. It follows no link.
    pub fn write(&self, path: &Path, content: &[u8], ownership: Ownership) -> io::Result<()> {
        let path = without_dots(path)?;
        let (parents, name) = path.parent().zip(path.file_name()).ok_or(Errno::EISDIR)?;
        let parent = self.make_directories(parents)?;
        let draft = format!(".draft-{:x}", rand::random::<u64>());
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let mut file = File::from(openat(&parent, draft.as_str(), flags, Mode::S_IRUSR)?);
        let written = file.write_all(content).and_then(|()| ownership.apply(&file));
        let placed = written.and_then(|()| Ok(renameat(&parent, draft.as_str(), &parent, name)?));
        // The first error is the one to report.
        placed.inspect_err(|_| _ = unlinkat(&parent, draft.as_str(), UnlinkatFlags::NoRemoveDir))
    }

    /// Makes what is missing of a path without dots, and opens its end. It follows no link.
    pub fn make_directories(&self, path: &Path) -> io::Result<File> {
        path.iter().try_fold(File::open(&self.0)?, |parent, name| {
            match mkdirat(&parent, name, Mode::from_bits_truncate(0o755)) {
                Ok(()) | Err(Errno::EEXIST) => open_entry(&parent, name),
                Err(error) => Err(error.into()),
            }
        })
    }

    /// Opens anything in it for a container to mount. The top is the worker's own.
    pub fn open_part(&self, path: &Path) -> io::Result<File> {
        self.open_if(path, |inside| inside.file_name().map(drop).ok_or_else(|| refusal(OUTSIDE)))
    }

    fn open_if(&self, path: &Path, check: impl Fn(&Path) -> io::Result<()>) -> io::Result<File> {
        // Check the path as written first, so that an error does not reveal whether the file
        // exists.
        let asked = without_dots(path)?;
        check(&asked)?;
        let real = self.0.join(asked).canonicalize()?;
        let relative = real.strip_prefix(&self.0).map_err(|_| refusal(OUTSIDE))?;
        check(relative)?;
        // A task may put a link in the way meanwhile, so this walk follows none.
        relative.iter().try_fold(File::open(&self.0)?, |parent, name| open_entry(&parent, name))
    }
}

pub fn without_dots(path: &Path) -> io::Result<PathBuf> {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => plain.push(name),
            Component::ParentDir if !plain.pop() => return Err(refusal(OUTSIDE)),
            _ => {}
        }
    }
    Ok(plain)
}

fn refusal(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, why)
}

/// False if it was there already.
fn make(path: &Path, ownership: Ownership) -> io::Result<bool> {
    match fs::create_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(false),
        created => created?,
    }
    ownership.apply(&open_directory(path)?).map(|()| true)
}

/// Fails if a task has put a link in its place.
pub fn open_directory(path: &Path) -> io::Result<File> {
    let flags = OFlag::O_NOFOLLOW | OFlag::O_DIRECTORY;
    File::options().read(true).custom_flags(flags.bits()).open(path)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn nothing_secret_or_outside_is_reached() {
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

        let write = |path: &str| dir.write(Path::new(path), b"new", Ownership::of_agent(0o640));
        assert!(write("../other").is_err() && write("t/up/other").is_err());
        for path in ["t/out", "t/secrets/deep/file"] {
            write(path).unwrap();
            assert_eq!(dir.read(Path::new(path), 3).unwrap(), "new");
        }
        assert_eq!(fs::read_to_string(root.join("other")).unwrap(), "content");
    }
}
