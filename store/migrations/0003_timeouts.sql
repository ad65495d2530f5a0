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
