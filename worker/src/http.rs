//! As much HTTP/1 as checks and disk migration need: one exchange on each connection.

use std::io::{self, Write};

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

const MAX_HEAD: u64 = 64 << 10;
const MAX_HEADERS: usize = 128;

/// A message up to its body.
pub struct Head(Vec<u8>);

impl Head {
    pub async fn read(from: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Self> {
        let (mut head, mut from) = (Vec::new(), from.take(MAX_HEAD));
        while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
            if from.read_until(b'\n', &mut head).await? == 0 {
                return Err(io::Error::other("the HTTP header is cut short or too long"));
            }
        }
        Ok(Self(head))
    }

    pub fn status(&self) -> io::Result<u16> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut response = httparse::Response::new(&mut headers);
        // The status is read first, and a fault in a later line does not change it.
        let _ = response.parse(&self.0);
        response.code.ok_or_else(|| io::Error::other("the answer is not HTTP"))
    }

    /// The path of a `GET` without its query, and the value of one header.
    pub fn get_request(&self, header: &str) -> Option<(&str, &[u8])> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(&self.0).ok()?;
        let path = request.path.filter(|_| request.method == Some("GET"))?.split('?').next()?;
        let found = request.headers.iter().find(|it| it.name.eq_ignore_ascii_case(header));
        Some((path, found.map_or(&[], |found| found.value)))
    }

    /// Whether a request is of HTTP/1.1.
    pub fn accepts_chunks(&self) -> bool {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(&self.0).is_ok() && request.version == Some(1)
    }
}

pub fn response_head(status: &str, is_chunked: bool) -> String {
    let encoding = if is_chunked { "Transfer-Encoding: chunked\r\n" } else { "" };
    format!("HTTP/1.1 {status}\r\n{encoding}Connection: close\r\n\r\n")
}

/// A body with one chunk for each write. Its reader can tell if it is never finished.
pub struct Chunked<W>(pub W);

impl<W: Write> Chunked<W> {
    pub fn finish(mut self) -> io::Result<()> {
        self.0.write_all(b"0\r\n\r\n")?;
        self.0.flush()
    }
}

impl<W: Write> Write for Chunked<W> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        // An empty chunk would end the body.
        if !data.is_empty() {
            let size = format!("{:x}\r\n", data.len());
            self.0.write_all(&[size.as_bytes(), data, b"\r\n"].concat())?;
        }
        Ok(data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Fails on a part that would break out of its place.
pub fn request(line: [&str; 3], headers: &[(&str, &str)], body: &str) -> Result<String, String> {
    let mut words = line.into_iter().chain(headers.iter().map(|(name, _)| *name));
    let unfit = words.find(|word| word.contains(|c: char| c == ' ' || c.is_control()));
    if let Some(unfit) = unfit {
        return Err(format!("{unfit:?} cannot be part of an HTTP request"));
    }
    let mut request = line.join(" ") + "\r\nConnection: close\r\n";
    for (name, value) in headers {
        if value.contains(['\r', '\n', '\0']) {
            return Err(format!("the HTTP header {name:?} holds a line break"));
        }
        request.extend([*name, ": ", *value, "\r\n"]);
    }
    if !body.is_empty() || line[0] != "GET" {
        request += &format!("Content-Length: {}\r\n", body.len());
    }
    Ok(request + "\r\n" + body)
}
