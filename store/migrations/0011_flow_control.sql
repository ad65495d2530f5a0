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
