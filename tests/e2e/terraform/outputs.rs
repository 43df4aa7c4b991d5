//! What the modules give to others, and what they keep out of the state.

use super::configure;
use crate::support::*;
use base64::prelude::{BASE64_STANDARD, Engine};

const MODULES: &str = r#"
locals {
  common = {
    values_from = [{ kind = "Secret", name = "db", key = "password", path = "password" }]
    exports     = { a = { kind = "ConfigMap", name = "api", path = "data.a" } }
  }
}

module "shop" {
  source    = "../../modules/stack"
  name      = "shop"
  namespace = local.namespace

  with_outputs = true
  releases = {
    db  = { chart = "${local.chart}/../db" }
    api = merge(local.common, { chart = local.chart, needs = ["db"], set = { a = "seven" } })
  }
}

module "web" {
  source       = "../../modules/release"
  name         = "web"
  namespace    = local.namespace
  chart        = local.chart
  values_from  = local.common.values_from
  exports      = local.common.exports
  set          = { a = "plain" }
  set_from_env = { token = "TOKEN" }
  after        = module.shop
  with_outputs = true
}

module "template" {
  source = "../../modules/template"
  name   = "drawn"
  chart  = local.chart
  set    = [{ name = "a", value = sensitive("marked") }]
}

output "exports" { value = [module.web.exports, module.shop.exports.api] }
output "hidden" {
  sensitive = true
  value     = [module.web.notes, module.web.values, module.shop.notes.api, module.shop.values.api]
}
output "marked" {
  value = [
    for each in [module.web.notes, module.web.values, module.shop.notes, module.shop.values] : can(nonsensitive(each))
  ]
}
output "manifest" { value = nonsensitive(module.template.manifest) }
"#;

const DB: &str =
    "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: db-x-canary}}";

#[test]
fn a_secret_that_a_member_makes_reaches_the_others_and_not_the_state() {
    let t = Sandbox::new();
    let terraform = configure(&t, Flavour::Terraform1_5, MODULES);
    t.chart("db", &[("templates/secret.yaml", DB)]);
    t.chart(
        "cm",
        &[(
            "templates/NOTES.txt",
            "Log in with {{ .Values.password }} {{ .Values.token }}",
        )],
    );
    terraform
        .env("TOKEN", "env-x-canary")
        .apply()
        .succeeds()
        .hides("x-canary");
    assert_eq!(t.cm_values("api")["password"], "db-x-canary");
    assert_eq!(t.cm_values("web")["token"], "env-x-canary");

    let outputs = terraform.outputs();
    assert_eq!(outputs["exports"], json!([{"a": "seven"}, {"a": "seven"}]));
    let hidden = json!([
        "Log in with (sensitive) (sensitive)",
        r#"{"a":"plain","password":"(sensitive)","token":"(sensitive)"}"#,
        "Log in with (sensitive) ",
        r#"{"a":"seven","password":"(sensitive)"}"#,
    ]);
    assert_eq!(outputs["hidden"], hidden);
    assert_eq!(outputs["marked"], json!([true, true, true, true]));
    assert!(
        outputs["manifest"]
            .as_str()
            .unwrap()
            .contains("a: \"marked\"")
    );
    // The outputs now come from the plan, and a difference would be a change.
    terraform.assert_empty_plan();
    let state = std::fs::read_to_string(terraform.state_file()).unwrap();
    assert_hidden("x-canary", &state);
    for word in state.split(['"', '\\']) {
        assert_hidden("x-canary", BASE64_STANDARD.decode(word).unwrap_or_default());
    }

    let doctor = |state: &str| {
        let file = t.write("state.json", state);
        t.tillerman(["doctor", "-n", &t.namespace, "--state"])
            .arg(file)
            .run()
    };
    let shown = terraform.call(["show", "-json"]).run().succeeds().stdout;
    doctor(&shown)
        .says("/api is managed by module.shop")
        .says("/web is managed by module.web")
        .does_not_say("abandoned");
    doctor(r#"{"format_version": "1.0"}"#)
        .says("/api is abandoned")
        .says("/shop is abandoned")
        .says("/web is abandoned");
    doctor(&state).refused().says("terraform show -json");
}
