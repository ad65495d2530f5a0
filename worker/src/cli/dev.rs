//! `dev`: private services and a worker, from one command.

use std::{
    fmt::Write,
    io::stdout,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::Path,
    time::Duration,
};

use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    dev_folder::{self, Addresses, Folder},
    exit::{CliResult, Exit, Stop},
    logging,
    output::{self, BOLD, CYAN, DIM, GREEN, paint, quoted},
    serve::stop_signal,
    target::{Target, url_of},
};
use crate::{
    Running, Settings, Worker,
    dev::{
        Services, ServicesError, Way,
        demo::{self, Shop},
    },
    settings::{Log, LogFormat, Values},
};

pub(super) const EXAMPLES: &str = "\
While `dev` runs, other commands in this folder connect to it automatically. It reads settings and handlers from
ackwell.toml and the environment, but never `database_url` or `amqp_url`.

Examples:
  ackwell dev --demo
  ackwell dev --reset --services docker";

/// The demo's commands fail on purpose, and would scroll the tips off the screen.
const DEMO_LOG: &str = "info,ackwell=warn,ackwell::dev=info,ackwell::features::batches=error,\
                        ackwell_engine::ingest::record=error,ackwell_engine::execute=error,\
                        ackwell_engine::commit=error,ackwell_engine::schedule=error";

#[derive(clap::Args)]
pub(super) struct Args {
    /// Add a sample shop, with live commands, sagas, batches and failures
    #[arg(long)]
    demo: bool,
    /// Delete the data of earlier runs first
    #[arg(long)]
    reset: bool,
    /// Where RabbitMQ and PostgreSQL come from: auto, installed, conda or docker
    #[arg(long, env = "ACKWELL_SERVICES", value_name = "WAY", default_value = "auto")]
    services: Way,
}

impl From<ServicesError> for Stop {
    fn from(error: ServicesError) -> Self {
        let text = error.to_string();
        let mut lines = text.lines();
        let first = Exit::Failed.because(lines.next().unwrap_or_default());
        lines.fold(first, Stop::note)
    }
}

pub(super) async fn run(worker: Worker, target: &Target, args: Args) -> CliResult {
    let stop = stop_signal()?;
    let no_servers = [("database_url", String::new()), ("amqp_url", String::new())];
    let Settings(settings) = Settings::load_with(target.config.as_deref(), &no_servers)?;
    let format = if settings.log.format == LogFormat::Json { LogFormat::Json } else { LogFormat::Text };
    logging::init(&Log { format, ..settings.log.clone() }, if args.demo { DEMO_LOG } else { "info" })?;

    let mut folder = Folder::take(&target.data_dir)?;
    if args.reset {
        Services::remove_data(&folder.services()).await?;
        let _ = std::fs::remove_file(folder.demo());
        output::say("Deleted the data of earlier runs");
    }
    let services = Services::builder().way(args.services).data_dir(folder.services());
    let Some(services) = stop.run_until_cancelled(services.on_progress(|line| output::say(line)).start()).await else {
        return Ok(());
    };
    let services = services?;
    let settings = Values {
        database_url: services.database_url().into(),
        amqp_url: vec![services.amqp_url().into()],
        amqp_ca_file: None,
        ..settings
    };
    let worker = if args.demo { demo::add_handlers(worker) } else { worker };
    let ended = Session { target, args, services: &services, stop }.run(worker, settings, &mut folder).await;
    services.shutdown().await;
    ended.inspect(|()| output::say(format!("Stopped. The data stays in {}.", target.data_dir.display())))
}

struct Session<'a> {
    target: &'a Target,
    args: Args,
    services: &'a Services,
    stop: CancellationToken,
}

impl Session<'_> {
    async fn run(self, worker: Worker, mut settings: Values, folder: &mut Folder) -> CliResult {
        // Settings for a container name every interface, and may leave the tokens to its environment.
        if !settings.auth.is_on()
            && !settings.auth.allow_anonymous
            && !settings.http.listen.ip().to_canonical().is_loopback()
        {
            settings.http.listen.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        settings.http.listen = free_address(settings.http.listen);
        let running = worker.start(Settings(settings.clone())).await?;
        let mut shop = None;
        if self.stop.run_until_cancelled(running.ready()).await == Some(true) {
            folder.publish(&self.addresses(&running, &settings))?;
            if self.args.demo {
                let (opening, open) = (Shop::open(folder.demo(), &settings), CancellationToken::new());
                let opening = opening.map_err(|problem| Exit::Failed.because(problem))?;
                shop = Some(AbortOnDropHandle::new(tokio::spawn(opening.run(open.clone()))));
                let _ = self.stop.run_until_cancelled(timeout(Duration::from_secs(20), open.cancelled())).await;
            }
            output::print(self.welcome(&url_of(running.address()), &settings))?;
        }
        let signal = async {
            self.stop.cancelled().await;
            output::say("Stopping; Ctrl-C again stops immediately");
            drop(shop);
        };
        running.run_until(signal).await.map_err(|error| {
            Stop::from(error).note("If data from an earlier run is the cause, start afresh with --reset.")
        })
    }

    fn addresses(&self, running: &Running, settings: &Values) -> Addresses {
        let names = [
            ("fleet", &settings.fleet),
            ("queues.commands", &settings.queues.commands),
            ("queues.heavy", &settings.queues.heavy),
            ("queues.reports", &settings.queues.reports),
            ("queues.error", &settings.queues.error),
            ("events.exchange", &settings.events.exchange),
        ];
        Addresses {
            url: url_of(running.address()),
            token: settings.auth.tokens.iter().max_by_key(|token| token.role).map(|best| best.token.expose().into()),
            database_url: self.services.database_url(),
            amqp_url: self.services.amqp_url(),
            names: names.map(|(key, name)| (key.to_owned(), name.clone())).into(),
        }
    }

    fn welcome(&self, url: &str, settings: &Values) -> String {
        let out = &stdout();
        let mut text = format!("\n{}\n\n", paint(out, GREEN, "Ackwell is ready."));
        for (label, style, address) in [
            ("Console", BOLD, url.to_owned()),
            ("PostgreSQL", DIM, self.services.database_url()),
            ("RabbitMQ", DIM, self.services.amqp_url()),
            ("Management", DIM, self.services.management_url()),
        ] {
            let _ = writeln!(text, "  {label:11} {}", paint(out, style, &address));
        }
        let (intro, tips) = if self.args.demo { demo_tips() } else { plain_tips(settings) };
        let _ = writeln!(text, "\n{intro}");
        let (program, options) = (output::program(), self.options());
        for (number, (what, commands)) in (1..).zip(tips) {
            let _ = writeln!(text, "\n  {}", paint(out, BOLD, &format!("{number}. {what}")));
            for command in commands {
                let _ = writeln!(text, "     {}", paint(out, CYAN, &format!("{program} {command}{options}")));
            }
        }
        text + &format!("\n{}\n\n", paint(out, DIM, "Ctrl-C stops everything, and keeps the data."))
    }

    /// What a command in another terminal needs, to reach this run and no other fleet.
    fn options(&self) -> String {
        let (target, mut options) = (self.target, String::new());
        if target.data_dir != Path::new(dev_folder::DEFAULT) {
            options += &format!(" --data-dir {}", quoted(&target.data_dir.to_string_lossy()));
        }
        if let Some(config) = &target.config {
            options += &format!(" --config {}", quoted(&config.to_string_lossy()));
        }
        if target.names_servers() || std::env::var_os("ACKWELL_URL").is_some() {
            options += " --dev";
        }
        options
    }
}

type Tips = (&'static str, Vec<(&'static str, Vec<String>)>);

fn demo_tips() -> Tips {
    let tips = vec![
        ("Send a command, and get its result", vec![format!(r#"send {} '{{"name":"Ada"}}' --wait"#, demo::GREET)]),
        (
            "Bring a saga's timeout forward by two weeks, and see it fire here",
            vec![
                format!("timeouts reschedule --search {} --to +10s --yes", demo::TRIAL_KEY),
                format!("sagas show {} {}", demo::TRIAL, demo::TRIAL_KEY),
            ],
        ),
        (
            "See why some orders failed, then replay them",
            vec!["errors groups".into(), "errors replay --all --yes".into()],
        ),
        ("See a noisy tenant wait, while the others pass it", vec![format!("limits show {}", demo::TENANT_LIMIT)]),
    ];
    ("A sample shop is taking orders. Watch it in the console, or try this in\nanother terminal, in this folder:", tips)
}

fn plain_tips(settings: &Values) -> Tips {
    let first = settings.handlers.first();
    let command_type = first.map_or("TYPE".into(), |handler| quoted(&handler.command_type));
    let reads_body = first.is_some_and(|one| one.aggregate.is_some() || one.tenant.is_some() || one.saga.is_some());
    let body = if reads_body { "BODY" } else { "'{}'" };
    let tips = vec![
        ("Send a command", vec![format!("send {command_type} {body} --wait")]),
        ("See what became of it", vec!["commands list".into()]),
    ];
    ("In another terminal, in this folder:", tips)
}

/// The address if it is free, else a port near it, so that it is the same from run to run, else any.
fn free_address(wanted: SocketAddr) -> SocketAddr {
    let with_port = |port| SocketAddr::new(wanted.ip(), port);
    let mut nearby = (wanted.port()..=wanted.port().saturating_add(20)).map(with_port);
    let free = nearby.find(|address| TcpListener::bind(address).is_ok()).unwrap_or(with_port(0));
    if free != wanted {
        output::say(format!("Port {} is in use, so the worker listens on another", wanted.port()));
    }
    free
}
