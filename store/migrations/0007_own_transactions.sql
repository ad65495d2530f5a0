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
