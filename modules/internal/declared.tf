# The chart, the members and the values, for `sync`'s triggers. There Terraform shows old beside new by itself,
# also when an unknown value keeps tillerman from being asked. Nothing of the connection is here.
#
# One unknown value must not blind the others, so try() and lookup(), whose result it makes unknown, are avoided.
# `[a, b][test ? 1 : 0]` chooses between values of different types. `true ? null : x` is a known value of x's type.

locals {
  chart_fields = ["chart", "chart_version", "version"]
  value_fields = ["overrides", "sensitive_values", "set", "set_list", "set_sensitive", "set_string", "values"]

  stack   = merge({ defaults = null, releases = null, show_values = null }, var.request)
  members = var.resource == "stack" && can(merge(local.members_type, {})) ? 1 : 0

  members_type = true ? null : local.stack.releases

  # A release's fields, a stack's defaults, and each member's fields. No member's name has a space.
  sections = {
    for name, fields in merge(
      [{}, { "the release" = var.request }][var.resource == "release" ? 1 : 0],
      [{}, { "the defaults" = local.stack.defaults }][var.resource == "stack" ? 1 : 0],
      [{}, nonsensitive(sensitive(local.stack.releases))][nonsensitive(sensitive(local.members))],
    ) : name => [for type in [true ? null : fields] : merge([{}, fields][can(merge(type, {})) ? 1 : 0], {})][0]
  }

  # Each field as a list of maps, as far as it can be read. The keys of `set_sensitive` are no secret.
  layers = {
    for name, fields in local.sections : name => {
      for field, given in fields : field => [
        for layer in flatten([[given, nonsensitive(sensitive(given))][field == "set_sensitive" ? 1 : 0]]) : [
          for type in [true ? null : layer] : [
            layer,
            try(yamldecode(layer), sensitive(layer)),
            try({ (layer.name) = layer.value }, layer),
          ][can(tostring(type)) ? 1 : !startswith(field, "set") ? 0 : [for all in [true ? null : given] : can(merge(all, {})) ? 0 : 2][0]]
        ][0]
      ] if contains(local.value_fields, field) ? nonsensitive(sensitive(given != null)) : false
    }
  }

  # The same with only the keys in view. HCL has no recursion, so what lies deeper than five levels is one value.
  layers_hidden = {
    for name, fields in local.layers : name => {
      for field, layers in fields : field => [
        for v0 in layers : [for map in [for type in [true ? null : v0] : can(merge(type, {})) ? 1 : 0] : [sensitive(v0), {
          for key, v1 in merge([{}, v0][map], {}) : key => [for map in [for type in [true ? null : v1] : can(merge(type, {})) ? 1 : 0] : [sensitive(v1), {
            for key, v2 in merge([{}, v1][map], {}) : key => [for map in [for type in [true ? null : v2] : can(merge(type, {})) ? 1 : 0] : [sensitive(v2), {
              for key, v3 in merge([{}, v2][map], {}) : key => [for map in [for type in [true ? null : v3] : can(merge(type, {})) ? 1 : 0] : [sensitive(v3), {
                for key, v4 in merge([{}, v3][map], {}) : key => [for map in [for type in [true ? null : v4] : can(merge(type, {})) ? 1 : 0] : [sensitive(v4), {
                  for key, v5 in merge([{}, v4][map], {}) : key => sensitive(v5)
                }][map]][0]
              }][map]][0]
            }][map]][0]
          }][map]][0]
        }][map]][0]
      ]
    }
  }

  shown = {
    for name, fields in local.sections : name => merge(
      # A folder's place differs between checkouts, and an address may hold credentials.
      {
        for field, given in fields : field => given == null ? null : replace(replace(given, "/^[/.~].*/([^/])/", "$1"), "/[^/]*@([^/]*/)|[?].*/", "$1")
        if contains(local.chart_fields, field)
      },
      { for field, given in fields : field => given if field == "namespace" && var.resource == "stack" },
      {
        inputs = {
          for field, hidden in local.layers_hidden[name] :
          field => [hidden, local.layers[name][field]][local.shows_values && !strcontains(field, "sensitive") ? 1 : 0]
        }
      },
    )
  }
  shows_values = nonsensitive(sensitive(local.stack.show_values == true))

  declared = {
    migrate = {}
    tiller  = {}
    release = merge([for name, fields in local.shown : fields if name == "the release"]...)
    stack = {
      defaults = merge([for name, fields in local.shown : fields if name == "the defaults"]...)
      members  = { for name, fields in local.shown : name => fields if name != "the defaults" }
    }
  }[var.resource]
}
