output "name" {
  description = "The release's name. Known at plan time; what uses it waits for the release."
  value       = "${module.release.name}"
}

output "namespace" {
  description = "The release's namespace. Known at plan time; what uses it waits for the release."
  value       = "${module.release.namespace}"
}

output "status" {
  description = "The status of the newest revision, such as `deployed`."
  value       = "${lookup(module.release.result, "status", "")}"
}

output "revision" {
  description = "The number of the newest revision."
  value       = "${lookup(module.release.result, "revision", "")}"
}

output "chart" {
  description = "The name of the installed chart."
  value       = "${lookup(module.release.result, "chart", "")}"
}

output "chart_version" {
  description = "The version of the installed chart."
  value       = "${lookup(module.release.result, "chart_version", "")}"
}

output "app_version" {
  description = "The installed chart's `appVersion`."
  value       = "${lookup(module.release.result, "app_version", "")}"
}

output "exports" {
  description = "As JSON text, by name, the text of each field in `exports`. Terraform 0.11 cannot decode it, but 0.12 can."
  value       = "${lookup(module.release.result, "exports", "{}")}"
}

output "warnings" {
  description = "The warnings of the last plan, one a line. These versions of Terraform cannot show them in an empty plan."
  value       = "${module.release.warnings}"
}
