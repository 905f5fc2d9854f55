//! A WebSocket to the agent, with the address, token and certificates of any other request.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::Role;
use ureq::http::{StatusCode, Uri};

use super::{MAX_ERROR_BYTES, Request, tls};

const MAX_HEADERS: usize = 64;

pub trait Connection: AsyncRead + AsyncWrite + Unpin {}

impl<C: AsyncRead + AsyncWrite + Unpin> Connection for C {}

pub type Socket = WebSocketStream<BufReader<Box<dyn Connection>>>;

impl Request<'_> {
    pub async fn socket(self) -> Result<Socket> {
        let opened = timeout(self.timeout, self.upgrade()).await;
        opened.map_err(|_| self.api.unreachable(anyhow!("timed out")))?
    }

    /// tungstenite's own handshake drops whatever of a refusal's text comes after its head.
    async fn upgrade(&self) -> Result<Socket> {
        let mut connection = BufReader::new(self.dial().await?);
        connection.write_all(&self.head()?).await?;
        connection.flush().await?;
        let (status, length) =
            read_head(&mut connection).await.map_err(|error| self.api.unreachable(error))?;
        if status != StatusCode::SWITCHING_PROTOCOLS {
            let mut body = Vec::new();
            connection.take(length.min(MAX_ERROR_BYTES)).read_to_end(&mut body).await?;
            return Err(self.refused(status, &body).into());
        }
        Ok(WebSocketStream::from_raw_socket(connection, Role::Client, None).await)
    }

    fn head(&self) -> Result<Vec<u8>> {
        let url: Uri = format!("{}{}", self.api.base, self.target).parse()?;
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

    async fn dial(&self) -> Result<Box<dyn Connection>> {
        let (address, named): (Uri, Uri) = (self.api.address.parse()?, self.api.base.parse()?);
        let secure = address.scheme_str() == Some("https");
        let port = address.port_u16().unwrap_or(if secure { 443 } else { 80 });
        let unreachable = |error: std::io::Error| self.api.unreachable(error);
        let stream = TcpStream::connect((host(&address)?, port)).await.map_err(unreachable)?;
        stream.set_nodelay(true)?;
        if !secure {
            return Ok(Box::new(stream));
        }
        let config = tls::for_socket(self.api.agent.config().tls_config())?;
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
