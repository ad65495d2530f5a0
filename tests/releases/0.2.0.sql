-- A database of Ackwell 0.2.0, made by tests/tests/it/release. Do not edit it.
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

-- Migration 0009_delivery_guarantees.sql
-- What keeps effects from being lost, messages from being merged and order from being broken. Workers of 0.1.0 cannot
-- run on the result.

-- A worker checks the schema only when it starts, so none may be running. One that has been killed counts as alive for
-- up to five seconds, which is waited out. The table is locked only afterwards, as a lock would silence live workers.
do $$
declare
    checked_at timestamptz;
    alive text;
begin
    for unused in 1..60 loop
        checked_at := clock_timestamp();
        exit when not exists (select from ackwell.workers where alive_until > checked_at);
        perform pg_sleep(0.1);
    end loop;
    lock ackwell.workers in share mode;
    select string_agg(format('%s (pid %s)', host, pid), ', ' order by host, pid) into alive
    from ackwell.workers where alive_until > checked_at;
    if alive is not null then
        raise object_in_use using message = format(
            'the database cannot be migrated while workers of 0.1.0 are running: %s. Nothing was changed. '
            'Stop every 0.1.0 worker, then start the new ones or run `ackwell migrate`', alive);
    end if;
end $$;
update ackwell.fleet set oldest_version = 9;

-- The retentions, which bind the fleet, as each worker has them, in seconds. The rows of 0.1.0 have none.
alter table ackwell.workers add commands_retention float8, add errors_retention float8, add audit_retention float8;

-- The relay works on each destination by itself, and notes why a message cannot leave. An application that inserts
-- into the outbox names none of these columns.
alter table ackwell.outbox
    -- The exchange or, for the default exchange, the queue. It is a hash, as a name can be too long for an index.
    add column destination bigint not null generated always as (
        hashtextextended(case when exchange = '' then 'q' || routing_key else 'x' || exchange end collate "C", 0)) stored,
    -- Why the last try failed, and when the first one did.
    add column problem text,
    add column blocked_since timestamptz;

drop index ackwell.outbox_next;
create index outbox_due on ackwell.outbox (available_at);
create index outbox_next on ackwell.outbox (destination, available_at, id);
create index outbox_blocked on ackwell.outbox (destination, blocked_since) where blocked_since is not null;

-- Under a publication for logical replication, PostgreSQL refuses to delete from a table that has no primary key.
alter table ackwell.command_tally add column id bigint generated always as identity primary key;
alter table ackwell.failure_count_changes add column id bigint generated always as identity primary key;
alter table ackwell.job_tallies add column id bigint generated always as identity primary key;

-- A lease's epoch is now a random number. A sequence gives out the same numbers again after a failover or a restore.
drop sequence ackwell.command_epochs;
drop function ackwell.complete_alone;

-- For the same reason, the relay names a message by its id together with this time.
alter table ackwell.outbox add added_at timestamptz not null default now();

-- Set for a message that came with no id, so that its redelivery can be recognised.
alter table ackwell.commands add fingerprint uuid;
create index commands_fingerprint on ackwell.commands (fingerprint, seq) where fingerprint is not null;
-- The broker is known to have the acknowledgements of a queue up to this command.
create table ackwell.acknowledgements (queue text primary key, through bigint not null);

-- When its handler last refused it or could not be reached, if that is how its last run ended.
alter table ackwell.command_queue add refused_at timestamptz;

alter table ackwell.command_types
    add registered_at timestamptz not null default '-infinity',
    -- While it is not registered: whether its commands also name other types, whose handlers could run them.
    add has_bases boolean not null default true,
    -- Whether its HTTP handler has ever stated effects in a reply.
    add states_effects boolean not null default false;
alter table ackwell.command_types alter has_bases set default false;

-- An equal failure, of which this one may only be a second delivery.
alter table ackwell.failures add possible_duplicate_of uuid;
create index failures_token on ackwell.failures (token) where token is not null;

alter table ackwell.failure_attempts
    -- The properties with their credentials masked, if they have any. Callers below admin search these.
    add masked_properties bytea,
    -- The start of a compressed body, with the compression undone.
    add decoded_body bytea,
    -- False until a sweep has filled in those two for an attempt that was stored without them.
    add is_searchable boolean not null default false;
alter table ackwell.failure_attempts alter is_searchable set default true;
create index failure_attempts_unsearchable on ackwell.failure_attempts (failure_id) where not is_searchable;

-- It is not unique, as a stream may have repeats from before it. Appends check it while they hold the stream's lock.
create index events_id on ackwell.events (stream, id);

-- Appends in the caller's transaction, and returns the revision of the last event. An event that the stream has already
-- is not appended again. `cause` is the id of the command that appends, if there is one.
create function ackwell.append_events(stream text, expected_revision bigint, written json, cause text) returns bigint
language plpgsql as $$
declare
    events jsonb := written;
    -- The places of the events that are new.
    fresh bigint[];
    head ackwell.streams;
    problem text;
    repeated_at bigint;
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

    insert into ackwell.streams as s (key, id) values (ackwell.key(stream), stream)
    on conflict (key) do update set revision = s.revision returning * into head;

    -- Each event is compared with the first that has its id: in the stream, or else in this append.
    select coalesce(array_agg(place order by place) filter (where is_new), '{}'), max(known.revision),
           min(event ->> 'id') filter (where not is_new and (
               event ->> 'type' <> coalesce(known.type, earliest ->> 'type')
               or coalesce(event -> 'data', '{}') <> coalesce(known.data::jsonb, earliest -> 'data', '{}')))
    into fresh, repeated_at, problem
    from (select event, place, first_value(event) over same_id as earliest, row_number() over same_id as nth
          from jsonb_array_elements(events) with ordinality as given (event, place)
          window same_id as (partition by event ->> 'id' order by place)) numbered
    left join lateral (select e.revision, e.type, e.data from ackwell.events e
                       where e.stream = head.key and e.id = event ->> 'id' limit 1) known on true,
    lateral (select event ->> 'id' is null or (nth = 1 and known.revision is null)) as judged (is_new);
    if problem is not null then
        raise unique_violation using
            message = format('the event id `%s` is in use for another type or other data', problem);
    elsif fresh = '{}' and repeated_at is not null then
        return repeated_at;
    end if;

    if head.revision <> expected_revision then
        raise serialization_failure using detail = jsonb_build_object('actual_revision', head.revision)::text,
            message = format('revision conflict: `%s` is at revision %s, and %s was expected',
                             stream, head.revision, expected_revision);
    end if;

    insert into ackwell.events (stream, revision, id, type, command_id, data, metadata)
    select head.key, head.revision + nth, coalesce(event ->> 'id', gen_random_uuid()::text), event ->> 'type', cause,
           coalesce(event -> 'data', '{}'), coalesce(event ->> 'metadata', '{}')::json
    from json_array_elements(written) with ordinality as given (event, place)
    join unnest(fresh) with ordinality as kept (place, nth) using (place) order by nth;
    if found then
        update ackwell.streams s set revision = s.revision + cardinality(fresh) where s.key = head.key;
        insert into ackwell.stream_backlog (key, kind) values (head.key, head.kind)
        on conflict (key) do update set stamp = excluded.stamp;
    end if;
    return head.revision + cardinality(fresh);
end $$;
revoke execute on function ackwell.append_events from public;

-- For other services.
create or replace function ackwell.append(stream text, expected_revision bigint, events jsonb) returns bigint
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform pg_notify('ackwell', 'streams');
    return ackwell.append_events(stream, expected_revision, events::json, null);
end $$;
-- End of the migration

-- Migration 0010_scheduler.sql
-- One scheduler, and receipts for handlers' own transactions.

-- The state `claimed` is new: a worker has leased the command, and lined it up behind one that is running.
alter table ackwell.command_queue
    -- The worker that took it from the heavy queue. It counts against that worker's pool until its first run has ended,
    -- though any worker may run it.
    add pool uuid,
    -- For a possible poison message: how many such commands one worker may run at once, this one included.
    add group_size integer;
create index command_queue_pools on ackwell.command_queue (pool, type_key) where pool is not null;
create index command_runs_lost on ackwell.command_runs (worker, ended_at) where outcome <> 'Failed';

-- Proof that a handler's own transaction has committed. The command then completes, whatever becomes of its worker.
create table ackwell.command_receipts (
    seq bigint primary key,
    written_at timestamptz not null default clock_timestamp(),
    conflicts integer not null,
    -- In seconds.
    ran_for double precision,
    -- JSON
    result text,
    -- The commands that the handler sent to its own fleet, which are recorded together with the outcome.
    sent_properties bytea[] not null,
    sent_bodies bytea[] not null,
    -- The keys whose commands it canceled.
    canceled_keys uuid[] not null,
    -- What it left for the features, such as the changes to its saga.
    notes text[] not null
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, autovacuum_vacuum_cost_delay = 0,
        vacuum_truncate = false);

-- The last statement of a handler's own transaction. Returns false if the lease has ended or a cancel was requested.
--
-- `for key share` does not conflict with renewals, at any isolation level. It does conflict with whatever ends a lease or
-- requests a cancel, as those delete the row or lock it `for update`. So even a transaction with an old snapshot cannot
-- miss them, and they cannot miss its receipt.
create function ackwell.write_receipt(
    own_seq bigint, own_epoch bigint, new_conflicts int, seconds float8, own_result text, properties bytea[],
    bodies bytea[], keys uuid[], own_notes text[], idle_ms text)
returns boolean language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set plan_cache_mode = force_generic_plan set lock_timeout = 0
as $$
declare
    -- From here on the transaction holds a lock that a take-over needs, so a frozen worker must not keep it open.
    idle_timeout text := set_config('idle_in_transaction_session_timeout', idle_ms, true);
begin
    insert into ackwell.command_receipts
        (seq, conflicts, ran_for, result, sent_properties, sent_bodies, canceled_keys, notes)
    select seq, new_conflicts, seconds, own_result, properties, bodies, keys, own_notes from ackwell.command_queue
    where seq = own_seq and epoch = own_epoch and not cancel_requested for key share;
    return found;
end $$;

drop function ackwell.complete_own;

-- No handler's transaction ends a command any more, so none can leave an aggregate without a head.
update ackwell.command_queue set position = 0, available_at = now()
where position > 0 and seq in (
    select (select seq from ackwell.command_queue where lane = unchecked.lane order by position limit 1)
    from ackwell.command_lanes_to_check unchecked);
drop table ackwell.command_lanes_to_check;
-- End of the migration

-- Migration 0011_flow_control.sql
-- Limits, tenants, priorities, keys and expiry. A priority is -1 for low, 0 for normal and 1 for high.

alter table ackwell.commands add tenant text, add priority smallint not null default 0, add command_key text;
alter table ackwell.command_types add tenant_pointer text, add priority smallint;

-- Null for a command that an operator canceled.
alter table ackwell.command_outcomes add canceled_because text, add replaced_by text;

-- `class` now also has 4 for a command with a key, and 16 times its priority. A head has the highest priority of its lane.
alter table ackwell.command_queue
    -- ackwell.short_key(tenant), or 0 for none.
    add tenant_key bigint not null default 0,
    -- The gate behind which it waits for a limit, or 0 for none.
    add gate bigint not null default 0,
    -- Set while it waits for a time. `available_at` is now set only while it can be claimed, and is its place in the queue.
    add due_at timestamptz,
    -- While it is leased: one permit for each of its limits, written SLOT:NAME:VALUE.
    add permits text[],
    -- The priority of a follower, if that is above the one of the command in front of it.
    add lends smallint,
    -- ackwell.key(tenant || newline || key)
    add command_key uuid,
    -- When the first of the commands arrived that this one has replaced. Null if nothing replaces it, as for a replay.
    add first_arrival timestamptz,
    -- From this time it does not start. A command that has been replaced, or canceled by its key, has -infinity and a reason.
    add expires_at timestamptz,
    add canceled_because text,
    add replaced_by text;

drop index ackwell.command_queue_claims, ackwell.command_queue_delayed, ackwell.command_queue_permits;
update ackwell.command_queue set due_at = coalesce(available_at, queued_at), available_at = null
where available_at > now() or joins_lane is not null;
update ackwell.command_queue set permits = array[permit_slot || ':heavy:'] where permit is not null and permit_slot is not null;
alter table ackwell.command_queue drop permit, drop permit_slot;

create index command_queue_claims on ackwell.command_queue (type_key, gate, class, tenant_key, available_at, seq)
    where available_at is not null;
create index command_queue_due on ackwell.command_queue (due_at, seq) where due_at is not null;
create index command_queue_permits on ackwell.command_queue (seq) where permits is not null;
create index command_queue_lenders on ackwell.command_queue (lane, lends) where lends is not null;
create index command_queue_keys on ackwell.command_queue (command_key) where command_key is not null;
create index command_queue_expiry on ackwell.command_queue (expires_at) where expires_at is not null and worker is null;

-- A command that a limit for each tenant, aggregate or value has turned away waits behind a gate, with all others of its
-- type and class that have the same keys. A claim looks only behind open gates, and the last command takes its gate away.
create table ackwell.limit_gates (
    id bigint primary key,
    type_key bigint not null,
    class smallint not null,
    -- Each is written NAME:VALUE.
    keys text[] not null,
    -- The key that last closed it, or empty while its commands wait for something else. For a rate, `until` is the time of the next token.
    blocked_on text not null,
    until timestamptz,
    -- Whoever frees a permit opens its gates. In case that is missed, a gate also opens by itself.
    opens_at timestamptz not null,
    -- The tenant that had the last turn.
    last_tenant bigint not null default 0
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = false);
create index limit_gates_turns on ackwell.limit_gates (type_key, class, opens_at);
create index limit_gates_blockers on ackwell.limit_gates (blocked_on);

-- The state of a rate for one key, in microseconds. A sweep deletes it once `paid_until` has passed.
create table ackwell.limit_buckets (
    key text primary key,
    paid_until bigint not null,
    token_interval bigint not null
) with (fillfactor = 70, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = false);

-- An operator's values. They outlive the workers.
create table ackwell.limit_overrides (name text primary key, concurrency integer, rate text);

alter table ackwell.workers
    -- The limits that it declares, the heavy one among them.
    add limits jsonb not null default '[]',
    -- The tenants that rest on this worker, each as type_key # tenant_key.
    add throttled bigint[] not null default '{}';

-- What the live workers and the operators have said about limits. With `count_silent`, the workers whose heartbeats have
-- expired count too.
create function ackwell.limits(count_silent boolean) returns jsonb language plpgsql stable as $$
begin
    return jsonb_build_object(
        'declared', array(select distinct limits from ackwell.workers where count_silent or alive_until > now()),
        'overrides', array(select to_jsonb(o) from ackwell.limit_overrides o order by name));
end $$;
-- End of the migration

-- Migration 0012_sagas.sql
-- The fleet's own sagas. Their timeouts are also reported into `timeouts`, as any endpoint's are.

-- The state `parked` is new: the command came before its saga, and has left its lane until the saga starts or `due_at`
-- comes. It then joins `joins_lane` in the order of its arrival. The flag stays set, as a command is parked only once.
alter table ackwell.command_queue add parked boolean not null default false;
create index command_queue_parked on ackwell.command_queue (joins_lane) where parked and joins_lane is not null;

create table ackwell.sagas (
    id uuid primary key,
    -- ackwell.key of its aggregate. Of the sagas that share one, only the newest can be open.
    aggregate_key uuid not null,
    started_at timestamptz not null,
    changed_at timestamptz not null,
    -- A completed saga stays for a while, so that late messages can be told from early ones.
    completed_at timestamptz,
    -- How many entries its history has ever had.
    entries bigint not null,
    state_version bigint not null,
    type text not null,
    key text not null,
    -- JSON
    state text not null
) with (fillfactor = 80);
create index sagas_aggregate on ackwell.sagas (aggregate_key, completed_at);
create index sagas_open on ackwell.sagas (type, id) where completed_at is null;
create index sagas_age on ackwell.sagas (completed_at) where completed_at is not null;

-- The pending timeouts. One stays until its handler has committed, or it is canceled.
create table ackwell.saga_timers (
    id uuid primary key,
    saga_id uuid not null,
    version bigint not null,
    due_time timestamptz not null,
    -- Whether the command for this version has been recorded.
    is_sent boolean not null default false,
    name text not null,
    type text not null,
    properties bytea not null,
    body bytea not null
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 50000);
create index saga_timers_saga on ackwell.saga_timers (saga_id);
create index saga_timers_due on ackwell.saga_timers (due_time) where not is_sent;

-- A saga has a fixed number of slots, so each new entry of a long history takes the place of the oldest.
create table ackwell.saga_history (
    saga_id uuid not null,
    slot smallint not null,
    number bigint not null,
    -- JSON
    entry text not null,
    primary key (saga_id, slot)
);

-- The report that answered an operator's request, for when the request is delivered again.
create table ackwell.saga_answers (
    operation_id uuid primary key,
    answered_at timestamptz not null default now(),
    properties bytea not null,
    body bytea not null
);
create index saga_answers_age on ackwell.saga_answers (answered_at);
-- End of the migration

-- Migration 0013_batches.sql
-- Batches of commands.

-- The member of a batch that the command is.
alter table ackwell.commands add member uuid;
alter table ackwell.command_queue add member uuid;

create table ackwell.batches (
    number bigint generated always as identity primary key,
    -- ackwell.key(id). It is null once the batch has expired, while its members are being deleted.
    key uuid unique,
    created_at timestamptz not null default now(),
    changed_at timestamptz not null default now(),
    -- When the first member ended without completing, and when the last one completed. Each sends its callback.
    failed_at timestamptz,
    completed_at timestamptz,
    -- These leave out what is still in `batch_changes`.
    total bigint not null default 0,
    completed bigint not null default 0,
    failed bigint not null default 0,
    id text not null,
    parent_id text not null,
    -- JSON
    then_callback text,
    failure_callback text
);
create index batches_age on ackwell.batches (changed_at) where completed + failed = total and key is not null;
create index batches_expired on ackwell.batches (number) where key is null;

-- A member has its own copy of its outcome, as its command may expire before the batch ends. The members of a page tend
-- to end together, so each page keeps room for a second version of all its rows. Their updates then leave the indexes alone.
create table ackwell.batch_members (
    -- They ascend in the order of sending.
    member uuid primary key,
    batch bigint not null,
    -- Set for one that was set aside before it became a command.
    failure_id uuid,
    -- Whether it had a status before its last change, for the statement that makes the change to return.
    had_failed boolean not null default false,
    -- Equal members that were set aside have one failure, and this in common. Its replay ends them all.
    twin_key uuid,
    command_id text not null,
    type text not null,
    -- Null until it has ended, and during a replay. Any status but `Completed` can still become that.
    status text,
    -- JSON
    result text,
    error text
) with (fillfactor = 45);
create index batch_members_batch on ackwell.batch_members (batch, member);
create index batch_members_twins on ackwell.batch_members (twin_key) where twin_key is not null;

-- Whoever adds or ends members only inserts here, so members never wait for each other. One worker folds these rows into
-- `batches`. A member is added before it ends, so no count in the order of `id` can show a batch as done too early.
create table ackwell.batch_changes (
    id bigint generated always as identity primary key,
    batch bigint not null,
    added bigint not null default 0,
    completed bigint not null default 0,
    failed bigint not null default 0,
    -- The failed members that have now completed, been replayed or been dropped.
    recovered bigint not null default 0
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);
create index batch_changes_batch on ackwell.batch_changes (batch);
-- End of the migration

-- Migration 0014_schedules.sql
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
-- End of the migration

-- Migration 0015_message_checks.sql
-- The checks of a message and of a handler's effects, for the functions that applications call. A worker reads the same
-- JSON only after the caller has committed, so what it would refuse must be refused here. Each `…_problem` returns null
-- if all is well.

-- PostgreSQL cannot look into JSON that has a NUL or half of a surrogate pair anywhere, though a body may have them. In
-- this copy they are U+FFFF, which the checks refuse in all but bodies and results.
create function ackwell.inspectable(written text) returns json language plpgsql immutable as $$
begin
    if written ~* E'\\\\u(0000|d[89a-f])' then
        written := regexp_replace(
            replace(written, E'\\\\', E'\\u005c'),
            E'\\\\u0000|\\\\ud[89ab]..(?!\\\\ud[c-f])|(?<!\\\\ud[89ab]..)\\\\ud[c-f]..', E'\\\\uffff', 'gi');
    end if;
    return written::json;
end $$;

-- The forms of `time::parse_duration` in ackwell-messages.
create function ackwell.is_duration(written text) returns boolean language plpgsql immutable as $$
declare
    parts text[];
begin
    written := btrim(written, E' \t\r\n');
    parts := string_to_array(written, ':');
    if written ilike 'p%' then
        parts := regexp_match(upper(written), '^P([^T]*)T?(.*)');
        written := parts[1] || lower(parts[2]);
    elsif cardinality(parts) = 3 then
        written := format('%sh %sm %ss', regexp_replace(parts[1], '[.]', 'd '), parts[2], parts[3]);
    end if;
    if written ~ '(^|[^a-zA-Z])M($|[^a-zA-Z])' or written !~* '^( *[0-9]{1,20}([.][0-9]{1,9})? *[a-zµ]+)+$' then
        return written = '0';
    end if;
    -- A fraction must come to whole nanoseconds, and from hours on to whole seconds.
    return (select coalesce(sum(part[1]::numeric * unit) <= 3153600000 and bool_and(case
                when unit = 1e-9 then strpos(part[1], '.') = 0
                else part[1]::numeric * unit % case when unit < 3600 then 1e-9 else 1 end = 0 end), false)
            from regexp_matches(lower(written), '([0-9.]+) *([a-zµ]+)', 'g') as part, lateral (select case
                when part[2] ~ '^(nanos|nsec|ns)$' then 1e-9
                when part[2] ~ '^(usec|us|µs)$' then 1e-6
                when part[2] ~ '^(millis|msec|ms)$' then 1e-3
                when part[2] ~ '^(seconds?|secs?|s)$' then 1
                when part[2] ~ '^(minutes?|mins?|m)$' then 60
                when part[2] ~ '^(hours?|hrs?|h)$' then 3600
                when part[2] ~ '^(days?|d)$' then 86400
                when part[2] ~ '^(weeks?|wks?|w)$' then 604800
                when part[2] ~ '^months?$' then 2630016
                when part[2] ~ '^(years?|yrs?|y)$' then 31557600
                else 'NaN'::numeric end) as known (unit));
end $$;

-- The forms of `time::parse` in ackwell-messages.
create function ackwell.is_time(written text) returns boolean language plpgsql immutable as $$
declare
    part text[] := regexp_match(upper(btrim(written, E' \t\r\n')),
        '^([0-9]{4})-(0?[1-9]|1[0-2])-([0-9]{1,2})[T ](?:[01]?[0-9]|2[0-3]):[0-5][0-9](?:'
        '(?::(?:[0-5][0-9]|60)(?:[.][0-9]+)?)?(?: ?(?:Z|UTC|[+-](?:[01][0-9]|2[0-3])(?::?[0-5][0-9])?))?'
        '|(?<= [0-9][0-9]:[0-9][0-9]):[0-5][0-9]:[0-9]{6} Z)$');
begin
    -- The calendar repeats every 400 years, and PostgreSQL has no year 0.
    return coalesce(extract(day from make_date(part[1]::int + 400, part[2]::int, 1) + (part[3]::int - 1)) = part[3]::int,
                    false);
end $$;

-- `kinds` has the JSON types that each key may have. Any key may also be null, which counts as absent.
create function ackwell.shape_problem(object json, kinds jsonb) returns text language plpgsql immutable as $$
declare
    field record;
    seen text[] := '{}';
begin
    if json_typeof(object) is distinct from 'object' then
        return 'it must be a JSON object';
    end if;
    for field in select key, json_typeof(value) as kind, kinds ->> key as allowed from json_each(object) loop
        if field.allowed is null then
            return format('it has the key `%s`, which is none of `%s`', left(field.key, 100),
                          (select string_agg(known, '`, `' order by known) from jsonb_object_keys(kinds) known));
        elsif field.key = any(seen) then
            return format('it has the key `%s` twice', field.key);
        elsif field.allowed <> 'any' and field.kind <> 'null' and strpos(field.allowed, field.kind) = 0 then
            return format('`%s` must be of the JSON type %s, not %s', field.key, field.allowed, field.kind);
        end if;
        seen := seen || field.key;
    end loop;
    return null;
end $$;

-- For a tenant, a key, or the name of a batch or a timeout.
create function ackwell.is_name(name text, max_bytes int) returns boolean language sql immutable
as $$ select octet_length(name) between 1 and max_bytes and name !~ E'[\u0001-\u001F\u007F-\u009F\uFFFF]' $$;

-- `further_kinds` are the keys that it may have beside those of a message.
create function ackwell.message_problem(message json, max_body_bytes int, further_kinds jsonb default '{}') returns text
language plpgsql immutable as $$
declare
    problem text := ackwell.shape_problem(message, further_kinds || '{
        "type": "string", "body": "any", "queue": "string", "exchange": "string", "routing_key": "string",
        "id": "string or number", "aggregate": "string or number", "delay": "string", "at": "string", "heavy": "boolean",
        "tenant": "string or number", "priority": "string or number", "expires": "string or number",
        "key": "string or number", "keep_first": "boolean", "max_delay": "string or number", "headers": "object"}');
    m record;
    body_bytes int;
begin
    if problem is not null then
        return problem;
    end if;
    body_bytes := coalesce(octet_length((message -> 'body')::text), 0);
    select * into m from json_to_record(message) as fields (
        type text, queue text, exchange text, routing_key text, id text, aggregate text, delay text, at text, heavy bool,
        tenant text, priority text, expires text, key text, max_delay text, headers json);
    problem := case
        when m.type is null or octet_length(btrim(m.type, E' \t\r\n')) not between 1 and 16384
            then '`type` must be text of 1 to 16384 bytes'
        when octet_length(m.id) not between 1 and 16384 then '`id` must have from 1 to 16384 bytes'
        when octet_length(m.aggregate) not between 1 and 16384 then '`aggregate` must have from 1 to 16384 bytes'
        when octet_length(m.queue) not between 1 and 255 then '`queue` must have from 1 to 255 bytes'
        when octet_length(m.exchange) not between 1 and 255 then '`exchange` must have from 1 to 255 bytes'
        when m.exchange is null and m.routing_key is not null then '`routing_key` has no effect without `exchange`'
        when m.exchange is not null and octet_length(coalesce(m.routing_key, m.type)) > 255
            then '`routing_key` may have at most 255 bytes'
        when num_nonnulls(m.queue, m.exchange, nullif(m.heavy, false)) > 1
            then 'a message has only one of `queue`, `exchange` and `heavy`'
        when m.delay is not null and m.at is not null then 'a message has either `delay` or `at`'
        when m.delay is not null and not ackwell.is_duration(m.delay)
            then format('`delay`: `%s` is not a duration of at most 100 years with a clear unit, such as 500ms, 90s, 2h or 7d',
                        left(m.delay, 80))
        when m.at is not null and not ackwell.is_time(m.at)
            then format('`at`: `%s` is not a date and time such as 2027-03-06T12:00:00Z', left(m.at, 80))
        when body_bytes > max_body_bytes then format('`body` has %s bytes; the limit is %s', body_bytes, max_body_bytes)
        when octet_length(m::text) > 120000 then 'its headers and names may have at most 120000 bytes in all'
        when strpos(m::text, chr(65535)) > 0 or strpos(m.headers::text, E'\\uffff') > 0
            then 'only `body` may have a NUL or half of a surrogate pair'
    end;
    if problem is null and m.headers is not null then
        select format('`headers.%s` must be text or a number, under a name of 1 to 255 bytes', left(h.key, 100))
        into problem from json_each(m.headers) h
        where json_typeof(h.value) not in ('string', 'number') or octet_length(h.key) not between 1 and 255 limit 1;
    end if;
    return problem;
end $$;

-- For the list at `path` in some effects.
create function ackwell.messages_problem(messages json, path text) returns text language plpgsql immutable as $$
begin
    if json_typeof(messages) is distinct from 'array' then
        return null;
    end if;
    return (select format('`%s[%s]`: %s', path, place - 1, problem)
            from json_array_elements(messages) with ordinality as given (message, place),
                 ackwell.message_problem(message, 16777216) as problem
            where problem is not null limit 1);
end $$;

-- What would make intake set a well-formed message aside. In a handler's effects that never fails the sender.
create function ackwell.flow_problem(message json) returns text language plpgsql immutable as $$
declare
    m record;
begin
    select * into m from json_to_record(message)
        as fields (tenant text, priority text, expires text, key text, keep_first bool, max_delay text);
    return case
        when m.tenant <> '' and not ackwell.is_name(m.tenant, 255)
            then '`tenant` may have at most 255 bytes, and no control character'
        when m.key <> '' and not ackwell.is_name(m.key, 1024)
            then '`key` may have at most 1024 bytes, and no control character'
        when m.priority <> '' and lower(btrim(m.priority)) not in ('high', 'normal', 'low')
            then '`priority` must be high, normal or low'
        when m.expires <> '' and not (ackwell.is_duration(m.expires) or ackwell.is_time(m.expires))
            then '`expires` must be a duration such as 90s, or a time such as 2027-03-06T12:00:00Z'
        when m.max_delay <> '' and not ackwell.is_duration(m.max_delay) then '`max_delay` must be a duration such as 90s'
        when coalesce(m.key, '') = '' and (m.keep_first or m.max_delay <> '')
            then '`keep_first` and `max_delay` have no effect without `key`'
    end;
end $$;

-- For the effect `saga` of a handler of this saga, whose aggregate is `saga:TYPE:KEY`.
create function ackwell.saga_problem(effect json, saga uuid, saga_aggregate text) returns text language plpgsql stable as $$
declare
    problem text := ackwell.shape_problem(effect, '{
        "state": "any", "timeouts": "array", "cancel_timeouts": "array", "complete": "boolean",
        "id": "any", "type": "any", "key": "any", "version": "any"}');
    timeouts json;
    canceled json;
    prefix text := substring(saga_aggregate from '^saga:[^:]*:');
begin
    if problem is not null then
        return problem;
    elsif octet_length(effect ->> 'state') > 1048576 then
        return '`state` may have at most 1048576 bytes';
    end if;
    timeouts := coalesce(effect ->> 'timeouts', '[]');
    canceled := coalesce(effect ->> 'cancel_timeouts', '[]');
    if exists (select from json_array_elements(canceled) name where json_typeof(name) <> 'string') then
        return '`cancel_timeouts` must be a list of names';
    end if;
    select format('`timeouts[%s]`: %s', place - 1, fault) into problem
    from json_array_elements(timeouts) with ordinality as given (t, place), lateral (select coalesce(
        ackwell.message_problem(t, 65536, '{"name": "string"}'),
        case
            when ackwell.is_name(t ->> 'name', 255) is not true then 'it needs a `name` of 1 to 255 bytes'
            when coalesce(t ->> 'delay', t ->> 'at') is null then 'it needs `delay` or `at`'
            when coalesce(t ->> 'queue', t ->> 'exchange', t ->> 'aggregate', t ->> 'key', t ->> 'expires',
                          nullif(t ->> 'heavy', 'false')) is not null
                then 'it goes to its own saga, so it has no `queue`, `exchange`, `heavy`, `aggregate`, `key` or `expires`'
            when exists (select from ackwell.command_types where key = ackwell.short_key(t ->> 'type') and registered
                                                             and starts_with(aggregate_pointer, prefix) is not true)
                then format('the handler for `%s` is not one of this saga', left(t ->> 'type', 255))
            else ackwell.flow_problem(t)
        end)) as checked (fault)
    where fault is not null limit 1;
    if problem is null and 100 < (select count(*) from (
        select name from ackwell.saga_timers where saga_id = saga and not is_sent
        except select json_array_elements_text(canceled)
        union select t ->> 'name' from json_array_elements(timeouts) t) pending)
    then
        return 'a saga may have 100 pending timeouts';
    end if;
    return problem;
end $$;

-- For the effect `batch`.
create function ackwell.batch_problem(effect json) returns text language plpgsql immutable as $$
declare
    problem text := ackwell.shape_problem(
        effect, '{"id": "string or number", "send": "array", "then": "object", "on_failure": "object"}');
begin
    return coalesce(
        problem,
        ackwell.messages_problem(effect -> 'send', 'send'),
        (select format('`%s`: %s', callback, fault)
         from unnest(array['then', 'on_failure']) as callback, ackwell.message_problem(effect -> callback, 262144) as fault
         where effect ->> callback is not null and fault is not null limit 1),
        (select 'a member is a command to this fleet, so it has no `queue` or `exchange`'
         from json_array_elements(coalesce(effect ->> 'send', '[]')::json) member
         where coalesce(member ->> 'queue', member ->> 'exchange') is not null limit 1));
end $$;
-- End of the migration

-- Migration 0016_application_functions.sql
-- `ackwell.enqueue` and `ackwell.complete`, which applications call in their own transactions.
--
-- Each takes its JSON as text, `json` or `jsonb`, as drivers differ in what they bind. Neither keeps anything in the
-- session, so both work through a transaction pooler.

-- The messages that applications have committed, until a worker sends them.
create table ackwell.enqueued (
    number bigint generated always as identity primary key,
    added_at timestamptz not null default clock_timestamp(),
    id text not null,
    -- JSON
    message text not null
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, autovacuum_vacuum_cost_delay = 0,
        vacuum_truncate = false);

-- Returns the message's id. It only inserts, so it cannot fail to serialize. Workers poll for the row: a transaction that
-- notifies takes a lock on the whole server until its commit is on the disk, so such commits go one at a time.
create function ackwell.enqueue(message anycompatible) returns text
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    readable json := ackwell.inspectable(message::text);
    problem text := ackwell.message_problem(readable, 16777216);
    message_id text;
begin
    problem := coalesce(problem, ackwell.flow_problem(readable));
    if problem is not null then
        raise invalid_parameter_value using message = 'the message cannot be enqueued: ' || problem;
    end if;
    message_id := coalesce(readable #>> '{headers,NServiceBus.MessageId}', readable ->> 'id', gen_random_uuid()::text);
    insert into ackwell.enqueued (id, message) values (message_id, message::text);
    return message_id;
end $$;

alter table ackwell.command_receipts
    -- In a receipt from `ackwell.complete`: the effects as JSON, and the memo of the lease that it was called with.
    add effects text,
    add memo text;

-- Checks the effect `batch` against the batches, and reserves the id of a new one. Returns the problem, if there is one.
create function ackwell.admit_batch(effect json, own_member uuid, command_id text) returns text language plpgsql as $$
declare
    batch_id text := effect ->> 'id';
    own ackwell.batches;
    as_header text;
begin
    if own_member is not null and coalesce(effect ->> 'then', effect ->> 'on_failure') is null then
        select * into own from ackwell.batches
        where number = (select batch from ackwell.batch_members where member = own_member);
        -- An HTTP handler gets the id with all but visible ASCII and inner spaces written as \xHH.
        select string_agg(case when byte between 33 and 126 or byte = 32 and place not in (0, length(bytes) - 1)
                               then chr(byte) else E'\\x' || upper(to_hex(byte)) end, '' order by place)
        into as_header
        from convert_to(own.id, 'UTF8') as bytes, generate_series(0, length(bytes) - 1) as place, get_byte(bytes, place) as byte;
        if batch_id is null or batch_id in (own.id, as_header) then
            return case
                when own.key is null or own.completed_at is not null then 'it has completed or expired, so it takes no more members'
                when own.total + (select coalesce(sum(added), 0) from ackwell.batch_changes where batch = own.number)
                     + json_array_length(coalesce(effect ->> 'send', '[]')::json) > 1000000
                    then 'it would have more than 1000000 members'
            end;
        end if;
    end if;
    if not ackwell.is_name(batch_id, 255) then
        return '`id` must have from 1 to 255 bytes, and no control character';
    elsif batch_id is not null then
        insert into ackwell.batches (key, id, parent_id) values (ackwell.key(batch_id), batch_id, command_id)
        on conflict (key) do nothing;
        if not found then
            return format('the batch `%s` exists already. Give each batch an id of its own', batch_id);
        end if;
    end if;
    return null;
end $$;

-- For workers. Returns whether the id was free, or null while a transaction that may stay open for long has taken it.
create function ackwell.create_batch(batch_id text, parent text, then_message text, failure_message text, is_reserved bool)
returns boolean language plpgsql set lock_timeout = '50ms' as $$
begin
    if is_reserved then
        update ackwell.batches set then_callback = then_message, failure_callback = failure_message
        where key = ackwell.key(batch_id);
        return true;
    end if;
    begin
        insert into ackwell.batches (key, id, parent_id, then_callback, failure_callback)
        values (ackwell.key(batch_id), batch_id, parent, then_message, failure_message) on conflict (key) do nothing;
        return found;
    exception when lock_not_available then
        return null;
    end;
end $$;

-- Does all that could refuse these effects of a command: it checks them, appends their events and reserves their batch.
create function ackwell.admit_effects(written text, command_seq bigint, own_member uuid, memo text) returns void
language plpgsql as $$
declare
    effects json := ackwell.inspectable(written);
    problem text := ackwell.shape_problem(effects, '{
        "result": "any", "send": "array", "reply": "object", "append": "object or array", "cancel": "array",
        "saga": "object", "batch": "object", "reject": "any"}');
    saga_id uuid := substring(memo from '[.]s([0-9a-f]{32})v[0-9]{1,10}(?:[.]|$)');
    e record;
    command record;
    appends json;
    one json;
begin
    if problem is not null then
        raise invalid_parameter_value using message = 'the effects are malformed: ' || problem;
    end if;
    select * into e from json_to_record(effects)
        as fields (result json, send json, reply json, append json, cancel json, saga json, batch json, reject json);
    if e.reject is not null then
        raise invalid_parameter_value using message = '`reject` commits nothing, so it does not go with ackwell.complete',
            hint = 'Roll back, and state `reject` in the reply or the effects file.';
    end if;
    if num_nonnulls(e.append, e.saga, e.batch) > 0 then
        select id, aggregate into command from ackwell.commands where seq = command_seq;
    end if;
    appends := case json_typeof(e.append) when 'object' then json_build_array(e.append) else e.append end;

    problem := case
        when octet_length(written) > 18874368 then 'they are over the limit of 18 MiB'
        when octet_length(e.result::text) > 1048576 then '`result` may have at most 1048576 bytes'
        when coalesce(json_array_length(e.send), 0) + coalesce(json_array_length(e.cancel), 0) + num_nonnulls(e.reply)
             + case json_typeof(e.batch -> 'send') when 'array' then json_array_length(e.batch -> 'send') else 0 end > 100000
            then 'one run may have 100000 effects'
        when e.reply is not null and memo !~ '[.]r([.]|$)' then '`reply`: the command names no queue for replies'
        when e.reply ->> 'exchange' is not null or e.reply ->> 'heavy' = 'true'
            then '`reply` goes to the queue that the command names, so it has no `exchange` and is not `heavy`'
        when e.saga is not null and saga_id is null then '`saga`: the handler has no `saga` in the settings'
        when strpos(e.append::text, E'\\uffff') > 0 then '`append` cannot have a NUL or half of a surrogate pair'
        else ackwell.messages_problem(e.send, 'send')
    end;
    if problem is null and e.reply is not null then
        problem := '`reply`: ' || ackwell.message_problem(e.reply, 16777216);
    end if;
    if problem is null and e.cancel is not null then
        select '`cancel` must be a list of keys as text, of 1 to 1024 bytes' into problem from json_array_elements(e.cancel) key
        where json_typeof(key) <> 'string' or not ackwell.is_name(key #>> '{}', 1024) limit 1;
    end if;
    if problem is null and appends is not null then
        select '`append`: ' || fault into problem from (
            select coalesce(
                ackwell.shape_problem(given, '{"stream": "string", "expected_revision": "number", "events": "array"}'),
                case when given ->> 'expected_revision' !~ '^-?[0-9]{1,18}$' then '`expected_revision` must be an integer'
                     when count(*) over (partition by given ->> 'stream') > 1 then 'it names a stream twice' end)
            from json_array_elements(appends) given) as checked (fault)
        where fault is not null limit 1;
    end if;
    if problem is null and e.saga is not null then
        problem := '`saga`: ' || ackwell.saga_problem(e.saga, saga_id, command.aggregate);
    end if;
    if problem is null and e.batch is not null then
        problem := '`batch`: ' || coalesce(ackwell.batch_problem(e.batch), ackwell.admit_batch(e.batch, own_member, command.id));
    end if;
    if problem is not null then
        raise invalid_parameter_value using message = 'the effects cannot commit: ' || problem;
    end if;

    -- Workers lock streams in this order too.
    for one in select value from json_array_elements(appends) order by ackwell.key(value ->> 'stream') loop
        perform ackwell.append_events(
            one ->> 'stream', (one ->> 'expected_revision')::bigint, one -> 'events', command.id);
    end loop;
end $$;

-- Writes the receipt of a command, as `write_receipt` does for a handler in Rust, and under the same lock.
--
-- A lease is written SEQ.PROOF, and then a memo of what only its worker knows: `.r` if the command names a queue for replies,
-- and `.sIDvVERSION` for a saga's. Commands that are claimed together share an epoch, so the proof is a hash of both.
create function ackwell.complete(lease text, effects anycompatible default null::text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off
as $$
declare
    part text[] := regexp_match(lease, '^([0-9]{1,18})[.]([0-9a-f]{32})([.a-z0-9]{0,100})$');
    written text := coalesce(nullif(effects::text, 'null'), '{}');
    own_seq bigint := part[1];
    own_member uuid;
    is_held boolean := false;
    hint text;
begin
    if part is null then
        raise sqlstate 'ACK01' using message = 'this is not a lease',
            hint = 'Pass the header Ackwell-Lease, or the variable COMMAND_LEASE, as it is.';
    end if;
    begin
        select member into own_member from ackwell.command_queue
        where seq = own_seq and ackwell.key(seq || '.' || epoch) = part[2]::uuid and not cancel_requested for key share;
        if found then
            -- The class is `locks::COMPLETING`.
            perform pg_advisory_xact_lock_shared(1103822858, (own_seq & 2147483647)::int);
            insert into ackwell.command_receipts
                (seq, conflicts, sent_properties, sent_bodies, canceled_keys, notes, effects, memo)
            values (own_seq, 0, '{}', '{}', '{}', '{}', written, part[3]);
            is_held := true;
        end if;
    exception
        when unique_violation then
            raise sqlstate 'ACK01' using message = 'the lease has been used: the command has completed';
        when serialization_failure then
            -- With a hint, it comes from the caller's other work, and a retry may succeed. With none, the row has changed.
            get stacked diagnostics hint = pg_exception_hint;
            if hint <> '' then
                raise;
            end if;
    end;
    if not is_held then
        raise sqlstate 'ACK01' using
            message = 'the lease is lost: the command has ended, was canceled, or has been given to another run';
    end if;
    if written <> '{}' then
        perform ackwell.admit_effects(written, own_seq, own_member, part[3]);
    end if;
    -- The command cannot end while this transaction is open, so a client that has frozen must not keep it open for good.
    if current_setting('idle_in_transaction_session_timeout') = '0' then
        perform set_config('idle_in_transaction_session_timeout', '5min', true);
    end if;
end $$;

revoke execute on function ackwell.enqueue, ackwell.complete, ackwell.admit_effects, ackwell.admit_batch from public;
-- End of the migration

-- Migration 0017_sources.sql
-- Answers to publishers that wait for the end of a command, as Celery's clients do.

alter table ackwell.command_queue add is_awaited boolean not null default false;

-- The ends of such commands, until a worker has sent their answers. A replay removes the outcome, so this has its own copy.
create table ackwell.answers (
    number bigint generated always as identity primary key,
    seq bigint not null,
    status text not null,
    -- JSON
    result text,
    -- Why it failed, was rejected or was canceled.
    error text,
    error_type text,
    stack text
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, autovacuum_vacuum_cost_delay = 0,
        vacuum_truncate = false);
-- End of the migration

-- Migration 0018_operators.sql
-- What operators look at and act on: counts and charts for each type, filters, flows and erasures.

-- Names of any length are indexed by a hash that is cheap to compute, so a statement must also compare the name itself.
create index commands_type on ackwell.commands (hashtextextended(type, 0), seq);
create index commands_parent on ackwell.commands (hashtextextended(parent_id, 0), seq) where parent_id is not null;
create index commands_correlation on ackwell.commands (hashtextextended(correlation_id, 0), seq)
    where correlation_id is not null;
create index commands_received on ackwell.commands (received_at, seq);
create index commands_tenant on ackwell.commands (tenant collate "C", seq) where tenant is not null;
create index commands_key on ackwell.commands (command_key collate "C", seq) where command_key is not null;
create index commands_heavy on ackwell.commands (seq) where heavy;
create index batches_parent on ackwell.batches (hashtextextended(parent_id, 0));

-- A command is scheduled while `due_at` equals `queued_at`. With a later `due_at` it waits for a retry, or is parked.
create index command_queue_retries on ackwell.command_queue (seq) where due_at > queued_at;

alter table ackwell.command_runs add error_type text, add stack text;
create index command_runs_failed on ackwell.command_runs (ended_at) where outcome = 'Failed';

alter table ackwell.command_outcomes
    add type_key bigint not null default 0,
    add heavy boolean not null default false,
    -- When the command fell due.
    add queued_at timestamptz;
update ackwell.command_outcomes o set type_key = ackwell.short_key(c.type), heavy = c.heavy
from ackwell.commands c where c.seq = o.seq;

-- The tally now has two more statuses: `Queued` for the commands that have not ended, and `Scheduled` for a part of those.
-- `counts` divides `count` among the types. They share a row, so that a statement adds few rows however many types it has.
alter table ackwell.command_tally add heavy boolean, add type_keys bigint[], add counts bigint[];
alter table ackwell.command_tally alter type_keys set storage external, alter counts set storage external;

delete from ackwell.command_tally where status not like 'Once%';
insert into ackwell.command_tally (status, heavy, count, type_keys, counts)
select status, heavy, sum(count), array_agg(type_key), array_agg(count)
from (select status, heavy, type_key, count(*) from ackwell.command_outcomes group by 1, 2, 3
      union all
      select 'Queued', class & 1 = 1, type_key, count(*) from ackwell.command_queue where state <> 'held' group by 2, 3
      union all
      select 'Scheduled', class & 1 = 1, type_key, count(*) from ackwell.command_queue where due_at = queued_at group by 2, 3
     ) by_type
group by status, heavy;

create or replace function ackwell.tally_outcomes() returns trigger language plpgsql as $$
declare
    sign integer := case when tg_op = 'INSERT' then 1 else -1 end;
begin
    insert into ackwell.command_tally (status, heavy, count, type_keys, counts)
    select status, heavy, sum(change), array_agg(type_key), array_agg(change)
    from (select status, heavy, type_key, sign * count(*) as change from changed group by 1, 2, 3) by_type
    group by status, heavy;
    return null;
end $$;

create function ackwell.tally_queue() returns trigger language plpgsql as $$
declare
    sign integer := case when tg_op = 'INSERT' then 1 else -1 end;
begin
    insert into ackwell.command_tally (status, heavy, count, type_keys, counts)
    select status, heavy, sum(change), array_agg(type_key), array_agg(change)
    from (select class & 1 = 1 as heavy, type_key, count(*) filter (where state <> 'held') as queued,
                 count(*) filter (where due_at = queued_at) as scheduled
          from changed group by 1, 2) by_type,
         lateral (values ('Queued', sign * queued), ('Scheduled', sign * scheduled)) as one (status, change)
    where change <> 0 group by status, heavy;
    return null;
end $$;
create trigger tally_added after insert on ackwell.command_queue referencing new table as changed
    for each statement execute function ackwell.tally_queue();
create trigger tally_removed after delete on ackwell.command_queue referencing old table as changed
    for each statement execute function ackwell.tally_queue();

-- Claims and renewals are most of the queue's updates, and change no count. So this trigger is only for the statements that set
-- `due_at`, as the one that makes a command `held` also does.
create function ackwell.tally_queue_change() returns trigger language plpgsql as $$
begin
    insert into ackwell.command_tally (status, heavy, count, type_keys, counts)
    select status, new.class & 1 = 1, change, array[new.type_key], array[change]
    from (values ('Queued', (old.state = 'held')::int - (new.state = 'held')::int),
                 ('Scheduled', (new.due_at = new.queued_at is true)::int - (old.due_at = old.queued_at is true)::int))
         as one (status, change)
    where change <> 0;
    return null;
end $$;
create trigger tally_changed after update of due_at on ackwell.command_queue for each row
    when ((old.state = 'held') <> (new.state = 'held')
          or (old.due_at = old.queued_at is true) <> (new.due_at = new.queued_at is true))
    execute function ackwell.tally_queue_change();

-- What the commands of a type came to in one interval, for the charts. An interval in which nothing ended has no row.
create table ackwell.type_samples (
    type_key bigint not null,
    at timestamptz not null,
    ended integer not null,
    completed integer not null,
    failed integer not null,
    failed_attempts integer not null,
    -- Histograms of waiting and running time. The bucket of a time is four times the binary logarithm of its microseconds.
    wait_buckets smallint[] not null,
    wait_counts integer[] not null,
    run_buckets smallint[] not null,
    run_counts integer[] not null,
    primary key (type_key, at)
);
create index type_samples_age on ackwell.type_samples (at);

create table ackwell.type_sampling (
    only_row boolean primary key default true check (only_row),
    sampled_until timestamptz not null
) with (fillfactor = 50);
insert into ackwell.type_sampling (sampled_until) values (now());

-- Set once a command's message has been erased, so that a copy of it is still known as a duplicate. They are the SHA-256 of its
-- body and, if that was compressed or in an envelope, of what its handler got.
alter table ackwell.commands add body_digest bytea, add payload_digest bytea;

-- An erasure's job needs the text to go on after a restart. This is the only place that has it, and only until the job is over.
create table ackwell.erasures (
    job_id uuid primary key,
    containing bytea not null,
    progress json not null,
    -- What has been erased so far, for the audit log.
    summary text not null default 'erased 0 in all'
);

-- A job is over when it has completed, and also when it is stopped.
create function ackwell.forget_erasure() returns trigger language plpgsql as $$
begin
    with forgotten as (delete from ackwell.erasures where job_id = new.id returning summary)
    insert into ackwell.audit (actor, action, target, outcome, detail)
    select new.actor, new.kind, new.id, 'Accepted', summary from forgotten;
    return null;
end $$;
create trigger forget_erasure after update of finished_at on ackwell.jobs for each row
    when (new.finished_at is not null) execute function ackwell.forget_erasure();
-- End of the migration

-- Migration 0019_old_snapshots.sql
-- While any session keeps an old snapshot, the entries of ended commands stay in the queue's indexes. These let a statement
-- start reading behind them.

alter table ackwell.command_queue
    -- All rows of a lane have the lane's newest era in `lane_eras`, or 0 if it has none there.
    add era integer not null default 0,
    -- Whether `available_at` was long past when the row got it, as when a lease is given back. A cursor may have passed it.
    add is_put_back boolean not null default false;

-- A lane that moves to a new era leaves its dead index entries behind in the old one. Rows are added and removed only under
-- the lane's lock.
create table ackwell.lane_eras (lane bigint, era integer, primary key (lane, era));

drop index ackwell.command_queue_lanes, ackwell.command_queue_leases;
create index command_queue_lanes on ackwell.command_queue (lane, era, position) where lane is not null;
create index command_queue_leases on ackwell.command_queue (lease_until) where worker is not null;
create index command_queue_put_back on ackwell.command_queue (seq) where is_put_back and available_at is not null;
create index command_receipts_age on ackwell.command_receipts (written_at);
-- End of the migration

-- The tallies are in the dump, so the triggers that keep them must not fire.
set local session_replication_role = replica;

delete from ackwell.acknowledgements;
insert into ackwell.acknowledgements ("queue", "through") overriding system value values
('ackwell.commands', '2');

delete from ackwell.aggregate_kinds;
insert into ackwell.aggregate_kinds ("kind") overriding system value values
('account');

delete from ackwell.alerts;
insert into ackwell.alerts ("only_row", "state", "version") overriding system value values
('true', '{"delivered_at":"2026-12-31T19:42:34.923288456Z","told":{"4bf4f84d-3b59-ca38-e1c8-02b0c59f7d5d":null,"6f282745-d5b6-d72d-7826-4916ce741f3e":null,"87c31cbd-9d0d-55e8-ed20-2c262d360dca":null,"held_aggregates":null,"overdue_timeouts":null},"unsent":null}', '2');

delete from ackwell.answers;
insert into ackwell.answers ("error", "error_type", "number", "result", "seq", "stack", "status") overriding system value values
('Expired', NULL, '1', NULL, '28', NULL, 'Canceled');

delete from ackwell.audit;
insert into ackwell.audit ("action", "actor", "at", "detail", "id", "outcome", "target") overriding system value values
('command-type.pause', 'anonymous', '2026-12-31 19:42:33.294689+00', NULL, '1', 'Accepted', 'Paused'),
('limit.set', 'anonymous', '2026-12-31 19:42:33.296334+00', 'concurrency 1', '2', 'Accepted', 'each-tenant'),
('stream.append', 'anonymous', '2026-12-31 19:42:33.311554+00', 'revisions 0 to 0', '3', 'Accepted', 'log-1'),
('stream.append', 'anonymous', '2026-12-31 19:42:33.396768+00', 'revisions 0 to 0', '4', 'Accepted', 'account-stopped'),
('timeout.cancel', 'anonymous', '2026-12-31 19:42:33.466999+00', 'operation 01a2cda0-220e-7540-a5df-b7fc1a3841f2 on version 1', '5', 'Accepted', 'canceled'),
('command.cancel', 'anonymous', '2026-12-31 19:42:33.53979+00', NULL, '6', 'Accepted', 'canceled'),
('group.comment', 'anonymous', '2026-12-31 19:42:33.804393+00', 'é''', '7', 'Accepted', '87c31cbd-9d0d-55e8-ed20-2c262d360dca'),
('failure.archive', 'anonymous', '2026-12-31 19:42:33.826589+00', NULL, '8', 'Accepted', 'b4cce5bb-5396-b25e-f77a-bc6c15433b67'),
('failure.edit', 'anonymous', '2026-12-31 19:42:33.888552+00', 'sent as 01a2cda0-23ae-70c7-81fb-267b31d6ed32', '9', 'Accepted', '5f5e1468-4131-adb3-9ddd-f87ae24ba752'),
('failure.replay', 'anonymous', '2026-12-31 19:42:33.973615+00', 'a job over 1: Replay 1 named failures', '10', 'Accepted', '01a2cda0-23f7-7565-8023-e2d4a7eac946'),
('failure.replay', 'anonymous', '2026-12-31 19:42:34.261827+00', NULL, '11', 'Accepted', 'd8a5f3a4-5f45-0b87-0236-02e3728e0afb'),
('failure.replay', 'anonymous', '2026-12-31 19:42:34.414423+00', 'to `nowhere`', '12', 'Accepted', '0fb61fdf-7138-f436-69fc-3bd98d64cd59'),
('schedule.pause', 'anonymous', '2026-12-31 19:42:34.464675+00', NULL, '13', 'Accepted', 'leap-day'),
('schedule.trigger', 'anonymous', '2026-12-31 19:42:34.492126+00', 'command 01a2cda0-25ff-74ab-93f5-64c04d2d6771', '14', 'Accepted', 'leap-day'),
('timeout.cancel', 'anonymous', '2026-12-31 19:42:34.618257+00', 'operation 01a2cda0-267f-75c2-b928-8bbaa6d076f2 on version 1', '15', 'Accepted', '01a2cda0-2612-75ba-9be6-936a5f34a42f'),
('failure.replay', 'anonymous', '2026-12-31 19:43:34.994013+00', NULL, '16', 'Accepted', 'd9f113e8-9add-a43e-2903-cb8610f652f7'),
('failure.replay', 'anonymous', '2026-12-31 19:43:35.006353+00', 'a job over 1: Replay 1 named failures', '17', 'Accepted', '01a2cda1-125f-73f4-a419-950492f963c4'),
('timeout.reschedule', 'anonymous', '2026-12-31 19:43:35.013928+00', 'operation 01a2cda1-1269-7724-a660-ed879df8f8d6 on version 2, due 2029-09-26T19:43:35.011481+00:00', '18', 'Accepted', 'pending'),
('timeout.cancel', 'anonymous', '2026-12-31 19:43:35.025557+00', 'a job over 1: Cancel: pending timeouts, words `in-a-job`', '19', 'Accepted', '01a2cda1-1275-7054-af8c-21b825b994b0'),
('data.erase', 'anonymous', '2026-12-31 19:43:35.062981+00', 'a job over 11: Erase a text', '20', 'Accepted', '01a2cda1-1297-70f0-8036-1f11a62c5117'),
('stream.append', 'anonymous', '2026-12-31 19:43:35.072567+00', 'revisions 1 to 1', '21', 'Accepted', 'account-1'),
('stream.append', 'anonymous', '2026-12-31 19:43:35.079477+00', 'revisions 1 to 1', '22', 'Accepted', 'log-1');

delete from ackwell.batch_changes;
insert into ackwell.batch_changes ("added", "batch", "completed", "failed", "id", "recovered") overriding system value values
('1', '2', '0', '0', '3', '0'),
('0', '2', '1', '0', '4', '0');

delete from ackwell.batch_members;
insert into ackwell.batch_members ("batch", "command_id", "error", "failure_id", "had_failed", "member", "result", "status", "twin_key", "type") overriding system value values
('1', '01a2cda0-2611-7161-bcdd-63018439ab8f', NULL, NULL, 'false', '01a2cda0-2611-7161-bcdd-6300f38f98a3', NULL, NULL, NULL, 'Later'),
('1', '01a2cda0-2611-7161-bcdd-62ff0865a464', NULL, NULL, 'false', '01a2cda0-2611-7161-bcdd-62fe37f84f33', '1', 'Completed', NULL, 'Credit'),
('2', '01a2cda1-121e-76bb-b4a2-9a7993b7284a', NULL, NULL, 'false', '01a2cda1-121e-76bb-b4a2-9a784e7fe397', '1', 'Completed', NULL, 'Credit');

delete from ackwell.batches;
insert into ackwell.batches ("changed_at", "completed", "completed_at", "created_at", "failed", "failed_at", "failure_callback", "id", "key", "number", "parent_id", "then_callback", "total") overriding system value values
('2026-12-31 19:42:34.712576+00', '1', NULL, '2026-12-31 19:42:34.54711+00', '0', NULL, '{"exchange":"","routing_key":"ackwell.commands","message":["tKAQYXBwbGljYXRpb24vanNvbgAAAXQVTlNlcnZpY2VCdXMuTWVzc2FnZUlkUwAAACQwMWEyY2RhMC0yNjExLTcxNjEtYmNkZC02MmZkNjRjOWY4NmUgTlNlcnZpY2VCdXMuRW5jbG9zZWRNZXNzYWdlVHlwZXNTAAAABEpvaW4XTlNlcnZpY2VCdXMuQ29udGVudFR5cGVTAAAAEGFwcGxpY2F0aW9uL2pzb24ZTlNlcnZpY2VCdXMuTWVzc2FnZUludGVudFMAAAAEU2VuZB9OU2VydmljZUJ1cy5PcmlnaW5hdGluZ0VuZHBvaW50UwAAAAdhY2t3ZWxsFE5TZXJ2aWNlQnVzLlRpbWVTZW50UwAAABwyMDI2LTEyLTMxIDE5OjQyOjM0OjUxMzQwMCBaFU5TZXJ2aWNlQnVzLlJlbGF0ZWRUb1MAAAAEaGFsZhlOU2VydmljZUJ1cy5Db3JyZWxhdGlvbklkUwAAAARoYWxmDWFja3dlbGwtYmF0Y2hTAAAABGhhbGYCBGhhbGYkMDFhMmNkYTAtMjYxMS03MTYxLWJjZGQtNjJmZDY0YzlmODZlBEpvaW4=","e30="],"due":"Now"}', 'half', 'a11ae064-69c6-3740-d7b0-ecf802f282a0', '1', 'half', '{"exchange":"","routing_key":"ackwell.commands","message":["tKAQYXBwbGljYXRpb24vanNvbgAAAVkVTlNlcnZpY2VCdXMuTWVzc2FnZUlkUwAAAAloYWxmLXRoZW4gTlNlcnZpY2VCdXMuRW5jbG9zZWRNZXNzYWdlVHlwZXNTAAAABEpvaW4XTlNlcnZpY2VCdXMuQ29udGVudFR5cGVTAAAAEGFwcGxpY2F0aW9uL2pzb24ZTlNlcnZpY2VCdXMuTWVzc2FnZUludGVudFMAAAAEU2VuZB9OU2VydmljZUJ1cy5PcmlnaW5hdGluZ0VuZHBvaW50UwAAAAdhY2t3ZWxsFE5TZXJ2aWNlQnVzLlRpbWVTZW50UwAAABwyMDI2LTEyLTMxIDE5OjQyOjM0OjUxMzE2NyBaFU5TZXJ2aWNlQnVzLlJlbGF0ZWRUb1MAAAAEaGFsZhlOU2VydmljZUJ1cy5Db3JyZWxhdGlvbklkUwAAAARoYWxmDWFja3dlbGwtYmF0Y2hTAAAABGhhbGYCBGhhbGYJaGFsZi10aGVuBEpvaW4=","e30="],"due":"Now"}', '2'),
('2026-12-31 19:43:34.943749+00', '0', NULL, '2026-12-31 19:43:34.943749+00', '0', NULL, '{"exchange":"","routing_key":"ackwell.commands","message":["tKAQYXBwbGljYXRpb24vanNvbgAAAYAVTlNlcnZpY2VCdXMuTWVzc2FnZUlkUwAAACQwMWEyY2RhMS0xMjFlLTc2YmItYjRhMi05YTc3MDVhZmI3YzcgTlNlcnZpY2VCdXMuRW5jbG9zZWRNZXNzYWdlVHlwZXNTAAAABEpvaW4XTlNlcnZpY2VCdXMuQ29udGVudFR5cGVTAAAAEGFwcGxpY2F0aW9uL2pzb24ZTlNlcnZpY2VCdXMuTWVzc2FnZUludGVudFMAAAAEU2VuZB9OU2VydmljZUJ1cy5PcmlnaW5hdGluZ0VuZHBvaW50UwAAAAdhY2t3ZWxsFE5TZXJ2aWNlQnVzLlRpbWVTZW50UwAAABwyMDI2LTEyLTMxIDE5OjQzOjM0Ojk0MjMyNyBaFU5TZXJ2aWNlQnVzLlJlbGF0ZWRUb1MAAAAIdW5mb2xkZWQZTlNlcnZpY2VCdXMuQ29ycmVsYXRpb25JZFMAAAAIdW5mb2xkZWQNYWNrd2VsbC1iYXRjaFMAAAAIdW5mb2xkZWQCCHVuZm9sZGVkJDAxYTJjZGExLTEyMWUtNzZiYi1iNGEyLTlhNzcwNWFmYjdjNwRKb2lu","e30="],"due":"Now"}', 'unfolded', 'bbec6b16-f113-b9c1-857d-566b0292d5da', '2', 'unfolded', '{"exchange":"","routing_key":"ackwell.commands","message":["tKAQYXBwbGljYXRpb24vanNvbgAAAWkVTlNlcnZpY2VCdXMuTWVzc2FnZUlkUwAAAA11bmZvbGRlZC10aGVuIE5TZXJ2aWNlQnVzLkVuY2xvc2VkTWVzc2FnZVR5cGVzUwAAAARKb2luF05TZXJ2aWNlQnVzLkNvbnRlbnRUeXBlUwAAABBhcHBsaWNhdGlvbi9qc29uGU5TZXJ2aWNlQnVzLk1lc3NhZ2VJbnRlbnRTAAAABFNlbmQfTlNlcnZpY2VCdXMuT3JpZ2luYXRpbmdFbmRwb2ludFMAAAAHYWNrd2VsbBROU2VydmljZUJ1cy5UaW1lU2VudFMAAAAcMjAyNi0xMi0zMSAxOTo0MzozNDo5NDIxMDQgWhVOU2VydmljZUJ1cy5SZWxhdGVkVG9TAAAACHVuZm9sZGVkGU5TZXJ2aWNlQnVzLkNvcnJlbGF0aW9uSWRTAAAACHVuZm9sZGVkDWFja3dlbGwtYmF0Y2hTAAAACHVuZm9sZGVkAgh1bmZvbGRlZA11bmZvbGRlZC10aGVuBEpvaW4=","e30="],"due":"Now"}', '0');

delete from ackwell.command_outcomes;
insert into ackwell.command_outcomes ("attempts", "canceled_because", "conflicts", "crashes", "error", "failure_token", "finished_at", "heavy", "host", "queued_at", "replaced_by", "result", "seq", "started_at", "status", "type_key", "worker") overriding system value values
('0', 'Expired', '0', '0', NULL, NULL, '2026-12-31 19:42:32.468105+00', 'false', NULL, '2026-12-31 19:42:32.44566+00', NULL, NULL, '2', NULL, 'Canceled', '8869969005103308585', NULL),
('0', NULL, '0', '0', NULL, NULL, '2026-12-31 19:42:33.61698+00', 'false', NULL, '2998-12-31 23:59:59.999998+00', NULL, NULL, '13', NULL, 'Canceled', '8869969005103308585', NULL),
('1', NULL, '0', '0', NULL, NULL, '2026-12-31 19:42:33.672959+00', 'false', 'vm', '2026-12-31 19:42:33.370754+00', NULL, '1', '3', '2026-12-31 19:42:33.664086+00', 'Completed', '8869969005103308585', '01a2cda0-1e5c-7545-89ac-94b75942a1f7'),
('1', NULL, '0', '0', NULL, NULL, '2026-12-31 19:42:33.672959+00', 'false', 'vm', '2026-12-31 19:42:33.370754+00', NULL, '1', '4', '2026-12-31 19:42:33.664496+00', 'Completed', '8869969005103308585', '01a2cda0-1e5c-7545-89ac-94b75942a1f7'),
('2', NULL, '0', '0', E'\\x00�é\\x80''"
🐇', '0751e967-da56-4070-8c51-c4f4b0977475', '2026-12-31 19:42:33.74454+00', 'false', 'vm', '2026-12-31 19:42:33.370754+00', NULL, NULL, '5', '2026-12-31 19:42:33.744224+00', 'Failed', '8869969005103308585', '01a2cda0-1e5c-7545-89ac-94b75942a1f7'),
('1', NULL, '0', '0', NULL, NULL, '2026-12-31 19:42:33.822425+00', 'false', 'vm', '2026-12-31 19:42:33.556105+00', NULL, '0', '15', '2026-12-31 19:42:33.817489+00', 'Completed', '8869969005103308585', '01a2cda0-1e5c-7545-89ac-94b75942a1f7'),
('0', 'Replaced', '0', '0', NULL, NULL, '2026-12-31 19:42:34.303515+00', 'false', NULL, '2026-12-31 19:42:34.201893+00', 'parked', NULL, '18', NULL, 'Canceled', '7282986486567441531', NULL),
('0', 'Expired', '0', '0', NULL, NULL, '2026-12-31 19:42:34.324384+00', 'false', 'vm', '2026-12-31 19:42:34.201893+00', NULL, NULL, '17', NULL, 'Canceled', '7282986486567441531', '01a2cda0-1e5c-7545-89ac-94b75942a1f7'),
('1', NULL, '0', '0', NULL, NULL, '2026-12-31 19:42:34.542965+00', 'false', 'vm', '2026-12-31 19:42:34.473453+00', NULL, '"placed"', '20', '2026-12-31 19:42:34.537751+00', 'Completed', '5739570976014870228', '01a2cda0-1e5c-7545-89ac-94b75942a1f7'),
('1', NULL, '0', '0', NULL, NULL, '2026-12-31 19:42:34.620148+00', 'false', 'vm', '2026-12-31 19:42:34.493582+00', NULL, NULL, '22', '2026-12-31 19:42:34.619046+00', 'Completed', '3652325256321000576', '01a2cda0-1e5c-7545-89ac-94b75942a1f7'),
('1', NULL, '0', '0', NULL, NULL, '2026-12-31 19:42:34.620148+00', 'false', 'vm', '2026-12-31 19:42:34.492126+00', NULL, '1', '23', '2026-12-31 19:42:34.616705+00', 'Completed', '8869969005103308585', '01a2cda0-1e5c-7545-89ac-94b75942a1f7'),
('1', NULL, '0', '0', NULL, NULL, '2026-12-31 19:42:34.684511+00', 'false', 'vm', '2026-12-31 19:42:34.54711+00', NULL, '1', '24', '2026-12-31 19:42:34.682358+00', 'Completed', '8869969005103308585', '01a2cda0-1e5c-7545-89ac-94b75942a1f7'),
('1', NULL, '0', '0', NULL, NULL, '2026-12-31 19:43:34.954871+00', 'false', 'vm', '2026-12-31 19:43:34.924034+00', NULL, NULL, '26', '2026-12-31 19:43:34.953749+00', 'Completed', '3652325256321000576', '01a2cda0-1e5c-7545-89ac-94b75942a1f7'),
('1', NULL, '0', '0', NULL, NULL, '2026-12-31 19:43:34.974319+00', 'false', 'vm', '2026-12-31 19:43:34.943749+00', NULL, '1', '27', '2026-12-31 19:43:34.972776+00', 'Completed', '8869969005103308585', '01a2cda0-1e5c-7545-89ac-94b75942a1f7'),
('0', 'Expired', '0', '0', NULL, NULL, '2026-12-31 19:43:35.117195+00', 'false', NULL, '2026-12-31 19:43:35.103292+00', NULL, NULL, '28', NULL, 'Canceled', '4355145609266548983', NULL);

delete from ackwell.command_queue;
insert into ackwell.command_queue ("attempts", "available_at", "cancel_requested", "canceled_because", "class", "command_key", "conflicts", "crashes", "due_at", "epoch", "era", "expires_at", "first_arrival", "gate", "group_size", "is_awaited", "is_put_back", "joins_lane", "lane", "lapses", "lease_until", "lends", "member", "note", "parked", "permits", "pool", "position", "progress", "queued_at", "refused_at", "replaced_by", "routed", "run_length", "seq", "size", "solo", "started_at", "state", "tenant_key", "type_key", "unreachable_since", "worker") overriding system value values
('0', '2026-12-31 19:42:33.370754+00', 'false', NULL, '0', NULL, '0', '0', NULL, NULL, '0', NULL, NULL, '0', NULL, 'false', 'false', NULL, NULL, '0', NULL, NULL, NULL, NULL, 'false', NULL, NULL, '0', NULL, '2026-12-31 19:42:33.370754+00', NULL, NULL, 'false', '0', '11', '557', 'false', NULL, 'ready', '0', '8338103041938238737', NULL, NULL),
('0', NULL, 'false', NULL, '0', NULL, '0', '0', '2998-12-31 23:59:59.999998+00', NULL, '0', NULL, NULL, '0', NULL, 'false', 'false', '570153958640793566', NULL, '0', NULL, NULL, NULL, NULL, 'false', NULL, NULL, '12', NULL, '2998-12-31 23:59:59.999998+00', NULL, NULL, 'true', '0', '12', '600', 'false', NULL, 'delayed', '0', '8869969005103308585', NULL, NULL),
('0', '2026-12-31 19:42:34.119194+00', 'false', NULL, '1', NULL, '0', '0', NULL, NULL, '0', NULL, NULL, '0', NULL, 'false', 'false', NULL, NULL, '0', NULL, NULL, NULL, NULL, 'false', NULL, '01a2cda0-1e5c-7545-89ac-94b75942a1f7', '0', NULL, '2026-12-31 19:42:34.119194+00', NULL, NULL, 'true', '0', '16', '554', 'false', NULL, 'ready', '0', '5380579200310025051', NULL, NULL),
('0', '2026-12-31 19:42:34.54711+00', 'false', NULL, '0', NULL, '0', '0', NULL, NULL, '0', NULL, NULL, '0', NULL, 'false', 'false', NULL, NULL, '0', NULL, NULL, '01a2cda0-2611-7161-bcdd-6300f38f98a3', NULL, 'false', NULL, NULL, '0', NULL, '2026-12-31 19:42:34.54711+00', NULL, NULL, 'false', '0', '25', '871', 'false', NULL, 'ready', '0', '8338103041938238737', NULL, NULL),
('0', NULL, 'false', NULL, '0', NULL, '0', '0', '2125-07-25 19:42:34.621366+00', NULL, '0', NULL, NULL, '0', NULL, 'false', 'false', '2643529703318355544', NULL, '0', NULL, NULL, NULL, NULL, 'true', NULL, NULL, '21', NULL, '2026-12-31 19:42:34.493582+00', NULL, NULL, 'true', '0', '21', '558', 'false', '2026-12-31 19:42:34.621366+00', 'parked', '0', '8899598167864340062', NULL, NULL),
('0', NULL, 'false', NULL, '1', NULL, '0', '0', NULL, '7795839839127489031', '0', NULL, NULL, '0', NULL, 'false', 'false', NULL, NULL, '0', '2026-12-31 19:43:41.81111+00', NULL, NULL, NULL, 'false', '{1:heavy:}', NULL, '0', '"halfway"', '2026-12-31 19:42:33.370754+00', NULL, NULL, 'true', '0', '9', '566', 'false', '2026-12-31 19:42:33.497459+00', 'running', '0', '5380579200310025051', NULL, '01a2cda0-1e5c-7545-89ac-94b75942a1f7'),
('0', NULL, 'false', NULL, '0', NULL, '0', '0', NULL, NULL, '1', NULL, NULL, '0', NULL, 'false', 'false', NULL, '8084025001898251851', '0', NULL, NULL, NULL, NULL, 'false', NULL, NULL, '6', NULL, '2026-12-31 19:42:33.370754+00', NULL, NULL, 'true', '0', '6', '561', 'false', NULL, 'ready', '0', '8869969005103308585', NULL, NULL),
('0', NULL, 'false', NULL, '0', NULL, '0', '0', NULL, NULL, '1', NULL, NULL, '0', NULL, 'false', 'false', NULL, '890006993510119252', '0', NULL, NULL, NULL, NULL, 'false', NULL, NULL, '8', NULL, '2026-12-31 19:42:33.370754+00', NULL, NULL, 'true', '0', '8', '564', 'false', NULL, 'ready', '0', '8869969005103308585', NULL, NULL),
('0', '2026-12-31 19:42:33.370754+00', 'false', NULL, '0', NULL, '0', '0', NULL, NULL, '1', NULL, NULL, '0', NULL, 'false', 'false', NULL, '1340399557311486523', '0', NULL, NULL, NULL, NULL, 'false', NULL, NULL, '0', NULL, '2026-12-31 19:42:33.370754+00', NULL, NULL, 'true', '0', '10', '555', 'false', NULL, 'ready', '0', '7014831827543353760', NULL, NULL),
('2', NULL, 'false', NULL, '0', NULL, '0', '0', NULL, NULL, '1', NULL, NULL, '0', NULL, 'false', 'false', NULL, '8084025001898251851', '0', NULL, NULL, NULL, E'\\x00�é\\x80''"
🐇', 'false', NULL, NULL, '0', NULL, '2026-12-31 19:42:33.370754+00', NULL, NULL, 'true', '0', '5', '566', 'false', '2026-12-31 19:42:33.74454+00', 'held', '0', '8869969005103308585', NULL, NULL),
('0', '2026-12-31 19:42:34.315203+00', 'false', NULL, '-12', '0b45a225-746b-92ca-7b9e-7eb701b8c449', '0', '0', NULL, NULL, '1', '2999-01-01 00:00:00+00', '2026-12-31 19:42:34.201893+00', '8197612816312029535', NULL, 'false', 'true', NULL, '9038738241087639956', '0', NULL, NULL, NULL, NULL, 'false', NULL, NULL, '0', NULL, '2026-12-31 19:42:34.201893+00', NULL, NULL, 'true', '0', '19', '675', 'false', NULL, 'ready', '4281448103627763658', '7282986486567441531', NULL, NULL),
('0', NULL, 'false', NULL, '0', NULL, '0', '0', NULL, '5555124881285412322', '1', NULL, NULL, '0', NULL, 'false', 'false', NULL, '890006993510119252', '0', '2026-12-31 19:43:41.81111+00', NULL, NULL, NULL, 'false', NULL, NULL, '0', '"halfway"', '2026-12-31 19:42:33.370754+00', NULL, NULL, 'true', '0', '7', '569', 'false', '2026-12-31 19:42:33.474599+00', 'running', '0', '8869969005103308585', NULL, '01a2cda0-1e5c-7545-89ac-94b75942a1f7'),
('0', NULL, 'false', NULL, '16', NULL, '0', '0', NULL, '6108315516787937859', '1', NULL, NULL, '0', NULL, 'false', 'false', NULL, '3257688955160473942', '0', '2026-12-31 19:43:41.81111+00', NULL, NULL, NULL, 'false', '{1:daily:,"1:each-tenant:Zoë''s: shop"}', NULL, '0', '"halfway"', '2026-12-31 19:42:33.475904+00', NULL, NULL, 'true', '0', '14', '628', 'false', '2026-12-31 19:42:33.617115+00', 'running', '4281448103627763658', '7282986486567441531', NULL, '01a2cda0-1e5c-7545-89ac-94b75942a1f7'),
('0', NULL, 'false', NULL, '0', NULL, '0', '0', NULL, '2316628159235876156', '1', NULL, NULL, '0', NULL, 'false', 'false', NULL, '1963696974069468629', '0', '2026-12-31 19:43:44.139198+00', NULL, NULL, NULL, 'false', NULL, NULL, '0', NULL, '2026-12-31 19:43:35.133584+00', NULL, NULL, 'true', '1000', '29', '573', 'false', '2026-12-31 19:43:35.139198+00', 'running', '0', '8869969005103308585', NULL, '01a2cda0-1e5c-7545-89ac-94b75942a1f7');

delete from ackwell.command_queues;
insert into ackwell.command_queues ("commands", "heavy", "only_row") overriding system value values
('ackwell.commands', 'ackwell.heavy', 'true');

delete from ackwell.command_receipts;
insert into ackwell.command_receipts ("canceled_keys", "conflicts", "effects", "memo", "notes", "ran_for", "result", "sent_bodies", "sent_properties", "seq", "written_at") overriding system value values
('{}', '0', NULL, NULL, '{}', '0.020513512', '1', '{}', '{}', '29', '2026-12-31 19:43:35.177636+00');

delete from ackwell.command_runs;
insert into ackwell.command_runs ("ended_at", "error", "error_type", "host", "id", "outcome", "seq", "stack", "started_at", "worker") overriding system value values
('2026-12-31 19:42:33.500969+00', E'\\x00�é\\x80''"
🐇', 'Ackwell.HandlerError', 'vm', '1', 'Failed', '5', NULL, '2026-12-31 19:42:33.500898+00', '01a2cda0-1e5c-7545-89ac-94b75942a1f7'),
('2026-12-31 19:42:33.726165+00', E'\\x00�é\\x80''"
🐇', 'Ackwell.HandlerError', 'vm', '2', 'Failed', '5', NULL, '2026-12-31 19:42:33.725849+00', '01a2cda0-1e5c-7545-89ac-94b75942a1f7');

delete from ackwell.command_tally;
insert into ackwell.command_tally ("count", "counts", "heavy", "id", "status", "type_keys") overriding system value values
('4', '{2,2}', 'false', '35', 'Canceled', '{8869969005103308585,7282986486567441531}'),
('7', '{1,5,1}', 'false', '36', 'Completed', '{3652325256321000576,8869969005103308585,5739570976014870228}'),
('1', '{1}', 'false', '37', 'Scheduled', '{8869969005103308585}'),
('10', '{2,1,2,1,4}', 'false', '38', 'Queued', '{7282986486567441531,8899598167864340062,8338103041938238737,7014831827543353760,8869969005103308585}'),
('1', '{1}', 'false', '39', 'Failed', '{8869969005103308585}'),
('2', '{2}', 'true', '40', 'Queued', '{5380579200310025051}'),
('1', '{1}', 'false', '41', 'Queued', '{3652325256321000576}'),
('1', '{1}', 'false', '42', 'Queued', '{8869969005103308585}'),
('-1', '{-1}', 'false', '43', 'Queued', '{3652325256321000576}'),
('1', '{1}', 'false', '44', 'Completed', '{3652325256321000576}'),
('-1', '{-1}', 'false', '45', 'Queued', '{8869969005103308585}'),
('1', '{1}', 'false', '46', 'Completed', '{8869969005103308585}'),
('1', '{1}', 'false', '47', 'Queued', '{4355145609266548983}'),
('-1', '{-1}', 'false', '48', 'Queued', '{4355145609266548983}'),
('1', '{1}', 'false', '49', 'Canceled', '{4355145609266548983}'),
('1', '{1}', 'false', '50', 'Queued', '{8869969005103308585}');

delete from ackwell.command_types;
insert into ackwell.command_types ("aggregate_pointer", "has_bases", "heavy", "hold_after_failure", "key", "name", "paused", "priority", "registered", "registered_at", "served_at", "states_effects", "tenant_pointer") overriding system value values
('saga:Order:', 'false', 'false', 'true', '1184855235334070950', 'Due', 'false', NULL, 'true', '2026-12-31 19:42:32.672918+00', '2026-12-31 19:43:35.012834+00', 'false', NULL),
(NULL, 'false', 'false', 'true', '2984383910528458339', 'Ackwell.TriggerTimeout', 'false', NULL, 'true', '2026-12-31 19:42:33.067076+00', '2026-12-31 19:43:35.012834+00', 'false', NULL),
(NULL, 'false', 'false', 'true', '3652325256321000576', 'Split', 'false', NULL, 'true', '2026-12-31 19:42:32.672918+00', '2026-12-31 19:43:35.012834+00', 'false', NULL),
(NULL, 'false', 'false', 'true', '4055079635166947644', 'Ackwell.CancelTimeout', 'false', NULL, 'true', '2026-12-31 19:42:33.067076+00', '2026-12-31 19:43:35.012834+00', 'false', NULL),
('account-/account', 'false', 'true', 'false', '5380579200310025051', 'Heavy', 'false', NULL, 'true', '2026-12-31 19:42:32.672918+00', '2026-12-31 19:43:35.012834+00', 'false', NULL),
('saga:Order:/order', 'false', 'false', 'true', '5739570976014870228', 'Placed', 'false', NULL, 'true', '2026-12-31 19:42:32.672918+00', '2026-12-31 19:43:35.012834+00', 'false', NULL),
(NULL, 'false', 'false', 'true', '6075985524248908883', 'Ackwell.RescheduleTimeout', 'false', NULL, 'true', '2026-12-31 19:42:33.067076+00', '2026-12-31 19:43:35.012834+00', 'false', NULL),
('account-/account', 'false', 'false', 'true', '7014831827543353760', 'Paused', 'true', NULL, 'true', '2026-12-31 19:42:32.672918+00', '2026-12-31 19:43:35.012834+00', 'false', NULL),
('account-/account', 'false', 'false', 'true', '7282986486567441531', 'Limited', 'false', NULL, 'true', '2026-12-31 19:42:32.672918+00', '2026-12-31 19:43:35.012834+00', 'false', NULL),
('account-/account', 'false', 'false', 'true', '8869969005103308585', 'Credit', 'false', NULL, 'true', '2026-12-31 19:42:32.672918+00', '2026-12-31 19:43:35.012834+00', 'false', NULL),
('saga:Order:/order', 'false', 'false', 'true', '8899598167864340062', 'Paid', 'false', NULL, 'true', '2026-12-31 19:42:32.672918+00', '2026-12-31 19:43:35.012834+00', 'false', NULL),
(NULL, 'false', 'false', 'true', '9020989776711069086', 'Join', 'false', NULL, 'true', '2026-12-31 19:42:32.672918+00', '2026-12-31 19:43:35.012834+00', 'false', NULL),
(NULL, 'false', 'false', 'false', '4355145609266548983', 'Unhandled', 'false', NULL, 'false', '-infinity', '-infinity', 'false', NULL),
(NULL, 'false', 'false', 'false', '8338103041938238737', 'Later', 'false', NULL, 'false', '-infinity', '-infinity', 'false', NULL);

delete from ackwell.commands;
insert into ackwell.commands ("aggregate", "aggregate_key", "body", "body_digest", "command_key", "correlation_id", "fingerprint", "heavy", "id", "key", "member", "parent_id", "payload_digest", "priority", "properties", "queue", "received_at", "seq", "tenant", "type") overriding system value values
('account-nameless', '5885646492217427425', '{"account":"nameless","cents":1}', NULL, NULL, NULL, 'f4ae4c90-6ec6-4498-83c2-1103aa54ee19', 'false', '01a2cda0-1dfb-7539-9ad8-1887a0932d1f', '6d072fa9-b23d-9fe1-9b19-e317c4c7d377', NULL, NULL, NULL, '0', E' \\000\\000\\000\\000U NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit\\017ackwell-expiresS\\000\\000\\000\\0242020-01-01T00:00:00Z', 'ackwell.commands', '2026-12-31 19:42:32.44566+00', '2', NULL, 'Credit'),
('account-1', '570153958640793566', '{"account":"1","cents":1,"sends":true}', NULL, NULL, 'é', NULL, 'false', 'done', 'a4c3ed04-a95a-3da1-4a9d-235c83d868be', NULL, NULL, NULL, '0', E'\\260\\240\\020application/json\\000\\000\\000\\231\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json\\031NServiceBus.CorrelationIdS\\000\\000\\000\\002\\303\\251 NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit\\025NServiceBus.MessageIdS\\000\\000\\000\\004done\\002\\004done\\006Credit', 'ackwell.commands', '2026-12-31 19:42:33.370754+00', '3', NULL, 'Credit'),
(E'account-odd\\x00''', '5347251421696841122', E'{"account":"odd\\\\u0000''","cents":1}', NULL, NULL, NULL, NULL, 'false', E'\\x00\\xFFé\\x5Cx80''"
🐇', '830ed560-bad4-e15b-2426-35a5e5fb0652', NULL, NULL, NULL, '0', E'\\260\\240\\020application/json\\000\\000\\000\\204\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit\\025NServiceBus.MessageIdS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207\\002\\003odd\\006Credit', 'ackwell.commands', '2026-12-31 19:42:33.370754+00', '4', NULL, 'Credit'),
('account-2', '8084025001898251851', '{"account":"2","cents":1,"fails":true}', NULL, NULL, NULL, NULL, 'false', 'held', 'c20dea4d-876b-5b8f-b0a1-814b43017030', NULL, NULL, NULL, '0', E'\\260\\240\\020application/json\\000\\000\\000x\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit\\025NServiceBus.MessageIdS\\000\\000\\000\\004held\\002\\004held\\006Credit', 'ackwell.commands', '2026-12-31 19:42:33.370754+00', '5', NULL, 'Credit'),
('account-2', '8084025001898251851', '{"account":"2","cents":10}', NULL, NULL, NULL, NULL, 'false', 'behind-held', 'b67b67e3-0220-17eb-bfbf-65a5ccf39849', NULL, NULL, NULL, '0', E'\\260\\240\\020application/json\\000\\000\\000\\177\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit\\025NServiceBus.MessageIdS\\000\\000\\000\\013behind-held\\002\\013behind-held\\006Credit', 'ackwell.commands', '2026-12-31 19:42:33.370754+00', '6', NULL, 'Credit'),
('account-3', '890006993510119252', '{"account":"3","cents":1,"hangs":true}', NULL, NULL, NULL, NULL, 'false', 'running', 'c071cf5f-5ed6-f884-cc70-155b6f05f755', NULL, NULL, NULL, '0', E'\\260\\240\\020application/json\\000\\000\\000{\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit\\025NServiceBus.MessageIdS\\000\\000\\000\\007running\\002\\007running\\006Credit', 'ackwell.commands', '2026-12-31 19:42:33.370754+00', '7', NULL, 'Credit'),
('account-3', '890006993510119252', '{"account":"3","cents":10}', NULL, NULL, NULL, NULL, 'false', 'behind-running', 'ad7fb907-6929-eff1-bf6b-c56feb2a6667', NULL, NULL, NULL, '0', E'\\260\\240\\020application/json\\000\\000\\000\\202\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit\\025NServiceBus.MessageIdS\\000\\000\\000\\016behind-running\\002\\016behind-running\\006Credit', 'ackwell.commands', '2026-12-31 19:42:33.370754+00', '8', NULL, 'Credit'),
('account-4', '1765964574867178708', '{"account":"4","cents":1,"hangs":true}', NULL, NULL, NULL, NULL, 'true', 'heavy', '22d5925e-d646-80ab-5f3f-6de713645a3d', NULL, NULL, NULL, '0', E'\\260\\240\\020application/json\\000\\000\\000x\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\005Heavy\\025NServiceBus.MessageIdS\\000\\000\\000\\005heavy\\002\\005heavy\\005Heavy', 'ackwell.commands', '2026-12-31 19:42:33.370754+00', '9', NULL, 'Heavy'),
('account-5', '1340399557311486523', '{"account":"5","cents":1}', NULL, NULL, NULL, NULL, 'false', 'paused', 'a7a9dc5b-cf71-adb2-edc2-02814060a5ab', NULL, NULL, NULL, '0', E'\\260\\240\\020application/json\\000\\000\\000z\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Paused\\025NServiceBus.MessageIdS\\000\\000\\000\\006paused\\002\\006paused\\006Paused', 'ackwell.commands', '2026-12-31 19:42:33.370754+00', '10', NULL, 'Paused'),
(NULL, NULL, '{"account":"6","cents":1}', NULL, NULL, NULL, NULL, 'false', 'unhandled', 'c950fff5-c17b-85ce-9f70-b7b5268ca0b1', NULL, NULL, NULL, '0', E'\\260\\240\\020application/json\\000\\000\\000|\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\005Later\\025NServiceBus.MessageIdS\\000\\000\\000\\011unhandled\\002\\011unhandled\\005Later', 'ackwell.commands', '2026-12-31 19:42:33.370754+00', '11', NULL, 'Later'),
('account-1', '570153958640793566', '{"account":"1","cents":1}', NULL, NULL, NULL, NULL, 'false', 'delayed', '16d79713-fa05-4668-59e2-d81f3de2c894', NULL, NULL, NULL, '0', E'\\260\\240\\020application/json\\000\\000\\000\\247\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit\\025NServiceBus.MessageIdS\\000\\000\\000\\007delayed\\022ackwell-deliver-atS\\000\\000\\000\\0242999-01-01T00:00:00Z\\002\\007delayed\\006Credit', 'ackwell.commands', '2026-12-31 19:42:33.370754+00', '12', NULL, 'Credit'),
('account-1', '570153958640793566', '{"account":"1","cents":1}', NULL, NULL, NULL, NULL, 'false', 'canceled', 'f12fde68-4b2e-d4c6-27b7-77a0d2346ef7', NULL, NULL, NULL, '0', E'\\260\\240\\020application/json\\000\\000\\000\\250\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit\\025NServiceBus.MessageIdS\\000\\000\\000\\010canceled\\022ackwell-deliver-atS\\000\\000\\000\\0242999-01-01T00:00:00Z\\002\\010canceled\\006Credit', 'ackwell.commands', '2026-12-31 19:42:33.370754+00', '13', NULL, 'Credit'),
('account-9', '3257688955160473942', '{"account":"9","cents":1,"hangs":true}', NULL, NULL, NULL, NULL, 'false', 'limited', '7b508dac-e774-f8ad-c1b1-21c1812b7409', NULL, NULL, NULL, '1', E'\\260\\240\\020application/json\\000\\000\\000\\266\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\007Limited\\025NServiceBus.MessageIdS\\000\\000\\000\\007limited\\020ackwell-priorityS\\000\\000\\000\\004high\\016ackwell-tenantS\\000\\000\\000\\014Zo\\303\\253''s: shop\\002\\007limited\\007Limited', 'ackwell.commands', '2026-12-31 19:42:33.475904+00', '14', 'Zoë''s: shop', 'Limited'),
('account-child', '2814867663060834142', '{"account":"child"}', NULL, NULL, 'é', NULL, 'false', 'child', 'ddc9e669-1942-54ce-f019-a29d3619a2c1', NULL, 'done', NULL, '0', E'\\264\\240\\020application/json\\000\\000\\001>\\025NServiceBus.MessageIdS\\000\\000\\000\\005child NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json\\031NServiceBus.MessageIntentS\\000\\000\\000\\004Send\\037NServiceBus.OriginatingEndpointS\\000\\000\\000\\007ackwell\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-12-31 19:42:33:490605 Z\\025NServiceBus.RelatedToS\\000\\000\\000\\004done\\031NServiceBus.CorrelationIdS\\000\\000\\000\\002\\303\\251\\002\\002\\303\\251\\005child\\006Credit', 'ackwell.commands', '2026-12-31 19:42:33.556105+00', '15', NULL, 'Credit'),
('account-8', '8697391399609473884', '{"account":"8","cents":1}', NULL, NULL, NULL, NULL, 'true', 'pooled', '1e7eda56-6c76-2add-60e1-a5794cdeff8a', NULL, NULL, NULL, '0', E'\\260\\240\\020application/json\\000\\000\\000y\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\005Heavy\\025NServiceBus.MessageIdS\\000\\000\\000\\006pooled\\002\\006pooled\\005Heavy', 'ackwell.heavy', '2026-12-31 19:42:34.119194+00', '16', NULL, 'Heavy'),
('account-10', '9038738241087639956', '{"account":"10","cents":10}', NULL, NULL, NULL, NULL, 'false', 'expired', 'fa64ea1e-82e1-206f-828a-b2a02917c7e9', NULL, NULL, NULL, '0', E'\\260\\240\\020application/json\\000\\000\\000\\305\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\007Limited\\025NServiceBus.MessageIdS\\000\\000\\000\\007expired\\017ackwell-expiresS\\000\\000\\000\\0242020-01-01T00:00:00Z\\016ackwell-tenantS\\000\\000\\000\\014Zo\\303\\253''s: shop\\002\\007expired\\007Limited', 'ackwell.commands', '2026-12-31 19:42:34.201893+00', '17', 'Zoë''s: shop', 'Limited'),
('account-10', '9038738241087639956', '{"account":"10","cents":100}', NULL, 'é''', NULL, NULL, 'false', 'replaced', '6c1aa504-42a9-3e42-c0eb-2907cf4e017c', NULL, NULL, NULL, '0', E'\\260\\240\\020application/json\\000\\000\\000\\261\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\007Limited\\025NServiceBus.MessageIdS\\000\\000\\000\\010replaced\\013ackwell-keyS\\000\\000\\000\\003\\303\\251''\\016ackwell-tenantS\\000\\000\\000\\014Zo\\303\\253''s: shop\\002\\010replaced\\007Limited', 'ackwell.commands', '2026-12-31 19:42:34.201893+00', '18', 'Zoë''s: shop', 'Limited'),
('account-10', '9038738241087639956', '{"account":"10","cents":1}', NULL, 'é''', NULL, NULL, 'false', 'parked', 'bbe7d3d2-e328-e1f6-bfda-920a268b216d', NULL, NULL, NULL, '-1', E'\\260\\240\\020application/json\\000\\000\\000\\361\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\007Limited\\025NServiceBus.MessageIdS\\000\\000\\000\\006parked\\017ackwell-expiresS\\000\\000\\000\\0242999-01-01T00:00:00Z\\013ackwell-keyS\\000\\000\\000\\003\\303\\251''\\020ackwell-priorityS\\000\\000\\000\\003low\\016ackwell-tenantS\\000\\000\\000\\014Zo\\303\\253''s: shop\\002\\006parked\\007Limited', 'ackwell.commands', '2026-12-31 19:42:34.274928+00', '19', 'Zoë''s: shop', 'Limited'),
('saga:Order:Zoë''s: shop', '2293279977771373188', E'{"note":"placed","order":"Zo\\303\\253''s: shop"}', NULL, NULL, NULL, NULL, 'false', 'placed', 'f41690bb-3447-338e-9e15-5d152b8bd4ff', NULL, NULL, NULL, '0', E'\\260\\240\\020application/json\\000\\000\\000z\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Placed\\025NServiceBus.MessageIdS\\000\\000\\000\\006placed\\002\\006placed\\006Placed', 'ackwell.commands', '2026-12-31 19:42:34.473453+00', '20', NULL, 'Placed'),
('saga:Order:next', '2643529703318355544', '{"note":"early","order":"next"}', NULL, NULL, NULL, NULL, 'false', 'early', 'f408830b-cc7f-ab37-0819-172244aa32e3', NULL, NULL, NULL, '0', E'\\260\\240\\020application/json\\000\\000\\000w\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\004Paid\\025NServiceBus.MessageIdS\\000\\000\\000\\005early\\002\\005early\\004Paid', 'ackwell.commands', '2026-12-31 19:42:34.493582+00', '21', NULL, 'Paid'),
(NULL, NULL, '["Credit", "Later"]', NULL, NULL, NULL, NULL, 'false', 'half', 'a11ae064-69c6-3740-d7b0-ecf802f282a0', NULL, NULL, NULL, '0', E'\\260\\240\\020application/json\\000\\000\\000w\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\005Split\\025NServiceBus.MessageIdS\\000\\000\\000\\004half\\002\\004half\\005Split', 'ackwell.commands', '2026-12-31 19:42:34.493582+00', '22', NULL, 'Split'),
('account-interest', '6226735664181016808', '{"account":"interest","cents":1}', NULL, NULL, NULL, NULL, 'false', '01a2cda0-25ff-74ab-93f5-64c04d2d6771', 'b408c380-0310-77cf-ac21-5a69170bcf25', NULL, NULL, NULL, '0', E'\\260\\240\\020application/json\\000\\000\\001L NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json\\031NServiceBus.MessageIntentS\\000\\000\\000\\004Send\\037NServiceBus.OriginatingEndpointS\\000\\000\\000\\007ackwell\\025NServiceBus.MessageIdS\\000\\000\\000$01a2cda0-25ff-74ab-93f5-64c04d2d6771\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-12-31 19:42:34:494617 Z\\025ackwell-scheduled-forS\\000\\000\\000\\0242026-12-31T19:42:34Z\\002$01a2cda0-25ff-74ab-93f5-64c04d2d6771\\006Credit', 'ackwell.commands', '2026-12-31 19:42:34.492126+00', '23', NULL, 'Credit'),
('account-half', '8121984091570379864', '{"account":"half","cents":1}', NULL, NULL, 'half', NULL, 'false', '01a2cda0-2611-7161-bcdd-62ff0865a464', '1a524490-3823-7fe7-1d51-3200a23e21a9', '01a2cda0-2611-7161-bcdd-62fe37f84f33', 'half', NULL, '0', E'\\264\\240\\020application/json\\000\\000\\001\\264\\025NServiceBus.MessageIdS\\000\\000\\000$01a2cda0-2611-7161-bcdd-62ff0865a464 NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json\\031NServiceBus.MessageIntentS\\000\\000\\000\\004Send\\037NServiceBus.OriginatingEndpointS\\000\\000\\000\\007ackwell\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-12-31 19:42:34:513450 Z\\025NServiceBus.RelatedToS\\000\\000\\000\\004half\\031NServiceBus.CorrelationIdS\\000\\000\\000\\004half\\015ackwell-batchS\\000\\000\\000\\004half\\024ackwell-batch-memberS\\000\\000\\000$01a2cda0-2611-7161-bcdd-62fe37f84f33\\002\\004half$01a2cda0-2611-7161-bcdd-62ff0865a464\\006Credit', 'ackwell.commands', '2026-12-31 19:42:34.54711+00', '24', NULL, 'Credit'),
(NULL, NULL, '{"account":"half","cents":1}', NULL, NULL, 'half', NULL, 'false', '01a2cda0-2611-7161-bcdd-63018439ab8f', '4ce56a2c-9b71-ecbd-4a84-e888111986a2', '01a2cda0-2611-7161-bcdd-6300f38f98a3', 'half', NULL, '0', E'\\264\\240\\020application/json\\000\\000\\001\\263\\025NServiceBus.MessageIdS\\000\\000\\000$01a2cda0-2611-7161-bcdd-63018439ab8f NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\005Later\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json\\031NServiceBus.MessageIntentS\\000\\000\\000\\004Send\\037NServiceBus.OriginatingEndpointS\\000\\000\\000\\007ackwell\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-12-31 19:42:34:513661 Z\\025NServiceBus.RelatedToS\\000\\000\\000\\004half\\031NServiceBus.CorrelationIdS\\000\\000\\000\\004half\\015ackwell-batchS\\000\\000\\000\\004half\\024ackwell-batch-memberS\\000\\000\\000$01a2cda0-2611-7161-bcdd-6300f38f98a3\\002\\004half$01a2cda0-2611-7161-bcdd-63018439ab8f\\005Later', 'ackwell.commands', '2026-12-31 19:42:34.54711+00', '25', NULL, 'Later'),
(NULL, NULL, '["Credit"]', NULL, NULL, NULL, NULL, 'false', 'unfolded', 'bbec6b16-f113-b9c1-857d-566b0292d5da', NULL, NULL, NULL, '0', E'\\260\\240\\020application/json\\000\\000\\000{\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\005Split\\025NServiceBus.MessageIdS\\000\\000\\000\\010unfolded\\002\\010unfolded\\005Split', 'ackwell.commands', '2026-12-31 19:43:34.924034+00', '26', NULL, 'Split'),
('account-unfolded', '9105153026680440168', '{"account":"unfolded","cents":1}', NULL, NULL, 'unfolded', NULL, 'false', '01a2cda1-121e-76bb-b4a2-9a7993b7284a', 'd36b4ffc-400c-df64-8115-1fe828638f88', '01a2cda1-121e-76bb-b4a2-9a784e7fe397', 'unfolded', NULL, '0', E'\\264\\240\\020application/json\\000\\000\\001\\300\\025NServiceBus.MessageIdS\\000\\000\\000$01a2cda1-121e-76bb-b4a2-9a7993b7284a NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json\\031NServiceBus.MessageIntentS\\000\\000\\000\\004Send\\037NServiceBus.OriginatingEndpointS\\000\\000\\000\\007ackwell\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-12-31 19:43:34:942400 Z\\025NServiceBus.RelatedToS\\000\\000\\000\\010unfolded\\031NServiceBus.CorrelationIdS\\000\\000\\000\\010unfolded\\015ackwell-batchS\\000\\000\\000\\010unfolded\\024ackwell-batch-memberS\\000\\000\\000$01a2cda1-121e-76bb-b4a2-9a784e7fe397\\002\\010unfolded$01a2cda1-121e-76bb-b4a2-9a7993b7284a\\006Credit', 'ackwell.commands', '2026-12-31 19:43:34.943749+00', '27', NULL, 'Credit'),
(NULL, NULL, '[[], {}]', NULL, NULL, NULL, NULL, 'false', 'task', '0ebb429f-a86d-481c-2630-fac53db1c91c', NULL, NULL, NULL, '0', E'"\\000\\000\\000\\001\\004 NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\011Unhandled\\025NServiceBus.MessageIdS\\000\\000\\000\\004task\\017ackwell-awaitedS\\000\\000\\000\\004true\\017ackwell-expiresS\\000\\000\\000\\0242020-01-01T00:00:00Z\\016ackwell-formatS\\000\\000\\000\\006celery\\016ackwell-sourceS\\000\\000\\000\\006celery\\007expiresS\\000\\000\\000\\0242020-01-01T00:00:00Z\\002idS\\000\\000\\000\\004task\\004taskS\\000\\000\\000\\011Unhandled\\006client', 'ackwell.commands', '2026-12-31 19:43:35.103292+00', '28', NULL, 'Unhandled'),
('account-7', '1963696974069468629', '{"account":"7","cents":1,"isolated":true}', NULL, NULL, NULL, NULL, 'false', 'isolated', 'afed2f77-cefe-58d8-21f0-8e334aeb42e5', NULL, NULL, NULL, '0', E'\\260\\240\\020application/json\\000\\000\\000|\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit\\025NServiceBus.MessageIdS\\000\\000\\000\\010isolated\\002\\010isolated\\006Credit', 'ackwell.commands', '2026-12-31 19:43:35.133584+00', '29', NULL, 'Credit');

delete from ackwell.completed_sagas;
insert into ackwell.completed_sagas ("marked_at", "saga_id") overriding system value values
('2026-12-31 19:42:33.410341+00', '4ddb3e96-801a-1ee2-b77d-c5247c0db478');

delete from ackwell.departed_workers;
insert into ackwell.departed_workers ("declared_at", "id", "seen_at") overriding system value values
('2026-12-31 19:42:33.162162+00', '01a2cda0-1fda-72c0-bb35-1312be627e5a', '2026-12-31 19:42:33.268703+00');

delete from ackwell.duties;
insert into ackwell.duties ("held_until", "name", "worker") overriding system value values
('2026-12-31 19:43:39.862881+00', 'alerts', '01a2cda0-1e5c-7545-89ac-94b75942a1f7'),
('2026-12-31 19:43:39.862881+00', 'answers', '01a2cda0-1e5c-7545-89ac-94b75942a1f7'),
('2026-12-31 19:43:39.862881+00', 'batches', '01a2cda0-1e5c-7545-89ac-94b75942a1f7'),
('2026-12-31 19:43:39.862881+00', 'enqueued', '01a2cda0-1e5c-7545-89ac-94b75942a1f7'),
('2026-12-31 19:43:39.862881+00', 'jobs', '01a2cda0-1e5c-7545-89ac-94b75942a1f7'),
('2026-12-31 19:43:39.862881+00', 'plain streams', '01a2cda0-1e5c-7545-89ac-94b75942a1f7'),
('2026-12-31 19:43:39.862881+00', 'projector of account', '01a2cda0-1e5c-7545-89ac-94b75942a1f7'),
('2026-12-31 19:43:39.862881+00', 'relay', '01a2cda0-1e5c-7545-89ac-94b75942a1f7'),
('2026-12-31 19:43:39.862881+00', 'samples', '01a2cda0-1e5c-7545-89ac-94b75942a1f7'),
('2026-12-31 19:43:39.862881+00', 'sweeps', '01a2cda0-1e5c-7545-89ac-94b75942a1f7');

delete from ackwell.early_acknowledgements;
insert into ackwell.early_acknowledgements ("failure_id", "received_at", "succeeded_at") overriding system value values
('ffffffff-ffff-ffff-ffff-ffffffffffff', '2026-12-31 19:42:33.318008+00', '2026-12-31 19:42:33.29096+00');

delete from ackwell.enqueued;
insert into ackwell.enqueued ("added_at", "id", "message", "number") overriding system value values
('2026-12-31 19:43:35.093625+00', 'enqueued', '{"body":{"account":"11","cents":1},"id":"enqueued","type":"Credit"}', '1');

delete from ackwell.erasures;
insert into ackwell.erasures ("containing", "job_id", "progress", "summary") overriding system value values
('nobody@example.com', '01a2cda1-1297-70f0-8036-1f11a62c5117', '{"busy": [], "kept": [], "after": null, "table": null, "total": 0, "tries": 0, "erased": 0, "reports": []}', 'erased 0 in all');

delete from ackwell.event_log;
insert into ackwell.event_log ("at", "category", "description", "event_type", "id", "related_to", "severity") overriding system value values
('2026-12-31 19:42:33.318008+00', 'MessageFailures', E'\\x00\\xFFé\\x80''"
🐇', 'MessageFailed', '1', '/message/b4cce5bb-5396-b25e-f77a-bc6c15433b67', 'error'),
('2026-12-31 19:42:33.334365+00', 'MessageFailures', E'\\x00\\xFFé\\x80''"
🐇', 'MessageFailed', '2', '/message/5f5e1468-4131-adb3-9ddd-f87ae24ba752', 'error'),
('2026-12-31 19:42:33.446935+00', 'MessageFailures', E'\\x00\\xFFé\\x80''"
🐇', 'MessageFailed', '3', '/message/ffab3a66-23fc-c50a-4139-021476732ff1', 'error'),
('2026-12-31 19:42:33.446935+00', 'MessageFailures', E'\\x00\\xFFé\\x80''"
🐇', 'MessageFailed', '4', '/message/d8a5f3a4-5f45-0b87-0236-02e3728e0afb', 'error'),
('2026-12-31 19:42:33.446935+00', 'MessageFailures', E'\\x00\\xFFé\\x80''"
🐇', 'MessageFailed', '5', '/message/0fb61fdf-7138-f436-69fc-3bd98d64cd59', 'error'),
('2026-12-31 19:42:33.446935+00', 'MessageFailures', E'\\x00\\xFFé\\x80''"
🐇', 'MessageFailed', '6', '/message/1accb137-88e0-32cf-0e1b-2ffff112cafe', 'error'),
('2026-12-31 19:42:33.446935+00', 'MessageFailures', E'\\x00\\xFFé\\x80''"
🐇', 'MessageFailed', '7', '/message/d9f113e8-9add-a43e-2903-cb8610f652f7', 'error'),
('2026-12-31 19:42:33.521372+00', 'SagaTimeouts', 'Overdue: Shop.PaymentDeadline of Shop.OrderSaga order-overdue at Sales', 'TimeoutOverdue', '8', '/timeouts/overdue', 'warning'),
('2026-12-31 19:42:33.623133+00', 'MessageFailures', 'the aggregate pointer `/account` finds nothing, as the body is not JSON (expected value at line 1 column 1): put a string or a number there, or `null` for no aggregate', 'MessageFailed', '9', '/message/6cbb4662-009c-43d7-31bd-beaecc7a9e94', 'error'),
('2026-12-31 19:42:33.689221+00', 'SagaTimeouts', 'Cancel of the timeout canceled, asked by anonymous, was applied', 'TimeoutChangeApplied', '10', '/timeouts/canceled', 'info'),
('2026-12-31 19:42:33.826589+00', 'MessageFailures', 'Archived: the message archived', 'FailedMessageArchived', '11', '/message/b4cce5bb-5396-b25e-f77a-bc6c15433b67', 'info'),
('2026-12-31 19:42:33.8015+00', 'MessageFailures', E'\\x00�é\\x80''"
🐇', 'MessageFailed', '12', '/message/9548470a-b1a0-3f28-20af-3492eb23ed3f', 'error'),
('2026-12-31 19:42:33.888552+00', 'MessageFailures', 'Edited and replayed: the message edited', 'MessageEditedAndRetried', '13', '/message/5f5e1468-4131-adb3-9ddd-f87ae24ba752', 'info'),
('2026-12-31 19:42:33.988106+00', 'Jobs', 'The job "Replay 1 named failures" went through all 1', 'JobCompleted', '14', '/jobs/01a2cda0-23f7-7565-8023-e2d4a7eac946', 'info'),
('2026-12-31 19:42:34.119754+00', 'MessageFailures', E'\\x00\\xFFé\\x80''"
🐇', 'MessageFailed', '15', '/message/ffab3a66-23fc-c50a-4139-021476732ff1', 'error'),
('2026-12-31 19:42:34.340939+00', 'MessageFailures', 'Resolved by a replay: the message resolved', 'MessageFailureResolvedByRetry', '16', '/message/d8a5f3a4-5f45-0b87-0236-02e3728e0afb', 'info'),
('2026-12-31 19:42:34.430795+00', 'MessageFailures', 'cannot deliver to the queue `nowhere`: there is no queue `nowhere` (NO_ROUTE)', 'ReplayUndeliverable', '17', '/message/0fb61fdf-7138-f436-69fc-3bd98d64cd59', 'warning'),
('2026-12-31 19:42:34.640149+00', 'SagaTimeouts', 'Cancel of the timeout 01a2cda0-2612-75ba-9be6-936a5f34a42f, asked by anonymous, was applied', 'TimeoutChangeApplied', '18', '/timeouts/01a2cda0-2612-75ba-9be6-936a5f34a42f', 'info');

delete from ackwell.events;
insert into ackwell.events ("command_id", "data", "id", "metadata", "recorded_at", "revision", "stream", "type") overriding system value values
(NULL, E'{"n":10000000000000000001,"p":1.10,"z":"\\u0000é''\\\\"}', '01a2cda0-2151-73f5-bbee-c73417b45c13', '{"by":"é"}', '2026-12-31 19:42:33.311554+00', '0', 'b8260cf7-25d5-deb6-f832-dd098154d7f7', 'Logged'),
(NULL, '{}', '01a2cda0-21a7-7465-a6cc-52d6172bb6c9', '{"by":"é"}', '2026-12-31 19:42:33.396768+00', '0', '2d842202-f0e7-ec11-19b1-db135388f360', 'Unknown'),
('done', '{"cents":1}', '01a2cda0-221a-768a-948f-9ee77c0968c1', '{}', '2026-12-31 19:42:33.556105+00', '0', '07e99801-2c11-37de-cdf3-efbbb1c3ee6d', 'Credited'),
(E'\\x00\\xFFé\\x5Cx80''"
🐇', '{"cents":1}', '01a2cda0-221b-74a5-9a79-c643d04bf8e1', '{}', '2026-12-31 19:42:33.556105+00', '0', 'ca3540d6-4af1-55a2-fcb9-c896a2084e9e', 'Credited'),
('child', '{"cents":0}', '01a2cda0-232f-7757-a1aa-4ff560140edc', '{}', '2026-12-31 19:42:33.782014+00', '0', 'a7106b39-ca79-975e-7542-e3955ae78586', 'Credited'),
('01a2cda0-25ff-74ab-93f5-64c04d2d6771', '{"cents":1}', '01a2cda0-2623-7164-b674-1321cee53e8c', '{}', '2026-12-31 19:42:34.54711+00', '0', 'd669cf18-8dc3-f8e8-564b-83b01bee0e25', 'Credited'),
('01a2cda0-2611-7161-bcdd-62ff0865a464', '{"cents":1}', '01a2cda0-2695-714a-a0e6-e60acb1f4d80', '{}', '2026-12-31 19:42:34.650711+00', '0', 'f0b7157f-c96d-1c58-cbc5-6dffc6f19b59', 'Credited'),
('01a2cda1-121e-76bb-b4a2-9a7993b7284a', '{"cents":1}', '01a2cda1-1238-7434-9ed9-e9db1d64732d', '{}', '2026-12-31 19:43:34.969153+00', '0', '7e5c006f-c4dc-4568-6341-78a16e8bf4c7', 'Credited'),
(NULL, '{"cents":100}', '01a2cda1-12a0-775b-81a8-71c976a1068d', '{"by":"é"}', '2026-12-31 19:43:35.072567+00', '1', '07e99801-2c11-37de-cdf3-efbbb1c3ee6d', 'Credited'),
(NULL, E'{"n":10000000000000000001,"p":1.10,"z":"\\u0000é''\\\\"}', '01a2cda1-12a7-71ba-aa1a-63a485a9d30c', '{"by":"é"}', '2026-12-31 19:43:35.079477+00', '1', 'b8260cf7-25d5-deb6-f832-dd098154d7f7', 'Logged'),
('isolated', '{"cents":1}', '01a2cda1-12f8-746e-b710-d9112ed44a9f', '{}', '2026-12-31 19:43:35.158911+00', '0', '9b4073fe-69eb-8dd5-f491-a9f68f14ad34', 'Credited');

delete from ackwell.failure_attempts;
insert into ackwell.failure_attempts ("body", "decoded_body", "failed_at", "failure_id", "is_searchable", "key", "masked_properties", "properties", "received_at", "source") overriding system value values
(E'\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207', NULL, '2026-03-01 11:00:00+00', 'b4cce5bb-5396-b25e-f77a-bc6c15433b67', 'true', '1772362800000000', NULL, E'\\260\\240\\020application/json\\000\\000\\002\\032\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\012Shop.Order''NServiceBus.ExceptionInfo.ExceptionTypeS\\000\\000\\000\\012Shop.Error!NServiceBus.ExceptionInfo.MessageS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207$NServiceBus.ExceptionInfo.StackTraceS\\000\\000\\000\\031   at Shop.Order.Handle()\\023NServiceBus.FailedQS\\000\\000\\000\\005Sales\\025NServiceBus.MessageIdS\\000\\000\\000\\010archived\\036NServiceBus.ProcessingEndpointS\\000\\000\\000\\005Sales\\031NServiceBus.TimeOfFailureS\\000\\000\\000\\0342026-03-01 11:00:00:000000 Z\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-03-01 10:00:00:000000 Z\\005countI\\000\\000\\001\\000\\004flagt\\001\\004noneV\\003oddS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207\\002\\010archived\\012Shop.Order', '2026-12-31 19:42:33.31738+00', 'error'),
(E'\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207', NULL, '2026-03-01 11:00:00+00', '5f5e1468-4131-adb3-9ddd-f87ae24ba752', 'true', '1772362800000000', NULL, E'\\260\\240\\020application/json\\000\\000\\002\\030\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\012Shop.Order''NServiceBus.ExceptionInfo.ExceptionTypeS\\000\\000\\000\\012Shop.Error!NServiceBus.ExceptionInfo.MessageS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207$NServiceBus.ExceptionInfo.StackTraceS\\000\\000\\000\\031   at Shop.Order.Handle()\\023NServiceBus.FailedQS\\000\\000\\000\\005Sales\\025NServiceBus.MessageIdS\\000\\000\\000\\006edited\\036NServiceBus.ProcessingEndpointS\\000\\000\\000\\005Sales\\031NServiceBus.TimeOfFailureS\\000\\000\\000\\0342026-03-01 11:00:00:000000 Z\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-03-01 10:00:00:000000 Z\\005countI\\000\\000\\001\\000\\004flagt\\001\\004noneV\\003oddS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207\\002\\006edited\\012Shop.Order', '2026-12-31 19:42:33.333246+00', 'error'),
(E'\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207', NULL, '2026-03-01 11:00:00+00', '0fb61fdf-7138-f436-69fc-3bd98d64cd59', 'true', '1772362800000000', NULL, E'\\260\\240\\020application/json\\000\\000\\002\\037\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\012Shop.Order''NServiceBus.ExceptionInfo.ExceptionTypeS\\000\\000\\000\\012Shop.Error!NServiceBus.ExceptionInfo.MessageS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207$NServiceBus.ExceptionInfo.StackTraceS\\000\\000\\000\\031   at Shop.Order.Handle()\\023NServiceBus.FailedQS\\000\\000\\000\\005Sales\\025NServiceBus.MessageIdS\\000\\000\\000\\015undeliverable\\036NServiceBus.ProcessingEndpointS\\000\\000\\000\\005Sales\\031NServiceBus.TimeOfFailureS\\000\\000\\000\\0342026-03-01 11:00:00:000000 Z\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-03-01 10:00:00:000000 Z\\005countI\\000\\000\\001\\000\\004flagt\\001\\004noneV\\003oddS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207\\002\\015undeliverable\\012Shop.Order', '2026-12-31 19:42:33.408865+00', 'error'),
(E'\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207', NULL, '2026-03-01 11:00:00+00', '1accb137-88e0-32cf-0e1b-2ffff112cafe', 'true', '1772362800000000', NULL, E'\\260\\240\\020application/json\\000\\000\\002\\032\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\012Shop.Order''NServiceBus.ExceptionInfo.ExceptionTypeS\\000\\000\\000\\012Shop.Error!NServiceBus.ExceptionInfo.MessageS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207$NServiceBus.ExceptionInfo.StackTraceS\\000\\000\\000\\031   at Shop.Order.Handle()\\023NServiceBus.FailedQS\\000\\000\\000\\005Sales\\025NServiceBus.MessageIdS\\000\\000\\000\\010in-a-job\\036NServiceBus.ProcessingEndpointS\\000\\000\\000\\005Sales\\031NServiceBus.TimeOfFailureS\\000\\000\\000\\0342026-03-01 11:00:00:000000 Z\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-03-01 10:00:00:000000 Z\\005countI\\000\\000\\001\\000\\004flagt\\001\\004noneV\\003oddS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207\\002\\010in-a-job\\012Shop.Order', '2026-12-31 19:42:33.408981+00', 'error'),
(E'\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207', NULL, '2026-03-01 11:00:00+00', 'd8a5f3a4-5f45-0b87-0236-02e3728e0afb', 'true', '1772362800000000', NULL, E'\\260\\240\\020application/json\\000\\000\\002\\032\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\012Shop.Order''NServiceBus.ExceptionInfo.ExceptionTypeS\\000\\000\\000\\012Shop.Error!NServiceBus.ExceptionInfo.MessageS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207$NServiceBus.ExceptionInfo.StackTraceS\\000\\000\\000\\031   at Shop.Order.Handle()\\023NServiceBus.FailedQS\\000\\000\\000\\005Sales\\025NServiceBus.MessageIdS\\000\\000\\000\\010resolved\\036NServiceBus.ProcessingEndpointS\\000\\000\\000\\005Sales\\031NServiceBus.TimeOfFailureS\\000\\000\\000\\0342026-03-01 11:00:00:000000 Z\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-03-01 10:00:00:000000 Z\\005countI\\000\\000\\001\\000\\004flagt\\001\\004noneV\\003oddS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207\\002\\010resolved\\012Shop.Order', '2026-12-31 19:42:33.408742+00', 'error'),
(E'\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207', NULL, '2026-03-01 11:00:00+00', 'd9f113e8-9add-a43e-2903-cb8610f652f7', 'true', '1772362800000000', NULL, E'\\260\\240\\020application/json\\000\\000\\002\\032\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\012Shop.Order''NServiceBus.ExceptionInfo.ExceptionTypeS\\000\\000\\000\\012Shop.Error!NServiceBus.ExceptionInfo.MessageS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207$NServiceBus.ExceptionInfo.StackTraceS\\000\\000\\000\\031   at Shop.Order.Handle()\\023NServiceBus.FailedQS\\000\\000\\000\\005Sales\\025NServiceBus.MessageIdS\\000\\000\\000\\010replayed\\036NServiceBus.ProcessingEndpointS\\000\\000\\000\\005Sales\\031NServiceBus.TimeOfFailureS\\000\\000\\000\\0342026-03-01 11:00:00:000000 Z\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-03-01 10:00:00:000000 Z\\005countI\\000\\000\\001\\000\\004flagt\\001\\004noneV\\003oddS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207\\002\\010replayed\\012Shop.Order', '2026-12-31 19:42:33.409173+00', 'error'),
(E'\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207', NULL, '2026-03-01 11:00:00+00', 'ffab3a66-23fc-c50a-4139-021476732ff1', 'true', '1772362800000000', NULL, E'\\260\\240\\020application/json\\000\\000\\002\\036\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\012Shop.Order''NServiceBus.ExceptionInfo.ExceptionTypeS\\000\\000\\000\\012Shop.Error!NServiceBus.ExceptionInfo.MessageS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207$NServiceBus.ExceptionInfo.StackTraceS\\000\\000\\000\\031   at Shop.Order.Handle()\\023NServiceBus.FailedQS\\000\\000\\000\\005Sales\\025NServiceBus.MessageIdS\\000\\000\\000\\014failed-again\\036NServiceBus.ProcessingEndpointS\\000\\000\\000\\005Sales\\031NServiceBus.TimeOfFailureS\\000\\000\\000\\0342026-03-01 11:00:00:000000 Z\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-03-01 10:00:00:000000 Z\\005countI\\000\\000\\001\\000\\004flagt\\001\\004noneV\\003oddS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207\\002\\014failed-again\\012Shop.Order', '2026-12-31 19:42:33.408307+00', 'error'),
(E'\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207', NULL, '2026-12-31 19:42:33.402185+00', '6cbb4662-009c-43d7-31bd-beaecc7a9e94', 'true', '1798746153402185', NULL, E'\\260\\240\\020application/json\\000\\000\\003^\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\005Heavy''NServiceBus.ExceptionInfo.ExceptionTypeS\\000\\000\\000\\023Ackwell.NoAggregate!NServiceBus.ExceptionInfo.MessageS\\000\\000\\000\\247the aggregate pointer `/account` finds nothing, as the body is not JSON (expected value at line 1 column 1): put a string or a number there, or `null` for no aggregate$NServiceBus.ExceptionInfo.StackTraceS\\000\\000\\000\\247the aggregate pointer `/account` finds nothing, as the body is not JSON (expected value at line 1 column 1): put a string or a number there, or `null` for no aggregate\\023NServiceBus.FailedQS\\000\\000\\000\\020ackwell.commands\\025NServiceBus.MessageIdS\\000\\000\\000\\012unreadable\\036NServiceBus.ProcessingEndpointS\\000\\000\\000\\007ackwell\\035NServiceBus.ProcessingMachineS\\000\\000\\000\\002vm\\031NServiceBus.TimeOfFailureS\\000\\000\\000\\0342026-12-31 19:42:33:402185 Z$ServiceControl.Retry.UniqueMessageIdS\\000\\000\\000$6cbb4662-009c-43d7-31bd-beaecc7a9e94\\002\\012unreadable\\005Heavy', '2026-12-31 19:42:33.620902+00', 'ackwell.commands.failures'),
('{"account":"2","cents":1,"fails":true}', NULL, '2026-12-31 19:42:33.620519+00', '9548470a-b1a0-3f28-20af-3492eb23ed3f', 'true', '1798746153620519', NULL, E'\\260\\240\\020application/json\\000\\000\\002o\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit''NServiceBus.ExceptionInfo.ExceptionTypeS\\000\\000\\000\\024Ackwell.HandlerError!NServiceBus.ExceptionInfo.MessageS\\000\\000\\000\\025\\\\x00\\357\\277\\275\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207$NServiceBus.ExceptionInfo.StackTraceS\\000\\000\\000\\025\\\\x00\\357\\277\\275\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207\\023NServiceBus.FailedQS\\000\\000\\000\\020ackwell.commands\\025NServiceBus.MessageIdS\\000\\000\\000\\004held\\036NServiceBus.ProcessingEndpointS\\000\\000\\000\\007ackwell\\035NServiceBus.ProcessingMachineS\\000\\000\\000\\002vm\\031NServiceBus.TimeOfFailureS\\000\\000\\000\\0342026-12-31 19:42:33:620519 Z$ServiceControl.Retry.UniqueMessageIdS\\000\\000\\000$9548470a-b1a0-3f28-20af-3492eb23ed3f\\017ackwell-failureS\\000\\000\\000$0751e967-da56-4070-8c51-c4f4b0977475\\002\\004held\\006Credit', '2026-12-31 19:42:33.800509+00', 'ackwell.commands.failures'),
(E'\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207', NULL, '2026-12-31 19:42:34.085207+00', 'ffab3a66-23fc-c50a-4139-021476732ff1', 'true', '1798746154085207', NULL, E'\\260\\240\\020application/json\\000\\000\\002\\240\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\012Shop.Order''NServiceBus.ExceptionInfo.ExceptionTypeS\\000\\000\\000\\012Shop.Error!NServiceBus.ExceptionInfo.MessageS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207$NServiceBus.ExceptionInfo.StackTraceS\\000\\000\\000\\031   at Shop.Order.Handle()\\023NServiceBus.FailedQS\\000\\000\\000\\005Sales\\025NServiceBus.MessageIdS\\000\\000\\000\\014failed-again\\036NServiceBus.ProcessingEndpointS\\000\\000\\000\\005Sales\\031NServiceBus.TimeOfFailureS\\000\\000\\000\\0342026-12-31 19:42:34:085207 Z\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-03-01 10:00:00:000000 Z)ServiceControl.Retry.AcknowledgementQueueS\\000\\000\\000\\005error$ServiceControl.Retry.UniqueMessageIdS\\000\\000\\000$ffab3a66-23fc-c50a-4139-021476732ff1\\005countI\\000\\000\\001\\000\\004flagt\\001\\004noneV\\003oddS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207\\002\\014failed-again\\012Shop.Order', '2026-12-31 19:42:34.11723+00', 'error');

delete from ackwell.failure_classes;
insert into ackwell.failure_classes ("cause", "endpoint", "group_ids", "id", "instance", "queue", "stack", "type") overriding system value values
(E'Shop.Error: \\#\\xFFé\\#''" 🐇', 'Sales', '{87c31cbd-9d0d-55e8-ed20-2c262d360dca,280ae4e9-8b7f-7ce4-5759-671003119477,ea5f00c9-c6b4-fe51-848f-b00a2131e15a,NULL,81b75e7b-6a8d-33d6-ad23-16eba385110b,0b0ebf67-ff02-b66e-61d0-c583209dd1d5}', '66a949ff-3def-23fb-bcff-dbbc12c219b6', NULL, 'Sales', 'Shop.Error: Shop.Order.Handle()', 'Shop.Order'),
('Ackwell.NoAggregate: the aggregate pointer `/account` finds nothing, as the body is not JSON (expected value at line # column #): put a string or a number there, or `null` for no aggregate', 'ackwell', '{6f282745-d5b6-d72d-7826-4916ce741f3e,b19bead6-127e-4158-ad52-956b79f27cd6,bb57d922-4632-bd19-8ee6-72fc78234cca,8cb89dbc-99d9-5fed-bd64-d2f5d5364392,b11f0795-9fb1-d7d5-20d0-15bb34ec4dde,76285c85-c723-71c9-d99a-10322ddaa1aa}', '2ccabc47-7de1-b93a-6a41-0fd938b5f707', 'vm', 'ackwell.commands', 'Ackwell.NoAggregate: the aggregate pointer `/account` finds nothing, as the body is not JSON (expected value at line # column #): put a string or a number there, or `null` for no aggregate', 'Heavy'),
(E'Ackwell.HandlerError: \\#�é\\#''" 🐇', 'ackwell', '{4bf4f84d-3b59-ca38-e1c8-02b0c59f7d5d,3df50466-4709-c57b-939d-53cfed93423b,bb57d922-4632-bd19-8ee6-72fc78234cca,8cb89dbc-99d9-5fed-bd64-d2f5d5364392,b11f0795-9fb1-d7d5-20d0-15bb34ec4dde,04dd90f9-4aa6-be36-91b5-5449f104294a}', '42a10d56-bab9-98d6-240c-62bdf2e3af86', 'vm', 'ackwell.commands', E'Ackwell.HandlerError: \\#�é\\#''" 🐇', 'Credit');

delete from ackwell.failure_count_changes;
insert into ackwell.failure_count_changes ("class_id", "count", "id", "status") overriding system value values
('66a949ff-3def-23fb-bcff-dbbc12c219b6', '-1', '22', 'unresolved'),
('66a949ff-3def-23fb-bcff-dbbc12c219b6', '1', '23', 'retryIssued');

delete from ackwell.failure_counts;
insert into ackwell.failure_counts ("class_id", "count", "status") overriding system value values
('2ccabc47-7de1-b93a-6a41-0fd938b5f707', '1', 'unresolved'),
('42a10d56-bab9-98d6-240c-62bdf2e3af86', '1', 'unresolved'),
('66a949ff-3def-23fb-bcff-dbbc12c219b6', '1', 'archived'),
('66a949ff-3def-23fb-bcff-dbbc12c219b6', '2', 'resolved'),
('66a949ff-3def-23fb-bcff-dbbc12c219b6', '4', 'unresolved');

delete from ackwell.failure_group_comments;
insert into ackwell.failure_group_comments ("comment", "group_id") overriding system value values
('é''', '87c31cbd-9d0d-55e8-ed20-2c262d360dca');

delete from ackwell.failures;
insert into ackwell.failures ("acknowledged_at", "attempt_key", "attempts", "class_id", "edit_of", "edited_as", "failed_at", "id", "message_id", "message_key", "modified_at", "possible_duplicate_of", "problem", "received_at", "replay_id", "sent_at", "size", "status", "summary", "token", "trigger_key") overriding system value values
(NULL, '1772362800000000', '1', '66a949ff-3def-23fb-bcff-dbbc12c219b6', NULL, NULL, '2026-03-01 11:00:00+00', '1accb137-88e0-32cf-0e1b-2ffff112cafe', 'in-a-job', '206247739545283515', '2026-12-31 19:42:33.408981+00', NULL, NULL, '2026-12-31 19:42:33.408981+00', NULL, '2026-03-01 10:00:00+00', '962', 'unresolved', E'\\x00\\xFFé\\x80''"
🐇', NULL, NULL),
(NULL, '1798746153402185', '1', '2ccabc47-7de1-b93a-6a41-0fd938b5f707', NULL, NULL, '2026-12-31 19:42:33.402185+00', '6cbb4662-009c-43d7-31bd-beaecc7a9e94', 'unreadable', '6502073083189212459', '2026-12-31 19:42:33.620902+00', NULL, NULL, '2026-12-31 19:42:33.620902+00', NULL, '2026-12-31 19:42:33.402185+00', '1286', 'unresolved', 'the aggregate pointer `/account` finds nothing, as the body is not JSON (expected value at line 1 column 1): put a string or a number there, or `null` for no aggregate', NULL, NULL),
(NULL, '1798746153620519', '1', '42a10d56-bab9-98d6-240c-62bdf2e3af86', NULL, NULL, '2026-12-31 19:42:33.620519+00', '9548470a-b1a0-3f28-20af-3492eb23ed3f', 'held', '4759717999905823631', '2026-12-31 19:42:33.800509+00', NULL, NULL, '2026-12-31 19:42:33.800509+00', NULL, '2026-12-31 19:42:33.620519+00', '1069', 'unresolved', E'\\x00�é\\x80''"
🐇', '0751e967-da56-4070-8c51-c4f4b0977475', NULL),
(NULL, '1772362800000000', '1', '66a949ff-3def-23fb-bcff-dbbc12c219b6', NULL, NULL, '2026-03-01 11:00:00+00', 'b4cce5bb-5396-b25e-f77a-bc6c15433b67', 'archived', '6745978903559141088', '2026-12-31 19:42:33.826589+00', NULL, NULL, '2026-12-31 19:42:33.31738+00', NULL, '2026-03-01 10:00:00+00', '962', 'archived', E'\\x00\\xFFé\\x80''"
🐇', NULL, NULL),
(NULL, '1772362800000000', '1', '66a949ff-3def-23fb-bcff-dbbc12c219b6', NULL, '01a2cda0-23ae-70c7-81fb-267b31d6ed32', '2026-03-01 11:00:00+00', '5f5e1468-4131-adb3-9ddd-f87ae24ba752', 'edited', '2286126607277415213', '2026-12-31 19:42:33.888552+00', NULL, NULL, '2026-12-31 19:42:33.333246+00', '01a2cda0-23ae-70c7-81fb-267b31d6ed32', '2026-03-01 10:00:00+00', '960', 'resolved', E'\\x00\\xFFé\\x80''"
🐇', NULL, NULL),
(NULL, '1798746154085207', '2', '66a949ff-3def-23fb-bcff-dbbc12c219b6', NULL, NULL, '2026-12-31 19:42:34.085207+00', 'ffab3a66-23fc-c50a-4139-021476732ff1', 'failed-again', '1320036745701875379', '2026-12-31 19:42:34.119754+00', NULL, NULL, '2026-12-31 19:42:34.11723+00', NULL, '2026-03-01 10:00:00+00', '1096', 'unresolved', E'\\x00\\xFFé\\x80''"
🐇', NULL, NULL),
('2026-12-31 19:42:34.322406+00', '1772362800000000', '1', '66a949ff-3def-23fb-bcff-dbbc12c219b6', NULL, NULL, '2026-03-01 11:00:00+00', 'd8a5f3a4-5f45-0b87-0236-02e3728e0afb', 'resolved', '6658408507543983560', '2026-12-31 19:42:34.340939+00', NULL, NULL, '2026-12-31 19:42:33.408742+00', NULL, '2026-03-01 10:00:00+00', '962', 'resolved', E'\\x00\\xFFé\\x80''"
🐇', NULL, NULL),
(NULL, '1772362800000000', '1', '66a949ff-3def-23fb-bcff-dbbc12c219b6', NULL, NULL, '2026-03-01 11:00:00+00', '0fb61fdf-7138-f436-69fc-3bd98d64cd59', 'undeliverable', '3580293743137320923', '2026-12-31 19:42:34.430795+00', NULL, 'cannot deliver to the queue `nowhere`: there is no queue `nowhere` (NO_ROUTE)', '2026-12-31 19:42:33.408865+00', NULL, '2026-03-01 10:00:00+00', '967', 'unresolved', E'\\x00\\xFFé\\x80''"
🐇', NULL, NULL),
(NULL, '1772362800000000', '1', '66a949ff-3def-23fb-bcff-dbbc12c219b6', NULL, NULL, '2026-03-01 11:00:00+00', 'd9f113e8-9add-a43e-2903-cb8610f652f7', 'replayed', '3356547642693757867', '2026-12-31 19:43:34.994013+00', NULL, NULL, '2026-12-31 19:42:33.409173+00', '01a2cda1-1254-715a-bcc7-8250fef68c41', '2026-03-01 10:00:00+00', '962', 'retryIssued', E'\\x00\\xFFé\\x80''"
🐇', NULL, NULL);

delete from ackwell.fleet;
insert into ackwell.fleet ("name", "oldest_version", "only_row") overriding system value values
('ackwell', '9', 'true');

delete from ackwell.job_items;
insert into ackwell.job_items ("detail", "job_id", "outcome", "position", "round", "target", "version") overriding system value values
(E'\\x00\\xFFé\\x80''"
🐇', '01a2cda0-23f7-7565-8023-e2d4a7eac946', 'Failed', '1', '0', 'ffab3a66-23fc-c50a-4139-021476732ff1', '1'),
(NULL, '01a2cda1-125f-73f4-a419-950492f963c4', 'Waiting', '1', '0', '1accb137-88e0-32cf-0e1b-2ffff112cafe', '1'),
(NULL, '01a2cda1-1275-7054-af8c-21b825b994b0', 'Waiting', '1', '0', 'in-a-job', '1'),
(NULL, '01a2cda1-1297-70f0-8036-1f11a62c5117', 'Waiting', '1', '0', 'batches', '0'),
(NULL, '01a2cda1-1297-70f0-8036-1f11a62c5117', 'Waiting', '2', '0', 'messages', '0'),
(NULL, '01a2cda1-1297-70f0-8036-1f11a62c5117', 'Waiting', '3', '0', 'commands', '0'),
(NULL, '01a2cda1-1297-70f0-8036-1f11a62c5117', 'Waiting', '4', '0', 'batch_members', '0'),
(NULL, '01a2cda1-1297-70f0-8036-1f11a62c5117', 'Waiting', '5', '0', 'sagas', '0'),
(NULL, '01a2cda1-1297-70f0-8036-1f11a62c5117', 'Waiting', '6', '0', 'timeouts', '0'),
(NULL, '01a2cda1-1297-70f0-8036-1f11a62c5117', 'Waiting', '7', '0', 'failures', '0'),
(NULL, '01a2cda1-1297-70f0-8036-1f11a62c5117', 'Waiting', '8', '0', 'streams', '0'),
(NULL, '01a2cda1-1297-70f0-8036-1f11a62c5117', 'Waiting', '9', '0', 'limits', '0'),
(NULL, '01a2cda1-1297-70f0-8036-1f11a62c5117', 'Waiting', '10', '0', 'logs', '0'),
(NULL, '01a2cda1-1297-70f0-8036-1f11a62c5117', 'Waiting', '11', '0', 'settings', '0');

delete from ackwell.job_tallies;
insert into ackwell.job_tallies ("count", "id", "job_id", "outcome", "round") overriding system value values
('1', '1', '01a2cda0-23f7-7565-8023-e2d4a7eac946', 'Sent', '0'),
('1', '2', '01a2cda0-23f7-7565-8023-e2d4a7eac946', 'Failed', '0'),
('-1', '3', '01a2cda0-23f7-7565-8023-e2d4a7eac946', 'Sent', '0');

delete from ackwell.jobs;
insert into ackwell.jobs ("actor", "created_at", "description", "finished_at", "handled", "id", "kind", "next_at", "parameters", "pause_after", "rate", "reason", "round", "scope", "status", "total", "unsent") overriding system value values
('anonymous', '2026-12-31 19:42:33.973615+00', 'Replay 1 named failures', '2026-12-31 19:42:33.988106+00', '1', '01a2cda0-23f7-7565-8023-e2d4a7eac946', 'failure.replay', '2026-12-31 19:42:33.983615+00', '{"again": false, "queue": null, "action": "replay"}', NULL, '100', NULL, '0', NULL, 'Completed', '1', '{01a2cda0-2424-7644-a935-068ac2d3ed54}'),
('anonymous', '2026-12-31 19:43:35.006353+00', 'Replay 1 named failures', NULL, '0', '01a2cda1-125f-73f4-a419-950492f963c4', 'failure.replay', '2026-12-31 19:43:35.006353+00', '{"again": false, "queue": null, "action": "replay"}', '5', '100', NULL, '0', NULL, 'Running', '1', '{}'),
('anonymous', '2026-12-31 19:43:35.025557+00', 'Cancel: pending timeouts, words `in-a-job`', NULL, '0', '01a2cda1-1275-7054-af8c-21b825b994b0', 'timeout.cancel', '2026-12-31 19:43:35.025557+00', '{"action": "cancel"}', NULL, NULL, NULL, '0', NULL, 'Running', '1', '{}'),
('anonymous', '2026-12-31 19:43:35.062981+00', 'Erase a text', NULL, '0', '01a2cda1-1297-70f0-8036-1f11a62c5117', 'data.erase', '2026-12-31 19:43:35.062981+00', '{"streams": false, "unfinished": false}', '0', NULL, NULL, '0', NULL, 'Running', '11', '{}');

delete from ackwell.lane_eras;
insert into ackwell.lane_eras ("era", "lane") overriding system value values
('1', '1963696974069468629'),
('1', '1340399557311486523'),
('1', '9038738241087639956'),
('1', '890006993510119252'),
('1', '3257688955160473942'),
('1', '8084025001898251851');

delete from ackwell.limit_buckets;
insert into ackwell.limit_buckets ("key", "paid_until", "token_interval") overriding system value values
('daily:', '1798749753668334', '3600041667');

delete from ackwell.limit_gates;
insert into ackwell.limit_gates ("blocked_on", "class", "id", "keys", "last_tenant", "opens_at", "type_key", "until") overriding system value values
('each-tenant:Zoë''s: shop', '-12', '8197612816312029535', '{"each-tenant:Zoë''s: shop",#key:0b45a225746b92ca7b9e7eb701b8c449}', '0', '2026-12-31 19:43:36+00', '7282986486567441531', NULL);

delete from ackwell.limit_overrides;
insert into ackwell.limit_overrides ("concurrency", "name", "rate") overriding system value values
('1', 'each-tenant', NULL);

delete from ackwell.migrations;
insert into ackwell.migrations ("checksum", "description", "execution_time", "installed_on", "success", "version") overriding system value values
(E'\\256X\\343z9@\\303Y\\276\\363D\\360\\251\\005Vl?\\015\\367K\\302\\034\\023\\011\\277\\220\\253\\272\\263E%\\263\\027\\252Z\\202\\273\\006\\333\\330$d\\016\\231\\333~\\241\\265', 'fleet', '16689875', '2026-12-31 19:42:31.20482+00', 'true', '1'),
(E'h\\015A\\247\\374\\374\\262R\\303\\317\\300\\374.\\202\\251\\226\\022+\\002\\2531 Mz\\2410\\373\\336\\250O\\276\\256\\021\\316\\312X\\3263c\\344\\032$\\352\\274*\\353\\325\\354', 'commands', '17193457', '2026-12-31 19:42:31.20482+00', 'true', '2'),
(E'>\\353%\\371\\300\\356\\0275\\343\\346,\\372\\236x\\204\\341@U7\\226\\215EbX\\364r\\317\\025\\257\\001\\005\\237\\031b\\360\\216R\\313%"\\015f&\\313\\202\\321\\015E', 'timeouts', '16085694', '2026-12-31 19:42:31.20482+00', 'true', '3'),
(E'E\\264v''74\\231\\211\\300\\002\\221G\\232K\\347\\212M~\\261\\214\\356\\360\\237\\342\\272\\367\\335|>6\\033^z,!\\224[\\300S[W|\\235\\326\\205]\\305\\361', 'failures', '23836721', '2026-12-31 19:42:31.20482+00', 'true', '4'),
(E'\\007\\375\\325#\\342\\240\\336+H\\016\\302Q\\251p\\001\\374v\\317\\274\\213\\366\\311\\367\\331\\\\\\377\\004\\221RCuX\\202\\266Z\\372A\\331>\\251\\007Z(\\253?\\256t\\312', 'streams', '11115007', '2026-12-31 19:42:31.20482+00', 'true', '5'),
(E'\\350\\334\\237\\267#\\011\\200\\021 \\201\\326k\\331\\257\\230\\016Z\\272\\333\\255\\203\\365\\225yu\\000T\\023\\245a\\343L\\201\\014\\177.\\202\\320\\3675\\206\\263 \\334Ri\\341}', 'overview', '5315762', '2026-12-31 19:42:31.20482+00', 'true', '6'),
(E'\\032\\031\\260l_\\270\\300\\220\\233LH;0\\364\\016n\\273\\216\\264=\\267\\340\\017\\000\\321C\\021\\220\\266D\\227\\004\\300=Qr\\304\\361\\036,B]\\237\\363\\353\\3458\\203', 'own transactions', '1222154', '2026-12-31 19:42:31.20482+00', 'true', '7'),
(E'O\\334x\\206\\215Vf1\\032\\323\\032\\212\\021\\236\\276\\356H|\\325\\316\\324\\2573M\\370G\\263\\310\\330g\\322\\234m\\306\\316\\223\\210\\360=CP\\2701\\306Nv\\320\\014', 'aggregate kinds', '2276608', '2026-12-31 19:42:31.20482+00', 'true', '8'),
(E'\\2133\\270+1|\\266Pq\\354\\321\\247J\\335<\\311\\242.44Fo\\004\\250\\252\\347s\\022\\355\\272\\006\\240\\321P\\000[I\\244Q\\207\\356\\352\\227\\302\\034\\224\\2244', 'delivery guarantees', '25899429', '2026-12-31 19:42:31.20482+00', 'true', '9'),
(E'\\246\\250\\030\\327\\250\\265\\201\\271c\\212\\354P\\3259\\031\\3663\\315\\301A\\031\\324[@:\\321\\316\\350\\230\\354O\\337\\235\\264\\371\\213\\306(~\\372\\257\\333\\262\\203\\200\\006\\306\\010', 'scheduler', '4795467', '2026-12-31 19:42:31.20482+00', 'true', '10'),
(E'\\246\\224a\\277\\210''}zcJZ\\010\\211>\\346b\\244@\\231\\026U\\376\\035\\177\\362\\334\\323\\321\\222\\342/\\202x\\312\\324"\\037k\\335;S\\253Z\\210\\305H\\211\\033', 'flow control', '11996041', '2026-12-31 19:42:31.20482+00', 'true', '11'),
(E'\\345\\322"\\011\\367\\311d\\354N@hD\\030H\\014\\231\\356\\357\\243\\015\\021k\\247\\227\\244\\341\\367Y\\250\\006q\\354\\212\\365t\\015\\333\\367\\354z\\3513}:\\241\\265=\\274', 'sagas', '12246354', '2026-12-31 19:42:31.20482+00', 'true', '12'),
(E'\\236\\252\\202Y\\364\\341xI\\330\\346w6s\\032\\034.c\\271iZ\\231''\\332P\\370kb?\\031\\250\\022\\015\\370\\024#\\241U\\327e\\322H\\264\\0101\\037aU\\374', 'batches', '6319601', '2026-12-31 19:42:31.20482+00', 'true', '13'),
(E'\\320\\237]\\307\\030H\\374\\255\\317\\313\\007[ %\\271z]}*\\363<6\\227\\254D\\271\\205H\\232N\\363\\347\\311\\221\\344\\326\\331\\326\\2428\\371\\346L\\223|l\\354\\311', 'schedules', '8252555', '2026-12-31 19:42:31.20482+00', 'true', '14'),
(E'\\327|0\\230\\354aO\\343\\257\\301.IG\\3556\\354\\011\\337\\240\\331QQ\\337\\320X\\221\\366\\372\\252\\341\\0101\\224\\301\\324\\324\\253`Y\\025\\207\\256\\177j\\017n(\\373', 'message checks', '2284128', '2026-12-31 19:42:31.20482+00', 'true', '15'),
(E'\\253\\255Wvb''51q&\\000\\313\\226q\\237\\357\\345W\\321\\233\\012\\353-\\207\\001\\354\\035\\260\\303w\\220<\\223\\255\\354\\030f\\260u\\370\\\\\\000\\024\\217\\034\\320U\\005', 'application functions', '4700093', '2026-12-31 19:42:31.20482+00', 'true', '16'),
(E'\\353\\011O\\332(\\277\\253\\225C\\221\\356\\362\\212os\\300\\212\\026:\\350\\304\\354j\\367\\375\\301\\007\\242E\\301\\243\\232\\024\\210\\242\\001|\\300\\303\\033\\206\\205z\\205\\255\\000\\353-', 'sources', '1792044', '2026-12-31 19:42:31.20482+00', 'true', '17'),
(E'\\247\\007\\031\\343\\\\I)\\233\\304\\360\\256%\\267\\213\\274\\263"\\231\\002\\351\\035|\\344$\\334\\237\\2375\\207\\374\\313\\203\\304XD\\354$pnbqh\\011\\311D]u/', 'operators', '14220250', '2026-12-31 19:42:31.20482+00', 'true', '18'),
(E'\\240\\033\\207%\\356\\325\\314\\335&\\300\\346\\360\\257\\010\\332\\232T\\364\\322\\217T]JX.\\354\\007}\\000\\241vq\\201\\266\\360a\\013\\212TiP\\033\\311\\012\\342\\3644 ', 'old snapshots', '3950124', '2026-12-31 19:42:31.20482+00', 'true', '19');

delete from ackwell.operations;
insert into ackwell.operations ("change", "ended_at", "expected_version", "id", "job_id", "job_position", "outcome", "reason", "requested_at", "requested_by", "requested_due_time", "timeout_id", "timeout_key") overriding system value values
('Cancel', '2026-12-31 19:42:33.689221+00', '1', '01a2cda0-220e-7540-a5df-b7fc1a3841f2', NULL, NULL, 'Applied', NULL, '2026-12-31 19:42:33.466999+00', 'anonymous', NULL, 'canceled', 'f12fde68-4b2e-d4c6-27b7-77a0d2346ef7'),
('Cancel', '2026-12-31 19:42:34.640149+00', '1', '01a2cda0-267f-75c2-b928-8bbaa6d076f2', NULL, NULL, 'Applied', NULL, '2026-12-31 19:42:34.618257+00', 'anonymous', NULL, '01a2cda0-2612-75ba-9be6-936a5f34a42f', 'eaf0a40b-50d5-88d1-d4fc-31e01b03976f'),
('Reschedule', NULL, '2', '01a2cda1-1269-7724-a660-ed879df8f8d6', NULL, NULL, 'Pending', NULL, '2026-12-31 19:43:35.013928+00', 'anonymous', '2029-09-26 19:43:35.011481+00', 'pending', '62a2fed3-d6e0-8c44-835f-ce71f02210b1');

delete from ackwell.outbox;
insert into ackwell.outbox ("added_at", "available_at", "blocked_since", "body", "exchange", "id", "lane", "mandatory", "problem", "properties", "purpose", "reference", "refusals", "routing_key") overriding system value values
('2026-12-31 19:42:33.556105+00', '2999-01-01 00:00:00+00', NULL, E'\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207', '', '17', '457185606408245816', 'true', NULL, E'\\264\\240\\030application/octet-stream\\000\\000\\001`\\025NServiceBus.MessageIdS\\000\\000\\000\\006letter NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Letter\\027NServiceBus.ContentTypeS\\000\\000\\000\\030application/octet-stream\\031NServiceBus.MessageIntentS\\000\\000\\000\\004Send\\037NServiceBus.OriginatingEndpointS\\000\\000\\000\\007ackwell\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-12-31 19:42:33:490815 Z\\025NServiceBus.RelatedToS\\000\\000\\000\\004done\\031NServiceBus.CorrelationIdS\\000\\000\\000\\002\\303\\251\\003oddS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207\\002\\002\\303\\251\\006letter\\006Letter', 'message', NULL, '0', 'mail'),
('2026-12-31 19:43:34.969153+00', '-infinity', NULL, '{"cents":1}', 'ackwell.events', '33', '-5541439332737224356', 'false', NULL, E'\\260\\240\\020application/json\\000\\000\\001\\306\\025NServiceBus.MessageIdS\\000\\000\\000$01a2cda1-1238-7434-9ed9-e9db1d64732d NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\010Credited\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json\\031NServiceBus.MessageIntentS\\000\\000\\000\\007Publish\\037NServiceBus.OriginatingEndpointS\\000\\000\\000\\007ackwell\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-12-31 19:43:34:970740 Z\\021ackwell-aggregateS\\000\\000\\000\\020account-unfolded\\020ackwell-revisionS\\000\\000\\000\\0010\\025NServiceBus.RelatedToS\\000\\000\\000$01a2cda1-121e-76bb-b4a2-9a7993b7284a\\031NServiceBus.CorrelationIdS\\000\\000\\000\\010unfolded\\002$01a2cda1-1238-7434-9ed9-e9db1d64732d\\010Credited', 'message', NULL, '0', 'Credited'),
('2026-12-31 19:43:34.994013+00', '-infinity', NULL, E'\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207', '', '34', NULL, 'true', NULL, E'\\260\\240\\020application/json\\000\\000\\001\\222\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\012Shop.Order\\025NServiceBus.MessageIdS\\000\\000\\000\\010replayed\\036NServiceBus.ProcessingEndpointS\\000\\000\\000\\005Sales\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-03-01 10:00:00:000000 Z\\005countI\\000\\000\\001\\000\\004flagt\\001\\004noneV\\003oddS\\000\\000\\000\\020\\000\\377\\303\\251\\\\x80''"\\015\\012\\360\\237\\220\\207$ServiceControl.Retry.UniqueMessageIdS\\000\\000\\000$d9f113e8-9add-a43e-2903-cb8610f652f7)ServiceControl.Retry.AcknowledgementQueueS\\000\\000\\000\\005error\\002\\010replayed\\012Shop.Order', 'replay', '01a2cda1-1254-715a-bcc7-8250fef68c41', '0', 'Sales'),
('2026-12-31 19:43:35.013928+00', '-infinity', NULL, '', '', '35', NULL, 'true', NULL, E'0\\200\\000\\000\\002\\031\\025NServiceBus.MessageIdS\\000\\000\\000$01a2cda1-1269-7724-a660-ed879df8f8d6*NServiceBus.SagaTimeoutManagement.SagaTypeS\\000\\000\\000\\016Shop.OrderSaga(NServiceBus.SagaTimeoutManagement.SagaIdS\\000\\000\\000$62a2fed3-d6e0-8c44-835f-ce71f02210b1-NServiceBus.SagaTimeoutManagement.OperationIdS\\000\\000\\000$01a2cda1-1269-7724-a660-ed879df8f8d6+NServiceBus.SagaTimeoutManagement.TimeoutIdS\\000\\000\\000\\007pending1NServiceBus.SagaTimeoutManagement.ExpectedVersionS\\000\\000\\000\\0012(NServiceBus.SagaTimeoutManagement.ChangeS\\000\\000\\000\\012Reschedule)NServiceBus.SagaTimeoutManagement.DueTimeS\\000\\000\\000\\0342029-09-26 19:43:35:011481 Z\\002$01a2cda1-1269-7724-a660-ed879df8f8d6', 'request', '01a2cda1-1269-7724-a660-ed879df8f8d6', '0', 'Sales.SagaTimeouts'),
('2026-12-31 19:43:35.158911+00', '-infinity', NULL, '{"cents":1}', 'ackwell.events', '36', '-3025106301036906015', 'false', NULL, E'\\260\\240\\020application/json\\000\\000\\001\\243\\025NServiceBus.MessageIdS\\000\\000\\000$01a2cda1-12f8-746e-b710-d9112ed44a9f NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\010Credited\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json\\031NServiceBus.MessageIntentS\\000\\000\\000\\007Publish\\037NServiceBus.OriginatingEndpointS\\000\\000\\000\\007ackwell\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-12-31 19:43:35:169244 Z\\021ackwell-aggregateS\\000\\000\\000\\011account-7\\020ackwell-revisionS\\000\\000\\000\\0010\\025NServiceBus.RelatedToS\\000\\000\\000\\010isolated\\031NServiceBus.CorrelationIdS\\000\\000\\000\\010isolated\\002$01a2cda1-12f8-746e-b710-d9112ed44a9f\\010Credited', 'message', NULL, '0', 'Credited');

delete from ackwell.owned_queues;
insert into ackwell.owned_queues ("name", "virtual_host") overriding system value values
('ackwell.heavy', 'test_067a8f60403a49349f2712c65a05c859'),
('Particular.ServiceControl', 'test_067a8f60403a49349f2712c65a05c859'),
('error', 'test_067a8f60403a49349f2712c65a05c859'),
('ackwell.commands.failures', 'test_067a8f60403a49349f2712c65a05c859'),
('ackwell.SagaTimeouts', 'test_067a8f60403a49349f2712c65a05c859');

delete from ackwell.replays;
insert into ackwell.replays ("actor", "after_attempts", "edited", "exchange", "failure_id", "id", "job_id", "job_position", "outcome", "reason", "requested_at", "routing_key", "settled_at") overriding system value values
('anonymous', '1', 'true', '', '5f5e1468-4131-adb3-9ddd-f87ae24ba752', '01a2cda0-23ae-70c7-81fb-267b31d6ed32', NULL, NULL, 'Sent', NULL, '2026-12-31 19:42:33.888552+00', 'Sales', NULL),
('anonymous', '1', 'false', '', 'ffab3a66-23fc-c50a-4139-021476732ff1', '01a2cda0-2424-7644-a935-068ac2d3ed54', '01a2cda0-23f7-7565-8023-e2d4a7eac946', '1', 'FailedAgain', E'\\x00\\xFFé\\x80''"
🐇', '2026-12-31 19:42:33.988106+00', 'Sales', '2026-12-31 19:42:34.119754+00'),
('anonymous', '1', 'false', '', 'd8a5f3a4-5f45-0b87-0236-02e3728e0afb', '01a2cda0-2518-7572-a8f2-6a9c4b4d28d1', NULL, NULL, 'Succeeded', NULL, '2026-12-31 19:42:34.261827+00', 'Sales', '2026-12-31 19:42:34.340939+00'),
('anonymous', '1', 'false', '', '0fb61fdf-7138-f436-69fc-3bd98d64cd59', '01a2cda0-25b1-75e9-821d-354362bcb4a8', NULL, NULL, 'Undeliverable', 'cannot deliver to the queue `nowhere`: there is no queue `nowhere` (NO_ROUTE)', '2026-12-31 19:42:34.414423+00', 'nowhere', '2026-12-31 19:42:34.430795+00'),
('anonymous', '1', 'false', '', 'd9f113e8-9add-a43e-2903-cb8610f652f7', '01a2cda1-1254-715a-bcc7-8250fef68c41', NULL, NULL, 'Pending', NULL, '2026-12-31 19:43:34.994013+00', 'Sales', NULL);

delete from ackwell.saga_answers;
insert into ackwell.saga_answers ("answered_at", "body", "operation_id", "properties") overriding system value values
('2026-12-31 19:42:34.640149+00', E'{"EndpointName":"ackwell","SagaType":"Order","SagaId":"01a2cda0-2607-76a1-a566-3edde4139255","CorrelationPropertyValue":"Zo\\303\\253''s: shop","ChangedAt":"2026-12-31T19:42:34.6607190Z","Host":"vm","HostId":null,"ManagementAddress":"ackwell.SagaTimeouts","TimeoutId":"01a2cda0-2612-75ba-9be6-936a5f34a42f","TimeoutType":"Due","Version":1,"OperationId":"01a2cda0-267f-75c2-b928-8bbaa6d076f2"}', '01a2cda0-267f-75c2-b928-8bbaa6d076f2', E'\\260\\240\\020application/json\\000\\000\\000\\261\\025NServiceBus.MessageIdS\\000\\000\\000$01a2cda0-26c2-77bb-8bbf-5f8cc0a6309c NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\037NServiceBus.SagaTimeoutCanceled\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json\\002$01a2cda0-26c2-77bb-8bbf-5f8cc0a6309c\\037NServiceBus.SagaTimeoutCanceled');

delete from ackwell.saga_history;
insert into ackwell.saga_history ("entry", "number", "saga_id", "slot") overriding system value values
('{"at":"2026-12-31T19:42:34.511938Z","kind":"Started","command_id":"placed","command_type":"Placed","state_changed":true,"state":{"notes":["placed"]},"timeouts":[{"change":"Set","id":"01a2cda0-2612-75ba-9be6-9369b1fdd8d7","name":"kept","type":"Due","due_time":"2999-01-01T00:00:00Z"},{"change":"Set","id":"01a2cda0-2612-75ba-9be6-936a5f34a42f","name":"canceled","type":"Due","due_time":"2999-01-01T00:00:00Z"}],"completes":false}', '1', '01a2cda0-2607-76a1-a566-3edde4139255', '1'),
('{"at":"2026-12-31T19:42:34.660719Z","kind":"Operator","operation_id":"01a2cda0-267f-75c2-b928-8bbaa6d076f2","state_changed":false,"timeouts":[{"change":"Canceled","id":"01a2cda0-2612-75ba-9be6-936a5f34a42f","name":"canceled","type":"Due"}],"completes":false}', '2', '01a2cda0-2607-76a1-a566-3edde4139255', '2');

delete from ackwell.saga_timers;
insert into ackwell.saga_timers ("body", "due_time", "id", "is_sent", "name", "properties", "saga_id", "type", "version") overriding system value values
(E'{"note":"kept \\\\u0000\\303\\251''"}', '2999-01-01 00:00:00+00', '01a2cda0-2612-75ba-9be6-9369b1fdd8d7', 'false', 'kept', E'\\264\\240\\020application/json\\000\\000\\001`\\025NServiceBus.MessageIdS\\000\\000\\000$01a2cda0-2607-76a1-a566-3edef7ef2d14 NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\003Due\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json\\031NServiceBus.MessageIntentS\\000\\000\\000\\004Send\\037NServiceBus.OriginatingEndpointS\\000\\000\\000\\007ackwell\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-12-31 19:42:34:503511 Z\\025NServiceBus.RelatedToS\\000\\000\\000\\006placed\\031NServiceBus.CorrelationIdS\\000\\000\\000\\006placed\\002\\006placed$01a2cda0-2607-76a1-a566-3edef7ef2d14\\003Due', '01a2cda0-2607-76a1-a566-3edde4139255', 'Due', '1');

delete from ackwell.sagas;
insert into ackwell.sagas ("aggregate_key", "changed_at", "completed_at", "entries", "id", "key", "started_at", "state", "state_version", "type") overriding system value values
('1fd35dfd-4d94-1284-60b6-04b91a04f5b7', '2026-12-31 19:42:34.660719+00', NULL, '2', '01a2cda0-2607-76a1-a566-3edde4139255', 'Zoë''s: shop', '2026-12-31 19:42:34.511938+00', '{"notes":["placed"]}', '1', 'Order');

delete from ackwell.samples;
insert into ackwell.samples ("at", "backlog", "ever_completed", "ever_failed", "overdue_timeouts", "permits_in_use", "queued", "running", "unresolved_failures") overriding system value values
('2026-12-31 19:42:32.287775+00', '0', '0', '0', '0', '0', '0', '0', '0'),
('2026-12-31 19:42:32.796139+00', '0', '0', '0', '0', '0', '0', '0', '0'),
('2026-12-31 19:42:34.722889+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:42:36.72486+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:42:38.725391+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:42:40.726371+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:42:42.724877+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:42:44.725766+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:42:46.726791+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:42:48.725823+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:42:50.726318+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:42:52.724547+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:42:54.724891+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:42:56.72646+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:42:58.72618+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:43:00.726432+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:43:02.726103+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:43:04.726508+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:43:06.72943+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:43:08.72765+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:43:10.72519+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:43:12.726023+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:43:14.726172+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:43:16.725155+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:43:18.726616+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:43:20.727131+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:43:22.725205+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:43:24.725129+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:43:26.725991+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:43:28.726862+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:43:30.725219+00', '6', '7', '1', '1', '1', '0', '3', '6'),
('2026-12-31 19:43:32.726645+00', '6', '7', '1', '1', '1', '0', '3', '6');

delete from ackwell.schedule_declarations;
insert into ackwell.schedule_declarations ("body", "catch_up", "cron", "declared_at", "delay", "digest", "exchange", "lane", "mandatory", "name", "overlap", "properties", "routing_key", "timezone", "type", "worker") overriding system value values
('{"account":"interest","cents":1}', 'last', '30 2 29 2 *', '2026-12-31 19:42:32.760466+00', NULL, 'b13894ff-12ce-94eb-7299-d1e648a9fe8b', '', '-9114006320237281274', 'true', 'leap-day', 'skip', E'\\260\\240\\020application/json\\000\\000\\001\\035\\025NServiceBus.MessageIdS\\000\\000\\000$01a2cda0-1f15-75bf-bcc1-4be59f2cb091 NServiceBus.EnclosedMessageTypesS\\000\\000\\000\\006Credit\\027NServiceBus.ContentTypeS\\000\\000\\000\\020application/json\\031NServiceBus.MessageIntentS\\000\\000\\000\\004Send\\037NServiceBus.OriginatingEndpointS\\000\\000\\000\\007ackwell\\024NServiceBus.TimeSentS\\000\\000\\000\\0342026-12-31 19:42:32:725153 Z\\002$01a2cda0-1f15-75bf-bcc1-4be59f2cb091\\006Credit', 'ackwell.commands', 'Europe/Berlin', 'Credit', '01a2cda0-1e5c-7545-89ac-94b75942a1f7');

delete from ackwell.schedule_runs;
insert into ackwell.schedule_runs ("command_id", "delivery", "is_triggered", "name", "scheduled_for", "sent_at") overriding system value values
('01a2cda0-25ff-74ab-93f5-64c04d2d6771', 'recorded', 'true', 'leap-day', '2026-12-31 19:42:34+00', '2026-12-31 19:42:34.494617+00');

delete from ackwell.schedules;
insert into ackwell.schedules ("cron", "declared_until", "defined_at", "digest", "name", "paused", "position", "skipped", "timezone", "waiting", "was_removed") overriding system value values
('30 2 29 2 *', '2026-12-31 19:42:32.779625+00', '2026-12-31 19:42:32.251695+00', 'b13894ff-12ce-94eb-7299-d1e648a9fe8b', 'leap-day', 'true', '2026-12-31 19:42:34.467933+00', '0', 'Europe/Berlin', '{}', 'false');

delete from ackwell.stream_backlog;
insert into ackwell.stream_backlog ("error", "key", "kind", "since", "stamp") overriding system value values
('event 0 of `account-stopped` (type `Unknown`, id 01a2cda0-21a7-7465-a6cc-52d6172bb6c9) cannot be decoded: unknown variant `Unknown`, expected `Credited`', '2d842202-f0e7-ec11-19b1-db135388f360', 'account', '2026-12-31 19:42:33.398168+00', '2'),
(NULL, '07e99801-2c11-37de-cdf3-efbbb1c3ee6d', 'account', '2026-12-31 19:43:35.0748+00', '3'),
(NULL, 'b8260cf7-25d5-deb6-f832-dd098154d7f7', 'log', '2026-12-31 19:43:35.084292+00', '4');

delete from ackwell.stream_states;
insert into ackwell.stream_states ("generation", "id", "is_partial", "is_read_model", "key", "published", "revision", "state", "version") overriding system value values
('0', 'log-1', 'false', 'false', 'b8260cf7-25d5-deb6-f832-dd098154d7f7', '0', '-1', 'null', '-1'),
('0', 'account-1', 'false', 'true', '07e99801-2c11-37de-cdf3-efbbb1c3ee6d', '0', '0', '{"cents":1}', '1'),
('0', E'account-odd\\x00''', 'false', 'true', 'ca3540d6-4af1-55a2-fcb9-c896a2084e9e', '0', '0', '{"cents":1}', '1'),
('0', 'account-child', 'false', 'true', 'a7106b39-ca79-975e-7542-e3955ae78586', '0', '0', '{"cents":0}', '1'),
('0', 'account-interest', 'false', 'true', 'd669cf18-8dc3-f8e8-564b-83b01bee0e25', '0', '0', '{"cents":1}', '1'),
('0', 'account-half', 'false', 'true', 'f0b7157f-c96d-1c58-cbc5-6dffc6f19b59', '0', '0', '{"cents":1}', '1'),
('0', 'account-unfolded', 'false', 'true', '7e5c006f-c4dc-4568-6341-78a16e8bf4c7', '0', '0', '{"cents":1}', '1'),
('0', 'account-7', 'false', 'true', '9b4073fe-69eb-8dd5-f491-a9f68f14ad34', '0', '0', '{"cents":1}', '1');

delete from ackwell.streams;
insert into ackwell.streams ("generation", "id", "key", "revision") overriding system value values
('0', 'account-stopped', '2d842202-f0e7-ec11-19b1-db135388f360', '0'),
('0', E'account-odd\\x00''', 'ca3540d6-4af1-55a2-fcb9-c896a2084e9e', '0'),
('0', 'account-child', 'a7106b39-ca79-975e-7542-e3955ae78586', '0'),
('0', 'account-interest', 'd669cf18-8dc3-f8e8-564b-83b01bee0e25', '0'),
('0', 'account-half', 'f0b7157f-c96d-1c58-cbc5-6dffc6f19b59', '0'),
('0', 'account-unfolded', '7e5c006f-c4dc-4568-6341-78a16e8bf4c7', '0'),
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
('Sales', '1', '5247366403472670712', 'Shop.OrderSaga', '0', '2', 'Shop.PaymentDeadline', '1'),
('Sales', '5', '5247366403472670712', 'Shop.OrderSaga', '0', '1', 'Shop.PaymentDeadline', '3'),
('Sales', '2', '5247366403472670712', 'Shop.OrderSaga', '0', '4', 'Shop.PaymentDeadline', '1'),
('ackwell', '1', '8779024486908960483', 'Order', '0', '1', 'Due', '1'),
('ackwell', '2', '8779024486908960483', 'Order', '0', '4', 'Due', '1');

delete from ackwell.timeouts;
insert into ackwell.timeouts ("announced_trigger", "correlation_grams", "correlation_key", "correlation_lower", "due_time", "endpoint_name", "entries", "group_key", "idle_since", "key", "last_changed_at", "later_entry_at", "record", "saga_id", "saga_type", "stage", "timeout_type", "trigger_key", "version") overriding system value values
(NULL, '{57,172,726,730,1124,1209,1366,1426,1430,1780}', 'd6cb553b-3c02-1adc-dd62-9e8328b55c54', 'order-unknown', 'infinity', 'Sales', '1', '4214452331125276908', '2026-12-31 19:42:33.315585+00', 'b23a6a84-39c0-dde5-5158-93e7c90c1e32', '-infinity', NULL, '{"id":"unknown","f":{"n":[17723232610000000,"Rejected",1],"i":"b23a6a84-39c0-dde5-5158-93e7c90c1e32","e":"Sales","s":"Shop.OrderSaga","t":[null,null],"c":["order-unknown",null],"h":["host-1",null],"hi":["7ed84791511e84a9fb38f2be8391ac18",null],"a":["Sales.SagaTimeouts",null]},"s":null,"d":null,"t":null,"h":{"entries":[{"k":"Rejected","v":0,"c":17723232610000000,"r":17987461533318739,"rc":"Cancel","why":"VersionMismatch"}],"cut":false},"p":[]}', 'b23a6a84-39c0-dde5-5158-93e7c90c1e32', 'Shop.OrderSaga', '0', '', NULL, '0'),
(NULL, '{57,182,458,671,1121,1366,1402,1430,1849,2035}', 'e8397280-daea-7867-064f-7328622f55f3', 'order-pending', '2999-01-01 00:00:00+00', 'Sales', '3', '5247366403472670712', NULL, '62a2fed3-d6e0-8c44-835f-ce71f02210b1', '2026-03-01 00:02:00+00', '2026-03-01 00:02:01+00', '{"id":"pending","f":{"n":[17723233210000000,"Rejected",1],"i":"62a2fed3-d6e0-8c44-835f-ce71f02210b1","e":"Sales","s":"Shop.OrderSaga","t":["Shop.PaymentDeadline",[17723233200000000,"Rescheduled",2]],"c":["order-pending",null],"h":["host-1",null],"hi":["7ed84791511e84a9fb38f2be8391ac18",null],"a":["Sales.SagaTimeouts",null]},"s":{"k":"Rescheduled","v":2,"c":17723233200000000,"s":"Saga"},"d":[2,"Rescheduled",324721440000000000],"t":[2,"Rescheduled","t2"],"h":{"entries":[{"k":"Requested","v":1,"c":17723232600000000,"r":17987461533250084,"t":"t1","d":324721440000000000},{"k":"Rescheduled","v":2,"c":17723233200000000,"r":17987461533250084,"t":"t2","d":324721440000000000},{"k":"Rejected","v":0,"c":17723233210000000,"r":17987461533250084,"rc":"Cancel","why":"VersionMismatch"}],"cut":false},"p":[]}', '62a2fed3-d6e0-8c44-835f-ce71f02210b1', 'Shop.OrderSaga', '1', 'Shop.PaymentDeadline', '723f53ef-c97e-5806-4f83-b50489b97ff2', '2'),
(NULL, '{115,431,728,1296,1473}', 'f5fe9d54-7bb1-39cc-7518-b77391c07f60', E'zoë\\x00', '2999-01-01 00:00:00+00', 'Sales', '1', '5247366403472670712', NULL, '5de6a9aa-0fb2-aaaf-401f-01a8cfe628a5', '2026-03-01 00:01:00+00', NULL, E'{"id":"odd\\\\\\\\x00\\303\\251\\\\\\\\x5Cx80/''","f":{"n":[17723232600000000,"Requested",1],"i":"316b50c9-3d5f-63b1-ed34-b269228ad411","e":"Sales","s":"Shop.OrderSaga","t":["Shop.PaymentDeadline",null],"c":["Zo\\303\\253\\\\\\\\x00",null],"h":["host-1",null],"hi":["7ed84791511e84a9fb38f2be8391ac18",null],"a":["Sales.SagaTimeouts",null]},"s":{"k":"Requested","v":1,"c":17723232600000000,"s":"Saga"},"d":[1,"Requested",324721440000000000],"t":[1,"Requested","t1"],"h":{"entries":[{"k":"Requested","v":1,"c":17723232600000000,"r":17987461534109720,"t":"t1","d":324721440000000000}],"cut":false},"p":[{"v":1,"r":false,"t":"text/plain","b":"dmVyc2lvbiAx"}]}', '316b50c9-3d5f-63b1-ed34-b269228ad411', 'Shop.OrderSaga', '1', 'Shop.PaymentDeadline', '69742973-97f4-d89c-36a9-4fa9c8ac1583', '1'),
(NULL, '{57,426,980,1149,1366,1430,1657,1666}', '8986a496-d345-6dd7-9d70-a332de109670', 'order-fired', '2999-01-01 00:00:00+00', 'Sales', '2', '5247366403472670712', '2026-12-31 19:42:33.410341+00', '84448fd2-0557-6885-9ded-70df0fc4b50c', '2026-03-01 00:01:03+00', NULL, '{"id":"fired","f":{"n":[17723232630000000,"Triggered",1],"i":"84448fd2-0557-6885-9ded-70df0fc4b50c","e":"Sales","s":"Shop.OrderSaga","t":["Shop.PaymentDeadline",null],"c":["order-fired",null],"h":["host-1",null],"hi":["7ed84791511e84a9fb38f2be8391ac18",null],"a":["Sales.SagaTimeouts",null]},"s":{"k":"Triggered","v":1,"c":17723232630000000,"s":"Saga"},"d":[1,"Requested",324721440000000000],"t":[1,"Triggered","t1"],"h":{"entries":[{"k":"Requested","v":1,"c":17723232600000000,"r":17987461534109720,"t":"t1","d":324721440000000000},{"k":"Triggered","v":1,"c":17723232630000000,"r":17987461534109720,"t":"t1"}],"cut":false},"p":[{"v":1,"r":false,"t":"text/plain","b":"dmVyc2lvbiAx"}]}', '84448fd2-0557-6885-9ded-70df0fc4b50c', 'Shop.OrderSaga', '3', 'Shop.PaymentDeadline', NULL, '1'),
(NULL, '{57,60,250,567,995,1203,1366,1367,1381,1430,1942}', 'ef6a3f78-7484-ae70-fbe6-236badfa034c', 'order-in-a-job', '2999-01-01 00:00:00+00', 'Sales', '1', '5247366403472670712', NULL, '02dcbd39-f352-ebbb-0403-55aee9a75e52', '2026-03-01 00:01:00+00', NULL, '{"id":"in-a-job","f":{"n":[17723232600000000,"Requested",1],"i":"02dcbd39-f352-ebbb-0403-55aee9a75e52","e":"Sales","s":"Shop.OrderSaga","t":["Shop.PaymentDeadline",null],"c":["order-in-a-job",null],"h":["host-1",null],"hi":["7ed84791511e84a9fb38f2be8391ac18",null],"a":["Sales.SagaTimeouts",null]},"s":{"k":"Requested","v":1,"c":17723232600000000,"s":"Saga"},"d":[1,"Requested",324721440000000000],"t":[1,"Requested","t1"],"h":{"entries":[{"k":"Requested","v":1,"c":17723232600000000,"r":17987461534109720,"t":"t1","d":324721440000000000}],"cut":false},"p":[{"v":1,"r":false,"t":"text/plain","b":"dmVyc2lvbiAx"}]}', '02dcbd39-f352-ebbb-0403-55aee9a75e52', 'Shop.OrderSaga', '1', 'Shop.PaymentDeadline', '9a4687cd-fd37-7aa5-8111-76c95fb15cbf', '1'),
(NULL, '{5,57,213,269,370,395,770,1366,1430,1781}', '8d1904a9-6acd-8ac5-6d9d-34036bdad494', 'order-overdue', '2020-01-01 00:00:00.123456+00', 'Sales', '1', '5247366403472670712', NULL, '7038dedb-22f1-eafb-467a-c263ceaf9dc5', '2026-03-01 00:01:00+00', NULL, '{"id":"overdue","f":{"n":[17723232600000000,"Requested",1],"i":"7038dedb-22f1-eafb-467a-c263ceaf9dc5","e":"Sales","s":"Shop.OrderSaga","t":["Shop.PaymentDeadline",null],"c":["order-overdue",null],"h":["host-1",null],"hi":["7ed84791511e84a9fb38f2be8391ac18",null],"a":["Sales.SagaTimeouts",null]},"s":{"k":"Requested","v":1,"c":17723232600000000,"s":"Saga"},"d":[1,"Requested",15778368001234567],"t":[1,"Requested","t1"],"h":{"entries":[{"k":"Requested","v":1,"c":17723232600000000,"r":17987461534109720,"t":"t1","d":15778368001234567}],"cut":false},"p":[{"v":1,"r":false,"t":"text/plain","b":"dmVyc2lvbiAx"}]}', '7038dedb-22f1-eafb-467a-c263ceaf9dc5', 'Shop.OrderSaga', '2', 'Shop.PaymentDeadline', 'c8616747-2eac-6544-c484-85ac860b6fc7', '1'),
(NULL, '{57,363,472,584,1190,1257,1366,1430,1534,1762,1965}', '579850a8-a563-6f8b-18fb-4257eb7fba44', 'order-canceled', '2999-01-01 00:00:00+00', 'Sales', '2', '5247366403472670712', '2026-12-31 19:42:33.689221+00', 'f12fde68-4b2e-d4c6-27b7-77a0d2346ef7', '2026-03-01 00:01:02+00', NULL, '{"id":"canceled","f":{"n":[17723232620000000,"Canceled",1],"i":"f12fde68-4b2e-d4c6-27b7-77a0d2346ef7","e":"Sales","s":"Shop.OrderSaga","t":["Shop.PaymentDeadline",null],"c":["order-canceled",null],"h":["host-1",null],"hi":["7ed84791511e84a9fb38f2be8391ac18",null],"a":["Sales.SagaTimeouts",null]},"s":{"k":"Canceled","v":1,"c":17723232620000000,"s":"Operator"},"d":[1,"Requested",324721440000000000],"t":[1,"Requested","t1"],"h":{"entries":[{"k":"Requested","v":1,"c":17723232600000000,"r":17987461534109720,"t":"t1","d":324721440000000000},{"k":"Canceled","v":1,"c":17723232620000000,"r":17987461537102159,"o":"01a2cda0-220e-7540-a5df-b7fc1a3841f2"}],"cut":false},"p":[{"v":1,"r":false,"t":"text/plain","b":"dmVyc2lvbiAx"}]}', 'f12fde68-4b2e-d4c6-27b7-77a0d2346ef7', 'Shop.OrderSaga', '4', 'Shop.PaymentDeadline', NULL, '1'),
(NULL, '{115,185,455,1042,1097,1228,1301,1904,2000}', '3b6ac25d-bd00-afca-7fec-74739b2e627a', 'zoë''s: shop', '2999-01-01 00:00:00+00', 'ackwell', '1', '8779024486908960483', NULL, 'c3c22aeb-494a-015b-a1b9-9f24f0a5062f', '2026-12-31 19:42:34.511938+00', NULL, E'{"id":"01a2cda0-2612-75ba-9be6-9369b1fdd8d7","f":{"n":[17987461545119380,"Requested",1],"i":"01a2cda0-2607-76a1-a566-3edde4139255","e":"ackwell","s":"Order","t":["Due",null],"c":["Zo\\303\\253''s: shop",null],"h":["vm",null],"hi":[null,null],"a":["ackwell.SagaTimeouts",null]},"s":{"k":"Requested","v":1,"c":17987461545119380,"s":"Saga"},"d":[1,"Requested",324721440000000000],"t":[1,"Requested","1"],"h":{"entries":[{"k":"Requested","v":1,"c":17987461545119380,"r":17987461545336691,"t":"1","d":324721440000000000}],"cut":false},"p":[{"v":1,"r":false,"t":"application/json","b":"eyJub3RlIjoia2VwdCBcdTAwMDDDqScifQ=="}]}', '01a2cda0-2607-76a1-a566-3edde4139255', 'Order', '1', 'Due', '7b67cbdd-8556-fe46-5879-23074b2fdd69', '1'),
(NULL, '{115,185,455,1042,1097,1228,1301,1904,2000}', '3b6ac25d-bd00-afca-7fec-74739b2e627a', 'zoë''s: shop', '2999-01-01 00:00:00+00', 'ackwell', '2', '8779024486908960483', '2026-12-31 19:42:34.640149+00', 'eaf0a40b-50d5-88d1-d4fc-31e01b03976f', '2026-12-31 19:42:34.660719+00', NULL, E'{"id":"01a2cda0-2612-75ba-9be6-936a5f34a42f","f":{"n":[17987461546607190,"Canceled",1],"i":"01a2cda0-2607-76a1-a566-3edde4139255","e":"ackwell","s":"Order","t":["Due",null],"c":["Zo\\303\\253''s: shop",null],"h":["vm",null],"hi":[null,null],"a":["ackwell.SagaTimeouts",null]},"s":{"k":"Canceled","v":1,"c":17987461546607190,"s":"Operator"},"d":[1,"Requested",324721440000000000],"t":[1,"Requested","1"],"h":{"entries":[{"k":"Requested","v":1,"c":17987461545119380,"r":17987461545336691,"t":"1","d":324721440000000000},{"k":"Canceled","v":1,"c":17987461546607190,"r":17987461546994236,"o":"01a2cda0-267f-75c2-b928-8bbaa6d076f2"}],"cut":false},"p":[{"v":1,"r":false,"t":"application/json","b":"eyJub3RlIjoiY2FuY2VsZWQgXHUwMDAww6knIn0="}]}', '01a2cda0-2607-76a1-a566-3edde4139255', 'Order', '4', 'Due', NULL, '1');

delete from ackwell.type_samples;
insert into ackwell.type_samples ("at", "completed", "ended", "failed", "failed_attempts", "run_buckets", "run_counts", "type_key", "wait_buckets", "wait_counts") overriding system value values
('2026-12-31 19:42:32+00', '3', '6', '1', '2', '{49,52,33}', '{1,2,1}', '8869969005103308585', '{72,71}', '{2,1}'),
('2026-12-31 19:42:34+00', '1', '1', '0', '0', '{40}', '{1}', '3652325256321000576', '{67}', '{1}'),
('2026-12-31 19:42:34+00', '1', '1', '0', '0', '{49}', '{1}', '5739570976014870228', '{63}', '{1}'),
('2026-12-31 19:42:34+00', '0', '2', '0', '0', '{}', '{}', '7282986486567441531', '{}', '{}'),
('2026-12-31 19:42:34+00', '2', '2', '0', '0', '{46,44}', '{1,1}', '8869969005103308585', '{67,68}', '{1,1}');

delete from ackwell.type_sampling;
insert into ackwell.type_sampling ("only_row", "sampled_until") overriding system value values
('true', '2026-12-31 19:43:30+00');

delete from ackwell.workers;
insert into ackwell.workers ("alive_until", "audit_retention", "commands_retention", "declared_at", "errors_retention", "handlers", "host", "id", "limits", "pid", "seen_at", "started_at", "throttled", "unreachable", "version") overriding system value values
('2026-12-31 19:43:39.862881+00', '3110400000', '3110400000', '2026-12-31 19:42:32.779625+00', '3110400000', '{Ackwell.CancelTimeout,Ackwell.RescheduleTimeout,Ackwell.TriggerTimeout,Credit,Due,Heavy,Join,Limited,Paid,Paused,Placed,Split}', 'vm', '01a2cda0-1e5c-7545-89ac-94b75942a1f7', '[{"per": "Fleet", "name": "daily", "rate": "24/d", "burst": 24, "types": ["Limited"], "concurrency": null}, {"per": "Tenant", "name": "each-tenant", "rate": null, "burst": 1, "types": ["Limited"], "concurrency": 2}, {"per": "Fleet", "name": "heavy", "rate": null, "burst": 1, "types": [], "concurrency": 1}]', '10073', '2026-12-31 19:43:34.862881+00', '2026-12-31 19:42:32.716626+00', '{}', '{}', '0.2.0');

select setval('ackwell.answers_number_seq', 1);
select setval('ackwell.audit_id_seq', 22);
select setval('ackwell.batch_changes_id_seq', 4);
select setval('ackwell.batches_number_seq', 2);
select setval('ackwell.command_order', 29);
select setval('ackwell.command_runs_id_seq', 2);
select setval('ackwell.command_tally_id_seq', 52);
select setval('ackwell.enqueued_number_seq', 1);
select setval('ackwell.event_log_id_seq', 18);
select setval('ackwell.failure_count_changes_id_seq', 23);
select setval('ackwell.job_tallies_id_seq', 3);
select setval('ackwell.outbox_id_seq', 36);
select setval('ackwell.stream_backlog_stamp_seq', 4);
commit;
