//! Where applications deliver to.
