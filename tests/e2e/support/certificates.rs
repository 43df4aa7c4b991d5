//! Certificates, made with openssl.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Sandbox, tool};

/// A certificate and its key, as PEM text and as files.
#[derive(Clone)]
pub struct KeyPair {
    pub certificate: String,
    pub key: String,
    pub certificate_file: PathBuf,
    pub key_file: PathBuf,
}

impl KeyPair {
    pub(super) fn read(certificate_file: PathBuf, key_file: PathBuf) -> Self {
        Self {
            certificate: fs::read_to_string(&certificate_file).unwrap(),
            key: fs::read_to_string(&key_file).unwrap(),
            certificate_file,
            key_file,
        }
    }

    /// As the `user` of a kubeconfig.
    pub fn as_user(&self) -> Value {
        json!({"client-certificate": self.certificate_file, "client-key": self.key_file})
    }
}

/// A CA with a client certificate, and a server certificate for 127.0.0.1 and localhost.
#[derive(Clone)]
pub struct Certificates {
    pub ca: KeyPair,
    pub server: KeyPair,
    pub client: KeyPair,
}

pub(super) const CLIENT: &[&str] = &["basicConstraints=CA:FALSE", "extendedKeyUsage=clientAuth"];
const SERVER: &[&str] = &[
    "basicConstraints=CA:FALSE",
    "subjectAltName=IP:127.0.0.1,DNS:localhost",
];
const AUTHORITY: &[&str] = &["basicConstraints=critical,CA:TRUE", "keyUsage=keyCertSign"];

impl Sandbox {
    /// Each call makes a new CA, which trusts no other.
    pub fn certificates(&self) -> Certificates {
        let folder = self.own_folder("certificates");
        let ca = self.issue(&folder.join("ca"), "/CN=test-ca", AUTHORITY, None);
        Certificates {
            server: self.issue(&folder.join("server"), "/CN=server", SERVER, Some(&ca)),
            client: self.issue(&folder.join("client"), "/CN=client", CLIENT, Some(&ca)),
            ca,
        }
    }

    /// Writes `STEM.crt` and `STEM.key`.
    pub(super) fn issue(
        &self,
        stem: &Path,
        subject: &str,
        extensions: &[&str],
        ca: Option<&KeyPair>,
    ) -> KeyPair {
        let (certificate, key) = (stem.with_extension("crt"), stem.with_extension("key"));
        let mut call = self
            .call(tool("openssl"))
            .args([
                "req",
                "-x509",
                "-config",
                "/dev/null",
                "-nodes",
                "-days",
                "30",
            ])
            .args(["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"])
            .args(["-subj", subject])
            .args(extensions.iter().flat_map(|each| ["-addext", each]))
            .arg("-out")
            .arg(&certificate)
            .arg("-keyout")
            .arg(&key);
        if let Some(ca) = ca {
            call = call.arg("-CA").arg(&ca.certificate_file);
            call = call.arg("-CAkey").arg(&ca.key_file);
        }
        call.run().succeeds();
        KeyPair::read(certificate, key)
    }
}
