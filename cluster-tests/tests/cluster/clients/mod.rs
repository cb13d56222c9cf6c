//! The SDKs, and the clients of the Postgres wire.
