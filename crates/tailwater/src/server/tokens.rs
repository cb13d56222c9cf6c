use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{Digest, SHA256, digest};
use tailwater_model::{Error, ErrorKind, Result, Secret};
use tailwater_sql::Access;

/// Tokens are compared as digests, in constant time, so that timing gives away neither content nor length.
pub struct Tokens(Vec<(Digest, Access)>);

impl Tokens {
    pub fn new(full: Option<&Secret>, read_only: Option<&Secret>) -> Result<Self> {
        let refuse = |message, hint| Err(Error::new(ErrorKind::Invalid, message).with_hint(hint));
        match (full, read_only) {
            (None, Some(_)) => refuse("--read-token needs --token", "Without one, every client has full access"),
            (Some(full), Some(read_only)) if full == read_only => {
                refuse("--read-token is the same as --token", "Give it a value of its own")
            }
            _ => {
                let given = [(full, Access::Full), (read_only, Access::ReadOnly)].into_iter();
                Ok(Self(given.filter_map(|(token, access)| Some((hash(token?.expose()), access))).collect()))
            }
        }
    }

    pub fn are_required(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn access(&self, presented: Option<&str>) -> Result<Access> {
        if !self.are_required() {
            return Ok(Access::Full);
        }
        let refusal = |message| {
            Error::new(ErrorKind::Unauthenticated, message)
                .with_hint("Give the server's token with --token or TAILWATER_TOKEN, or as the Postgres password")
        };
        let presented = hash(presented.ok_or_else(|| refusal("this server needs a token"))?);
        let matching =
            self.0.iter().find(|(token, _)| verify_slices_are_equal(token.as_ref(), presented.as_ref()).is_ok());
        matching.map(|(_, access)| *access).ok_or_else(|| refusal("the token is wrong"))
    }

    /// The access that an `authorization` header gives.
    pub fn bearer_access(&self, header: Option<&[u8]>) -> Result<Access> {
        let credentials = header.and_then(|header| str::from_utf8(header).ok()?.split_once(' '));
        self.access(credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token))
    }
}

fn hash(token: &str) -> Digest {
    digest(&SHA256, token.as_bytes())
}
