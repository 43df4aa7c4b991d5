//! A `helm` that answers from recordings of Helm 2, and notes how it was called.

use crate::migrate::seed;
use crate::support::*;
use std::path::PathBuf;

/// A call is known by its verb; `get` also by its part and revision, and `version` by its side.
const SCRIPT: &str = r#"#!/bin/sh
here=${0%/*}
key=$1
for word; do
  case $1:$word in
    version:--client | version:--server | get:values | get:manifest) key=$key-${word#--} ;;
    get:--revision=*) key=$key-${word#*=} ;;
    *:--values=-) reads=yes ;;
  esac
done
printf '%s\n' "$*" >"$here/$key.arguments"
if [ "$reads" ]; then cat >"$here/$key.stdin"; fi
if [ ! -e "$here/$key.exit" ]; then echo "Error: no recording for $key" >&2; exit 9; fi
if [ -e "$here/$key.objects" ]; then
  kubectl --kubeconfig "$here/kubeconfig" create --validate=false -f "$here/$key.objects" >&2 || exit 9
fi
cat "$here/$key.stdout"
cat "$here/$key.stderr" >&2
read -r code <"$here/$key.exit"
exit "$code"
"#;

pub struct StandIn<'a> {
    t: &'a Sandbox,
    program: PathBuf,
}

impl<'a> StandIn<'a> {
    /// Helm 2.17.0 with a Tiller of that version, and a chart that renders one object.
    pub fn new(t: &'a Sandbox) -> Self {
        let program = t.script("stand-in/helm", SCRIPT);
        let helm = Self { t, program };
        helm.replay("version-client", "version-client-short");
        helm.replay("version-server", "version-server-short");
        helm.print(
            "template",
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: site}}",
        );
        helm
    }

    /// From now on, answers the call `key` as Helm did in that recording.
    pub fn replay(&self, key: &str, recording: &str) {
        let call = recorded_call(recording);
        self.print(key, call["stdout"].as_str().unwrap());
        self.write(key, "stderr", call["stderr"].as_str().unwrap());
        self.write(key, "exit", &format!("{}\n", call["exit"]));
    }

    pub fn print(&self, key: &str, stdout: &str) {
        self.write(key, "stdout", stdout);
        self.write(key, "stderr", "");
        self.write(key, "exit", "0\n");
    }

    /// The call `key` also stores the records of that state, as Tiller did.
    pub fn leave(&self, key: &str, state: &str) {
        let items = records_in(self.t, &self.t.namespace, state);
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        std::os::unix::fs::symlink(self.t.kubeconfig(), self.t.path("stand-in/kubeconfig"))
            .unwrap();
        self.write(key, "objects", &list.to_string());
    }

    fn write(&self, key: &str, part: &str, text: &str) {
        self.t.write(format!("stand-in/{key}.{part}"), text);
    }

    /// The `arguments` or the `stdin` of the last such call, if there was one.
    pub fn given(&self, key: &str, part: &str) -> Option<String> {
        std::fs::read_to_string(self.t.path(format!("stand-in/{key}.{part}"))).ok()
    }

    /// `fields`, over those of the release `site` of the recorded chart `web`. The recorded
    /// objects are not in the cluster, so drift is ignored.
    pub fn request(&self, fields: Value) -> Value {
        let mut request = json!({
            "helm": self.program, "name": "site", "chart": chart("web"), "drift": "ignore", "timeout": 20,
            "namespace": self.t.namespace, "tiller_namespace": self.t.namespace,
        });
        for (key, value) in fields.as_object().unwrap() {
            request[key] = value.clone();
        }
        request
    }

    pub fn run(&self, verb: &str, fields: Value) -> Outcome {
        // The stand-in makes no objects, so there are no effects to check.
        self.t.command("release", verb, self.request(fields)).run()
    }
}

pub fn recorded_call(name: &str) -> Value {
    seed::data(&format!("helm2/cli/{name}.json"))
}

pub fn chart(name: &str) -> PathBuf {
    project_path("tests/data/helm2/charts").join(name)
}

/// A recorded state, for a Tiller in `namespace` and releases in the sandbox's.
pub fn records_in(t: &Sandbox, namespace: &str, state: &str) -> Vec<Value> {
    let mut records = seed::recorded(t, state);
    for record in &mut records {
        record["metadata"]["namespace"] = json!(namespace);
    }
    records
}
