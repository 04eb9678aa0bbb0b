//! `operon new`, `build` and `dev --watch`, in each language.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
};

use crate::harness::*;

#[tokio::test]
async fn the_tutorial_makes_four_plugins_of_which_python_and_typescript_serve() {
    let (desk, tutorial) = (Desk::new(), fs::read_to_string(repository("docs/tutorial.md")).unwrap());
    let script: String = tutorial.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap()).collect();
    let folders =
        [Path::new(OPERON).parent().unwrap().display().to_string(), tools("wasm-rust.sh"), env::var("PATH").unwrap()];
    let mut shell = Command::new("bash");
    shell
        .args(["-euxc", &script])
        .current_dir(desk.path(""))
        .env("PATH", folders.join(":"))
        .env("KUBECONFIG", "/nonexistent");
    // What the built-in plugins have compiled already is used again.
    shell.env("OPERON_CACHE_DIR", env!("CARGO_TARGET_TMPDIR")).env("CARGO_TARGET_DIR", repository("target/wasm"));
    shell.env("CARGO_PROFILE_DEV_DEBUG", "false");
    for (name, _) in env::vars().filter(|(name, _)| ["CARGO", "RUSTC", "RUSTUP_TOOLCHAIN"].contains(&name.as_str())) {
        shell.env_remove(name);
    }
    let printed = Ran::aside(shell).await.ok();
    assert!(printed.matches(" passed, 0 failed").count() >= 4, "{printed}");

    let (mut world, _host) = World::serving(&[]).await;
    for name in ["py-app", "ts-app"] {
        world.install(desk.path(&format!("{name}/plugin.wasm")).to_str().unwrap(), json!({}), &["--wait"]).await.ok();
    }
    world.run_pods().await;
    for (kind, name) in [
        (Kind::known("example.com/v1", "PyApp", "pyapps", true), "py"),
        (Kind::known("example.com/v1", "TsApp", "tsapps", true), "ts"),
    ] {
        world.apply(&object(&kind, name, json!({ "spec": { "image": name } }))).await;
        world.becomes(&kind, name, "ChildrenReady").await;
        assert_eq!(container(&world.get(&DEPLOYMENT, name).await)["image"], name);
    }
}

#[test]
fn a_missing_tool_is_named_and_no_folder_is_overwritten() {
    let desk = Desk::new();
    for (language, words) in [("rust", "rustup.rs"), ("python", "pip install"), ("typescript", "npm install")] {
        desk.operon(&format!("new {language} --lang {language}")).ok();
        let mut build = operon();
        assert_has(&Ran::of(build.arg("build").arg(desk.path(language)).env("PATH", desk.path(""))).failed(), &[words]);
    }
    assert_has(&desk.operon("new rust").failed(), &["isn't an empty folder"]);
    assert_has(&desk.operon("new Web_App").failed(), &["lower-case"]);
}

#[tokio::test]
async fn a_saved_project_is_swapped_in_and_a_broken_save_is_not() {
    let desk = Desk::new();
    desk.operon("new web --lang template").ok();
    let mut command = operon();
    command.args(["dev", "--no-pods", "--watch"]).arg(desk.path("web")).env("OPERON_KUBE_BIN", binaries().dir());
    let mut dev =
        Running(command.stdout(Stdio::piped()).stderr(fs::File::create(desk.path("log")).unwrap()).spawn().unwrap());
    let mut lines = BufReader::new(dev.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let kubeconfig =
        lines.find_map(|line| Some(line.strip_prefix("export KUBECONFIG=")?.trim_matches('\'').to_owned())).unwrap();
    let api = connect(Path::new(&kubeconfig)).await;
    let kind = Kind::known("example.com/v1", "Web", "webs", true);
    let web = object(&kind, "w", json!({ "spec": { "image": "i" } }));
    eventually("the CRD", async || api.apply(&kind, &web).await.map_err(|error| error.to_string())).await;
    let runs = async |name: &str| {
        let found = async || api.get(&DEPLOYMENT, &Name::new("default", "w")).await.unwrap().map(|found| found.value());
        eventually(name, async || when(found().await.unwrap_or_default(), |found| container(found)["name"] == name))
            .await;
    };
    runs("app").await;
    let template = desk.read("web/template.yaml");
    desk.write("web/template.yaml", template.replace("{{ spec.image }}", "{{ spec.image"));
    eventually("the error", async || when(desk.read("log"), |log| log.contains("template.yaml:"))).await;
    desk.write("web/template.yaml", template.replace("- name: app", "- name: saved"));
    runs("saved").await;
}
