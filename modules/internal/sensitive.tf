# Finds what Terraform marks sensitive in the request, as JSON pointers, so that the program hides it too.
#
# try(issensitive(x), can(nonsensitive(x))) says whether x itself is marked: before 1.7, nonsensitive fails
# on an unmarked value. With jsonencode(x), it says whether anything within x is.

locals {
  # Terraform 1.7 and OpenTofu 1.6 can do neither.
  sees_marks = can(issensitive("")) || !can(nonsensitive(""))

  # The name and the namespace are part of an address, which Terraform prints anyway.
  depth_1 = {
    for key, value in var.request : "/${key}" => value
    if local.sees_marks && key != "name" && key != "namespace" && try(issensitive(jsonencode(value)), can(nonsensitive(jsonencode(value))))
  }

  # HCL has no recursion. Each step opens the collections that hold a mark but have none themselves.
  depth_2 = merge([
    for at, node in local.depth_1 : {
      for key, value in node : "${at}/${replace(replace(key, "~", "~0"), "/", "~1")}" => value
      if try(issensitive(jsonencode(value)), can(nonsensitive(jsonencode(value))))
    } if !try(issensitive(node), can(nonsensitive(node)))
  ]...)
  depth_3 = merge([
    for at, node in local.depth_2 : {
      for key, value in node : "${at}/${replace(replace(key, "~", "~0"), "/", "~1")}" => value
      if try(issensitive(jsonencode(value)), can(nonsensitive(jsonencode(value))))
    } if !try(issensitive(node), can(nonsensitive(node)))
  ]...)
  depth_4 = merge([
    for at, node in local.depth_3 : {
      for key, value in node : "${at}/${replace(replace(key, "~", "~0"), "/", "~1")}" => value
      if try(issensitive(jsonencode(value)), can(nonsensitive(jsonencode(value))))
    } if !try(issensitive(node), can(nonsensitive(node)))
  ]...)

  sensitive_fields = nonsensitive(sensitive(concat(
    [for at, node in merge(local.depth_1, local.depth_2, local.depth_3) : at if try(issensitive(node), can(nonsensitive(node)))],
    keys(local.depth_4),
    # Where marks cannot be seen, all of a chart's values count as secret.
    [
      for pair in setproduct(concat(["", "/defaults"], formatlist("/releases/%s", try(keys(var.request.releases), []))), ["values", "set", "set_list", "set_string"]) :
      join("/", pair) if !local.sees_marks
    ],
  )))
}
