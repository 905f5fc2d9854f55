//! A WebSocket to the agent, with the address, token and certificates of any other request.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::Role;
use ureq::http::{StatusCode, Uri};

use super::{Endpoint, MAX_ERROR_BYTES, Request, tls};

const MAX_HEADERS: usize = 64;

pub trait Connection: AsyncRead + AsyncWrite + Unpin {}

impl<C: AsyncRead + AsyncWrite + Unpin> Connection for C {}

pub type Socket = WebSocketStream<BufReader<Box<dyn Connection>>>;

impl Request<'_> {
    pub async fn socket(self) -> Result<Socket> {
        let endpoints = &self.api.endpoints;
        let mut others = endpoints.count() - 1;
        let (to, connection) = loop {
            let to = endpoints.current();
            let dialled = timeout(to.connect_timeout, self.dial(to)).await;
            match dialled.unwrap_or_else(|_| Err(self.timed_out(to))) {
                Ok(connection) => break (to, connection),
                Err(error) if others == 0 => return Err(error),
                Err(_) => others -= 1,
            }
            endpoints.advance();
        };
        timeout(self.timeout, self.upgrade(to, connection)).await.map_err(|_| self.timed_out(to))?
    }

    fn timed_out(&self, to: &Endpoint) -> anyhow::Error {
        self.api.failure(to, anyhow!("timed out"), true).into()
    }

    /// tungstenite's own handshake drops whatever of a refusal's text comes after its head.
    async fn upgrade(&self, to: &Endpoint, connection: Box<dyn Connection>) -> Result<Socket> {
        let mut connection = BufReader::new(connection);
        connection.write_all(&self.head(to)?).await?;
        connection.flush().await?;
        let (status, length) =
            read_head(&mut connection).await.map_err(|error| self.api.failure(to, error, true))?;
        if status != StatusCode::SWITCHING_PROTOCOLS {
            let mut body = Vec::new();
            connection.take(length.min(MAX_ERROR_BYTES)).read_to_end(&mut body).await?;
            return Err(self.refused(to, status, &body).into());
        }
        Ok(WebSocketStream::from_raw_socket(connection, Role::Client, None).await)
    }

    fn head(&self, to: &Endpoint) -> Result<Vec<u8>> {
        let url: Uri = format!("{}{}", to.base, self.target).parse()?;
        let (target, host) = url.path_and_query().zip(url.authority()).context("not a URL")?;
        let key = BASE64_STANDARD.encode(rand::random::<[u8; 16]>());
        let mut head = format!(
            "GET {target} HTTP/1.1\r\nHost: {host}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
             Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {key}\r\n"
        );
        for (name, value) in &self.api.headers {
            head += &format!("{name}: {}\r\n", value.to_str()?);
        }
        Ok((head + "\r\n").into_bytes())
    }

    async fn dial(&self, to: &Endpoint) -> Result<Box<dyn Connection>> {
        let unreachable = |error: std::io::Error| self.api.failure(to, error.into(), false);
        if let Some(path) = &to.socket {
            return Ok(Box::new(UnixStream::connect(path).await.map_err(unreachable)?));
        }
        let (address, named): (Uri, Uri) = (to.address.parse()?, to.base.parse()?);
        let secure = address.scheme_str() == Some("https");
        let port = address.port_u16().unwrap_or(if secure { 443 } else { 80 });
        let stream = TcpStream::connect((host(&address)?, port)).await.map_err(unreachable)?;
        stream.set_nodelay(true)?;
        if !secure {
            return Ok(Box::new(stream));
        }
        let config = tls::for_socket(to.agent.config().tls_config())?;
        let name = ServerName::try_from(host(&named)?.to_owned())?;
        let secured = TlsConnector::from(Arc::new(config)).connect(name, stream).await;
        Ok(Box::new(secured.map_err(unreachable)?))
    }
}

/// The answer's status, and the length of its body.
async fn read_head(connection: &mut BufReader<impl Connection>) -> Result<(StatusCode, u64)> {
    let (mut head, mut bounded) = (Vec::new(), connection.take(MAX_ERROR_BYTES));
    while !head.ends_with(b"\r\n\r\n") {
        ensure!(bounded.read_until(b'\n', &mut head).await? > 0, "the answer broke off");
    }
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut answer = httparse::Response::new(&mut headers);
    answer.parse(&head)?;
    let length = answer.headers.iter().find(|it| it.name.eq_ignore_ascii_case("content-length"));
    let length = length.and_then(|header| str::from_utf8(header.value).ok()?.parse().ok());
    Ok((StatusCode::from_u16(answer.code.unwrap_or_default())?, length.unwrap_or(0)))
}

fn host(url: &Uri) -> Result<&str> {
    Ok(url.host().context("the address names no host")?.trim_matches(['[', ']']))
}
