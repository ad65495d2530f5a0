create table orders (id bigint generated always as identity primary key, customer text not null, cents bigint not null);

-- Nothing here guards against a repeat: an order that was booked twice would count twice.
create table balances (customer text primary key, cents bigint not null);
