//! A Terraform work folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;

use super::{Call, Outcome, Sandbox, files_under, project_path, tool};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    Terraform,
    /// The oldest that the modules support.
    Terraform1_5,
    Terraform0_12,
    Terraform0_11,
    OpenTofu,
}

impl Flavour {
    /// Those that can use the modules.
    pub const MODERN: [Flavour; 3] = [Flavour::Terraform, Flavour::Terraform1_5, Flavour::OpenTofu];

    pub fn path(self) -> PathBuf {
        tool(match self {
            Flavour::Terraform => "terraform",
            Flavour::Terraform1_5 => "terraform-1.5",
            Flavour::Terraform0_12 => "terraform-0.12",
            Flavour::Terraform0_11 => "terraform-0.11",
            Flavour::OpenTofu => "tofu",
        })
    }
}

/// The folder lies where an example does, so a module's source is `../../modules/NAME`.
/// It is initialised, offline, before the first command after a `.tf` file is written.
pub struct Terraform<'a> {
    pub folder: PathBuf,
    sandbox: &'a Sandbox,
    flavour: Flavour,
    initialised: AtomicBool,
    environment: Mutex<BTreeMap<String, String>>,
    variables: Mutex<BTreeMap<String, Value>>,
}

impl Sandbox {
    /// A new, empty work folder.
    pub fn terraform(&self, flavour: Flavour) -> Terraform<'_> {
        let root = self.own_folder("terraform");
        let folder = root.join("examples/test");
        fs::create_dir_all(&folder).unwrap();
        let modules = root.join("modules");
        self.tillerman(["modules"]).arg(modules).run().succeeds();
        Terraform {
            folder,
            sandbox: self,
            flavour,
            initialised: AtomicBool::new(false),
            environment: Mutex::default(),
            variables: Mutex::default(),
        }
    }
}

impl Terraform<'_> {
    /// Writes `main.tf`.
    pub fn write(&self, hcl: impl AsRef<[u8]>) -> &Self {
        self.write_file("main.tf", hcl)
    }

    pub fn write_file(&self, relative: &str, content: impl AsRef<[u8]>) -> &Self {
        self.sandbox.write(self.folder.join(relative), content);
        if relative.ends_with(".tf") {
            self.initialised.store(false, Ordering::Relaxed);
        }
        self
    }

    /// Copies in `examples/NAME`, without any state that it has.
    pub fn copy_example(&self, name: &str) -> &Self {
        for (path, content) in files_under(&project_path("examples").join(name)) {
            let path = path.to_str().unwrap();
            if !path.starts_with(".terraform") && !path.contains(".tfstate") {
                self.write_file(path, content);
            }
        }
        self
    }

    /// Sets an input variable for the commands that follow.
    pub fn var(&self, name: &str, value: impl serde::Serialize) -> &Self {
        let mut variables = self.variables.lock().unwrap();
        variables.insert(name.to_owned(), serde_json::to_value(value).unwrap());
        self.write_file(
            "test.auto.tfvars.json",
            serde_json::to_vec(&*variables).unwrap(),
        )
    }

    /// Sets an environment variable for the commands that follow.
    pub fn env(&self, name: &str, value: &str) -> &Self {
        let mut environment = self.environment.lock().unwrap();
        environment.insert(name.to_owned(), value.to_owned());
        self
    }

    /// Prepares any command: `call(["apply", "-auto-approve"]).spawn()`.
    #[track_caller]
    pub fn call<'b>(&self, args: impl IntoIterator<Item = &'b str>) -> Call {
        if !self.initialised.load(Ordering::Relaxed) {
            self.init().succeeds();
        }
        self.program().args(args)
    }

    pub fn init(&self) -> Outcome {
        self.initialised.store(true, Ordering::Relaxed);
        let mut init = self.program().arg("init");
        if self.predates_mirrors() && project_path(".tools/terraformrc").exists() {
            init = init.arg("-plugin-dir").arg(project_path(".tools/plugins"));
        }
        init.run()
    }

    /// With `-detailed-exitcode`: 0 is an empty plan, 2 one with changes.
    pub fn plan(&self) -> Outcome {
        self.call(["plan", "-detailed-exitcode"]).run()
    }

    #[track_caller]
    pub fn assert_empty_plan(&self) -> Outcome {
        self.plan().exits(0)
    }

    #[track_caller]
    pub fn assert_changes(&self) -> Outcome {
        self.plan().exits(2)
    }

    /// Like `plan`, and keeps it for `apply_saved`.
    pub fn save_plan(&self) -> Outcome {
        self.call(["plan", "-detailed-exitcode", "-out=saved.plan"])
            .run()
    }

    pub fn apply_saved(&self) -> Outcome {
        self.call(["apply", "saved.plan"]).run()
    }

    pub fn apply(&self) -> Outcome {
        self.call(["apply", "-auto-approve"]).run()
    }

    pub fn destroy(&self) -> Outcome {
        self.call(["destroy", "-auto-approve"]).run()
    }

    /// The root module's outputs, by name.
    #[track_caller]
    pub fn outputs(&self) -> Value {
        let mut outputs = self.call(["output", "-json"]).run().json();
        for output in outputs.as_object_mut().unwrap().values_mut() {
            *output = output["value"].take();
        }
        outputs
    }

    pub fn state_file(&self) -> PathBuf {
        self.folder.join("terraform.tfstate")
    }

    fn predates_mirrors(&self) -> bool {
        !Flavour::MODERN.contains(&self.flavour)
    }

    fn program(&self) -> Call {
        let mut call = self
            .sandbox
            .call(self.flavour.path())
            .current_dir(&self.folder);
        call = call
            .env("CHECKPOINT_DISABLE", "1")
            .env("TF_IN_AUTOMATION", "1");
        call = call.env("TF_INPUT", "0");
        // 0.11 runs a provisioner as a command of its own, which a further argument breaks.
        call = match self.flavour {
            Flavour::Terraform0_11 => call,
            _ => call.env("TF_CLI_ARGS", "-no-color"),
        };
        let mirror = project_path(".tools/terraformrc");
        if !self.predates_mirrors() && mirror.exists() {
            call = call.env("TF_CLI_CONFIG_FILE", mirror);
        }
        let environment = self.environment.lock().unwrap();
        environment
            .iter()
            .fold(call, |call, (name, value)| call.env(name, value))
    }
}
