//! The broker, and the fleet's queues on it.

use ackwell_amqp::{Broker, BrokerError, Published, QueueKind, Topology};
use ackwell_messages::{Message, Outgoing, Route};
use uuid::Uuid;

use super::findings::{Findings, Known, Level};
use crate::{
    cli::shell::quoted,
    features::{queues::QueueType, sagas::satellite_queue},
    settings::Values,
};

const OLDEST_VERSION: (u32, u32) = (3, 10);
/// From this version on, a consumer on a node that was lost stays the active one for a minute.
const KEEPS_LOST_CONSUMERS: (u32, u32) = (4, 3);
const LOST_CONSUMER_MILLISECONDS: u32 = 5000;
/// The only delivery limit with which NServiceBus's transport, and so ServiceControl, will consume a queue.
const SHARED_DELIVERY_LIMIT: u32 = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Commands,
    Heavy,
    Reports,
    Error,
    /// The fleet's own failures, which no other fleet or tool reads.
    Failures,
    /// Operators' requests to change the timeouts of the fleet's own sagas.
    Satellite,
    /// Another system's dead-letter queue.
    Extra,
}

pub(super) async fn examine(found: &mut Findings, broker: &Broker, settings: &Values, known: Option<&Known>) {
    let topology = match broker.topology().await {
        Ok(topology) => topology,
        Err(error) => {
            let remedy = "Check that RabbitMQ runs, and the host, port, user, password and virtual host in `amqp_url`.";
            return found.problem("broker", error, remedy);
        }
    };
    let written = topology.server_version().unwrap_or_else(|| "of an unknown version".into());
    let host = settings.virtual_host();
    found.ok("broker", format!("RabbitMQ {written}, virtual host `{host}`"));
    let version = major_and_minor(&written);
    if version.is_some_and(|version| version < OLDEST_VERSION) {
        found.problem("broker.version", format!("RabbitMQ {written} is too old"), "Upgrade to 3.10 or later.");
    }
    if settings.amqp_url.len() > 1 {
        nodes(found, settings).await;
    }
    default_exchange(found, broker, &host).await;
    lost_node(found, version, &host, &settings.queues.commands);

    let names = &settings.queues;
    let (failures, satellite) = (names.failures(), satellite_queue(&settings.fleet));
    let mut queues = vec![(&names.commands, Role::Commands), (&names.heavy, Role::Heavy), (&failures, Role::Failures)];
    queues.extend(settings.timeouts.ingest.then_some((&names.reports, Role::Reports)));
    queues.extend(known.is_some_and(|known| known.has_saga_timeouts).then_some((&satellite, Role::Satellite)));
    queues.push((&names.error, Role::Error));
    queues.extend(settings.errors.extra_queues.iter().map(|name| (name, Role::Extra)));
    let limits_by_default = version.is_none_or(|(major, _)| major >= 4);
    let visit = Visit { topology: &topology, settings, known, limits_by_default };
    for (name, role) in queues {
        if let Err(error) = visit.queue(found, name, role).await {
            let remedy = format!("Give this user configure, write and read permission in the virtual host `{host}`.");
            found.problem("queue", format!("cannot examine `{name}`: {error}"), remedy);
        }
    }
    super::sources::examine(found, &topology, settings, known).await;
    topology.close().await;
}

/// Publishes to a queue that does not exist, so the message comes back if the user may publish at all.
async fn default_exchange(found: &mut Findings, broker: &Broker, host: &str) {
    const CHECK: &str = "broker.publish";
    let id = format!("ackwell.doctor.{}", Uuid::new_v4());
    let probe = Outgoing { route: Route::queue(&id), message: Message::json(&id, "Ackwell.Doctor", "{}") };
    let mut publisher = broker.publisher();
    let outcome = publisher.publish_all(&[&probe]).await.pop();
    publisher.close().await;
    match outcome {
        Some(Published::Refused(cause)) => {
            let remedy = format!(
                "Add amq\\.default to the pattern of this user's write permission in the virtual host `{host}`. \
                 Commands, failures and replays are all published there."
            );
            found.problem(CHECK, format!("this user may not publish to the default exchange: {cause}"), remedy);
        }
        Some(Published::Unknown(error)) => {
            found.problem(CHECK, error, "Look for a resource alarm in RabbitMQ, and check its log.");
        }
        Some(Published::Returned(_) | Published::Confirmed | Published::Nacked) | None => {
            found.ok(CHECK, "this user may publish to the default exchange");
        }
    }
}

fn lost_node(found: &mut Findings, version: Option<(u32, u32)>, host: &str, queue: &str) {
    if version.is_some_and(|version| version >= KEEPS_LOST_CONSUMERS) {
        let summary = format!(
            "if a cluster loses the node of the worker that consumes `{queue}`, no other takes over for 60 s, unless \
             a policy shortens that. `doctor` cannot read policies"
        );
        let remedy = policy(host, queue, "consumer-disconnected-timeout", LOST_CONSUMER_MILLISECONDS);
        found.advice("queue.lost_node", summary, remedy);
    }
}

/// One node answers, so the fleet can work, but the list is there for the day when that one is down.
async fn nodes(found: &mut Findings, settings: &Values) {
    let tries = settings.amqp_url.iter().map(async |url| {
        let node = Broker::new(&[url.into()], settings.amqp_ca_file.as_deref(), "ackwell doctor")?;
        node.topology().await?.close().await;
        Ok::<_, BrokerError>(())
    });
    for error in futures_util::future::join_all(tries).await.into_iter().filter_map(Result::err) {
        found.advice("broker.nodes", error, "Start that node, or take it out of `amqp_url`.");
    }
}

struct Visit<'a> {
    topology: &'a Topology,
    settings: &'a Values,
    known: Option<&'a Known>,
    limits_by_default: bool,
}

impl Visit<'_> {
    async fn queue(&self, found: &mut Findings, name: &str, role: Role) -> Result<(), BrokerError> {
        let Some(state) = self.topology.queue(name).await? else {
            let remedy = match role {
                Role::Extra => "Check `errors.extra_queues`. It is consumed as soon as its owner creates it.",
                Role::Satellite => "Start a worker that has handlers of sagas, which creates it.",
                _ => "Start a worker, which creates it.",
            };
            found.advice("queue", format!("`{name}` does not exist yet"), remedy);
            return Ok(());
        };
        found.ok("queue", format!("`{name}`: messages {}, consumers {}", state.messages, state.consumers));
        if !self.is_consumed(found, name, role) {
            return Ok(());
        }
        self.arguments(found, name, role).await?;
        if role == Role::Error {
            self.error_type(found, name).await?;
        }

        let workers = self.known.map_or(0, |known| known.live_workers);
        // Workers stop consuming the heavy queue while their pools are full.
        if state.messages > 0 && state.consumers == 0 && (role != Role::Heavy || workers == 0) {
            let summary = format!("nothing consumes `{name}`, and messages wait in it: {}", state.messages);
            let (level, remedy) = match workers {
                0 => (Level::Advice, "Start a worker."),
                _ if role == Role::Satellite => (Level::Problem, "Start a worker that has handlers of sagas."),
                _ => (
                    Level::Problem,
                    "Look for the cause in the workers' /health/ready, and check that they have these settings.",
                ),
            };
            found.add(level, "queue.backlog", summary, remedy);
        }
        Ok(())
    }

    fn is_consumed(&self, found: &mut Findings, name: &str, role: Role) -> bool {
        let setting = match role {
            Role::Commands | Role::Heavy | Role::Failures | Role::Satellite => return true,
            Role::Error | Role::Extra if !self.settings.errors.ingest => return false,
            Role::Extra => return true,
            Role::Reports => "queues.reports",
            Role::Error => "queues.error",
        };
        let lists = |queues: &[String]| queues.iter().any(|queue| queue == name);
        let Some(known) = self.known else { return true };
        let is_ours = lists(&known.owned_queues) || lists(&self.settings.queues.adopt);
        if !is_ours {
            let summary =
                format!("`{name}` is not consumed: this fleet did not create it, and it may be a ServiceControl's");
            let remedy =
                format!("To consume it, add it to `queues.adopt`. To leave it, give `{setting}` another name.");
            found.advice("queue.ownership", summary, remedy);
        }
        is_ours
    }

    async fn arguments(&self, found: &mut Findings, name: &str, role: Role) -> Result<(), BrokerError> {
        let kind = if role == Role::Commands { QueueKind::Ordered } else { QueueKind::Unlimited };
        let difference = match self.topology.compare_queue(name, kind).await {
            // Comparing takes a permission that consuming does not.
            Err(BrokerError::ChannelClosed { .. }) if role != Role::Commands => Some(String::new()),
            compared => compared?,
        };
        let Some(difference) = difference else { return Ok(()) };
        if role == Role::Commands {
            let remedy = "Order needs a durable quorum queue with x-single-active-consumer = true and x-delivery-limit = \
                          2147483647. Empty and delete the queue, or give `queues.commands` another name.";
            found.problem("queue.arguments", format!("`{name}` has other arguments: {difference}"), remedy);
        } else if let Some(limit) = declared_limit(&difference) {
            // Of an argument and a policy, the lower limit holds. A negative one is none, from RabbitMQ 4.
            let is_high = limit.parse::<u32>().is_ok_and(|limit| limit >= SHARED_DELIVERY_LIMIT);
            let is_none = limit.starts_with('-') && self.limits_by_default;
            if !is_high && !is_none {
                let summary = format!("`{name}` has x-delivery-limit = {limit}, and drops a message that is past it");
                let remedy = "No policy can raise that. Empty the queue, and recreate it without the argument.";
                found.advice("queue.delivery_limit", summary, remedy);
            }
        } else if !difference.contains("'x-queue-type'") && self.limits_by_default {
            let summary = format!(
                "unless a policy lifts its delivery limit, `{name}` drops a message that is redelivered too often \
                 (by default 20 times). `doctor` cannot read policies"
            );
            let remedy = policy(&self.settings.virtual_host(), name, "delivery-limit", SHARED_DELIVERY_LIMIT);
            found.advice("queue.delivery_limit", summary, remedy);
        }
        Ok(())
    }

    /// Endpoints declare the error queue too, and fail if it has another type than they ask for.
    async fn error_type(&self, found: &mut Findings, name: &str) -> Result<(), BrokerError> {
        const CHECK: &str = "queue.type";
        let difference = match self.topology.compare_queue(name, QueueKind::Plain).await {
            // Comparing takes a permission that consuming does not.
            Err(BrokerError::ChannelClosed { .. }) => return Ok(()),
            compared => compared?,
        };
        let actual = match difference {
            Some(difference) if difference.contains("'x-queue-type'") => QueueType::Classic,
            // The broker names only the first difference, so the type is not known.
            Some(_) => return Ok(()),
            None => QueueType::Quorum,
        };
        let (is, other, clashing) = match actual {
            QueueType::Quorum => ("quorum", "classic", "Rebus, and NServiceBus on classic queues, get"),
            QueueType::Classic => ("classic", "quorum", "NServiceBus on quorum queues gets"),
        };
        let clash = format!("`{name}` is a {is} queue, so {clashing} 406 PRECONDITION_FAILED on declaring it");
        if actual == self.settings.queues.error_type {
            found.ok(CHECK, format!("{clash}. If you have such endpoints, set `queues.error_type` to {other}"));
        } else {
            let remedy = format!(
                "Set `queues.error_type` to {is}. Or empty and delete the queue, and a worker creates a {other} one."
            );
            found.advice(CHECK, format!("`queues.error_type` is {other}, but {clash}"), remedy);
        }
        Ok(())
    }
}

/// The limit in a queue's own arguments, from the broker's word on how they differ from ours.
fn declared_limit(difference: &str) -> Option<&str> {
    difference.split_once("'x-delivery-limit'")?.1.split_once("current is")?.1.split('\'').nth(1)
}

/// Only one policy applies to a queue, so a second would replace the first.
fn policy(host: &str, queue: &str, key: &str, value: u32) -> String {
    let escape = |c: char| if c.is_ascii_punctuation() { format!("\\{c}") } else { c.to_string() };
    let pattern = format!("^{}$", queue.chars().map(escape).collect::<String>());
    let words = [host, &format!("{queue}-{key}"), &pattern, &format!(r#"{{"{key}":{value}}}"#)];
    let [host, name, pattern, definition] = words.map(quoted);
    format!(
        "Add {key} = {value} to the queue's policy, or if it has none: \
         rabbitmqctl set_policy -p {host} --apply-to queues {name} {pattern} {definition}"
    )
}

fn major_and_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.split('.').map(|number| number.parse().ok());
    Some((numbers.next()??, numbers.next()??))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_policy_matches_one_queue_and_survives_a_shell() {
        let remedy = policy("/", "a.b'c", "delivery-limit", 7);
        assert!(remedy.ends_with(r#" '^a\.b\'\''c$' '{"delivery-limit":7}'"#), "{remedy}");
    }

    #[test]
    fn only_a_broker_that_keeps_lost_consumers_gets_the_policy_for_them() {
        let mut found = Findings::default();
        for version in ["4.2.5", "4.3.0"] {
            lost_node(&mut found, major_and_minor(version), "/", "work");
        }
        let remedies: Vec<_> = found.0.iter().filter_map(|finding| finding.remedy.as_deref()).collect();
        let policy = r#" '^work$' '{"consumer-disconnected-timeout":5000}'"#;
        assert!(matches!(remedies[..], [only] if only.ends_with(policy)), "{remedies:?}");
    }

    #[test]
    fn versions_compare_as_numbers() {
        assert!(major_and_minor("3.9.29").unwrap() < OLDEST_VERSION);
        assert_eq!([major_and_minor("3.10.8"), major_and_minor("x")], [Some(OLDEST_VERSION), None]);
    }
}
