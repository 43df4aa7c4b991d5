//! The administrator's commonest requests, through one `kubectl proxy` for a control plane.
//! Starting a kubectl for each would take an eighth of the suite's time.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tempfile::TempDir;

use super::tether::Tethered;

/// These are namespaced, and their plural adds an "s".
const KINDS: [(&str, &str); 10] = [
    ("v1", "ConfigMap"),
    ("v1", "PersistentVolumeClaim"),
    ("v1", "Pod"),
    ("v1", "Secret"),
    ("v1", "Service"),
    ("v1", "ServiceAccount"),
    ("apps/v1", "Deployment"),
    ("batch/v1", "Job"),
    ("rbac.authorization.k8s.io/v1", "Role"),
    ("rbac.authorization.k8s.io/v1", "RoleBinding"),
];
const SERVE: &str = r#""$0" proxy --kubeconfig "$1" --unix-socket "$2/api" --reject-paths '^$' &
read -r _; kill $!; rm -rf "$2""#;

#[derive(Clone, Copy)]
pub struct CommonKind(&'static str, &'static str);

impl CommonKind {
    /// From kubectl's word for it, singular or plural.
    pub fn named(word: &str) -> Option<Self> {
        let singular = word.strip_suffix('s').unwrap_or(word);
        let mut kinds = KINDS.into_iter();
        let (version, kind) = kinds.find(|(_, kind)| kind.eq_ignore_ascii_case(singular))?;
        Some(Self(version, kind))
    }

    fn path(self, namespace: &str) -> String {
        let Self(version, kind) = self;
        let root = if version == "v1" { "api" } else { "apis" };
        let singular = kind.to_lowercase();
        format!("/{root}/{version}/namespaces/{namespace}/{singular}s")
    }

    fn as_kubectl_prints(self, mut object: Value) -> Value {
        (object["apiVersion"], object["kind"]) = (self.0.into(), self.1.into());
        let metadata = object["metadata"].as_object_mut().unwrap();
        metadata.remove("managedFields");
        object
    }
}

pub struct Shortcut {
    socket: PathBuf,
    _kubectl: Tethered,
}

impl Shortcut {
    pub fn start(kubectl: &Path, kubeconfig: &Path) -> Self {
        let folder = TempDir::with_prefix("tillerman-shortcut-").unwrap().keep();
        let mut command = Command::new("sh");
        command.env_clear().env("PATH", "/usr/bin:/bin");
        let arguments = [kubectl, kubeconfig, &folder];
        let mut _kubectl = Tethered::start(command.args(["-c", SERVE]).args(arguments));
        _kubectl.read_line();
        let socket = folder.join("api");
        Self { socket, _kubectl }
    }

    #[track_caller]
    pub fn find(&self, kind: CommonKind, namespace: &str, name: &str) -> Option<Value> {
        let found = self.send("GET", &format!("{}/{name}", kind.path(namespace)), "");
        found.map(|object| kind.as_kubectl_prints(object))
    }

    #[track_caller]
    pub fn list(&self, kind: CommonKind, namespace: &str, selector: &str) -> Vec<Value> {
        let selector = utf8_percent_encode(selector, NON_ALPHANUMERIC);
        let target = format!("{}?labelSelector={selector}", kind.path(namespace));
        let list = self.send("GET", &target, "").unwrap();
        let items = list["items"].as_array().unwrap().iter().cloned();
        items.map(|item| kind.as_kubectl_prints(item)).collect()
    }

    /// The moment that the cluster is at, for `as_of`.
    pub fn resource_version(&self) -> String {
        let list = self
            .send("GET", "/api/v1/namespaces/default/endpoints?limit=1", "")
            .unwrap();
        list["metadata"]["resourceVersion"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// The object at an API path, as it was at that moment, or as it is now.
    pub fn as_of(&self, path: &str, version: Option<&str>) -> Option<Value> {
        let (collection, name) = path.rsplit_once('/').unwrap();
        // With a limit, a list is of exactly that version.
        let moment = version.map(|version| format!("&resourceVersion={version}"));
        let target = format!("{collection}?limit=9999{}", moment.unwrap_or_default());
        let list = self.send("GET", &target, "")?;
        list["items"]
            .as_array()?
            .iter()
            .find(|item| item["metadata"]["name"] == name)
            .cloned()
    }

    /// `None` for a 404.
    #[track_caller]
    pub fn send(&self, method: &str, target: &str, body: &str) -> Option<Value> {
        let request = format!(
            "{method} {target} HTTP/1.0\r\nHost: localhost\r\nUser-Agent: kubectl\r\n\
             Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        let mut stream = UnixStream::connect(&self.socket).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        match head.split(' ').nth(1) {
            Some("200" | "201") => Some(serde_json::from_str(body).unwrap()),
            Some("404") => None,
            _ => panic!("{method} {target}: {answer}"),
        }
    }
}
