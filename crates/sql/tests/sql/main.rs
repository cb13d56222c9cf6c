//! The SQL engine over a backend in memory.
