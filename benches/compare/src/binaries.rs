//! Builds the contestants, and keeps each binary beside a note of its allocator's version.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::allocators::{Allocator, BASELINE, COREHEAP, GLIBC, Library};
use crate::commands::{output_of, run};
use crate::kind::Kind;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    /// Cargo's default release build
    Release,
    /// The same with `lto = "fat"`
    Lto,
    /// The default build with every call timed, for the longest and the 99.99th percentile
    Timed,
}

impl Profile {
    pub fn name(self) -> &'static str {
        match self {
            Self::Release => "release",
            Self::Lto => "lto",
            Self::Timed => "timed",
        }
    }
}

/// A program with the allocator linked in, or for the preloaded kinds a shared library. A kind
/// that needs a feature has a program of its own, so that the plain one is small and links quickly.
pub struct Binary {
    pub allocator: &'static Allocator,
    pub profile: Profile,
    pub kind: Kind,
}

impl Binary {
    pub fn file_name(&self) -> String {
        let name = self.allocator.binary;
        match self.kind.feature() {
            _ if self.kind.is_preloaded() => format!("lib{name}.so"),
            Some(feature) => format!("{name}-{feature}"),
            None => name.into(),
        }
    }

    pub fn path(&self) -> Result<PathBuf> {
        Ok(target_folder()?.join("contestants").join(self.profile.name()).join(self.file_name()))
    }

    /// The file to preload. That is glibc too, for a program that is linked to another allocator.
    pub fn library(&self) -> Result<PathBuf> {
        if self.allocator.library == Some(Library::System) {
            Ok("libc.so.6".into())
        } else {
            self.path()
        }
    }

    /// The allocator's version when the binary was built.
    pub fn version(&self) -> Result<String> {
        let path = self.path()?;
        fs::read_to_string(path.with_extension("version"))
            .with_context(|| format!("{} has not been built; leave out --no-build", path.display()))
    }

    /// `baseline` is the checkout that [`BASELINE`] is built from.
    pub fn build(&self, baseline: Option<&Path>) -> Result<()> {
        let checkout = match self.allocator.name {
            BASELINE => baseline.context("name the baseline's checkout with --baseline")?.into(),
            _ => package_folder().join("../.."),
        };
        let checkout = checkout.canonicalize().with_context(|| checkout.display().to_string())?;
        let (path, version) = (self.path()?, current_version(self.allocator, &checkout)?);
        eprintln!("{}", path.display());
        fs::create_dir_all(path.parent().context("a binary has a folder")?)?;
        match self.allocator.library.filter(|_| self.kind.is_preloaded()) {
            None => _ = fs::copy(self.build_program(&checkout)?, &path)?,
            Some(Library::Checkout) => _ = fs::copy(build_c_library(&checkout)?, &path)?,
            Some(Library::Crate(package)) if self.version().ok().as_ref() != Some(&version) => {
                let mut script = Command::new(package_folder().join("preloaded/build-peer.sh"));
                run(script
                    .arg(self.allocator.name)
                    .arg(sources_of(package, self.allocator.binary)?)
                    .arg(&path))?;
            }
            Some(Library::Crate(_) | Library::System) => {}
        }
        Ok(fs::write(path.with_extension("version"), version)?)
    }

    /// One binary a call, so that no allocator's dependencies change the features of another's.
    fn build_program(&self, checkout: &Path) -> Result<PathBuf> {
        let (name, target) = (self.allocator.binary, target_folder()?);
        let mut build = cargo("build");
        build.args(["--release", "--bin", name]).arg("--target-dir").arg(&target);
        if name == BASELINE {
            build.arg("--manifest-path").arg(baseline_package(checkout)?);
        } else {
            build.args(["--no-default-features", "--features", name]);
        }
        if let Some(feature) = self.kind.feature() {
            build.args(["--features", feature]);
        }
        match self.profile {
            Profile::Release => &mut build,
            Profile::Lto => build.args(["--config", "profile.release.lto='fat'"]),
            Profile::Timed => build.args(["--features", "timed"]),
        };
        run(&mut build)?;
        Ok(target.join("release").join(name))
    }
}

/// Writes a package that links today's workloads with the coreheap in `checkout`, and returns its
/// manifest. The lock file gives it the same versions of the libraries.
fn baseline_package(checkout: &Path) -> Result<PathBuf> {
    let (here, folder) = (package_folder(), target_folder()?.join("baseline"));
    let workloads = here.join("workloads");
    let main = here.join(format!("contestants/{COREHEAP}.rs"));
    let manifest = format!(
        "package = {{ name = 'baseline', edition = '2024' }}\n\
         bin = [{{ name = '{BASELINE}', path = {main:?} }}]\n\
         features.applications = ['workloads/applications']\n\
         features.held-out = ['workloads/held-out']\n\
         features.timed = []\n\
         dependencies = {{ coreheap.path = {checkout:?}, workloads.path = {workloads:?} }}\n\
         [workspace]\n"
    );
    fs::create_dir_all(&folder)?;
    fs::copy(here.join("Cargo.lock"), folder.join("Cargo.lock"))?;
    fs::write(folder.join("Cargo.toml"), manifest)?;
    Ok(folder.join("Cargo.toml"))
}

/// Each checkout has its own target folder, since Cargo would take one's build for another's.
fn build_c_library(checkout: &Path) -> Result<PathBuf> {
    let target = target_folder()?.join("checkouts").join(checkout.strip_prefix("/")?);
    let mut build = cargo("build");
    build.args(["--release", "--package", "coreheap-malloc", "--target-dir"]).arg(&target);
    run(build.current_dir(checkout))?;
    Ok(target.join("release/libcoreheap_malloc.so"))
}

/// Where Cargo has unpacked a dependency of `feature`.
fn sources_of(package: &str, feature: &str) -> Result<PathBuf> {
    let metadata =
        output_of(cargo("metadata").args(["--format-version=1", "--features", feature]))?;
    let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let found = packages.find(|known| known["name"] == package);
    let folder = found.and_then(|found| Path::new(found["manifest_path"].as_str()?).parent());
    folder.map(Path::to_owned).with_context(|| format!("{package} is not a dependency"))
}

/// The target folder that the runner itself was built in.
pub fn target_folder() -> Result<PathBuf> {
    let runner = env::current_exe()?;
    runner.ancestors().nth(2).map(Path::to_owned).context("start the runner with `cargo run`")
}

/// `cargo run` names the checkout of this run, which may share its target folder with another.
pub fn package_folder() -> PathBuf {
    env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into()).into()
}

fn cargo(subcommand: &str) -> Command {
    let mut command = Command::new("cargo");
    command.arg(subcommand).current_dir(package_folder());
    command
}

fn current_version(allocator: &Allocator, checkout: &Path) -> Result<String> {
    if let Some(package) = allocator.package {
        let id = output_of(cargo("pkgid").arg(package))?;
        return Ok(format!("`{package}` {}", id.rsplit(['@', '#']).next().unwrap_or_default()));
    }
    let described = if allocator.name == GLIBC {
        output_of(Command::new("getconf").arg("GNU_LIBC_VERSION"))
    } else {
        let describe = ["describe", "--always", "--dirty"];
        output_of(Command::new("git").args(describe).current_dir(checkout))
            .map(|commit| format!("commit {commit}"))
    };
    Ok(described.unwrap_or_else(|_| "unknown version".into()))
}
