//! One test's own folders, names and identity.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::contract::Plans;
use super::{Call, ControlPlane, Helm, Kubernetes, Node, Outcome, binary};
use std::sync::Mutex;

/// Programs started through it have a cleared environment, private folders, and a KUBECONFIG
/// that makes them an administrator whom no other test shares. Their PATH holds `tillerman`,
/// Helm 3 as `helm`, the cluster's own version of `kubectl`, and the system's programs.
pub struct Sandbox {
    /// Exists from the start. Also the administrator's user name, and the start of every `name`.
    pub namespace: String,
    pub(super) tiller_node: OnceLock<Node>,
    pub(super) plans: Mutex<Plans>,
    cluster: Option<Arc<ControlPlane>>,
    folder: TempDir,
    counter: AtomicU32,
}

impl Sandbox {
    /// On the shared, current control plane.
    pub fn new() -> Self {
        Self::on(Kubernetes::Current)
    }

    /// On the shared control plane of that version.
    pub fn on(version: Kubernetes) -> Self {
        Self::with(Some(ControlPlane::shared(version)))
    }

    /// On a control plane of its own, which it may stop or replace. That costs several seconds.
    pub fn private(version: Kubernetes) -> Self {
        Self::with(Some(ControlPlane::private(version)))
    }

    /// With no cluster: KUBECONFIG names a file that does not exist.
    pub fn offline() -> Self {
        Self::with(None)
    }

    fn with(cluster: Option<Arc<ControlPlane>>) -> Self {
        let sandbox = Self {
            namespace: format!("t{:08x}", getrandom::u32().unwrap()),
            tiller_node: OnceLock::new(),
            plans: Mutex::default(),
            cluster,
            folder: TempDir::with_prefix("tillerman-test-").unwrap(),
            counter: AtomicU32::new(1),
        };
        for folder in ["bin", "cache", "home", "own", "tmp", "work"] {
            fs::create_dir(sandbox.root().join(folder)).unwrap();
        }
        sandbox.put_on_path("tillerman", &binary());
        sandbox.put_on_path("helm", &Helm::V3.path());
        sandbox.put_on_path("kubectl", &sandbox.version().kubectl());
        if sandbox.cluster.is_some() {
            let administrator = sandbox.issue_administrator();
            let config = sandbox.kubeconfig_text(administrator.as_user());
            write_private(&sandbox.kubeconfig(), &config);
            sandbox.create_namespace(&sandbox.namespace);
        }
        sandbox
    }

    pub fn cluster(&self) -> &ControlPlane {
        self.cluster.as_ref().expect("this sandbox is offline")
    }

    pub fn version(&self) -> Kubernetes {
        let cluster = self.cluster.as_ref();
        cluster.map_or(Kubernetes::Current, |cluster| cluster.version)
    }

    /// A name that no other test uses, for a further namespace or a cluster-scoped object.
    pub fn name(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.namespace)
    }

    /// The text without what differs between runs, for a snapshot.
    pub fn steady(&self, text: &str) -> String {
        let server = self.inline()["host"].as_str().unwrap().to_owned();
        text.replace(&self.namespace, "NAMESPACE")
            .replace(&server, "SERVER")
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn home(&self) -> PathBuf {
        self.root().join("home")
    }

    pub fn tmp(&self) -> PathBuf {
        self.root().join("tmp")
    }

    /// `XDG_CACHE_HOME`
    pub fn cache(&self) -> PathBuf {
        self.root().join("cache")
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.root().join("own/kubeconfig")
    }

    /// A path under the programs' working folder.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root().join("work").join(relative)
    }

    /// Writes a file at `path(relative)`, and makes the folders above it.
    pub fn write(&self, relative: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Writes an executable file; `text` begins with its `#!` line.
    pub fn script(&self, relative: &str, text: &str) -> PathBuf {
        // A file that this process has had open for writing can be "busy" when it is run,
        // since another thread's child may still hold it. So a child writes it.
        let path = self.path(relative);
        let write = r#"mkdir -p "${0%/*}" && cat >"$0" && chmod +x "$0""#;
        let call = self.call("sh").args(["-c", write]).arg(&path);
        call.stdin(text).run().succeeds();
        path
    }

    /// Makes `name` on this sandbox's PATH mean `program`.
    pub fn put_on_path(&self, name: &str, program: &Path) {
        let link = self.root().join("bin").join(name);
        let _ = fs::remove_file(&link);
        std::os::unix::fs::symlink(program, link).unwrap();
    }

    /// A new folder for the harness's own files.
    pub(super) fn own_folder(&self, kind: &str) -> PathBuf {
        let number = self.counter.fetch_add(1, Ordering::Relaxed);
        let folder = self.root().join(format!("own/{kind}-{number}"));
        fs::create_dir(&folder).unwrap();
        folder
    }

    /// Prepares a run of any program in this sandbox.
    pub fn call(&self, program: impl Into<PathBuf>) -> Call {
        let path = format!("{}/bin:/usr/bin:/bin", self.root().display());
        let environment = BTreeMap::<OsString, OsString>::from([
            ("PATH".into(), path.into()),
            // The Go programs here are brief and many, so collecting garbage and spinning threads is wasted time.
            ("GOGC".into(), "400".into()),
            ("GOMAXPROCS".into(), "1".into()),
            ("HOME".into(), self.home().into()),
            ("TMPDIR".into(), self.tmp().into()),
            ("XDG_CACHE_HOME".into(), self.cache().into()),
            ("KUBECONFIG".into(), self.kubeconfig().into()),
        ]);
        Call::new(program.into(), environment, self.path(""))
    }

    /// Prepares a run of the binary.
    pub fn tillerman<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Call {
        self.call(binary()).args(args)
    }

    /// Prepares `tillerman RESOURCE VERB`, with the request on stdin.
    pub fn command(&self, resource: &str, verb: &str, request: impl ToString) -> Call {
        self.tillerman([resource, verb]).stdin(request.to_string())
    }

    /// Runs `tillerman RESOURCE VERB`, with the request on stdin. What an apply or a destroy does
    /// to the cluster is checked against its effects.
    pub fn run(&self, resource: &str, verb: &str, request: impl ToString) -> Outcome {
        let request = request.to_string();
        let run = || self.command(resource, verb, &request).run();
        if matches!(verb, "apply" | "destroy")
            && self
                .cluster
                .as_ref()
                .is_some_and(|cluster| cluster.is_shared())
        {
            return self.run_checked(verb, &request, run);
        }
        let outcome = run();
        self.remember_plan(&outcome);
        outcome
    }

    /// `fields`, over those that aim a release at this namespace with that Helm.
    /// Helm 2 gets `tiller()`, unless `fields` have a `tiller_host`.
    pub fn request(&self, helm: Helm, fields: Value) -> Value {
        let mut request = json!({"helm": helm.path(), "namespace": self.namespace});
        if helm == Helm::V2 {
            if fields["tiller_host"].is_null() {
                self.tiller();
            }
            request["tiller_namespace"] = json!(self.namespace);
        }
        for (key, value) in fields.as_object().expect("fields are an object") {
            request[key] = value.clone();
        }
        request
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if std::thread::panicking() && std::env::var_os("TILLERMAN_TEST_KEEP").is_some() {
            self.folder.disable_cleanup(true);
            eprintln!("kept {}", self.root().display());
        }
    }
}

/// Helm 3.9 warns of a kubeconfig that others may read.
pub(super) fn write_private(path: &Path, text: &str) {
    fs::write(path, text).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o600)).unwrap();
}

/// The content of every file below `folder`, by relative path. Links are not followed.
pub fn files_under(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    let mut folders = vec![folder.to_owned()];
    while let Some(next) = folders.pop() {
        for entry in fs::read_dir(next).into_iter().flatten().map(Result::unwrap) {
            let (kind, path) = (entry.file_type().unwrap(), entry.path());
            if kind.is_dir() {
                folders.push(path);
            } else if kind.is_file() {
                let relative = path.strip_prefix(folder).unwrap().to_owned();
                files.insert(relative, fs::read(&path).unwrap());
            }
        }
    }
    files
}
