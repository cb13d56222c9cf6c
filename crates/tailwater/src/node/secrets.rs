//! Source passwords at rest: AES-256-GCM, under a key stretched from `--secret-key`.

use std::num::NonZeroU32;

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::pbkdf2;
use bytes::Bytes;
use tailwater_connectors::Connection;
use tailwater_model::{Error, ErrorKind, Location, Result, Secret, StoredSecret};

// Stored passwords depend on both.
const SALT: &[u8] = b"tailwater source passwords";
const ROUNDS: NonZeroU32 = NonZeroU32::new(100_000).unwrap();

pub struct Secrets(Option<RandomizedNonceKey>);

impl Secrets {
    pub fn new(secret_key: Option<&Secret>) -> Self {
        Self(secret_key.map(|secret| {
            let mut key = [0; 32];
            pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ROUNDS, SALT, secret.expose().as_bytes(), &mut key);
            RandomizedNonceKey::new(&AES_256_GCM, &key).expect("the key has the cipher's length")
        }))
    }

    /// `None` if this node has no key.
    pub fn seal(&self, password: &Secret) -> Option<Bytes> {
        let mut sealed = password.expose().as_bytes().to_vec();
        let nonce = self.0.as_ref()?.seal_in_place_append_tag(Aad::empty(), &mut sealed);
        sealed.extend(nonce.expect("a statement is far below the cipher's limit").as_ref());
        Some(sealed.into())
    }

    pub fn store(&self, password: Secret) -> StoredSecret {
        self.seal(&password).map_or(StoredSecret::Plain(password), StoredSecret::Sealed)
    }

    pub fn connection(&self, location: &Location) -> Result<Connection> {
        let Location { name, source, url, user, password, options, .. } = location.clone();
        let password = password.map(|password| self.open(&password, &format!("location {name}"))).transpose()?;
        Ok(Connection { source, url, user, password, options })
    }

    pub fn open(&self, password: &StoredSecret, owner: &str) -> Result<Secret> {
        match password {
            StoredSecret::Plain(password) => Ok(password.clone()),
            StoredSecret::Sealed(sealed) => self.unseal(sealed).ok_or_else(|| {
                Error::new(ErrorKind::Invalid, format!("cannot decrypt the password of {owner}"))
                    .with_hint("Start every node with the --secret-key that it was stored under")
            }),
        }
    }

    fn unseal(&self, sealed: &[u8]) -> Option<Secret> {
        let (sealed, nonce) = sealed.split_last_chunk::<NONCE_LEN>()?;
        let mut sealed = sealed.to_vec();
        let plain = self.0.as_ref()?.open_in_place(Nonce::from(nonce), Aad::empty(), &mut sealed).ok()?;
        Some(str::from_utf8(plain).ok()?.to_owned().into())
    }
}
