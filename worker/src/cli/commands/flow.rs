//! A flow as a tree.

use std::collections::{HashMap, HashSet};

use super::state;
use crate::{
    cli::{
        exit::CliResult,
        output::{self, count},
        view::{Page, optional},
        when,
    },
    features::commands::{flows::Flow, views::CommandView},
};

const MAX_ATTENTION: usize = 20;

/// Deeper commands are indented no further, and have their depth as a number.
const MAX_INDENT: usize = 8;

pub(super) fn print(flow: &Flow) -> CliResult {
    let Flow { counts, total, commands, batches, sagas, .. } = flow;
    let by_id: HashMap<&String, &CommandView> = commands.iter().map(|command| (&command.id, command)).collect();
    let attention = flow.attention.iter().filter_map(|id| by_id.get(id)).take(MAX_ATTENTION);
    let began = commands.iter().map(|command| command.received_at).min().unwrap_or_default();
    let steps = in_tree_order(commands).into_iter().map(|(depth, command)| {
        let indent = if depth > MAX_INDENT { format!("{depth:>15} ") } else { "  ".repeat(depth) };
        let ran = command
            .finished_at
            .zip(command.started_at)
            .map(|(end, start)| when::length((end - start).as_seconds_f64()));
        let after = when::length((command.received_at - began).as_seconds_f64());
        [format!("{indent}{}", command.id), command.r#type.clone(), after, optional(&ran), state(command)]
    });
    let batches = batches.iter().map(|batch| {
        [
            batch.id.clone(),
            format!("{} of {}", batch.completed, batch.total),
            batch.failed.to_string(),
            batch.parent_id.clone(),
        ]
    });
    let sagas = sagas.iter().map(|saga| {
        let next =
            saga.timeouts.first().map(|timeout| format!("{} {}", timeout.name, when::relative(timeout.due_time)));
        let status = if saga.completed_at.is_some() { "Completed" } else { "Open" };
        [saga.id.to_string(), saga.r#type.clone(), saga.key.clone(), status.into(), optional(&next)]
    });
    let parts = [
        (counts.failed, "failed"),
        (counts.waiting - counts.scheduled, "waiting"),
        (counts.scheduled, "scheduled"),
        (counts.running, "running"),
        (counts.completed, "completed"),
        (counts.rejected, "rejected"),
        (counts.canceled, "canceled"),
    ];
    let parts =
        Vec::from_iter(parts.iter().filter(|(number, _)| *number > 0).map(|(number, word)| format!("{number} {word}")));
    Page::default()
        .fields([("Commands", format!("{total}{}: {}", if flow.complete { "" } else { " or more" }, parts.join(", ")))])
        .table(
            "Needs attention",
            ["ID", "TYPE", "STATE"],
            attention.map(|it| [it.id.clone(), it.r#type.clone(), state(it)]).collect(),
        )
        .table("Steps", ["ID", "TYPE", "SENT AFTER", "RAN", "STATE"], steps.collect())
        .table("Batches", ["ID", "COMPLETED", "FAILED", "STARTED BY"], batches.collect())
        .table("Sagas", ["ID", "TYPE", "KEY", "STATUS", "NEXT TIMEOUT"], sagas.collect())
        .print()?;
    if *total > commands.len() as i64 {
        output::say(format!("{} of {}; see more with --limit", commands.len(), count(*total, "command")));
    }
    Ok(())
}

/// Each command with its depth, followed by those that it sent.
fn in_tree_order(commands: &[CommandView]) -> Vec<(usize, &CommandView)> {
    let (mut seen, mut children) = (HashSet::new(), HashMap::<_, Vec<_>>::new());
    // Only a command that came earlier counts as a parent, so that no circle of them can hide its members.
    for command in commands {
        children.entry(command.parent_id.as_ref().filter(|id| seen.contains(id))).or_default().push(command);
        seen.insert(&command.id);
    }
    let mut below =
        |parent, depth| children.remove(&parent).into_iter().flatten().rev().map(move |child| (depth, child));
    let (mut stack, mut ordered) = (Vec::from_iter(below(None, 0)), Vec::new());
    while let Some((depth, command)) = stack.pop() {
        ordered.push((depth, command));
        stack.extend(below(Some(&command.id), depth + 1));
    }
    ordered
}
