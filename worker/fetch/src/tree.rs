//! Writes below one directory. The kernel resolves each path, and refuses one that leads out.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{
    self, AtFlags, FileType, Gid, Mode, OFlags, ResolveFlags, Timespec, Timestamps, Uid,
};
use rustix::io::Errno;

use crate::Error;

/// Deeper trees could not be removed again within the limit on open files.
const MAX_DEPTH: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner {
    pub uid: u32,
    pub gid: u32,
}

#[derive(Clone, Copy)]
pub struct Attributes {
    pub mode: u32,
    /// `None` leaves this process's.
    pub owner: Option<Owner>,
    /// Unix seconds.
    pub modified: Option<i64>,
}

impl Attributes {
    pub const FILE: Self = Self { mode: 0o644, owner: None, modified: None };
    pub const DIRECTORY: Self = Self { mode: 0o755, ..Self::FILE };

    /// The owner goes first, since changing it clears the set-ID bits.
    pub fn apply(self, file: &File) -> Result<(), Error> {
        let (uid, gid) = self.ids()?;
        fs::fchown(file, uid, gid)?;
        fs::fchmod(file, Mode::from_raw_mode(self.mode & 0o7777))?;
        if let Some(tv_sec) = self.modified {
            let time = Timespec { tv_sec, tv_nsec: 0 };
            fs::futimens(file, &Timestamps { last_access: time, last_modification: time })?;
        }
        Ok(())
    }

    fn ids(self) -> Result<(Option<Uid>, Option<Gid>), Error> {
        if self.owner.is_some_and(|it| it.uid == u32::MAX || it.gid == u32::MAX) {
            return Err(Error::permanent("its owner is not a valid ID"));
        }
        Ok(self.owner.map(|it| (Uid::from_raw(it.uid), Gid::from_raw(it.gid))).unzip())
    }
}

pub struct Tree {
    root: OwnedFd,
    resolve: ResolveFlags,
    /// Of the directories that a path implies.
    implied: Attributes,
}

impl Tree {
    /// Links that stay inside are followed.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let root = File::open(path)?.into();
        Ok(Self { root, resolve: ResolveFlags::BENEATH, implied: Attributes::DIRECTORY })
    }

    /// For a tree that others can change meanwhile: no link at all is followed.
    pub fn open_shared(path: &Path, owner: Option<Owner>) -> Result<Self, Error> {
        let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        let implied = Attributes { owner, ..Attributes::DIRECTORY };
        Ok(Self { resolve, implied, ..Self::open(path)? })
    }

    /// Makes it and its parents, unless they exist. Anything else in its place is replaced.
    pub fn directory(&self, path: &Path) -> Result<File, Error> {
        if relative(path)?.file_name().is_none() {
            return self.make_all(Path::new(""));
        }
        self.at(path, |parent, name| {
            let found = fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW);
            if !found.is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_dir()) {
                remove(parent, name)?;
                self.make_directory(parent, name)?;
            }
            let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            Ok(fs::openat(parent, name, flags, Mode::empty())?.into())
        })
    }

    pub fn file(
        &self,
        path: &Path,
        content: &mut impl Read,
        how: Attributes,
    ) -> Result<File, Error> {
        self.replace(path, |parent, name| {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(fs::openat(parent, name, flags, Mode::RUSR | Mode::WUSR)?);
            io::copy(content, &mut file)?;
            how.apply(&file).map(|()| file)
        })
    }

    pub fn symlink(&self, path: &Path, target: &Path, how: Attributes) -> Result<(), Error> {
        self.replace(path, |parent, name| {
            let (uid, gid) = how.ids()?;
            fs::symlinkat(target, parent, name)?;
            Ok(fs::chownat(parent, name, uid, gid, AtFlags::SYMLINK_NOFOLLOW)?)
        })
    }

    pub fn hard_link(&self, path: &Path, target: &Path) -> Result<(), Error> {
        self.at(target, |from, old| {
            self.replace(path, |to, new| Ok(fs::linkat(from, old, to, new, AtFlags::empty())?))
        })
    }

    /// A FIFO, or a device with the number 0.
    pub fn special(&self, path: &Path, kind: FileType, how: Attributes) -> Result<(), Error> {
        self.replace(path, |parent, name| {
            let (uid, gid) = how.ids()?;
            fs::mknodat(parent, name, kind, Mode::from_raw_mode(how.mode & 0o777), 0)?;
            Ok(fs::chownat(parent, name, uid, gid, AtFlags::SYMLINK_NOFOLLOW)?)
        })
    }

    /// Returns once all that was written is durable.
    pub fn sync(&self) -> Result<(), Error> {
        Ok(fs::syncfs(&self.root)?)
    }

    fn replace<T>(
        &self,
        path: &Path,
        create: impl FnOnce(&File, &OsStr) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.at(path, |parent, name| remove(parent, name).and_then(|()| create(parent, name)))
    }

    fn at<T>(
        &self,
        path: &Path,
        act: impl FnOnce(&File, &OsStr) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let done = relative(path).and_then(|path| {
            let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::ISDIR)?;
            act(&self.make_all(parent)?, name)
        });
        done.map_err(|error| error.about(format_args!("{:.200?}", path.to_string_lossy())))
    }

    fn make_all(&self, path: &Path) -> Result<File, Error> {
        let open = || loop {
            let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
            match fs::openat2(
                &self.root,
                Path::new(".").join(path),
                flags,
                Mode::empty(),
                self.resolve,
            ) {
                // A rename elsewhere kept the kernel from being sure.
                Err(Errno::AGAIN) => {}
                opened => return opened,
            }
        };
        let opened = match (open(), path.parent().zip(path.file_name())) {
            (Err(Errno::NOENT), Some((parent, name))) => {
                self.make_directory(&self.make_all(parent)?, name)?;
                open()
            }
            (opened, _) => opened,
        };
        match opened {
            Err(Errno::XDEV | Errno::LOOP) => Err(leads_out()),
            opened => Ok(opened?.into()),
        }
    }

    fn make_directory(&self, parent: &File, name: &OsStr) -> Result<(), Error> {
        match fs::mkdirat(parent, name, Mode::RWXU) {
            Err(Errno::EXIST) => return Ok(()),
            made => made?,
        }
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        self.implied.apply(&fs::openat(parent, name, flags, Mode::empty())?.into())
    }
}

/// Of directories, only an empty one is removed.
fn remove(parent: &File, name: &OsStr) -> Result<(), Error> {
    match fs::unlinkat(parent, name, AtFlags::empty()) {
        Err(Errno::NOENT) => Ok(()),
        Err(Errno::ISDIR) => Ok(fs::unlinkat(parent, name, AtFlags::REMOVEDIR)?),
        removed => Ok(removed?),
    }
}

/// Archives may write a path as if it were absolute.
pub fn relative(path: &Path) -> Result<PathBuf, Error> {
    if path.components().any(|part| part == Component::ParentDir) {
        return Err(leads_out());
    }
    if path.components().count() > MAX_DEPTH {
        return Err(Error::permanent(format_args!("the path is more than {MAX_DEPTH} deep")));
    }
    Ok(path.components().filter(|part| matches!(part, Component::Normal(_))).collect())
}

pub fn leads_out() -> Error {
    Error::permanent("the path, or a link in it, leads out of its directory")
}
