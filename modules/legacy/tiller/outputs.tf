output "namespace" {
  description = "Tiller's namespace, known at plan time. Give it to a release's `tiller_namespace`: the release is then made after Tiller and destroyed before it."
  value       = "${module.tiller.namespace}"
}

output "service_account" {
  description = "The service account that Tiller runs as."
  value       = "${lookup(module.tiller.result, "service_account", "")}"
}

output "image" {
  description = "Tiller's image."
  value       = "${lookup(module.tiller.result, "image", "")}"
}

output "tiller_version" {
  description = "Tiller's version."
  value       = "${lookup(module.tiller.result, "version", "")}"
}

output "ready" {
  description = "Whether Tiller is ready: `true` or `false`, as text."
  value       = "${lookup(module.tiller.result, "ready", "false")}"
}

output "warnings" {
  description = "The warnings of the last plan, one a line. These versions of Terraform cannot show them in an empty plan."
  value       = "${module.tiller.warnings}"
}
