//! Exporting spans over OTLP, as the standard variables say.

mod spans;

use std::sync::Arc;

use bid_core::{Error, Result, TaskId};
use opentelemetry_otlp::{Protocol, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SpanExporter;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::{Runner, blocking};

fn is_wanted() -> bool {
    let variable = |name| std::env::var(name).unwrap_or_default().to_lowercase();
    ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"]
        .into_iter()
        .any(|name| !variable(name).is_empty())
        && variable("OTEL_SDK_DISABLED") != "true"
        && variable("OTEL_TRACES_EXPORTER") != "none"
}

/// `stops` names each entry at which a task stopped. No task waits for this, or fails with it.
pub async fn run(runner: Arc<Runner>, mut stops: UnboundedReceiver<(TaskId, u32)>) {
    if !is_wanted() {
        return;
    }
    // The standard's default is protobuf, and the library's is JSON.
    let chosen = std::env::var("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL").or(std::env::var("OTEL_EXPORTER_OTLP_PROTOCOL"));
    let protocol = if chosen.is_ok_and(|name| name == "http/json") { Protocol::HttpJson } else { Protocol::HttpBinary };
    let mut exporter = match opentelemetry_otlp::SpanExporter::builder().with_http().with_protocol(protocol).build() {
        Ok(exporter) => exporter,
        Err(error) => return tracing::warn!(%error, "cannot export spans"),
    };
    let named = Resource::builder()
        .build()
        .get(&"service.name".into())
        .is_some_and(|name| !name.as_str().starts_with("unknown_service"));
    exporter
        .set_resource(&if named { Resource::builder() } else { Resource::builder().with_service_name("bid") }.build());
    loop {
        let (id, entry) = tokio::select! {
            biased;
            Some(stop) = stops.recv() => stop,
            () = runner.stopped() => return,
        };
        if let Err(error) = export(&runner, &exporter, id, entry).await {
            tracing::warn!(task = %id, %error, "could not export spans");
        }
    }
}

async fn export(runner: &Runner, exporter: &impl SpanExporter, id: TaskId, entry: u32) -> Result<()> {
    let entries = blocking(|| runner.journal.entries(id, 0, entry))?;
    for batch in spans::newest(id, entries).chunks(512) {
        exporter.export(batch.to_vec()).await.map_err(Error::internal)?;
    }
    Ok(())
}
