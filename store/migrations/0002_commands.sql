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

-- The last step of a handler's own transaction that completes one command. It does what the statements for a batch do,
-- in one round trip and under its own settings. With `next_seq`, that follower takes over the lease. `fenced` is null if
-- all is well, and else names the command that is no longer this lease's; then the caller rolls back.
create function ackwell.complete_alone(
    holder uuid, holder_host text, grace float8, idle_ms text, lock_class int, lock_bucket int, own_seq bigint,
    own_epoch bigint, own_lane bigint, new_conflicts int, ran_for float8, own_result text, next_seq bigint,
    out fenced bigint, out promoted_type bigint)
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set plan_cache_mode = force_generic_plan set lock_timeout = 0
as $$
declare
    gone ackwell.command_queue;
    unused text := set_config('idle_in_transaction_session_timeout', idle_ms, true)
                   || set_config('statement_timeout', '25s', true);
begin
    if own_lane is not null then
        perform pg_advisory_xact_lock(lock_class, lock_bucket);
    end if;
    delete from ackwell.command_queue where seq = own_seq and epoch = own_epoch and not cancel_requested
    returning * into gone;
    if not found then
        fenced := own_seq;
        return;
    end if;
    insert into ackwell.command_outcomes
        (seq, finished_at, started_at, worker, host, attempts, conflicts, crashes, status, result)
    values (own_seq, statement_timestamp(), statement_timestamp() - make_interval(secs => ran_for), holder, holder_host,
            gone.attempts + 1, gone.conflicts + new_conflicts, gone.crashes, 'Completed', own_result);
    if next_seq is not null then
        update ackwell.command_queue
        set position = 0, state = 'running', note = null, epoch = own_epoch, worker = holder, run_length = 1000,
            started_at = statement_timestamp(), lease_until = statement_timestamp() + make_interval(secs => grace)
        where seq = next_seq and epoch is null and not cancel_requested and state <> 'held';
        if not found then
            fenced := next_seq;
        end if;
    elsif own_lane is not null then
        update ackwell.command_queue set position = 0, available_at = now()
        where seq = (select seq from ackwell.command_queue where lane = own_lane order by position limit 1)
          and position > 0
        returning type_key into promoted_type;
        if current_setting('transaction_isolation') <> 'read committed' then
            insert into ackwell.command_lanes_to_check (lane) values (own_lane);
        end if;
    end if;
end $$;
