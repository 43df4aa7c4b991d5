# The chart, the members and the values, for `sync`'s triggers. There Terraform shows old beside new by itself,
# also when an unknown value keeps tillerman from being asked. Nothing of the connection is here.
#
# One unknown value must not blind the others, so try() and lookup(), whose result it makes unknown, are avoided.
# `[a, b][test ? 1 : 0]` chooses between values of different types. `true ? null : x` is a known value of x's type.

locals {
  # Each field of values as a list of maps, as far as it can be read. The keys of `set_sensitive` are no secret.
  layers = {
    for name, fields in var.sections : name => {
      for field in [for field in ["overrides", "sensitive_values", "set", "set_list", "set_sensitive", "set_string", "values"] : field if contains(keys(fields), field)] : field => [
        for layer in flatten([[fields[field], nonsensitive(sensitive(fields[field]))][field == "set_sensitive" ? 1 : 0]]) : [
          for type in [true ? null : layer] : [
            layer,
            try(yamldecode(layer), sensitive(layer)),
            try({ (layer.name) = layer.value }, layer),
          ][can(tostring(type)) ? 1 : !startswith(field, "set") ? 0 : [for all in [true ? null : fields[field]] : can(merge(all, {})) ? 0 : 2][0]]
        ][0]
      ] if nonsensitive(sensitive(fields[field] != null))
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

  declared = [
    for shown in [{
      for name, fields in var.sections : name => merge(
        # A folder's place differs between checkouts, and an address may hold credentials.
        {
          for field in ["chart", "chart_version", "version"] :
          field => fields[field] == null ? null : replace(replace(fields[field], "/^[/.~].*/([^/])/", "$1"), "/[^/]*@([^/]*/)|[?].*/", "$1")
          if contains(keys(fields), field)
        },
        { for field in var.resource == "stack" ? ["namespace"] : [] : field => fields[field] if contains(keys(fields), field) },
        {
          inputs = {
            for field, hidden in local.layers_hidden[name] :
            field => [hidden, local.layers[name][field]][nonsensitive(sensitive(var.request.show_values == true)) && !strcontains(field, "sensitive") ? 1 : 0]
          }
        },
      )
      }] : {
      migrate = {}
      tiller  = {}
      release = merge([for name, fields in shown : fields if name == "the release"]...)
      stack = {
        defaults = merge([for name, fields in shown : fields if name == "the defaults"]...)
        members  = { for name, fields in shown : name => fields if name != "the defaults" }
      }
    }[var.resource]
  ][0]
}
