//! One service's life, whichever way it runs: choose, start, wait, stop.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use rustix::process::Signal;

use super::{
    Ports, Service, ServicesBuilder, ServicesError, Way, conda,
    docker::Container,
    error::tail,
    folder::{Folder, Record},
    guard::{self, Group},
    installed::{self, Programs},
    ports, postgres, rabbitmq,
};

const START_LIMIT: Duration = Duration::from_secs(300);
const STOP_LIMIT: Duration = Duration::from_secs(60);

/// How often a start is tried while others keep taking its ports.
const TRIES: u32 = 5;

/// What both services share.
pub(super) struct Context {
    pub options: ServicesBuilder,
    pub folder: Folder,
    pub record: Record,
}

impl Context {
    pub(super) fn progress(&self, line: &str) {
        (self.options.progress)(line);
    }

    /// An empty process group that writes to the service's log.
    pub(super) fn group(&self, service: Service) -> Result<Group, ServicesError> {
        Group::new(self.folder.path().join(format!("{}.log", service.slug())), self.folder.hold()?)
    }
}

enum Runner {
    Programs(Programs, Option<Group>),
    Container(Container),
}

pub(super) struct Server {
    service: Service,
    way: Way,
    ports: Ports,
    // Dropped before the context, whose folder waits for everything that holds it.
    runner: Runner,
    context: Arc<Context>,
}

impl Server {
    pub(super) async fn start(service: Service, context: Arc<Context>) -> Result<Self, ServicesError> {
        let (way, runner) = choose(service, &context).await?;
        context.progress(&format!("Starting {service} ({way})"));
        let started = Instant::now();
        let mut server = Self { service, way, ports: context.record.ports, runner, context };
        for tries in 1.. {
            let Ports { postgres, amqp, management } = &mut server.ports;
            match service {
                Service::Postgres => [*postgres] = ports::free([*postgres])?,
                Service::RabbitMq => [*amqp, *management] = ports::free([*amqp, *management])?,
            }
            match server.run().await {
                Err(error) if tries < TRIES && lost_a_port(&error) => {}
                Err(error) => return Err(error),
                Ok(()) => break,
            }
        }
        server.context.progress(&format!("{service} is ready after {:.1} s", started.elapsed().as_secs_f32()));
        Ok(server)
    }

    pub(super) fn way(&self) -> Way {
        self.way
    }

    /// Only this service's ports mean anything.
    pub(super) fn ports(&self) -> Ports {
        self.ports
    }

    /// Starts it on the chosen ports. Its own log tells when it is ready, as a stranger might answer on a port.
    pub(super) async fn run(&mut self) -> Result<(), ServicesError> {
        let (ports, context) = (self.ports, &*self.context);
        match &mut self.runner {
            Runner::Programs(Programs::Postgres(bin), group) => {
                *group = Some(postgres::spawn(bin, ports.postgres, context).await?);
            }
            Runner::Programs(Programs::RabbitMq { server, erlang }, group) => {
                *group = Some(rabbitmq::spawn(server, erlang, ports, context)?);
            }
            Runner::Container(container) => container.spawn(ports, context).await?,
        }
        let is_ready = match self.service {
            Service::Postgres => postgres::is_ready,
            Service::RabbitMq => rabbitmq::is_ready,
        };
        let started = Instant::now();
        let (what, log) = loop {
            match self.look().await {
                (false, log) => break ("stopped while starting", log),
                (true, log) if is_ready(&log) => return Ok(()),
                (true, log) if started.elapsed() > START_LIMIT => break ("did not become ready", log),
                (true, _) => tokio::time::sleep(2 * guard::POLL).await,
            }
        };
        self.kill().await?;
        let mut problem = format!("{what}. Its log ends:{}", tail(&log.replace(&self.context.record.password, "***")));
        if PORT_TAKEN.iter().any(|sign| log.contains(sign)) {
            problem += "\nOne of its ports is already in use.";
        } else if self.context.folder.is_kept() {
            problem +=
                &format!("\nTo start afresh, without its data, remove {}.", self.context.folder.path().display());
        }
        Err(ServicesError::Failed { service: self.service, problem })
    }

    /// Whether it runs, and its log since the last start.
    async fn look(&mut self) -> (bool, String) {
        match &mut self.runner {
            Runner::Programs(_, Some(group)) => (group.exited().is_none(), group.log()),
            Runner::Programs(_, None) => (false, String::new()),
            Runner::Container(container) => (container.is_running().await, container.log().await),
        }
    }

    pub(super) async fn stop(&mut self) -> Result<(), ServicesError> {
        match &mut self.runner {
            Runner::Programs(_, group) => {
                if let Some(mut group) = group.take() {
                    // On SIGTERM, PostgreSQL would wait for its clients to leave.
                    group.signal(if self.service == Service::Postgres { Signal::INT } else { Signal::TERM });
                    group.wait(STOP_LIMIT).await;
                }
                Ok(())
            }
            Runner::Container(container) => container.stop().await,
        }
    }

    pub(super) async fn kill(&mut self) -> Result<(), ServicesError> {
        match &mut self.runner {
            Runner::Programs(_, group) => {
                if let Some(group) = group.take() {
                    let _ = tokio::task::spawn_blocking(|| drop(group)).await;
                }
                Ok(())
            }
            Runner::Container(container) => container.kill().await,
        }
    }
}

/// The first of the permitted ways that has the service.
async fn choose(service: Service, context: &Context) -> Result<(Way, Runner), ServicesError> {
    let last_time = match service {
        Service::Postgres => context.record.postgres,
        Service::RabbitMq => context.record.rabbitmq,
    };
    let programs = |programs| Runner::Programs(programs, None);
    let mut tried = String::new();
    for way in context.options.way.candidates(last_time) {
        let found = match way {
            Way::Auto | Way::Installed => installed::find(service, context.folder.path()).map(programs),
            Way::Conda => conda::find(service, context).await.map(programs),
            Way::Docker => Container::find(service, context).await.map(Runner::Container),
        };
        match found {
            Ok(runner) => return Ok((way, runner)),
            Err(lacking) => tried += &format!("  {way}: {lacking}\n"),
        }
    }
    if context.options.way != Way::Auto {
        tried += "  No other way was tried, because this one was requested.\n";
    }
    Err(ServicesError::NoWay { service, tried })
}

/// How PostgreSQL, Erlang, RabbitMQ and Docker say it.
const PORT_TAKEN: [&str; 4] = ["already in use", "eaddrinuse", "dist_port_already_used", "port is already allocated"];

fn lost_a_port(error: &ServicesError) -> bool {
    matches!(error, ServicesError::Failed { problem, .. } if PORT_TAKEN.iter().any(|sign| problem.contains(sign)))
}
