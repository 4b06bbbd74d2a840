//! `TF_LOG`, `TF_LOG_CORE`, `TF_LOG_PROVIDER` and `TF_LOG_PATH`.

use std::fmt::{self, Write as _};
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Mutex;

use purlin_eval::Secrets;
use purlin_workdir::Environment;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Metadata, Subscriber, span};

/// Turns logging on if the environment asks for it.
pub(crate) fn start(env: &Environment) {
    let level = |own| env.get(own).or(env.get("TF_LOG")).map_or(LevelFilter::OFF, parse_level);
    let (core, provider) = (level("TF_LOG_CORE"), level("TF_LOG_PROVIDER"));
    if core.max(provider) == LevelFilter::OFF {
        return;
    }
    let json = env.get("TF_LOG").is_some_and(|level| level.eq_ignore_ascii_case("json"));
    let _ = tracing::subscriber::set_global_default(Logger {
        core,
        provider,
        json,
        secrets: Secrets::of_process(),
        sink: Mutex::new(sink(env)),
    });
}

/// Any word that is not a level means everything, as `TF_LOG=1` does in OpenTofu.
fn parse_level(word: &str) -> LevelFilter {
    word.parse().ok().filter(|_| word.parse::<u8>().is_err()).unwrap_or(LevelFilter::TRACE)
}

fn sink(env: &Environment) -> Box<dyn Write + Send> {
    if let Some(path) = env.path("TF_LOG_PATH") {
        // Providers' logs can hold secrets that we know nothing of.
        match OpenOptions::new().create(true).append(true).mode(0o600).open(&path) {
            Ok(file) => return Box::new(file),
            Err(error) => crate::terminal::err(&format!(
                "Warning: Cannot log to {}: {error}\n",
                path.display()
            )),
        }
    }
    Box::new(io::stderr())
}

/// Writes a line for each event of Purlin's and its providers'. Other libraries' events, which can
/// hold the bytes of a request, are left out.
struct Logger {
    core: LevelFilter,
    provider: LevelFilter,
    json: bool,
    secrets: &'static Secrets,
    sink: Mutex<Box<dyn Write + Send>>,
}

impl Subscriber for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        let limit = match metadata.target() {
            target if target.starts_with("provider") => self.provider,
            target if target.starts_with("purlin") => self.core,
            _ => LevelFilter::OFF,
        };
        metadata.is_event() && *metadata.level() <= limit
    }

    fn event(&self, event: &Event<'_>) {
        let mut message = Message::default();
        event.record(&mut message);
        let message = self.secrets.hide_in(&(message.text + &message.fields));
        let (level, module) = (event.metadata().level().as_str(), event.metadata().target());
        let time = format!("{:.3}", jiff::Timestamp::now());
        let line = if self.json {
            let level = level.to_lowercase();
            serde_json::json!({"@level": level, "@message": message, "@module": module, "@timestamp": time}).to_string()
        } else {
            format!("{time} [{level}] {module}: {}", purlin_render::printable(&message))
        };
        if let Ok(mut sink) = self.sink.lock() {
            let _ = sink.write_all((line + "\n").as_bytes());
        }
    }

    // Spans are never enabled.
    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[derive(Default)]
struct Message {
    text: String,
    fields: String,
}

impl Visit for Message {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let _ = match field.name() {
            "message" => write!(self.text, "{value:?}"),
            name => write!(self.fields, " {name}={value:?}"),
        };
    }
}
