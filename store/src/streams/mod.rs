//! Event streams and read models.
