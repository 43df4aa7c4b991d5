//! An unreliable way to the API server.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;

use super::sandbox::write_private;
use super::{Sandbox, Server};

#[derive(Clone, Copy, Debug, Serialize)]
pub enum Fault {
    /// Such as 429 or 503. It has no `Retry-After`, so kubectl and helm do not try again themselves.
    Status(u16),
    /// Resets the connection. kubectl and helm may try a read again, but `get --raw` does not.
    Reset,
    /// Passes the request on, and then resets the connection: the answer is lost.
    ResetAfter,
    /// Never answers.
    Hang,
    /// Deletes the object that is asked for, and then passes the request on.
    DeletedBefore,
}

/// It passes requests on as the sandbox's administrator. The request log comes from [`Server`].
pub struct Proxy {
    /// The sandbox's kubeconfig, with the proxy's address.
    pub kubeconfig: PathBuf,
    server: Server,
}

impl Sandbox {
    pub fn proxy(&self) -> Proxy {
        let (cluster, user) = (self.cluster(), self.administrator());
        let settings = json!({
            "certificate": cluster.file("server.crt"),
            "key": cluster.file("server.key"),
            "ca": cluster.file("ca.crt"),
            "client_certificate": true,
            "upstream": cluster.server(),
            "user": [user.certificate_file, user.key_file],
        });
        let server = Server::start(self, "proxy", &settings);
        let kubeconfig = self.own_folder("proxy").join("kubeconfig");
        let direct = self.kubeconfig_text(user.as_user());
        let address = format!("https://{}", server.host);
        write_private(&kubeconfig, &direct.replace(&cluster.server(), &address));
        Proxy { kubeconfig, server }
    }
}

impl Proxy {
    /// Spoils the next `times` requests with this `method` (`""` for any) whose path and query
    /// hold `path`. Of several faults that match, the oldest is used up first.
    pub fn inject(&self, fault: Fault, times: u32, method: &str, path: &str) {
        let fault = json!({"fault": fault, "times": times, "method": method, "path": path});
        self.tell(json!({"inject": fault}));
    }

    /// From now on it serves the API only below this path, as a gateway to many clusters does.
    pub fn serve_below(&self, prefix: &str) {
        self.tell(json!({"prefix": prefix}));
    }
}

impl std::ops::Deref for Proxy {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}
