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
