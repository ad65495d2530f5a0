//! The broker, and the fleet's queues on it.

use serde_json::json;

use super::{Findings, Known, Level};
use crate::{
    broker::{Broker, BrokerError, QueueKind, Topology},
    queues::{Role, virtual_host},
    settings::Values,
    shell::quoted,
};

const OLDEST_VERSION: (u32, u32) = (3, 10);

pub(super) async fn examine(found: &mut Findings, broker: &Broker, settings: &Values, known: Option<&Known>) {
    let topology = match broker.topology().await {
        Ok(topology) => topology,
        Err(error) => {
            let remedy = "Check that RabbitMQ runs, and the host, port, user, password and virtual host in `amqp_url`.";
            return found.problem("broker", error, remedy);
        }
    };
    let written = topology.server_version().unwrap_or_else(|| "of an unknown version".into());
    let host = virtual_host(settings);
    found.ok("broker", format!("RabbitMQ {written}, virtual host `{host}`"));
    let version = major_and_minor(&written);
    if version.is_some_and(|version| version < OLDEST_VERSION) {
        found.problem("broker.version", format!("RabbitMQ {written} is too old"), "Upgrade to 3.10 or later.");
    }
    if settings.amqp_url.len() > 1 {
        nodes(found, settings).await;
    }

    let names = &settings.queues;
    let mut queues = vec![(&names.commands, Role::Commands), (&names.heavy, Role::Heavy)];
    queues.extend(settings.timeouts.ingest.then_some((&names.reports, Role::Reports)));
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
    topology.close().await;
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

        let workers = self.known.map_or(0, |known| known.live_workers);
        // Workers stop consuming the heavy queue while their pools are full.
        if state.messages > 0 && state.consumers == 0 && (role != Role::Heavy || workers == 0) {
            let summary = format!("nothing consumes `{name}`, and messages wait in it: {}", state.messages);
            let (level, remedy) = match workers {
                0 => (Level::Advice, "Start a worker."),
                _ => (Level::Problem, "Ask the workers' /health/ready why, and check that they have these settings."),
            };
            found.add(level, "queue.backlog", summary, remedy);
        }
        Ok(())
    }

    fn is_consumed(&self, found: &mut Findings, name: &str, role: Role) -> bool {
        let setting = match role {
            Role::Commands | Role::Heavy => return true,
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
            if !(limit.starts_with('-') && self.limits_by_default) {
                let summary = format!("`{name}` has x-delivery-limit = {limit}, and drops a message that is past it");
                let remedy = "No policy can raise that. Empty the queue, and declare it anew without the argument.";
                found.advice("queue.delivery_limit", summary, remedy);
            }
        } else if !difference.contains("'x-queue-type'") && self.limits_by_default {
            let summary = format!(
                "unless a policy lifts its delivery limit, `{name}` drops a message that is redelivered too often \
                 (by default 20 times). Policies cannot be seen from here"
            );
            found.advice("queue.delivery_limit", summary, policy(&virtual_host(self.settings), name));
        }
        Ok(())
    }
}

/// The limit in a queue's own arguments, from the broker's word on how they differ from ours.
fn declared_limit(difference: &str) -> Option<&str> {
    difference.split_once("'x-delivery-limit'")?.1.split_once("current is")?.1.split('\'').nth(1)
}

/// Not -1, with which RabbitMQ 3 deletes a message at its first nack.
fn policy(host: &str, queue: &str) -> String {
    let escape = |c: char| if c.is_ascii_punctuation() { format!("\\{c}") } else { c.to_string() };
    let pattern = format!("^{}$", queue.chars().map(escape).collect::<String>());
    let words =
        [host, &format!("{queue}-no-delivery-limit"), &pattern, &json!({ "delivery-limit": i32::MAX }).to_string()];
    let [host, name, pattern, definition] = words.map(quoted);
    format!(
        "Add delivery-limit to the queue's policy, or if it has none: \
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
        let remedy = policy("/", "a.b'c");
        assert!(remedy.ends_with(r#" '^a\.b\'\''c$' '{"delivery-limit":2147483647}'"#), "{remedy}");
    }

    #[test]
    fn versions_compare_as_numbers() {
        assert!(major_and_minor("3.9.29").unwrap() < OLDEST_VERSION);
        assert_eq!([major_and_minor("3.10.8"), major_and_minor("x")], [Some(OLDEST_VERSION), None]);
    }
}
