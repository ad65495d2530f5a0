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
