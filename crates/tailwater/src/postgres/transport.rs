use std::io;

use bytes::{Buf, Bytes, BytesMut};
use pgwire::messages::Message;
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use tailwater_model::{Error, ErrorKind, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::TlsAcceptor;

use crate::server::Socket;

const BUFFER_BYTES: usize = 64 << 10;
const READ_BYTES: usize = 8 << 10;

/// A socket cut into messages. Output is held back until there is much of it, or the client must be waited for.
pub struct Transport {
    socket: Socket,
    input: BytesMut,
    /// What is still to come of a message that was refused for its size.
    discard_bytes: usize,
    pub output: BytesMut,
}

impl Transport {
    pub fn new(socket: Socket) -> Self {
        Self { socket, input: BytesMut::new(), discard_bytes: 0, output: BytesMut::new() }
    }

    pub async fn encrypt(mut self, tls: &TlsAcceptor) -> io::Result<Self> {
        self.flush().await?;
        if !self.input.is_empty() {
            // Anyone on the path could have written these bytes.
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(Self::new(self.socket.encrypt(tls).await?))
    }

    pub fn is_encrypted(&self) -> bool {
        self.socket.is_encrypted()
    }

    /// The next message's type and body. One past `max_bytes` has no body, and is dropped as it arrives.
    pub async fn message(&mut self, max_bytes: usize) -> io::Result<(u8, Option<Bytes>)> {
        self.fill(1).await?;
        let tag = self.input.get_u8();
        Ok((tag, self.body(max_bytes).await?))
    }

    /// A length and what it counts. The first message of a connection is only this.
    pub async fn body(&mut self, max_bytes: usize) -> io::Result<Option<Bytes>> {
        self.fill(4).await?;
        let length = (self.input.get_u32() as usize).checked_sub(4).ok_or(io::ErrorKind::InvalidData)?;
        if length > max_bytes {
            self.discard_bytes = length;
            return Ok(None);
        }
        self.fill(length).await?;
        let body = self.input.split_to(length).freeze();
        if length > BUFFER_BYTES {
            // Leaves the large allocation to the body alone.
            self.input = BytesMut::from(&self.input[..]);
        }
        Ok(Some(body))
    }

    async fn fill(&mut self, bytes: usize) -> io::Result<()> {
        loop {
            let discarded = self.discard_bytes.min(self.input.len());
            self.input.advance(discarded);
            self.discard_bytes -= discarded;
            if self.input.len() >= bytes {
                return Ok(());
            }
            self.flush().await?;
            self.read().await?;
        }
    }

    async fn read(&mut self) -> io::Result<()> {
        self.input.reserve(READ_BYTES);
        match self.socket.read_buf(&mut self.input).await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }

    /// Resolves if the client goes away. What it sends meanwhile is kept for later.
    pub async fn closed(&mut self) {
        while self.input.len() < BUFFER_BYTES {
            if self.read().await.is_err() {
                return;
            }
        }
        std::future::pending().await
    }

    pub fn send(&mut self, message: impl Message) -> Result<()> {
        let start = self.output.len();
        message.encode(&mut self.output).map_err(|cause| {
            self.output.truncate(start);
            Error::new(ErrorKind::LimitExceeded, format!("the answer does not fit the Postgres protocol: {cause}"))
        })
    }

    pub fn send_notice(&mut self, notice: &str) -> Result<()> {
        self.send(NoticeResponse::new(report("NOTICE", "00000", notice, None)))
    }

    pub fn send_error(&mut self, error: &Error) -> Result<()> {
        self.send(ErrorResponse::new(report("ERROR", error.sqlstate(), &error.message, error.hint.as_deref())))
    }

    /// Says why the connection ends, if the client still listens.
    pub async fn close_with(mut self, error: &Error) {
        let sqlstate = if error.kind == ErrorKind::LimitExceeded { "53300" } else { error.kind.sqlstate() };
        let _ = self.send(ErrorResponse::new(report("FATAL", sqlstate, &error.message, error.hint.as_deref())));
        if self.flush().await.is_ok() {
            let _ = self.socket.shutdown().await;
        }
    }

    pub fn is_full(&self) -> bool {
        self.output.len() >= BUFFER_BYTES
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        if self.output.is_empty() {
            return Ok(());
        }
        self.socket.write_all(&self.output).await?;
        if self.output.capacity() > 4 * BUFFER_BYTES {
            self.output = BytesMut::new();
        }
        self.output.clear();
        self.socket.flush().await
    }
}

/// A zero byte, which MongoDB allows in text, would end a protocol string early.
pub fn without_nul(text: &str) -> String {
    text.replace('\0', "\\0")
}

fn report(severity: &str, sqlstate: &str, message: &str, hint: Option<&str>) -> Vec<(u8, String)> {
    let fields = [(b'S', severity), (b'V', severity), (b'C', sqlstate), (b'M', message)];
    fields.into_iter().chain(hint.map(|hint| (b'H', hint))).map(|(code, text)| (code, without_nul(text))).collect()
}
