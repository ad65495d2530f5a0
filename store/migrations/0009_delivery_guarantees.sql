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
