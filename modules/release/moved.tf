# Until 0.3.0, these resources were in a nested module. Without these blocks, Terraform would lose track of the owner.

moved {
  from = module.release.terraform_data.owner
  to   = terraform_data.owner
}

moved {
  from = module.release.terraform_data.sync
  to   = terraform_data.sync
}

moved {
  from = module.release.terraform_data.origin[0]
  to   = terraform_data.origin
}
