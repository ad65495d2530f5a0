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
