-- `ackwell.enqueue` and `ackwell.complete`, which applications call in their own transactions.
--
-- Each takes its JSON as text, `json` or `jsonb`, as drivers differ in what they bind. Neither keeps anything in the
-- session, so both work through a transaction pooler.

-- The messages that applications have committed, until a worker sends them.
create table ackwell.enqueued (
    number bigint generated always as identity primary key,
    added_at timestamptz not null default clock_timestamp(),
    id text not null,
    -- JSON
    message text not null
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, autovacuum_vacuum_cost_delay = 0,
        vacuum_truncate = false);

-- Returns the message's id. It only inserts, so it cannot fail to serialize. Workers poll for the row: a transaction that
-- notifies takes a lock on the whole server until its commit is on the disk, so such commits go one at a time.
create function ackwell.enqueue(message anycompatible) returns text
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    readable json := ackwell.inspectable(message::text);
    problem text := ackwell.message_problem(readable, 16777216);
    message_id text;
begin
    problem := coalesce(problem, ackwell.flow_problem(readable));
    if problem is not null then
        raise invalid_parameter_value using message = 'the message cannot be enqueued: ' || problem;
    end if;
    message_id := coalesce(readable #>> '{headers,NServiceBus.MessageId}', readable ->> 'id', gen_random_uuid()::text);
    insert into ackwell.enqueued (id, message) values (message_id, message::text);
    return message_id;
end $$;

alter table ackwell.command_receipts
    -- In a receipt from `ackwell.complete`: the effects as JSON, and the memo of the lease that it was called with.
    add effects text,
    add memo text;

-- Checks the effect `batch` against the batches, and reserves the id of a new one. Returns the problem, if there is one.
create function ackwell.admit_batch(effect json, own_member uuid, command_id text) returns text language plpgsql as $$
declare
    batch_id text := effect ->> 'id';
    own ackwell.batches;
    as_header text;
begin
    if own_member is not null and coalesce(effect ->> 'then', effect ->> 'on_failure') is null then
        select * into own from ackwell.batches
        where number = (select batch from ackwell.batch_members where member = own_member);
        -- An HTTP handler gets the id with all but visible ASCII and inner spaces written as \xHH.
        select string_agg(case when byte between 33 and 126 or byte = 32 and place not in (0, length(bytes) - 1)
                               then chr(byte) else E'\\x' || upper(to_hex(byte)) end, '' order by place)
        into as_header
        from convert_to(own.id, 'UTF8') as bytes, generate_series(0, length(bytes) - 1) as place, get_byte(bytes, place) as byte;
        if batch_id is null or batch_id in (own.id, as_header) then
            return case
                when own.key is null or own.completed_at is not null then 'it has completed or expired, so it takes no more members'
                when own.total + (select coalesce(sum(added), 0) from ackwell.batch_changes where batch = own.number)
                     + json_array_length(coalesce(effect ->> 'send', '[]')::json) > 1000000
                    then 'it would have more than 1000000 members'
            end;
        end if;
    end if;
    if not ackwell.is_name(batch_id, 255) then
        return '`id` must have from 1 to 255 bytes, and no control character';
    elsif batch_id is not null then
        insert into ackwell.batches (key, id, parent_id) values (ackwell.key(batch_id), batch_id, command_id)
        on conflict (key) do nothing;
        if not found then
            return format('the batch `%s` exists already. Give each batch an id of its own', batch_id);
        end if;
    end if;
    return null;
end $$;

-- For workers. Returns whether the id was free, or null while a transaction that may stay open for long has taken it.
create function ackwell.create_batch(batch_id text, parent text, then_message text, failure_message text, is_reserved bool)
returns boolean language plpgsql set lock_timeout = '50ms' as $$
begin
    if is_reserved then
        update ackwell.batches set then_callback = then_message, failure_callback = failure_message
        where key = ackwell.key(batch_id);
        return true;
    end if;
    begin
        insert into ackwell.batches (key, id, parent_id, then_callback, failure_callback)
        values (ackwell.key(batch_id), batch_id, parent, then_message, failure_message) on conflict (key) do nothing;
        return found;
    exception when lock_not_available then
        return null;
    end;
end $$;

-- Does all that could refuse these effects of a command: it checks them, appends their events and reserves their batch.
create function ackwell.admit_effects(written text, command_seq bigint, own_member uuid, memo text) returns void
language plpgsql as $$
declare
    effects json := ackwell.inspectable(written);
    problem text := ackwell.shape_problem(effects, '{
        "result": "any", "send": "array", "reply": "object", "append": "object or array", "cancel": "array",
        "saga": "object", "batch": "object", "reject": "any"}');
    saga_id uuid := substring(memo from '[.]s([0-9a-f]{32})v[0-9]{1,10}(?:[.]|$)');
    e record;
    command record;
    appends json;
    one json;
begin
    if problem is not null then
        raise invalid_parameter_value using message = 'the effects are malformed: ' || problem;
    end if;
    select * into e from json_to_record(effects)
        as fields (result json, send json, reply json, append json, cancel json, saga json, batch json, reject json);
    if e.reject is not null then
        raise invalid_parameter_value using message = '`reject` commits nothing, so it does not go with ackwell.complete',
            hint = 'Roll back, and state `reject` in the reply or the effects file.';
    end if;
    if num_nonnulls(e.append, e.saga, e.batch) > 0 then
        select id, aggregate into command from ackwell.commands where seq = command_seq;
    end if;
    appends := case json_typeof(e.append) when 'object' then json_build_array(e.append) else e.append end;

    problem := case
        when octet_length(written) > 18874368 then 'they are over the limit of 18 MiB'
        when octet_length(e.result::text) > 1048576 then '`result` may have at most 1048576 bytes'
        when coalesce(json_array_length(e.send), 0) + coalesce(json_array_length(e.cancel), 0) + num_nonnulls(e.reply)
             + case json_typeof(e.batch -> 'send') when 'array' then json_array_length(e.batch -> 'send') else 0 end > 100000
            then 'one run may have 100000 effects'
        when e.reply is not null and memo !~ '[.]r([.]|$)' then '`reply`: the command names no queue for replies'
        when e.reply ->> 'exchange' is not null or e.reply ->> 'heavy' = 'true'
            then '`reply` goes to the queue that the command names, so it has no `exchange` and is not `heavy`'
        when e.saga is not null and saga_id is null then '`saga`: the handler has no `saga` in the settings'
        when strpos(e.append::text, E'\\uffff') > 0 then '`append` cannot have a NUL or half of a surrogate pair'
        else ackwell.messages_problem(e.send, 'send')
    end;
    if problem is null and e.reply is not null then
        problem := '`reply`: ' || ackwell.message_problem(e.reply, 16777216);
    end if;
    if problem is null and e.cancel is not null then
        select '`cancel` must be a list of keys as text, of 1 to 1024 bytes' into problem from json_array_elements(e.cancel) key
        where json_typeof(key) <> 'string' or not ackwell.is_name(key #>> '{}', 1024) limit 1;
    end if;
    if problem is null and appends is not null then
        select '`append`: ' || fault into problem from (
            select coalesce(
                ackwell.shape_problem(given, '{"stream": "string", "expected_revision": "number", "events": "array"}'),
                case when given ->> 'expected_revision' !~ '^-?[0-9]{1,18}$' then '`expected_revision` must be an integer'
                     when count(*) over (partition by given ->> 'stream') > 1 then 'it names a stream twice' end)
            from json_array_elements(appends) given) as checked (fault)
        where fault is not null limit 1;
    end if;
    if problem is null and e.saga is not null then
        problem := '`saga`: ' || ackwell.saga_problem(e.saga, saga_id, command.aggregate);
    end if;
    if problem is null and e.batch is not null then
        problem := '`batch`: ' || coalesce(ackwell.batch_problem(e.batch), ackwell.admit_batch(e.batch, own_member, command.id));
    end if;
    if problem is not null then
        raise invalid_parameter_value using message = 'the effects cannot commit: ' || problem;
    end if;

    -- Workers lock streams in this order too.
    for one in select value from json_array_elements(appends) order by ackwell.key(value ->> 'stream') loop
        perform ackwell.append_events(
            one ->> 'stream', (one ->> 'expected_revision')::bigint, one -> 'events', command.id);
    end loop;
end $$;

-- Writes the receipt of a command, as `write_receipt` does for a handler in Rust, and under the same lock.
--
-- A lease is written SEQ.PROOF, and then a memo of what only its worker knows: `.r` if the command names a queue for replies,
-- and `.sIDvVERSION` for a saga's. Commands that are claimed together share an epoch, so the proof is a hash of both.
create function ackwell.complete(lease text, effects anycompatible default null::text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off
as $$
declare
    part text[] := regexp_match(lease, '^([0-9]{1,18})[.]([0-9a-f]{32})([.a-z0-9]{0,100})$');
    written text := coalesce(nullif(effects::text, 'null'), '{}');
    own_seq bigint := part[1];
    own_member uuid;
    is_held boolean := false;
    hint text;
begin
    if part is null then
        raise sqlstate 'ACK01' using message = 'this is not a lease',
            hint = 'Pass the header Ackwell-Lease, or the variable COMMAND_LEASE, as it is.';
    end if;
    begin
        select member into own_member from ackwell.command_queue
        where seq = own_seq and ackwell.key(seq || '.' || epoch) = part[2]::uuid and not cancel_requested for key share;
        if found then
            -- The class is `locks::COMPLETING`.
            perform pg_advisory_xact_lock_shared(1103822858, (own_seq & 2147483647)::int);
            insert into ackwell.command_receipts
                (seq, conflicts, sent_properties, sent_bodies, canceled_keys, notes, effects, memo)
            values (own_seq, 0, '{}', '{}', '{}', '{}', written, part[3]);
            is_held := true;
        end if;
    exception
        when unique_violation then
            raise sqlstate 'ACK01' using message = 'the lease has been used: the command has completed';
        when serialization_failure then
            -- With a hint, it comes from the caller's other work, and a retry may succeed. With none, the row has changed.
            get stacked diagnostics hint = pg_exception_hint;
            if hint <> '' then
                raise;
            end if;
    end;
    if not is_held then
        raise sqlstate 'ACK01' using
            message = 'the lease is lost: the command has ended, was canceled, or has been given to another run';
    end if;
    if written <> '{}' then
        perform ackwell.admit_effects(written, own_seq, own_member, part[3]);
    end if;
    -- The command cannot end while this transaction is open, so a client that has frozen must not keep it open for good.
    if current_setting('idle_in_transaction_session_timeout') = '0' then
        perform set_config('idle_in_transaction_session_timeout', '5min', true);
    end if;
end $$;

revoke execute on function ackwell.enqueue, ackwell.complete, ackwell.admit_effects, ackwell.admit_batch from public;
