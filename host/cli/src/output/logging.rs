//! Logs, on stderr. Each entry is one line, whatever a plugin or a user put in its text.

use std::{
    fmt,
    io::{Write, stderr},
};

use clap::ValueEnum;
use operon_core::problem::one_line;
use serde_json::{Map, Value};
use tracing::{
    Event, Subscriber,
    field::{Field, Visit},
    level_filters::LevelFilter,
    span::{Attributes, Id},
};
use tracing_subscriber::{
    EnvFilter, Layer,
    filter::filter_fn,
    layer::{Context, SubscriberExt},
    registry::LookupSpan,
    util::SubscriberInitExt,
};

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn start(format: LogFormat) {
    let levels = EnvFilter::builder()
        .with_default_directive(LevelFilter::INFO.into())
        .with_env_var("OPERON_LOG")
        .from_env_lossy();
    // Libraries log the bodies that they can't parse, and a body may be a Secret.
    let ours = filter_fn(|metadata| metadata.target().starts_with("operon") || metadata.target() == "plugin");
    tracing_subscriber::registry().with(levels).with(format.with_filter(ours)).init();
}

#[derive(Default, Clone)]
struct Fields(Vec<(&'static str, String)>);

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.push((field.name(), value.into()));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.0.push((field.name(), format!("{value:?}")));
    }
}

/// tracing-subscriber's own formats let a newline through, and nest a span's fields under a key that hides `name`.
impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for LogFormat {
    fn on_new_span(&self, attributes: &Attributes, id: &Id, context: Context<S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(fields);
        }
    }

    fn on_event(&self, event: &Event, context: Context<S>) {
        let mut fields =
            context.event_span(event).and_then(|span| span.extensions().get::<Fields>().cloned()).unwrap_or_default();
        event.record(&mut fields);
        let (time, level) = (format!("{:.3}", jiff::Timestamp::now()), event.metadata().level().as_str());
        let mut line = match self {
            Self::Text => fields.0.iter().fold(format!("{time} {level:5}"), |line, (name, value)| match *name {
                "message" => format!("{line} {}", one_line(value)),
                _ => format!("{line} {name}={value:?}"),
            }),
            Self::Json => {
                let all = [("time", time), ("level", level.into())].into_iter().chain(fields.0);
                Value::Object(all.map(|(name, value)| (name.into(), value.into())).collect::<Map<_, _>>()).to_string()
            }
        };
        line.push('\n');
        let _ = stderr().write_all(line.as_bytes());
    }
}
