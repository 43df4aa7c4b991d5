# nonsensitive(sensitive(x)) is x without its mark. internal/sensitive.tf explains how marks are found.

locals {
  sees_marks = can(issensitive("")) || !can(nonsensitive(""))
  values     = { values = var.values, set = var.set, set_list = var.set_list, set_string = var.set_string }

  # So that the program hides them in its errors.
  sensitive_fields = flatten([
    for field, given in local.values : (
      !local.sees_marks || try(issensitive(given), can(nonsensitive(given))) ? ["/${field}"] : try([
        for key, entry in given : "/${field}/${replace(replace(key, "~", "~0"), "/", "~1")}"
        if try(issensitive(jsonencode(entry)), can(nonsensitive(jsonencode(entry))))
      ], [])
    )
  ])
}

data "external" "template" {
  program = ["sh", "${path.module}/../internal/run.sh", var.binary, "release", "template"]

  query = {
    module_request = sensitive(jsonencode(merge(local.request, { show_secrets = true, sensitive_fields = local.sensitive_fields })))
  }
}
