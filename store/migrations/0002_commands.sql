-- Commands: a record that is only inserted, a narrow queue for those that have not ended, and an outcome.

-- Gives records their numbers, and followers their positions. Positions 0 and 1 have meanings of their own.
create sequence ackwell.command_order start 2;
create sequence ackwell.command_epochs;

-- Where an application's transaction sends commands.
create table ackwell.command_queues (
    only_row boolean primary key default true check (only_row),
    commands text not null,
    heavy text not null
);

create table ackwell.command_types (
    -- ackwell.short_key(name)
    key bigint primary key,
    name text not null,
    -- False for a type that has only been sent or paused.
    registered boolean not null default false,
    heavy boolean not null default false,
    aggregate_pointer text,
    hold_after_failure boolean not null default false,
    paused boolean not null default false,
    -- When a worker last had a handler for it that could be reached.
    served_at timestamptz not null default '-infinity'
) with (fillfactor = 50);
create index command_types_paused on ackwell.command_types (key) where paused;

create table ackwell.commands (
    seq bigint primary key,
    -- ackwell.key(id)
    key uuid not null unique,
    received_at timestamptz not null default now(),
    -- ackwell.short_key(aggregate)
    aggregate_key bigint,
    heavy boolean not null,
    id text not null,
    type text not null,
    aggregate text,
    parent_id text,
    correlation_id text,
    queue text not null,
    properties bytea not null,
    body bytea not null
) with (autovacuum_vacuum_scale_factor = 0.05, vacuum_truncate = false);
create index commands_aggregate on ackwell.commands (aggregate_key) where aggregate_key is not null;

-- A lane is the ordinary commands of one aggregate. Only its head can be claimed, and the lease on the head covers
-- the lane. Whoever adds to a lane or removes from it holds the lane's advisory lock.
create table ackwell.command_queue (
    seq bigint primary key,
    lane bigint,
    -- 0 for a head, and for a command with no lane; 1 for a replay that keeps its place.
    position bigint not null,
    type_key bigint not null,
    -- Set only while the command can be claimed, now or at that time.
    available_at timestamptz,
    -- When it arrived, or fell due.
    queued_at timestamptz not null,
    -- A delayed command is in no lane yet. It joins this one at queued_at.
    joins_lane bigint,
    epoch bigint,
    lease_until timestamptz,
    started_at timestamptz,
    -- Since when every try has found its handler out of reach.
    unreachable_since timestamptz,
    worker uuid,
    size integer not null,
    attempts integer not null default 0,
    conflicts integer not null default 0,
    lapses integer not null default 0,
    crashes integer not null default 0,
    -- How many followers the holder may run under this lease.
    run_length integer not null default 0,
    permit_slot integer,
    -- 1 for heavy, plus 2 for a suspect.
    class smallint not null,
    -- False until a worker registers its type, and so tells its heavy flag and aggregate pointer.
    routed boolean not null,
    -- It may have been running when a worker died, so it gets a lease of its own.
    solo boolean not null default false,
    cancel_requested boolean not null default false,
    -- ready, delayed, retry, later, conflict, unreachable, outage; pooled, running; held.
    state text not null,
    -- The limit that it holds a permit of. Two commands of one worker may share a slot, to run one after the other.
    permit text,
    note text,
    progress text
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, autovacuum_vacuum_cost_delay = 0,
        vacuum_truncate = false);
create index command_queue_lanes on ackwell.command_queue (lane, position) where lane is not null;
create index command_queue_claims on ackwell.command_queue (type_key, class, available_at, seq)
    where available_at is not null;
create index command_queue_leases on ackwell.command_queue (worker) where worker is not null;
create index command_queue_permits on ackwell.command_queue (permit) where permit is not null;
create index command_queue_delayed on ackwell.command_queue (queued_at, seq) where joins_lane is not null;
create index command_queue_unrouted on ackwell.command_queue (seq, type_key) where not routed;

-- Lanes whose head ended in a transaction too isolated to see new followers. Workers look at them again.
create table ackwell.command_lanes_to_check (
    id bigint generated always as identity primary key,
    lane bigint not null
);

create table ackwell.command_outcomes (
    seq bigint primary key,
    finished_at timestamptz not null default now(),
    started_at timestamptz,
    worker uuid,
    attempts integer not null,
    conflicts integer not null,
    crashes integer not null,
    status text not null,
    host text,
    -- JSON
    result text,
    error text,
    -- A message with this token restarts the command.
    failure_token uuid
) with (autovacuum_vacuum_scale_factor = 0.05, vacuum_truncate = false);
create index command_outcomes_age on ackwell.command_outcomes (finished_at);
create index command_outcomes_unsuccessful on ackwell.command_outcomes (status, seq) where status <> 'Completed';
create index command_outcomes_token on ackwell.command_outcomes (failure_token) where failure_token is not null;

-- Runs that failed or were lost. The run that completed a command is in its outcome.
create table ackwell.command_runs (
    seq bigint not null,
    id bigint generated always as identity,
    started_at timestamptz,
    ended_at timestamptz not null default now(),
    worker uuid not null,
    host text,
    outcome text not null,
    error text,
    primary key (seq, id)
);
create index command_runs_crashes on ackwell.command_runs (worker) where outcome = 'Crashed';

-- The number of outcomes by status is the sum of these rows. Writers only add rows, so they never wait for each other,
-- and a sweep merges them.
create table ackwell.command_tally (
    status text not null,
    count bigint not null
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);

create function ackwell.tally_outcomes() returns trigger language plpgsql as $$
begin
    insert into ackwell.command_tally
    select status, case when tg_op = 'INSERT' then count(*) else -count(*) end from changed group by status;
    return null;
end $$;
create trigger tally_added after insert on ackwell.command_outcomes referencing new table as changed
    for each statement execute function ackwell.tally_outcomes();
create trigger tally_removed after delete on ackwell.command_outcomes referencing old table as changed
    for each statement execute function ackwell.tally_outcomes();
