//! An OCI registry on loopback.

use std::path::Path;

use serde_json::json;

use super::server::tls_settings;
use super::{Call, Certificates, Sandbox, Server};

/// Logins, the request log and `stop` come from [`Server`].
pub struct Registry<'a> {
    /// `oci://127.0.0.1:PORT/charts`
    pub url: String,
    push: Call,
    sandbox: &'a Sandbox,
    server: Server,
}

/// Lets a test push whatever login it has set.
const PUBLISHER: [&str; 2] = ["publisher", "publisher-password"];

impl Sandbox {
    /// An empty registry, on HTTPS if it is given certificates and otherwise on plain HTTP.
    pub fn registry(&self, tls: Option<&Certificates>) -> Registry<'_> {
        let mut settings = tls_settings(tls);
        settings["publisher"] = json!(PUBLISHER.join(":"));
        let server = Server::start(self, "registry", &settings);
        let [username, password] = PUBLISHER;
        let push = self
            .chart_tool()
            .args(["push", "--username", username, "--password", password]);
        let push = match tls {
            None => push.arg("--plain-http"),
            Some(tls) => push
                .arg("--ca-file")
                .arg(&tls.ca.certificate_file)
                .arg("--cert-file")
                .arg(&tls.client.certificate_file)
                .arg("--key-file")
                .arg(&tls.client.key_file),
        };
        Registry {
            url: format!("oci://{}/charts", server.host),
            push,
            sandbox: self,
            server,
        }
    }
}

impl Registry<'_> {
    /// Packages a chart folder at `version` and pushes it. It is then at `URL/NAME`.
    pub fn publish(&self, chart: &Path, version: &str) {
        self.publish_archive(&self.sandbox.package(chart, version));
    }

    pub fn publish_archive(&self, archive: &Path) {
        self.push
            .clone()
            .arg(archive)
            .arg(&self.url)
            .run()
            .succeeds();
    }
}

impl std::ops::Deref for Registry<'_> {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}
