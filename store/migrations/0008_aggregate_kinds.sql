-- The kinds that a worker has ever had an aggregate for. Other workers leave their streams alone.
create table ackwell.aggregate_kinds (kind text primary key);
