//! Behaviour and drills, on real processes against real servers.
