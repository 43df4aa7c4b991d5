# Finds what Terraform marks sensitive in the request, as JSON pointers, so that the program hides it too.
#
# try(issensitive(x), can(nonsensitive(x))) says whether x itself is marked: before 1.7, nonsensitive fails
# on an unmarked value. With jsonencode(x), it says whether anything within x is.

locals {
  sensitive_fields = [
    # The name and the namespace are part of an address, which Terraform prints anyway.
    for depth_1 in [{
      for key, value in var.request : "/${key}" => value
      if local.given.sees_marks && key != "name" && key != "namespace" && try(issensitive(jsonencode(value)), can(nonsensitive(jsonencode(value))))
      }] : [
      # HCL has no recursion. Each step opens the collections that hold a mark but have none themselves.
      for depth_2 in [merge([
        for at, node in depth_1 : {
          for key, value in node : "${at}/${replace(replace(key, "~", "~0"), "/", "~1")}" => value
          if try(issensitive(jsonencode(value)), can(nonsensitive(jsonencode(value))))
        } if !try(issensitive(node), can(nonsensitive(node)))
        ]...)] : [
        for depth_3 in [merge([
          for at, node in depth_2 : {
            for key, value in node : "${at}/${replace(replace(key, "~", "~0"), "/", "~1")}" => value
            if try(issensitive(jsonencode(value)), can(nonsensitive(jsonencode(value))))
          } if !try(issensitive(node), can(nonsensitive(node)))
          ]...)] : [
          for depth_4 in [merge([
            for at, node in depth_3 : {
              for key, value in node : "${at}/${replace(replace(key, "~", "~0"), "/", "~1")}" => value
              if try(issensitive(jsonencode(value)), can(nonsensitive(jsonencode(value))))
            } if !try(issensitive(node), can(nonsensitive(node)))
            ]...)] : nonsensitive(sensitive(concat(
            [for at, node in merge(depth_1, depth_2, depth_3) : at if try(issensitive(node), can(nonsensitive(node)))],
            keys(depth_4),
            # Where marks cannot be seen, all of a chart's values count as secret.
            [
              for pair in setproduct(concat(["", "/defaults"], formatlist("/releases/%s", try(keys(var.request.releases), []))), ["values", "set", "set_list", "set_string"]) :
              join("/", pair) if !local.given.sees_marks
            ],
          )))
        ][0]
      ][0]
    ][0]
  ][0]
}
