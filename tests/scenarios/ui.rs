//! `operon ui`, in real Chromium. tests/ui/dashboard.mjs has the steps.

use std::{
    env,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::Path,
    process::{Command, Stdio},
};

use crate::harness::*;

fn dashboard(kubeconfig: &Path, flags: &[&str]) -> (Running, String) {
    let mut ui =
        Running(operon().arg("ui").args(flags).env("KUBECONFIG", kubeconfig).stdout(Stdio::piped()).spawn().unwrap());
    let address = BufReader::new(ui.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    (ui, address)
}

#[test]
fn only_its_own_page_with_its_own_token_is_served() {
    let desk = Desk::new();
    assert_has(&desk.operon("ui --listen 0.0.0.0:0").failed(), &["loopback"]);
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let kubeconfig = json!({
        "current-context": "c",
        "contexts": [{ "name": "c", "context": { "cluster": "c" } }],
        "clusters": [{ "name": "c", "cluster": { "server": format!("http://{closed}") } }],
    });
    desk.write("kubeconfig", kubeconfig.to_string());
    let (_ui, address) = dashboard(&desk.path("kubeconfig"), &["--read-only"]);
    let (host, token) = address.trim_start_matches("http://").split_once("/?token=").unwrap();
    let bearer = format!("Authorization: Bearer {token}\r\n");
    for (line, host_header, more, code) in [
        (format!("GET /?token={token}"), host, String::new(), "200"),
        ("POST /api/fleet".into(), host, format!("{bearer}Origin: http://{host}\r\n"), "200"),
        ("GET /".into(), host, String::new(), "401"),
        (format!("POST /api/fleet?token={token}"), host, String::new(), "401"),
        ("POST /api/fleet".into(), host, bearer.replace(token, "guess"), "401"),
        (format!("GET /?token={token}"), "rebound.example", String::new(), "403"),
        ("POST /api/fleet".into(), host, format!("{bearer}Origin: http://other.example\r\n"), "403"),
        ("POST /api/delete".into(), host, bearer.clone(), "403"),
    ] {
        let (mut stream, mut answer) = (TcpStream::connect(host).unwrap(), String::new());
        write!(stream, "{line} HTTP/1.0\r\nHost: {host_header}\r\n{more}Content-Length: 2\r\n\r\n{{}}").unwrap();
        stream.read_to_string(&mut answer).unwrap();
        assert_eq!(&answer[9..12], code, "{line} {host_header} {more}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_person_sees_the_fleet_makes_a_site_and_steers_a_rollout() {
    let (mut world, _host, proxy) = World::proxied(&[]).await;
    for template in ["templates/site", "templates/baseline"] {
        world.operon(&["install", "builtin:template", "--config", &sample(template), "--wait"]).await.ok();
    }
    world.operon(&["install", "builtin:database", "--wait"]).await.ok();
    world
        .operon(&["install", &format!("chart:{}", repository("samples/charts/golden").display()), "--wait"])
        .await
        .ok();
    world.run_pods().await;
    world.k("create serviceaccount nobody").await;
    let (cluster, admin) = (&world.cluster, &world.cluster.credentials().admin_token);
    let barred =
        cluster.write_kubeconfig("barred", &cluster.url(), &cluster.token("default", "nobody").await.unwrap()).unwrap();
    let (_own, own) = dashboard(&cluster.kubeconfig(), &[]);
    let (_viewer, viewer) =
        dashboard(&cluster.write_kubeconfig("viewer", &proxy.url, admin).unwrap(), &["--read-only"]);
    let (barred_ui, barred) = dashboard(&barred, &[]);

    let mut node = Command::new("node");
    node.arg(repository("tests/ui/dashboard.mjs")).args([&own, &viewer, &barred, &barred_ui.0.id().to_string()]);
    node.env("NODE_PATH", tools("node-tools.sh browser playwright-core@1.66.1")).env("CHROMIUM", tools("chromium.sh"));
    node.env("PATH", format!("{}:{}", cluster.binaries().dir().display(), env::var("PATH").unwrap()));
    node.env("KUBECONFIG", cluster.kubeconfig()).env("KUBECACHEDIR", world.path("cache")).current_dir(repository(""));
    Ran::aside(node).await.ok();
    assert_eq!(proxy.seen("fieldManager=operon-ui").len(), 0);
}
