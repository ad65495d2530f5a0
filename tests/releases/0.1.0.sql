-- A database of Ackwell 0.1.0, made by tests/tests/it/release. Do not edit it.
begin;
create schema ackwell;
create table ackwell.migrations (
    version bigint primary key, description text not null, installed_on timestamptz not null default now(),
    success boolean not null, checksum bytea not null, execution_time bigint not null
);

-- Migration 0001_fleet.sql
-- The fleet, its workers, the outbox, and the two logs.

-- Text of any length is indexed by these. They match `text::key` and `text::short_key` in ackwell-messages.
create function ackwell.key(value text) returns uuid language sql immutable strict parallel safe
as $$ select encode(substring(sha256(convert_to(value, 'UTF8')) for 16), 'hex')::uuid $$;

create function ackwell.short_key(value text) returns bigint language sql immutable strict parallel safe
as $$ select ('x' || encode(substring(sha256(convert_to(value, 'UTF8')) for 8), 'hex'))::bit(64)::bigint
             & 9223372036854775807 $$;

create table ackwell.fleet (
    only_row boolean primary key default true check (only_row),
    -- Null until the first worker or `ackwell migrate` names it.
    name text,
    -- A program whose newest migration is below this cannot run on the schema.
    oldest_version bigint not null
);
insert into ackwell.fleet (oldest_version) values (1);

-- The queues that this fleet created, and so may consume without being told to.
create table ackwell.owned_queues (
    virtual_host text not null,
    name text not null,
    primary key (virtual_host, name)
);

-- One row for each running process. A restart gets a new id.
create table ackwell.workers (
    id uuid primary key,
    host text not null,
    pid bigint not null,
    version text not null,
    handlers text[] not null,
    started_at timestamptz not null,
    seen_at timestamptz not null,
    alive_until timestamptz not null,
    -- Handlers that it has, but cannot reach.
    unreachable text[] not null
) with (fillfactor = 50);

-- Leases on what one worker does at a time.
create table ackwell.duties (
    name text primary key,
    worker uuid not null,
    held_until timestamptz not null
) with (fillfactor = 50);

create table ackwell.outbox (
    id bigint generated always as identity primary key,
    -- '-infinity' for a message that may go at once, so that those sort by id.
    available_at timestamptz not null default '-infinity',
    -- Messages with the same lane leave in the order of their ids.
    lane bigint,
    refusals integer not null default 0,
    purpose text not null check (purpose in ('message', 'request', 'replay', 'failure')),
    reference uuid,
    exchange text not null,
    routing_key text not null,
    mandatory boolean not null,
    properties bytea not null,
    body bytea not null
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, autovacuum_vacuum_cost_delay = 0,
        vacuum_truncate = false);
create index outbox_next on ackwell.outbox (available_at, id);
create index outbox_refused on ackwell.outbox (lane, id) where refusals > 0;
create index outbox_reference on ackwell.outbox (reference) where reference is not null;

create table ackwell.audit (
    id bigint generated always as identity primary key,
    at timestamptz not null default now(),
    actor text not null,
    action text not null,
    target text not null,
    outcome text not null,
    detail text
);
create index audit_at on ackwell.audit (at, id);
create index audit_target on ackwell.audit (ackwell.short_key(target));
create index audit_anonymous_denials on ackwell.audit (id) where outcome = 'Denied' and actor = 'anonymous';

create table ackwell.event_log (
    id bigint generated always as identity primary key,
    at timestamptz not null default now(),
    event_type text not null,
    category text not null,
    severity text not null,
    description text not null,
    related_to text
);
create index event_log_at on ackwell.event_log (at, id);
-- End of the migration

-- Migration 0002_commands.sql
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
-- End of the migration

-- Migration 0003_timeouts.sql
-- Saga timeouts and operations.

-- A report writes one row. `record` holds the whole timeout, history and small payloads included; the other columns
-- repeat what statements select by.
create table ackwell.timeouts (
    -- ackwell.key of the timeout's id.
    key uuid primary key,
    saga_id uuid not null,
    -- Stands for the endpoint, the saga type and the timeout type together.
    group_key bigint not null,
    version bigint not null,
    -- 'infinity' until a report has one.
    due_time timestamptz not null,
    last_changed_at timestamptz not null,
    -- The newest history entry, where that is newer than the last change, as a rejection is.
    later_entry_at timestamptz,
    -- When the last report arrived, unless the timeout is pending.
    idle_since timestamptz,
    correlation_key uuid,
    -- ackwell.key of '{TimeoutId}-{TriggerId}', while the timeout is pending.
    trigger_key uuid,
    -- The trigger whose failure has been announced.
    announced_trigger uuid,
    -- 0 unknown, 1 pending, 2 pending and found late by the sweep, 3 triggered, 4 canceled.
    stage smallint not null,
    entries smallint not null,
    endpoint_name text not null,
    saga_type text not null,
    timeout_type text not null,
    -- In lower case by Unicode's rules, which the database's locale may not know.
    correlation_lower text,
    -- Hashes of its pieces, in ascending order, by which a search finds words within it.
    correlation_grams smallint[] not null,
    record bytea not null
);
create index timeouts_saga on ackwell.timeouts (saga_id);
-- A lane is the timeouts of one group at one stage. Every sort and filter by name merges lanes, so that these two
-- indexes serve all five sorts.
create index timeouts_due on ackwell.timeouts (group_key, stage, due_time, key);
create index timeouts_changed on ackwell.timeouts (group_key, stage, last_changed_at, key);
create index timeouts_correlation on ackwell.timeouts (correlation_key) where correlation_key is not null;
create index timeouts_grams on ackwell.timeouts using gin (correlation_grams) where correlation_grams <> '{}';
create index timeouts_trigger on ackwell.timeouts (trigger_key) where trigger_key is not null;
create index timeouts_idle on ackwell.timeouts (idle_since) where idle_since is not null;
create index timeouts_later_entry on ackwell.timeouts (later_entry_at, key) where later_entry_at is not null;

-- Payloads that would make the record large, and so each later report slow.
create table ackwell.timeout_payloads (
    key uuid not null,
    version bigint not null,
    rescheduled boolean not null,
    content_type text,
    body bytea not null,
    primary key (key, version, rescheduled)
);

create table ackwell.completed_sagas (
    saga_id uuid primary key,
    marked_at timestamptz not null default now()
);
create index completed_sagas_age on ackwell.completed_sagas (marked_at);

-- The size of each lane is the sum over its slots. Transactions that run at the same time use different slots, so
-- that none waits for another here.
create table ackwell.timeout_tallies (
    group_key bigint not null,
    stage smallint not null,
    slot integer not null,
    timeouts bigint not null,
    entries bigint not null,
    endpoint_name text not null,
    saga_type text not null,
    timeout_type text not null,
    primary key (group_key, stage, slot)
) with (fillfactor = 50);

create function ackwell.tally_timeouts() returns trigger language plpgsql as $$
declare
    changes ackwell.timeout_tallies[] := '{}';
    free_slot integer := 0;
begin
    if tg_op <> 'DELETE' then
        changes := array(
            select row(group_key, stage, 0, count(*), sum(entries),
                       min(endpoint_name), min(saga_type), min(timeout_type))::ackwell.timeout_tallies
            from new_rows group by group_key, stage);
    end if;
    if tg_op <> 'INSERT' then
        changes := changes || array(
            select row(group_key, stage, 0, -count(*), -sum(entries),
                       min(endpoint_name), min(saga_type), min(timeout_type))::ackwell.timeout_tallies
            from old_rows group by group_key, stage);
    end if;
    if cardinality(changes) = 0 then
        return null;
    end if;
    -- The lock class is that of sagas, whose own keys are never negative.
    while not pg_try_advisory_xact_lock(x'41CB0006'::integer, -1 - free_slot) loop
        free_slot := free_slot + 1;
    end loop;
    insert into ackwell.timeout_tallies as tally
    select group_key, stage, free_slot, sum(timeouts), sum(entries),
           min(endpoint_name), min(saga_type), min(timeout_type)
    from unnest(changes) group by group_key, stage
    on conflict (group_key, stage, slot) do update
    set timeouts = tally.timeouts + excluded.timeouts, entries = tally.entries + excluded.entries;
    return null;
end $$;

create trigger tally_inserts after insert on ackwell.timeouts referencing new table as new_rows
    for each statement execute function ackwell.tally_timeouts();
create trigger tally_updates after update on ackwell.timeouts referencing old table as old_rows new table as new_rows
    for each statement execute function ackwell.tally_timeouts();
create trigger tally_deletes after delete on ackwell.timeouts referencing old table as old_rows
    for each statement execute function ackwell.tally_timeouts();

-- An operator's request. It outlives its timeout.
create table ackwell.operations (
    id uuid primary key,
    timeout_key uuid not null,
    timeout_id text not null,
    change text not null check (change in ('Reschedule', 'Trigger', 'Cancel')),
    expected_version bigint not null,
    requested_due_time timestamptz,
    requested_by text not null,
    requested_at timestamptz not null default now(),
    outcome text not null default 'Pending'
        check (outcome in ('Pending', 'Applied', 'Rejected', 'Superseded', 'Undeliverable', 'Expired')),
    reason text,
    -- The item of a bulk job that it is for.
    job_id uuid,
    job_position bigint,
    ended_at timestamptz
);
create unique index operations_pending on ackwell.operations (timeout_key) where outcome = 'Pending';
create index operations_waiting on ackwell.operations (requested_at) where outcome = 'Pending';
create index operations_ended on ackwell.operations (ended_at) where ended_at is not null;
-- End of the migration

-- Migration 0004_failures.sql
-- Failures, their attempts and replays, and the jobs that act on many things at a pace.

-- Each combination of group titles that occurs. Groups are listed and counted through these.
create table ackwell.failure_classes (
    id uuid primary key,
    group_ids uuid[] not null,
    stack text not null,
    cause text not null,
    type text,
    queue text,
    instance text,
    endpoint text
);

create table ackwell.failure_group_comments (
    group_id uuid primary key,
    comment text not null
);

-- What lists filter and sort by, taken from the latest attempt. The message itself is in `failure_attempts`.
create table ackwell.failures (
    id uuid primary key,
    class_id uuid not null,
    -- The `short_key` of the whole message id.
    message_key bigint not null,
    -- The key of the latest attempt.
    attempt_key bigint not null,
    -- The time of failure, if the message does not say when it was sent.
    sent_at timestamptz not null,
    failed_at timestamptz not null,
    received_at timestamptz not null,
    modified_at timestamptz not null,
    acknowledged_at timestamptz,
    attempts integer not null,
    -- About how many bytes the latest attempt has.
    size integer not null,
    -- The `key` of the header NServiceBus.SagaTimeoutId.
    trigger_key uuid,
    -- The header ackwell-failure, if it is one of the fleet's own commands.
    token uuid,
    edit_of uuid,
    -- The message id of the edit that took its place.
    edited_as uuid,
    -- The replay that would reopen it by being undeliverable.
    replay_id uuid,
    status text collate "C" not null check (status in ('unresolved', 'retryIssued', 'resolved', 'archived')),
    -- The starts of the message id and of the error's text.
    message_id text not null,
    summary text not null,
    -- Why the last replay could not be delivered.
    problem text
) with (autovacuum_vacuum_scale_factor = 0.05, autovacuum_analyze_scale_factor = 0.05);
create index failures_sent on ackwell.failures (status, sent_at, id);
create index failures_failed on ackwell.failures (status, failed_at, id);
create index failures_modified on ackwell.failures (status, modified_at, id);
create index failures_class on ackwell.failures (class_id, status, failed_at);
create index failures_message on ackwell.failures (message_key);
create index failures_trigger on ackwell.failures (trigger_key)
    where trigger_key is not null and status in ('unresolved', 'retryIssued');

-- Written once, and never updated.
create table ackwell.failure_attempts (
    failure_id uuid not null,
    key bigint not null,
    failed_at timestamptz not null,
    received_at timestamptz not null,
    -- The error or dead-letter queue that it was taken from.
    source text not null,
    properties bytea not null,
    body bytea not null,
    primary key (failure_id, key)
);

-- A stack trace puts nearly every row over the size at which PostgreSQL compresses values and moves them out of line.
-- Keep them in line, and compress them only if lz4 is there to do it cheaply.
alter table ackwell.failure_attempts
    alter source set storage main, alter properties set storage main, alter body set storage main;
do $$ begin
    alter table ackwell.failure_attempts alter properties set compression lz4, alter body set compression lz4;
exception when feature_not_supported then
    alter table ackwell.failure_attempts set (toast_tuple_target = 8160);
end $$;

-- Acknowledgements that came before their failure.
create table ackwell.early_acknowledgements (
    failure_id uuid primary key,
    succeeded_at timestamptz not null,
    received_at timestamptz not null default now()
);
create index early_acknowledgements_received on ackwell.early_acknowledgements (received_at);

create table ackwell.replays (
    id uuid primary key,
    failure_id uuid not null,
    requested_at timestamptz not null,
    settled_at timestamptz,
    job_id uuid,
    job_position bigint,
    -- How many attempts had failed before it.
    after_attempts integer not null,
    edited boolean not null,
    outcome text not null check (outcome in ('Pending', 'Sent', 'Succeeded', 'FailedAgain', 'Undeliverable')),
    actor text not null,
    exchange text not null,
    routing_key text not null,
    reason text
);
create index replays_failure on ackwell.replays (failure_id);

-- Counts by class and status. Writers only append changes, so they never wait for each other; a sweep adds those up.
create table ackwell.failure_counts (
    class_id uuid not null,
    status text collate "C" not null,
    count bigint not null,
    primary key (class_id, status)
) with (fillfactor = 50);

create table ackwell.failure_count_changes (like ackwell.failure_counts)
    with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000, autovacuum_vacuum_cost_delay = 0);

create view ackwell.failure_totals as
select class_id, status, sum(count)::bigint as count
from (select * from ackwell.failure_counts union all select * from ackwell.failure_count_changes) parts
group by class_id, status having sum(count) > 0;

create function ackwell.count_failures() returns trigger language plpgsql as $$
begin
    if tg_op <> 'INSERT' then
        insert into ackwell.failure_count_changes select class_id, status, -count(*) from old_rows group by 1, 2;
    end if;
    if tg_op <> 'DELETE' then
        insert into ackwell.failure_count_changes select class_id, status, count(*) from new_rows group by 1, 2;
    end if;
    return null;
end $$;

create trigger count_inserts after insert on ackwell.failures
    referencing new table as new_rows execute function ackwell.count_failures();
create trigger count_updates after update on ackwell.failures
    referencing old table as old_rows new table as new_rows execute function ackwell.count_failures();
create trigger count_deletes after delete on ackwell.failures
    referencing old table as old_rows execute function ackwell.count_failures();

create table ackwell.jobs (
    id uuid primary key,
    kind text not null,
    description text not null,
    -- What the kind needs to know, in its own form.
    parameters jsonb not null,
    -- The group that it acts on, if it is one.
    scope uuid,
    actor text not null,
    status text not null check (status in ('Running', 'Paused', 'Stopped', 'Completed')),
    reason text,
    total bigint not null,
    -- The items up to this position have had their turn.
    handled bigint not null default 0,
    -- Items a second; null for no limit.
    rate float8,
    pause_after bigint,
    -- Raised by each resume, so that failures from before it do not pause the job again.
    round integer not null default 0,
    -- The references of its messages that may still be in the outbox.
    unsent uuid[] not null default '{}',
    next_at timestamptz not null default now(),
    created_at timestamptz not null default now(),
    finished_at timestamptz
) with (fillfactor = 50);
alter table ackwell.jobs alter unsent set storage external;
create index jobs_open on ackwell.jobs (created_at) where finished_at is null;
create index jobs_finished on ackwell.jobs (finished_at) where finished_at is not null;

-- A job's fixed set. Positions run from 1 without gaps.
create table ackwell.job_items (
    job_id uuid not null,
    position bigint not null,
    -- The target's version when the job was made.
    version bigint not null,
    round integer not null default 0,
    target text not null,
    outcome text not null default 'Waiting',
    detail text,
    primary key (job_id, position)
) with (fillfactor = 45);

-- Changes to a job's counts. They are appended, so that recording an outcome never waits for the job's row.
create table ackwell.job_tallies (
    job_id uuid not null,
    round integer not null,
    outcome text not null,
    count bigint not null
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000);
create index job_tallies_job on ackwell.job_tallies (job_id);
-- End of the migration

-- Migration 0005_streams.sql
-- Event streams and read models.

-- Every append and every check of a revision locks the stream's row. A row at revision -1 is only there to be locked.
create table ackwell.streams (
    key uuid primary key,
    id text not null,
    kind text not null generated always as (left(id, greatest(strpos(id, '-') - 1, 0))) stored,
    revision bigint not null default -1,
    -- A rebuild raises it, which voids every state that was folded before, stored or in a handler's hands.
    generation integer not null default 0
) with (fillfactor = 70);
create index streams_of_kind on ackwell.streams (kind, key);

-- `json` keeps every digit and every escape, where `jsonb` refuses some.
create table ackwell.events (
    stream uuid not null,
    revision bigint not null,
    recorded_at timestamptz not null default now(),
    -- Bounds a page without reading its data.
    size integer not null generated always as (octet_length(data::text) + octet_length(metadata::text)) stored,
    id text not null,
    type text not null,
    command_id text,
    data json not null,
    metadata json not null,
    primary key (stream, revision)
);

-- Each stream's events, folded up to a revision: its read model, or a snapshot if its kind has none.
create table ackwell.stream_states (
    key uuid primary key,
    revision bigint not null,
    -- Events up to this revision are in the outbox, or were not meant to be.
    published bigint not null,
    generation integer not null,
    -- Of the code that folded it.
    version bigint not null,
    is_read_model boolean not null,
    -- Whoever folded it knew of later events.
    is_partial boolean not null,
    id text not null,
    kind text not null generated always as (left(id, greatest(strpos(id, '-') - 1, 0))) stored,
    state json not null
) with (fillfactor = 70);
create index stream_states_version on ackwell.stream_states (kind, version);

create view ackwell.read_models as
select id, kind, revision, state from ackwell.stream_states where is_read_model;

-- The streams that the projector has to look at. A row commits with the events that call for it, so there is no
-- position that a late commit could fall behind.
create table ackwell.stream_backlog (
    key uuid primary key,
    kind text not null,
    -- New with every append, so that the projector removes only what it has seen.
    stamp bigint generated by default as identity,
    since timestamptz not null default clock_timestamp(),
    -- Why the projection has stopped.
    error text
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000, vacuum_truncate = false);
create index stream_backlog_next on ackwell.stream_backlog (kind, (error is not null), key);

-- Locks streams in one order, and returns them. One that another transaction keeps locked has no revision, so that it
-- holds up only the commands that need it.
create function ackwell.lock_streams(keys uuid[], ids text[], patience_ms integer)
returns table (stream uuid, reached bigint, current_generation integer) language plpgsql set lock_timeout = 0 as $$
declare
    one record;
    locked ackwell.streams[];
begin
    perform set_config('lock_timeout', patience_ms::text, true);
    begin
        with taken as (
            insert into ackwell.streams as s (key, id) select * from unnest(keys, ids) order by 1
            on conflict (key) do update set revision = s.revision returning s)
        select array_agg(s) into locked from taken;
        return query select l.key, l.revision, l.generation from unnest(locked) l;
        return;
    exception when lock_not_available then
        perform set_config('lock_timeout', '5', true);
    end;
    for one in select * from unnest(keys, ids) as wanted (key, id) order by 1 loop
        stream := one.key;
        begin
            insert into ackwell.streams as s (key, id) values (one.key, one.id)
            on conflict (key) do update set revision = s.revision
            returning s.revision, s.generation into reached, current_generation;
        exception when lock_not_available then
            reached := null;
            current_generation := null;
        end;
        return next;
    end loop;
end $$;

-- For other services. It appends in the caller's transaction, and returns the stream's new revision.
create function ackwell.append(stream text, expected_revision bigint, events jsonb) returns bigint
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    head ackwell.streams;
    problem text;
begin
    if stream is null or octet_length(stream) not between 1 and 1024 then
        problem := 'a stream''s id must have from 1 to 1024 bytes';
    elsif expected_revision < -1 then
        problem := 'expected_revision must be a revision, -1 for a new stream, or null for any';
    elsif jsonb_typeof(events) is distinct from 'array' then
        problem := 'events must be an array, such as [{"type": "Debited", "data": {}}]';
    else
        select format('event %s: %s', place - 1, fault) into problem
        from jsonb_array_elements(events) with ordinality as given (event, place), lateral (select case
            when jsonb_typeof(event) <> 'object' then 'it must be an object'
            when event - array['id', 'type', 'data', 'metadata'] <> '{}'
                then 'it may only have type, data, metadata and id'
            when jsonb_typeof(event -> 'type') is distinct from 'string'
                or octet_length(event ->> 'type') not between 1 and 255 then 'type must be text of 1 to 255 bytes'
            when jsonb_typeof(event -> 'id') not in ('string', 'null')
                or octet_length(event ->> 'id') not between 1 and 255 then 'id must be text of 1 to 255 bytes'
            when octet_length((event -> 'data')::text) > 1048576 then 'data may have at most 1048576 bytes'
            when jsonb_typeof(event -> 'metadata') not in ('object', 'null')
                or octet_length(event ->> 'metadata') > 16384 then 'metadata must be an object of at most 16384 bytes'
            end) as checked (fault)
        where fault is not null order by place limit 1;
    end if;
    if problem is not null then
        raise invalid_parameter_value using message = problem;
    end if;

    insert into ackwell.streams as s (key, id, revision)
    values (ackwell.key(stream), stream, jsonb_array_length(events) - 1)
    on conflict (key) do update set revision = s.revision + jsonb_array_length(events) returning * into head;
    head.revision := head.revision - jsonb_array_length(events);
    if head.revision <> expected_revision then
        raise serialization_failure using detail = jsonb_build_object('actual_revision', head.revision)::text,
            message = format('revision conflict: `%s` is at revision %s, and %s was expected',
                             stream, head.revision, expected_revision);
    end if;

    insert into ackwell.events (stream, revision, id, type, data, metadata)
    select head.key, head.revision + place, coalesce(event ->> 'id', gen_random_uuid()::text), event ->> 'type',
           coalesce(event -> 'data', '{}')::json, coalesce(event ->> 'metadata', '{}')::json
    from jsonb_array_elements(events) with ordinality as given (event, place);
    if found then
        insert into ackwell.stream_backlog (key, kind) values (head.key, head.kind)
        on conflict (key) do update set stamp = excluded.stamp;
        perform pg_notify('ackwell', 'streams');
    end if;
    return head.revision + jsonb_array_length(events);
end $$;
revoke execute on function ackwell.append from public;
-- End of the migration

-- Migration 0006_overview.sql
-- Samples for the charts, and what the webhook has been told.

-- The tally of a status falls when an outcome expires or its command restarts. With these rows beside it, the sum only
-- rises, and so gives a rate.
create function ackwell.tally_removals() returns trigger language plpgsql as $$
begin
    insert into ackwell.command_tally select 'Once' || status, count(*) from removed group by status;
    return null;
end $$;
create trigger tally_removals after delete on ackwell.command_outcomes referencing old table as removed
    for each statement execute function ackwell.tally_removals();

create table ackwell.samples (
    at timestamptz primary key,
    -- These two count from the fleet's beginning.
    ever_completed bigint not null,
    ever_failed bigint not null,
    backlog bigint not null,
    -- Null if the broker did not answer.
    queued bigint,
    running bigint not null,
    permits_in_use bigint not null,
    unresolved_failures bigint not null,
    overdue_timeouts bigint not null
);

create table ackwell.alerts (
    only_row boolean primary key default true check (only_row),
    version bigint not null,
    state text not null
);
insert into ackwell.alerts (version, state) values (0, '{}');
-- End of the migration

-- Migration 0007_own_transactions.sql
-- The last step of a handler's own transaction that completes one command. It does what the statements for a batch do,
-- under its own settings. With `next_seq`, that follower takes over the lease. Returns the type key of a new head.
--
-- It is sent together with the commit. So its texts come as hexadecimal literals, and a command that is no longer this
-- lease's raises ACK01, with its number as the message. `complete_alone` stays for workers that know only version 6.
create function ackwell.complete_own(
    holder uuid, host_hex text, grace float8, lock_class int, lock_bucket int, own_seq bigint, own_epoch bigint,
    own_lane bigint, new_conflicts int, ran_for float8, result_hex text, next_seq bigint)
returns bigint language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set plan_cache_mode = force_generic_plan set lock_timeout = 0
as $$
declare
    promoted_type bigint;
begin
    -- A lane that passes from one head to the next is never empty or headless, so it needs no lock.
    if own_lane is not null and next_seq is null then
        perform pg_advisory_xact_lock(lock_class, lock_bucket);
    end if;
    with gone as (
        delete from ackwell.command_queue where seq = own_seq and epoch = own_epoch and not cancel_requested
        returning attempts, conflicts, crashes)
    insert into ackwell.command_outcomes
        (seq, finished_at, started_at, worker, host, attempts, conflicts, crashes, status, result)
    select own_seq, statement_timestamp(), statement_timestamp() - make_interval(secs => ran_for), holder,
           convert_from(decode(host_hex, 'hex'), 'UTF8'), attempts + 1, conflicts + new_conflicts, crashes, 'Completed',
           convert_from(decode(result_hex, 'hex'), 'UTF8')
    from gone;
    if not found then
        raise sqlstate 'ACK01' using message = own_seq;
    end if;
    if next_seq is not null then
        update ackwell.command_queue
        set position = 0, state = 'running', note = null, epoch = own_epoch, worker = holder, run_length = 1000,
            started_at = statement_timestamp(), lease_until = statement_timestamp() + make_interval(secs => grace)
        where seq = next_seq and epoch is null and not cancel_requested and state <> 'held';
        if not found then
            raise sqlstate 'ACK01' using message = next_seq;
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
    return promoted_type;
end $$;
-- End of the migration

-- Migration 0008_aggregate_kinds.sql
-- The kinds that a worker has ever had an aggregate for. Other workers leave their streams alone.
create table ackwell.aggregate_kinds (kind text primary key);
-- End of the migration

-- The tallies are in the dump, so the triggers that keep them must not fire.
set local session_replication_role = replica;

delete from ackwell.aggregate_kinds;
insert into ackwell.aggregate_kinds ("kind") overriding system value values
('account');

delete from ackwell.alerts;
insert into ackwell.alerts ("only_row", "state", "version") overriding system value values
('true', '{"delivered_at":"2026-12-25T15:10:23.087278819Z","told":{"4bf4f84d-3b59-ca38-e1c8-02b0c59f7d5d":null,"788ce74d-dbe1-616c-5e07-da7f1a45b4fd":null,"87c31cbd-9d0d-55e8-ed20-2c262d360dca":null,"overdue_timeouts":null},"unsent":null}', '2');

delete from ackwell.audit;
insert into ackwell.audit ("action", "actor", "at", "detail", "id", "outcome", "target") overriding system value values
('command-type.pause', 'anonymous', '2026-12-25 15:10:21.136294+00', NULL, '1', 'Accepted', 'Paused'),
('stream.append', 'anonymous', '2026-12-25 15:10:21.161657+00', 'revisions 0 to 0', '2', 'Accepted', 'log-1'),
('stream.append', 'anonymous', '2026-12-25 15:10:21.193875+00', 'revisions 0 to 0', '3', 'Accepted', 'account-stopped'),
('timeout.cancel', 'anonymous', '2026-12-25 15:10:21.454009+00', 'operation 01a2adc0-c536-7522-ac1b-2ad7a9d715c9 on version 1', '4', 'Accepted', 'canceled'),
('group.comment', 'anonymous', '2026-12-25 15:10:21.481612+00', 'é''', '5', 'Accepted', '87c31cbd-9d0d-55e8-ed20-2c262d360dca'),
('failure.archive', 'anonymous', '2026-12-25 15:10:21.507919+00', NULL, '6', 'Accepted', 'b4cce5bb-5396-b25e-f77a-bc6c15433b67'),
('command.cancel', 'anonymous', '2026-12-25 15:10:21.517126+00', NULL, '7', 'Accepted', 'canceled'),
('failure.edit', 'anonymous', '2026-12-25 15:10:21.523585+00', 'sent as 01a2adc0-c56b-7387-bc5f-dd785652f20b', '8', 'Accepted', '5f5e1468-4131-adb3-9ddd-f87ae24ba752'),
('failure.replay', 'anonymous', '2026-12-25 15:10:21.746261+00', 'a job over 1: Replay 1 named failures', '9', 'Accepted', '01a2adc0-c635-7465-b683-be4082618d33'),
('failure.replay', 'anonymous', '2026-12-25 15:10:21.835941+00', NULL, '10', 'Accepted', 'd8a5f3a4-5f45-0b87-0236-02e3728e0afb'),
('failure.replay', 'anonymous', '2026-12-25 15:10:21.884386+00', 'to `nowhere`', '11', 'Accepted', '0fb61fdf-7138-f436-69fc-3bd98d64cd59'),
('failure.replay', 'anonymous', '2026-12-25 15:10:24.932301+00', NULL, '12', 'Accepted', 'd9f113e8-9add-a43e-2903-cb8610f652f7'),
('failure.replay', 'anonymous', '2026-12-25 15:10:24.944531+00', 'a job over 1: Replay 1 named failures', '13', 'Accepted', '01a2adc0-d2b1-70ef-9b83-f80dee59ecde'),
('timeout.reschedule', 'anonymous', '2026-12-25 15:10:24.951884+00', 'operation 01a2adc0-d2bb-72c1-9873-72e0dd929ef8 on version 2, due 2030-01-01T00:00:00+00:00', '14', 'Accepted', 'pending'),
('timeout.cancel', 'anonymous', '2026-12-25 15:10:24.960648+00', 'a job over 1: Cancel: pending timeouts, words `in-a-job`', '15', 'Accepted', '01a2adc0-d2c4-745c-98e0-2e865048af91'),
('stream.append', 'anonymous', '2026-12-25 15:10:24.970567+00', 'revisions 1 to 1', '16', 'Accepted', 'account-1'),
('stream.append', 'anonymous', '2026-12-25 15:10:24.977403+00', 'revisions 1 to 1', '17', 'Accepted', 'log-1');

delete from ackwell.command_lanes_to_check;
insert into ackwell.command_lanes_to_check ("id", "lane") overriding system value values
('1', '1963696974069468629');

delete from ackwell.command_outcomes;
insert into ackwell.command_outcomes ("attempts", "conflicts", "crashes", "error", "failure_token", "finished_at", "host", "result", "seq", "started_at", "status", "worker") overriding system value values
('1', '0', '0', NULL, NULL, '2026-12-25 15:10:21.418263+00', 'vm', '1', '2', '2026-12-25 15:10:21.410852+00', 'Completed', '01a2adc0-bf25-72ae-9315-e6ad909eff92'),
('1', '0', '0', NULL, NULL, '2026-12-25 15:10:21.418263+00', 'vm', '1', '3', '2026-12-25 15:10:21.41129+00', 'Completed', '01a2adc0-bf25-72ae-9315-e6ad909eff92'),
('1', '0', '0', 'the body is not a `Heavy`: expected value at line 1 column 1', '7d51db82-69bc-49a9-a0a2-cf6ad34ab527', '2026-12-25 15:10:21.450237+00', 'vm', NULL, '4', '2026-12-25 15:10:21.45019+00', 'Failed', '01a2adc0-bf25-72ae-9315-e6ad909eff92'),
('2', '0', '0', E'\\x00�é\\x80''"
🐇', 'b165b88f-e244-45ac-8d21-5d496d690d80', '2026-12-25 15:10:21.436986+00', 'vm', NULL, '5', NULL, 'Failed', '01a2adc0-bf25-72ae-9315-e6ad909eff92'),
('0', '0', '0', NULL, NULL, '2026-12-25 15:10:21.517126+00', NULL, NULL, '13', NULL, 'Canceled', NULL),
('1', '0', '0', NULL, NULL, '2026-12-25 15:10:21.557245+00', 'vm', '0', '14', '2026-12-25 15:10:21.548581+00', 'Completed', '01a2adc0-bf25-72ae-9315-e6ad909eff92'),
('1', '0', '0', NULL, NULL, '2026-12-25 15:10:25.025863+00', 'vm', '1', '15', '2026-12-25 15:10:25.012684+00', 'Completed', '01a2adc0-bf25-72ae-9315-e6ad909eff92');

delete from ackwell.command_queue;
insert into ackwell.command_queue ("attempts", "available_at", "cancel_requested", "class", "conflicts", "crashes", "epoch", "joins_lane", "lane", "lapses", "lease_until", "note", "permit", "permit_slot", "position", "progress", "queued_at", "routed", "run_length", "seq", "size", "solo", "started_at", "state", "type_key", "unreachable_since", "worker") overriding system value values
('0', NULL, 'false', '0', '0', '0', NULL, NULL, '8084025001898251851', '0', NULL, NULL, NULL, NULL, '6', NULL, '2026-12-25 15:10:21.394273+00', 'true', '0', '6', '561', 'false', NULL, 'ready', '8869969005103308585', NULL, NULL),
('2', NULL, 'false', '0', '0', '0', NULL, NULL, '8084025001898251851', '0', NULL, E'\\x00�é\\x80''"
🐇', NULL, NULL, '0', NULL, '2026-12-25 15:10:21.364155+00', 'true', '0', '5', '566', 'false', '2026-12-25 15:10:21.451068+00', 'held', '8869969005103308585', NULL, NULL),
('0', NULL, 'false', '0', '0', '0', NULL, NULL, '890006993510119252', '0', NULL, NULL, NULL, NULL, '8', NULL, '2026-12-25 15:10:21.455995+00', 'true', '0', '8', '564', 'false', NULL, 'ready', '8869969005103308585', NULL, NULL),
('0', '2026-12-25 15:10:21.455995+00', 'false', '0', '0', '0', NULL, NULL, '1340399557311486523', '0', NULL, NULL, NULL, NULL, '0', NULL, '2026-12-25 15:10:21.455995+00', 'true', '0', '10', '555', 'false', NULL, 'ready', '7014831827543353760', NULL, NULL),
('0', '2026-12-25 15:10:21.455995+00', 'false', '0', '0', '0', NULL, NULL, NULL, '0', NULL, NULL, NULL, NULL, '0', NULL, '2026-12-25 15:10:21.455995+00', 'false', '0', '11', '557', 'false', NULL, 'ready', '8338103041938238737', NULL, NULL),
('0', NULL, 'false', '0', '0', '0', NULL, '570153958640793566', NULL, '0', NULL, NULL, NULL, NULL, '12', NULL, '2999-01-01 00:00:00.000003+00', 'true', '0', '12', '600', 'false', NULL, 'delayed', '8869969005103308585', NULL, NULL),
('0', NULL, 'false', '0', '0', '0', '4', NULL, '890006993510119252', '0', '2026-12-25 15:10:32.904785+00', NULL, NULL, NULL, '0', '"halfway"', '2026-12-25 15:10:21.394273+00', 'true', '1000', '7', '569', 'false', '2026-12-25 15:10:21.452651+00', 'running', '8869969005103308585', NULL, '01a2adc0-bf25-72ae-9315-e6ad909eff92'),
('0', NULL, 'false', '1', '0', '0', '5', NULL, NULL, '0', '2026-12-25 15:10:32.904785+00', NULL, 'heavy', '1', '0', '"halfway"', '2026-12-25 15:10:21.455995+00', 'true', '0', '9', '566', 'false', '2026-12-25 15:10:21.481936+00', 'running', '5380579200310025051', NULL, '01a2adc0-bf25-72ae-9315-e6ad909eff92');

delete from ackwell.command_queues;
insert into ackwell.command_queues ("commands", "heavy", "only_row") overriding system value values
('ackwell.commands', 'ackwell.heavy', 'true');

delete from ackwell.command_runs;
insert into ackwell.command_runs ("ended_at", "error", "host", "id", "outcome", "seq", "started_at", "worker") overriding system value values
('2026-12-25 15:10:21.401033+00', E'\\x00�é\\x80''"
🐇', 'vm', '1', 'Failed', '5', '2026-12-25 15:10:21.400994+00', '01a2adc0-bf25-72ae-9315-e6ad909eff92'),
('2026-12-25 15:10:21.436986+00', E'\\x00�é\\x80''"
🐇', 'vm', '2', 'Failed', '5', '2026-12-25 15:10:21.43688+00', '01a2adc0-bf25-72ae-9315-e6ad909eff92'),
('2026-12-25 15:10:21.436986+00', 'the body is not a `Heavy`: expected value at line 1 column 1', 'vm', '3', 'Failed', '4', '2026-12-25 15:10:21.436939+00', '01a2adc0-bf25-72ae-9315-e6ad909eff92');

delete from ackwell.command_tally;
insert into ackwell.command_tally ("count", "status") overriding system value values
('2', 'Completed'),
('1', 'Failed'),
('1', 'Failed'),
('1', 'Canceled'),
('1', 'Completed'),
('1', 'Completed');

delete from ackwell.command_types;
insert into ackwell.command_types ("aggregate_pointer", "heavy", "hold_after_failure", "key", "name", "paused", "registered", "served_at") overriding system value values
(NULL, 'false', 'false', '8338103041938238737', 'Later', 'false', 'false', '-infinity'),
(NULL, 'false', 'false', '2984383910528458339', 'Ackwell.TriggerTimeout', 'false', 'true', '2026-12-25 15:10:24.494006+00'),
(NULL, 'false', 'false', '4055079635166947644', 'Ackwell.CancelTimeout', 'false', 'true', '2026-12-25 15:10:24.494006+00'),
('account-/account', 'true', 'false', '5380579200310025051', 'Heavy', 'false', 'true', '2026-12-25 15:10:24.494006+00'),
(NULL, 'false', 'false', '6075985524248908883', 'Ackwell.RescheduleTimeout', 'false', 'true', '2026-12-25 15:10:24.494006+00'),
('account-/account', 'false', 'false', '7014831827543353760', 'Paused', 'true', 'true', '2026-12-25 15:10:24.494006+00'),
('account-/account', 'false', 'true', '8869969005103308585', 'Credit', 'false', 'true', '2026-12-25 15:10:24.494006+00');

delete from ackwell.commands;
insert into ackwell.commands ("aggregate", "aggregate_key", "body", "correlation_id", "heavy", "id", "key", "parent_id", "properties", "queue", "received_at", "seq", "type") overriding system value values
('account-1', '570153958640793566', '{"account":"1","cents":1,"sends":true}', 'é', 'false', 'done', 'a4c3ed04-a95a-3da1-4a9d-235c83d868be', NULL, E'\\260\\240\\020application/json\\000\\000\\000\\231\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json\\031NServiceBus.CorrelationIdS\\000\\000\\000\\002\\303\\251 NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit\\025NServiceBus.MessageIdS\\000\\000\\000\\004done\\002\\004done\\006Credit', 'ackwell.commands', '2026-12-25 15:10:21.354157+00', '2', 'Credit'),
(E'account-odd\\x00''', '5347251421696841122', E'{"account":"odd\\\\u0000''","cents":1}', NULL, 'false', E'\\x00\\xFFé\\x5Cx80''"
🐇', '830ed560-bad4-e15b-2426-35a5e5fb0652', NULL, E'\\260\\240\\020application/json\\000\\000\\000\\204\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit\\025NServiceBus.MessageIdS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207\\002\\003odd\\006Credit', 'ackwell.commands', '2026-12-25 15:10:21.354157+00', '3', 'Credit'),
(NULL, NULL, E'\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207', NULL, 'true', 'unreadable', 'da3c0105-0b1f-352b-3385-3bf17e408ba6', NULL, E'\\260\\240\\020application/json\\000\\000\\000}\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\005Heavy\\025NServiceBus.MessageIdS\\000\\000\\000\\012unreadable\\002\\012unreadable\\005Heavy', 'ackwell.commands', '2026-12-25 15:10:21.354157+00', '4', 'Heavy'),
('account-2', '8084025001898251851', '{"account":"2","cents":1,"fails":true}', NULL, 'false', 'held', 'c20dea4d-876b-5b8f-b0a1-814b43017030', NULL, E'\\260\\240\\020application/json\\000\\000\\000x\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit\\025NServiceBus.MessageIdS\\000\\000\\000\\004held\\002\\004held\\006Credit', 'ackwell.commands', '2026-12-25 15:10:21.364155+00', '5', 'Credit'),
('account-2', '8084025001898251851', '{"account":"2","cents":10}', NULL, 'false', 'behind-held', 'b67b67e3-0220-17eb-bfbf-65a5ccf39849', NULL, E'\\260\\240\\020application/json\\000\\000\\000\\177\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit\\025NServiceBus.MessageIdS\\000\\000\\000\\013behind-held\\002\\013behind-held\\006Credit', 'ackwell.commands', '2026-12-25 15:10:21.394273+00', '6', 'Credit'),
('account-3', '890006993510119252', '{"account":"3","cents":1,"hangs":true}', NULL, 'false', 'running', 'c071cf5f-5ed6-f884-cc70-155b6f05f755', NULL, E'\\260\\240\\020application/json\\000\\000\\000{\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit\\025NServiceBus.MessageIdS\\000\\000\\000\\007running\\002\\007running\\006Credit', 'ackwell.commands', '2026-12-25 15:10:21.394273+00', '7', 'Credit'),
('account-3', '890006993510119252', '{"account":"3","cents":10}', NULL, 'false', 'behind-running', 'ad7fb907-6929-eff1-bf6b-c56feb2a6667', NULL, E'\\260\\240\\020application/json\\000\\000\\000\\202\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit\\025NServiceBus.MessageIdS\\000\\000\\000\\016behind-running\\002\\016behind-running\\006Credit', 'ackwell.commands', '2026-12-25 15:10:21.455995+00', '8', 'Credit'),
('account-4', '1765964574867178708', '{"account":"4","cents":1,"hangs":true}', NULL, 'true', 'heavy', '22d5925e-d646-80ab-5f3f-6de713645a3d', NULL, E'\\260\\240\\020application/json\\000\\000\\000x\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\005Heavy\\025NServiceBus.MessageIdS\\000\\000\\000\\005heavy\\002\\005heavy\\005Heavy', 'ackwell.commands', '2026-12-25 15:10:21.455995+00', '9', 'Heavy'),
('account-5', '1340399557311486523', '{"account":"5","cents":1}', NULL, 'false', 'paused', 'a7a9dc5b-cf71-adb2-edc2-02814060a5ab', NULL, E'\\260\\240\\020application/json\\000\\000\\000z\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Paused\\025NServiceBus.MessageIdS\\000\\000\\000\\006paused\\002\\006paused\\006Paused', 'ackwell.commands', '2026-12-25 15:10:21.455995+00', '10', 'Paused'),
(NULL, NULL, '{"account":"6","cents":1}', NULL, 'false', 'unhandled', 'c950fff5-c17b-85ce-9f70-b7b5268ca0b1', NULL, E'\\260\\240\\020application/json\\000\\000\\000|\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\005Later\\025NServiceBus.MessageIdS\\000\\000\\000\\011unhandled\\002\\011unhandled\\005Later', 'ackwell.commands', '2026-12-25 15:10:21.455995+00', '11', 'Later'),
('account-1', '570153958640793566', '{"account":"1","cents":1}', NULL, 'false', 'delayed', '16d79713-fa05-4668-59e2-d81f3de2c894', NULL, E'\\260\\240\\020application/json\\000\\000\\000\\247\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit\\025NServiceBus.MessageIdS\\000\\000\\000\\007delayed\\022ackwell-deliver-atS\\000\\000\\000\\0242999-01-01T00:00:00Z\\002\\007delayed\\006Credit', 'ackwell.commands', '2026-12-25 15:10:21.455995+00', '12', 'Credit'),
('account-1', '570153958640793566', '{"account":"1","cents":1}', NULL, 'false', 'canceled', 'f12fde68-4b2e-d4c6-27b7-77a0d2346ef7', NULL, E'\\260\\240\\020application/json\\000\\000\\000\\250\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit\\025NServiceBus.MessageIdS\\000\\000\\000\\010canceled\\022ackwell-deliver-atS\\000\\000\\000\\0242999-01-01T00:00:00Z\\002\\010canceled\\006Credit', 'ackwell.commands', '2026-12-25 15:10:21.455995+00', '13', 'Credit'),
('account-child', '2814867663060834142', '{"account":"child"}', 'é', 'false', 'child', 'ddc9e669-1942-54ce-f019-a29d3619a2c1', 'done', E'\\264\\240\\020application/json\\000\\000\\001>\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json\\031NServiceBus.CorrelationIdS\\000\\000\\000\\002\\303\\251 NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit\\025NServiceBus.MessageIdS\\000\\000\\000\\005child\\031NServiceBus.MessageIntentS\\000\\000\\000\\004Send\\037NServiceBus.OriginatingEndpointS\\000\\000\\000\\007ackwell\\025NServiceBus.RelatedToS\\000\\000\\000\\004done\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-12-25 15:10:21:393465 Z\\002\\002\\303\\251\\005child\\006Credit', 'ackwell.commands', '2026-12-25 15:10:21.529394+00', '14', 'Credit'),
('account-7', '1963696974069468629', '{"account":"7","cents":1,"isolated":true}', NULL, 'false', 'isolated', 'afed2f77-cefe-58d8-21f0-8e334aeb42e5', NULL, E'\\260\\240\\020application/json\\000\\000\\000|\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit\\025NServiceBus.MessageIdS\\000\\000\\000\\010isolated\\002\\010isolated\\006Credit', 'ackwell.commands', '2026-12-25 15:10:24.989875+00', '15', 'Credit');

delete from ackwell.completed_sagas;
insert into ackwell.completed_sagas ("marked_at", "saga_id") overriding system value values
('2026-12-25 15:10:21.371522+00', '4ddb3e96-801a-1ee2-b77d-c5247c0db478');

delete from ackwell.duties;
insert into ackwell.duties ("held_until", "name", "worker") overriding system value values
('2026-12-25 15:10:29.829748+00', 'alerts', '01a2adc0-bf25-72ae-9315-e6ad909eff92'),
('2026-12-25 15:10:29.829748+00', 'jobs', '01a2adc0-bf25-72ae-9315-e6ad909eff92'),
('2026-12-25 15:10:29.829748+00', 'plain streams', '01a2adc0-bf25-72ae-9315-e6ad909eff92'),
('2026-12-25 15:10:29.829748+00', 'projector of account', '01a2adc0-bf25-72ae-9315-e6ad909eff92'),
('2026-12-25 15:10:29.829748+00', 'relay', '01a2adc0-bf25-72ae-9315-e6ad909eff92'),
('2026-12-25 15:10:29.829748+00', 'samples', '01a2adc0-bf25-72ae-9315-e6ad909eff92'),
('2026-12-25 15:10:29.829748+00', 'sweeps', '01a2adc0-bf25-72ae-9315-e6ad909eff92');

delete from ackwell.early_acknowledgements;
insert into ackwell.early_acknowledgements ("failure_id", "received_at", "succeeded_at") overriding system value values
('ffffffff-ffff-ffff-ffff-ffffffffffff', '2026-12-25 15:10:21.29198+00', '2026-12-25 15:10:21.134322+00');

delete from ackwell.event_log;
insert into ackwell.event_log ("at", "category", "description", "event_type", "id", "related_to", "severity") overriding system value values
('2026-12-25 15:10:21.29198+00', 'MessageFailures', E'\\x00\\xFFé\\x80''"
🐇', 'MessageFailed', '1', '/message/b4cce5bb-5396-b25e-f77a-bc6c15433b67', 'error'),
('2026-12-25 15:10:21.29198+00', 'MessageFailures', E'\\x00\\xFFé\\x80''"
🐇', 'MessageFailed', '2', '/message/5f5e1468-4131-adb3-9ddd-f87ae24ba752', 'error'),
('2026-12-25 15:10:21.29198+00', 'MessageFailures', E'\\x00\\xFFé\\x80''"
🐇', 'MessageFailed', '3', '/message/ffab3a66-23fc-c50a-4139-021476732ff1', 'error'),
('2026-12-25 15:10:21.331663+00', 'MessageFailures', E'\\x00\\xFFé\\x80''"
🐇', 'MessageFailed', '4', '/message/d8a5f3a4-5f45-0b87-0236-02e3728e0afb', 'error'),
('2026-12-25 15:10:21.331663+00', 'MessageFailures', E'\\x00\\xFFé\\x80''"
🐇', 'MessageFailed', '5', '/message/0fb61fdf-7138-f436-69fc-3bd98d64cd59', 'error'),
('2026-12-25 15:10:21.331663+00', 'MessageFailures', E'\\x00\\xFFé\\x80''"
🐇', 'MessageFailed', '6', '/message/1accb137-88e0-32cf-0e1b-2ffff112cafe', 'error'),
('2026-12-25 15:10:21.358751+00', 'MessageFailures', E'\\x00\\xFFé\\x80''"
🐇', 'MessageFailed', '7', '/message/d9f113e8-9add-a43e-2903-cb8610f652f7', 'error'),
('2026-12-25 15:10:21.441387+00', 'SagaTimeouts', 'Overdue: Shop.PaymentDeadline of Shop.OrderSaga order-overdue at Sales', 'TimeoutOverdue', '8', '/timeouts/overdue', 'warning'),
('2026-12-25 15:10:21.507919+00', 'MessageFailures', 'Archived: the message archived', 'FailedMessageArchived', '9', '/message/b4cce5bb-5396-b25e-f77a-bc6c15433b67', 'info'),
('2026-12-25 15:10:21.57636+00', 'SagaTimeouts', 'Cancel of the timeout canceled, asked by anonymous, was applied', 'TimeoutChangeApplied', '10', '/timeouts/canceled', 'info'),
('2026-12-25 15:10:21.523585+00', 'MessageFailures', 'Edited and replayed: the message edited', 'MessageEditedAndRetried', '11', '/message/5f5e1468-4131-adb3-9ddd-f87ae24ba752', 'info'),
('2026-12-25 15:10:21.535293+00', 'MessageFailures', E'\\x00�é\\x80''"
🐇', 'MessageFailed', '12', '/message/9548470a-b1a0-3f28-20af-3492eb23ed3f', 'error'),
('2026-12-25 15:10:21.535293+00', 'MessageFailures', 'the body is not a `Heavy`: expected value at line 1 column 1', 'MessageFailed', '13', '/message/6cbb4662-009c-43d7-31bd-beaecc7a9e94', 'error'),
('2026-12-25 15:10:21.756486+00', 'Jobs', 'The job "Replay 1 named failures" went through all 1', 'JobCompleted', '14', '/jobs/01a2adc0-c635-7465-b683-be4082618d33', 'info'),
('2026-12-25 15:10:21.789905+00', 'MessageFailures', E'\\x00\\xFFé\\x80''"
🐇', 'MessageFailed', '15', '/message/ffab3a66-23fc-c50a-4139-021476732ff1', 'error'),
('2026-12-25 15:10:21.859837+00', 'MessageFailures', 'Resolved by a replay: the message resolved', 'MessageFailureResolvedByRetry', '16', '/message/d8a5f3a4-5f45-0b87-0236-02e3728e0afb', 'info'),
('2026-12-25 15:10:21.897329+00', 'MessageFailures', 'cannot deliver to the queue `nowhere`: there is no queue `nowhere` (NO_ROUTE)', 'ReplayUndeliverable', '17', '/message/0fb61fdf-7138-f436-69fc-3bd98d64cd59', 'warning');

delete from ackwell.events;
insert into ackwell.events ("command_id", "data", "id", "metadata", "recorded_at", "revision", "stream", "type") overriding system value values
(NULL, E'{"n":10000000000000000001,"p":1.10,"z":"\\u0000é''\\\\"}', '01a2adc0-c3e7-71d8-8859-f778dd5e9eb5', '{"by":"é"}', '2026-12-25 15:10:21.161657+00', '0', 'b8260cf7-25d5-deb6-f832-dd098154d7f7', 'Logged'),
(NULL, '{}', '01a2adc0-c409-71c4-8c1a-98090b9fda4f', '{"by":"é"}', '2026-12-25 15:10:21.193875+00', '0', '2d842202-f0e7-ec11-19b1-db135388f360', 'Unknown'),
('done', '{"cents":1}', '01a2adc0-c4d8-76e4-9bc8-1e35eda70cd8', '{}', '2026-12-25 15:10:21.410744+00', '0', '07e99801-2c11-37de-cdf3-efbbb1c3ee6d', 'Credited'),
(E'\\x00\\xFFé\\x5Cx80''"
🐇', '{"cents":1}', '01a2adc0-c4d8-76e4-9bc8-1e3652ecb09a', '{}', '2026-12-25 15:10:21.410744+00', '0', 'ca3540d6-4af1-55a2-fcb9-c896a2084e9e', 'Credited'),
('child', '{"cents":0}', '01a2adc0-c567-7663-ac8c-48d6c3f345c1', '{}', '2026-12-25 15:10:21.544654+00', '0', 'a7106b39-ca79-975e-7542-e3955ae78586', 'Credited'),
(NULL, '{"cents":100}', '01a2adc0-d2ca-7457-9807-955c3b8ebeda', '{"by":"é"}', '2026-12-25 15:10:24.970567+00', '1', '07e99801-2c11-37de-cdf3-efbbb1c3ee6d', 'Credited'),
(NULL, E'{"n":10000000000000000001,"p":1.10,"z":"\\u0000é''\\\\"}', '01a2adc0-d2d0-7739-bc2e-2fc725b9407e', '{"by":"é"}', '2026-12-25 15:10:24.977403+00', '1', 'b8260cf7-25d5-deb6-f832-dd098154d7f7', 'Logged'),
('isolated', '{"cents":1}', '01a2adc0-d2f1-773b-85b0-2d5938135026', '{}', '2026-12-25 15:10:25.007415+00', '0', '9b4073fe-69eb-8dd5-f491-a9f68f14ad34', 'Credited');

delete from ackwell.failure_attempts;
insert into ackwell.failure_attempts ("body", "failed_at", "failure_id", "key", "properties", "received_at", "source") overriding system value values
(E'\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207', '2026-03-01 11:00:00+00', '5f5e1468-4131-adb3-9ddd-f87ae24ba752', '1772362800000000', E'\\260\\240\\020application/json\\000\\000\\002\\030\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\012Shop.Order''NServiceBus.ExceptionInfo.ExceptionTypeS\\000\\000\\000\\012Shop.Error!NServiceBus.ExceptionInfo.MessageS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207$NServiceBus.ExceptionInfo.StackTraceS\\000\\000\\000\\031   at Shop.Order.Handle()\\023NServiceBus.FailedQS\\000\\000\\000\\005Sales\\025NServiceBus.MessageIdS\\000\\000\\000\\006edited\\036NServiceBus.ProcessingEndpointS\\000\\000\\000\\005Sales\\031NServiceBus.TimeOfFailureS\\000\\000\\000\\0342026-03-01 11:00:00:000000 Z\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-03-01 10:00:00:000000 Z\\005countI\\000\\000\\001\\000\\004flagt\\001\\004noneV\\003oddS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207\\002\\006edited\\012Shop.Order', '2026-12-25 15:10:21.254776+00', 'error'),
(E'\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207', '2026-03-01 11:00:00+00', 'b4cce5bb-5396-b25e-f77a-bc6c15433b67', '1772362800000000', E'\\260\\240\\020application/json\\000\\000\\002\\032\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\012Shop.Order''NServiceBus.ExceptionInfo.ExceptionTypeS\\000\\000\\000\\012Shop.Error!NServiceBus.ExceptionInfo.MessageS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207$NServiceBus.ExceptionInfo.StackTraceS\\000\\000\\000\\031   at Shop.Order.Handle()\\023NServiceBus.FailedQS\\000\\000\\000\\005Sales\\025NServiceBus.MessageIdS\\000\\000\\000\\010archived\\036NServiceBus.ProcessingEndpointS\\000\\000\\000\\005Sales\\031NServiceBus.TimeOfFailureS\\000\\000\\000\\0342026-03-01 11:00:00:000000 Z\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-03-01 10:00:00:000000 Z\\005countI\\000\\000\\001\\000\\004flagt\\001\\004noneV\\003oddS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207\\002\\010archived\\012Shop.Order', '2026-12-25 15:10:21.254615+00', 'error'),
(E'\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207', '2026-03-01 11:00:00+00', 'ffab3a66-23fc-c50a-4139-021476732ff1', '1772362800000000', E'\\260\\240\\020application/json\\000\\000\\002\\036\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\012Shop.Order''NServiceBus.ExceptionInfo.ExceptionTypeS\\000\\000\\000\\012Shop.Error!NServiceBus.ExceptionInfo.MessageS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207$NServiceBus.ExceptionInfo.StackTraceS\\000\\000\\000\\031   at Shop.Order.Handle()\\023NServiceBus.FailedQS\\000\\000\\000\\005Sales\\025NServiceBus.MessageIdS\\000\\000\\000\\014failed-again\\036NServiceBus.ProcessingEndpointS\\000\\000\\000\\005Sales\\031NServiceBus.TimeOfFailureS\\000\\000\\000\\0342026-03-01 11:00:00:000000 Z\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-03-01 10:00:00:000000 Z\\005countI\\000\\000\\001\\000\\004flagt\\001\\004noneV\\003oddS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207\\002\\014failed-again\\012Shop.Order', '2026-12-25 15:10:21.254944+00', 'error'),
(E'\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207', '2026-03-01 11:00:00+00', '0fb61fdf-7138-f436-69fc-3bd98d64cd59', '1772362800000000', E'\\260\\240\\020application/json\\000\\000\\002\\037\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\012Shop.Order''NServiceBus.ExceptionInfo.ExceptionTypeS\\000\\000\\000\\012Shop.Error!NServiceBus.ExceptionInfo.MessageS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207$NServiceBus.ExceptionInfo.StackTraceS\\000\\000\\000\\031   at Shop.Order.Handle()\\023NServiceBus.FailedQS\\000\\000\\000\\005Sales\\025NServiceBus.MessageIdS\\000\\000\\000\\015undeliverable\\036NServiceBus.ProcessingEndpointS\\000\\000\\000\\005Sales\\031NServiceBus.TimeOfFailureS\\000\\000\\000\\0342026-03-01 11:00:00:000000 Z\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-03-01 10:00:00:000000 Z\\005countI\\000\\000\\001\\000\\004flagt\\001\\004noneV\\003oddS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207\\002\\015undeliverable\\012Shop.Order', '2026-12-25 15:10:21.299033+00', 'error'),
(E'\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207', '2026-03-01 11:00:00+00', '1accb137-88e0-32cf-0e1b-2ffff112cafe', '1772362800000000', E'\\260\\240\\020application/json\\000\\000\\002\\032\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\012Shop.Order''NServiceBus.ExceptionInfo.ExceptionTypeS\\000\\000\\000\\012Shop.Error!NServiceBus.ExceptionInfo.MessageS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207$NServiceBus.ExceptionInfo.StackTraceS\\000\\000\\000\\031   at Shop.Order.Handle()\\023NServiceBus.FailedQS\\000\\000\\000\\005Sales\\025NServiceBus.MessageIdS\\000\\000\\000\\010in-a-job\\036NServiceBus.ProcessingEndpointS\\000\\000\\000\\005Sales\\031NServiceBus.TimeOfFailureS\\000\\000\\000\\0342026-03-01 11:00:00:000000 Z\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-03-01 10:00:00:000000 Z\\005countI\\000\\000\\001\\000\\004flagt\\001\\004noneV\\003oddS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207\\002\\010in-a-job\\012Shop.Order', '2026-12-25 15:10:21.299131+00', 'error'),
(E'\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207', '2026-03-01 11:00:00+00', 'd8a5f3a4-5f45-0b87-0236-02e3728e0afb', '1772362800000000', E'\\260\\240\\020application/json\\000\\000\\002\\032\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\012Shop.Order''NServiceBus.ExceptionInfo.ExceptionTypeS\\000\\000\\000\\012Shop.Error!NServiceBus.ExceptionInfo.MessageS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207$NServiceBus.ExceptionInfo.StackTraceS\\000\\000\\000\\031   at Shop.Order.Handle()\\023NServiceBus.FailedQS\\000\\000\\000\\005Sales\\025NServiceBus.MessageIdS\\000\\000\\000\\010resolved\\036NServiceBus.ProcessingEndpointS\\000\\000\\000\\005Sales\\031NServiceBus.TimeOfFailureS\\000\\000\\000\\0342026-03-01 11:00:00:000000 Z\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-03-01 10:00:00:000000 Z\\005countI\\000\\000\\001\\000\\004flagt\\001\\004noneV\\003oddS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207\\002\\010resolved\\012Shop.Order', '2026-12-25 15:10:21.298717+00', 'error'),
(E'\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207', '2026-03-01 11:00:00+00', 'd9f113e8-9add-a43e-2903-cb8610f652f7', '1772362800000000', E'\\260\\240\\020application/json\\000\\000\\002\\032\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\012Shop.Order''NServiceBus.ExceptionInfo.ExceptionTypeS\\000\\000\\000\\012Shop.Error!NServiceBus.ExceptionInfo.MessageS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207$NServiceBus.ExceptionInfo.StackTraceS\\000\\000\\000\\031   at Shop.Order.Handle()\\023NServiceBus.FailedQS\\000\\000\\000\\005Sales\\025NServiceBus.MessageIdS\\000\\000\\000\\010replayed\\036NServiceBus.ProcessingEndpointS\\000\\000\\000\\005Sales\\031NServiceBus.TimeOfFailureS\\000\\000\\000\\0342026-03-01 11:00:00:000000 Z\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-03-01 10:00:00:000000 Z\\005countI\\000\\000\\001\\000\\004flagt\\001\\004noneV\\003oddS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207\\002\\010replayed\\012Shop.Order', '2026-12-25 15:10:21.344341+00', 'error'),
(E'\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207', '2026-12-25 15:10:21.434596+00', '6cbb4662-009c-43d7-31bd-beaecc7a9e94', '1798211421434596', E'\\260\\240\\020application/json\\000\\000\\002\\304\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\005Heavy''NServiceBus.ExceptionInfo.ExceptionTypeS\\000\\000\\000\\026Ackwell.InvalidMessage!NServiceBus.ExceptionInfo.MessageS\\000\\000\\000<the body is not a `Heavy`: expected value at line 1 column 1$NServiceBus.ExceptionInfo.StackTraceS\\000\\000\\000<the body is not a `Heavy`: expected value at line 1 column 1\\023NServiceBus.FailedQS\\000\\000\\000\\020ackwell.commands\\025NServiceBus.MessageIdS\\000\\000\\000\\012unreadable\\036NServiceBus.ProcessingEndpointS\\000\\000\\000\\007ackwell\\035NServiceBus.ProcessingMachineS\\000\\000\\000\\002vm\\031NServiceBus.TimeOfFailureS\\000\\000\\000\\0342026-12-25 15:10:21:434596 Z$ServiceControl.Retry.UniqueMessageIdS\\000\\000\\000$6cbb4662-009c-43d7-31bd-beaecc7a9e94\\017ackwell-failureS\\000\\000\\000$7d51db82-69bc-49a9-a0a2-cf6ad34ab527\\002\\012unreadable\\005Heavy', '2026-12-25 15:10:21.534643+00', 'error'),
('{"account":"2","cents":1,"fails":true}', '2026-12-25 15:10:21.434282+00', '9548470a-b1a0-3f28-20af-3492eb23ed3f', '1798211421434282', E'\\260\\240\\020application/json\\000\\000\\002o\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit''NServiceBus.ExceptionInfo.ExceptionTypeS\\000\\000\\000\\024Ackwell.HandlerError!NServiceBus.ExceptionInfo.MessageS\\000\\000\\000\\025\\\\x00\\357\\277\\275\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207$NServiceBus.ExceptionInfo.StackTraceS\\000\\000\\000\\025\\\\x00\\357\\277\\275\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207\\023NServiceBus.FailedQS\\000\\000\\000\\020ackwell.commands\\025NServiceBus.MessageIdS\\000\\000\\000\\004held\\036NServiceBus.ProcessingEndpointS\\000\\000\\000\\007ackwell\\035NServiceBus.ProcessingMachineS\\000\\000\\000\\002vm\\031NServiceBus.TimeOfFailureS\\000\\000\\000\\0342026-12-25 15:10:21:434282 Z$ServiceControl.Retry.UniqueMessageIdS\\000\\000\\000$9548470a-b1a0-3f28-20af-3492eb23ed3f\\017ackwell-failureS\\000\\000\\000$b165b88f-e244-45ac-8d21-5d496d690d80\\002\\004held\\006Credit', '2026-12-25 15:10:21.53444+00', 'error'),
(E'\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207', '2026-12-25 15:10:21.780816+00', 'ffab3a66-23fc-c50a-4139-021476732ff1', '1798211421780816', E'\\260\\240\\020application/json\\000\\000\\002\\240\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\012Shop.Order''NServiceBus.ExceptionInfo.ExceptionTypeS\\000\\000\\000\\012Shop.Error!NServiceBus.ExceptionInfo.MessageS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207$NServiceBus.ExceptionInfo.StackTraceS\\000\\000\\000\\031   at Shop.Order.Handle()\\023NServiceBus.FailedQS\\000\\000\\000\\005Sales\\025NServiceBus.MessageIdS\\000\\000\\000\\014failed-again\\036NServiceBus.ProcessingEndpointS\\000\\000\\000\\005Sales\\031NServiceBus.TimeOfFailureS\\000\\000\\000\\0342026-12-25 15:10:21:780816 Z\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-03-01 10:00:00:000000 Z)ServiceControl.Retry.AcknowledgementQueueS\\000\\000\\000\\005error$ServiceControl.Retry.UniqueMessageIdS\\000\\000\\000$ffab3a66-23fc-c50a-4139-021476732ff1\\005countI\\000\\000\\001\\000\\004flagt\\001\\004noneV\\003oddS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207\\002\\014failed-again\\012Shop.Order', '2026-12-25 15:10:21.789234+00', 'error');

delete from ackwell.failure_classes;
insert into ackwell.failure_classes ("cause", "endpoint", "group_ids", "id", "instance", "queue", "stack", "type") overriding system value values
(E'Shop.Error: \\#\\xFFé\\#''" 🐇', 'Sales', '{87c31cbd-9d0d-55e8-ed20-2c262d360dca,280ae4e9-8b7f-7ce4-5759-671003119477,ea5f00c9-c6b4-fe51-848f-b00a2131e15a,NULL,81b75e7b-6a8d-33d6-ad23-16eba385110b,0b0ebf67-ff02-b66e-61d0-c583209dd1d5}', '66a949ff-3def-23fb-bcff-dbbc12c219b6', NULL, 'Sales', 'Shop.Error: Shop.Order.Handle()', 'Shop.Order'),
(E'Ackwell.HandlerError: \\#�é\\#''" 🐇', 'ackwell', '{4bf4f84d-3b59-ca38-e1c8-02b0c59f7d5d,3df50466-4709-c57b-939d-53cfed93423b,bb57d922-4632-bd19-8ee6-72fc78234cca,8cb89dbc-99d9-5fed-bd64-d2f5d5364392,b11f0795-9fb1-d7d5-20d0-15bb34ec4dde,04dd90f9-4aa6-be36-91b5-5449f104294a}', '42a10d56-bab9-98d6-240c-62bdf2e3af86', 'vm', 'ackwell.commands', E'Ackwell.HandlerError: \\#�é\\#''" 🐇', 'Credit'),
('Ackwell.InvalidMessage: the body is not a `Heavy`: expected value at line # column #', 'ackwell', '{788ce74d-dbe1-616c-5e07-da7f1a45b4fd,b19bead6-127e-4158-ad52-956b79f27cd6,bb57d922-4632-bd19-8ee6-72fc78234cca,8cb89dbc-99d9-5fed-bd64-d2f5d5364392,b11f0795-9fb1-d7d5-20d0-15bb34ec4dde,4a28a1d5-8178-be15-af8e-631cc29b1115}', 'c8a59c5a-df19-9a26-9a95-ac1691a5f676', 'vm', 'ackwell.commands', 'Ackwell.InvalidMessage: the body is not a `Heavy`: expected value at line # column #', 'Heavy');

delete from ackwell.failure_count_changes;
insert into ackwell.failure_count_changes ("class_id", "count", "status") overriding system value values
('66a949ff-3def-23fb-bcff-dbbc12c219b6', '-1', 'unresolved'),
('66a949ff-3def-23fb-bcff-dbbc12c219b6', '1', 'retryIssued');

delete from ackwell.failure_counts;
insert into ackwell.failure_counts ("class_id", "count", "status") overriding system value values
('42a10d56-bab9-98d6-240c-62bdf2e3af86', '1', 'unresolved'),
('66a949ff-3def-23fb-bcff-dbbc12c219b6', '1', 'archived'),
('c8a59c5a-df19-9a26-9a95-ac1691a5f676', '1', 'unresolved'),
('66a949ff-3def-23fb-bcff-dbbc12c219b6', '2', 'resolved'),
('66a949ff-3def-23fb-bcff-dbbc12c219b6', '4', 'unresolved');

delete from ackwell.failure_group_comments;
insert into ackwell.failure_group_comments ("comment", "group_id") overriding system value values
('é''', '87c31cbd-9d0d-55e8-ed20-2c262d360dca');

delete from ackwell.failures;
insert into ackwell.failures ("acknowledged_at", "attempt_key", "attempts", "class_id", "edit_of", "edited_as", "failed_at", "id", "message_id", "message_key", "modified_at", "problem", "received_at", "replay_id", "sent_at", "size", "status", "summary", "token", "trigger_key") overriding system value values
(NULL, '1772362800000000', '1', '66a949ff-3def-23fb-bcff-dbbc12c219b6', NULL, NULL, '2026-03-01 11:00:00+00', '1accb137-88e0-32cf-0e1b-2ffff112cafe', 'in-a-job', '206247739545283515', '2026-12-25 15:10:21.299131+00', NULL, '2026-12-25 15:10:21.299131+00', NULL, '2026-03-01 10:00:00+00', '962', 'unresolved', E'\\x00\\xFFé\\x80''"
🐇', NULL, NULL),
(NULL, '1772362800000000', '1', '66a949ff-3def-23fb-bcff-dbbc12c219b6', NULL, NULL, '2026-03-01 11:00:00+00', 'b4cce5bb-5396-b25e-f77a-bc6c15433b67', 'archived', '6745978903559141088', '2026-12-25 15:10:21.507919+00', NULL, '2026-12-25 15:10:21.254615+00', NULL, '2026-03-01 10:00:00+00', '962', 'archived', E'\\x00\\xFFé\\x80''"
🐇', NULL, NULL),
(NULL, '1772362800000000', '1', '66a949ff-3def-23fb-bcff-dbbc12c219b6', NULL, '01a2adc0-c56b-7387-bc5f-dd785652f20b', '2026-03-01 11:00:00+00', '5f5e1468-4131-adb3-9ddd-f87ae24ba752', 'edited', '2286126607277415213', '2026-12-25 15:10:21.523585+00', NULL, '2026-12-25 15:10:21.254776+00', '01a2adc0-c56b-7387-bc5f-dd785652f20b', '2026-03-01 10:00:00+00', '960', 'resolved', E'\\x00\\xFFé\\x80''"
🐇', NULL, NULL),
(NULL, '1798211421434596', '1', 'c8a59c5a-df19-9a26-9a95-ac1691a5f676', NULL, NULL, '2026-12-25 15:10:21.434596+00', '6cbb4662-009c-43d7-31bd-beaecc7a9e94', 'unreadable', '6502073083189212459', '2026-12-25 15:10:21.534643+00', NULL, '2026-12-25 15:10:21.534643+00', NULL, '2026-12-25 15:10:21.434596+00', '1132', 'unresolved', 'the body is not a `Heavy`: expected value at line 1 column 1', '7d51db82-69bc-49a9-a0a2-cf6ad34ab527', NULL),
(NULL, '1798211421434282', '1', '42a10d56-bab9-98d6-240c-62bdf2e3af86', NULL, NULL, '2026-12-25 15:10:21.434282+00', '9548470a-b1a0-3f28-20af-3492eb23ed3f', 'held', '4759717999905823631', '2026-12-25 15:10:21.53444+00', NULL, '2026-12-25 15:10:21.53444+00', NULL, '2026-12-25 15:10:21.434282+00', '1069', 'unresolved', E'\\x00�é\\x80''"
🐇', 'b165b88f-e244-45ac-8d21-5d496d690d80', NULL),
(NULL, '1798211421780816', '2', '66a949ff-3def-23fb-bcff-dbbc12c219b6', NULL, NULL, '2026-12-25 15:10:21.780816+00', 'ffab3a66-23fc-c50a-4139-021476732ff1', 'failed-again', '1320036745701875379', '2026-12-25 15:10:21.789905+00', NULL, '2026-12-25 15:10:21.789234+00', NULL, '2026-03-01 10:00:00+00', '1096', 'unresolved', E'\\x00\\xFFé\\x80''"
🐇', NULL, NULL),
('2026-12-25 15:10:21.8531+00', '1772362800000000', '1', '66a949ff-3def-23fb-bcff-dbbc12c219b6', NULL, NULL, '2026-03-01 11:00:00+00', 'd8a5f3a4-5f45-0b87-0236-02e3728e0afb', 'resolved', '6658408507543983560', '2026-12-25 15:10:21.859837+00', NULL, '2026-12-25 15:10:21.298717+00', NULL, '2026-03-01 10:00:00+00', '962', 'resolved', E'\\x00\\xFFé\\x80''"
🐇', NULL, NULL),
(NULL, '1772362800000000', '1', '66a949ff-3def-23fb-bcff-dbbc12c219b6', NULL, NULL, '2026-03-01 11:00:00+00', '0fb61fdf-7138-f436-69fc-3bd98d64cd59', 'undeliverable', '3580293743137320923', '2026-12-25 15:10:21.897329+00', 'cannot deliver to the queue `nowhere`: there is no queue `nowhere` (NO_ROUTE)', '2026-12-25 15:10:21.299033+00', NULL, '2026-03-01 10:00:00+00', '967', 'unresolved', E'\\x00\\xFFé\\x80''"
🐇', NULL, NULL),
(NULL, '1772362800000000', '1', '66a949ff-3def-23fb-bcff-dbbc12c219b6', NULL, NULL, '2026-03-01 11:00:00+00', 'd9f113e8-9add-a43e-2903-cb8610f652f7', 'replayed', '3356547642693757867', '2026-12-25 15:10:24.932301+00', NULL, '2026-12-25 15:10:21.344341+00', '01a2adc0-d2a7-72ac-8b49-b794db84ca96', '2026-03-01 10:00:00+00', '962', 'retryIssued', E'\\x00\\xFFé\\x80''"
🐇', NULL, NULL);

delete from ackwell.fleet;
insert into ackwell.fleet ("name", "oldest_version", "only_row") overriding system value values
('ackwell', '1', 'true');

delete from ackwell.job_items;
insert into ackwell.job_items ("detail", "job_id", "outcome", "position", "round", "target", "version") overriding system value values
(E'\\x00\\xFFé\\x80''"
🐇', '01a2adc0-c635-7465-b683-be4082618d33', 'Failed', '1', '0', 'ffab3a66-23fc-c50a-4139-021476732ff1', '1'),
(NULL, '01a2adc0-d2b1-70ef-9b83-f80dee59ecde', 'Waiting', '1', '0', '1accb137-88e0-32cf-0e1b-2ffff112cafe', '1'),
(NULL, '01a2adc0-d2c4-745c-98e0-2e865048af91', 'Waiting', '1', '0', 'in-a-job', '1');

delete from ackwell.job_tallies;
insert into ackwell.job_tallies ("count", "job_id", "outcome", "round") overriding system value values
('1', '01a2adc0-c635-7465-b683-be4082618d33', 'Sent', '0'),
('1', '01a2adc0-c635-7465-b683-be4082618d33', 'Failed', '0'),
('-1', '01a2adc0-c635-7465-b683-be4082618d33', 'Sent', '0');

delete from ackwell.jobs;
insert into ackwell.jobs ("actor", "created_at", "description", "finished_at", "handled", "id", "kind", "next_at", "parameters", "pause_after", "rate", "reason", "round", "scope", "status", "total", "unsent") overriding system value values
('anonymous', '2026-12-25 15:10:21.746261+00', 'Replay 1 named failures', '2026-12-25 15:10:21.756486+00', '1', '01a2adc0-c635-7465-b683-be4082618d33', 'failure.replay', '2026-12-25 15:10:21.756261+00', '{"again": false, "queue": null, "action": "replay"}', NULL, '100', NULL, '0', NULL, 'Completed', '1', '{01a2adc0-c646-72ba-94e7-04bb54bce6d5}'),
('anonymous', '2026-12-25 15:10:24.944531+00', 'Replay 1 named failures', NULL, '0', '01a2adc0-d2b1-70ef-9b83-f80dee59ecde', 'failure.replay', '2026-12-25 15:10:24.944531+00', '{"again": false, "queue": null, "action": "replay"}', '5', '100', NULL, '0', NULL, 'Running', '1', '{}'),
('anonymous', '2026-12-25 15:10:24.960648+00', 'Cancel: pending timeouts, words `in-a-job`', NULL, '0', '01a2adc0-d2c4-745c-98e0-2e865048af91', 'timeout.cancel', '2026-12-25 15:10:24.960648+00', '{"action": "cancel"}', NULL, NULL, NULL, '0', NULL, 'Running', '1', '{}');

delete from ackwell.migrations;
insert into ackwell.migrations ("checksum", "description", "execution_time", "installed_on", "success", "version") overriding system value values
(E'\\256X\\343z9@\\303Y\\276\\363D\\360\\251\\005Vl?\\015\\367K\\302\\034\\023\\011\\277\\220\\253\\272\\263E%\\263\\027\\252Z\\202\\273\\006\\333\\330$d\\016\\231\\333~\\241\\265', 'fleet', '33769121', '2026-12-25 15:10:20.212807+00', 'true', '1'),
(E'h\\015A\\247\\374\\374\\262R\\303\\317\\300\\374.\\202\\251\\226\\022+\\002\\2531 Mz\\2410\\373\\336\\250O\\276\\256\\021\\316\\312X\\3263c\\344\\032$\\352\\274*\\353\\325\\354', 'commands', '22046560', '2026-12-25 15:10:20.212807+00', 'true', '2'),
(E'>\\353%\\371\\300\\356\\0275\\343\\346,\\372\\236x\\204\\341@U7\\226\\215EbX\\364r\\317\\025\\257\\001\\005\\237\\031b\\360\\216R\\313%"\\015f&\\313\\202\\321\\015E', 'timeouts', '16191594', '2026-12-25 15:10:20.212807+00', 'true', '3'),
(E'E\\264v''74\\231\\211\\300\\002\\221G\\232K\\347\\212M~\\261\\214\\356\\360\\237\\342\\272\\367\\335|>6\\033^z,!\\224[\\300S[W|\\235\\326\\205]\\305\\361', 'failures', '26986732', '2026-12-25 15:10:20.212807+00', 'true', '4'),
(E'\\007\\375\\325#\\342\\240\\336+H\\016\\302Q\\251p\\001\\374v\\317\\274\\213\\366\\311\\367\\331\\\\\\377\\004\\221RCuX\\202\\266Z\\372A\\331>\\251\\007Z(\\253?\\256t\\312', 'streams', '9662981', '2026-12-25 15:10:20.212807+00', 'true', '5'),
(E'\\350\\334\\237\\267#\\011\\200\\021 \\201\\326k\\331\\257\\230\\016Z\\272\\333\\255\\203\\365\\225yu\\000T\\023\\245a\\343L\\201\\014\\177.\\202\\320\\3675\\206\\263 \\334Ri\\341}', 'overview', '3624865', '2026-12-25 15:10:20.212807+00', 'true', '6'),
(E'\\032\\031\\260l_\\270\\300\\220\\233LH;0\\364\\016n\\273\\216\\264=\\267\\340\\017\\000\\321C\\021\\220\\266D\\227\\004\\300=Qr\\304\\361\\036,B]\\237\\363\\353\\3458\\203', 'own transactions', '1200326', '2026-12-25 15:10:20.212807+00', 'true', '7'),
(E'O\\334x\\206\\215Vf1\\032\\323\\032\\212\\021\\236\\276\\356H|\\325\\316\\324\\2573M\\370G\\263\\310\\330g\\322\\234m\\306\\316\\223\\210\\360=CP\\2701\\306Nv\\320\\014', 'aggregate kinds', '2373292', '2026-12-25 15:10:20.212807+00', 'true', '8');

delete from ackwell.operations;
insert into ackwell.operations ("change", "ended_at", "expected_version", "id", "job_id", "job_position", "outcome", "reason", "requested_at", "requested_by", "requested_due_time", "timeout_id", "timeout_key") overriding system value values
('Cancel', '2026-12-25 15:10:21.57636+00', '1', '01a2adc0-c536-7522-ac1b-2ad7a9d715c9', NULL, NULL, 'Applied', NULL, '2026-12-25 15:10:21.454009+00', 'anonymous', NULL, 'canceled', 'f12fde68-4b2e-d4c6-27b7-77a0d2346ef7'),
('Reschedule', NULL, '2', '01a2adc0-d2bb-72c1-9873-72e0dd929ef8', NULL, NULL, 'Pending', NULL, '2026-12-25 15:10:24.951884+00', 'anonymous', '2030-01-01 00:00:00+00', 'pending', '62a2fed3-d6e0-8c44-835f-ce71f02210b1');

delete from ackwell.outbox;
insert into ackwell.outbox ("available_at", "body", "exchange", "id", "lane", "mandatory", "properties", "purpose", "reference", "refusals", "routing_key") overriding system value values
('2999-01-01 00:00:00+00', E'\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207', '', '13', NULL, 'true', E'\\264\\240\\030application/octet-stream\\000\\000\\001`\\025NServiceBus.MessageIdS\\000\\000\\000\\006letter NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Letter\\027NServiceBus.ContentTypeS\\000\\000\\000\\030application/octet-stream\\031NServiceBus.MessageIntentS\\000\\000\\000\\004Send\\037NServiceBus.OriginatingEndpointS\\000\\000\\000\\007ackwell\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-12-25 15:10:21:393748 Z\\025NServiceBus.RelatedToS\\000\\000\\000\\004done\\031NServiceBus.CorrelationIdS\\000\\000\\000\\002\\303\\251\\003oddS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207\\002\\002\\303\\251\\006letter\\006Letter', 'message', NULL, '0', 'mail'),
('-infinity', E'\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207', '', '30', NULL, 'true', E'\\260\\240\\020application/json\\000\\000\\001\\222\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\012Shop.Order\\025NServiceBus.MessageIdS\\000\\000\\000\\010replayed\\036NServiceBus.ProcessingEndpointS\\000\\000\\000\\005Sales\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-03-01 10:00:00:000000 Z\\005countI\\000\\000\\001\\000\\004flagt\\001\\004noneV\\003oddS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207$ServiceControl.Retry.UniqueMessageIdS\\000\\000\\000$d9f113e8-9add-a43e-2903-cb8610f652f7)ServiceControl.Retry.AcknowledgementQueueS\\000\\000\\000\\005error\\002\\010replayed\\012Shop.Order', 'replay', '01a2adc0-d2a7-72ac-8b49-b794db84ca96', '0', 'Sales'),
('-infinity', '', '', '31', NULL, 'true', E'0\\200\\000\\000\\002\\031\\025NServiceBus.MessageIdS\\000\\000\\000$01a2adc0-d2bb-72c1-9873-72e0dd929ef8*NServiceBus.SagaTimeoutManagement.SagaTypeS\\000\\000\\000\\016Shop.OrderSaga(NServiceBus.SagaTimeoutManagement.SagaIdS\\000\\000\\000$62a2fed3-d6e0-8c44-835f-ce71f02210b1-NServiceBus.SagaTimeoutManagement.OperationIdS\\000\\000\\000$01a2adc0-d2bb-72c1-9873-72e0dd929ef8+NServiceBus.SagaTimeoutManagement.TimeoutIdS\\000\\000\\000\\007pending1NServiceBus.SagaTimeoutManagement.ExpectedVersionS\\000\\000\\000\\0012(NServiceBus.SagaTimeoutManagement.ChangeS\\000\\000\\000\\012Reschedule)NServiceBus.SagaTimeoutManagement.DueTimeS\\000\\000\\000\\0342030-01-01 00:00:00:000000 Z\\002$01a2adc0-d2bb-72c1-9873-72e0dd929ef8', 'request', '01a2adc0-d2bb-72c1-9873-72e0dd929ef8', '0', 'Sales.SagaTimeouts'),
('-infinity', '{"cents":1}', 'ackwell.events', '32', '-3025106301036906015', 'false', E'\\260\\240\\020application/json\\000\\000\\001\\243\\025NServiceBus.MessageIdS\\000\\000\\000$01a2adc0-d2f1-773b-85b0-2d5938135026 NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\010Credited\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json\\031NServiceBus.MessageIntentS\\000\\000\\000\\007Publish\\037NServiceBus.OriginatingEndpointS\\000\\000\\000\\007ackwell\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-12-25 15:10:25:019220 Z\\021ackwell-aggregateS\\000\\000\\000\\011account-7\\020ackwell-revisionS\\000\\000\\000\\0010\\025NServiceBus.RelatedToS\\000\\000\\000\\010isolated\\031NServiceBus.CorrelationIdS\\000\\000\\000\\010isolated\\002$01a2adc0-d2f1-773b-85b0-2d5938135026\\010Credited', 'message', NULL, '0', 'Credited');

delete from ackwell.owned_queues;
insert into ackwell.owned_queues ("name", "virtual_host") overriding system value values
('ackwell.heavy', 'test_55b0f6efb9b541339eb8f5ddde3b922b'),
('error', 'test_55b0f6efb9b541339eb8f5ddde3b922b'),
('Particular.ServiceControl', 'test_55b0f6efb9b541339eb8f5ddde3b922b');

delete from ackwell.replays;
insert into ackwell.replays ("actor", "after_attempts", "edited", "exchange", "failure_id", "id", "job_id", "job_position", "outcome", "reason", "requested_at", "routing_key", "settled_at") overriding system value values
('anonymous', '1', 'true', '', '5f5e1468-4131-adb3-9ddd-f87ae24ba752', '01a2adc0-c56b-7387-bc5f-dd785652f20b', NULL, NULL, 'Sent', NULL, '2026-12-25 15:10:21.523585+00', 'Sales', NULL),
('anonymous', '1', 'false', '', 'ffab3a66-23fc-c50a-4139-021476732ff1', '01a2adc0-c646-72ba-94e7-04bb54bce6d5', '01a2adc0-c635-7465-b683-be4082618d33', '1', 'FailedAgain', E'\\x00\\xFFé\\x80''"
🐇', '2026-12-25 15:10:21.756486+00', 'Sales', '2026-12-25 15:10:21.789905+00'),
('anonymous', '1', 'false', '', 'd8a5f3a4-5f45-0b87-0236-02e3728e0afb', '01a2adc0-c68d-70a1-a8fd-310562832430', NULL, NULL, 'Succeeded', NULL, '2026-12-25 15:10:21.835941+00', 'Sales', '2026-12-25 15:10:21.859837+00'),
('anonymous', '1', 'false', '', '0fb61fdf-7138-f436-69fc-3bd98d64cd59', '01a2adc0-c6bd-7545-9528-f45b16cf4c1e', NULL, NULL, 'Undeliverable', 'cannot deliver to the queue `nowhere`: there is no queue `nowhere` (NO_ROUTE)', '2026-12-25 15:10:21.884386+00', 'nowhere', '2026-12-25 15:10:21.897329+00'),
('anonymous', '1', 'false', '', 'd9f113e8-9add-a43e-2903-cb8610f652f7', '01a2adc0-d2a7-72ac-8b49-b794db84ca96', NULL, NULL, 'Pending', NULL, '2026-12-25 15:10:24.932301+00', 'Sales', NULL);

delete from ackwell.samples;
insert into ackwell.samples ("at", "backlog", "ever_completed", "ever_failed", "overdue_timeouts", "permits_in_use", "queued", "running", "unresolved_failures") overriding system value values
('2026-12-25 15:10:20.942236+00', '0', '0', '0', '0', '0', '0', '0', '0'),
('2026-12-25 15:10:22.770697+00', '4', '3', '2', '1', '1', '0', '2', '6');

delete from ackwell.stream_backlog;
insert into ackwell.stream_backlog ("error", "key", "kind", "since", "stamp") overriding system value values
('event 0 of `account-stopped` (type `Unknown`, id 01a2adc0-c409-71c4-8c1a-98090b9fda4f) cannot be decoded: unknown variant `Unknown`, expected `Credited`', '2d842202-f0e7-ec11-19b1-db135388f360', 'account', '2026-12-25 15:10:21.215444+00', '2'),
(NULL, '07e99801-2c11-37de-cdf3-efbbb1c3ee6d', 'account', '2026-12-25 15:10:24.972235+00', '3'),
(NULL, 'b8260cf7-25d5-deb6-f832-dd098154d7f7', 'log', '2026-12-25 15:10:24.978782+00', '4');

delete from ackwell.stream_states;
insert into ackwell.stream_states ("generation", "id", "is_partial", "is_read_model", "key", "published", "revision", "state", "version") overriding system value values
('0', 'log-1', 'false', 'false', 'b8260cf7-25d5-deb6-f832-dd098154d7f7', '0', '-1', 'null', '-1'),
('0', 'account-1', 'false', 'true', '07e99801-2c11-37de-cdf3-efbbb1c3ee6d', '0', '0', '{"cents":1}', '1'),
('0', E'account-odd\\x00''', 'false', 'true', 'ca3540d6-4af1-55a2-fcb9-c896a2084e9e', '0', '0', '{"cents":1}', '1'),
('0', 'account-child', 'false', 'true', 'a7106b39-ca79-975e-7542-e3955ae78586', '0', '0', '{"cents":0}', '1'),
('0', 'account-7', 'false', 'true', '9b4073fe-69eb-8dd5-f491-a9f68f14ad34', '0', '0', '{"cents":1}', '1');

delete from ackwell.streams;
insert into ackwell.streams ("generation", "id", "key", "revision") overriding system value values
('0', 'account-stopped', '2d842202-f0e7-ec11-19b1-db135388f360', '0'),
('0', E'account-odd\\x00''', 'ca3540d6-4af1-55a2-fcb9-c896a2084e9e', '0'),
('0', 'account-child', 'a7106b39-ca79-975e-7542-e3955ae78586', '0'),
('0', 'account-1', '07e99801-2c11-37de-cdf3-efbbb1c3ee6d', '1'),
('0', 'log-1', 'b8260cf7-25d5-deb6-f832-dd098154d7f7', '1'),
('0', 'account-7', '9b4073fe-69eb-8dd5-f491-a9f68f14ad34', '0');

delete from ackwell.timeout_payloads;
insert into ackwell.timeout_payloads ("body", "content_type", "key", "rescheduled", "version") overriding system value values
(E'\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207', 'text/plain', '62a2fed3-d6e0-8c44-835f-ce71f02210b1', 'false', '1'),
(E'\\000\\001\\002\\003\\004\\005\\006\\007\\010\\011\\012\\013\\014\\015\\016\\017\\020\\021\\022\\023\\024\\025\\026\\027\\030\\031\\032\\033\\034\\035\\036\\037 !"#$%&''()*+,-./0123456789:;<=>?@ABCDEFGHIJKLMNOPQRSTUVWXYZ[\\\\]^_`abcdefghijklmnopqrstuvwxyz{|}~\\177\\200\\201\\202\\203\\204\\205\\206\\207\\210\\211\\212\\213\\214\\215\\216\\217\\220\\221\\222\\223\\224\\225\\226\\227\\230\\231\\232\\233\\234\\235\\236\\237\\240\\241\\242\\243\\244\\245\\246\\247\\250\\251\\252\\253\\254\\255\\256\\257\\260\\261\\262\\263\\264\\265\\266\\267\\270\\271\\272\\273\\274\\275\\276\\277\\300\\301\\302\\303\\304\\305\\306\\307\\310\\311\\312\\313\\314\\315\\316\\317\\320\\321\\322\\323\\324\\325\\326\\327\\330\\331\\332\\333\\334\\335\\336\\337\\340\\341\\342\\343\\344\\345\\346\\347\\350\\351\\352\\353\\354\\355\\356\\357\\360\\361\\362\\363\\364\\365\\366\\367\\370\\371\\372\\373\\374\\375\\376\\377xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx', 'text/plain', '62a2fed3-d6e0-8c44-835f-ce71f02210b1', 'true', '2');

delete from ackwell.timeout_tallies;
insert into ackwell.timeout_tallies ("endpoint_name", "entries", "group_key", "saga_type", "slot", "stage", "timeout_type", "timeouts") overriding system value values
('Sales', '1', '4214452331125276908', 'Shop.OrderSaga', '0', '0', '', '1'),
('Sales', '2', '5247366403472670712', 'Shop.OrderSaga', '0', '3', 'Shop.PaymentDeadline', '1'),
('Sales', '-1', '5247366403472670712', 'Shop.OrderSaga', '1', '1', 'Shop.PaymentDeadline', '-1'),
('Sales', '1', '5247366403472670712', 'Shop.OrderSaga', '1', '2', 'Shop.PaymentDeadline', '1'),
('Sales', '6', '5247366403472670712', 'Shop.OrderSaga', '0', '1', 'Shop.PaymentDeadline', '4'),
('Sales', '2', '5247366403472670712', 'Shop.OrderSaga', '0', '4', 'Shop.PaymentDeadline', '1');

delete from ackwell.timeouts;
insert into ackwell.timeouts ("announced_trigger", "correlation_grams", "correlation_key", "correlation_lower", "due_time", "endpoint_name", "entries", "group_key", "idle_since", "key", "last_changed_at", "later_entry_at", "record", "saga_id", "saga_type", "stage", "timeout_type", "trigger_key", "version") overriding system value values
(NULL, '{57,172,726,730,1124,1209,1366,1426,1430,1780}', 'd6cb553b-3c02-1adc-dd62-9e8328b55c54', 'order-unknown', 'infinity', 'Sales', '1', '4214452331125276908', '2026-12-25 15:10:21.233881+00', 'b23a6a84-39c0-dde5-5158-93e7c90c1e32', '-infinity', NULL, '{"id":"unknown","f":{"n":[17723232610000000,"Rejected",1],"i":"b23a6a84-39c0-dde5-5158-93e7c90c1e32","e":"Sales","s":"Shop.OrderSaga","t":[null,null],"c":["order-unknown",null],"h":["host-1",null],"hi":["7ed84791511e84a9fb38f2be8391ac18",null],"a":["Sales.SagaTimeouts",null]},"s":null,"d":null,"t":null,"h":{"entries":[{"k":"Rejected","v":0,"c":17723232610000000,"r":17982114212364007,"rc":"Cancel","why":"VersionMismatch"}],"cut":false},"p":[]}', 'b23a6a84-39c0-dde5-5158-93e7c90c1e32', 'Shop.OrderSaga', '0', '', NULL, '0'),
(NULL, '{57,182,458,671,1121,1366,1402,1430,1849,2035}', 'e8397280-daea-7867-064f-7328622f55f3', 'order-pending', '2999-01-01 00:00:00+00', 'Sales', '3', '5247366403472670712', NULL, '62a2fed3-d6e0-8c44-835f-ce71f02210b1', '2026-03-01 00:02:00+00', '2026-03-01 00:02:01+00', '{"id":"pending","f":{"n":[17723233210000000,"Rejected",1],"i":"62a2fed3-d6e0-8c44-835f-ce71f02210b1","e":"Sales","s":"Shop.OrderSaga","t":["Shop.PaymentDeadline",[17723233200000000,"Rescheduled",2]],"c":["order-pending",null],"h":["host-1",null],"hi":["7ed84791511e84a9fb38f2be8391ac18",null],"a":["Sales.SagaTimeouts",null]},"s":{"k":"Rescheduled","v":2,"c":17723233200000000,"s":"Saga"},"d":[2,"Rescheduled",324721440000000000],"t":[2,"Rescheduled","t2"],"h":{"entries":[{"k":"Requested","v":1,"c":17723232600000000,"r":17982114212364007,"t":"t1","d":324721440000000000},{"k":"Rescheduled","v":2,"c":17723233200000000,"r":17982114212364007,"t":"t2","d":324721440000000000},{"k":"Rejected","v":0,"c":17723233210000000,"r":17982114212364007,"rc":"Cancel","why":"VersionMismatch"}],"cut":false},"p":[]}', '62a2fed3-d6e0-8c44-835f-ce71f02210b1', 'Shop.OrderSaga', '1', 'Shop.PaymentDeadline', '723f53ef-c97e-5806-4f83-b50489b97ff2', '2'),
(NULL, '{57,60,250,567,995,1203,1366,1367,1381,1430,1942}', 'ef6a3f78-7484-ae70-fbe6-236badfa034c', 'order-in-a-job', '2999-01-01 00:00:00+00', 'Sales', '1', '5247366403472670712', NULL, '02dcbd39-f352-ebbb-0403-55aee9a75e52', '2026-03-01 00:01:00+00', NULL, '{"id":"in-a-job","f":{"n":[17723232600000000,"Requested",1],"i":"02dcbd39-f352-ebbb-0403-55aee9a75e52","e":"Sales","s":"Shop.OrderSaga","t":["Shop.PaymentDeadline",null],"c":["order-in-a-job",null],"h":["host-1",null],"hi":["7ed84791511e84a9fb38f2be8391ac18",null],"a":["Sales.SagaTimeouts",null]},"s":{"k":"Requested","v":1,"c":17723232600000000,"s":"Saga"},"d":[1,"Requested",324721440000000000],"t":[1,"Requested","t1"],"h":{"entries":[{"k":"Requested","v":1,"c":17723232600000000,"r":17982114213729820,"t":"t1","d":324721440000000000}],"cut":false},"p":[{"v":1,"r":false,"t":"text/plain","b":"dmVyc2lvbiAx"}]}', '02dcbd39-f352-ebbb-0403-55aee9a75e52', 'Shop.OrderSaga', '1', 'Shop.PaymentDeadline', '9a4687cd-fd37-7aa5-8111-76c95fb15cbf', '1'),
(NULL, '{115,431,728,1296,1473}', 'f5fe9d54-7bb1-39cc-7518-b77391c07f60', E'zoë\\x00', '2999-01-01 00:00:00+00', 'Sales', '1', '5247366403472670712', NULL, '5de6a9aa-0fb2-aaaf-401f-01a8cfe628a5', '2026-03-01 00:01:00+00', NULL, E'{"id":"odd\\\\\\\\x00\\303\\251\\\\\\\\x5Cx80/''","f":{"n":[17723232600000000,"Requested",1],"i":"316b50c9-3d5f-63b1-ed34-b269228ad411","e":"Sales","s":"Shop.OrderSaga","t":["Shop.PaymentDeadline",null],"c":["Zo\\303\\253\\\\\\\\x00",null],"h":["host-1",null],"hi":["7ed84791511e84a9fb38f2be8391ac18",null],"a":["Sales.SagaTimeouts",null]},"s":{"k":"Requested","v":1,"c":17723232600000000,"s":"Saga"},"d":[1,"Requested",324721440000000000],"t":[1,"Requested","t1"],"h":{"entries":[{"k":"Requested","v":1,"c":17723232600000000,"r":17982114213729820,"t":"t1","d":324721440000000000}],"cut":false},"p":[{"v":1,"r":false,"t":"text/plain","b":"dmVyc2lvbiAx"}]}', '316b50c9-3d5f-63b1-ed34-b269228ad411', 'Shop.OrderSaga', '1', 'Shop.PaymentDeadline', '69742973-97f4-d89c-36a9-4fa9c8ac1583', '1'),
(NULL, '{57,426,980,1149,1366,1430,1657,1666}', '8986a496-d345-6dd7-9d70-a332de109670', 'order-fired', '2999-01-01 00:00:00+00', 'Sales', '2', '5247366403472670712', '2026-12-25 15:10:21.331609+00', '84448fd2-0557-6885-9ded-70df0fc4b50c', '2026-03-01 00:01:03+00', NULL, '{"id":"fired","f":{"n":[17723232630000000,"Triggered",1],"i":"84448fd2-0557-6885-9ded-70df0fc4b50c","e":"Sales","s":"Shop.OrderSaga","t":["Shop.PaymentDeadline",null],"c":["order-fired",null],"h":["host-1",null],"hi":["7ed84791511e84a9fb38f2be8391ac18",null],"a":["Sales.SagaTimeouts",null]},"s":{"k":"Triggered","v":1,"c":17723232630000000,"s":"Saga"},"d":[1,"Requested",324721440000000000],"t":[1,"Triggered","t1"],"h":{"entries":[{"k":"Requested","v":1,"c":17723232600000000,"r":17982114213366311,"t":"t1","d":324721440000000000},{"k":"Triggered","v":1,"c":17723232630000000,"r":17982114213961605,"t":"t1"}],"cut":false},"p":[{"v":1,"r":false,"t":"text/plain","b":"dmVyc2lvbiAx"}]}', '84448fd2-0557-6885-9ded-70df0fc4b50c', 'Shop.OrderSaga', '3', 'Shop.PaymentDeadline', NULL, '1'),
(NULL, '{5,57,213,269,370,395,770,1366,1430,1781}', '8d1904a9-6acd-8ac5-6d9d-34036bdad494', 'order-overdue', '2020-01-01 00:00:00.123456+00', 'Sales', '1', '5247366403472670712', NULL, '7038dedb-22f1-eafb-467a-c263ceaf9dc5', '2026-03-01 00:01:00+00', NULL, '{"id":"overdue","f":{"n":[17723232600000000,"Requested",1],"i":"7038dedb-22f1-eafb-467a-c263ceaf9dc5","e":"Sales","s":"Shop.OrderSaga","t":["Shop.PaymentDeadline",null],"c":["order-overdue",null],"h":["host-1",null],"hi":["7ed84791511e84a9fb38f2be8391ac18",null],"a":["Sales.SagaTimeouts",null]},"s":{"k":"Requested","v":1,"c":17723232600000000,"s":"Saga"},"d":[1,"Requested",15778368001234567],"t":[1,"Requested","t1"],"h":{"entries":[{"k":"Requested","v":1,"c":17723232600000000,"r":17982114213366311,"t":"t1","d":15778368001234567}],"cut":false},"p":[{"v":1,"r":false,"t":"text/plain","b":"dmVyc2lvbiAx"}]}', '7038dedb-22f1-eafb-467a-c263ceaf9dc5', 'Shop.OrderSaga', '2', 'Shop.PaymentDeadline', 'c8616747-2eac-6544-c484-85ac860b6fc7', '1'),
(NULL, '{57,363,472,584,1190,1257,1366,1430,1534,1762,1965}', '579850a8-a563-6f8b-18fb-4257eb7fba44', 'order-canceled', '2999-01-01 00:00:00+00', 'Sales', '2', '5247366403472670712', '2026-12-25 15:10:21.57636+00', 'f12fde68-4b2e-d4c6-27b7-77a0d2346ef7', '2026-03-01 00:01:02+00', NULL, '{"id":"canceled","f":{"n":[17723232620000000,"Canceled",1],"i":"f12fde68-4b2e-d4c6-27b7-77a0d2346ef7","e":"Sales","s":"Shop.OrderSaga","t":["Shop.PaymentDeadline",null],"c":["order-canceled",null],"h":["host-1",null],"hi":["7ed84791511e84a9fb38f2be8391ac18",null],"a":["Sales.SagaTimeouts",null]},"s":{"k":"Canceled","v":1,"c":17723232620000000,"s":"Operator"},"d":[1,"Requested",324721440000000000],"t":[1,"Requested","t1"],"h":{"entries":[{"k":"Requested","v":1,"c":17723232600000000,"r":17982114213729820,"t":"t1","d":324721440000000000},{"k":"Canceled","v":1,"c":17723232620000000,"r":17982114215938736,"o":"01a2adc0-c536-7522-ac1b-2ad7a9d715c9"}],"cut":false},"p":[{"v":1,"r":false,"t":"text/plain","b":"dmVyc2lvbiAx"}]}', 'f12fde68-4b2e-d4c6-27b7-77a0d2346ef7', 'Shop.OrderSaga', '4', 'Shop.PaymentDeadline', NULL, '1');

delete from ackwell.workers;
insert into ackwell.workers ("alive_until", "handlers", "host", "id", "pid", "seen_at", "started_at", "unreachable", "version") overriding system value values
('2026-12-25 15:10:29.829748+00', '{Ackwell.CancelTimeout,Ackwell.RescheduleTimeout,Ackwell.TriggerTimeout,Credit,Heavy,Paused}', 'vm', '01a2adc0-bf25-72ae-9315-e6ad909eff92', '6243', '2026-12-25 15:10:24.829748+00', '2026-12-25 15:10:20.799527+00', '{}', '0.1.0');

select setval('ackwell.audit_id_seq', 17);
select setval('ackwell.command_epochs', 7);
select setval('ackwell.command_lanes_to_check_id_seq', 1);
select setval('ackwell.command_order', 15);
select setval('ackwell.command_runs_id_seq', 3);
select setval('ackwell.event_log_id_seq', 17);
select setval('ackwell.outbox_id_seq', 32);
select setval('ackwell.stream_backlog_stamp_seq', 4);
commit;
