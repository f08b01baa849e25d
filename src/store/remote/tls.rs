//! Whose certificates a client accepts.

use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use crate::base::error::{Error, Result};
use crate::base::text::without_bom;
use crate::sys;

const MAX_FILE_SIZE: u64 = 16 << 20;

/// For TLS on both sides. The process's default provider is the application's to choose.
pub fn cryptography() -> Arc<rustls::crypto::CryptoProvider> {
    #[allow(deprecated, reason = "the alternative adds a large C library to every application")]
    Arc::new(rustls::crypto::ring::default_provider())
}

/// The settings of a client that trusts `roots`, or else the system's.
pub(super) fn client_config(roots: Option<RootCertStore>) -> Arc<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(cryptography())
        .with_safe_default_protocol_versions()
        .expect("ring has cipher suites for them");
    Arc::new(
        builder.with_root_certificates(roots.unwrap_or_else(system_roots)).with_no_client_auth(),
    )
}

pub(super) fn read_roots(path: &Path) -> Result<RootCertStore> {
    let origin = format!("the CA file {}", path.display());
    let (pem, _) =
        sys::read_regular(path, MAX_FILE_SIZE).map_err(|why| Error::invalid(&origin, why))?;
    let certificates = CertificateDer::pem_slice_iter(without_bom(&pem)).map_while(Result::ok);
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    if roots.is_empty() {
        return Err(Error::invalid(origin, "it holds no PEM certificate"));
    }
    Ok(roots)
}

/// Those of `SSL_CERT_FILE` and `SSL_CERT_DIR`, or the system's, or in a bare container Mozilla's.
fn system_roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    let mut are_chosen = false;
    // The variables, and on Windows some of the system's roots, are the user's to change.
    if !sys::is_elevated() {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        are_chosen = ["SSL_CERT_FILE", "SSL_CERT_DIR"].map(std::env::var_os) != [None, None];
    }
    if roots.is_empty() && !are_chosen {
        roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    }
    roots
}
