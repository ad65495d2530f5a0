-- Answers to publishers that wait for the end of a command, as Celery's clients do.

alter table ackwell.command_queue add is_awaited boolean not null default false;

-- The ends of such commands, until a worker has sent their answers. A replay removes the outcome, so this has its own copy.
create table ackwell.answers (
    number bigint generated always as identity primary key,
    seq bigint not null,
    status text not null,
    -- JSON
    result text,
    -- Why it failed, was rejected or was canceled.
    error text,
    error_type text,
    stack text
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, autovacuum_vacuum_cost_delay = 0,
        vacuum_truncate = false);
