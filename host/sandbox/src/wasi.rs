//! Inert, deterministic stand-ins for WASI 0.2, so that a component built for `wasm32-wasip2` loads.
//!
//! They are made from the component's own import types, so no copy of WASI's WIT is needed. Clocks stand at zero,
//! random numbers repeat in every call, lists of files and variables are empty, whatever can fail does, and what is
//! printed goes to the log.

use wasmtime::{
    Engine, Result, StoreContextMut,
    component::{
        LinkerInstance, Resource, ResourceType, Type, Val,
        types::{ComponentFunc, ComponentInstance, ComponentItem},
    },
};

use crate::state::{self, Stopped};

/// Handles and random bytes are made in the host's memory, which the guest's limit doesn't cover.
const MAX_HANDLES: u32 = 10_000;
const MAX_RANDOM_BYTES: u64 = 64 << 10;

type Store<'a> = StoreContextMut<'a, state::State>;

#[derive(Default)]
pub struct State {
    handles: u32,
    random: u64,
}

impl State {
    /// Varies within a call, since some samplers loop until they get a number that they like.
    fn next_random(&mut self) -> u64 {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        self.random ^ (self.random >> 32)
    }
}

struct Inert;

pub fn define(linker: &mut LinkerInstance<state::State>, engine: &Engine, interface: &ComponentInstance) -> Result<()> {
    for (name, item) in interface.exports(engine) {
        match item.ty {
            ComponentItem::Resource(_) => linker.resource(name, ResourceType::host::<Inert>(), |_, _| Ok(()))?,
            ComponentItem::ComponentFunc(_) => {
                let function = name.to_owned();
                linker.func_new(name, move |store, signature, params, results| {
                    answer(store, &function, &signature, params, results)
                })?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn answer(mut store: Store, name: &str, signature: &ComponentFunc, params: &[Val], results: &mut [Val]) -> Result<()> {
    for param in params {
        release(&mut store, param)?;
    }
    let special = match (name, params) {
        ("exit" | "exit-with-code", _) => wasmtime::bail!("it called exit"),
        ("get-random-u64" | "get-insecure-random-u64", _) => Some(Val::U64(store.data_mut().wasi.next_random())),
        ("get-random-bytes" | "get-insecure-random-bytes", [Val::U64(length)]) => {
            if *length > MAX_RANDOM_BYTES {
                return Err(Stopped(format!("asked for more than {MAX_RANDOM_BYTES} random bytes at once")).into());
            }
            Some(Val::List((0..*length).map(|_| Val::U8(store.data_mut().wasi.next_random() as u8)).collect()))
        }
        ("poll", [Val::List(pollables)]) => Some(Val::List((0..pollables.len() as u32).map(Val::U32).collect())),
        ("[method]pollable.ready", _) => Some(Val::Bool(true)),
        ("[method]output-stream.check-write", _) => Some(Val::Result(Ok(Some(Box::new(Val::U64(4096)))))),
        ("[method]output-stream.flush" | "[method]output-stream.blocking-flush", _) => Some(Val::Result(Ok(None))),
        ("[method]output-stream.write" | "[method]output-stream.blocking-write-and-flush", [_, Val::List(bytes)]) => {
            let bytes: Vec<u8> =
                bytes.iter().filter_map(|byte| if let Val::U8(byte) = byte { Some(*byte) } else { None }).collect();
            store.data_mut().print(&bytes)?;
            Some(Val::Result(Ok(None)))
        }
        _ => None,
    };
    if let (Some(slot), Some(kind)) = (results.first_mut(), signature.results().next()) {
        *slot = special.map_or_else(|| nothing(&mut store, &kind), Ok)?;
    }
    Ok(())
}

/// A dynamic function must give back each handle that it was lent.
fn release(store: &mut Store, param: &Val) -> Result<()> {
    match param {
        Val::Resource(handle) => handle.resource_drop(store),
        Val::List(items) => items.iter().try_for_each(|item| release(store, item)),
        Val::Option(Some(inner)) => release(store, inner),
        _ => Ok(()),
    }
}

/// The emptiest value of a type. For a result, that is its error.
fn nothing(store: &mut Store, kind: &Type) -> Result<Val> {
    Ok(match kind {
        Type::Bool => Val::Bool(false),
        Type::U8 => Val::U8(0),
        Type::U16 => Val::U16(0),
        Type::U32 => Val::U32(0),
        Type::U64 => Val::U64(0),
        Type::S32 => Val::S32(0),
        Type::S64 => Val::S64(0),
        Type::String => Val::String(String::new()),
        Type::List(_) => Val::List(Vec::new()),
        Type::Option(_) => Val::Option(None),
        Type::Flags(_) => Val::Flags(Vec::new()),
        Type::Tuple(tuple) => Val::Tuple(tuple.types().map(|kind| nothing(store, &kind)).collect::<Result<_>>()?),
        Type::Record(record) => Val::Record(
            record.fields().map(|field| Ok((field.name.into(), nothing(store, &field.ty)?))).collect::<Result<_>>()?,
        ),
        Type::Result(result) => {
            Val::Result(Err(result.err().map(|kind| nothing(store, &kind).map(Box::new)).transpose()?))
        }
        Type::Enum(choices) => {
            let denied = choices.names().find(|name| name.starts_with("access"));
            Val::Enum(denied.or(choices.names().next()).unwrap_or_default().into())
        }
        Type::Variant(variant) => Val::Variant(
            variant.cases().find(|case| case.ty.is_none()).map(|case| case.name).unwrap_or_default().into(),
            None,
        ),
        Type::Own(_) => {
            store.data_mut().wasi.handles += 1;
            if store.data().wasi.handles > MAX_HANDLES {
                return Err(Stopped(format!("opened more than {MAX_HANDLES} WASI handles")).into());
            }
            Val::Resource(Resource::<Inert>::new_own(0).try_into_resource_any(store)?)
        }
        _ => wasmtime::bail!("it called a WASI function that has no stand-in"),
    })
}
