use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio_rustls::TlsAcceptor;
use tonic::transport::server::Connected;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// An accepted connection, plain or encrypted, that counts against its listener's limit while it is open.
pub struct Socket {
    stream: Box<dyn Stream>,
    encrypted: bool,
    _open: OwnedSemaphorePermit,
}

/// Filled at a gRPC connection's first call to the public API, which is what tells a client from another node.
#[derive(Clone, Default)]
pub struct ClientSlot(pub Arc<OnceLock<OwnedSemaphorePermit>>);

impl Socket {
    pub(super) fn new(stream: TcpStream, open: OwnedSemaphorePermit) -> Self {
        Self { stream: Box::new(stream), encrypted: false, _open: open }
    }

    pub async fn encrypt(self, tls: &TlsAcceptor) -> io::Result<Self> {
        Ok(Self { stream: Box::new(tls.accept(self.stream).await?), encrypted: true, _open: self._open })
    }

    pub fn is_encrypted(&self) -> bool {
        self.encrypted
    }
}

impl Connected for Socket {
    type ConnectInfo = ClientSlot;

    fn connect_info(&self) -> ClientSlot {
        ClientSlot::default()
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
