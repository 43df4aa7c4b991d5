//! No secret reaches the screen or a file, whether it is one by its field or by Terraform's mark.

use super::{assert_no_file_holds, configure};
use crate::support::*;

const SECRETS: &str = r#"
variable "secrets" { sensitive = true }
variable "quote" { default = false }
variable "removed" { default = false }

module "web" {
  source       = "../../modules/release"
  name         = "web"
  namespace    = local.namespace
  chart        = local.chart
  kube_context = sensitive("test")
  show_values  = true
  debug        = true

  values = [
    "quote: ${var.quote}\nplain: text-in-the-open-${var.quote}",
    "document: ${var.secrets.document}",
    { db = { user = "user-in-the-open-${var.quote}", "pass/word" = var.secrets.nested } },
  ]
  set           = { marked = var.secrets.marked, unmarked = "set-in-the-open-${var.quote}" }
  set_sensitive = var.removed ? {} : { "example\\.io/key" = nonsensitive(var.secrets.field) }
}
"#;

/// The API server quotes the label that it rejects, and Helm passes that on.
const QUOTING: &str = r#"
{{- if .Values.quote }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: quoting
  labels:
    all: {{ list .Values.document (index .Values.db "pass/word") .Values.marked (index .Values "example.io/key") | join " " | quote }}
{{- end }}
"#;

fn canaries(round: &str) -> Value {
    let kinds = ["document", "nested", "marked", "field"];
    kinds
        .into_iter()
        .map(|kind| (kind, format!("canary-{kind}-{round}")))
        .collect()
}

/// On the Terraform that has no `issensitive`. The main job and the stack cover the others.
#[test]
fn through_create_failure_removal_and_destroy() {
    let t = Sandbox::new();
    let terraform = configure(&t, Flavour::Terraform1_5, SECRETS);
    t.chart("cm", &[("templates/quoting.yaml", QUOTING)]);
    let rounds = [canaries("one"), canaries("two")];
    let hidden = |outcome: Outcome| {
        for canary in rounds
            .iter()
            .flat_map(|round| round.as_object().unwrap().values())
        {
            outcome.hides(canary.as_str().unwrap());
            assert_no_file_holds(&t, &terraform, canary.as_str().unwrap());
        }
        outcome
    };

    hidden(terraform.var("secrets", &rounds[0]).apply()).succeeds();
    assert_eq!(t.cm_values("web")["example.io/key"], "canary-field-one");

    let failed = hidden(
        terraform
            .var("secrets", &rounds[1])
            .var("quote", true)
            .apply(),
    )
    .fails();
    failed.says("metadata.labels").says("(sensitive)");
    for beside_a_secret in ["text", "user", "set"] {
        failed.says(&format!("{beside_a_secret}-in-the-open-true"));
    }

    hidden(terraform.var("quote", false).var("removed", true).apply()).succeeds();
    assert!(t.cm_values("web").get("example.io/key").is_none());

    hidden(terraform.destroy())
        .succeeds()
        .does_not_say("kube_context =");
    assert!(!t.exists("configmap", "web"));
}
