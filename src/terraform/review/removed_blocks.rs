//! `removed` blocks with a destroy step. A plan's JSON is the same with and without one, so they are read from
//! the configuration's files.

use crate::base::{folders, text};
use hcl::edit::parser::parse_body;
use hcl::edit::structure::Block;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// A block that uninstalls what the owner at the address `from` stands for.
pub fn with_destroy_step(from: &str) -> String {
    format!(
        r#"removed {{
  from = {from}

  lifecycle {{
    destroy = true
  }}

  provisioner "local-exec" {{
    when        = destroy
    interpreter = [self.input.binary, self.input.resource, "destroy"]
    command     = "--from-env"
    environment = {{ TILLERMAN_REQUEST = nonsensitive(sensitive(jsonencode({{ module_owner = self }}))) }}
  }}
}}"#
    )
}

/// The address of each resource that such a block covers, in the root module `folder` and the modules that it calls.
pub fn find(folder: &Path) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for module in modules(folder) {
        let names = module.key.split('.').filter(|name| !name.is_empty());
        let prefix = String::from_iter(names.map(|name| format!("module.{name}.")));
        let files = fs::read_dir(folder.join(&module.dir))
            .into_iter()
            .flatten()
            .flatten();
        let addresses = files.flat_map(|file| in_file(&file.path()).unwrap_or_default());
        found.extend(addresses.map(|address| format!("{prefix}{address}")));
    }
    found
}

/// What `terraform init` has noted in `modules.json`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct InstalledModules {
    modules: Vec<InstalledModule>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct InstalledModule {
    /// The names of the calls that lead to it, with dots between them. Empty for the root module.
    key: String,
    dir: PathBuf,
}

fn modules(root: &Path) -> Vec<InstalledModule> {
    let data = folders::from_variable("TF_DATA_DIR").unwrap_or_else(|| ".terraform".into());
    let noted = fs::read(root.join(data).join("modules/modules.json")).unwrap_or_default();
    let installed = serde_json::from_slice::<InstalledModules>(&noted);
    installed.map_or_else(|_| vec![InstalledModule::default()], |all| all.modules)
}

fn in_file(path: &Path) -> Option<Vec<String>> {
    let name = path.file_name()?.to_str()?;
    let without_json = name.strip_suffix(".json");
    let (_, ending) = without_json.unwrap_or(name).rsplit_once('.')?;
    ["tf", "tofu"].contains(&ending).then_some(())?;
    let content = text::decode(&fs::read(path).ok()?).ok();
    let content = content.filter(|content| content.contains("removed"))?;
    match without_json {
        Some(_) => in_json(&content),
        None => in_hcl(&content),
    }
}

fn in_json(json: &str) -> Option<Vec<String>> {
    // In this syntax, the body and each kind of block may be one object or a list of them.
    fn each(value: &Value) -> &[Value] {
        value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice)
    }
    let body: Value = serde_json::from_str(json).ok()?;
    let blocks = each(&body).iter().flat_map(|part| each(&part["removed"]));
    let with_step = blocks.filter(|block| !block["provisioner"].is_null());
    Some(
        with_step
            .filter_map(|block| Some(block["from"].as_str()?.to_owned()))
            .collect(),
    )
}

fn in_hcl(hcl: &str) -> Option<Vec<String>> {
    let body = parse_body(hcl).ok()?;
    let from = |block: &Block| {
        Some(
            block
                .body
                .get_attribute("from")?
                .value
                .to_string()
                .trim()
                .to_owned(),
        )
    };
    let blocks = body
        .get_blocks("removed")
        .filter(|block| block.body.has_blocks("provisioner"));
    Some(blocks.filter_map(from).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_block_that_review_prints_is_found_in_any_module() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, content: String| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        };
        let pasted = with_destroy_step("module.web.terraform_data.owner")
            .replace("owner\n", "owner # why\n");
        write(
            "gone.tf",
            format!("\u{feff}{pasted}\nremoved {{ from = module.plain }}\n").replace('\n', "\r\n"),
        );
        assert_eq!(
            Vec::from_iter(find(root.path())),
            ["module.web.terraform_data.owner"]
        );

        let block =
            r#"{"from": "module.db.terraform_data.owner", "provisioner": {"local-exec": {}}}"#;
        for removed in [
            block.to_owned(),
            format!(r#"[{{"from": "module.plain"}}, {block}]"#),
        ] {
            write("gone.tf.json", format!(r#"{{"removed": {removed}}}"#));
            assert_eq!(
                Vec::from_iter(find(root.path())),
                [
                    "module.db.terraform_data.owner",
                    "module.web.terraform_data.owner"
                ]
            );
        }

        write("wrapper/main.tf", pasted);
        let installed = r#"{"Modules": [{"Key": "a.b", "Dir": "wrapper"}]}"#;
        write(".terraform/modules/modules.json", installed.to_owned());
        assert!(find(root.path()).contains("module.a.module.b.module.web.terraform_data.owner"));
    }
}
