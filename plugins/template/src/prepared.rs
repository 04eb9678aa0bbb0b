//! What is made from the config alone, once for all calls. Each call has its own copy of this memory.

use std::{cell::Cell, collections::BTreeMap};

use minijinja::{Expression, Value};
use operon_sdk::{Error, Kind, read_json};

use crate::{cluster, config::Config, coverage, engine::Engine, nulls};

thread_local! {
    static CONFIG: Cell<Option<Config>> = const { Cell::new(None) };
    static COMPILED: Cell<Option<&'static Compiled>> = const { Cell::new(None) };
}

struct Compiled {
    engine: &'static Engine<'static>,
    /// By their text.
    expressions: BTreeMap<&'static str, Expression<'static, 'static>>,
}

/// What every render would work out of a config anew.
#[derive(Debug)]
pub struct Derived {
    /// The variable of that name.
    pub values: Value,
    /// Those that the variable `cluster` tells of. `None` if the config gets no such variable.
    pub kinds: Option<Vec<Kind>>,
    pub may_render_from_live_objects: bool,
}

impl Config {
    pub fn derived(&self) -> &Derived {
        self.derived.get_or_init(|| Derived {
            values: nulls::values(self),
            kinds: cluster::kinds(self),
            may_render_from_live_objects: self.may_render_from_live_objects(),
        })
    }
}

pub fn prepare(text: &str) -> Result<(), Error> {
    let config: &Config = Box::leak(Box::new(read_json(text)?));
    let engine: &Engine = Box::leak(Box::new(Engine::compile(config)?));
    let compile = |(_, text)| Some((text, engine.compile_expression(text).ok()?));
    let expressions = config.expressions().into_iter().filter_map(compile).collect();
    COMPILED.set(Some(Box::leak(Box::new(Compiled { engine, expressions }))));
    let own: Config = read_json(text)?;
    own.derived();
    CONFIG.set(Some(own));
    // Leaves the heap room for a usual call. One that has to grow its memory costs the host system calls.
    drop(std::hint::black_box(Vec::<u8>::with_capacity(512 << 10)));
    Ok(())
}

pub fn take_config() -> Option<Config> {
    CONFIG.take()
}

/// Its templates have no probes.
pub fn engine() -> Option<&'static Engine<'static>> {
    COMPILED.get().filter(|_| !coverage::is_watching()).map(|compiled| compiled.engine)
}

/// One of the config's expressions, if this is the engine that has compiled it.
pub fn expression(engine: &Engine, text: &str) -> Option<&'static Expression<'static, 'static>> {
    COMPILED.get().filter(|compiled| std::ptr::addr_eq(compiled.engine, engine))?.expressions.get(text)
}
