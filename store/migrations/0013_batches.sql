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
