//! The local cluster's certificates and its administrator's token, new for each cluster.

use std::{fs, io, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::Error;

/// Certificates and keys are PEM.
pub struct Credentials {
    pub authority: String,
    /// Valid for 127.0.0.1 and localhost.
    pub server_certificate: String,
    pub server_key: String,
    pub admin_token: String,
    accounts_key: KeyPair,
}

impl Credentials {
    pub fn new() -> Result<Self, Error> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "operon dev");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let server_key = KeyPair::generate()?;
        let server =
            CertificateParams::new(["127.0.0.1".into(), "localhost".into()])?.signed_by(&server_key, &authority)?;
        let mut token = [0; 24];
        io::Read::read_exact(&mut fs::File::open("/dev/urandom")?, &mut token)?;
        Ok(Self {
            authority: authority.pem(),
            server_certificate: server.pem(),
            server_key: server_key.serialize_pem(),
            admin_token: BASE64_STANDARD.encode(token),
            accounts_key: KeyPair::generate()?,
        })
    }

    pub(crate) fn write_to(&self, dir: &Path) -> io::Result<()> {
        fs::write(dir.join("server.crt"), &self.server_certificate)?;
        fs::write(dir.join("server.key"), &self.server_key)?;
        fs::write(dir.join("accounts.key"), self.accounts_key.serialize_pem())?;
        fs::write(dir.join("accounts.pub"), self.accounts_key.public_key_pem())?;
        fs::write(dir.join("tokens.csv"), format!("{},admin,admin,system:masters\n", self.admin_token))
    }

    pub(crate) fn kubeconfig(&self, url: &str, token: &str) -> Value {
        let name = "operon-dev";
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{ "name": name, "context": { "cluster": name, "user": name } }],
            "clusters": [{
                "name": name,
                "cluster": { "server": url, "certificate-authority-data": BASE64_STANDARD.encode(&self.authority) },
            }],
            "users": [{ "name": name, "user": { "token": token } }],
        })
    }
}
