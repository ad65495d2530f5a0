//! The queues and exchanges of `[[sources]]`.

use ackwell_amqp::{Binding, BrokerError, Topology};
use ackwell_engine::ingest::Owner;
use ackwell_messages::formats::Format;

use super::findings::{Findings, Known, Level};
use crate::{features::sources, settings::Values};

pub(super) async fn examine(found: &mut Findings, topology: &Topology, settings: &Values, known: Option<&Known>) {
    let workers = known.is_some_and(|known| known.live_workers > 0);
    for (source, mapping) in sources::declared(&settings.sources, &settings.queues).unwrap_or_default() {
        let Owner::Publishers { lock, binding } = &source.owner else { continue };
        let visit = Visit { topology, queue: &source.queue, format: mapping.format.name(), lock, workers };
        if let Err(error) = visit.source(found, binding.as_ref()).await {
            let remedy = format!("Give this user read permission on the queue, and configure permission on `{lock}`.");
            found.problem("source", format!("cannot examine `{}`: {error}", source.queue), remedy);
        }
    }
}

struct Visit<'a> {
    topology: &'a Topology,
    queue: &'a str,
    format: &'a str,
    lock: &'a str,
    /// Whether any worker is alive.
    workers: bool,
}

impl Visit<'_> {
    async fn source(&self, found: &mut Findings, binding: Option<&Binding>) -> Result<(), BrokerError> {
        let Self { topology, queue, format, .. } = *self;
        if let Some(Binding { exchange, kind: None, .. }) = binding
            && !topology.has_exchange(exchange).await?
        {
            let summary =
                format!("the exchange `{exchange}` does not exist, so no worker with the source `{queue}` gets ready");
            found.problem(
                "source.exchange",
                summary,
                "Have its publisher declare it, or give the source an `exchange_type`.",
            );
        }
        if format == Format::Celery.name() && topology.has_exchange("celery_delayed_delivery").await? {
            let summary = format!(
                "Celery's clients may keep tasks that have a countdown in the broker. Those reach `{queue}` only by a binding \
                 that Celery's worker makes"
            );
            found.advice(
                "source.delays",
                summary,
                "If no Celery worker has ever consumed this queue, start one on it once.",
            );
        }
        let Some(state) = topology.queue(queue).await? else {
            let remedy = match binding {
                Some(_) => "Start a worker, which creates it.",
                None => "Check `sources`. It is consumed as soon as a publisher declares it.",
            };
            found.advice("source", format!("`{queue}` does not exist yet"), remedy);
            return Ok(());
        };
        found.ok("source", format!("`{queue}` ({format}): messages {}, consumers {}", state.messages, state.consumers));
        // Only the worker that has the lock consumes it.
        let is_consumed = topology.is_locked(self.lock).await?;
        let others = state.consumers.saturating_sub(is_consumed.into());
        if others > 0 {
            let summary = format!(
                "something else consumes `{queue}` too (other consumers: {others}). It gets some of the messages, and \
                 their order is not kept"
            );
            let remedy = "Stop the other consumer. If both need every message, give this source its own queue and an `exchange`.";
            found.advice("source.consumers", summary, remedy);
        }
        if !is_consumed && state.messages > 0 {
            let (level, remedy) = match self.workers {
                true => (
                    Level::Problem,
                    "Look for the cause in the workers' /health/ready, and check that they have this source.",
                ),
                false => (Level::Advice, "Start a worker."),
            };
            let summary = format!("no worker consumes `{queue}`, and messages wait in it: {}", state.messages);
            found.add(level, "source.backlog", summary, remedy);
        }
        Ok(())
    }
}
