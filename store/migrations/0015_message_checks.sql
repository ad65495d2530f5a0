-- The checks of a message and of a handler's effects, for the functions that applications call. A worker reads the same
-- JSON only after the caller has committed, so what it would refuse must be refused here. Each `…_problem` returns null
-- if all is well.

-- PostgreSQL cannot look into JSON that has a NUL or half of a surrogate pair anywhere, though a body may have them. In
-- this copy they are U+FFFF, which the checks refuse in all but bodies and results.
create function ackwell.inspectable(written text) returns json language plpgsql immutable as $$
begin
    if written ~* E'\\\\u(0000|d[89a-f])' then
        written := regexp_replace(
            replace(written, E'\\\\', E'\\u005c'),
            E'\\\\u0000|\\\\ud[89ab]..(?!\\\\ud[c-f])|(?<!\\\\ud[89ab]..)\\\\ud[c-f]..', E'\\\\uffff', 'gi');
    end if;
    return written::json;
end $$;

-- The forms of `time::parse_duration` in ackwell-messages.
create function ackwell.is_duration(written text) returns boolean language plpgsql immutable as $$
declare
    parts text[];
begin
    written := btrim(written, E' \t\r\n');
    parts := string_to_array(written, ':');
    if written ilike 'p%' then
        parts := regexp_match(upper(written), '^P([^T]*)T?(.*)');
        written := parts[1] || lower(parts[2]);
    elsif cardinality(parts) = 3 then
        written := format('%sh %sm %ss', regexp_replace(parts[1], '[.]', 'd '), parts[2], parts[3]);
    end if;
    if written ~ '(^|[^a-zA-Z])M($|[^a-zA-Z])' or written !~* '^( *[0-9]{1,20}([.][0-9]{1,9})? *[a-zµ]+)+$' then
        return written = '0';
    end if;
    -- A fraction must come to whole nanoseconds, and from hours on to whole seconds.
    return (select coalesce(sum(part[1]::numeric * unit) <= 3153600000 and bool_and(case
                when unit = 1e-9 then strpos(part[1], '.') = 0
                else part[1]::numeric * unit % case when unit < 3600 then 1e-9 else 1 end = 0 end), false)
            from regexp_matches(lower(written), '([0-9.]+) *([a-zµ]+)', 'g') as part, lateral (select case
                when part[2] ~ '^(nanos|nsec|ns)$' then 1e-9
                when part[2] ~ '^(usec|us|µs)$' then 1e-6
                when part[2] ~ '^(millis|msec|ms)$' then 1e-3
                when part[2] ~ '^(seconds?|secs?|s)$' then 1
                when part[2] ~ '^(minutes?|mins?|m)$' then 60
                when part[2] ~ '^(hours?|hrs?|h)$' then 3600
                when part[2] ~ '^(days?|d)$' then 86400
                when part[2] ~ '^(weeks?|wks?|w)$' then 604800
                when part[2] ~ '^months?$' then 2630016
                when part[2] ~ '^(years?|yrs?|y)$' then 31557600
                else 'NaN'::numeric end) as known (unit));
end $$;

-- The forms of `time::parse` in ackwell-messages.
create function ackwell.is_time(written text) returns boolean language plpgsql immutable as $$
declare
    part text[] := regexp_match(upper(btrim(written, E' \t\r\n')),
        '^([0-9]{4})-(0?[1-9]|1[0-2])-([0-9]{1,2})[T ](?:[01]?[0-9]|2[0-3]):[0-5][0-9](?:'
        '(?::(?:[0-5][0-9]|60)(?:[.][0-9]+)?)?(?: ?(?:Z|UTC|[+-](?:[01][0-9]|2[0-3])(?::?[0-5][0-9])?))?'
        '|(?<= [0-9][0-9]:[0-9][0-9]):[0-5][0-9]:[0-9]{6} Z)$');
begin
    -- The calendar repeats every 400 years, and PostgreSQL has no year 0.
    return coalesce(extract(day from make_date(part[1]::int + 400, part[2]::int, 1) + (part[3]::int - 1)) = part[3]::int,
                    false);
end $$;

-- `kinds` has the JSON types that each key may have. Any key may also be null, which counts as absent.
create function ackwell.shape_problem(object json, kinds jsonb) returns text language plpgsql immutable as $$
declare
    field record;
    seen text[] := '{}';
begin
    if json_typeof(object) is distinct from 'object' then
        return 'it must be a JSON object';
    end if;
    for field in select key, json_typeof(value) as kind, kinds ->> key as allowed from json_each(object) loop
        if field.allowed is null then
            return format('it has the key `%s`, which is none of `%s`', left(field.key, 100),
                          (select string_agg(known, '`, `' order by known) from jsonb_object_keys(kinds) known));
        elsif field.key = any(seen) then
            return format('it has the key `%s` twice', field.key);
        elsif field.allowed <> 'any' and field.kind <> 'null' and strpos(field.allowed, field.kind) = 0 then
            return format('`%s` must be of the JSON type %s, not %s', field.key, field.allowed, field.kind);
        end if;
        seen := seen || field.key;
    end loop;
    return null;
end $$;

-- For a tenant, a key, or the name of a batch or a timeout.
create function ackwell.is_name(name text, max_bytes int) returns boolean language sql immutable
as $$ select octet_length(name) between 1 and max_bytes and name !~ E'[\u0001-\u001F\u007F-\u009F\uFFFF]' $$;

-- `further_kinds` are the keys that it may have beside those of a message.
create function ackwell.message_problem(message json, max_body_bytes int, further_kinds jsonb default '{}') returns text
language plpgsql immutable as $$
declare
    problem text := ackwell.shape_problem(message, further_kinds || '{
        "type": "string", "body": "any", "queue": "string", "exchange": "string", "routing_key": "string",
        "id": "string or number", "aggregate": "string or number", "delay": "string", "at": "string", "heavy": "boolean",
        "tenant": "string or number", "priority": "string or number", "expires": "string or number",
        "key": "string or number", "keep_first": "boolean", "max_delay": "string or number", "headers": "object"}');
    m record;
    body_bytes int;
begin
    if problem is not null then
        return problem;
    end if;
    body_bytes := coalesce(octet_length((message -> 'body')::text), 0);
    select * into m from json_to_record(message) as fields (
        type text, queue text, exchange text, routing_key text, id text, aggregate text, delay text, at text, heavy bool,
        tenant text, priority text, expires text, key text, max_delay text, headers json);
    problem := case
        when m.type is null or octet_length(btrim(m.type, E' \t\r\n')) not between 1 and 16384
            then '`type` must be text of 1 to 16384 bytes'
        when octet_length(m.id) not between 1 and 16384 then '`id` must have from 1 to 16384 bytes'
        when octet_length(m.aggregate) not between 1 and 16384 then '`aggregate` must have from 1 to 16384 bytes'
        when octet_length(m.queue) not between 1 and 255 then '`queue` must have from 1 to 255 bytes'
        when octet_length(m.exchange) not between 1 and 255 then '`exchange` must have from 1 to 255 bytes'
        when m.exchange is null and m.routing_key is not null then '`routing_key` has no effect without `exchange`'
        when m.exchange is not null and octet_length(coalesce(m.routing_key, m.type)) > 255
            then '`routing_key` may have at most 255 bytes'
        when num_nonnulls(m.queue, m.exchange, nullif(m.heavy, false)) > 1
            then 'a message has only one of `queue`, `exchange` and `heavy`'
        when m.delay is not null and m.at is not null then 'a message has either `delay` or `at`'
        when m.delay is not null and not ackwell.is_duration(m.delay)
            then format('`delay`: `%s` is not a duration of at most 100 years with a clear unit, such as 500ms, 90s, 2h or 7d',
                        left(m.delay, 80))
        when m.at is not null and not ackwell.is_time(m.at)
            then format('`at`: `%s` is not a date and time such as 2027-03-06T12:00:00Z', left(m.at, 80))
        when body_bytes > max_body_bytes then format('`body` has %s bytes; the limit is %s', body_bytes, max_body_bytes)
        when octet_length(m::text) > 120000 then 'its headers and names may have at most 120000 bytes in all'
        when strpos(m::text, chr(65535)) > 0 or strpos(m.headers::text, E'\\uffff') > 0
            then 'only `body` may have a NUL or half of a surrogate pair'
    end;
    if problem is null and m.headers is not null then
        select format('`headers.%s` must be text or a number, under a name of 1 to 255 bytes', left(h.key, 100))
        into problem from json_each(m.headers) h
        where json_typeof(h.value) not in ('string', 'number') or octet_length(h.key) not between 1 and 255 limit 1;
    end if;
    return problem;
end $$;

-- For the list at `path` in some effects.
create function ackwell.messages_problem(messages json, path text) returns text language plpgsql immutable as $$
begin
    if json_typeof(messages) is distinct from 'array' then
        return null;
    end if;
    return (select format('`%s[%s]`: %s', path, place - 1, problem)
            from json_array_elements(messages) with ordinality as given (message, place),
                 ackwell.message_problem(message, 16777216) as problem
            where problem is not null limit 1);
end $$;

-- What would make intake set a well-formed message aside. In a handler's effects that never fails the sender.
create function ackwell.flow_problem(message json) returns text language plpgsql immutable as $$
declare
    m record;
begin
    select * into m from json_to_record(message)
        as fields (tenant text, priority text, expires text, key text, keep_first bool, max_delay text);
    return case
        when m.tenant <> '' and not ackwell.is_name(m.tenant, 255)
            then '`tenant` may have at most 255 bytes, and no control character'
        when m.key <> '' and not ackwell.is_name(m.key, 1024)
            then '`key` may have at most 1024 bytes, and no control character'
        when m.priority <> '' and lower(btrim(m.priority)) not in ('high', 'normal', 'low')
            then '`priority` must be high, normal or low'
        when m.expires <> '' and not (ackwell.is_duration(m.expires) or ackwell.is_time(m.expires))
            then '`expires` must be a duration such as 90s, or a time such as 2027-03-06T12:00:00Z'
        when m.max_delay <> '' and not ackwell.is_duration(m.max_delay) then '`max_delay` must be a duration such as 90s'
        when coalesce(m.key, '') = '' and (m.keep_first or m.max_delay <> '')
            then '`keep_first` and `max_delay` have no effect without `key`'
    end;
end $$;

-- For the effect `saga` of a handler of this saga, whose aggregate is `saga:TYPE:KEY`.
create function ackwell.saga_problem(effect json, saga uuid, saga_aggregate text) returns text language plpgsql stable as $$
declare
    problem text := ackwell.shape_problem(effect, '{
        "state": "any", "timeouts": "array", "cancel_timeouts": "array", "complete": "boolean",
        "id": "any", "type": "any", "key": "any", "version": "any"}');
    timeouts json;
    canceled json;
    prefix text := substring(saga_aggregate from '^saga:[^:]*:');
begin
    if problem is not null then
        return problem;
    elsif octet_length(effect ->> 'state') > 1048576 then
        return '`state` may have at most 1048576 bytes';
    end if;
    timeouts := coalesce(effect ->> 'timeouts', '[]');
    canceled := coalesce(effect ->> 'cancel_timeouts', '[]');
    if exists (select from json_array_elements(canceled) name where json_typeof(name) <> 'string') then
        return '`cancel_timeouts` must be a list of names';
    end if;
    select format('`timeouts[%s]`: %s', place - 1, fault) into problem
    from json_array_elements(timeouts) with ordinality as given (t, place), lateral (select coalesce(
        ackwell.message_problem(t, 65536, '{"name": "string"}'),
        case
            when ackwell.is_name(t ->> 'name', 255) is not true then 'it needs a `name` of 1 to 255 bytes'
            when coalesce(t ->> 'delay', t ->> 'at') is null then 'it needs `delay` or `at`'
            when coalesce(t ->> 'queue', t ->> 'exchange', t ->> 'aggregate', t ->> 'key', t ->> 'expires',
                          nullif(t ->> 'heavy', 'false')) is not null
                then 'it goes to its own saga, so it has no `queue`, `exchange`, `heavy`, `aggregate`, `key` or `expires`'
            when exists (select from ackwell.command_types where key = ackwell.short_key(t ->> 'type') and registered
                                                             and starts_with(aggregate_pointer, prefix) is not true)
                then format('the handler for `%s` is not one of this saga', left(t ->> 'type', 255))
            else ackwell.flow_problem(t)
        end)) as checked (fault)
    where fault is not null limit 1;
    if problem is null and 100 < (select count(*) from (
        select name from ackwell.saga_timers where saga_id = saga and not is_sent
        except select json_array_elements_text(canceled)
        union select t ->> 'name' from json_array_elements(timeouts) t) pending)
    then
        return 'a saga may have 100 pending timeouts';
    end if;
    return problem;
end $$;

-- For the effect `batch`.
create function ackwell.batch_problem(effect json) returns text language plpgsql immutable as $$
declare
    problem text := ackwell.shape_problem(
        effect, '{"id": "string or number", "send": "array", "then": "object", "on_failure": "object"}');
begin
    return coalesce(
        problem,
        ackwell.messages_problem(effect -> 'send', 'send'),
        (select format('`%s`: %s', callback, fault)
         from unnest(array['then', 'on_failure']) as callback, ackwell.message_problem(effect -> callback, 262144) as fault
         where effect ->> callback is not null and fault is not null limit 1),
        (select 'a member is a command to this fleet, so it has no `queue` or `exchange`'
         from json_array_elements(coalesce(effect ->> 'send', '[]')::json) member
         where coalesce(member ->> 'queue', member ->> 'exchange') is not null limit 1));
end $$;
