//! Applications and their targets.
