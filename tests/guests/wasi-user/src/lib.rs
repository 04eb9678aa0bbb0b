//! A plugin that uses WASI 0.2 as a component built for `wasm32-wasip2` would, and renders what it got.

use operon_sdk::{Api, Child, Description, Empty, Error, Input, Kind, Output, Plugin, json};
use wasip2::{cli, clocks, filesystem, io, random, sockets};

pub struct WasiUser;
operon_sdk::export!(WasiUser);

impl Plugin for WasiUser {
    type Spec = Empty;
    type Status = Empty;
    type Config = Empty;

    fn describe(_: &Empty) -> Result<Description, Error> {
        Ok(Description::new("wasi-user", "1", Api::new("test.operon.dev/v1", "Probe", "probes"))
            .writes(Kind::CONFIG_MAP))
    }

    fn render(_: &Input<Self>) -> Result<Output, Error> {
        let printed = cli::stdout::get_stdout().blocking_write_and_flush(b"hello from stdout\n");
        let hour = clocks::monotonic_clock::subscribe_duration(3_600_000_000_000);
        let data = json!({
            "printed": printed.is_ok().to_string(),
            "woken": format!("{:?}", io::poll::poll(&[&hour])),
            "seconds": clocks::wall_clock::now().seconds.to_string(),
            "random": format!("{:?}", random::random::get_random_bytes(8)),
            "variables": cli::environment::get_environment().len().to_string(),
            "folders": filesystem::preopens::get_directories().len().to_string(),
            "stdin": cli::stdin::get_stdin().blocking_read(1).is_ok().to_string(),
            "socket": sockets::tcp_create_socket::create_tcp_socket(sockets::network::IpAddressFamily::Ipv4).is_ok().to_string(),
        });
        let found = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "found" }, "data": data });
        Ok(Output::new([Child::new("found", found)]))
    }
}
