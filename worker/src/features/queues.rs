//! Which queues a worker declares, and which of them it may consume.

use ackwell_amqp::QueueKind;
use ackwell_engine::ingest::{Owner, RequeueRule, Source};
use ackwell_messages::text;
use ackwell_store::{Db, StoreError, fleet};

use crate::settings::{QueueType, Values};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Commands,
    Heavy,
    Reports,
    Error,
    /// The fleet's own failures, which no other fleet or tool reads.
    Failures,
    /// Another system's dead-letter queue. It is never declared, as its owner would then fail to declare it.
    Extra,
}

/// The queues that the fleet declares when they are missing.
pub(crate) fn declared(settings: &Values) -> Vec<Source> {
    let (names, failures) = (&settings.queues, failures_queue(settings));
    let always = [
        (&names.commands, Role::Commands),
        (&names.heavy, Role::Heavy),
        (&names.error, Role::Error),
        (&failures, Role::Failures),
    ];
    let reports = settings.timeouts.ingest.then_some((&names.reports, Role::Reports));
    always.into_iter().chain(reports).map(|(name, role)| source(settings, name, role)).collect()
}

/// How a queue in this role is declared and consumed.
pub(crate) fn source(settings: &Values, name: &str, role: Role) -> Source {
    let shared = |kind| match settings.queues.adopt.iter().any(|adopted| adopted == name) {
        true => Owner::Fleet(kind),
        false => Owner::Creator { kind, notice: foreign_notice(name, role) },
    };
    let owner = match (role, settings.queues.error_type) {
        (Role::Commands, _) => Owner::Fleet(QueueKind::Ordered),
        (Role::Heavy | Role::Failures, _) => Owner::Fleet(QueueKind::Unlimited),
        // ServiceControl and endpoints declare these two as well, and fail if the arguments differ from their own.
        (Role::Reports, _) | (Role::Error, QueueType::Quorum) => shared(QueueKind::Plain),
        (Role::Error, QueueType::Classic) => shared(QueueKind::Classic),
        (Role::Extra, _) => {
            Owner::Other { notice: format!("the queue `{name}` in `errors.extra_queues` does not exist yet") }
        }
    };
    let requeue = match role {
        Role::Commands | Role::Failures => None,
        // A full pool returns commands too, and records them once they have come back ten times.
        Role::Heavy => Some(RequeueRule { after: 12, destination: name.to_owned() }),
        Role::Reports => Some(RequeueRule { after: 2, destination: name.to_owned() }),
        // Another system's queue may have a length limit, at which a copy would push out another message.
        Role::Error | Role::Extra => Some(RequeueRule { after: 2, destination: failures_queue(settings) }),
    };
    Source {
        queue: name.to_owned(),
        owner,
        // Reports and failures converge in any order.
        in_order: matches!(role, Role::Commands | Role::Heavy),
        // A full pool nacks up to one prefetch and resumes when half empty, so nacks stay below the backlog.
        prefetch: (role == Role::Heavy).then(|| settings.heavy.queued_limit.div_ceil(2)),
        requeue,
        keeps_moved_from: role == Role::Failures,
    }
}

/// It is named after the commands queue, which no two fleets share, whatever their names.
pub(crate) fn failures_queue(settings: &Values) -> String {
    const SUFFIX: &str = ".failures";
    format!("{}{SUFFIX}", text::truncate(&settings.queues.commands, 255 - SUFFIX.len()))
}

/// Where the fleet's own failures go. Without ingest, they are left to the tool that reads the error queue.
pub(crate) fn failures_destination(settings: &Values) -> String {
    if settings.errors.ingest { failures_queue(settings) } else { settings.queues.error.clone() }
}

/// Whether the fleet consumes the error queue, and so hears what is sent there.
pub(crate) async fn reads_error_queue(settings: &Values, db: &mut Db) -> Result<bool, StoreError> {
    let queues = &settings.queues;
    Ok(settings.errors.ingest
        && (queues.adopt.contains(&queues.error)
            || fleet::owns_queue(db, &virtual_host(settings), &queues.error).await?))
}

pub(crate) fn virtual_host(settings: &Values) -> String {
    let url = settings.amqp_url.first().and_then(|url| url::Url::parse(url.expose()).ok());
    let path = url.as_ref().map_or("", |url| url.path().trim_start_matches('/'));
    let name = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    if name.is_empty() { "/".into() } else { name.into_owned() }
}

pub(crate) fn foreign_notice(name: &str, role: Role) -> String {
    let setting = if role == Role::Reports { "queues.reports" } else { "queues.error" };
    format!(
        "the queue `{name}` is not consumed: this fleet did not create it, and it may be a ServiceControl's. To \
         consume it, add it to `queues.adopt`; to leave it, give `{setting}` another name"
    )
}

pub(crate) fn mismatch_remedy(queue: &str, detail: &str) -> String {
    format!(
        "the queue `{queue}` exists with other arguments ({detail}). Order needs a durable quorum queue with \
         x-single-active-consumer = true and x-delivery-limit = 2147483647: empty and delete the queue, or give \
         `queues.commands` another name"
    )
}
