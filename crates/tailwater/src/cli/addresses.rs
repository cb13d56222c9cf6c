//! The addresses that `serve` is given.

use std::io;
use std::net::{IpAddr, SocketAddr};

use tailwater_model::{Error, ErrorKind, Result};
use tokio::net::{TcpListener, TcpSocket};

/// A bare `:port` is on loopback.
pub(super) fn with_host(address: &str) -> String {
    if address.starts_with(':') { format!("127.0.0.1{address}") } else { address.to_owned() }
}

/// An address that other nodes can dial.
pub(super) fn node_address(flag: &str, text: &str) -> Result<String> {
    let authority = text.parse::<http::uri::Authority>().map_err(|_| not_an_address(flag, text))?;
    if authority.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_unspecified()) {
        return Err(Error::new(ErrorKind::Invalid, format!("{flag} is the wildcard address {text}"))
            .with_hint("Give the host:port at which other nodes reach the node"));
    }
    match authority.port_u16() {
        Some(1..) if !authority.host().is_empty() && !text.contains('@') => Ok(text.to_owned()),
        _ => Err(not_an_address(flag, text)),
    }
}

pub(super) fn not_an_address(flag: &str, text: &str) -> Error {
    Error::new(ErrorKind::Invalid, format!("{flag} {text:?} is not an address"))
        .with_hint("Write it as host:port, such as 127.0.0.1:7410")
}

pub(super) fn bind(flag: &str, address: SocketAddr) -> Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        // Accepted sockets inherit it, so a client that vanished is noticed in the end.
        socket.set_keepalive(true)?;
        socket.bind(address)?;
        socket.listen(1024)
    };
    listen().map_err(|cause: io::Error| {
        let hint = match cause.kind() {
            io::ErrorKind::AddrInUse => format!("Stop what is using the port, or choose another with {flag}"),
            _ => format!("Choose another address with {flag}"),
        };
        Error::new(ErrorKind::Invalid, format!("cannot listen on {address}: {cause}")).with_hint(hint)
    })
}
