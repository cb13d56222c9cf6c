use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;

use tokio::net::TcpSocket;

/// Below the range that the kernel gives to outgoing connections, so none takes a port while its server restarts.
const PORTS: Range<u16> = 10_000..27_000;

/// A loopback TCP port that no other user of this type, in any process, gets while it is held.
pub struct Port {
    address: SocketAddr,
    /// The UDP port of the same number is the lock, which the kernel frees however its holder ends.
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        PORTS.into_iter().find_map(|_| Self::take(rand::random_range(PORTS)).ok()).expect("a free loopback port")
    }

    fn take(number: u16) -> std::io::Result<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
        let lock = UdpSocket::bind(address)?;
        // The probe never listens, so a copy of it in a child that is being forked stops no server from binding.
        let probe = TcpSocket::new_v4()?;
        probe.set_reuseaddr(true)?;
        probe.bind(address)?;
        Ok(Self { address, _lock: lock })
    }

    pub fn number(&self) -> u16 {
        self.address.port()
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

/// `127.0.0.1:port`.
impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}
