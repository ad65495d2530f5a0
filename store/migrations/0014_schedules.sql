-- Schedules: how far each has come, what the workers declare, and the last runs.

-- Whoever decides a tick, or steers the schedule, holds the lock on its row.
create table ackwell.schedules (
    name text primary key,
    -- Every tick up to this time has been sent, skipped or put in `waiting`.
    position timestamptz not null,
    -- Ticks that are still to be sent, oldest first.
    waiting timestamptz[] not null default '{}',
    skipped bigint not null default 0,
    paused boolean not null default false,
    -- The definition that `position` belongs to, and since when.
    digest uuid not null,
    cron text not null,
    timezone text not null,
    defined_at timestamptz not null default now(),
    -- Each worker that starts brings these two up to date: when a worker that declared it was last seen, and whether the
    -- fleet has run without it since then.
    declared_until timestamptz not null default now(),
    was_removed boolean not null default false
) with (fillfactor = 50);

-- Each worker's definition. That of the newest live worker holds. It includes the message, so that any worker can send it.
create table ackwell.schedule_declarations (
    name text not null references ackwell.schedules on delete cascade,
    worker uuid not null,
    declared_at timestamptz not null default now(),
    digest uuid not null,
    cron text not null,
    timezone text not null,
    catch_up text not null,
    overlap text not null,
    type text not null,
    exchange text not null,
    routing_key text not null,
    mandatory boolean not null,
    lane bigint,
    -- In seconds, for a message that waits in the outbox.
    delay double precision,
    properties bytea not null,
    body bytea not null,
    primary key (name, worker)
);
create index schedule_declarations_worker on ackwell.schedule_declarations (worker);

-- A schedule's last tick, and its last run by an operator's trigger.
create table ackwell.schedule_runs (
    name text not null references ackwell.schedules on delete cascade,
    is_triggered boolean not null,
    command_id text not null,
    scheduled_for timestamptz not null,
    sent_at timestamptz not null,
    -- `recorded` at once, through the `broker` to this fleet, or to a queue `elsewhere`.
    delivery text not null,
    primary key (name, is_triggered)
) with (fillfactor = 50);

-- When the worker stored its schedules, if only to say that it has none. Until then it says nothing about them.
alter table ackwell.workers add declared_at timestamptz;

-- Workers that have been taken off the list while the fleet had schedules. Their lifetimes tell a fleet that was down from
-- one that ran without a schedule. The next worker that starts reads and deletes them.
create table ackwell.departed_workers (
    id uuid primary key,
    declared_at timestamptz not null,
    seen_at timestamptz not null
);
