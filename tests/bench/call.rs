//! One call of the default plugin, in a fresh instance.

use std::time::Instant;

use operon_core::guest::{contract::Input, limits::Limits};
use operon_sandbox::{Helper, Sandbox};

use crate::{
    contender::{COMPONENT, OPERON, cache},
    plane,
    report::{Samples, percentile},
};

pub fn measure(samples: &mut Samples) {
    let sandbox =
        Sandbox::new(Helper { program: OPERON.into(), args: vec!["compile".into()] }, Some(cache()), None).unwrap();
    let plugin = sandbox.load(&std::fs::read(COMPONENT).unwrap(), Limits::default()).unwrap();
    let (parent, (children, related, secrets)) = (plane::app(0).to_string(), Default::default());
    let input =
        Input { parent: &parent, config: "{}", children, related, secrets, context: r#"{"plugin":"dotnetapp"}"# };
    let time = |_| {
        let started = Instant::now();
        assert_eq!(plugin.render(&input).result.unwrap().children.len(), 2);
        started.elapsed().as_secs_f64() * 1e6
    };
    samples.add("call p50 µs", percentile((0..5000).map(time).collect(), 0.5));
}
