//! The service's certificate.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::base::error::{Error, Result};
use crate::base::text::without_bom;
use crate::store::remote::cryptography;

const MAX_FILE_SIZE: u64 = 1 << 20;

pub(super) fn acceptor(chain_file: &Path, key_file: &Path) -> Result<TlsAcceptor> {
    let invalid = |path: &Path, why: &dyn Display| Error::invalid(path.display(), why);
    let read =
        |path| crate::sys::read_regular(path, MAX_FILE_SIZE).map_err(|it| invalid(path, &it));
    let chain: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(without_bom(&read(chain_file)?.0)).collect();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    let chain = chain.ok_or_else(|| invalid(chain_file, &"it holds no PEM certificate"))?;
    let key = PrivateKeyDer::from_pem_slice(without_bom(&read(key_file)?.0))
        .map_err(|_| invalid(key_file, &"it holds no unencrypted PEM private key"))?;
    let config = ServerConfig::builder_with_provider(cryptography())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|why| invalid(key_file, &format!("it doesn't suit the certificate: {why}")))?;
    Ok(Arc::new(config).into())
}
