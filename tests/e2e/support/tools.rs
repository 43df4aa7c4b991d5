//! Where the programs are.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

/// A path in the checkout, such as `modules` or `tests/data/helm2`.
pub fn project_path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

/// The built `tillerman`.
pub fn binary() -> PathBuf {
    env!("CARGO_BIN_EXE_tillerman").into()
}

/// A pinned program, by its name in `.tools/bin`. The first call installs what is missing.
pub fn tool(name: &str) -> PathBuf {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let status = Command::new(project_path("scripts/tools")).status();
        assert!(status.unwrap().success(), "scripts/tools failed");
    });
    project_path(".tools/bin").join(name)
}

pub(super) fn helm2_tool(name: &str) -> PathBuf {
    let folder = std::env::var_os("TILLERMAN_TEST_HELM2")
        .expect("TILLERMAN_TEST_HELM2 must name a folder with Helm 2's helm and tiller");
    std::path::absolute(folder).unwrap().join(name)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Helm {
    /// Only for `helm2_live` tests.
    V2,
    /// The oldest Helm 3 that is supported.
    V3_9,
    V3,
    V4,
}

impl Helm {
    /// Every Helm that needs no Tiller.
    pub const MODERN: [Helm; 3] = [Helm::V3_9, Helm::V3, Helm::V4];

    pub fn path(self) -> PathBuf {
        match self {
            Helm::V2 => helm2_tool("helm"),
            Helm::V3_9 => tool("helm-3.9"),
            Helm::V3 => tool("helm"),
            Helm::V4 => tool("helm-4"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kubernetes {
    V1_18,
    Current,
}

impl Kubernetes {
    pub const ALL: [Kubernetes; 2] = [Kubernetes::V1_18, Kubernetes::Current];

    /// The kubectl of the same version.
    pub fn kubectl(self) -> PathBuf {
        match self {
            Kubernetes::V1_18 => tool("kubectl-1.18"),
            Kubernetes::Current => tool("kubectl"),
        }
    }
}
