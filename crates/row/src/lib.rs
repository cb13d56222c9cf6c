//! Typed rows and keys: their encoding, from text and to and from Arrow.
