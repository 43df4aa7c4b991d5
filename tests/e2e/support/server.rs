//! The loopback HTTP servers in `servers/`. They are in Python, whose library has HTTP and TLS,
//! which spares every cold build a TLS stack.

use std::sync::Mutex;

use serde::Deserialize;
use serde_json::{Value, json};

use super::tether::Tethered;
use super::{Certificates, Sandbox, project_path, tool};

#[derive(Clone, Debug, Deserialize, PartialEq, Eq)]
pub struct HttpRequest {
    pub method: String,
    /// With the query.
    pub path: String,
    /// 0 if no answer was sent.
    pub status: u16,
    /// The `Authorization` header.
    pub authorization: Option<String>,
}

/// It stops when it is dropped.
pub struct Server {
    /// `127.0.0.1:PORT`
    pub host: String,
    process: Mutex<Option<Tethered>>,
}

pub(super) fn tls_settings(tls: Option<&Certificates>) -> Value {
    tls.map_or(json!({}), |tls| {
        json!({
            "certificate": tls.server.certificate_file,
            "key": tls.server.key_file,
            "ca": tls.ca.certificate_file,
        })
    })
}

impl Server {
    pub(super) fn start(sandbox: &Sandbox, name: &str, settings: &Value) -> Self {
        let script = project_path(&format!("tests/e2e/support/servers/{name}.py"));
        let call = sandbox.call(tool("python3")).arg("-B").arg(script);
        let mut process = Tethered::start(&mut call.arg(settings.to_string()).to_command());
        Self {
            host: process.read_line(),
            process: Mutex::new(Some(process)),
        }
    }

    /// Changes settings, which hold on return, and gets the requests so far.
    pub(super) fn tell(&self, settings: Value) -> Vec<HttpRequest> {
        let mut process = self.process.lock().unwrap();
        let process = process.as_mut().expect("the server was stopped");
        process.write_line(&settings.to_string());
        serde_json::from_str(&process.read_line()).unwrap()
    }

    /// From now on it demands basic authentication with these, and takes no earlier password.
    pub fn require_login(&self, username: &str, password: &str) {
        self.tell(json!({"login": format!("{username}:{password}")}));
    }

    /// From now on it demands a client certificate from its own CA. It must be serving TLS.
    pub fn require_client_certificate(&self) {
        self.tell(json!({"client_certificate": true}));
    }

    /// Every request so far. Each is logged before it is answered.
    pub fn requests(&self) -> Vec<HttpRequest> {
        self.tell(json!({}))
    }

    pub fn requests_during<T>(&self, work: impl FnOnce() -> T) -> Vec<HttpRequest> {
        let before = self.requests().len();
        work();
        self.requests().split_off(before)
    }

    /// Connections are then refused.
    pub fn stop(&self) {
        self.process.lock().unwrap().take();
    }
}
