//! Why a value cannot be decoded, and where in it.

use std::fmt;

#[derive(Debug)]
pub struct Error(Box<Fault>);

#[derive(Debug)]
struct Fault {
    /// Such as `.Job.TaskGroups[0]`. It grows at the front as the error travels outwards.
    path: String,
    message: String,
}

impl Error {
    #[cold]
    pub(crate) fn new(message: &dyn fmt::Display) -> Self {
        Self(Box::new(Fault { path: String::new(), message: message.to_string() }))
    }

    #[cold]
    pub(crate) fn in_field(mut self, name: &[u8]) -> Self {
        self.0.path.insert_str(0, &format!(".{}", String::from_utf8_lossy(name)));
        self
    }

    #[cold]
    pub(crate) fn in_element(mut self, place: u32) -> Self {
        self.0.path.insert_str(0, &format!("[{place}]"));
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Fault { path, message } = &*self.0;
        match path.strip_prefix('.').unwrap_or(path) {
            "" => f.write_str(message),
            path => write!(f, "{path}: {message}"),
        }
    }
}

impl std::error::Error for Error {}

impl serde::de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(&message)
    }
}
