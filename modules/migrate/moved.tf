# Until 0.3.0, this resource was in a nested module.

moved {
  from = module.migrate.terraform_data.sync
  to   = terraform_data.sync
}
