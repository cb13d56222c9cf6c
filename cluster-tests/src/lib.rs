//! Real processes against real servers: behaviour, drills and benchmarks.
