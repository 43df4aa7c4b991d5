output "manifest" {
  description = "What `helm template` prints. It is sensitive, since it may hold Secrets."
  value       = sensitive(data.external.template.result.manifest)
  sensitive   = true
}

output "chart_version" {
  description = "The version of the chart that was rendered."
  value       = data.external.template.result.chart_version
}
