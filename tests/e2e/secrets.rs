//! A canary in every secret field shows in no output, no child's arguments or environment, and
//! no file. Every run here has `debug` and `show_values` on.

use std::fs;

use crate::support::*;

/// Every canary starts with this, so one search finds them all.
const CANARY: &str = "canary-bird";

const SECRET: &str = "\
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
data:
  all: {{ toJson .Values | b64enc }}
  password: {{ .Values.password | toString | b64enc }}
{{- if .Values.raw }}
  raw: {{ .Values.raw }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels:
    label: {{ .Values.label | default \"none\" | quote }}
data:
  all: {{ toJson .Values | quote }}
  bare: {{ .Values.bare | default \"none\" }}
{{- if .Values.refuse }}{{ fail (printf \"%v is weak\" .Values.refuse) }}{{ end }}
";

/// A sandbox whose kubectl and helm note how they were called.
struct Watched {
    t: Sandbox,
    /// Secrets that must be real to work.
    credentials: Vec<String>,
    variables: Vec<(&'static str, String)>,
}

fn canary(place: &str) -> String {
    format!("{CANARY}-{place}")
}

impl Watched {
    fn new(helm: Helm) -> Self {
        let t = Sandbox::new();
        for (name, real) in [("helm", helm.path()), ("kubectl", t.version().kubectl())] {
            let log = t.path("calls");
            let script = format!(
                "#!/bin/sh\n{{ echo {name} \"$@\"; env; }} >>{log:?}\nexec {real:?} \"$@\"\n"
            );
            t.put_on_path(name, &t.script(name, &script));
        }
        t.chart("vault", &[("templates/all.yaml", SECRET)]);
        Self {
            credentials: vec![key_line(&t.administrator().key)],
            variables: vec![("VALUE", canary("variable"))],
            t,
        }
    }

    fn call(&self, resource: &str, verb: &str, request: &Value) -> Call {
        let mut request = request.clone();
        request["namespace"] = json!(self.t.namespace);
        request["debug"] = json!(true);
        request["show_values"] = json!(true);
        request["timeout"] = json!(90);
        let call = self.t.tillerman([resource, verb, "--from-env"]);
        let call = call.env("TILLERMAN_REQUEST", request.to_string());
        let named = self
            .variables
            .iter()
            .filter(|(name, _)| request.to_string().contains(name));
        named.fold(call, |call, (name, value)| call.env(name, value))
    }

    #[track_caller]
    fn run(&self, resource: &str, verb: &str, request: &Value) -> Outcome {
        self.check(self.call(resource, verb, request).run())
    }

    #[track_caller]
    fn check(&self, outcome: Outcome) -> Outcome {
        eventually("the temporary folder to go", || {
            fs::read_dir(self.t.tmp()).unwrap().next().is_none()
        });
        let files =
            [self.t.home(), self.t.cache(), self.t.path("")].map(|folder| files_under(&folder));
        for secret in self.credentials.iter().map(String::as_str).chain([CANARY]) {
            outcome.hides(secret);
            files
                .iter()
                .flatten()
                .for_each(|(_, content)| assert_hidden(secret, content));
        }
        outcome
    }

    fn calls(&self) -> String {
        fs::read_to_string(self.t.path("calls")).unwrap()
    }
}

fn key_line(key: &str) -> String {
    key.lines().nth(2).unwrap().to_owned()
}

fn secret_fields() -> Value {
    json!({
        "chart": "./charts/vault",
        "sensitive_values": [format!("text: {}", canary("text")), {"map": {"key": canary("map")}}],
        "set_sensitive": {"password": canary("first"), "notes.example\\.io/key": canary("dotted")},
        "set_from_env": {"variable": "VALUE"},
        "set": {"marked": canary("set"), "pin": "86753091", "plain": "in-the-open"},
        "values": format!("document: {}", canary("document")),
    })
}

fn a_release_keeps_its_secrets(helm: Helm) {
    let mut w = Watched::new(helm);
    w.credentials.push("86753091".into());
    let mut request = secret_fields();
    request["name"] = json!("web");
    request["kubernetes"] = w.t.inline();
    request["sensitive_fields"] = json!(["/set/marked", "/set/pin", "/values"]);
    w.run("release", "plan", &request).ok();
    w.run("release", "apply", &request).ok();
    let stored = w.t.get("configmap", "web")["data"]["all"].to_string();
    assert_eq!(stored.matches(CANARY).count(), 7, "{stored}");

    request["set_sensitive"] = json!({"password": canary("second")});
    request["set"]["plain"] = json!("still-open");
    let plan = w.run("release", "plan", &request).ok();
    plan.mentions("diff", "password = (sensitive)")
        .mentions("diff", "- value notes")
        .mentions("diff", "still-open");

    // The stored Secret holds canaries that these requests no longer name.
    for (key, value, words) in [
        ("refuse", canary("template"), "is weak"),
        ("label", canary("not a label"), "Invalid value"),
        ("raw", canary("not base64"), "base64"),
        ("bare", format!("*{}", canary("alias")), "anchor"),
        ("bare", format!("[{}]", canary("list")), "string"),
    ] {
        let failing =
            json!({"name": "web", "chart": "./charts/vault", "set_sensitive": {key: value}});
        w.run("release", "apply", &failing).fails().says(words);
    }
    let number =
        json!({"name": "web", "chart": "./charts/vault", "sensitive_values": "refuse: 86753091"});
    w.run("release", "apply", &number)
        .fails()
        .says("(sensitive) is weak");

    // A failed revision's description is Helm's error, whose secret no later request knows.
    let label = json!({"name": "web", "chart": "./charts/vault", "set_sensitive": {"label": canary("old label")}});
    w.run("release", "apply", &label).fails();
    let removed = json!({"name": "web", "chart": "./charts/vault"});
    for verb in ["status", "plan", "apply"] {
        w.run("release", verb, &removed).ok();
    }
    w.run("release", "destroy", &request)
        .ok()
        .has("action", "uninstall");
    assert!(w.calls().contains("helm upgrade") && w.calls().contains("kubectl proxy"));
}

#[test]
fn a_release_keeps_its_secrets_on_helm_3() {
    a_release_keeps_its_secrets(Helm::V3);
}

#[test]
fn a_release_keeps_its_secrets_on_helm_4() {
    a_release_keeps_its_secrets(Helm::V4);
}

#[test]
fn a_stack_keeps_its_secrets_and_those_of_its_repository() {
    let mut w = Watched::new(Helm::V3);
    let token = w.t.admin_account("deployer").token;
    w.credentials.push(token.clone());
    w.variables
        .extend([("TOKEN", token), ("LOGIN", canary("login"))]);
    let repository = w.t.repository(None);
    repository.publish(&w.t.path("charts/vault"), "1.0.0");
    repository.require_login("ann", &canary("login"));
    let remote = |field: &str, password: &str| json!({"chart": "vault", "repository": repository.url, "repository_username": "ann", field: password});
    let mut request = json!({
        "name": "shop",
        "kubernetes": w.t.inline_with(json!({"token_env": "TOKEN"})),
        "defaults": {"set_sensitive": {"password": canary("default")}},
        "releases": {"local": secret_fields(), "remote": remote("repository_password", &canary("wrong"))},
        "sensitive_fields": ["/releases/local/set/marked", "/releases/local/values"],
    });
    w.run("stack", "apply", &request).fails().says("401");
    request["releases"]["remote"] = remote("repository_password_env", "LOGIN");
    w.run("stack", "apply", &request).ok();
    request["defaults"]["set_sensitive"] = json!({"label": canary("not a label")});
    w.run("stack", "plan", &request)
        .ok()
        .mentions("diff", "(sensitive)");
    w.run("stack", "apply", &request)
        .fails()
        .says("Invalid value");
    w.run("stack", "destroy", &request).ok();
}

#[test]
fn tiller_keeps_its_key_and_the_connection_its_credentials() {
    let mut w = Watched::new(Helm::V3);
    let (certificates, renewed) = (w.t.certificates(), w.t.certificates());
    let account = w.t.admin_account("deployer");
    w.credentials.extend([
        key_line(&certificates.server.key),
        key_line(&renewed.server.key),
        account.token,
    ]);
    w.variables.push(("TLS_KEY", renewed.server.key.clone()));
    let mut request = json!({"rbac": "none", "wait": false, "kubernetes": account.inline});
    request["tls"] = crate::tiller::tls_of(&certificates);
    w.run("tiller", "apply", &request).ok();
    request["tls"] = json!({"ca_certificate": renewed.ca.certificate, "certificate": renewed.server.certificate, "key_env": "TLS_KEY"});
    for verb in ["plan", "apply", "destroy"] {
        w.run("tiller", verb, &request).ok().has("changed", "true");
    }

    let talkative =
        w.t.script("login", "#!/bin/sh\necho \"$KEY is no good\" >&2\nexit 1\n");
    let key = format!(
        "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n",
        canary("key")
    );
    for credentials in [
        json!({"token": canary("token")}),
        json!({"token": canary("two\nlines")}),
        json!({"username": "ann", "password": canary("password")}),
        json!({"client_certificate": renewed.client.certificate, "client_key": key}),
        json!({"exec": {"command": talkative, "env": {"KEY": canary("plugin")}}}),
        json!({"token": "abcd", "proxy_url": format!("ftp://ann:{}@127.0.0.1:{}", canary("proxy"), free_port())}),
    ] {
        let request = json!({"kubernetes": w.t.inline_with(credentials)});
        let failed = w.run("tiller", "plan", &request);
        assert_ne!(failed.code, Some(0), "{failed}");
        failed.does_not_say("an error to pass");
    }
}

#[test]
fn a_kill_leaves_no_secret_behind() {
    let w = Watched::new(Helm::V3);
    let mut request = secret_fields();
    request["name"] = json!("web");
    request["chart"] = json!(w.t.dep_chart());
    request["kubernetes"] = w.t.inline();
    request["sensitive_fields"] = json!(["/set/marked", "/values"]);
    let mut apply = w.call("release", "apply", &request).spawn();
    eventually("Helm to wait", || {
        !apply.is_running() || w.t.exists("deployment", "web")
    });
    for content in files_under(&w.t.tmp()).values() {
        assert_hidden(CANARY, content);
        assert_hidden(&w.credentials[0], content);
    }
    assert_eq!(w.check(apply.kill()).code, None);
}
