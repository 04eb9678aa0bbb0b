//! `operon new`, `build` and `dev --watch`.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::Stdio,
};

use crate::harness::*;

#[test]
fn a_missing_tool_is_named_and_no_folder_is_overwritten() {
    let desk = Desk::new();
    for (language, words) in
        [("rust", "rustup.rs"), ("python", "pip install"), ("typescript", "npm install"), ("go", "go.dev")]
    {
        desk.operon(&format!("new {language} --lang {language}")).ok();
        let mut build = operon();
        assert_has(
            &Ran::of(build.arg("build").arg(desk.path(language)).env("PATH", desk.path("absent"))).failed(),
            &[words],
        );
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
