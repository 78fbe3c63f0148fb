//! A crate as the user's cargo describes it, with all that it inherits from its workspace.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::error::{Error, Result, invalid_crate};
use crate::{cargo, process};

#[derive(Deserialize)]
pub(super) struct Package {
    pub name: String,
    pub version: String,
    pub edition: String,
    pub links: Option<String>,
    pub features: BTreeMap<String, Vec<String>>,
    pub dependencies: Vec<Dependency>,
    targets: Vec<Target>,
    manifest_path: PathBuf,
    #[serde(skip)]
    pub workspace_root: PathBuf,
}

#[derive(Deserialize)]
pub(super) struct Dependency {
    pub name: String,
    pub rename: Option<String>,
    pub req: String,
    pub kind: Option<Kind>,
    pub optional: bool,
    pub uses_default_features: bool,
    pub features: Vec<String>,
    /// The platform that the dependency is limited to, such as `cfg(unix)`.
    pub target: Option<String>,
    pub source: Option<String>,
    pub registry: Option<String>,
    pub path: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    Dev,
    Build,
}

#[derive(Deserialize)]
pub(super) struct Target {
    pub name: String,
    pub src_path: PathBuf,
    kind: Vec<String>,
}

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
    workspace_root: PathBuf,
}

impl Package {
    /// Describes the crate in `dir`, which must be canonical.
    pub fn read(dir: &Path) -> Result<Self> {
        let manifest = dir.join("Cargo.toml");
        if !manifest.is_file() {
            return Err(invalid_crate(
                dir,
                "it has no Cargo.toml; `ndstream-toolchain new` makes a crate",
            ));
        }
        let mut command = cargo::current(dir);
        let json =
            process::capture(command.args(["metadata", "--no-deps", "--format-version", "1"]))
                .map_err(|error| match error {
                    Error::Command { output, .. } => {
                        invalid_crate(dir, format!("cargo says\n{output}"))
                    }
                    other => other,
                })?;
        let Metadata { packages, workspace_root } =
            serde_json::from_str(&json).map_err(|error| invalid_crate(dir, error))?;
        let package = packages.into_iter().find(|package| package.manifest_path == manifest);
        let package =
            package.ok_or_else(|| invalid_crate(dir, "it is a workspace; name a member"))?;
        Ok(Self { workspace_root, ..package })
    }

    pub fn dir(&self) -> &Path {
        self.manifest_path.parent().unwrap_or(&self.manifest_path)
    }

    pub fn library(&self) -> Result<&Target> {
        self.target(&["lib", "rlib", "cdylib", "dylib", "staticlib", "proc-macro"])
            .ok_or_else(|| invalid_crate(self.dir(), "it has no library; add src/lib.rs"))
    }

    pub fn build_script(&self) -> Option<&Target> {
        self.target(&["custom-build"])
    }

    pub fn is_proc_macro(&self) -> bool {
        self.target(&["proc-macro"]).is_some()
    }

    fn target(&self, kinds: &[&str]) -> Option<&Target> {
        self.targets.iter().find(|target| target.kind.iter().any(|kind| kinds.contains(&&**kind)))
    }
}

impl Dependency {
    /// The name by which the manifest and its features know this dependency.
    pub fn key(&self) -> &str {
        self.rename.as_deref().unwrap_or(&self.name)
    }
}
