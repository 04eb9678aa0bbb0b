//! Asks what the release was asked, of the cluster that it left: exit codes, HTTP routes and metrics.

use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::Stdio,
};

use super::Release;
use crate::harness::*;

/// In this order: a command installs the puppet, a route makes it crash, and two metrics count that.
pub async fn are_as_recorded(release: Release, world: &World, host: &Host) {
    exit_codes(release, world).await;
    routes(release, world, host).await;
    metrics(release, host).await;
}

async fn exit_codes(release: Release, world: &World) {
    for line in release.lines("exit-codes.txt") {
        let (words, code) = line.split_once(" -> ").unwrap();
        let mut command = operon();
        command.args(words.split(' ')).current_dir(release.path("")).env("KUBECONFIG", world.cluster.kubeconfig());
        let ran = Ran::aside(command).await;
        assert_eq!(ran.code, code.parse().ok(), "operon {words}\n{}{}", ran.stdout, ran.stderr);
    }
}

async fn routes(release: Release, world: &World, host: &Host) {
    let mut command = operon();
    command.arg("ui").env("KUBECONFIG", world.cluster.kubeconfig()).stdout(Stdio::piped());
    let mut dashboard = Running(command.spawn().unwrap());
    let printed = BufReader::new(dashboard.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let (ui, token) = printed.trim_start_matches("http://").split_once("/?token=").unwrap();
    eventually("the dashboard to know three kinds", async || {
        when(ask(ui, "POST /api/fleet", token, "{}"), |answer| answer.matches("\"plural\"").count() == 3)
    })
    .await;

    let own = host.says("http://").await;
    for line in release.lines("routes.txt") {
        let (request, recorded) = line.split_once(" -> ").unwrap();
        let words: Vec<_> = request.split(' ').collect();
        let address = if words[0] == "ui" { ui } else { &own };
        let path = if words[2] == "/" { format!("/?token={token}") } else { words[2].into() };
        let answer = ask(address, &format!("{} {path}", words[1]), token, words.get(3).unwrap_or(&""));
        let media_type = answer.lines().find_map(|header| header.strip_prefix("content-type: ")?.split(';').next());
        assert_eq!(format!("{} {}", &answer[9..12], media_type.unwrap_or("none")), recorded, "{request}\n{answer}");
    }
}

fn ask(address: &str, request: &str, token: &str, body: &str) -> String {
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    let headers = format!("Host: {address}\r\nAuthorization: Bearer {token}\r\nContent-Length: {}", body.len());
    write!(stream, "{request} HTTP/1.0\r\n{headers}\r\n\r\n{body}").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

async fn metrics(release: Release, host: &Host) {
    let recorded = BTreeSet::from_iter(release.lines("metrics.txt"));
    eventually("every metric of the release", async || {
        let shapes: BTreeSet<_> = host.http("/metrics").await.1.lines().filter_map(shape).collect();
        when(Vec::from_iter(recorded.difference(&shapes)), Vec::is_empty)
            .map(drop)
            .map_err(|missing| format!("none like {missing}"))
    })
    .await;
}

/// A family's name and type, or a series' name and the names of its labels. One more label would change what a
/// user's query matches, so it counts as a break.
fn shape(line: &str) -> Option<String> {
    if line.starts_with('#') {
        return line.strip_prefix("# TYPE ").map(String::from);
    }
    let (name, rest) = line.split_once(['{', ' '])?;
    let mut labels: Vec<_> = rest.split(',').filter_map(|label| Some(label.split_once("=\"")?.0)).collect();
    labels.sort_unstable();
    Some(format!("{name}{{{}}}", labels.join(",")))
}
