//! A canary in every secret field shows in no output, no child's arguments or environment, and
//! no file. Every run here has `debug` and `show_values` on.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::helm2::stand_in::{self, StandIn};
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

/// Notes a call, and waits while the file `hold` has a part of its command line.
const WATCHER: &str = r#"#!/bin/sh
name=$(basename "$0")
{ echo "$name" "$@"; env; } >>"WORK/calls"
while held=$(cat "WORK/hold" 2>/dev/null); do
  case "$name $*" in
    *"$held"*) : >"WORK/holding"; sleep 0.05 ;;
    *) break ;;
  esac
done
exec "REAL" "$@"
"#;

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

fn watch(t: &Sandbox, name: &str, real: &Path) {
    let script = WATCHER
        .replace("WORK", t.path("").to_str().unwrap())
        .replace("REAL", real.to_str().unwrap());
    t.put_on_path(name, &t.script(name, &script));
}

impl Watched {
    fn new(helm: Helm) -> Self {
        let t = Sandbox::new();
        watch(&t, "helm", &helm.path());
        watch(&t, "kubectl", &t.version().kubectl());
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
        for secret in self.secrets() {
            outcome.hides(secret);
        }
        self.check_files();
        outcome
    }

    fn secrets(&self) -> impl Iterator<Item = &str> {
        self.credentials.iter().map(String::as_str).chain([CANARY])
    }

    #[track_caller]
    fn check_files(&self) {
        let t = &self.t;
        for folder in [t.home(), t.cache(), t.tmp(), t.path("")] {
            for content in files_under(&folder).values() {
                self.secrets()
                    .for_each(|secret| assert_hidden(secret, content));
            }
        }
    }

    /// Kills an apply once `has_come` that far, and checks both before and after.
    #[track_caller]
    fn kill_apply(&self, resource: &str, request: &Value, has_come: impl Fn() -> bool) {
        let mut apply = self.call(resource, "apply", request).spawn();
        eventually("the moment to kill", || !apply.is_running() || has_come());
        assert!(apply.is_running(), "it ended early:\n{}", apply.output());
        self.check_files();
        let killed = apply.kill();
        let _ = fs::remove_file(self.t.path("hold"));
        assert_eq!(self.check(killed).code, None);
    }

    /// Kills an apply while a child with `words` in its command line holds its secrets.
    #[track_caller]
    fn kill_apply_during(&self, words: &str, resource: &str, request: &Value) {
        let holding = self.t.path("holding");
        let _ = fs::remove_file(&holding);
        self.t.write("hold", words);
        self.kill_apply(resource, request, || holding.exists());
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

/// Each secret field of `kubernetes`, with a value that the cluster does not take.
fn false_credentials(w: &Watched) -> [Value; 6] {
    let talkative = "#!/bin/sh\necho \"$KEY is no good\" >&2\nexit 1\n";
    let talkative = w.t.script("login", talkative);
    let key = format!(
        "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n",
        canary("key")
    );
    let proxy = format!("ftp://ann:{}@127.0.0.1:{}", canary("proxy"), free_port());
    [
        json!({"token": canary("token")}),
        json!({"token": canary("two\nlines")}),
        json!({"username": "ann", "password": canary("password")}),
        json!({"client_certificate": w.t.administrator().certificate, "client_key": key}),
        json!({"exec": {"command": talkative, "env": {"KEY": canary("plugin")}}}),
        json!({"token": "abcd", "proxy_url": proxy}),
    ]
}

/// A release of Helm 2 behind `certificates`, whose client's key is now watched for.
fn behind_tls(w: &mut Watched, certificates: &Certificates, tiller_host: &str) -> Value {
    let Certificates { ca, client, .. } = certificates;
    w.credentials.push(key_line(&client.key));
    json!({
        "name": "safe", "drift": "ignore", "tiller_host": tiller_host, "tiller_namespace": w.t.namespace,
        "tiller_tls": {"ca_certificate": ca.certificate, "certificate": client.certificate, "key": client.key},
    })
}

fn a_release_keeps_its_secrets(helm: Helm) {
    let mut w = Watched::new(helm);
    w.credentials.push("86753091".into());
    let mut request = secret_fields();
    request["name"] = json!("web");
    request["kubernetes"] = w.t.inline();
    request["description"] = json!(canary("description"));
    request["sensitive_fields"] = json!(["/set/marked", "/set/pin", "/values", "/description"]);
    w.run("release", "plan", &request).ok();
    w.run("release", "apply", &request).ok();
    let stored = w.t.get("configmap", "web")["data"]["all"].to_string();
    assert_eq!(stored.matches(CANARY).count(), 7, "{stored}");
    let history = w.t.helm(helm, ["history", "web"]);
    history.says(&canary("description"));

    request["set_sensitive"] = json!({"password": canary("second")});
    request["set"]["plain"] = json!("still-open");
    let plan = w.run("release", "plan", &request).ok();
    plan.mentions("diff", "password: (sensitive) -> (sensitive)")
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

/// Each way for `.Values.secret` to make a release fail.
const FAILURES: [&str; 12] = [
    "{{ fail (printf \"%s or %q\" $s $s) }}",
    "{{ fail (toJson $s) }}",
    "{{ fail (toYaml $s) }}",
    "{{ fail (printf \"%v\" (fromYaml (print \"a: \" $s)).a) }}",
    "{{ tpl (print \"{{\" $s) . }}",
    "{{ tpl $s . }}{{ fail \"no template\" }}",
    "{{ semver $s }}",
    "  labels:\n    a: {{ $s }}\n    b/b/b: c",
    "  labels:\n    a: {{ $s | quote }}\n    b/b/b: c",
    "  annotations: {{ $s }}",
    "immutable: {{ $s }}",
    "  finalizers: [{{ $s }}]",
];

/// No word of Helm's or ours has a run of these letters.
fn random_secret(random: &mut impl FnMut(usize) -> usize) -> String {
    const LETTERS: &[u8] = b"qzxjvwQZXJVW";
    const BREAKS: [&str; 20] = [
        " #", "'", "\"", "{{", "}}", "{{.", ": ", ",", "\\", "\n", " ", "&", "<", "%", "*", "[",
        "!", "é", "\t", "$",
    ];
    let mut secret = String::new();
    for part in 0..3 + random(2) {
        if part > 0 || random(4) == 0 {
            secret += BREAKS[random(BREAKS.len())];
        }
        secret.extend((0..4 + random(6)).map(|_| char::from(LETTERS[random(LETTERS.len())])));
    }
    secret
}

/// `TILLERMAN_TEST_SECRETS` sets the number of secrets.
#[test]
fn no_run_of_a_random_secret_shows_however_a_release_fails() {
    let t = Sandbox::new();
    let count = std::env::var("TILLERMAN_TEST_SECRETS").map_or(28, |count| count.parse().unwrap());
    let mut state = 7_u64;
    let mut random = |below: usize| {
        state = state
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (state >> 33) as usize % below
    };
    let schemas = [
        json!({"pattern": "^a$"}),
        json!({"format": "ipv4", "maxLength": 1}),
    ];
    for round in 0..count {
        let (secret, way) = (
            random_secret(&mut random),
            round % (FAILURES.len() + schemas.len()),
        );
        // The first secret of each way has all that is known to make Helm cut or escape one.
        let secret = if round == way {
            format!("wxqz'qzxw<jvwq #zqxw{{{{vjzq}}}}{secret}")
        } else {
            secret
        };
        let start = "{{ $s := .Values.secret }}\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}\n";
        let template = format!("{start}{}\n", FAILURES.get(way).unwrap_or(&""));
        let rule = way
            .checked_sub(FAILURES.len())
            .map_or(json!({}), |at| schemas[at].clone());
        let schema = json!({"properties": {"secret": rule}}).to_string();
        let files = [
            ("templates/a.yaml", &*template),
            ("values.schema.json", &*schema),
        ];
        let escaped = secret.replace('\\', "\\\\").replace(',', "\\,");
        let mut fields = match random(5) {
            0 => json!({"set_sensitive": {"secret": secret}}),
            1 => json!({"set_sensitive": [{"name": "secret", "value": escaped}]}),
            2 => json!({"sensitive_values": json!({"secret": secret}).to_string()}),
            3 => {
                json!({"values": json!({"secret": secret}).to_string(), "sensitive_fields": ["/values"]})
            }
            _ => json!({"set_from_env": {"secret": "SECRET"}}),
        };
        fields["name"] = json!(format!("r{round}"));
        fields["chart"] = json!(t.chart("failing", &files));
        fields["show_values"] = json!(true);
        let request = t.request(Helm::MODERN[random(3)], fields);
        let run = |verb| {
            t.command("release", verb, &request)
                .env("SECRET", &secret)
                .run()
        };
        let (plan, apply) = (run("plan"), run("apply"));
        assert_ne!(apply.code, Some(0), "{template}{apply}");
        let characters = Vec::from_iter(secret.chars());
        for run in characters.windows(4).map(String::from_iter) {
            let printed = plan.output() + &apply.output();
            assert!(
                !printed.contains(&run),
                "{run:?} of {secret:?} shows with {template}{printed}"
            );
        }
    }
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
    let mut with_database = request.clone();
    let flag = format!("--sql-connection-string=db://ann:{}@db", canary("sql"));
    let pod = json!({"containers": [{"name": "tiller", "args": [flag]}]});
    with_database["patch"] = json!({"spec": {"template": {"spec": pod}}});
    w.run("tiller", "plan", &with_database)
        .ok()
        .mentions("diff", "args");
    request["tls"] = json!({"ca_certificate": renewed.ca.certificate, "certificate": renewed.server.certificate, "key_env": "TLS_KEY"});
    for verb in ["plan", "apply", "destroy"] {
        w.run("tiller", verb, &request).ok().has("changed", "true");
    }

    for credentials in false_credentials(&w) {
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
    w.kill_apply("release", &request, || w.t.exists("deployment", "web"));
}

#[test]
fn a_kill_leaves_no_credential_behind() {
    let mut w = Watched::new(Helm::V3);
    for credentials in false_credentials(&w) {
        let request = json!({"kubernetes": w.t.inline_with(credentials)});
        w.kill_apply_during("kubectl proxy", "tiller", &request);
    }

    let repository = w.t.repository(None);
    repository.publish(&w.t.path("charts/vault"), "1.0.0");
    repository.require_login("ann", &canary("login"));
    let request = json!({
        "name": "web", "chart": "vault", "repository": repository.url,
        "repository_username": "ann", "repository_password": canary("login"),
    });
    w.kill_apply_during("helm pull", "release", &request);
    drop(repository);

    let certificates = w.t.certificates();
    w.credentials.push(key_line(&certificates.server.key));
    w.t.pause_node(&w.t.namespace);
    let request = json!({"rbac": "none", "tls": crate::tiller::tls_of(&certificates)});
    w.kill_apply("tiller", &request, || {
        w.t.exists("deployment", "tiller-deploy")
    });
}

#[test]
fn the_key_for_tiller_stays_hidden_when_helm_2_fails_succeeds_or_is_killed() {
    let mut w = Watched::new(Helm::V3);
    let certificates = w.t.certificates();
    let host = format!("127.0.0.1:{}", free_port());
    let mut request = behind_tls(&mut w, &certificates, &host);
    request["chart"] = json!(stand_in::chart("web"));
    request["set"] = json!({"greeting": "one"});
    let helm = StandIn::new(&w.t);
    watch(&w.t, "helm", &w.t.path("stand-in/helm"));

    helm.replay("install", "unauthorized-upgrade");
    w.kill_apply_during("--tls-key", "release", &request);
    w.run("release", "apply", &request).fails();

    helm.replay("install", "install-first");
    helm.leave("install", "secret-deployed");
    w.run("release", "apply", &request).ok();
    let arguments = helm.given("install", "arguments").unwrap();
    assert!(arguments.contains("--tls-key"), "{arguments}");
}

#[test]
#[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"]
fn helm2_live_keeps_the_key_for_tiller() {
    let mut w = Watched::new(Helm::V2);
    let (ours, theirs) = (w.t.certificates(), w.t.certificates());
    let tiller = w.t.start_tiller(TillerOptions {
        tls: Some(ours.clone()),
        ..TillerOptions::default()
    });
    let [mut refused, mut request] =
        [&theirs, &ours].map(|tls| behind_tls(&mut w, tls, &tiller.host));
    for each in [&mut refused, &mut request] {
        each["chart"] = json!(w.t.cm_chart());
        each["tiller_connection_timeout"] = json!(2);
    }
    w.run("release", "apply", &refused)
        .fails()
        .says("`tiller_tls`");
    request["tiller_connection_timeout"] = Value::Null;
    for verb in ["apply", "destroy"] {
        w.run("release", verb, &request).ok().has("changed", "true");
    }
}

/// Adds the names of the fields that are marked `writeOnly`, or that name a variable.
fn find_secret_fields(schema: &Value, path: &str, found: &mut BTreeSet<String>) {
    if schema["writeOnly"] == true || path.ends_with("_env") {
        found.insert(path.trim_start_matches('.').to_owned());
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        find_secret_fields(field, &format!("{path}.{name}"), found);
    }
    let alternatives = schema["anyOf"].as_array().into_iter().flatten();
    let members = ["additionalProperties", "items"].map(|key| schema.get(key));
    for inner in alternatives.chain(members.into_iter().flatten()) {
        find_secret_fields(inner, path, found);
    }
}

#[test]
fn a_write_only_value_is_refused_and_not_quoted() {
    let t = Sandbox::offline();
    let set_wo = json!([{"name": "password", "value": canary("write-only")}]);
    let request = json!({"name": "web", "chart": "./web", "debug": true, "set_wo": set_wo});
    let call = t.tillerman(["release", "plan"]).stdin(request.to_string());
    call.run().says("`set_wo` has no equivalent").hides(CANARY);
}

/// When this fails, give the new field a canary above, and then list it here.
#[test]
fn every_secret_field_has_a_canary() {
    let t = Sandbox::offline();
    let mut found = BTreeSet::new();
    // A stack's members have the fields of a release.
    for request in ["tiller", "release", "migrate", "doctor"] {
        let schema = t.tillerman(["schema", request]).run().json();
        find_secret_fields(&schema, "", &mut found);
    }
    let with_canary = [
        "kubernetes.client_key",
        "kubernetes.exec.env",
        "kubernetes.password",
        "kubernetes.proxy_url",
        "kubernetes.token",
        "kubernetes.token_env",
        "repository_password",
        "repository_password_env",
        "sensitive_values",
        "set_from_env",
        "set_sensitive",
        "set_wo",
        "tiller_tls.key",
        "tls.key",
        "tls.key_env",
    ];
    assert_eq!(Vec::from_iter(found), with_canary);
}
