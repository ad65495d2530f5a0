//! Examines the settings together with the program's handlers.

use std::{collections::BTreeSet, path::Path};

use ackwell_messages::limit::HEAVY;

use super::findings::Findings;
use crate::{
    app::{self, Program},
    settings::Values,
};

/// Makes every check that a worker makes before it connects.
pub(super) fn examine(findings: &mut Findings, program: Program, settings: &Values) {
    let unmatched = unmatched_names(&program, settings);
    if findings.setting(app::wire(program, settings, false)).is_some() {
        findings.ok("settings", format!("valid, for the fleet `{}`", settings.fleet));
    }
    for summary in unmatched {
        findings.advice("settings.names", summary, "Check the spelling, unless another worker has that handler.");
    }
    missing_programs(findings, settings);
    if settings.auth.allow_anonymous {
        let summary = format!("anyone who can reach {} may read and replay messages", settings.http.listen);
        findings.advice("settings.auth", summary, "Replace `auth.allow_anonymous` with `auth.tokens` or `auth.oidc`.");
    }
}

/// A worker accepts these, as the workers of a fleet may have different handlers. More often they are typing mistakes.
fn unmatched_names(program: &Program, settings: &Values) -> Vec<String> {
    let remote = || settings.handlers.iter();
    let of_program = program.saga_roles.iter().map(|(_, role)| role);
    let roles = Vec::from_iter(of_program.chain(remote().filter_map(|handler| handler.saga.as_ref())));
    let sagas = BTreeSet::from_iter(roles.iter().map(|role| &role.saga_type))
        .into_iter()
        .filter(|saga| !roles.iter().any(|role| role.starts && role.saga_type == **saga))
        .map(|saga| format!("no handler of this worker starts the saga `{saga}`"));

    let of_program = program.handler_specs.iter().map(|spec| spec.command_type.as_str());
    let handled = BTreeSet::from_iter(of_program.chain(remote().map(|handler| handler.command_type.as_str())));
    let schedules = settings.declared_schedules(program.schedules.clone()).unwrap_or_default();
    let schedules = schedules.iter().filter_map(|schedule| {
        let (name, command_type) = (schedule.name(), schedule.command_type().filter(|sent| !handled.contains(sent))?);
        Some(format!("the schedule `{name}` sends `{command_type}`, for which this worker has no handler"))
    });

    let limits = settings.declared_limits(program.limits.clone(), program.handler_specs.iter()).unwrap_or_default();
    let limits = limits
        .iter()
        .filter(|limit| limit.name != HEAVY && limit.types.is_empty())
        .filter(|limit| !remote().any(|handler| handler.limits.contains(&limit.name)))
        .map(|limit| format!("no handler of this worker uses the limit `{}`", limit.name));

    sagas.chain(schedules).chain(limits).collect()
}

/// Advice only, as the workers may run on another machine than this one.
fn missing_programs(findings: &mut Findings, settings: &Values) {
    for handler in &settings.handlers {
        let Some(program) = handler.exec.iter().flatten().next() else { continue };
        let path = handler.env.get("PATH").map(|path| path.expose().into()).or_else(|| std::env::var_os("PATH"));
        let is_there = match program.contains('/') {
            true => Path::new(program).is_file(),
            false => path.iter().flat_map(std::env::split_paths).any(|folder| folder.join(program).is_file()),
        };
        if !is_there {
            let summary = format!("the program `{program}`, which handles {}, is not here", handler.command_type);
            findings.advice("settings.handlers", summary, "Install it where the workers run, or correct `exec`.");
        }
    }
}
