//! The adapter for `operon:plugin@1`.

use std::sync::Arc;

use operon_core::{
    contract::{self, Call, Failure, Guest},
    kind::Kind,
    limits::Limits,
};
use wasmtime::{
    Store,
    component::{Component, HasSelf, Linker, types::ComponentItem},
};

use self::bindings::{
    exports::operon::plugin::reconciler,
    operon::plugin::{logging, types as wit},
};
use crate::{engine::Engine, state::State, wasi};

mod bindings {
    wasmtime::component::bindgen!({ path: "../../wit", world: "plugin", imports: { default: trappable } });
}

const PACKAGE: &str = "operon:plugin/";

/// A component with its imports resolved, from which an instance is quick to make.
pub struct Linked {
    engine: Engine,
    pre: bindings::PluginPre<State>,
}

impl Linked {
    /// The error completes "the component …".
    pub fn new(engine: Engine, component: &Component) -> Result<Self, String> {
        let inner = engine.inner();
        let shape = component.component_type();
        check_exports(shape.exports(inner).map(|(name, _)| name))?;
        let mut linker = Linker::new(inner);
        let mismatch = |error: wasmtime::Error| format!("doesn't match operon:plugin@1.0.0: {error:#}");
        bindings::Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state).map_err(mismatch)?;
        for (name, item) in shape.imports(inner) {
            match (name.strip_prefix(PACKAGE).and_then(|rest| rest.split_once("@1.")), item.ty) {
                (Some(("types" | "logging", _)), _) | (_, ComponentItem::Type(_)) => {}
                (_, ComponentItem::ComponentInstance(interface))
                    if name.starts_with("wasi:") && name.contains("@0.2.") =>
                {
                    linker
                        .instance(name)
                        .and_then(|mut slot| wasi::define(&mut slot, inner, &interface))
                        .map_err(mismatch)?;
                }
                _ => return Err(format!("imports `{name}`, and a plugin may import only logging and WASI 0.2")),
            }
        }
        let pre = linker.instantiate_pre(component).and_then(bindings::PluginPre::new).map_err(mismatch)?;
        Ok(Self { engine, pre })
    }
}

fn check_exports<'a>(names: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let mut has_reconciler = false;
    for name in names.filter_map(|name| name.strip_prefix(PACKAGE)) {
        match name.split_once('@').unwrap_or((name, "no version")) {
            (_, version) if !version.starts_with("1.") => {
                return Err(format!("is built for operon:plugin@{version}, and this host serves operon:plugin@1.0.0"));
            }
            ("reconciler", _) => has_reconciler = true,
            ("types", _) => {}
            // Skipping a hook in silence could delete what the plugin meant to save.
            (hook, _) => return Err(format!("exports the hook `{hook}`, which this host doesn't call")),
        }
    }
    if has_reconciler { Ok(()) } else { Err("doesn't export operon:plugin/reconciler@1.0.0".into()) }
}

impl wit::Host for State {}

impl logging::Host for State {
    fn log(&mut self, level: logging::Level, message: String) -> wasmtime::Result<()> {
        let level = match level {
            logging::Level::Debug => contract::Level::Debug,
            logging::Level::Info => contract::Level::Info,
            logging::Level::Warn => contract::Level::Warn,
            logging::Level::Error => contract::Level::Error,
        };
        State::log(self, level, message)
    }
}

pub struct Plugin {
    pub linked: Arc<Linked>,
    pub limits: Limits,
}

impl Plugin {
    fn call<Raw, T>(
        &self,
        export: impl FnOnce(&reconciler::Guest, &mut Store<State>) -> wasmtime::Result<Result<Raw, wit::Error>>,
        convert: fn(Raw) -> T,
    ) -> Call<T> {
        let _ticking = self.linked.engine.keep_time();
        let mut store = State::store(self.linked.engine.inner(), self.limits);
        let instance = self.linked.pre.instantiate(&mut store);
        let result = match instance.and_then(|instance| export(instance.operon_plugin_reconciler(), &mut store)) {
            Ok(Ok(raw)) => Ok(convert(raw)),
            Ok(Err(wit::Error::Invalid(why))) => Err(Failure::Invalid(why)),
            Ok(Err(wit::Error::Retry(why))) => Err(Failure::Retry(why)),
            Err(error) => Err(Failure::Trap(store.data().explain(&error))),
        };
        Call { result, logs: store.into_data().into_logs() }
    }
}

impl Guest for Plugin {
    fn describe(&self, config: &str) -> Call<contract::Description> {
        self.call(|guest, store| guest.call_describe(store, &config.to_owned()), description)
    }

    fn render(&self, given: &contract::Input) -> Call<contract::Output> {
        self.call(|guest, store| guest.call_render(store, &input(given)), output)
    }

    fn assess(&self, given: &contract::Input) -> Call<contract::Assessment> {
        self.call(|guest, store| guest.call_assess(store, &input(given)), assessment)
    }
}

fn input(input: &contract::Input) -> wit::Input {
    let child = |(key, object): &(&str, &str)| wit::ObservedChild { key: (*key).into(), object: (*object).into() };
    wit::Input {
        parent: input.parent.into(),
        config: input.config.into(),
        children: input.children.iter().map(child).collect(),
        related: Vec::new(),
        secrets: Vec::new(),
        context: input.context.into(),
    }
}

fn kind(kind: wit::Kind) -> Kind {
    Kind {
        api_version: kind.api_version.into(),
        name: kind.name.into(),
        plural: kind.plural.into(),
        namespaced: kind.namespaced,
    }
}

fn description(raw: wit::Description) -> contract::Description {
    let child_kind = |raw: wit::ChildKind| contract::ChildKind {
        kind: kind(raw.kind),
        restart_paths: raw.restart_paths,
        options: raw.options,
    };
    contract::Description {
        name: raw.name,
        version: raw.version,
        crd: raw.crd,
        writes: raw.writes.into_iter().map(child_kind).collect(),
        reads: raw.reads.into_iter().map(kind).collect(),
        config_schema: raw.config_schema,
        options: raw.options,
    }
}

fn child(raw: wit::Child) -> contract::Child {
    contract::Child {
        key: raw.key,
        content: match raw.content {
            wit::Content::Object(object) => contract::Content::Object(object),
            wit::Content::NotYet(why) => contract::Content::NotYet(why),
        },
        after: raw.after,
        leave: raw.leave,
        keep_when_omitted: raw.keep_when_omitted,
        keep_after_parent: raw.keep_after_parent,
        recreate: raw.recreate,
        options: raw.options,
    }
}

fn output(raw: wit::Output) -> contract::Output {
    contract::Output {
        children: raw.children.into_iter().map(child).collect(),
        childless: raw.childless,
        catalog: raw.catalog.into_iter().map(|entry| (entry.name, entry.value)).collect(),
        options: raw.options,
    }
}

fn verdict(raw: wit::Verdict) -> contract::Verdict {
    let health = match raw.health {
        wit::Health::Ready => contract::Health::Ready,
        wit::Health::Progressing => contract::Health::Progressing,
        wit::Health::Failed => contract::Health::Failed,
    };
    contract::Verdict { health, reason: raw.reason, message: raw.message }
}

fn assessment(raw: wit::Assessment) -> contract::Assessment {
    let condition = |raw: wit::Condition| contract::Condition {
        name: raw.name,
        status: raw.status,
        reason: raw.reason,
        message: raw.message,
    };
    contract::Assessment {
        parent: verdict(raw.parent),
        children: raw.children.into_iter().map(|child| (child.key, verdict(child.verdict))).collect(),
        idle: raw.idle,
        conditions: raw.conditions.into_iter().map(condition).collect(),
        status: raw.status,
        requeue_after_seconds: raw.requeue_after_seconds,
        options: raw.options,
    }
}
