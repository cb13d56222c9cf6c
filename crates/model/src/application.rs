//! Applications, which deliver a source's events to outside targets.
