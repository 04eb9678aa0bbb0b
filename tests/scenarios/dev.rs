//! `operon dev`.

use std::{
    io::{BufRead, BufReader},
    net::TcpStream,
    path::Path,
    process::{Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::*;

/// The processes that `parent` has started.
fn children_of(parent: u32) -> Vec<String> {
    let table = Ran::of(Command::new("ps").args(["-A", "-o", "ppid=,pid="])).ok();
    let rows = table.lines().filter_map(|row| row.trim().split_once(' '));
    rows.filter(|(ppid, _)| *ppid == parent.to_string()).map(|(_, pid)| pid.trim().into()).collect()
}

fn is_alive(pid: &str) -> bool {
    let state = Ran::of(Command::new("ps").args(["-o", "stat=", "-p", pid])).stdout;
    !state.trim().is_empty() && !state.trim().starts_with('Z')
}

#[tokio::test]
async fn it_serves_apps_and_leaves_nothing_behind_however_it_ends() {
    for signal in [Signal::INT, Signal::KILL] {
        let mut command = operon();
        command.arg("dev").env("OPERON_KUBE_BIN", binaries().dir()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut dev = command.spawn().unwrap();
        let mut lines = BufReader::new(dev.stdout.take().unwrap()).lines().map(Result::unwrap);
        let kubeconfig = lines
            .find_map(|line| Some(line.strip_prefix("export KUBECONFIG=")?.trim_matches('\'').to_owned()))
            .unwrap();
        let kubectl = |args: &[&str]| {
            let cache = Path::new(&kubeconfig).with_file_name("kubectl-cache");
            Ran::of(
                Command::new(binaries().path("kubectl"))
                    .args(args)
                    .env("KUBECONFIG", &kubeconfig)
                    .env("KUBECACHEDIR", cache),
            )
            .ok()
        };
        kubectl(&["apply", "-f", repository("samples/greeter.yaml").to_str().unwrap()]);
        kubectl(&["wait", "dotnetapp/greeter", "--for=condition=Ready", "--timeout=90s"]);
        let address =
            kubectl(&["config", "view", "-o", "jsonpath={.clusters[0].cluster.server}"]).replace("https://", "");
        assert!(address.starts_with("127.0.0.1:") && TcpStream::connect(&address).is_ok());

        let started = children_of(dev.id());
        assert!(started.len() >= 3 && started.iter().all(|pid| is_alive(pid)), "{started:?}");
        kill_process(Pid::from_child(&dev), signal).unwrap();
        let ended = Ran::from(dev.wait_with_output().unwrap());
        assert_eq!(ended.code, (signal == Signal::INT).then_some(0));
        assert_has(&ended.stderr, &["pods are simulated"]);
        let left =
            || (started.iter().filter(|pid| is_alive(pid)).count(), Path::new(&kubeconfig).parent().unwrap().exists());
        eventually("its processes and its folder to go", async || when(left(), |left| *left == (0, false))).await;
    }
}

#[test]
fn without_binaries_it_says_what_to_install() {
    let empty = tempfile::tempdir().unwrap();
    let dev = |flags: &[&str]| {
        Ran::of(operon().arg("dev").args(flags).env("OPERON_CACHE_DIR", empty.path()).env("PATH", empty.path()))
            .failed()
    };
    assert_has(&dev(&[]), &["micromamba, mamba, conda", "--kube-bin"]);
    assert_has(&dev(&["--kube-bin", empty.path().to_str().unwrap()]), &["has no etcd, kube-apiserver"]);
}
