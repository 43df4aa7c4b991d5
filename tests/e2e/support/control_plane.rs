//! Control planes from `scripts/control-plane`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use tempfile::TempDir;

use super::shortcut::Shortcut;
use super::tether::Tethered;
use super::{Kubernetes, project_path};

/// etcd, an API server, a controller manager and the stand-in for a node.
pub struct ControlPlane {
    pub version: Kubernetes,
    folder: PathBuf,
    shortcut: OnceLock<Shortcut>,
    process: Mutex<Option<Tethered>>,
    /// Declared after `process`, so that the servers stop before their files go.
    private_folder: Option<TempDir>,
}

fn new_folder() -> TempDir {
    TempDir::with_prefix("tillerman-cluster-").unwrap()
}

impl ControlPlane {
    /// The one that all tests share, started on first use.
    pub(super) fn shared(version: Kubernetes) -> Arc<Self> {
        static OLD: LazyLock<Arc<ControlPlane>> =
            LazyLock::new(|| ControlPlane::until_exit(Kubernetes::V1_18));
        static CURRENT: LazyLock<Arc<ControlPlane>> =
            LazyLock::new(|| match std::env::var_os("TILLERMAN_TEST_CLUSTER") {
                Some(folder) => ControlPlane::already_running(folder.as_ref()),
                None => ControlPlane::until_exit(Kubernetes::Current),
            });
        match version {
            Kubernetes::V1_18 => OLD.clone(),
            Kubernetes::Current => CURRENT.clone(),
        }
    }

    pub(super) fn private(version: Kubernetes) -> Arc<Self> {
        let folder = new_folder();
        let mut plane = Self::at(version, folder.path().to_owned());
        plane.private_folder = Some(folder);
        plane.start();
        Arc::new(plane)
    }

    fn until_exit(version: Kubernetes) -> Arc<Self> {
        let plane = Self::at(version, new_folder().keep());
        plane.launch(&["--remove"]);
        Arc::new(plane)
    }

    fn already_running(folder: &Path) -> Arc<Self> {
        assert!(
            folder.join("kube-apiserver.pid").exists(),
            "TILLERMAN_TEST_CLUSTER names no running control plane; try scripts/control-plane up"
        );
        let folder = folder.canonicalize().unwrap();
        Arc::new(Self::at(Kubernetes::Current, folder))
    }

    fn at(version: Kubernetes, folder: PathBuf) -> Self {
        Self {
            version,
            folder,
            shortcut: OnceLock::new(),
            process: Mutex::new(None),
            private_folder: None,
        }
    }

    fn launch(&self, options: &[&str]) {
        let mut command = Command::new(project_path("scripts/control-plane"));
        command.arg("run").arg(&self.folder).args(options);
        if self.version == Kubernetes::V1_18 {
            command.args(["--kubernetes", "1.18"]);
        }
        let mut process = Tethered::start(&mut command);
        process.read_line();
        *self.process.lock().unwrap() = Some(process);
    }

    /// A private one may be stopped or replaced under a running program.
    pub(super) fn is_shared(&self) -> bool {
        self.private_folder.is_none()
    }

    pub(super) fn shortcut(&self) -> &Shortcut {
        let start = || Shortcut::start(&self.version.kubectl(), &self.file("admin.kubeconfig"));
        self.shortcut.get_or_init(start)
    }

    /// `https://127.0.0.1:PORT`
    pub fn server(&self) -> String {
        let text = std::fs::read_to_string(self.file("server")).unwrap();
        text.trim().to_owned()
    }

    /// A file of the control plane, such as `ca.crt`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Stops a private control plane. Connections are then refused.
    pub fn stop(&self) {
        assert!(self.private_folder.is_some(), "other tests use this one");
        self.process.lock().unwrap().take();
    }

    /// Starts it again with its objects, and returns once it is ready.
    pub fn start(&self) {
        self.stop();
        self.launch(&[]);
    }

    /// Puts an empty cluster at the same address, with the same certificates.
    pub fn replace(&self) {
        self.stop();
        self.launch(&["--empty"]);
    }
}
