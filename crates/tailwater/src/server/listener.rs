use std::sync::Arc;
use std::time::Duration;

use tailwater_model::limits::MAX_CLIENT_CONNECTIONS;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, mpsc};
use tokio_rustls::TlsAcceptor;

use super::Socket;

/// How long a new connection has for TLS and its login.
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

/// Leaves room, beside the clients, for other nodes and for telling further clients of the limit.
const MAX_OPEN_SOCKETS: usize = 2 * MAX_CLIENT_CONNECTIONS;

/// Runs `handle` in a task of its own for each connection.
pub async fn accept_forever<F>(listener: TcpListener, handle: impl Fn(Socket) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let open_sockets = Arc::new(Semaphore::new(MAX_OPEN_SOCKETS));
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                if let Ok(open) = open_sockets.clone().try_acquire_owned()
                    && stream.set_nodelay(true).is_ok()
                {
                    tokio::spawn(handle(Socket::new(stream, open)));
                }
            }
            Err(cause) => {
                // Usually the process is out of file descriptors, and trying again at once would spin.
                tracing::warn!("cannot accept a connection: {cause}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// Connections that are past their TLS handshake, if there is one. A slow handshake holds no other up.
pub fn established(listener: TcpListener, tls: Option<TlsAcceptor>) -> mpsc::Receiver<Socket> {
    let (sender, sockets) = mpsc::channel(1);
    tokio::spawn(accept_forever(listener, move |socket| {
        let (sender, tls) = (sender.clone(), tls.clone());
        async move {
            let socket = match tls {
                Some(tls) => match tokio::time::timeout(HANDSHAKE_TIMEOUT, socket.encrypt(&tls)).await {
                    Ok(Ok(socket)) => socket,
                    Ok(Err(cause)) => return tracing::debug!("a TLS handshake failed: {cause}"),
                    Err(_) => return,
                },
                None => socket,
            };
            let _ = sender.send(socket).await;
        }
    }));
    sockets
}
