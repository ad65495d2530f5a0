//! Builds the parts of a worker from its settings, and wires them. Only this module lists the features.

use std::{mem::take, sync::Arc};

use ackwell_engine::{
    base::{
        FleetSettings, HandlerTypes, Health, Heartbeat, Identity, LeaderLeases, ServiceError, Signals, Sweep, metrics,
        sweeps, tick,
    },
    commands::{self as engine_commands, Sweeper},
    handler::{HandlerSpec, Kind, Limit, Registry, States},
    ingest::{Declarations, Declarer, Ingest},
    outbox::{self, Outbox, Undeliverable},
};
use ackwell_store::{Db, StoreError, notify::Topic};
use futures_util::{FutureExt, future::BoxFuture};
use sqlx::migrate::Migrator;
use tokio_util::sync::CancellationToken;

use crate::{
    bulk::{self, Bulk},
    features::{
        alerts::Alerts,
        batches::{self, Batches},
        commands::{Actions, Commands, Replay},
        enqueue::Enqueue,
        erasures::Erasures,
        failures::{self, Failures, OnFailed},
        integration::IntegrationEvents,
        limits::Limits,
        logs::Logs,
        overview::{self, Overview},
        parts::Parts,
        remote,
        saga_role::SagaRole,
        sagas::{self, OnReports, Sagas},
        schedules::{Schedule, Schedules},
        sources::{self, Sources},
        streams::Streams,
        timeouts::{self, Timeouts},
    },
    http::{Server, access::Access},
    lifecycle::{Lifecycle, Setup},
    settings::Values,
    support::{http_client, setting::SettingsError},
};

/// What a program brings to its worker.
pub(crate) struct Program {
    pub handler_specs: Vec<HandlerSpec>,
    /// The types whose handlers belong to sagas.
    pub saga_roles: Vec<(String, SagaRole)>,
    pub states: States,
    pub kinds: Vec<Kind>,
    pub limits: Vec<Limit>,
    pub schedules: Vec<Schedule>,
    pub migrator: Option<Arc<Migrator>>,
}

/// Checks the settings and the handlers, and opens nothing.
pub(crate) fn wire(program: Program, settings: &Values, migrate: bool) -> Result<Lifecycle, SettingsError> {
    http_client::install_tls();
    let Values { fleet, queues, retention, .. } = settings;
    let kinds = settings.kinds(program.kinds)?;
    let identity = Arc::new(Identity::new(fleet.clone(), settings.errors.destination(queues)));
    let store = settings.connect_store()?;
    let broker = settings.connect_broker(&format!("{fleet}@{}", identity.host))?;
    let access = Access::new(&settings.auth, &settings.http)?;
    let (health, signals) = (Arc::<Health>::default(), Arc::<Signals>::default());
    let (leader_leases, stopping) = (Arc::<LeaderLeases>::default(), CancellationToken::new());
    let remote = remote::handler_specs(&settings.handlers, settings.commands.timeout, &store, &stopping)?;
    let remote =
        Vec::from_iter(remote.into_iter().zip(&settings.handlers).map(|(spec, handler)| match &handler.saga {
            Some(role) => sagas::remote::handler_spec(spec, role),
            None => spec,
        }));
    let saga_types = settings.check_sagas(&program.saga_roles)?;
    let limits = settings.declared_limits(program.limits, program.handler_specs.iter().chain(&remote))?;
    let fleet_settings = FleetSettings::new(settings.retentions(), limits, health.clone());
    let declarer = Declarer { store: store.clone(), broker: broker.clone(), virtual_host: settings.virtual_host() };
    let mut metrics = metrics::Registry::with_prefix("ackwell");
    let ingest = Ingest::new(
        declarer.clone(),
        identity.clone(),
        health.clone(),
        leader_leases.clone(),
        stopping.clone(),
        &mut metrics,
    );
    let integration = IntegrationEvents { fleet: fleet.clone(), settings: settings.events.clone() };

    // The features. Their permissions and queues are listed to operators in this order.
    let mut parts = Parts::new(ingest.clone(), metrics, stopping.clone());
    let commands =
        Commands { store: store.clone(), fleet_settings: fleet_settings.clone(), stopping: stopping.clone() };
    let [commands_source, heavy_source] = commands.clone().install(queues, &settings.heavy, &mut parts);
    let sources = Sources { store: store.clone(), declared: sources::declared(&settings.sources, queues)? };
    let sources = sources.install(leader_leases.clone(), &signals, &mut parts);
    Enqueue { store: store.clone(), identity: identity.clone() }.install(leader_leases.clone(), &signals, &mut parts);
    Limits { store: store.clone(), fleet_settings: fleet_settings.clone() }.install(&mut parts);
    Schedules {
        store: store.clone(),
        identity: identity.clone(),
        health: health.clone(),
        commands_retention: retention.commands,
        declared: settings.declared_schedules(program.schedules)?,
    }
    .install(&mut parts);
    Streams {
        store: store.clone(),
        kinds: kinds.clone(),
        signals: signals.clone(),
        leader_leases: leader_leases.clone(),
    }
    .install(&mut parts);
    let timeouts = Timeouts {
        store: store.clone(),
        settings: settings.timeouts.clone(),
        integration: integration.clone(),
        fleet_settings: fleet_settings.clone(),
        auth_is_on: settings.auth.is_on(),
    }
    .install(queues, &mut parts);
    let failures = Failures {
        store: store.clone(),
        settings: settings.errors.clone(),
        queues: queues.clone(),
        fleet: fleet.clone(),
        virtual_host: settings.virtual_host(),
        broker_user: settings.broker_user(),
        integration,
        fleet_settings: fleet_settings.clone(),
        on_failed: tell_timeouts(timeouts.clone()),
    }
    .install(&mut parts);
    Sagas {
        store: store.clone(),
        identity: identity.clone(),
        settings: settings.sagas.clone(),
        fleet_settings: fleet_settings.clone(),
        on_reports: fold_reports(timeouts.clone()),
    }
    .install(&saga_types, settings.commands.unavailable_after, &queues.commands, &signals, &mut parts);
    Batches { store: store.clone(), fleet: fleet.clone(), fleet_settings: fleet_settings.clone() }.install(
        leader_leases.clone(),
        signals.subscribe(Topic::Batches),
        &mut parts,
    );
    parts.share(remote::FeatureEffects { saga: sagas::remote::apply, batch: batches::remote::apply });
    parts.serve(remote::routes(), store.clone());
    Logs { store: store.clone(), fleet_settings: fleet_settings.clone() }.install(&mut parts);
    Erasures { store: store.clone() }.install(&mut parts);
    let overview = Overview {
        store: store.clone(),
        broker: broker.clone(),
        health: health.clone(),
        fleet: fleet.clone(),
        sample_interval: settings.metrics.sample_interval,
        stalled_after: settings.alerts.stalled_after,
        fleet_settings: fleet_settings.clone(),
        queues: parts.queues.iter().map(|(role, source)| (*role, source.queue.clone())).collect(),
        count_timeouts: callback(&timeouts, |timeouts| async move {
            timeouts::counts(&timeouts, &mut *timeouts.store.for_metrics().await?, Default::default()).await
        }),
        snapshots: Default::default(),
    }
    .install(leader_leases.clone(), &mut parts);
    Alerts {
        store: store.clone(),
        health: health.clone(),
        leader_leases: leader_leases.clone(),
        settings: settings.alerts.clone(),
        fleet: fleet.clone(),
        interval: settings.metrics.sample_interval,
        read_fleet: callback(&overview, |overview| async move { overview::snapshot(&overview).await.stored.clone() }),
    }
    .install(&mut parts)?;

    // The engine runs the features' handlers and the program's.
    let of_user = program.handler_specs.into_iter().chain(remote).map(|spec| sagas::guard(spec, &store));
    let handler_specs = take(&mut parts.handlers).into_iter().chain(of_user).collect();
    let states = take(&mut parts.states).into_iter().chain(program.states).collect();
    let handlers = Registry::new(handler_specs, states, kinds, &settings.commands.defaults());
    let handlers = Arc::new(handlers.map_err(|problem| SettingsError::of("handlers", problem))?);
    let config = engine_commands::Config {
        commands_source,
        heavy_source,
        sources,
        concurrency: settings.commands.concurrency,
        max_crashes: settings.commands.max_crashes,
        unavailable_after: settings.commands.unavailable_after,
        lease_duration: settings.commands.grace,
        shutdown_timeout: settings.commands.shutdown_timeout,
        heavy: engine_commands::HeavyConfig {
            concurrency: settings.heavy.concurrency,
            queued_limit: settings.heavy.queued_limit,
        },
        fleet_settings: fleet_settings.clone(),
        participants: take(&mut parts.participants),
        interpreter: Arc::new(remote::ReceiptEffects {
            store: store.clone(),
            identity: identity.clone(),
            saga: sagas::remote::resume,
            batch: batches::remote::apply_admitted,
        }),
    };
    let engine = engine_commands::Commands::new(
        config,
        &handlers,
        &identity,
        &store,
        &health,
        &signals,
        &stopping,
        &mut parts.metrics,
    );
    Actions { commands, dispatcher: engine.dispatcher.clone(), replay: replay_failures(failures.clone()) }
        .install(&mut parts);
    let commands = engine.sweeper.clone();
    let shortest_age = retention.commands.min(settings.commands.unavailable_after);
    parts.sweeps.push(Sweep::new("commands", shortest_age, commands.clone(), Sweeper::sweep));
    parts.sweeps.push(Sweep::new("the queue", shortest_age, commands.clone(), Sweeper::compact).promptly());
    for task in take(&mut parts.dispatching) {
        parts.run_until_stopping(task(engine.dispatcher.clone()));
    }
    parts.work.push(Box::new(move |tasks| engine.spawn(&ingest, tasks)));

    let bulk = Arc::new(Bulk { store: store.clone(), kinds: take(&mut parts.job_kinds) });
    parts.serve(bulk::routes(), bulk.clone());
    parts.run_until_stopping(bulk::run(bulk, leader_leases.clone(), signals.subscribe(Topic::Jobs)));
    parts.sweeps.push(bulk::sweep(store.clone(), fleet_settings.clone()));

    let sources = parts.queues.into_iter().map(|(_, source)| source).collect();
    let declarations = Arc::new(Declarations { declarer, sources, exchange: settings.events.exchange.clone() });
    let recovery = Recovery { declarations: declarations.clone(), failures, timeouts };
    let outbox = Outbox::new(
        store.clone(),
        broker,
        identity.clone(),
        outbox_config(settings, !saga_types.is_empty()),
        recovery,
        &mut parts.metrics,
    );
    let (flush, leave) = (CancellationToken::new(), CancellationToken::new());
    let relay = outbox::relay(outbox, signals.subscribe(Topic::Outbox), leader_leases.clone(), flush.clone());

    let heartbeat = Heartbeat {
        store: store.clone(),
        identity: identity.clone(),
        health: health.clone(),
        signals: signals.clone(),
        leader_leases: leader_leases.clone(),
        fleet_settings,
        lease_duration: settings.commands.grace,
    };
    let handler_types = move || HandlerTypes {
        all: handlers.types(),
        unreachable: handlers.unreachable_types(),
        throttled: handlers.throttled_tenants(),
    };
    parts.support.extend([
        signals.listen(store.clone(), health.clone()).boxed(),
        sweeps::run(parts.sweeps, leader_leases).boxed(),
    ]);

    let routes = parts.routes.merge(overview::metrics_route(overview, parts.metrics));
    #[cfg(feature = "console")]
    let pages = crate::console::router();
    #[cfg(not(feature = "console"))]
    let pages = axum::Router::new();
    Ok(Lifecycle {
        listen: settings.http.listen,
        server: Server::new(routes, pages, access, store.clone(), identity.host.clone(), health.clone()),
        heartbeat: heartbeat.run(handler_types, leave.clone()).boxed(),
        leave,
        work: parts.work,
        support: parts.support,
        relay: relay.boxed(),
        stopping,
        flush,
        shutdown_timeout: settings.commands.shutdown_timeout,
        setup: Setup { store, identity, health, migrate, migrator: program.migrator, commands, declarations },
    })
}

/// Lets one feature ask another a question, without knowing its type.
fn callback<P: Send + Sync + 'static, F: Future + Send + 'static>(
    part: &Arc<P>,
    ask: fn(Arc<P>) -> F,
) -> Box<dyn Fn() -> BoxFuture<'static, F::Output> + Send + Sync> {
    let part = part.clone();
    Box::new(move || Box::pin(ask(part.clone())))
}

/// A failed message may be a request to change a timeout, or a timeout's own message.
fn tell_timeouts(timeouts: Arc<Timeouts>) -> OnFailed {
    Box::new(move |db, messages| {
        let timeouts = timeouts.clone();
        Box::pin(async move { timeouts::failures_arrived(&timeouts, db, messages).await })
    })
}

/// A failed command runs again by the replay of its failure.
fn replay_failures(failures: Arc<Failures>) -> Replay {
    Box::new(move |db, actor, chosen| {
        let failures = failures.clone();
        Box::pin(async move { failures::replay_all(&failures, db, actor, chosen).await })
    })
}

/// The fleet's own sagas report as any endpoint's do.
fn fold_reports(timeouts: Arc<Timeouts>) -> OnReports {
    Box::new(move |db, reports| {
        let timeouts = timeouts.clone();
        Box::pin(async move { timeouts::reports_arrived(&timeouts, db, reports).await })
    })
}

fn outbox_config(Values { fleet, queues, events, commands, .. }: &Values, has_sagas: bool) -> outbox::Config {
    let own_queues = [queues.commands.clone(), queues.heavy.clone(), queues.error.clone(), queues.failures()];
    outbox::Config {
        own_queues: own_queues.into_iter().chain(has_sagas.then(|| sagas::satellite_queue(fleet))).collect(),
        own_exchange: events.exchange.clone(),
        failure_queues: vec![queues.error.clone(), queues.failures()],
        tick: tick(commands.grace),
    }
}

struct Recovery {
    declarations: Arc<Declarations>,
    failures: Arc<Failures>,
    timeouts: Arc<Timeouts>,
}

impl outbox::Recovery for Recovery {
    fn redeclare(&self) -> BoxFuture<'_, Result<(), ServiceError>> {
        Box::pin(self.declarations.declare())
    }

    fn undeliverable<'a>(
        &'a self,
        db: &'a mut Db,
        messages: &'a [Undeliverable],
    ) -> BoxFuture<'a, Result<(), StoreError>> {
        Box::pin(async move {
            // A batch from the error queue takes its locks in the same order: failures first, then operations.
            failures::undeliverable(&self.failures, db, messages).await?;
            timeouts::undeliverable(&self.timeouts, db, messages).await
        })
    }
}
