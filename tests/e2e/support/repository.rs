//! A chart repository on loopback.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::server::tls_settings;
use super::{Certificates, Sandbox, Server};

/// Logins, the request log and `stop` come from [`Server`].
pub struct Repository<'a> {
    /// With no slash at the end.
    pub url: String,
    /// Every file in here is served.
    pub folder: PathBuf,
    sandbox: &'a Sandbox,
    server: Server,
}

impl Sandbox {
    /// An empty repository, on HTTPS if it is given certificates.
    pub fn repository(&self, tls: Option<&Certificates>) -> Repository<'_> {
        let folder = self.own_folder("repository");
        fs::write(folder.join("index.yaml"), "apiVersion: v1\nentries: {}\n").unwrap();
        let mut settings = tls_settings(tls);
        settings["folder"] = json!(folder);
        let server = Server::start(self, "repository", &settings);
        let scheme = if tls.is_some() { "https" } else { "http" };
        Repository {
            url: format!("{scheme}://{}", server.host),
            folder,
            sandbox: self,
            server,
        }
    }
}

impl Repository<'_> {
    /// Packages a chart folder at `version`, publishes it, and returns the archive's URL.
    pub fn publish(&self, chart: &Path, version: &str) -> String {
        self.publish_archive(&self.sandbox.package(chart, version))
    }

    /// Publishes an archive, and returns its URL.
    pub fn publish_archive(&self, archive: &Path) -> String {
        let name = archive.file_name().unwrap();
        fs::copy(archive, self.folder.join(name)).unwrap();
        let index = self
            .sandbox
            .chart_tool()
            .args(["repo", "index", "--url", &self.url]);
        index.arg(&self.folder).run().succeeds();
        format!("{}/{}", self.url, name.display())
    }
}

impl std::ops::Deref for Repository<'_> {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}
