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
