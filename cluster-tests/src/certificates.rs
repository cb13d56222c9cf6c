use std::path::PathBuf;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use crate::scratch_dir;

/// A new authority, and a certificate from it for `localhost` and `127.0.0.1`, as PEM files.
pub struct Certificates {
    pub authority: PathBuf,
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// The form that `mongod` takes.
    pub certificate_and_key: PathBuf,
    _dir: TempDir,
}

impl Certificates {
    pub fn generate() -> Self {
        Self::try_generate().expect("certificates")
    }

    fn try_generate() -> anyhow::Result<Self> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "Tailwater test authority");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let mut server = CertificateParams::new(["localhost".to_owned(), "127.0.0.1".to_owned()])?;
        server.distinguished_name.push(DnType::CommonName, "localhost");
        let key = KeyPair::generate()?;
        let (certificate, key) = (server.signed_by(&key, &authority)?.pem(), key.serialize_pem());

        let dir = scratch_dir();
        let write = |name: &str, pem: &str| {
            let path = dir.path().join(name);
            std::fs::write(&path, pem).map(|()| path)
        };
        Ok(Self {
            authority: write("authority.pem", &authority.pem())?,
            certificate: write("certificate.pem", &certificate)?,
            key: write("key.pem", &key)?,
            certificate_and_key: write("certificate-and-key.pem", &format!("{certificate}{key}"))?,
            _dir: dir,
        })
    }
}
