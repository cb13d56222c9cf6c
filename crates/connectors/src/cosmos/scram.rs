//! The client's side of a SCRAM login (RFC 5802), with MongoDB's digest of the password for SHA-1.

use std::num::NonZeroU32;

use aws_lc_rs::{digest, hmac, pbkdf2};
use base64::prelude::{BASE64_STANDARD, Engine};
use bson::spec::BinarySubtype;
use bson::{Binary, RawDocumentBuf, rawdoc};
use md5::{Digest, Md5};
use mongodb::options::AuthMechanism;
use tailwater_document::Value;
use tailwater_model::Result;

use super::endpoint::Login;
use super::errors::{denied, malformed};
use super::link::Link;
use super::raw;

const SHA_1: &str = "SCRAM-SHA-1";
const SHA_256: &str = "SCRAM-SHA-256";
/// Fewer would make the proof cheap to attack, and more would let a server keep a thread busy.
const ITERATIONS: std::ops::RangeInclusive<u32> = 4096..=1_000_000;

pub(super) async fn log_in(link: &mut Link, login: &Login, offered: Option<Value<'_>>) -> Result<()> {
    let password = login.password.expose();
    let is_sha_256 = match &login.mechanism {
        Some(mechanism) => *mechanism == AuthMechanism::ScramSha256,
        // SHA-1 takes any password as it is. Azure's own are ASCII, which SASLprep leaves alone.
        None => password.is_ascii() && raw::items(offered).any(|mechanism| mechanism.as_str() == Some(SHA_256)),
    };
    let (mechanism, derivation, signing, secret) = if is_sha_256 {
        (SHA_256, pbkdf2::PBKDF2_HMAC_SHA256, hmac::HMAC_SHA256, password.to_owned())
    } else {
        let digest = Md5::digest(format!("{}:mongo:{password}", login.user));
        let hex = digest.iter().map(|byte| format!("{byte:02x}")).collect();
        (SHA_1, pbkdf2::PBKDF2_HMAC_SHA1, hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, hex)
    };
    let sign = |key: &[u8], text: &str| hmac::sign(&hmac::Key::new(signing, key), text.as_bytes());

    let nonce = BASE64_STANDARD.encode([uuid::Uuid::new_v4().into_bytes(), uuid::Uuid::new_v4().into_bytes()].concat());
    let first = format!("n={},r={nonce}", login.user.replace('=', "=3D").replace(',', "=2C"));
    let start = rawdoc! { "saslStart": 1, "mechanism": mechanism, "payload": payload(&format!("n,,{first}")) };
    let started = link.run(&login.database, &start).await?;
    let challenge = text_of(&started)?;
    let both_nonces = attribute(challenge, "r=").filter(|both| both.starts_with(&nonce));
    let salt = attribute(challenge, "s=").and_then(|salt| BASE64_STANDARD.decode(salt).ok());
    let iterations = attribute(challenge, "i=").and_then(|count| count.parse::<NonZeroU32>().ok());
    let (Some(both_nonces), Some(salt), Some(iterations)) =
        (both_nonces, salt, iterations.filter(|count| ITERATIONS.contains(&count.get())))
    else {
        return Err(malformed("SCRAM challenge"));
    };

    let mut salted = vec![0; signing.digest_algorithm().output_len()];
    pbkdf2::derive(derivation, iterations, &salt, secret.as_bytes(), &mut salted);
    let answer = format!("c=biws,r={both_nonces}");
    let transcript = format!("{first},{challenge},{answer}");
    let client_key = sign(&salted, "Client Key");
    let signature = sign(digest::digest(signing.digest_algorithm(), client_key.as_ref()).as_ref(), &transcript);
    let proof: Vec<u8> = client_key.as_ref().iter().zip(signature.as_ref()).map(|(key, mask)| key ^ mask).collect();
    let answer = format!("{answer},p={}", BASE64_STANDARD.encode(proof));
    let verdict = link.run(&login.database, &next_step(&started, &answer)?).await?;

    let server_key = hmac::Key::new(signing, sign(&salted, "Server Key").as_ref());
    let server_proof = attribute(text_of(&verdict)?, "v=").and_then(|proof| BASE64_STANDARD.decode(proof).ok());
    hmac::verify(&server_key, transcript.as_bytes(), &server_proof.unwrap_or_default())
        .map_err(|_| denied("the server did not show that it knows the password"))?;
    if Value::document(verdict.as_bytes()).get("done").and_then(Value::as_bool) != Some(true) {
        link.run(&login.database, &next_step(&started, "")?).await?;
    }
    Ok(())
}

fn payload(text: &str) -> Binary {
    Binary { subtype: BinarySubtype::Generic, bytes: text.as_bytes().to_vec() }
}

fn next_step(started: &RawDocumentBuf, text: &str) -> Result<RawDocumentBuf> {
    let conversation = Value::document(started.as_bytes()).get("conversationId").and_then(Value::as_f64);
    let conversation = conversation.ok_or_else(|| malformed("SCRAM conversation"))? as i32;
    Ok(rawdoc! { "saslContinue": 1, "conversationId": conversation, "payload": payload(text) })
}

fn text_of(reply: &RawDocumentBuf) -> Result<&str> {
    let payload = Value::document(reply.as_bytes()).get("payload").and_then(Value::as_binary);
    payload.and_then(|(_, bytes)| str::from_utf8(bytes).ok()).ok_or_else(|| malformed("SCRAM message"))
}

fn attribute<'a>(message: &'a str, prefix: &str) -> Option<&'a str> {
    message.split(',').find_map(|attribute| attribute.strip_prefix(prefix))
}
