//! The projects that a release's `operon new` made, each with its own copy of the SDK, still build and pass their cases.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use super::{RELEASES, Release, files};
use crate::harness::*;

#[test]
fn a_template_project_passes() {
    for release in RELEASES {
        passes(operon(), &release.path("projects/template-app"));
    }
}

#[test]
fn a_rust_project_builds_and_passes() {
    for release in RELEASES {
        let mut command = Command::new(OPERON);
        command.env("PATH", format!("{}:{}", tools("wasm-rust.sh"), env::var("PATH").unwrap()));
        // The tutorial's scenario compiles the same libraries.
        command.env("CARGO_TARGET_DIR", repository("target/wasm")).env("OPERON_CACHE_DIR", env!("CARGO_TARGET_TMPDIR"));
        command
            .env("KUBECONFIG", "/nonexistent")
            .env_remove("CARGO")
            .env_remove("RUSTC")
            .env_remove("RUSTUP_TOOLCHAIN");
        passes(command, &working_copy(release, "rust"));
    }
}

#[test]
fn a_python_project_builds_and_passes() {
    scripted("python", ".venv/bin/componentize-py", || tools("venv.sh componentize componentize-py==0.25.1"));
}

#[test]
fn a_typescript_project_builds_and_passes() {
    scripted("typescript", "node_modules/.bin/jco", || tools("node-tools.sh jco @bytecodealliance/jco@1.42") + "/.bin");
}

/// These components hold a whole interpreter, and take long to build and to compile. So a project that `operon new`
/// still makes to the byte is left to the tutorial's scenario, which builds and tests just that.
fn scripted(language: &str, tool: &str, install: impl Fn() -> String) {
    let (desk, name) = (Desk::new(), format!("{language}-app"));
    desk.operon(&format!("new {name} --lang {language}")).ok();
    for release in RELEASES {
        if files(&desk.path(&name)) != files(&release.path("projects").join(&name)) {
            let project = working_copy(release, language);
            let tool = project.join(tool);
            remember_builds(&tool, &Path::new(&install()).join(tool.file_name().unwrap()));
            let mut command = operon();
            command.env("PATH", env::var_os("PATH").unwrap());
            passes(command, &project);
        }
    }
}

/// Wraps a tool so that it runs once for each list of arguments. It never gives the same bytes twice, so each of its
/// builds would have to be compiled anew.
fn remember_builds(wrapper: &Path, tool: &Path) {
    let script = format!(
        r#"#!/usr/bin/env bash
set -eu
tool='{}' arguments=("${{@:1:$#-1}}") output=${{!#}}
kept=$0-$(echo "$tool" "${{arguments[@]}}" | cksum | cut -d' ' -f1).wasm
[[ -e $kept ]] || {{ "$tool" "$@"; cp "$output" "$kept.new"; mv "$kept.new" "$kept"; }}
cp "$kept" "$output"
"#,
        tool.display()
    );
    fs::create_dir_all(wrapper.parent().unwrap()).unwrap();
    fs::write(wrapper, script).unwrap();
    fs::set_permissions(wrapper, PermissionsExt::from_mode(0o755)).unwrap();
}

/// A copy to build in, with no component. It stays from run to run, so that cargo finds nothing to do.
fn working_copy(release: Release, language: &str) -> PathBuf {
    let (name, copies) = (format!("{language}-app"), Path::new(env!("CARGO_TARGET_TMPDIR")).join(release.0));
    for (path, content) in files(&release.path("projects").join(&name)) {
        let path = copies.join(&name).join(path);
        if !fs::read(&path).is_ok_and(|present| present == content) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
    }
    let _ = fs::remove_file(copies.join(&name).join("plugin.wasm"));
    copies.join(name)
}

#[track_caller]
fn passes(mut operon: Command, project: &Path) {
    assert_has(&Ran::of(operon.arg("test").current_dir(project)).ok(), &[" passed, 0 failed"]);
}
