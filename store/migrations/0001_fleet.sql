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
