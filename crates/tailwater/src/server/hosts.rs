use std::net::{IpAddr, SocketAddr};

use http::uri::Authority;

/// The names that the HTTP listener goes by. With no token, any web page could otherwise read from it, by pointing a
/// name of its own at the node's address.
pub struct Hosts {
    names: Vec<String>,
    /// Beyond loopback the node cannot know all of its addresses. Nobody can point an address elsewhere.
    any_address: bool,
}

impl Hosts {
    pub fn new<'a>(listener: SocketAddr, names: impl Iterator<Item = &'a String>) -> Self {
        let names = names.filter_map(|name| host_of(name.trim())).chain(["localhost".to_owned()]).collect();
        Self { names, any_address: !listener.ip().to_canonical().is_loopback() }
    }

    /// The port is not compared, since a tunnel changes it.
    pub fn include(&self, header: &str) -> bool {
        let is_own = |address: IpAddr| self.any_address || address.to_canonical().is_loopback();
        host_of(header).is_some_and(|host| self.names.contains(&host) || host.parse().is_ok_and(is_own))
    }
}

fn host_of(text: &str) -> Option<String> {
    let authority = text.parse::<Authority>().ok().filter(|_| !text.contains('@'))?;
    Some(authority.host().trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase())
}
