//! The broker's side of a login: `PLAIN`, and SCRAM as RFC 5802 gives it.

use aws_lc_rs::{digest, hmac, pbkdf2};
use base64::prelude::*;

pub const MECHANISMS: [&str; 2] = ["PLAIN", "SCRAM-SHA-512"];
const SALT: &[u8] = b"salt of the test broker";
const ITERATIONS: u32 = 4096;

/// What the broker expects next.
#[derive(Default, PartialEq)]
pub enum Login {
    #[default]
    None,
    Plain,
    ScramName,
    ScramProof {
        messages_so_far: String,
    },
    Done,
}

impl Login {
    pub fn by(mechanism: &str) -> Self {
        match mechanism {
            "PLAIN" => Self::Plain,
            "SCRAM-SHA-512" => Self::ScramName,
            _ => Self::None,
        }
    }

    /// `None` refuses the client.
    pub fn answer(&mut self, message: &str, user: &str, password: &str) -> Option<String> {
        let (next, answer) = match std::mem::take(self) {
            Self::Plain if message == format!("\0{user}\0{password}") => (Self::Done, String::new()),
            Self::ScramName => {
                let first = message.strip_prefix("n,,")?;
                let nonce = first.strip_prefix(&format!("n={user},r="))?;
                let challenge = format!("r={nonce}broker,s={},i={ITERATIONS}", BASE64_STANDARD.encode(SALT));
                (Self::ScramProof { messages_so_far: format!("{first},{challenge}") }, challenge)
            }
            Self::ScramProof { messages_so_far } => {
                let (last, proof) = message.rsplit_once(",p=")?;
                let signature =
                    check(&format!("{messages_so_far},{last}"), &BASE64_STANDARD.decode(proof).ok()?, password)?;
                (Self::Done, format!("v={}", BASE64_STANDARD.encode(signature)))
            }
            _ => return None,
        };
        *self = next;
        Some(answer)
    }
}

/// The broker's own signature of the messages, if the client's proof of them is right.
fn check(messages: &str, proof: &[u8], password: &str) -> Option<hmac::Tag> {
    let sign = |key: &[u8], text: &str| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA512, key), text.as_bytes());
    let mut salted = [0; 64];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA512, ITERATIONS.try_into().ok()?, SALT, password.as_bytes(), &mut salted);
    let client_key = sign(&salted, "Client Key");
    let signature = sign(digest::digest(&digest::SHA512, client_key.as_ref()).as_ref(), messages);
    let expected = client_key.as_ref().iter().zip(signature.as_ref()).map(|(key, signed)| key ^ signed);
    expected.eq(proof.iter().copied()).then(|| sign(sign(&salted, "Server Key").as_ref(), messages))
}
