//! Keeps SQL tables in step with MongoDB, exactly once.
