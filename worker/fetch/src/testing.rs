//! A web server on loopback, and archives to serve from it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tar::{EntryType, Header};

use crate::{CancelOnDrop, Deadline};

pub fn deadline() -> (Deadline, CancelOnDrop) {
    Deadline::after(Duration::from_secs(60))
}

pub struct Server {
    pub address: String,
    /// The head of each request, in lower case.
    pub requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `answer` is given a request's target and head, and gives the whole response.
    pub fn start(answer: impl Fn(&str, &str) -> Vec<u8> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server =
            Self { address: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let mut reader = BufReader::new(&stream);
                // Anything else is a TLS handshake.
                if reader
                    .fill_buf()
                    .is_ok_and(|start| start.first().is_some_and(u8::is_ascii_uppercase))
                {
                    let lines =
                        reader.lines().map_while(Result::ok).take_while(|it| !it.is_empty());
                    let head = Vec::from_iter(lines).join("\n");
                    requests.lock().push(head.to_lowercase());
                    let _ = (&stream)
                        .write_all(&answer(head.split(' ').nth(1).unwrap(), &head.to_lowercase()));
                }
            }
        });
        server
    }

    pub fn count(&self, part: &str) -> usize {
        self.requests.lock().iter().filter(|head| head.contains(part)).count()
    }
}

pub fn reply(status: u16, header: &str, body: &[u8]) -> Vec<u8> {
    let header = if header.is_empty() { String::new() } else { format!("{header}\r\n") };
    let head = format!(
        "HTTP/1.1 {status} X\r\nConnection: close\r\n{header}Content-Length: {}\r\n\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}

/// Each entry is a path, a kind, and a content or a link's target. No path is checked.
pub fn tar(entries: &[(&str, EntryType, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, kind, text) in entries {
        let mut header = Header::new_gnu();
        let content = if kind.is_file() { text.as_bytes() } else { &[] };
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        if !kind.is_file() {
            header.as_old_mut().linkname[..text.len()].copy_from_slice(text.as_bytes());
        }
        header.set_entry_type(*kind);
        header.set_size(content.len() as u64);
        header.set_mode(0o4755);
        header.set_uid(nix::unistd::geteuid().as_raw().into());
        header.set_gid(nix::unistd::getegid().as_raw().into());
        header.set_cksum();
        archive.append(&header, content).unwrap();
    }
    archive.into_inner().unwrap()
}

pub fn gzip(data: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

/// In two frames, with one to skip between them.
pub fn zstd(data: &[u8]) -> Vec<u8> {
    let frame =
        |part| ruzstd::encoding::compress_to_vec(part, ruzstd::encoding::CompressionLevel::Fastest);
    let (first, second) = data.split_at(data.len() / 3);
    [frame(first), vec![0x50, 0x2a, 0x4d, 0x18, 1, 0, 0, 0, 9], frame(second)].concat()
}
