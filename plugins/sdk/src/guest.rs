//! Serves the contract's exports from a [`Plugin`].

use std::marker::PhantomData;

use crate::{
    Error, Input, Plugin,
    bindings::{exports::operon::plugin::reconciler::Guest, operon::plugin::types as wit},
    input, log,
};

pub struct Exported<P>(PhantomData<P>);

impl<P: Plugin> Guest for Exported<P> {
    fn describe(config: String) -> Result<wit::Description, Error> {
        log::report_panics();
        Ok(P::describe(&input::parse(&config)?)?.into_wit::<P>())
    }

    fn render(input: wit::Input) -> Result<wit::Output, Error> {
        log::report_panics();
        Ok(P::render(&Input::from_wit(input)?)?.into_wit())
    }

    fn assess(input: wit::Input) -> Result<wit::Assessment, Error> {
        log::report_panics();
        P::assess(&Input::from_wit(input)?)?.into_wit()
    }
}
