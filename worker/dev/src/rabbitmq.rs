//! Running RabbitMQ's own programs.

use std::{ffi::OsString, path::Path};

use super::{
    Ports, Service, ServicesError, USER, folder,
    guard::{self, Group},
    ports,
    server::Context,
};

/// Schedulers that neither spin while idle nor bind to cores, as the machine is shared with the code under test.
pub(super) const SCHEDULER_FLAGS: &str = "+sbwt none +sbwtdcpu none +sbwtdio none +stbt u";

/// The node's name is part of its data, so it must not follow the host's.
pub(super) const NODE: &str = "rabbit@localhost";

/// For the node and for the helper nodes that it starts. Left alone, each would start an epmd that runs for ever.
const ERLANG_FLAGS: &str = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}";

pub(super) fn is_ready(log: &str) -> bool {
    log.contains("Server startup complete")
}

pub(super) fn spawn(server: &Path, erlang: &Path, ports: Ports, context: &Context) -> Result<Group, ServicesError> {
    let home = context.folder.path().join("rabbitmq");
    folder::create_private(&home)?;
    folder::write_private(&home.join("rabbitmq.config"), &settings(ports, &context.record.password))?;
    folder::write_private(&home.join("enabled_plugins"), "[rabbitmq_management].\n")?;
    let [epmd_port, distribution_port] = ports::free([0, 0])?.map(|port| port.to_string());

    let mut group = context.group(Service::RabbitMq)?;
    group.spawn(guard::isolated(erlang.join("epmd")).args(["-address", "127.0.0.1", "-port", &epmd_port]))?;

    let mut path = OsString::from(erlang);
    path.push(":/usr/bin:/bin:");
    path.push(std::env::var_os("PATH").unwrap_or_default());
    let mut command = guard::isolated(server);
    command.current_dir(&home).env("HOME", &home).env("PATH", path);
    // Naming every file, even those that don't exist, keeps it from reading /etc/rabbitmq.
    let files = [
        ("RABBITMQ_CONF_ENV_FILE", "rabbitmq-env.conf"),
        ("RABBITMQ_CONFIG_FILE", "rabbitmq.config"),
        ("RABBITMQ_CONFIG_FILES", "conf.d"),
        ("RABBITMQ_ADVANCED_CONFIG_FILE", "advanced.config"),
        ("RABBITMQ_ENABLED_PLUGINS_FILE", "enabled_plugins"),
        ("RABBITMQ_MNESIA_BASE", "data"),
        ("RABBITMQ_LOG_BASE", "log"),
    ];
    command.envs(files.map(|(variable, name)| (variable, home.join(name))));
    command.envs([
        ("RABBITMQ_NODENAME", NODE),
        ("RABBITMQ_DIST_PORT", &distribution_port),
        ("RABBITMQ_LOGS", "-"),
        ("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", SCHEDULER_FLAGS),
        // Makes the script become the server, rather than its parent, so that its exit is the server's.
        ("RUNNING_UNDER_SYSTEMD", "true"),
        ("ERL_EPMD_PORT", &epmd_port),
        ("ERL_EPMD_ADDRESS", "127.0.0.1"),
        ("ERL_AFLAGS", ERLANG_FLAGS),
        ("ERL_CRASH_DUMP_SECONDS", "0"),
    ]);
    group.spawn(&mut command)?;
    // Killed just after a quorum queue's declaration, it may never start that queue again.
    if context.folder.is_kept() {
        group.stop_if_orphaned()?;
    }
    Ok(group)
}

/// In Erlang's own format, which spares the start the translation of `rabbitmq.conf`.
fn settings(Ports { amqp, management, .. }: Ports, password: &str) -> String {
    format!(
        r#"[
  {{rabbit, [
    {{tcp_listeners, [{{"127.0.0.1", {amqp}}}]}},
    {{default_user, <<"{USER}">>}},
    {{default_pass, <<"{password}">>}},
    {{log, [{{categories, [{{connection, [{{level, error}}]}}]}}]}}
  ]}},
  {{rabbitmq_management, [{{tcp_config, [{{ip, "127.0.0.1"}}, {{port, {management}}}]}}]}}
].
"#
    )
}
