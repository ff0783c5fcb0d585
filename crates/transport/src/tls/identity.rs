//! The private key of a master or a minion, and the file that holds it.

use std::path::{Path, PathBuf};

use brine_messages::sealing::Key;
use brine_sys::files::{self, FileError};
use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256, PublicKeyData};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};

use super::Fingerprint;

/// The line before the PEM block. PEM readers skip it.
const FORMAT: &str = "Brine key, format 1\n";

#[derive(Debug, thiserror::Error)]
pub enum IdentityError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(
        "{} is damaged, or comes from a newer Brine: restore it, or remove it to get a new key",
        .0.display()
    )]
    Unreadable(PathBuf),
    #[error("cannot make a key or certificate: {0}")]
    Key(#[from] rcgen::Error),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
}

pub struct Identity(KeyPair);

impl Identity {
    pub fn generate() -> Result<Self, IdentityError> {
        Ok(Self(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?))
    }

    /// Reads the text of a key file.
    pub fn parse(text: &str) -> Option<Self> {
        KeyPair::from_pem(text.strip_prefix(FORMAT)?).ok().map(Self)
    }

    /// Reads the key at `path`, or makes one there with mode 0600.
    pub fn load_or_create(path: &Path) -> Result<Self, IdentityError> {
        if let Some(text) = files::read_optional(path)? {
            return Self::parse(&text).ok_or_else(|| IdentityError::Unreadable(path.into()));
        }
        let identity = Self::generate()?;
        files::create_private_dir(path.parent().unwrap_or(Path::new(".")))?;
        files::write_private(path, format!("{FORMAT}{}", identity.0.serialize_pem()).as_bytes())?;
        Ok(identity)
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(&self.0.subject_public_key_info())
    }

    /// A secret for one purpose, which all holders of this key share. It reveals nothing about the
    /// key.
    pub fn derive_secret(&self, purpose: &str) -> [u8; 32] {
        *Key::derive_from(&self.0.serialize_der(), purpose).as_bytes()
    }

    pub(super) fn chain(&self) -> Result<Vec<CertificateDer<'static>>, IdentityError> {
        let certificate = CertificateParams::new(["brine".to_owned()])?.self_signed(&self.0)?;
        Ok(vec![certificate.der().clone()])
    }

    pub(super) fn private_key(&self) -> PrivateKeyDer<'static> {
        PrivatePkcs8KeyDer::from(self.0.serialize_der()).into()
    }
}
