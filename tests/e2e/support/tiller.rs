//! A real Tiller, as a process on loopback. Only for `helm2_live` tests.
//!
//! `tiller()` is reached as users reach theirs, by a port-forward to its pod. `start_tiller` has
//! no pod, and is reached by `tiller_host`.

use std::net::TcpStream;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::tether::Tethered;
use super::tools::helm2_tool;
use super::{
    Call, Certificates, Helm, Outcome, Sandbox, eventually, free_port, project_path, tool,
};

#[derive(Clone, Default)]
pub struct TillerOptions {
    /// Where it keeps its records. It must exist. By default the sandbox's.
    pub namespace: Option<String>,
    /// Keeps records in Secrets, not in ConfigMaps.
    pub secret_storage: bool,
    /// Serves TLS, and demands a client certificate.
    pub tls: Option<Certificates>,
    /// Whom it acts as. By default the sandbox's administrator.
    pub kubeconfig: Option<PathBuf>,
}

/// Dropping it kills it.
pub struct Tiller {
    /// `127.0.0.1:PORT`, for `tiller_host`.
    pub host: String,
    helm: Call,
    _process: Tethered,
}

/// It runs the Tiller pods of its namespaces, until it is dropped.
pub struct Node {
    _process: Tethered,
}

impl Sandbox {
    /// From now on, each Tiller pod in `namespaces` is a run of `program`.
    pub fn node_running(&self, program: &Path, namespaces: &[&str]) -> Node {
        let node = self.call(tool("python3")).arg(project_path("scripts/node"));
        let node = node.arg(self.cluster().file("")).arg("--tiller");
        let mut process = Tethered::start(&mut node.arg(program).args(namespaces).to_command());
        process.read_line();
        Node { _process: process }
    }

    /// From now on, each Tiller pod in `namespaces` is a real Tiller.
    pub fn node(&self, namespaces: &[&str]) -> Node {
        self.node_running(&helm2_tool("tiller"), namespaces)
    }

    /// Installs a Tiller with the defaults in the sandbox's namespace, on first use.
    pub fn tiller(&self) {
        self.tiller_node.get_or_init(|| {
            let node = self.node(&[&self.namespace]);
            let apply = self.command("tiller", "apply", json!({"namespace": self.namespace}));
            self.by_hand(apply).run().ok();
            node
        });
    }

    /// Prepares Helm 2 for the Tiller pod in `namespace`.
    pub fn helm2_call(&self, namespace: &str) -> Call {
        self.by_hand(self.call(Helm::V2.path()))
            .env("HELM_HOME", self.root().join("own/helm2"))
            .env("TILLER_NAMESPACE", namespace)
    }

    /// Kills the process of the Tiller pod in the sandbox's namespace. The node starts it again.
    pub fn crash_tiller(&self) {
        let pods = self.list("pods", "app=helm,name=tiller");
        let id = pods[0]["status"]["containerStatuses"][0]["containerID"].as_str();
        let process = id.unwrap().strip_prefix("process://").unwrap();
        let kill = self.call("sh").args(["-c", r#"kill -KILL "$0""#, process]);
        kill.run().succeeds();
    }

    pub fn start_tiller(&self, options: TillerOptions) -> Tiller {
        let host = format!("127.0.0.1:{}", free_port());
        let namespace = options.namespace.unwrap_or_else(|| self.namespace.clone());
        let storage = if options.secret_storage {
            "secret"
        } else {
            "configmap"
        };
        let folder = self.own_folder("tiller");
        let log = folder.join("log");
        let until_stdin_closes = r#""$@" >"$0" 2>&1 & read -r _; kill -KILL $!; wait"#;
        let mut tiller = self
            .call("sh")
            .args(["-c", until_stdin_closes])
            .args([&log, &helm2_tool("tiller")])
            .args([
                "-listen",
                &host,
                "-probe=false",
                "-probe-listen",
                "127.0.0.1:0",
            ])
            .args(["-storage", storage])
            .env("HOME", &folder)
            .env("TILLER_NAMESPACE", &namespace)
            .env(
                "KUBECONFIG",
                options.kubeconfig.unwrap_or_else(|| self.kubeconfig()),
            );
        let mut helm = self.helm2_call(&namespace).env("HELM_HOST", &host);
        if let Some(Certificates { ca, server, client }) = &options.tls {
            tiller = tiller.args(["-tls", "-tls-verify"]);
            tiller = tiller.arg("-tls-ca-cert").arg(&ca.certificate_file);
            tiller = tiller.arg("-tls-cert").arg(&server.certificate_file);
            tiller = tiller.arg("-tls-key").arg(&server.key_file);
            helm = helm
                .env("HELM_TLS_ENABLE", "true")
                .env("HELM_TLS_CA_CERT", &ca.certificate_file)
                .env("HELM_TLS_CERT", &client.certificate_file)
                .env("HELM_TLS_KEY", &client.key_file);
        }
        let process = Tethered::start(&mut tiller.to_command());
        eventually("Tiller to listen", || TcpStream::connect(&host).is_ok());
        Tiller {
            host,
            helm,
            _process: process,
        }
    }
}

impl Tiller {
    /// Prepares Helm 2 for this Tiller. What Tiller then does counts as the test's own requests.
    pub fn helm_call<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Call {
        self.helm.clone().args(args)
    }

    /// Runs Helm 2, which must succeed.
    #[track_caller]
    pub fn helm<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Outcome {
        self.helm_call(args).run().succeeds()
    }
}
