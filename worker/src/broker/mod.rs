//! RabbitMQ. No other module knows lapin.
